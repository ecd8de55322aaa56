"""What a frame costs, and that the optimiser and z3 choose the best place for it."""

import pytest

from ra_ir.cost import Prices, cost
from ra_ir.errors import InputError
from ra_ir.formats.json_form import read_json, write_json
from ra_ir.formats.stored import Stored
from ra_ir.formats.text import read_text, write_text
from ra_ir.graph.builder import build_graph
from ra_ir.result import Space
from ra_opt.counting import counting_bound
from ra_opt.graph import optimise_graph
from ra_opt.search import Search
from ra_opt.smt import Cheaper, Verdict
from ra_opt.smt.cheaper import confirm_optimal
from ra_opt.solvers.budget import Budget
from ra_opt.split import optimise_split
from ra_opt.split.exact import ExactSearch
from support.cases import case
from support.properties import Depth, examine
from support.snippets import function, stored

MACHINE = "bank gpr = r0..r3; callee-saved r2, r3"
EARLY_EXIT = """(%a:r0, %b:r1); {}; branch %a -> slow freq 0.1, exit(%a) freq 0.9
    slow freq 0.1:; %c:r0 = call clobbers(r0, r1); %d = add %a, %b, %c; jump -> exit(%d)
    exit(%r) freq 1:; ret %r:r0"""
ONE_ACROSS = "(%a:r0); {}; %c:r0 = call clobbers(r0, r1); %d = add %a, %c; ret %d:r0"
THREE_LIVE = "(%a:r0, %b:r1); {}; %c = make; %d = add %a, %b, %c; ret %d:r0"
DIAMOND = """(%a:r0, %b:r1); branch %a -> empty freq 0.5, other freq 0.5
    empty freq 0.5 {}:; jump -> exit(%b); other freq 0.5:; %c:r0 = make; jump -> exit(%c)
    exit(%r):; ret %r:r0"""
EXITS = """(); const %k:gpr = li 0; branch -> one freq 0.4, more freq 0.6
    one freq 0.4 {0}:; jump -> exit(%k); more freq 0.6:; branch -> two freq 0.4, last freq 0.2
    two freq 0.4 {0}:; jump -> exit(%k); last freq 0.2:; %c:r0 = make; jump -> exit(%c)
    exit(%r) freq 1:; ret %r:r0"""
OPTIMA = {
    "a constant is made where it is needed": (EXITS, "", 0.8),
    "or earlier, where that spares jumps": (EXITS, "removable", 1),
    "with no frame declared, a save is paid at the entry": (EARLY_EXIT, "", 27.6),
    "at a cold save point, one value is saved and one spilled": (EARLY_EXIT, "save-point(slow)", 5.1),
    "unless slots need an adjustment": (EARLY_EXIT, "frame(needed, adjustment 4); save-point(slow)", 5.2),
    "a pair is saved in the cold block": (EARLY_EXIT, "frame(needed, pairs(gpr)); save-point(slow)", 2.7),
    "half a pair costs a whole one": (ONE_ACROSS, "frame(needed, pairs(gpr), adjustment 2)", 26),
    "a scratch register shares its pair": (ONE_ACROSS, "frame(needed, pairs(gpr), scratch)", 1),
    "and gives way to the last register": (EARLY_EXIT, "frame(needed, pairs(gpr), scratch)", 0.2),
    "without a return, a save beats a slot": (ONE_ACROSS, "frame(no-return)", 6),
    "a save aligns the stack": (ONE_ACROSS, "frame(needed, adjustment 2, aligning gpr)", 24),
    "a leaf pays for its frame": (THREE_LIVE, "frame(price 2)", 27),
    "but not for one that it has anyway": (THREE_LIVE, "frame(price 2, needed)", 25),
    "a register shares a pair with the frame pointer": (
        THREE_LIVE,
        "reserved r3; frame(saves(r3), pairs(gpr))",
        0,
    ),
    "a copy in an empty block": (DIAMOND, "", 0.5),
    "keeps its jump alive": (DIAMOND, "removable", 1),
}


@pytest.mark.parametrize(("text", "declared", "least"), OPTIMA.values(), ids=OPTIMA)
def test_each_solver_finds_the_optimum(text, declared, least):
    prices, least = Prices(function(text.format(declared), MACHINE)), round(1000 * least)
    for solve in optimise_split, lambda search: ExactSearch(search).run(10):
        solve(search := Search(prices, Budget(10, deterministic=True)))
        assert (search.cost, search.bound) == (least, least)
    assert counting_bound(prices) <= least
    assert confirm_optimal(prices, Space.SPLIT, least, 10) is Verdict.OPTIMAL
    with pytest.raises(Cheaper):
        confirm_optimal(prices, Space.SPLIT, least + 1, 10)
    whole = [Stored(prices.function, search.allocation)]
    assert read_text(write_text(whole)) == whole == read_json(write_json(whole))


@pytest.mark.parametrize(("scratch", "amount"), [("r1", 0), ("r3", 0.9 * 27)])
def test_the_return_address_as_scratch_on_the_hot_path_moves_the_frame_there(scratch, amount):
    text = f"""(%a:r0@r0); frame(price 2); save-point(slow); %t@{scratch} = load %a@r0
        branch %t@{scratch} -> slow freq 0.1, exit freq 0.9
        slow freq 0.1:; call clobbers(r0, r1, r3); ret; exit freq 0.9:; ret"""
    given = stored(text, MACHINE)
    assert cost(Prices(given.function), given.allocation) == round(1000 * amount)


def test_the_graph_optimiser_proves_its_optimum_with_a_frame():
    subject = function(EARLY_EXIT.format("frame(needed, pairs(gpr)); save-point(slow)"), MACHINE)
    search = Search(Prices(subject), Budget(10, deterministic=True))
    optimise_graph(search, build_graph(search.prices), None)
    assert search.bound == search.cost == 28000  # Unsplit, both values need the pair from the entry on.


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ("save-point(nowhere)", "there is no block nowhere"),
        ("save-point(slow, exit)", "can be bypassed: block entry"),
        ("frame(pairs(fpr))", "there is no bank fpr"),
        ("frame(saves(r2))", "r2, which must be reserved"),
        ("frame(aligning gpr)", "only a frame that is `needed`"),
        ("frame(needed, scratch)", "saves its first bank in pairs"),
        ("frame(cost 2)", "price, length, needed"),
    ],
)
def test_a_wrong_frame_is_refused_at_its_line(declared, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        function(EARLY_EXIT.format(declared), MACHINE)
    assert refusal.value.line == 6


def test_frame_is_still_an_opcode():
    assert function("(); frame 16; save-point; ret").frame is None


def test_bounds_hold_for_random_frames():
    for seed in range(12):
        examine(case(seed, Depth.BOUNDS, shape="frames"), Depth.BOUNDS)
