import csv
import io
import re

import pytest
from markdown_it import MarkdownIt

from ra_ir.cost import Objective
from ra_ir.result import Result, Space, Status
from ra_reports.render import Style, percent
from ra_reports.standings import Comparison
from ra_reports.tables import (
    format_comparison,
    format_results,
    function_names,
    further_summary,
    summary,
    worst,
)

GRAPH, SPLIT = Space.GRAPH, Space.SPLIT
NAMES = ["<script>", "=1+1", "a|b", "1e3", "__init__", "a\\|b", "[x](y)", "*p", "007", "$a$&amp;"]


def row(function, allocator, space, cost, bound=None, **rest):
    status = Status.OPTIMAL if cost == bound else Status.FEASIBLE
    fields = {"instructions": 9, "objective": Objective.SPEED, "status": status, "checked": cost is not None}
    return Result(
        function=function, allocator=allocator, space=space, cost=cost, lower_bound=bound, **fields | rest
    )


RESULTS = [
    row("small", "mine", SPLIT, 2),
    row("small", "optimal", SPLIT, 1, 1),
    row("large", "mine", SPLIT, 98),
    row("large", "optimal", SPLIT, 98, 98),
    row("open", "mine", SPLIT, 50),
    row("open", "optimal", SPLIT, 40, 10),
]


def test_one_line_gives_the_gap_over_all_functions_as_a_range():
    [table] = summary(Comparison(RESULTS))
    gaps, counts = ["7.3% to 27.3%", "20.0% to 50.0%"], ["3", "2 (66.7%)", "1 (33.3%)"]
    assert table.rows[0] == ["mine", *gaps, *counts, "150", "139", "109"]
    assert (
        table.notes[0]
        == "open makes up 97.6% of the gap of mine. Over the other 2 functions, its gap is 1.0%."
    )


def test_no_function_is_blamed_for_a_gap_that_all_share():
    results = [row(f"f{n}", *each) for n in range(12) for each in (("a", SPLIT, 2), ("optimal", SPLIT, 1, 1))]
    assert not summary(Comparison(results))[0].notes


def test_all_allocators_are_held_to_the_split_bound_and_the_graph_optimum_is_extra():
    results = [
        row("f", "irc", GRAPH, 8, 8),
        row("f", "scan", SPLIT, 6),
        row("f", "optimal", GRAPH, 8, 8),
        row("f", "optimal", SPLIT, 5, 5),
    ]
    [widest], (extra, _) = summary(Comparison(results)), further_summary(Comparison(results))
    assert [each[1] for each in widest.rows] == ["37.5%", "16.7%", "37.5%", "0.0%"]
    assert [each[:2] for each in extra.rows] == [["irc", "0.0%"], ["optimal (graph)", "0.0%"]]
    assert "graph space" in extra.title
    assert format_comparison(results).count("(optimal)") == 1
    alone = format_comparison(results[:3])
    assert "(optimal)" not in alone and "8 (optimal in graph)" in alone


def test_a_bound_holds_only_for_its_own_file_and_objective():
    results = [
        row("f", "optimal", SPLIT, 5, 5, file="a"),
        row("f", "mine", SPLIT, 1, file="b"),
        row("f", "mine", SPLIT, 1, file="a", objective=Objective.SIZE),
    ]
    assert [label for (label, _), each in Comparison(results).standings.items() if each] == [
        "optimal (speed)"
    ]
    assert "f (a)" in format_comparison(results)


def test_fallbacks_and_rows_without_an_allocation_are_counted():
    results = [
        row("f", "llvm-greedy", None, None, status=Status.UNSUPPORTED, reason="folds a load"),
        row("f", "optimal", GRAPH, 7, 0, reason="the solver crashed", fallback=True),
        row("f", "scan", SPLIT, 9),
        row("g", "optimal", GRAPH, None, status=Status.INFEASIBLE, reason="too many operands"),
    ]
    assert further_summary(Comparison(results))[-1].rows == [
        ["llvm-greedy", "unsupported", "1 of 1"],
        ["optimal", "fallback", "1 of 2"],
        ["optimal", "infeasible", "1 of 2"],
        ["scan", "no bound", "1 of 1"],
    ]
    for text in format_comparison(results), format_results(results):
        assert "the solver crashed" in text
        assert re.search(r"^f .*fallback", text, re.MULTILINE)


def test_worst_functions_come_in_order_of_known_loss():
    rows = worst(Comparison(RESULTS)).rows
    assert [(each[0], each[1], each[-1]) for each in rows] == [
        ("mine", "open", "20.0% to 80.0%"),
        ("mine", "small", "50.0%"),
        ("optimal", "open", "up to 75.0%"),
    ]


def test_the_summary_comes_first_and_each_function_has_one_line():
    text = format_comparison(RESULTS)
    assert text.startswith("Gap to the optimum")
    assert re.search(r"^small +9 +2 \(50.0%\) +1 \(optimal\)$", text, re.MULTILINE)


def test_long_demangled_names_are_abbreviated_and_told_apart():
    symbols = [
        f"_ZNSt8_Rb_treeI{key}St4pairIKilESt10_Select1stIS2_ESt4lessIiESaIS2_EEltERS1_" for key in "il"
    ]
    names = function_names(Comparison(row(each, "irc", GRAPH, 1) for each in [*symbols, "_Z1fl", "g" * 90]))
    short = "std::_Rb_tree<…>::operator<(int const&)"
    assert list(names.values()) == [f"{short} #1", f"{short} #2", "f(long)", "g" * 90]


def test_a_near_miss_is_not_rounded_away():
    assert [percent(each) for each in (0, 1e-6, 0.99999, 1)] == ["0.0%", "<0.1%", ">99.9%", "100.0%"]


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_a_terminal_and_in_markdown(name):
    results = [row(name, "optimal", SPLIT, 1, 1)]
    assert f"\n{name} " in format_comparison(results)
    tokens = MarkdownIt().enable("table").parse(format_comparison(results, Style.MARKDOWN))
    cells = [[(part.type, part.content) for part in each.children] for each in tokens if each.children]
    assert [("text", name)] in cells


def test_names_stay_text_in_latex():
    text = format_results([row(name, "irc", GRAPH, 1) for name in NAMES], Style.LATEX)
    for spelt in r"\textless{}script\textgreater{}", r"a\textbar{}b", "1e3", r"\_\_init\_\_", "{[}x](y)":
        assert f"\n {spelt} " in text


def test_names_stay_text_in_csv_and_numbers_stay_numbers():
    text = format_comparison([row(name, "irc", GRAPH, 1234.5) for name in NAMES[:4]], Style.CSV)
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [each["function"] for each in rows] == ["<script>", "'=1+1", "a|b", "'1e3"]
    assert rows[0]["cost"] == "1234.5"


@pytest.mark.parametrize("style", Style)
def test_control_characters_are_spelt_out(style):
    text = format_results([row("a\x1b[2J\nb", "irc", GRAPH, 1)], style)
    assert "\x1b" not in text
    assert "x1b" in text


def test_an_allocation_that_z3_refutes_is_an_error_and_one_that_it_leaves_open_is_no_fallback():
    results = [
        row("f", "optimal", SPLIT, 3, status=Status.ERROR, reason="z3 found a difference"),
        row("g", "optimal", SPLIT, 3, 3, reason="z3 gave no answer: out of memory"),
    ]
    assert further_summary(Comparison(results))[-1].rows == [["optimal", "error", "1 of 2"]]


@pytest.mark.parametrize("style", Style)
def test_a_summary_says_once_what_a_cost_is(style):
    assert format_comparison(RESULTS, style).count("not running time") == (style is not Style.CSV)
