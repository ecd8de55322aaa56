"""Reading MIR, which needs none of LLVM's programs."""

import pytest

from benchmarks.toolchain import run
from ra_ir.errors import InputError
from ra_ir.function import ONCE
from ra_ir.llvm import open_module

RETURN = "PseudoRET"
LOOP = """
bb.0:
  successors: %bb.1
  liveins: $x10
  %0:gpr = COPY $x10
bb.1:
  successors: %bb.1(0x70000000), %bb.2(0x10000000)
  %1:gpr = ADDI $x0, 7
  %0:gpr = SUB %0, %1
  BNE %0, $x0, %bb.1
bb.2:
  $x10 = COPY %0
  PseudoRET implicit $x10
"""


def opcodes(function):
    return [[each.opcode for each in block.instructions] for block in function.blocks]


def test_copies_vanish_and_constants_float(mir):
    [function] = open_module(mir(LOOP), "riscv64").functions
    assert opcodes(function) == [["arguments", "fallthrough"], ["SUB", "BNE"], ["PseudoRET"]]
    assert [len(block.parameters) for block in function.blocks] == [0, 1, 0]
    assert [each.remat.attributes for each in function.values if each.remat] == [("$x0", "7")]
    assert [block.frequency for block in function.blocks] == [ONCE, 8 * ONCE, ONCE]
    assert function.size == 6


@pytest.mark.parametrize(
    ("instruction", "price"),
    [
        ("MOVi64imm 65535", None),
        ("MOVi64imm -2", None),
        ("MOVi64imm 6148914691236517205", None),  # Alternate bits are one logical immediate.
        ("MOVi64imm 305419896", 2),
        ("MOVi64imm 1311768467463790321", 4),
    ],
)
def test_a_constant_is_priced_by_the_instructions_that_it_becomes(mir, instruction, price):
    body = f"bb.0:\n %0:gpr64 = {instruction}\n $x0 = COPY %0\n RET_ReallyLR implicit $x0"
    [function] = open_module(mir(body), "aarch64").functions
    assert [(each.remat.price, each.remat.length) for each in function.values] == [(price, price or 1)]


@pytest.mark.parametrize(
    ("target", "copy", "is_constant"),
    [
        ("riscv64", "$x10 = COPY $x0", True),
        ("riscv64", "$x10 = COPY $x2", False),
        ("x86_64", "$rax = COPY $rip", False),
    ],
)
def test_only_a_copy_of_zero_is_a_constant(mir, target, copy, is_constant):
    end = "RET 0, $rax" if target == "x86_64" else "PseudoRET implicit $x10"
    [function] = open_module(mir(f"bb.0:\n {copy}\n {end}"), target).functions
    assert [each.remat is not None for each in function.values] == [is_constant]


def test_a_two_address_instruction_is_tied_and_can_take_a_slot(mir):
    body = """
    bb.0:
      liveins: $edi, $esi
      %0:gr32 = COPY $edi
      %1:gr32 = COPY $esi
      %0:gr32 = SUB32rr %0, %1, implicit-def dead $eflags
      $eax = COPY %0
      RET 0, $eax
    """
    [function] = open_module(mir(body), "x86_64").functions
    subtract = function.blocks[0].instructions[1]
    assert [each.tied for each in subtract.operands] == [1, None, None]
    assert set(subtract.stack_sets) == {frozenset({0, 1}), frozenset({2})}


def test_a_copy_of_the_flags_takes_no_slot(mir):
    body = "bb.0:\n liveins: $eflags\n %0:gr32 = COPY $eflags\n $eax = COPY %0\n RET 0, $eax"
    [function] = open_module(mir(body), "x86_64").functions
    assert function.blocks[0].instructions[1].stack_sets == ()


def test_a_custom_mask_preserves_what_it_lists(mir):
    body = "bb.0:\n CALL64pcrel32 &g, CustomRegMask($ecx,$rcx,$rbx,$xmm6), implicit $rsp\n RET 0"
    [function] = open_module(mir(body), "x86_64").functions
    call, names = function.blocks[0].instructions[1], function.machine.unit_names
    assert {"rax", "rcx", "rbx", "rbp", "zmm6"} - {names[unit] for unit in call.clobbers} == {
        "rcx",
        "rbx",
        "zmm6",
    }
    assert ([names[unit] for unit in call.partial_clobber.units], call.partial_clobber.bits) == (
        ["zmm6"],
        128,
    )


@pytest.mark.parametrize(
    ("target", "body", "header", "reason"),
    [
        ("riscv64", RETURN, "exposesReturnsTwice: true\n", "returns twice"),
        ("riscv64", f"%0:gpr = PHI\n {RETURN}", "", "still in SSA form"),
        ("riscv64", f"%0:gpr = G_CONSTANT i64 1\n {RETURN}", "", "not selected yet"),
        ("riscv64", f"%0:vr = IMPLICIT_DEF\n {RETURN}", "", "class vr"),
        ("riscv64", f"STACKMAP 0, 0\n {RETURN}", "", "stack map"),
        ("riscv64", RETURN, "stack:\n  - { id: 0, type: spill-slot, size: 8 }\n", "allocated already"),
        ("riscv64", f"{RETURN}\n bb.1:\n {RETURN}", "", "bb.1 cannot be reached"),
        ("riscv64", f"{RETURN}\n bb.1 (landing-pad):\n {RETURN}", "", "exceptions"),
        ("aarch64", "%0:zpr = IMPLICIT_DEF\n RET_ReallyLR", "", "class zpr"),
        ("x86_64", "ADJCALLSTACKDOWN64 8, 0, 0\n PUSH64i32 1\n RET 0", "", "-no-x86-call-frame-opt"),
    ],
)
def test_a_refusal_has_a_name_and_a_reason(mir, target, body, header, reason):
    module = open_module(mir(f"bb.0:\n{body}", header), target)
    [refusal] = module.refusals
    assert (module.functions, refusal.name) == ((), "f")
    assert reason in refusal.reason


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("SUB", "SUBTRACT", r"f.mir:12: LLVM 19 has no riscv64 instruction SUBTRACT"),
        ("SUB %0, %1", "SUB %0", r"f.mir:12: SUB needs 3 operands"),
        ("SUB %0, %1", "SUB %0, %9", r"f.mir:12: %9 has no register class"),
        ("%bb.2(", "%bb.5(", r"f.mir:9: there is no block bb.5"),
        ("bb.2:", "bb.1:", r"f.mir:9: bb.1 is defined twice"),
    ],
)
def test_bad_input_has_a_line_and_a_cause(mir, old, new, message):
    with pytest.raises(InputError, match=message):
        open_module(mir(LOOP.replace(old, new)), "riscv64")


@pytest.mark.parametrize(
    ("header", "which"), [("noPhis: true\n", "a later"), ("frameInfo:\n  restorePoint: ''\n", "an earlier")]
)
def test_mir_of_another_version(mir, header, which):
    with pytest.raises(InputError, match=f"from {which} version of LLVM"):
        open_module(mir(LOOP, header), "riscv64")


@pytest.mark.parametrize(
    ("target", "message"),
    [(None, "names no target"), ("mips", "unknown target mips"), ("arm64-apple-macos", "unknown target")],
)
def test_the_target_must_be_known(mir, target, message):
    with pytest.raises(InputError, match=message):
        open_module(mir(LOOP), target)


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(examples, allocate, tmp_path):
    original = examples / "rare_call.mir"
    (copy := tmp_path / "copy.mir").write_bytes(
        b"\xef\xbb\xbf" + original.read_bytes().replace(b"\n", b"\r\n")
    )
    written = []
    for path in original, copy:
        module = open_module(path)
        module.write(allocate(module), tmp_path / "out.mir")
        written.append((module.functions, (tmp_path / "out.mir").read_bytes()))
    assert written[0] == written[1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "liveins: $x10",
            "",
            r"f.mir:8: \$x10 is read before any def; list it in the first block's `liveins`",
        ),
        ("SUB %0, %1", "SUB %0, %5:gpr", "f.mir:12: %5 is read before any def; mark it `undef`"),
        ("ADDI $x0", "ADDI $x11", r"f.mir:11: \$x11 is read before any def"),
        ("liveins: $x10", "liveins: x10", "f.mir:7: `x10` is no physical register"),
    ],
)
def test_a_register_needs_a_def(mir, old, new, message):
    with pytest.raises(InputError, match=message):
        open_module(mir(LOOP.replace(old, new)), "riscv64")


@pytest.mark.parametrize("use", ["undef %5:gpr", "undef $x11", "%1"])
def test_a_use_may_be_undef_or_defined_on_one_path(mir, use):
    assert open_module(mir(LOOP.replace("ADDI $x0", f"ADDI {use}")), "riscv64").functions


SPELLINGS = [
    ("%0:gpr", "%0 : gpr"),
    (" = ", "="),
    (", ", " ,\t"),
    ("SUB %0, %1", "SUB /* a, b; c */%0 /* d */, %1 ; %0:fpr64 = e"),
    ("bb.1:", "bb.1 : ; the loop:"),
    ("bb.0:\n    successors", "bb.0: successors"),
    ("successors: %bb.1(0x70000000),", "successors : %bb.1 ( 0X70000000 )\n    successors:"),
    ("liveins: $x10", "liveins : $x10 : 0x1"),
    ("implicit $x10", "implicit   killed $x10"),
    ("name: f", '"name" : f # caf\xe9'),
    ("body: |", "body : |-"),
    ("ADDI $x0, 7", "ADDI $x0, 7 ; caf\xe9"),
]


@pytest.fixture
def respelt(tmp_path):
    def write(old="", new=""):
        text = "---\nname: f\ntracksRegLiveness: true\nbody: |" + LOOP.replace("\n", "\n  ") + "\n...\n"
        assert old in text
        (path := tmp_path / "f.mir").write_text(text.replace(old, new), encoding="latin-1")
        return path

    return write


@pytest.mark.parametrize(("old", "new"), SPELLINGS)
def test_a_spelling_changes_nothing(respelt, old, new):
    assert open_module(respelt(old, new), "riscv64").functions == open_module(respelt(), "riscv64").functions


def test_llc_accepts_each_spelling(llvm, respelt):
    for old, new in (each for each in SPELLINGS if each[1].isascii()):
        run("llc-19", "-mtriple=riscv64", "-run-pass=none", respelt(old, new), "-o", "-")


@pytest.mark.parametrize(
    "registers",
    ["  - { class: gpr, id: 1 }", "  - id: 1 # caf\xe9\n    preferred-register: ''\n    class: gpr"],
)
def test_a_class_may_stand_in_the_header_alone(mir, registers):
    module = open_module(mir(LOOP.replace("%1:gpr", "%1"), f"registers:\n{registers}\n"), "riscv64")
    assert module.functions == open_module(mir(LOOP), "riscv64").functions


def test_a_latin_1_byte_reaches_the_output_unchanged(llvm, allocate, tmp_path):
    ir = '; café\n@s = constant [4 x i8] c"café"\ndefine ptr @f() { ret ptr @s }\n'
    (path := tmp_path / "f.ll").write_text(ir, encoding="latin-1")
    module = open_module(path, "riscv64")
    module.write(allocate(module), tmp_path / "f.o")
    assert b"caf\xe9" in (tmp_path / "f.o").read_bytes()


@pytest.mark.parametrize(("store", "part", "bits"), [("MOV8mr", ".sub_8bit", 8), ("MOV64mr", "", 64)])
def test_a_def_of_a_low_byte_keeps_only_the_bits_that_are_read_later(mir, store, part, bits):
    body = f"""
        bb.0:
          liveins: $rdi
          %0:gr64 = MOV64rm $rdi, 1, $noreg, 0, $noreg
          %0.sub_8bit:gr64 = OR8ri %0.sub_8bit, 48, implicit-def dead $eflags
          {store} $rdi, 1, $noreg, 0, $noreg, %0{part}
          RET 0
    """
    [function] = open_module(mir(body), "x86_64").functions
    assert {each.name: each.bits for each in function.values}["0"] == bits


@pytest.mark.parametrize(
    ("frame", "store", "is_constant"),
    [
        ("", "", True),
        ("frameInfo: { hasTailCall: true }\n", "", False),
        ("", "SD $x10, %fixed-stack.0, 0", False),
    ],
)
def test_an_argument_on_the_stack_is_a_constant_unless_it_may_change(mir, frame, store, is_constant):
    body = f"""
        bb.0:
        liveins: $x10
        {store}
        $x10 = LD %fixed-stack.0, 0 :: (load (s64) from %fixed-stack.0)
        PseudoRET implicit $x10
    """
    header = f"{frame}fixedStack:\n  - {{ id: 0, size: 8, isImmutable: true }}\n"
    [function] = open_module(mir(body, header), "riscv64").functions
    assert any(each.remat for each in function.values) == is_constant
