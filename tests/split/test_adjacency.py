"""The bound that sees that a range's lanes are adjacent. A copy costs 1, a spill 5 and a reload 20."""

from contextlib import suppress
from math import inf
from pathlib import Path

import pytest

import ra_opt
from ra_ir.cost import Prices
from ra_ir.errors import Infeasible
from ra_ir.function import ONCE
from ra_ir.result import Space
from ra_ir.svp64.multiply import multiplication
from ra_opt.search import Search
from ra_opt.smt import Cheaper, Verdict
from ra_opt.smt.cheaper import confirm_optimal
from ra_opt.solvers.budget import Budget
from ra_opt.split.exact import ExactSearch
from ra_opt.split.model.adjacency import conflicts
from ra_opt.split.model.network import Network
from ra_opt.split.model.sharing import weaken
from ra_opt.split.search import master
from ra_opt.split.search.cut_pool import CutPool
from ra_opt.split.search.rounds import benders_rounds
from support.generate import PLAIN, ranged_function
from support.snippets import function

# Classes of more than eight registers, so that no pool tells them apart.
ROOMY = "bank gpr = r0..r19; class even = r0..r18/2 width 2"
CASES = {
    "two lanes change places": ("(); %t:gpr*2 = ld; st {%t[1], %t[0]}:gpr*2; ret", ROOMY, 1),
    "a lane is twice in one range": ("(); %a = ld; st {%a, %a}:gpr*2; ret", ROOMY, 1),
    "a constant is twice in one range": ("(); const %k:gpr = li 0; st {%k, %k}:gpr*2; ret", ROOMY, 2),
    "a lane changes its parity": ("(); %t:even = ld; %b = ld; st {%t[1], %b}:even; ret", ROOMY, 1),
    "a neighbour that lives on is in the way": (
        "(); %t:gpr*2 = ld; %b = ld; st {%t[0], %b}:gpr*2; use %t[1]; ret",
        ROOMY,
        1,
    ),
    "a duplicate serves a later use for nothing": (
        "(); %t:gpr*2 = ld; st {%t[1], %t[0]}:gpr*2; st %t; st {%t[1], %t[0]}:gpr*2; ret",
        ROOMY,
        1,
    ),
    "a result may not partly overlap its input": (
        "(); %a:gpr*2 = ld; %b:gpr*2 = op %a apart-or-same(%b, %a); st {%a[0], %b}:gpr*3; ret",
        ROOMY,
        1,
    ),
    "fixed registers keep two lanes apart": ("(%a:r0, %b:r2); st {%a, %b}:gpr*2; ret", ROOMY, 1),
    "a pair is turned round on each trip round a loop": (
        """(); %t:gpr*2 = ld; jump -> loop(%t[0], %t[1])
        loop(%a, %b) freq 10:; st {%a, %b}:gpr*2; branch -> again freq 9, exit freq 1
        again freq 9:; %u:gpr*2 = ld; jump -> loop(%u[1], %u[0])
        exit freq 1:; ret""",
        ROOMY,
        9,
    ),
    "a loop's copy is made before it": (
        """(); %t:gpr*2 = ld; jump -> loop
        loop freq 10:; st %t; branch {%t[1], %t[0]}:gpr*2 -> loop freq 9, exit freq 1
        exit freq 1:; ret""",
        ROOMY,
        1,
    ),
    "two branches share a copy": (
        """(); %t:gpr*2 = ld; branch -> one freq 0.9, two freq 0.9
        one freq 0.9:; st {%t[1], %t[0]}:gpr*2; ret
        two freq 0.9:; st {%t[1], %t[0]}:gpr*2; ret""",
        ROOMY,
        1,
    ),
    "a fixed register leaves no run that is long enough": (
        "(%a:r5); %t:gpr*7 = ld; st %t; ret %a",
        "bank gpr = r0..r10",
        1,
    ),
    "a tuple wraps around only upwards": (
        "(%a:v11, %b:v0); st {%a, %b}:v*2; st {%b, %a}:v*2; ret",
        "bank v = v0..v11 wraps",
        1,
    ),
}


def relaxed_optimum(prices, cutoff=inf):
    relaxation = master.SplitMaster(Search(prices, Budget(2, deterministic=True)), Network(prices), CutPool())
    relaxation.best_promise = 0  # Ranges are packed only once there has been a solution.
    solver = relaxation.solver()
    solver.cutoff = cutoff
    for _ in range(5):
        if solver.solve_root():
            solver.add_cuts(0.1)
            solver.branch(0.5)
        if solver.bound < solver.cutoff:
            solver.ask_cp_sat(0.1)
        if solver.bound >= solver.cutoff:
            break
    return solver.bound


@pytest.fixture
def lane_by_lane(monkeypatch):
    def optimum(prices):
        with monkeypatch.context() as untraced:
            untraced.setattr(master, "TRACING", 1e9)
            return relaxed_optimum(prices)

    return optimum


@pytest.mark.parametrize("name", CASES)
def test_the_relaxation_sees_the_copy_and_z3_agrees(name, lane_by_lane):
    text, machine, least = CASES[name]
    prices = Prices(function(text, machine))
    assert relaxed_optimum(prices) == least * ONCE
    assert (lane_by_lane(prices) == least * ONCE) == ("twice" in name)  # A repeated lane is simply counted.
    assert confirm_optimal(prices, Space.SPLIT, least * ONCE, 60) is Verdict.OPTIMAL
    with pytest.raises(Cheaper):
        confirm_optimal(prices, Space.SPLIT, least * ONCE + 1, 60)


def test_the_register_of_a_late_use_is_no_room_for_a_result():
    """Without its overlap rule, the pair could take the place of %b, and %a could stay."""
    text = "(%a:r0, %b:r2); %t:gpr*2 = ld %b apart(%t, %b); st %t; ret %a"
    assert relaxed_optimum(Prices(function(text, "bank gpr = r0..r2"))) == 25 * ONCE


@pytest.mark.parametrize(
    ("made", "used", "machine", "count", "least"),
    [
        # Ten registers are even, so two lanes each go to an odd one and come back.
        ("{{%v{0}, _}}:even", "{{%v{0}, _}}:even", ROOMY, 12, 4),
        # The triples have twelve registers, and the fifth must wait, lane by lane, between the reserved ones.
        ("%v{0}:gpr*3", "%v{0}", "bank gpr = r0..r17; reserved r12, r15", 5, 6),
    ],
    ids=["alignment", "width"],
)
def test_registers_that_ranges_cannot_use_are_paid_for(made, used, machine, count, least):
    lines = [form.format(k) for form in (f"{made} = ld", f"st {used}") for k in range(count)]
    search = Search(Prices(function(f"(); {'; '.join(lines)}; ret", machine)), Budget(3, deterministic=True))
    for _ in benders_rounds(master.SplitMaster(search, Network(search.prices), CutPool())):
        if search.finished:
            break
    assert search.cost == search.bound == least * ONCE


def test_a_kernel_is_bounded_by_the_copies_that_its_offsets_force(lane_by_lane):
    """The graph optimiser finds an allocation at 14."""
    prices = Prices(multiplication("toom2", 6, 4, "svp64"))
    assert (lane_by_lane(prices), relaxed_optimum(prices)) == (11 * ONCE, 14 * ONCE)


def test_a_kernel_whose_ranges_do_not_fit_together_pays_for_a_copy(lane_by_lane):
    """It has 74 live words in 124 registers, and the graph optimiser finds an allocation at 30."""
    prices = Prices(multiplication("toom2.5", 14, 4, "svp64"))
    assert (lane_by_lane(prices), relaxed_optimum(prices, 30 * ONCE)) == (29 * ONCE, 30 * ONCE)


def optima(count):
    """Random functions with room to spare, each with the optimum of the exact model."""
    switches = dict.fromkeys(
        ("ranges", "wraps", "concat", "loops", "parameters", "ties", "apart", "constants"), True
    )
    for seed in range(count):
        subject = ranged_function(
            seed, **PLAIN | switches, registers=(5, 7), blocks=(1, 3), instructions=(1, 2)
        )
        search = Search(Prices(subject), Budget(0.1, deterministic=True))
        with suppress(Infeasible):
            ExactSearch(search).run(0.1)
        if search.proved and weaken(subject) is subject:
            yield search.prices, search.cost


def test_no_bound_is_above_the_optimum_unless_a_fault_is_planted(lane_by_lane, monkeypatch):
    raised = caught = 0
    for prices, least in optima(20):
        bound = relaxed_optimum(prices, least + 1)
        assert bound <= least, prices.function.name
        raised += bound > lane_by_lane(prices)
        with monkeypatch.context() as planted:
            # A lane is then taken to be in its own way.
            planted.setattr(conflicts, "_rivals", lambda group, unit, _: group.occupants.get(unit, []))
            caught += caught < 3 and relaxed_optimum(prices, least + 1) > least
    assert min(raised, caught) >= 3


@pytest.mark.parametrize(("name", "least"), [("tuple_rare_call", 5.885), ("tuple_shift", 2)])
def test_tuples_from_llvm_are_proved_in_the_split_space_by_default(name, least, qemu):
    [subject] = ra_opt.load(Path(__file__).parent / "regressions" / f"{name}.c", target="aarch64-linux-gnu")
    result = ra_opt.allocate(subject, deterministic=True, jobs=1)
    assert (result.space, result.status, result.cost) == ("split", "optimal", least)
