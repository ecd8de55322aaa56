"""Assembly in and out: what is written must run, and what cannot be proved right is refused by its line."""

import re
import struct
import subprocess
from pathlib import Path
from runpy import run_path

import pytest

from ra_heuristic import ALLOCATORS
from ra_ir.assembly.module import AssemblyFile
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import IllegalAllocation, InputError, Unsupported
from ra_ir.formats.stored import Stored
from ra_ir.formats.text import read_text, write_text

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[2] / "examples" / "assembly"
RUNNER = run_path(str(EXAMPLES / "run.py"))
TARGETS = ("aarch64", "riscv64", "x86_64")
pytestmark = pytest.mark.usefixtures("llvm")


def allocated(path, target):
    file = AssemblyFile(path, f"{target}-linux-gnu")
    if file.refusals:
        raise Unsupported(file.refusals[0][2])
    run = ALLOCATORS["irc"].run
    return file.allocated_text({name: run(Prices(each.function)) for name, each in file.readings.items()})


@pytest.fixture
def saved(tmp_path):
    def save(body, name="f.s"):
        """Line 1 declares the function, and each `|` starts a further line."""
        (tmp_path / name).write_text(".globl f; f:\n" + body.replace(" | ", "\n") + "\n")
        return tmp_path / name

    return save


def frames(random, memory):
    a, b, words = random.getrandbits(64), random.getrandbits(1), list(struct.unpack_from("<6Q", memory))
    for _ in range(a % 4 + 1):
        words[:2] = words[1], 2 * words[0]
    memory[64:80] = memory[:16]
    return (0,), (a, b), ((a << 6) + sum(each << 5 - at for at, each in enumerate(words)) << b) % 2**64


KERNELS = [HERE / target / "frames.s" for target in TARGETS] + [
    EXAMPLES / name for name in ("aarch64/with_luma.s", "riscv64/chacha20.s", "x86_64/keccak_round.s")
]


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_kernel_runs_as_its_reference(qemu, tmp_path, kernel):
    target, output = kernel.parent.name, tmp_path / kernel.name
    output.write_text(allocated(kernel, target))
    assert kernel.stem != "frames" or all(
        f"ra-opt {each}" in output.read_text() for each in ("spill", "inverted")
    )
    reference = RUNNER["REFERENCES"].get(kernel.stem, frames)
    assert RUNNER["agrees"](target, kernel.stem, output, reference, trials=20)


def test_the_harness_sees_a_register_that_is_not_restored(qemu, saved):
    assert not RUNNER["agrees"]("x86_64", "f", saved("incq %r13 | ret"), lambda *_: ((), (), None), trials=1)


@pytest.mark.parametrize(
    ("target", "body", "line", "cause"),
    [
        ("aarch64", "mov x<a>, x0 | frob x<a> | ret", 3, "the assembler rejects `frob x<a>`"),
        ("aarch64", "1: add x<a>, x<a>, x0 | cbz x<a>, 1b | ret", 2, "reads a before it is written, on some"),
        ("aarch64", "mov x<a>, x0 | fmov d<a>, x0 | ret", 3, "a is used in two register files"),
        ("aarch64", "ld1 {v<a>.4s-v<d>.4s}, [x0] | ret", 2, "list each register"),
        ("aarch64", "mov x<a>, x0 | .inst 0x8b000000 | ret", 3, "its registers are not known"),
        ("aarch64", "cbz x0, .+8 | mov x<a>, #1 | ret", 2, "must go to a label"),
        ("aarch64", "mov x9, x0 | bl g | add x<a>, x9, #1 | ret", 4, "x9, which a call may have destroyed"),
        ("aarch64", "add z0.s, z1.s, z2.s | mov x<a>, #1 | ret", 2, "overlaps registers that it allocates"),
        ("aarch64", "adr x<to>, 1f | br x<to> | 1: ret", 2, "ra-opt: targets"),
        ("aarch64", "adr x<to>, . | br x<to> | mov x0, #1 | ret", 4, "no path leads to `mov x0, #1`"),
        ("riscv64", "li x<a>, 1 | addi a0, sp, 8 | call g | ret", 4, "something in the caller's frame"),
        ("riscv64", "li x<a>, 1", 2, "with no return or jump"),
        ("riscv64", "li x<a>, 1 # ra-opt: reserve t9 | ret", 2, "t9 is no register"),
        ("x86_64", ".macro m r | incq %r<\\r> | .endm | m a | ret", 3, "(in the expansion of line 5)"),
        ("x86_64", "movl $1, %e<a> | ret", 2, "%e<a> is no register; a symbolic one is"),
        ("x86_64", "movl $1, %r<a>d | orq $-1, %r12 | ret", 3, "overwrites the caller's r12"),
        ("x86_64", "movl $1, %r<a>d | call g | .byte 0xf3, 0xc3", 4, "is run as an instruction"),
        ("aarch64", "mov x<a>, x0 | bl g | .globl h | h: ret", 3, "if that never returns"),
        (
            "aarch64",
            "str x0, [sp, #-16]! | bl g | ldp x<a>, x0, [sp, #8] | add sp, sp, 16 | ret",
            4,
            "lies partly",
        ),
        ("aarch64", "mov x<a>, x0 | retaa", 3, "kind of jump, call or return that is not supported"),
        ("x86_64", "movl $1, %r<a>d | int $0x80 | ret", 3, "it is not known what"),
    ],
)
def test_a_fault_is_named_by_line_and_cause(saved, target, body, line, cause):
    with pytest.raises((InputError, Unsupported)) as raised:
        allocated(saved(body), target)
    assert re.search(rf"(f\.s:|line ){line}: ", str(raised.value)) and cause in str(raised.value)


@pytest.mark.parametrize(
    ("target", "body", "expected"),
    [
        # A narrow copy stays if its zeros are read, and a write to a part keeps the rest.
        ("aarch64", "mov w<a>, w0 | add x0, x<a>, #1 | ret", r"mov w\d+, w0\n"),
        ("aarch64", "mov w<a>, w0 | add w0, w<a>, #1 | ret", r"removed: mov a, w0\nadd w0, w0"),
        ("aarch64", "ldr w<a>, [x0] | mov w0, w<a> | ret", r"ldr w0, \[x0\]\n// ra-opt removed"),
        ("x86_64", "vpternlogd $255, %zmm<a>, %zmm<a>, %zmm<a> | vmovups %zmm<a>, (%rdi) | ret", r"255, %z"),
        (
            "x86_64",
            ".intel_syntax noprefix | movsx r<a>, edi | lea rax, [r<a> + 1] | ret",
            r"movsx r\w+, edi",
        ),
        ("x86_64", "sete %r<a>b | movl %r<a>d, %eax | ret", r"movl %\w+, %eax\n"),
        ("aarch64", "ldr q<a>, [x0] | st2 {v<a>.4s, v0.4s}, [x0] | ret", r"ldr q31.*\nst2 \{v31"),
        ("aarch64", "ldr x<a>, [x2] | mov x2, x<a> | ret", r"ldr x2, "),
        ("aarch64", "fmov d<a>, x0 | fmov v<a>.d[1], x1 | str q<a>, [x2] | ret", r"d(\d+), x0\nfmov v\1\.d"),
        ("x86_64", "movq %rdi, %r<a> | movb $1, %r<a>b | addq %r<a>, (%rdi) | ret", r"ra-opt copy"),
        ("x86_64", "movzbl %dh, %r<a>d | movl %r<a>d, (%rdi) | ret", r"%dh, %e"),
        ("x86_64", "movq $1, %r<a> | rep; stosb | movq %r<a>, (%rsi) | ret", r"\$1, %r(?!cx)"),
        (
            "x86_64",
            "movq %rdi, %r<a> | call *%r<a> | ret",
            r"leaq -8\(%rsp\), %rsp .*\n.*\n.*\ncall|-8\(%rsp",
        ),
        # A copy of a narrow float goes if the bits above are as it would leave them, which a call spoils.
        ("aarch64", "ldr d<a>, [x0] | fmov d0, d<a> | ret", r"ldr d0, .*\n// ra-opt removed"),
        ("aarch64", "ldr q<a>, [x0] | fmov d0, d<a> | ret", r"\nfmov d0, d"),
        ("aarch64", "ldr d<a>, [x0] | bl g | fmov d0, d<a> | ret", r"\nfmov d0, d"),
        ("riscv64", "flw f<a>, 0(a0) | fmv.s fa0, f<a> | ret", r"flw fa0, .*\n# ra-opt removed"),
        ("aarch64", "cmp x0, x1 | sbc x19, x19, x19 | mov x<a>, x19 | ret", r"str x19, .* save"),
        ("x86_64", "movq %rsi, %r<n> | shlq %r<n>b, (%rdi) | ret", r"%rsi, %rcx .* copy: n\n(.*\n)*shlq %cl"),
        ("x86_64", "movq 8(%rsp), %r<a> | call *%r<a> | ret", r"leaq -8\(%rsp\)(.*\n)+movq 16\(%rsp\)"),
        # The end of the user's own buffer is no address in the caller's frame.
        (
            "riscv64",
            "mv x<e>, sp | addi sp, sp, -16 | 1: call g | bne a0, x<e>, 1b | mv sp, x<e> | ret",
            "save",
        ),
        (
            "riscv64",
            "li x<a>, 1 | jal ra, h | add a0, x<a>, s0 | ret | h: # ra-opt: returns s0 | li x<b>, 2 | "
            "mv s0, x<b> | ret",
            r"sd s0, (.*\n)+add a0, s[1-9]\d?, s0",
        ),
        ("riscv64", "mv x<a>, a0 | sd x<a>, place, x<t> | ret", r"sd a0, place, (?!a0)"),
        ("riscv64", "li x<a>, 1 | c.add x<a>, a0 | c.sw x<a>, 0(a1) | ret", r"c\.sw (a[2-5]), 0"),
    ],
)
def test_what_an_instruction_needs_is_met(saved, target, body, expected):
    assert re.search(expected, allocated(saved(body), target))


def test_a_fragment_keeps_to_its_registers(tmp_path):
    (tmp_path / "f.s").write_text(
        "// ra-opt: fragment mix inputs x0, x1 outputs x1 reserve x2..x18 clobbers x20\n"
        "ldr x<a>, [x0]\nadd x1, x1, x<a>\nstr x1, [x0]\n// ra-opt: end\nb elsewhere\n"
    )
    assert "\nldr x20, [x0]\nadd x1, x1, x20\nstr x1, [x0]\n// ra-opt: end\n" in allocated(
        tmp_path / "f.s", "aarch64"
    )


def test_a_fragment_that_lists_no_outputs_keeps_what_it_writes_outright(tmp_path):
    (tmp_path / "f.s").write_text("// ra-opt: fragment m\nldr x<a>, [x0]\nmov x1, x<a>\n// ra-opt: end\n")
    assert "ldr x1, [x0]" in allocated(tmp_path / "f.s", "aarch64")


def test_the_frame_costs_what_is_written(saved):
    """One pair of saves costs 25, and moving the stack pointer 2. No edge that falls through needs a jump."""
    body = "ldp {0}, {1}, [x0] | 1: subs {0}, {0}, {1} | b.hi 1b | cbz x1, 1b | ret"
    file = AssemblyFile(saved(body.format("x<a>", "x<b>")), "aarch64-linux-gnu")
    mine = "stp x19, x20, [sp, #-16]! | " + body.format("x19", "x20").replace(
        "ret", "ldp x19, x20, [sp], #16 | ret"
    )
    prices = Prices(file.function("f"))
    assert cost(prices, file.read_allocated(saved(mine, "mine.s"))["f"]) == 27_000
    branches = [at for at, block in enumerate(prices.function.blocks) if len(block.edges) == 2]
    assert [prices.jump_cost(at, 1) for at in branches] == [0, 0]
    assert "aligned to 16" in file.read_allocated(saved(mine.replace("16", "24"), "mine.s"))["f"]


def test_a_shift_reads_no_more_of_its_count_than_cl(saved):
    """So a write to `cl` need not keep the rest of the argument in `rcx`."""
    file = AssemblyFile(
        saved("movb %sil, %cl | shlq %cl, (%rdi) | movl $1, %r<a>d | ret"), "x86_64-linux-gnu"
    )
    function = file.function("f")
    arguments = [function.spell_lane(each.lanes[0]) for each in function.blocks[0].instructions[0].operands]
    assert "%rsi" in arguments and "%rcx" not in arguments


def test_the_kernel_is_not_written_over(cli, saved):
    path = saved("mv x<a>, a1 | mv a0, x<a> | ret")
    assert cli(f"allocate {path} --target riscv64-linux-gnu -o {path}").status and "x<a>" in path.read_text()


def test_the_preprocessor_keeps_comments_and_lines(saved):
    body = "#define AT(n) (8 * n) | ld  x<a>, AT(2)(a0) // kept | sd\tx<{}>, 0(a0) | ret"
    assert re.search(r"\(8 \* 2\)\(a0\) // kept\nsd\t", allocated(saved(body.format("a"), "f.S"), "riscv64"))
    with pytest.raises(InputError, match=r"f\.S:4: .* reads b before"):
        allocated(saved(body.format("b"), "f.S"), "riscv64")


def test_a_file_as_people_save_it_gives_the_same_code(tmp_path):
    def code(path):
        text = re.sub(r"(?ms)//.*?$|/\*.*?\*/|^ *#.*?$", "", allocated(path, "aarch64"))
        return text.lower().split()

    clean = EXAMPLES / "aarch64" / "addmul.s"
    odd = re.sub(
        r"(?m)(?:^|(?<=:))\t[a-z].*$", lambda line: " /* x<no>;\n */" + line[0].upper(), clean.read_text()
    )
    (tmp_path / "odd.s").write_bytes(("\ufeff# x<no>\n" + odd).replace("\n", "\r\n").encode())
    assert code(tmp_path / "odd.s") == code(clean)


def test_a_function_survives_the_text_form():
    function = AssemblyFile(HERE / "aarch64" / "frames.s", "aarch64-linux-gnu").function("inner")
    stored = Stored(function, ALLOCATORS["irc"].run(Prices(function)))
    [again] = read_text(write_text([stored]))
    check(again.function, again.allocation)
    assert cost(Prices(again.function), again.allocation) == cost(Prices(function), stored.allocation)


def test_unwind_directives_follow_the_frame(tmp_path):
    (tmp_path / "f.s").write_text(text := allocated(HERE / "aarch64" / "frames.s", "aarch64"))
    size = int(re.search(r"sub sp, sp, #(\d+) +// ra-opt frame", text)[1])
    assert re.findall(r"def_cfa_offset (\d+)", text) == [str(each) for each in (size, size + 16, size)]
    subprocess.run(["llvm-mc-19", "-triple=aarch64", "-filetype=null", tmp_path / "f.s"], check=True)


KERNEL = "movq (%rdi), %r<a> | call g | addq %r<a>, %rax | adcq $0, %rax | ret"
ANCHORED = "pushq %rbp | movq %rsp, %rbp | subq $16, %rsp | movq (%rdi), %r11 | movq %r11, -8(%rbp)"
REST = "call g | addq %rbx, %rax | adcq $0, %rax"


@pytest.mark.parametrize(
    ("mine", "verdict"),
    [
        (f"pushq %rbx | movq (%rdi), %rbx | {REST} | popq %rbx | ret", 23),  # The push also aligns the stack.
        (f"{ANCHORED} | call g | movq -8(%rbp), %rcx | addq %rcx, %rax | adcq $0, %rax | leave | ret", 25),
        (f"{ANCHORED} | movq %r11, %rbp | call g | movq -8(%rbp), %rcx", "is no copy, spill or reload"),
        (
            "subq $8, %rsp | movq (%rdi), %r11 | movq %r11, (%rsp) | call g | movq (%rsp), %rcx | "
            "addq %rcx, %rax | adcq $0x0, %rax | addq $8, %rsp | ret",
            25,
        ),
        (f"pushq %rbp | movq (%rdi), %rbx | {REST} | popq %rbp | ret", "without restoring rbx"),
        (f"pushq %rbx | movq 8(%rdi), %rbx | {REST} | popq %rbx | ret", "is no copy, spill or reload"),
        (
            f"pushq %rbx | movq (%rdi), %rbx | {REST.replace('$0', '$1')} | popq %rbx | ret",
            "is not the input's",
        ),
        (
            f"pushq %rbx | movq (%rdi), %r10 | {REST.replace('rbx', 'r10')} | popq %rbx | ret",
            "expects %a in r10",
        ),
        (f"pushq %rbx | pushq %rbp | movq (%rdi), %rbx | {REST} | ret", "not aligned"),
        (
            "pushq %rbx | movq (%rdi), %rbx | call g | popq %rbx | addq %rbx, %rax | adcq $0, %rax | ret",
            "reads rbx, whose value was lost",
        ),
        (
            "pushq %rbx | movq (%rdi), %r11 | movq %r11, -8(%rsp) | call g | movq -8(%rsp), %rcx | "
            "addq %rcx, %rax | adcq $0, %rax | popq %rbx | ret",
            "reads rcx, whose value was lost",
        ),
        (
            "subq $8, %rsp | movq (%rdi), %r11 | movq %r11, (%rsp) | call g | movq (%rsp), %rcx | "
            "addq %rcx, %rax | addq $8, %rsp | adcq $0, %rax | ret",
            "destroys the flags",
        ),
    ],
)
def test_an_allocation_by_hand_is_judged(saved, mine, verdict):
    file = AssemblyFile(saved(KERNEL), "x86_64-linux-gnu")
    function, found = file.function("f"), file.read_allocated(saved(mine, "mine.s"))["f"]
    try:
        if not isinstance(found, str):
            check(function, found)
            found = cost(Prices(function), found) // 1000
    except IllegalAllocation as fault:
        found = str(fault)
    assert found == verdict if isinstance(verdict, int) else verdict in found


def test_with_no_slots_the_crowded_line_and_its_values_are_named(cli, saved):
    loads = " | ".join(f"ld x<{name}>, 0(a0)" for name in "abc")
    path = saved(
        f"# ra-opt: reserve t0..t6 s0..s11 a4..a7 ra | {loads} | "
        "add x<a>, x<a>, x<b> | sd x<a>, 0(x<c>) | ret"
    )
    outcome = cli(f"allocate {path} --target riscv64-linux-gnu --stack-slots 0 --allocator irc -o out.s")
    assert outcome.status == 1 and not Path("out.s").exists()
    assert (
        "line 5" in outcome.err and "a0 (a possible result), a1 (a possible result), a, b, c" in outcome.err
    )


def test_a_branch_from_the_middle_of_a_loop_is_not_taken_to_be_cold(saved):
    body = "mov x<a>, x0 | 1: subs x<a>, x<a>, #1 | b.mi 1b | subs x<a>, x<a>, #2 | b.ne 1b | ret"
    [reading] = AssemblyFile(saved(body), "aarch64-linux-gnu").readings.values()
    edges = [edge.frequency for block in reading.function.blocks for edge in block.edges]
    assert min(edges) == 1000
