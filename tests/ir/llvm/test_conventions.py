"""A function's own callee-saved and reserved registers are those that llc works with."""

import re
from functools import cache
from pathlib import Path

import pytest

import ra_opt
from benchmarks.toolchain import run
from ra_ir.formats.json_form import read_json, write_json
from ra_ir.formats.stored import Stored
from ra_ir.formats.text import read_text, write_text
from ra_ir.llvm import open_module
from ra_ir.llvm.target.facts import facts_for

INPUTS = Path(__file__).with_name("inputs")
PRINTED, PRINTED_WITH_FEW = "16428384409257864280\n", "14822600182490080096\n"
"""By clang's own builds of pressure.c."""
PRESERVING = ["preserve_mostcc", "preserve_allcc", "preserve_nonecc"]
EVERYWHERE = ["ccc", "ghccc", "graalcc"]
CASES = {
    "x86_64": [
        *(*EVERYWHERE, *PRESERVING, "coldcc", "swifttailcc", "win64cc", "x86_regcallcc", "intel_ocl_bicc"),
        *('"no_caller_saved_registers"', '"no_callee_saved_registers"', "preserve_allcc -mavx"),
        *("-mstack-alignment=8", "-mstack-alignment=32", "-mstackrealign", "-fno-omit-frame-pointer"),
    ],
    "aarch64": [
        *(*EVERYWHERE, *PRESERVING, "swifttailcc", "win64cc", "aarch64_vector_pcs"),
        *("-fcall-saved-x9", "-ffixed-x20", "-Xclang -target-feature -Xclang +reserve-lr-for-ra"),
    ],
    "riscv64": [*EVERYWHERE, '"interrupt"="machine"', "-mabi=lp64", "-mabi=lp64f", "-ffixed-x20"],
}
"""Each is a convention or an attribute in the IR's words, or options for clang, or both."""
EVERY_CASE = [(target, case) for target, listed in CASES.items() for case in listed]


@cache
def pressure_ir(target, *flags):
    command = "clang-19", "-O2", f"--target={target}-linux-gnu", *flags, "-S", "-emit-llvm"
    return run(*command, INPUTS / "pressure.c", "-o", "-").stdout.decode()


def write_ir(path, target, case, *more):
    first, *flags = ["ccc", *case.split()] if case.startswith("-") else case.split()
    ir = pressure_ir(target, *flags, *more)
    if first.startswith('"'):
        ir = re.sub(r"(define .*@work\(\).*#\d+)", rf"\1 {first}", ir)
    else:
        ir = ir.replace("void @work(", f"{first} void @work(")
    path.write_text(ir)
    return path


def work_after(stage, ir):
    text = run(
        "llc-19", "-O2", "-relocation-model=pic", f"-stop-after={stage}", ir, "-o", "-"
    ).stdout.decode()
    return text.partition("\nname:            work\n")[2].partition("\n...")[0]


@pytest.fixture(scope="module", params=EVERY_CASE, ids=" ".join)
def pressed(llvm, request, tmp_path_factory):
    target, case = request.param
    return target, case, open_module(write_ir(tmp_path_factory.mktemp("case") / "prog.ll", target, case))


def test_the_registers_are_those_of_llcs_own_frame(pressed):
    """Under pressure, llc uses each register that it may, and so saves each that it must."""
    target, case, module = pressed
    facts, work, finished = facts_for(target), module.functions[0], work_after("prologepilog", module.file)
    saved = facts.bits_by_unit(re.findall(r"callee-saved-register:\s+'(\$\w+)'", finished)).keys()
    used = facts.bits_by_unit(re.findall(r"renamable (\$\w+) = ", finished)).keys()
    if case == "ghccc" and facts.target.return_address:
        used -= facts.units([facts.target.return_address])  # llc overwrites it, though nothing saves it.
    general = {unit for bank in work.machine.banks[:2] for unit in bank.units}
    assert general - work.unusable == used
    assert work.machine.callee_saved & used == saved & used


def test_a_program_runs(pressed, run_program, allocate, tmp_path):
    target, case, module = pressed
    # llc gives the first no frame, and reaches too far for the second's saves, whoever allocates.
    few = case == "ghccc" or (target, case) == ("aarch64", "preserve_allcc")
    if few:
        module = open_module(write_ir(tmp_path / "prog.ll", target, case, "-DFEW"))
    assert not module.refusals
    module.write(allocate(module, "linear-scan"), tmp_path / "prog.s")
    if "interrupt" in case:  # No program can call a handler.
        assert "mret" in (tmp_path / "prog.s").read_text()
    else:
        assert run_program(target, tmp_path / "prog.s")().stdout == (PRINTED_WITH_FEW if few else PRINTED)


def test_an_unknown_convention_is_left_to_llvm(run_program, allocate, tmp_path):
    module = open_module(write_ir(tmp_path / "prog.ll", "x86_64", "cc200"))
    assert [(each.name, "cc200" in each.reason) for each in module.refusals] == [("work", True)]
    module.write(allocate(module), tmp_path / "prog.s")
    assert run_program("x86_64", tmp_path / "prog.s")().stdout == PRINTED


def optimal(module):
    return {each.name: ra_opt.allocate(each, z3="off").allocation for each in module.functions}


def test_the_epilogue_spares_a_tail_calls_target(run_program, tmp_path):
    module = open_module(INPUTS / "tail_most.c", "x86_64")
    module.write(optimal(module), tmp_path / "f.s")
    assert run_program("x86_64", tmp_path / "f.s", INPUTS / "tail_most_main.c")().stdout == "42\n"


def tail_call_registers(module):
    [function] = module.functions
    target = function.blocks[-1].instructions[-1].operands[0]
    return {function.machine.unit_names[unit] for unit in function.starts(target.cls)}


def test_where_a_tail_calls_target_may_be(from_c, allocate, tmp_path):
    module = open_module(INPUTS / "tail_ms.c", "x86_64")
    assert tail_call_registers(module) == {"rax", "rcx", "rdx", "r8", "r9", "r10", "r11"}
    module.write(allocate(module), tmp_path / "verified.s")

    most = open_module(INPUTS / "tail_most.c", "aarch64")
    assert tail_call_registers(most).isdisjoint(f"x{number}" for number in range(9, 16))
    # Restoring the register that an argument came in does that argument no harm.
    passed = """
        #define KEEP __attribute__((preserve_most))
        KEEP void f(void *g) { __attribute__((musttail)) return ((KEEP void (*)(void *))g)(g); }
    """
    assert tail_call_registers(from_c(passed, "x86_64")) == {"rdi", "r11"}


def test_a_function_that_preserves_most_saves_nothing_needlessly(llvm, tmp_path):
    module = open_module(INPUTS / "keep_most.c", "aarch64")
    module.write(optimal(module), tmp_path / "f.s")
    assert not re.search(r"\bsp\b", (tmp_path / "f.s").read_text())


def test_a_vector_register_costs_its_save_only_where_it_is_saved(llvm):
    results = ra_opt.compare(INPUTS / "cc_vec.c", ["llvm-greedy", "optimal"], target="aarch64", z3="off")
    # `both` saves a register and copies into it (26), since a slot would also move the stack pointer (27).
    # `plain` just copies, to a free q16.
    assert [each.cost for each in results] == [26, 26, 1, 1]


def test_a_register_that_a_callee_makes_it_save_is_free(from_c):
    source = "void g(void); __attribute__((aarch64_vector_pcs)) double f(double x) { g(); return x; }"
    assert ra_opt.allocate(from_c(source, "aarch64").functions[0], z3="off").cost == 2  # To d8 and back.


def test_a_row_says_that_saving_an_arguments_register_is_not_priced(llvm):
    [result] = ra_opt.compare(INPUTS / "tail_most.c", ["irc"], target="x86_64", z3="off")
    assert "(rsi, rdi) is left out" in result.reason


def test_a_less_aligned_stack_takes_the_frame_pointer(llvm, allocate, tmp_path):
    module = open_module(INPUTS / "stack_alignment.c", "x86_64", ["-mstack-alignment=8"])
    [function] = module.functions
    assert function.machine.unit_names.index("rbp") in function.reserved
    module.write(allocate(module), tmp_path / "verified.s")


def test_a_vector_spill_does_not_realign_a_less_aligned_stack(from_c, allocate, tmp_path):
    source = """
        typedef float four __attribute__((vector_size(16)));
        four g(four); four f(four a, four b) { return g(a) + b; }
    """
    module = from_c(source, "x86_64", "-mstack-alignment=8")
    module.write(optimal(module), tmp_path / "f.s")
    stack = [line.split()[0] for line in (tmp_path / "f.s").read_text().splitlines() if "(%rsp)" in line]
    assert stack == ["movups", "movups"]


@pytest.mark.parametrize(("write", "read"), [(write_text, read_text), (write_json, read_json)])
def test_each_functions_registers_survive_a_file(from_c, write, read):
    source = """
        #define KEEP __attribute__((preserve_most))
        typedef KEEP void (*hook)(void *);
        KEEP void first(void *g) { __attribute__((musttail)) return (*(hook *)g)(g); }
        long second(long a) { return a + 1; }
        __attribute__((ms_abi)) long third(long a) { return a + 2; }
        long fourth(long a) { return a + 3; }
    """
    functions = from_c(source, "x86_64").functions
    assert len({each.machine.callee_saved for each in functions}) == 3
    assert tuple(each.function for each in read(write(map(Stored, functions)))) == functions
