"""What clang would have done for a program is done, or the user is told that it is not."""

import re
import signal
from pathlib import Path

import pytest

import ra_opt
from benchmarks.toolchain import TARGETS, run
from ra_ir import limits
from ra_ir.check.checker import check
from ra_ir.errors import InputError
from ra_ir.llvm import open_module
from ra_opt.cli import main

INPUTS = Path(__file__).with_name("inputs")
GLOBAL = "extern int x; int y; int *f(void) { y++; return &x; }"


@pytest.fixture
def assembly(allocate, tmp_path):
    def write(module):
        module.write(allocate(module), tmp_path / "out.s")
        return tmp_path / "out.s"

    return write


@pytest.mark.parametrize("target", TARGETS)
def test_an_asm_goto_reaches_its_label(run_program, assembly, target):
    assert run_program(target, assembly(open_module(INPUTS / "goto_plain.c", target)))().stdout == "10 6\n"


def test_an_asm_goto_survives_named_blocks_objects_and_reading_back(run_program, allocate, tmp_path):
    module = open_module(INPUTS / "goto_plain.c", "x86_64", ["-fno-discard-value-names", "-Dpick=pické"])
    module.write_baseline("greedy", tmp_path / "out.o")
    assert run_program("x86_64", tmp_path / "out.o")().stdout == "10 6\n"
    module.write(allocate(module), tmp_path / "out.mir")
    check(module.functions[0], module.read_allocated(tmp_path / "out.mir")["pické"])


def test_an_asm_goto_that_is_left_to_llvm(run_program, assembly):
    module = open_module(INPUTS / "goto_out.c", "x86_64")
    assert [each.name for each in module.refusals] == ["halve"]
    assert run_program("x86_64", assembly(module))().stdout == "4 -4\n"


@pytest.mark.parametrize("target", TARGETS)
def test_the_stack_protector_catches_an_overflow(run_program, assembly, target):
    program = run_program(
        target, assembly(open_module(INPUTS / "guard.c", target, ["-fstack-protector-strong"]))
    )
    assert program("8").stdout == "flag=0\n"
    assert program("16").returncode == -signal.SIGABRT


def test_guarded_variables_are_not_written_from_mir_alone(llvm, tmp_path):
    ir, mir = tmp_path / "guard.ll", tmp_path / "guard.mir"
    flags = "-O2", "--target=x86_64-linux-gnu", "-fstack-protector-strong", "-S", "-emit-llvm"
    run("clang-19", *flags, INPUTS / "guard.c", "-o", ir)
    run("llc-19", "-relocation-model=pic", "-stop-before=greedy", ir, "-o", mir)
    module = open_module(mir)
    assert not isinstance(module.baseline("greedy")["main"], str)
    with pytest.raises(InputError, match=r"cannot finish main from MIR: .*stack protector"):
        module.write({}, tmp_path / "out.s")


@pytest.mark.parametrize("number", [1, -1])
def test_a_small_constant_is_one_instruction(from_c, assembly, number):
    module = from_c((INPUTS / "one.c").read_text().replace("1", str(number)), "x86_64")
    assert re.findall(r"^\t(\w.*)", assembly(module).read_text(), re.M) == [f"movl\t${number}, %eax", "retq"]


def test_a_row_says_that_vector_registers_are_llvms(llvm):
    flags = ["-march=rv64gcv", "-ffreestanding"]
    [result] = ra_opt.compare(INPUTS / "vectors.c", ["optimal"], target="riscv64", cflags=flags, z3="off")
    assert result.reason == "its vector registers are allocated by LLVM, and left out (spills: 2, reloads: 2)"


@pytest.mark.parametrize(
    ("flags", "sign"),
    [
        ("-ffunction-sections", ".text.f"),
        ("-fdata-sections", ".bss.y"),
        ("-fno-pic", "movl\t$x, %eax"),
        ("-mllvm -align-all-functions=7", ".p2align\t7"),
        ("-masm=intel", ".intel_syntax"),
        ("-fstack-size-section", ".stack_sizes"),
    ],
)
def test_an_option_for_the_back_end_is_honoured(from_c, assembly, flags, sign):
    module = from_c(GLOBAL, "x86_64", *flags.split())
    assert sign in assembly(module).read_text() and not module.warnings


def test_llc_knows_each_option_that_it_is_given(from_c, assembly):
    flags = (
        "-O3 -fseparate-named-sections -femulated-tls -fno-unique-section-names -fno-zero-initialized-in-bss "
        "-fno-use-init-array -fforce-dwarf-frame -ffp-contract=fast -falign-loops=32 -fbinutils-version=2.40 "
        "-Wa,-mrelax-relocations=no,--fatal-warnings -mrelax-all -g -gstrict-dwarf "
        "-gdwarf64 -glldb -mtls-dialect=gnu2"
    )
    assert "__emutls" in assembly(from_c(f"_Thread_local {GLOBAL}", "x86_64", *flags.split())).read_text()


def test_an_ignored_option_is_named_and_writes_nothing(from_c, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = "-MMD", "-fstack-usage", "-gsplit-dwarf", "--coverage"
    module = from_c(GLOBAL, "x86_64", "-g", *flags, "-mllvm", "-enable-ipra")
    assert module.warnings == [
        f"of --cflags, these are ignored: {', '.join(flags)}",
        "of --cflags, these do not reach llc, which makes the code: -mllvm -enable-ipra",
    ]
    assert [each.name for each in tmp_path.iterdir()] == ["prog.c"]
    assert not from_c(GLOBAL, "x86_64", "-MMD", "-MF", "prog.d", "-MT", "prog.o").warnings
    assert (tmp_path / "prog.d").read_text().startswith("prog.o:")


def test_the_command_passes_on_what_clang_and_llc_warn_of(llvm, tmp_path, capsys):
    (source := tmp_path / "prog.c").write_text("void g(char *); void f(int idle) { char a[999]; g(a); }")
    flags = "--cflags=-Wunused-parameter -Wframe-larger-than=100"
    assert main(["allocate", str(source), "--allocator=irc", flags, "-o", str(tmp_path / "out.s")]) == 0
    said = capsys.readouterr().err
    assert said.count("unused parameter 'idle'") == said.count("exceeds limit (100)") == 1
    with pytest.warns(UserWarning, match="unused parameter 'idle'"):
        ra_opt.load(source, cflags=["-Wunused-parameter"])


def test_a_function_that_llvm_cannot_allocate_costs_no_other_its_rows(llvm):
    results = ra_opt.compare(INPUTS / "too_many.c", ["llvm-greedy", "optimal"], target="x86_64", z3="off")
    assert [(each.function, each.status, each.cost) for each in results] == [
        ("crowded", "unsupported", None),
        ("crowded", "infeasible", None),
        ("easy", "optimal", 1),
        ("easy", "optimal", 1),
    ]
    assert "more registers than available" in results[0].reason


@pytest.mark.parametrize(
    ("producer", "named"), [('!0 = !{!"clang version 21.1.0"}', "LLVM 21"), ("", "a later version of LLVM")]
)
def test_ir_from_a_later_llvm_is_named(llvm, tmp_path, producer, named):
    (path := tmp_path / "new.ll").write_text(
        f"define void @f(ptr captures(none) %p) {{ ret void }}\n{producer}"
    )
    with pytest.raises(InputError, match=f"this IR is from {named}, which LLVM 19 cannot read"):
        open_module(path, "x86_64")


@pytest.mark.parametrize("name", ["huge.c", "huge.bc"])
def test_the_size_limit_holds_before_any_tool_runs(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(InputError, match="bytes in a file is past the limit"):
        open_module(tmp_path / name, "x86_64")
