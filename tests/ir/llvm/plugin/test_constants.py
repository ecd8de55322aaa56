"""Constants of several instructions and arguments on the stack are made again, where that is cheaper."""

from pathlib import Path

import pytest

import ra_opt
from ra_ir.check.checker import check
from ra_ir.cost import Prices, charges
from ra_ir.llvm import open_module
from ra_ir.machine import EditKind

INPUTS = Path(__file__).parents[1] / "inputs"
PRINTED = "16702911012236069922\n"


def constants_of(function):
    return [each.remat for each in function.values if each.remat]


def loads_an_argument(function):
    return any("%fixed-stack" in each.attributes[0] for each in constants_of(function) if each.price == 20)


def made_by(function, allocation):
    """The cost of the constants that it makes."""
    return sum(each.cost for each in charges(Prices(function), allocation) if each.what == EditKind.REMAT)


def saved_by(function, allocation):
    """How many callee-saved registers it uses, the return address aside."""
    machine = function.machine
    return sum(
        machine.unit_names[each] not in ("x1", "lr") for each in allocation.registers() & machine.callee_saved
    )


def test_a_constant_of_two_instructions_is_made_again(newest):
    twice, again = newest.compile(INPUTS / "wide_const.c", "riscv64").records
    for record, uses in ((twice, 2), (again, 3)):
        assert [each.length for each in constants_of(record.function)] == [2]
        assert made_by(record.function, record.baseline()) == 2000
        assert saved_by(record.function, record.baseline()) == 1
        best = ra_opt.allocate(record.function, jobs=1, z3="off")
        assert (best.status, best.remats, saved_by(record.function, best.allocation)) == ("optimal", uses, 0)


@pytest.mark.parametrize(("target", "loads", "saved"), [("riscv64", 4, 1), ("aarch64", 3, 2)])
def test_arguments_on_the_stack_are_loaded_again(newest, target, loads, saved):
    """One instruction saves what is left. On AArch64, that has room for a second register."""
    [late] = newest.compile(INPUTS / "stack_args.c", target).records
    assert (saved_by(late.function, late.baseline()), made_by(late.function, late.baseline())) == (3, 40_000)
    best = ra_opt.allocate(late.function, jobs=1, z3="off")
    assert (best.status, best.remats, saved_by(late.function, best.allocation)) == ("optimal", loads, saved)


@pytest.mark.parametrize(
    ("target", "flags"),
    [("riscv64", "-fPIC"), ("riscv64", "-fno-pic"), ("aarch64", "-fPIC"), ("x86_64", "-g")],
)
def test_a_program_that_makes_its_constants_again(each_llvm, target, flags):
    records = {each.name: each for each in each_llvm.compile(INPUTS / "constants.c", target, flags).records}
    for each in records.values():
        check(each.function, each.baseline())
    assert loads_an_argument(records["narrow"].function)
    assert not loads_an_argument(records["swapped"].function) or target != "aarch64"
    assert not each_llvm.allocate(INPUTS / "constants.c", target, flags)
    assert each_llvm.execute().stdout == PRINTED


def test_each_copy_of_a_pc_relative_pair_has_its_own_label(llvm, allocate, run_program, tmp_path):
    module = open_module(INPUTS / "constants.c", "riscv64")
    module.write(allocate(module, "linear-scan"), tmp_path / "ours.s")
    module.write_baseline("greedy", tmp_path / "greedy.s")
    ours, greedy = ((tmp_path / name).read_text().count("auipc") for name in ("ours.s", "greedy.s"))
    assert ours > greedy
    assert run_program("riscv64", tmp_path / "ours.s")().stdout == PRINTED
