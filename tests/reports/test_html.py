"""The report in Chromium and in Firefox, opened as a file. Each browser starts once for all these tests."""

import re
from dataclasses import replace
from functools import cache
from itertools import count

import pytest

from ra_heuristic import ALLOCATORS
from ra_ir.amounts import from_thousandths
from ra_ir.check.checker import check
from ra_ir.cost import Objective, Prices, cost
from ra_ir.formats.text import read_text
from ra_ir.result import Result, Space, Status
from ra_opt.driver.inputs import read_source
from ra_opt.options import Reading
from ra_reports.causes import explained
from ra_reports.html import format_html
from ra_reports.html.source_text import SourceText
from support.browser import launch

SYMBOL = "_ZN9numerical6kernel21accumulate_all_valuesEPKdmRSt6vectorIdSaIdEE"
WASTE = "spill slot0 <- r0\n  reload r0 <- slot0"
COPY = "copy r2 <- r0"
NAMES = count()


def text_of(blocks, edits):
    """`%a` is live throughout, and is read only where there are edits, and at the end."""
    lines = ["machine tiny {", "  bank gpr = r0..r2", "}", "function f(%a:r0@r0) {", "  jump -> b0"]
    for number in range(blocks):
        lines += [f"b{number} freq {number + 1}:", f"  %x{number}@r1 = make", f"  use %x{number}@r1"]
        lines += [f"  {edits[number]}", f"  read{number} %a@r0"] if number in edits else []
        lines.append(f"  jump -> b{number + 1}")
    return "\n".join([*lines, f"b{blocks}:", "  ret %a:r0@r0", "}", ""])


def result(function, allocator, allocation, bound=0):
    check(function, allocation)
    amount = from_thousandths(cost(Prices(function), allocation))
    return Result(
        function=function.name,
        instructions=function.size,
        allocator=allocator,
        space=Space.SPLIT,
        objective=Objective.SPEED,
        status=Status.FEASIBLE if amount > bound else Status.OPTIMAL,
        cost=amount,
        lower_bound=bound,
        checked=True,
        allocation=allocation,
        options={"time_limit": 2},
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pages")


@pytest.fixture(scope="module")
def case(folder):
    """A function and its results. `mine` has the edits, `worse` has each twice, and `optimal` has none."""

    @cache
    def make(blocks, *edits):
        path = folder / f"source{next(NAMES)}.ra"
        path.write_text(text_of(blocks, dict(edits)))
        [function] = read_source(path, Reading(source_lines=True)).contents
        function = replace(function, source=replace(function.source, variables={"a": "total"}))
        rows = []
        for allocator, times in ("mine", 1), ("worse", 2), ("optimal", 0):
            text = text_of(blocks, {at: "\n".join([each] * times) for at, each in edits})
            rows.append(result(function, allocator, read_text(text)[0].allocation))
        return function, explained(function, rows)

    return make


def write(folder, cases, path=None):
    """`cases` has a function and its results for each name, or for each file and name."""
    keys = [key if isinstance(key, tuple) else ("prog.c", key) for key in cases]
    results = [
        replace(row, file=file, function=name)
        for (file, name), (_, rows) in zip(keys, cases.values())
        for row in rows
    ]
    functions = {key: function for key, (function, _) in zip(keys, cases.values()) if function}
    path = path or folder / f"{next(NAMES)}.html"
    path.write_text(format_html(results, functions), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def cases(case):
    lost = {"cost": None, "lower_bound": None, "checked": False, "allocation": None, "space": None}
    refused = [
        replace(row, allocator=name, status=Status.UNSUPPORTED, reason="it calls setjmp", **lost)
        for row, name in zip(case(1)[1], ("mine", "llvm-greedy", "optimal"))
    ]
    return {
        "small": case(2, (1, COPY)),
        "long": case(150, (3, COPY), *((at, COPY) for at in range(20, 140, 4)), (141, WASTE)),
        SYMBOL: case(2, (1, WASTE)),
        "guarded": (None, refused),
    }


@pytest.fixture(scope="module")
def report(folder, cases):
    return write(folder, cases)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    request.getfixturevalue(request.param)
    with launch(request.param, tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def show(browser, report):
    def open_page(address="", path=report, width=1280):
        """The page stays loaded where it can, as loading it takes most of a test's time."""
        browser.resize(width)
        browser.open(f"{path.as_uri()}#visit={next(NAMES)}&{address}")
        browser.value("(scrollTo(0, 0), new Promise((done) => requestAnimationFrame(done)))")
        if "function=" in address:
            browser.wait("$('.plot svg') || !$('#function p.note')")

    browser.logged.clear()
    yield open_page
    assert browser.logged == []


def column(browser, number):
    return browser.texts(f"#functions td:nth-child({number})")


def rows_of(browser, table):
    browser.wait(f"$('{table}')")
    return browser.value(
        f"$$('{table} tbody tr').map((row) => [...row.cells].map((each) => each.textContent))"
    )


def sides(browser):
    browser.wait("$('.listing tr')")
    return browser.value("$$('#sides select').map((each) => each.value)")


def test_the_first_screen_has_the_answer_and_two_clicks_reach_the_source_line(browser, show):
    show()
    assert browser.text(".answer h2") == "mine is 100.0% from the optimum"
    assert "4 functions in prog.c; target tiny; objective speed; up to 2 s" in browser.text("#measured")
    assert [row[:1] + row[3:] for row in rows_of(browser, ".answer:first-child")] == [
        ["values spilled needlessly", "3,600", "60.2%"],
        ["copies not coalesced", "2,376", "39.8%"],
        ["gap", "5,976", "100.0%"],
    ]
    assert browser.value("$$('.answer:first-child :is(h2, a)').every(inSight)")
    browser.click(".largest a")
    browser.click("#losses button")
    assert browser.text(".picked .charge[data-what=reload]") == "reload r0 ← slot0: %a (total)2,840"
    assert browser.value("$('.picked').previousSibling.cells[1].textContent") == "read141 %a@r0"
    assert re.fullmatch(r"source\d+\.ra:637", browser.text(".picked .where"))
    assert browser.value("inSight($('.picked'))")


def test_a_place_in_the_summary_leads_straight_to_its_line_and_a_cause_to_its_functions(browser, show):
    show()
    browser.click(".largest a", 1)
    browser.wait("$('.picked') && inSight($('.picked'))")
    browser.back()
    browser.wait("!$('#overview').hidden")
    browser.click(".causes a", 1)
    assert (column(browser, 1), column(browser, 2)) == (["long", "small"], ["2,374", "2"])


def test_a_column_holds_the_loss_by_which_the_rows_are_sorted(browser, show):
    show()
    assert browser.text("[aria-sort=descending]") == "loss"
    assert column(browser, 2) == ["5,924", "50", "2", "-"]
    assert column(browser, 1)[1] == "numerical::kernel::accumulate_all_values(…)"


def test_a_function_shows_its_difference_by_cause_kind_and_block(browser, show):
    show("function=long&left=mine")
    assert rows_of(browser, "#causes")[-1] == ["gap", "5,924"]
    kinds, blocks = rows_of(browser, "#kinds"), rows_of(browser, "#blocks")
    assert [row[::3] for row in kinds[:-1]] == [["reload", "2,840"], ["copy", "2,374"], ["spill", "710"]]
    assert (blocks[0], blocks[-1]) == (["b141", "3,550", "0", "3,550"], ["total", "5,924", "0", "5,924"])
    assert sum(int(row[3].replace(",", "")) for row in blocks[:-1]) == 5924
    browser.click("#blocks button", 1)
    assert browser.text(".picked b") == "137"


def test_a_long_function_is_folded_and_every_difference_can_be_reached(browser, show):
    show("function=long&left=mine")
    assert browser.value("document.body.scrollHeight") < 4000
    browser.click("#next")
    assert (browser.text("#count"), browser.text(".picked b")) == ("1 of 32 differences", "4")
    browser.press("n")
    assert (browser.text(".picked b"), browser.value("inSight($('.picked'))")) == ("21", True)
    browser.press("p", "p")
    assert browser.text("#count") == "32 of 32 differences"
    browser.wait("$$('.plot').every((each) => each.scrollLeft > 1000)")
    before = len(browser.texts(".instruction"))
    browser.click(".fold button", -1)
    assert len(browser.texts(".instruction")) > before
    browser.click("#unfold")
    assert browser.value("[$$('.fold').length, $$('.instruction').length]") == [0, 485]


def test_the_sides_are_still_named_after_scrolling(browser, show):
    show("function=long&left=mine")
    browser.value("scrollTo(0, 1e6)")
    assert browser.value("scrollY > 1000 && $$('#sides select').every(inSight)")
    assert sides(browser) == ["mine", "optimal"]


def test_a_mark_shows_in_the_listing_and_in_edits_and_can_be_cleared(browser, show):
    show(f"function={SYMBOL}&left=mine")
    assert browser.texts(".charge > span") == [
        "spill slot0 ← r0: %a (total)",
        "reload r0 ← slot0: %a (total)",
    ]
    for clear in "bar", "key", "button":
        browser.click("rect[data-row='0']", along=0.2 if clear == "bar" else 0.6 if clear == "key" else 0.9)
        assert set(browser.texts(".listing .marked")) == {"%a", "%a (total)"}
        assert browser.value("[$$('.charge .marked').length, $$('rect.marked').length]") == [2, 3]
        if clear == "key":
            browser.press("ESCAPE")
        else:
            browser.click("#clear" if clear == "button" else "rect.marked", -1)
        assert browser.value("$$('.marked').length") == 0


def test_a_mark_covers_both_lanes_of_a_double(browser, show, folder, examples):
    function = read_text((examples / "arm32_dot.ra").read_text())[0].function
    row = result(function, "irc", ALLOCATORS["irc"].run(Prices(function), None))
    show("function=dot", write(folder, {"dot": (function, [row])}))
    assert sum(map(float, browser.texts(".listing td:nth-child(2) .charge b"))) == pytest.approx(row.cost)
    bars = browser.texts("rect title")
    browser.click("rect[data-value]", first := next(at for at, each in enumerate(bars) if "[0]" in each))
    name = bars[first].partition("[")[0]
    assert {each.split()[0] for each in browser.texts("rect.marked")} == {f"{name}[0]", f"{name}[1]"}


def test_a_double_click_goes_to_the_nearest_row_that_names_the_value(browser, show):
    """The one bar of `%a` on the right runs through the whole function, in which most rows do not name it."""
    show("function=long&left=mine")
    browser.value("$('.plot').scrollLeft = 1e6")
    browser.wait("$$('.plot')[1].textContent.includes('%x149')")
    for _ in range(5):  # On a busy machine, two clicks may come too far apart to count as one double click.
        browser.click(".occupancy:last-child rect[data-row='0']", times=2, along=0.945)
        if browser.value("$$('.picked').length"):
            break
    assert browser.text(".picked td:last-child") == "read141 %a@r0"
    assert browser.value("inSight($('.picked')) && $$('.picked .marked').length") == 2


def test_a_worst_function_opens_with_the_allocator_of_its_row(browser, show):
    show()
    assert rows_of(browser, "#worst")[0][:2] == ["mine", "long"]
    browser.click("#worst a")
    assert sides(browser) == ["mine", "optimal"]


def test_a_link_keeps_its_function_and_allocators_when_the_report_is_made_again(browser, show, folder, cases):
    path = write(folder, {("a/one.c", "f"): cases["small"], ("a/two.c", "f"): cases[SYMBOL]})
    show("", path)
    browser.click("#functions a")
    sides(browser)
    browser.value("$$('#sides select')[1].focus()")
    browser.press("UP")
    assert browser.value("document.title") == "f (a/two.c): mine and worse · ra-opt report"
    moved = {("b/two.c", "f"): cases[SYMBOL], "g": cases["small"], ("b/one.c", "f"): cases["small"]}
    write(folder, moved, path)
    browser.reload()
    assert (sides(browser), browser.text("#function h1")) == (["mine", "worse"], "f (b/two.c)")
    write(folder, {("a/one.c", "f"): cases["small"]}, path)
    browser.reload()
    assert browser.text("#function p") == "This report has no function f from a/two.c."
    browser.click("#back")
    browser.wait("document.title === 'ra-opt report'")


def test_the_filter_ignores_spaces_and_survives_back_and_reload(browser, show):
    show()
    browser.click("#filter")
    browser.press("SM ")
    assert column(browser, 1) == ["small"]
    browser.click("#functions a")
    sides(browser)
    browser.back()
    browser.wait("!$('#overview').hidden && document.activeElement.textContent === 'small'")
    assert column(browser, 1) == ["small"]
    browser.reload()
    assert (column(browser, 1), browser.value("$('#filter').value")) == (["small"], "SM ")
    browser.click("#filter", along=0.7)
    browser.press("zz")
    assert browser.text("#matches") == "None of 4 functions matches."


def test_the_chart_works_by_keyboard(browser, show):
    show(f"function={SYMBOL}&left=mine")
    browser.value("$$('#blocks button').at(-1).focus()")
    browser.press("TAB")
    assert browser.text("#said") == "%a (total) in r0"
    browser.press("DOWN", "RIGHT", "SPACE")
    assert (browser.text("#said"), browser.text("#marked")) == ("%x1 in r1", "Marked: %x1")
    browser.press("ENTER")
    assert browser.value("document.activeElement.cells[1].textContent") == "%x1@r1 = make "


def test_the_focus_stays_on_a_heading_that_sorts_and_on_a_menu_of_allocators(browser, show):
    show()
    browser.value("$$('#functions th button')[1].focus()")
    browser.press("ENTER")
    assert column(browser, 2) == ["2", "50", "5,924", "-"]
    browser.press("ENTER")
    assert column(browser, 2)[0] == "5,924"
    show("function=small&left=mine")
    browser.value("$('#sides select').focus()")
    browser.press("DOWN", "DOWN")
    assert sides(browser) == ["optimal", "optimal"]


BROKEN_WORDS = """(() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const [range, broken] = [new Range(), []];
  while (walker.nextNode()) {
    if (walker.currentNode.parentElement.matches("script")) continue;
    for (const word of walker.currentNode.data.matchAll(/\\w+/g)) {
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      const lines = new Set([...range.getClientRects()].map((each) => Math.round(each.top)));
      if (lines.size > 1) broken.push(word[0]);
    }
  }
  return broken;
})()"""


def test_at_800_pixels_no_word_breaks_and_a_wider_window_fills_the_chart(browser, show):
    for address in "", f"function={SYMBOL}", "function=long":
        show(address, width=800)
        assert browser.value(BROKEN_WORDS) == []
        assert browser.value("document.documentElement.scrollWidth") <= 800
    filled = "$$('.plot:first-of-type rect[data-row=\"1\"]').at(-1).getBoundingClientRect().right"
    browser.resize(1400)
    browser.wait(f"{filled} > $$('.plot')[1].getBoundingClientRect().right - 30")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_links_have_the_contrast_that_wcag_asks_for(browser, show, scheme):
    def luminance(colour):
        parts = [int(each) / 255 for each in re.findall(r"\d+", colour)[:3]]
        linear = [each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in parts]
        return sum(weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), linear)) + 0.05

    show()
    browser.value(f"document.documentElement.style.colorScheme = '{scheme}'")
    paper = luminance(browser.value("getComputedStyle(document.documentElement).backgroundColor"))
    assert (paper < 0.2) == (scheme == "dark")
    for ink in map(
        luminance, set(browser.value("$$('a, .note').map((each) => getComputedStyle(each).color)"))
    ):
        assert max(ink, paper) / min(ink, paper) >= 4.5


def test_an_unsupported_function_is_called_so_counted_once_and_gives_its_reason(browser, show):
    show()
    assert [row for row in rows_of(browser, "#totals") if len(row) == 3] == [
        ["mine", "unsupported", "1 of 4"],
        ["optimal", "unsupported", "1 of 4"],
        ["llvm-greedy", "unsupported", "1 of 1"],
    ]
    browser.click("#functions a", -1)
    assert "optimal: it calls setjmp" in browser.texts("#function p")


def test_hundreds_of_functions_are_shown_a_part_at_a_time(browser, show, folder, cases):
    rows = cases["small"][1][::2]
    many = {
        f"f{at}": (None, [replace(each, instructions=at * 7 % 600) for each in rows]) for at in range(600)
    }
    show("sort=instructions", write(folder, many))
    assert (column(browser, 4)[:2], len(column(browser, 4))) == (["599", "598"], 100)
    browser.click("#more")
    assert len(column(browser, 4)) == 200
    assert browser.texts("figcaption")[2:] == [f"optimal: share proved, by {by}" for by in ("size", "time")]


def test_names_stay_text(browser, show, folder, cases):
    name = "</script><img src=x><!--<script> \"'$data &amp; #a=b&c"
    function, (mine, _, optimal) = cases["small"]
    files = tuple(each._replace(name=name) for each in function.source.files)
    function = replace(
        function,
        values=tuple(replace(each, name=name + each.name) for each in function.values),
        blocks=tuple(replace(each, name=name) for each in function.blocks),
        source=replace(function.source, files=files, variables={f"{name}a": name}),
    )
    rows = explained(function, [replace(mine, allocator=name, reason=name), optimal])
    show("", write(folder, {(name, name): (function, rows)}))
    assert browser.text("#functions a") == browser.text("#worst a") == name
    browser.click("#worst a", 1)
    assert browser.text(".picked .marked") == f"%{name}a ({name})"
    assert (browser.text("#function h1"), sides(browser)) == (name, [name, "optimal"])
    assert browser.value("$$('script, img').length") == 2


def test_costs_past_the_precision_of_a_float_keep_their_digits(browser, show, folder):
    text = "machine expensive {\n bank gpr = r0..r2 moves(copy 9999)\n}\n"
    text += "function f(%a:r0, %b:r1) {\nentry freq 999999999.999:\n ret %b:r0, %a:r1\n}\n"
    function = read_text(text)[0].function
    row = result(function, "irc", ALLOCATORS["irc"].run(Prices(function), None))
    show("function=f", write(folder, {"f": (function, [row])}))
    assert browser.texts(".listing td:nth-child(2) .charge b") == ["9,998,999,999,990.001"] * 3
    assert rows_of(browser, "#kinds")[-1][1] == "29,996,999,999,970.003"


def test_an_empty_report_opens(browser, show, folder):
    show("", write(folder, {}))
    assert browser.text("#matches") == "None of 0 functions matches."


def test_the_page_refers_to_no_other_file(report):
    assert not re.search(r"\b(src|href)=|url\(|@import|fetch\(", report.read_text())


def test_the_text_of_a_source_file_that_has_changed_is_not_shown(case):

    [file] = case(1)[0].source.files
    assert SourceText().line(file, 2) == "bank gpr = r0..r2"
    assert SourceText().line(file._replace(md5="0" * 32), 2) is None
    assert SourceText().line(file._replace(name="gone"), 2) is None
