"""x86-64 code whose instructions are commuted, or written as `lea`, is read back and computes the same."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.toolchain import run
from ra_heuristic import ALLOCATORS
from ra_ir.check.rules import form_taken
from ra_ir.cost import Prices, cost
from ra_ir.function import ONCE
from ra_opt.search import Search
from ra_opt.solvers.budget import Budget
from ra_opt.split import optimise_split

INPUTS = Path(__file__).parents[1] / "inputs"


def in_other_forms(function, choice):
    """An allocation with few registers, in which each instruction takes a form other than its first."""

    def other(instruction):
        return instruction.forms[1 + choice % (len(instruction.forms) - 1)].instruction

    blocks = (
        replace(
            block, instructions=tuple(other(each) if each.has_forms else each for each in block.instructions)
        )
        for block in function.blocks
    )
    reserved = function.reserved | set(range(10, 15))
    return ALLOCATORS["irc"].run(Prices(replace(function, blocks=tuple(blocks), reserved=reserved)))


@pytest.mark.parametrize(
    ("flags", "choice", "expected"),
    [
        ("-march=x86-64", 0, {"ADD64rr", "CMOV64rr", "MUL64r", "IMUL64r", "MUL8r", "MULSDrr", "ADD8ri"}),
        ("-march=x86-64-v3", 1, {"ADD64rr", "MULX64rr", "VFMADD213SDr"}),
    ],
)
def test_other_forms_compute_the_same(each_llvm, flags, choice, expected):
    run(*each_llvm.command(INPUTS / "forms.c", "x86_64", flags))
    stock, changed = each_llvm.execute().stdout, set()

    def choose(record):
        function, allocation = record.function, in_other_forms(record.function, choice)
        for block, placed in zip(function.blocks, allocation.blocks):
            for instruction, locations in zip(block.instructions, placed.operands):
                form = form_taken(function, instruction, locations)
                changed.update([instruction.opcode] if form.exchanged or form.is_untied else [])
        return allocation

    done = each_llvm.compile(INPUTS / "forms.c", "x86_64", flags, choose=choose)
    assert not done.failures and len(done.applied) == len(done.records)
    assert changed >= expected
    assert each_llvm.execute().stdout == stock != ""


def test_the_factors_of_a_widening_multiply_change_places(newest):
    [record] = newest.compile(INPUTS / "commute.c", "x86_64", "-mbmi2").records
    search = Search(prices := Prices(record.function), Budget(1, deterministic=True))
    optimise_split(search)
    assert (search.cost, cost(prices, record.baseline())) == (0, 2 * ONCE)
    assert newest.compile(
        INPUTS / "commute.c", "x86_64", "-mbmi2", "-S", choose=lambda _: search.allocation
    ).applied
    assert "mov" not in newest.output.read_text()


@pytest.mark.parametrize(
    ("statement", "text"),
    [
        ("a * 1.5", r"mulsd\s+\.LCPI"),
        ("__builtin_fabs(a)", r"andp.\s+\.LCPI"),
        ("1.5 - a", r"movsd\s+\.LCPI"),
    ],
)
def test_a_constant_with_one_reader_is_read_from_memory_where_it_can_be(newest, statement, text):
    source = (
        f"double g(double); double f(double a, double b) {{ a = g(a); return g({statement}) + g(b * 1.5); }}"
    )

    def choose(record):
        return ALLOCATORS["irc"].run(Prices(record.function))

    assert newest.compile(source, "x86_64", "-S", choose=choose).applied
    assert re.search(text, newest.output.read_text())
