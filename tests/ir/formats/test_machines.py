"""Machine files, the shipped machines, and the builder."""

from collections import Counter
from pathlib import Path

import pytest

from ra_heuristic import ALLOCATORS
from ra_ir.builder import Def, FunctionBuilder, Lanes, MachineBuilder, Use
from ra_ir.check.checker import check
from ra_ir.cost import Objective, Prices
from ra_ir.errors import InputError
from ra_ir.formats.machines import load_machine, read_machine, shipped_machines
from ra_ir.formats.text import read_text
from support.fuzz import write_machine

TINY = Path(__file__).with_name("version1") / "tiny.machine"


@pytest.mark.parametrize("name", shipped_machines())
def test_a_shipped_machine_can_be_written_and_read(name):
    machine = load_machine(name)
    assert machine.name == name
    assert read_machine(write_machine(machine)) == machine


def test_on_arm32_a_double_is_two_singles():
    machine = load_machine("arm32")
    doubles = [[machine.unit_names[unit] for unit in dict(machine.aliases)[f"d{n}"]] for n in range(16)]
    assert doubles == [[f"s{2 * n}", f"s{2 * n + 1}"] for n in range(16)]
    assert [
        machine.unit_names[start]
        for start in next(cls.starts for cls in machine.classes if cls.name == "dpr")
    ] == [one for one, _ in doubles]


def test_an_unbounded_bank_grows_with_demand_and_with_the_registers_named():
    def sizes(body):
        machine = read_text(f"machine buffers\nfunction f(%x) {{\n{body}\n}}")[0].function.machine
        return [len(bank.units) for bank in machine.banks]

    assert sizes("ret %x") == [2, 1]
    assert sizes("%x = op %x\n" * 100 + "ret %x") == [4, 1]
    assert sizes(
        "".join(f"%g{n}:gpu = op\n" for n in range(50)) + "".join(f"op %g{n}\n" for n in range(50))
    ) == [2, 100]
    assert sizes("%g:gpu70 = op\nret") == [2, 71]


def test_linear_scan_finds_the_fewest_buffers_for_the_network(examples):
    function = read_text((examples / "network.ra").read_text())[0].function
    prices = Prices(function, Objective.REGISTERS)
    allocation = ALLOCATORS["linear-scan"].run(prices)
    check(function, allocation)
    assert Counter(function.machine.bank_of[unit].name for unit in allocation.units()) == {
        "cpu": 5,
        "gpu": 10,
    }


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("bank b = r3", "register r3 is named twice"),
        ("bank b = x9..x1", "must count up"),
        ("bank b = x0..x999999999", "past the limit"),
        ("bank b = slot0", "cannot be named"),
        ("bank b = x moves(copy 1, spill 5)", "both a spill and a reload"),
        ("bank b = x moves(rotate 1)", "not `rotate`"),
        ("bank b = x moves(swap 1)", "needs a copy"),
        ("bank b = x0..x3 unbounded", "must be b0..b3"),
        ("class c = r0, r9", "no register r9"),
        ("class c = r3 width 2", "does not fit"),
        ("class c = r0 bits 0", "bits must be from 1"),
        ("alias d0..d2 = r0..r3", "cannot share 4 units evenly"),
        ("alias r0 = r1", "named twice"),
        ("reserved r9", "no register r9"),
        ("callee-saved r9", "no register r9"),
        ("stack-slots -1", "whole number"),
        ("registers r0", "expected bank, alias"),
    ],
)
def test_a_mistake_has_its_line_and_cause(statement, cause):
    with pytest.raises(InputError) as caught:
        read_machine(f"machine m {{\nbank gpr = r0..r3\n{statement}\n}}", "m.machine")
    assert (caught.value.file, caught.value.line) == ("m.machine", 3)
    assert cause in caught.value.cause


def test_the_builder_makes_the_same_machine_as_a_file():
    builder = MachineBuilder(
        "tiny", reserved="sp", callee_saved="r4, r5", stack_slots=8, remat_price=2, jump_price=3
    )
    builder.bank("gpr", "r0..r5, fp, sp")
    builder.bank("vec", "v0..v3", moves={"copy": 2, "copy*2": 3, "spill": 6, "reload": 21}, wraps=True)
    builder.bank("carry", "ca", moves={})
    builder.alias("r6", "fp").alias("p0..p1", "v0..v3")
    builder.register_class("even", "r0..r4/2", width=2).register_class("byte", "r3..r0", bits=8)
    assert builder.register_class("pairs", "p0..p1").build() == load_machine(TINY)


def test_the_builder_makes_the_same_function_as_text():
    builder = FunctionBuilder("f", TINY, [Def("p", "r0"), "n"], reserved="fp")
    builder.constant("zero", "li", 0, price=4, clobbers="ca").value("w", "even")
    builder.add("copy", "sum", "zero").add("jump").edge("loop", ["zero"])
    builder.block("loop", ["i"], frequency=20)
    builder.add("load", [Def("w", early=True)], ["p", Use("i", late=True)], attributes=[8], trims=("v0", 64))
    uses = ["sum", Use(Lanes("w", 1, 1), stack_price=4, bits=32)]
    builder.add("add", [Def("sum", tied="sum")], uses, clobbers="ca", apart=[(0, 2)], stack_sets=[[2]])
    builder.add("blt", uses=[["n", None], "sum"], apart_or_same=[(0, 1)])
    builder.edge("loop", ["sum"], frequency=18).edge("exit", clobbers="r0", splittable=False)
    builder.block("exit").add("ret", uses=[Use("sum", "r0")])
    text = """
        function f(%p:r0, %n) {
          reserved fp
          const %zero = li 0 clobbers(ca) price(4)
          value %w:even
          %sum = copy %zero
          jump -> loop(%zero)
        loop(%i) freq 20:
          %w(early) = load %p, %i(late), 8 trims(v0) to 64
          %sum(tied %sum) = add %sum, %w[1](stack 4, bits 32) clobbers(ca) apart(0, 2) stack-set(2)
          blt {%n, _}, %sum apart-or-same(0, 1) -> loop(%sum) freq 18, exit clobbers(r0) unsplittable
        exit:
          ret %sum:r0
        }"""
    assert builder.build() == read_text(text, machine=load_machine(TINY))[0].function


def test_the_builder_says_where_a_mistake_is():
    with pytest.raises(InputError, match="in function f, block entry: %y is used but never defined"):
        FunctionBuilder("f", "arm32", ["x"]).add("ret", uses=["y"]).build()
