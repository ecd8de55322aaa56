"""The hand-written half of each target: what LLVM's tables do not say. `facts` has the other half."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ra_ir.errors import InputError, Unsupported
from ra_ir.llvm.mir.frame import Frame
from ra_ir.llvm.mir.syntax import MirInstruction, spelling
from ra_ir.llvm.target.conventions import aarch64_saved, riscv64_saved, x86_64_saved


@dataclass(frozen=True)
class SpillOpcodes:
    """A store to a stack slot and the load that matches it."""

    bits: int
    store: str
    load: str
    feature: str | None = None
    width: int = 1
    implicit: str = ""
    """Further operands that both instructions must list."""
    cls: str | None = None
    """The class for which LLVM chose them, if it was asked."""
    size: int | None = None
    """The slot's bytes, where that is not what `bits` and `width` come to."""


@dataclass(frozen=True)
class BankSpec:
    name: str
    registers: tuple[str, ...]
    """The widest name of each unit."""
    spills: tuple[SpillOpcodes, ...] = ()
    """Of those that are equally wide, the best comes first. Only MIR text needs them."""
    has_moves: bool = True
    wraps: bool = False
    whole_from: int = 0
    """A write of fewer bits than this keeps the rest of the register, and so also reads it."""


@dataclass(frozen=True)
class FrameSpec:
    frame_pointer: str
    saves_move_stack: bool = False
    """Whether the instructions that save registers also make room for them."""
    has_red_zone: bool = False
    """Whether a leaf may use the stack without moving its pointer."""
    paired: frozenset[str] = frozenset()
    aligning: str | None = None
    scratch_from: float = math.inf
    """With so many bytes of local variables, a frame mostly gets large enough to save a scratch register."""


@dataclass(frozen=True)
class Target:
    name: str
    banks: tuple[BankSpec, ...]
    """The integer registers come first."""
    reserved: tuple[str, ...]
    jump: str
    address: tuple[str, ...]
    """The operands that name a stack slot."""
    frame: FrameSpec
    allocator_pass: str = ""
    """A target without one is known only through the plugin, and needs none of the next three either."""
    pass_before_allocator: str = ""
    reserved_in: Callable[[Frame], list[str]] = lambda _: []
    """The further registers that LLVM reserves in one function."""
    saved_in: Callable[[Frame], str] = lambda _: ""
    """The register mask that lists one function's callee-saved registers."""
    require_features: Callable[[frozenset[str]], None] = lambda _: None
    """Raises `Unsupported` for a subtarget whose registers `banks` does not describe."""
    cuts_registers: bool = True
    """Whether a move may carry just a register's low bits, and a load just the start of what was stored."""
    stores_name_address_first: bool = False
    return_address: str | None = None
    class_substitutes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By calling convention, the classes in LLVM's tables that stand for another class there."""
    needs_alignment: str | None = None
    """A pattern for the opcodes that fault unless an access of 128 bits or more is aligned."""
    zero_registers: tuple[str, ...] = ()
    """The whole one, and perhaps that of 32 bits."""
    invariant_registers: tuple[str, ...] = ()
    """Registers that a constant's instruction may read, zero aside."""
    high_bytes: tuple[str, ...] = ()
    flag_sparing: tuple[tuple[str, str], ...] = ()
    """Constants that destroy the flags, each with an instruction that does the same and spares them."""
    wide_stores: tuple[tuple[str, str, int], ...] = ()
    """Constants that LLVM may store straight into a wider slot, with the store's opcode and bits."""
    pooled_constants: tuple[tuple[str, str], ...] = ()
    """Patterns for the constants that LLVM may fold as loads from its pool, and for their values there."""
    expansion: Callable[[MirInstruction], int] = lambda _: 1
    """How many machine instructions a constant's instruction turns into."""
    repeatable: str = ""
    """A pattern for the opcodes that can make a constant, though LLVM does not say so, such as most loads."""
    unmarked_loads: tuple[str, ...] = ()
    """Constants that read memory, and have no memory operand."""
    sequence_steps: str = ""
    """A pattern for the opcodes of a constant that takes several instructions, all in the integer bank."""
    widening_multiplies: str = ""
    """A pattern for the opcodes whose fixed factor can change places with the other, unknown to LLVM."""
    llc_flags: tuple[str, ...] = ()
    clang_flags: tuple[str, ...] = ()


def _numbered(pattern: str, count: int) -> tuple[str, ...]:
    return tuple(map(pattern.format, range(count)))


def _frame_pointers(frame: Frame, frame_pointer: str, base_pointer: str, also: bool = False) -> list[str]:
    if frame.is_realigned and frame.has_variable_size:
        return [frame_pointer, base_pointer]
    return [frame_pointer] if also or frame.needs_frame_pointer else []


def _fixed_by_user(frame: Frame) -> list[str]:
    """The registers of clang's `-ffixed-xN`."""
    return [each.removeprefix("reserve-") for each in frame.features if each.startswith("reserve-x")]


def _riscv64_reserved(frame: Frame) -> list[str]:
    embedded = _numbered("x{}", 32)[16:] if "e" in frame.features else ()
    reserved = [*_frame_pointers(frame, "x8", "x9"), *_fixed_by_user(frame), *embedded]
    reserved += ["x23", "x27"] if frame.convention == "graalcc" else []
    # With vector instructions, a frame that has a frame pointer moves its stack pointer at each call.
    has_vectors = any(each == "v" or each.startswith("zve") for each in frame.features)
    return reserved + (["x9"] if has_vectors and frame.is_realigned and frame.call_frame_size else [])


def _riscv64_expansion(instruction: MirInstruction) -> int:
    return 2 if instruction.opcode == "PseudoMovAddr" else 1


def _aarch64_reserved(frame: Frame) -> list[str]:
    # Past 255 bytes of outgoing arguments, LLVM reaches its emergency spill slot through the frame pointer.
    reserved = _frame_pointers(frame, "fp", "x19", also=frame.call_frame_size > 255)
    reserved += ["lr" if name == "x30" else name for name in _fixed_by_user(frame)]
    reserved += ["lr"] if "reserve-lr-for-ra" in frame.features else []
    reserved += ["x27", "x28"] if frame.convention == "graalcc" else []
    if frame.has_variable_size and (frame.local_size >= 256 or {"sve", "sme"} & frame.features):
        reserved.append("x19")
    if "speculative_load_hardening" in frame.attributes:
        reserved.append("x16")
    return reserved + (["x18"] if re.search("android|fuchsia|ohos", frame.triple) else [])


def _aarch64_expansion(instruction: MirInstruction) -> int:
    if instruction.opcode in ("MOVi32imm", "MOVi64imm"):
        number = int(spelling(instruction.operands[1]))
        chunks = [number >> shift & 0xFFFF for shift in range(0, int(instruction.opcode[4:6]), 16)]
        binary = "".join(f"{chunk:016b}" for chunk in reversed(chunks))
        element = binary[: (binary * 2).index(binary, 1)]
        if (element + element[0]).count("01") == 1:  # A repeated run of ones is one logical immediate.
            return 1
        return max(1, len(chunks) - max(chunks.count(0), chunks.count(0xFFFF)))
    return 2 if instruction.opcode.startswith(("MOVaddr", "LOADgot")) else 1


def _x86_64_require(features: frozenset[str]) -> None:
    if "egpr" in features:
        raise Unsupported("it may use the extended registers of APX")


def _x86_64_reserved(frame: Frame) -> list[str]:
    reserved = _frame_pointers(frame, "rbp", "rbx", also=frame.has_opaque_adjustment)
    if frame.is_realigned and frame.has_opaque_adjustment:
        reserved.append("rbx")
    reserved += ["r14", "r15"] if frame.convention == "graalcc" else []
    if "avx512f" not in frame.features:
        return [*reserved, *_numbered("zmm{}", 32)[16:], *_numbered("k{}", 8)]
    if not {"avx512vl", "avx512bw"} <= frame.features:
        raise Unsupported("it uses AVX-512 without the extensions VL and BW")
    return reserved


def _x86_64_expansion(instruction: MirInstruction) -> int:
    """These trade speed for size: a push and a pop, or a zeroing and a step."""
    return 2 if instruction.opcode in ("MOV32ImmSExti8", "MOV64ImmSExti8", "MOV32r1", "MOV32r_1") else 1


RISCV64 = Target(
    "riscv64",
    (
        BankSpec("gpr", _numbered("x{}", 32), (SpillOpcodes(64, "SD", "LD"),)),
        BankSpec(
            "fpr",
            _numbered("f{}_d", 32),
            (
                SpillOpcodes(16, "FSH", "FLH", "zfhmin"),
                SpillOpcodes(32, "FSW", "FLW"),
                SpillOpcodes(64, "FSD", "FLD"),
            ),
        ),
    ),
    reserved=("x0", "x2", "x3", "x4"),
    reserved_in=_riscv64_reserved,
    saved_in=riscv64_saved,
    jump="PseudoBR",
    frame=FrameSpec("x8"),
    address=("{slot}", "0"),
    allocator_pass="greedy,1",  # The first instance allocates vector registers only.
    pass_before_allocator="riscv-dead-defs",
    return_address="x1",
    zero_registers=("x0",),
    expansion=_riscv64_expansion,
    repeatable="L[BHW]U?|LD|FL[HWD]|FMV_[HWD]_X",
    sequence_steps="AUIPC|LUI|ADDIW?|X?ORI|S[LR]LI|SLLI_UW|RORI|BSETI|BCLRI|L[BHW]U?|LD",
    clang_flags=("-march=rv64gc",),
)

AARCH64 = Target(
    "aarch64",
    (
        BankSpec(
            "gpr",
            (*_numbered("x{}", 29), "fp", "lr"),
            (SpillOpcodes(32, "STRWui", "LDRWui"), SpillOpcodes(64, "STRXui", "LDRXui")),
        ),
        BankSpec(
            "fpr",
            _numbered("q{}", 32),
            (
                *(SpillOpcodes(8 << at, f"STR{view}ui", f"LDR{view}ui") for at, view in enumerate("BHSDQ")),
                *(
                    SpillOpcodes(bits, f"ST1{count}{shape}", f"LD1{count}{shape}", width=width)
                    for width, count in enumerate(("Two", "Three", "Four"), 2)
                    for bits, shape in ((64, "v1d"), (128, "v2d"))
                ),
            ),
            wraps=True,
        ),
        BankSpec("flags", ("nzcv",), has_moves=False),
    ),
    reserved=(),
    reserved_in=_aarch64_reserved,
    saved_in=aarch64_saved,
    jump="B",
    address=("{slot}", "0"),
    frame=FrameSpec("fp", saves_move_stack=True, paired=frozenset(("gpr", "fpr")), scratch_from=232),
    allocator_pass="greedy",
    pass_before_allocator="aarch64-post-coalescer-pass",
    return_address="lr",
    zero_registers=("xzr", "wzr"),
    expansion=_aarch64_expansion,
    repeatable="LDR([BHSDQWX]|BB|HH|SW|S[BH][WX])ui",
    unmarked_loads=("LOADgot",),
)

_X86_VECTOR_SPILLS = tuple(
    SpillOpcodes(bits, f"{stem}mr", f"{stem}rm{'_alt' if bits < 128 else ''}", feature)
    for bits, stem, feature in (
        (32, "VMOVSSZ", "avx512f"),
        (32, "VMOVSS", "avx"),
        (32, "MOVSS", None),
        (64, "VMOVSDZ", "avx512f"),
        (64, "VMOVSD", "avx"),
        (64, "MOVSD", None),
        (128, "VMOVAPSZ128", "avx512f"),
        (128, "VMOVAPS", "avx"),
        (128, "MOVAPS", None),
        (128, "VMOVUPSZ128", "avx512f"),
        (128, "VMOVUPS", "avx"),
        (128, "MOVUPS", None),
        # No slot is aligned above 16 bytes: that would realign the frame, which takes a frame pointer.
        (256, "VMOVUPSZ256", "avx512f"),
        (256, "VMOVUPSY", None),
        (256, "VMOVAPSZ256", None),
        (256, "VMOVAPSY", None),
        (512, "VMOVUPSZ", None),
        (512, "VMOVAPSZ", None),
    )
)
_X86_HALF_SPILLS = tuple(
    SpillOpcodes(32, f"{stem}mr", f"{stem}rm") for stem in ("VMOVSSZ", "VMOVSS", "MOVSS")
)
"""How LLVM moves a half-precision number. They are only read back, as an equal one comes first."""

X86_64 = Target(
    "x86_64",
    (
        BankSpec(
            "gpr",
            ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *_numbered("r{}", 16)[8:]),
            tuple(SpillOpcodes(bits, f"MOV{bits}mr", f"MOV{bits}rm") for bits in (8, 16, 32, 64)),
            whole_from=32,
        ),
        BankSpec("vector", _numbered("zmm{}", 32), _X86_VECTOR_SPILLS + _X86_HALF_SPILLS),
        BankSpec(
            "mask",
            _numbered("k{}", 8),
            tuple(SpillOpcodes(16 << at, f"KMOV{size}mk", f"KMOV{size}km") for at, size in enumerate("WDQ")),
        ),
        BankSpec(
            "x87",
            _numbered("fp{}", 7),
            tuple(
                SpillOpcodes(bits, store, f"LD_Fp{bits}m", implicit="implicit-def dead $fpsw, implicit $fpcw")
                for bits, store in ((32, "ST_Fp32m"), (64, "ST_Fp64m"), (80, "ST_FpP80m"))
            ),
        ),
        BankSpec("flags", ("eflags",), has_moves=False),
    ),
    reserved=("rsp",),
    reserved_in=_x86_64_reserved,
    saved_in=x86_64_saved,
    require_features=_x86_64_require,
    jump="JMP_1",
    frame=FrameSpec("rbp", saves_move_stack=True, has_red_zone=True, aligning="gpr"),
    address=("{slot}", "1", "$noreg", "0", "$noreg"),
    allocator_pass="greedy",
    pass_before_allocator="machine-scheduler",
    stores_name_address_first=True,
    class_substitutes={"win64cc": {"gr64_tc": "gr64_tcw64"}},
    needs_alignment=r"(?!V|MOVUP|MOVDQU)|VMOV(AP|DQA)",
    invariant_registers=("rip", "fpcw"),
    high_bytes=("ah", "bh", "ch", "dh"),
    flag_sparing=(("MOV32r0", "MOV32ri 0"),),
    expansion=_x86_64_expansion,
    repeatable="MOV[SZ]X(32|64)rm(8|16|32)",
    widening_multiplies="I?MUL(8|16|32|64)r|MULX(32|64)H?rr",
    wide_stores=(("MOV32r0", "MOV64mi32", 64),),
    pooled_constants=(
        ("SET0$|FsFLD0", r".* (zeroinitializer|0\.0+e\+00|<(i32 0,? ?)+>)"),
        ("SETALLONES$", r".* (<(i32 -1,? ?)+>|splat \(i32 -1\))"),
    ),
    llc_flags=("-no-x86-call-frame-opt",),  # Pushed arguments do not survive a round trip through MIR.
)

POWERPC64LE = Target(
    "powerpc64le",
    (
        BankSpec("gpr", _numbered("x{}", 32)),
        BankSpec("vsx", (*_numbered("vsl{}", 32), *_numbered("v{}", 32))),
        BankSpec(
            "cr", tuple(field + bit for field in _numbered("cr{}", 8) for bit in ("lt", "gt", "eq", "un"))
        ),
        BankSpec("flags", ("carry",), has_moves=False),
    ),
    reserved=("x1", "x13"),
    jump="B",
    address=("0", "{slot}"),
    frame=FrameSpec("x31", has_red_zone=True),
    invariant_registers=("x2",),
    cuts_registers=False,  # A narrow store converts a real number, and LLVM counts on extended integers.
)

TARGETS = {target.name: target for target in (RISCV64, AARCH64, X86_64, POWERPC64LE)}
_ALIASES = {"arm64": "aarch64", "amd64": "x86_64", "ppc64le": "powerpc64le"}


def target_for(triple: str, file: str | None = None) -> Target:
    architecture = triple.partition("-")[0]
    target = TARGETS.get(_ALIASES.get(architecture, architecture))
    if target is None or re.search("apple|darwin|windows|mingw|cygwin|uefi|x32|ilp32", triple):
        known = ", ".join(f"{name}-linux-gnu" for name in TARGETS)
        raise InputError(f"unknown target {triple}; the targets are {known}", file)
    return target
