"""Programs with ra-opt's allocations pass LLVM's verifier, and print what clang's own builds print."""

import json
import re
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.toolchain import run
from ra_heuristic import ALLOCATORS
from ra_ir.allocation import Allocation
from ra_ir.check.checker import check
from ra_ir.cost import Prices
from ra_ir.llvm.plugin import plan

INPUTS = Path(__file__).parents[1] / "inputs"
MIXED = INPUTS.with_name("mixed.c")
TARGETS = ("x86_64", "aarch64", "riscv64", "powerpc64le")


@pytest.fixture
def plans(monkeypatch):
    """Every plan that is made."""
    made, make = [], plan.make_plan
    monkeypatch.setattr(plan, "make_plan", lambda *arguments: made.append(make(*arguments)) or made[-1])
    return made


def blocks_with(plans, mark):
    return sum(block[mark] for each in plans for block in each["blocks"])


def count_in(records, label):
    return sum(each.description.count(f"({label})") for each in records)


@pytest.mark.parametrize("target", TARGETS[:3])
def test_exceptions_with_shared_landing_pads(each_llvm, plans, target):
    records = each_llvm.compile(INPUTS / "throw.cpp", target).records
    for each in records:
        check(each.function, each.baseline())
    assert not each_llvm.allocate(INPUTS / "throw.cpp", target)
    assert blocks_with(plans, "is_landing_pad") > count_in(records, "landing-pad")
    assert each_llvm.execute(driver="clang++-19").stdout == "4038522071491608703 61103695\n"


def test_the_unwinder_restores_less_than_a_callee_preserves(newest):
    assert not newest.allocate(INPUTS / "pcs.cpp", "aarch64")
    assert newest.execute(driver="clang++-19").stdout == "43043\n"


@pytest.mark.parametrize("target", TARGETS)
def test_asm_goto_with_outputs_and_shared_targets(newest, plans, target):
    done = newest.compile(INPUTS / "gotos.c", target, choose=newest.crowded)
    assert len(done.applied) == len(done.records)
    assert blocks_with(plans, "is_asm_target") > count_in(done.records, "inlineasm-br-indirect-target")
    assert newest.execute().stdout == "18359549652449391470\n"


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        ("x86_64", "-O3 -mavx2 -fno-omit-frame-pointer"),
        ("aarch64", "-Os -fstack-protector-all"),
        ("riscv64", "-march=rv64gc_zba_zbb"),
        ("powerpc64le", "-mcpu=power9"),
    ],
)
def test_jump_tables_pushes_and_every_kind_of_edit(newest, target, flags):
    flags = "-fwrapv", *flags.split()
    for each in newest.compile(MIXED, target, *flags).records:
        check(each.function, each.baseline())
    expected = newest.execute().stdout
    assert expected and not newest.allocate(MIXED, target, *flags)
    assert newest.execute().stdout == expected


@pytest.mark.parametrize(
    ("target", "convention"),
    [("x86_64", "ms_abi"), ("x86_64", "preserve_none"), ("x86_64", "regcall"), ("aarch64", "preserve_most")],
)
def test_calling_conventions(newest, target, convention):
    source = (
        (INPUTS / "pressure.c").read_text().replace("void work(", f"__attribute__(({convention})) void work(")
    )
    assert convention in source and not newest.allocate(source, target)
    assert newest.execute().stdout == "16428384409257864280\n"


def test_a_stack_protector_guards(newest):
    assert not newest.allocate(INPUTS / "guard.c", "x86_64", "-fstack-protector-strong")
    assert newest.execute("8").stdout == "flag=0\n"
    assert newest.execute("16").returncode == -signal.SIGABRT


def test_only_the_functions_that_call_setjmp_are_left_to_llvm(newest):
    assert newest.allocate(INPUTS / "jump.c", "aarch64") == ["f", "g"]
    assert newest.execute().stdout == "376658776 376658776\n"


def coverage(builder):
    found = json.loads(run(builder.llvm.tool("llvm-dwarfdump"), "--statistics", builder.output).stdout)
    scope = "sum_all_variables(#bytes in parent scope"
    return found[f"{scope} covered by DW_AT_location)"] / found[f"{scope})"]


@pytest.mark.parametrize("target", TARGETS[:2])
def test_variables_keep_their_locations(each_llvm, target):
    each_llvm.compile(INPUTS / "throw.cpp", target, "-g")
    stock = coverage(each_llvm)
    assert not each_llvm.allocate(INPUTS / "throw.cpp", target, "-g")
    assert coverage(each_llvm) > stock - 0.06 > 0.5


SUMS = """
    int printf(const char *, ...);
    __attribute__((noinline)) long twice(long x) { __asm__("" : "+r"(x)); return 2 * x; }
    __attribute__((noinline)) long sum(long a, long b, long c, long d) { return twice(a) + twice(b) * c - d; }
    int main(int count, char **words) { printf("%ld", sum(count, 2 * count, 3 * count, 4 * count)); }
"""


def without_a_reload(code):
    code.remove(next(each for each in code if each[3] and each[3][0][0] == "load"))


def with_an_unknown_opcode(code):
    code.insert(0, ("NONSENSE", (), 0, []))


@pytest.mark.parametrize(
    ("spoil", "reason"), [(without_a_reload, "expects"), (with_an_unknown_opcode, "does not know NONSENSE")]
)
def test_a_wrong_plan_costs_only_its_function(newest, monkeypatch, spoil, reason):
    make = plan.make_plan

    def spoilt(lifted, *rest):
        made = make(lifted, *rest)
        if lifted.function.name == "sum":
            spoil(made["blocks"][0]["code"])
        return made

    monkeypatch.setattr(plan, "make_plan", spoilt)
    done = newest.compile(SUMS, "aarch64", "-mllvm", "-verify-machineinstrs=false", choose=newest.crowded)
    twice, wrong, main = (each.fingerprint for each in done.records)
    assert list(done.failures) == [wrong] and reason in done.failures[wrong]
    assert list(done.applied) == [twice, main]
    assert newest.execute().stdout == "10"


def test_code_that_cannot_be_read_back_is_not_emitted(newest):
    done = newest.compile(SUMS, "x86_64", "-mllvm", "-disable-ssc", choose=newest.crowded)
    assert not done.applied and len(done.failures) == 3
    assert newest.execute().stdout == "10"


def test_an_allocation_of_another_function_is_not_applied(newest):
    twice, _, _ = newest.compile(SUMS, "x86_64").records
    done = newest.compile(SUMS, "x86_64", choose=lambda _: twice.baseline())
    assert list(done.applied) == [twice.fingerprint] and len(done.failures) == 2
    assert newest.execute().stdout == "10"


def test_a_folded_move_is_told_from_the_spill_before_it(newest, tmp_path):
    (source := tmp_path / "extend.ll").write_text("""
        declare void @h(i32, i32)
        define void @f(i32 %a, i1 %c) {
          %wide = zext i32 %a to i64
          br i1 %c, label %call, label %end
        call: call void @h(i32 0, i32 0)
          br label %end
        end: %narrow = trunc i64 %wide to i32
          call void @h(i32 %a, i32 %narrow)
          ret void
        }""")

    def both_stored_by_one_opcode(record):
        function = replace(record.function, reserved=record.function.machine.callee_saved)
        entry, *others = ALLOCATORS["irc"].run(Prices(function)).blocks
        (arguments, _, *rest), (_, [first], [second], *later) = entry.operands, entry.before
        operands = arguments, (second.target, first.source), *rest
        return Allocation((replace(entry, operands=operands, before=((), (first,), (), *later)), *others))

    flags = "-S", "-Xclang", "-disable-llvm-passes"
    assert not newest.compile(source, "x86_64", *flags, choose=both_stored_by_one_opcode).failures
    assert len(re.findall(r"movl\t%edi, \d*\(%rsp\)", newest.output.read_text())) == 2
