"""The report in a real browser, which is given local files only."""

import os
import re
import shutil
from dataclasses import replace

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

import ra_opt
from ra_ir.cost import Objective, Prices, cost
from ra_ir.formats.text import read_text
from ra_ir.function import ONCE
from ra_ir.result import Result, Space, Status
from ra_reports.html import format_html

ALLOCATED = """
machine tiny {{
  bank gpr = r0..r2
}}
function f(%a:r0@r0) {{
  jump -> loop
loop freq 10:
  {edits}
  %b@r1 = neg %a@{at}
  branch %b@r1 -> loop freq 9, exit
exit:
  ret %a:r0@r0
}}
"""
PLAIN, WASTEFUL = (
    read_text(ALLOCATED.format(edits=edits, at=at))[0]
    for edits, at in (("", "r0"), ("spill slot0 <- r0\nreload r2 <- slot0", "r2"))
)
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
)


def rows(name, size=4):
    def row(allocator, stored):
        amount = cost(Prices(stored.function), stored.allocation) / ONCE
        return Result(
            function=name,
            instructions=size,
            allocator=allocator,
            space=Space.SPLIT,
            objective=Objective.SPEED,
            status=Status.FEASIBLE if amount else Status.OPTIMAL,
            cost=amount,
            lower_bound=0,
            checked=True,
            allocation=stored.allocation,
        )

    return [row("mine", WASTEFUL), row("optimal", PLAIN)]


@pytest.fixture(scope="module")
def browser(chromium):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [*FLAGS.split(), "disable-sync", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    def open_report(results, function=PLAIN.function):
        functions = {(None, each.function): function for each in results if each.allocation}
        (tmp_path / "report.html").write_text(format_html(results, functions), encoding="utf-8")
        browser.get((tmp_path / "report.html").as_uri())

    yield open_report
    assert browser.get_log("browser") == []


def find(browser, selector):
    return WebDriverWait(browser, 30, 0.05).until(lambda _: browser.find_elements(By.CSS_SELECTOR, selector))


def texts(browser, selector):
    return browser.execute_script(
        "return arguments[0].map(each => each.textContent)", find(browser, selector)
    )


def test_the_summary_comes_first_and_the_charts_count_functions(browser, show):
    show(rows("f") + rows("g", size=300))
    assert texts(browser, "caption")[0] == "Gap to the optimum, over all functions"
    assert texts(browser, "tbody td")[:2] == ["mine", "100.0%"]
    assert texts(browser, "figcaption")[2:] == [f"optimal: share proved, by {by}" for by in ("size", "time")]
    assert texts(browser, "figure:first-of-type text").count("1/1") == 2


def test_a_function_shows_two_allocations_with_their_edits_priced(browser, show):
    show(rows("f"))
    find(browser, "#worst a")[0].click()
    assert texts(browser, ".listing td:first-child .charge") == ["spill slot0 ← r050", "reload r2 ← slot0200"]
    assert not browser.find_elements(By.CSS_SELECTOR, ".listing td:last-child .charge")
    assert {"%b@r1 = neg %a@r2", "%b@r1 = neg %a@r0"} <= set(texts(browser, ".instruction span"))
    assert "%a in slot0" in texts(browser, ".occupancy:first-child title")
    assert "%a in slot0" not in texts(browser, ".occupancy:last-child title")
    find(browser, "rect[data-value='%b']")[0].click()
    assert texts(browser, "rect.picked") == ["%b in r1"] * 2
    Select(find(browser, ".pair select")[1]).select_by_value("mine")
    assert len(find(browser, ".charge")) == 4
    browser.back()
    WebDriverWait(browser, 30).until(lambda _: find(browser, "#overview")[0].is_displayed())


def test_two_thousand_functions_can_be_sorted_filtered_and_opened(browser, show):
    show([row for number in range(2000) for row in rows(f"f{number}", size=number * 7 % 2000)])
    assert len(texts(browser, "#functions a")) == 200
    find(browser, "#functions th button")[1].click()
    assert texts(browser, "#functions td:nth-child(2)")[:2] == ["1,999", "1,998"]
    find(browser, "#functions th button")[1].click()
    assert texts(browser, "#functions td:nth-child(2)")[:3] == ["0", "1", "2"]
    find(browser, "#more")[0].click()
    assert len(texts(browser, "#functions a")) == 400
    find(browser, "#filter")[0].send_keys("F1999")
    assert texts(browser, "#functions a") == ["f1999"]
    find(browser, "#functions a")[0].click()
    assert len(find(browser, ".charge")) == 2


@pytest.mark.parametrize("name", ["<script>", "</script><img src=x>", "<!--<script>", "=1+1", "$data &amp;"])
def test_names_stay_text(browser, show, name):
    function = replace(
        PLAIN.function,
        values=tuple(replace(each, name=name) for each in PLAIN.function.values),
        blocks=tuple(replace(each, name=name) for each in PLAIN.function.blocks),
    )
    mine, optimal = rows(name)
    show([replace(mine, allocator=name, reason=name), optimal], function)
    assert texts(browser, "#functions a") == texts(browser, "#worst a") == [name]
    find(browser, "#functions a")[0].click()
    assert f"%{name} in r0" in texts(browser, ".occupancy title")
    assert texts(browser, "#function h1") == [name]
    assert len(find(browser, "script, img")) == 2


def test_a_function_without_an_allocation_gives_its_reason(browser, show):
    lost = {"cost": None, "lower_bound": None, "checked": False, "allocation": None}
    show([replace(rows("f")[1], status=Status.INFEASIBLE, reason="too wide", **lost)])
    find(browser, "#functions a")[0].click()
    assert "optimal: too wide" in texts(browser, "#function p")


def test_an_empty_report_opens(browser, show):
    show([])
    assert texts(browser, "#functions th") == ["function", "instructions"]


def test_the_page_refers_to_no_other_file():
    page = format_html(rows("f"), {(None, "f"): PLAIN.function})
    assert not re.search(r"\b(src|href)=|url\(|@import|fetch\(", page)


def test_the_charges_of_a_kernel_with_ranges_add_up_to_its_cost(browser, show, examples):
    (function,) = ra_opt.load(examples / "svp64_multiply.ra")
    result = ra_opt.allocate(function, "irc", z3="off")
    show([result], function)
    find(browser, "#functions a")[0].click()
    assert sum(map(float, texts(browser, ".listing td:first-child .charge b"))) == result.cost > 0
    assert "{%row0[1..3], %top0, %zero}@" in "".join(texts(browser, ".instruction"))


def test_costs_past_the_precision_of_a_float_keep_their_digits(browser, show):
    text = "machine expensive {\n bank gpr = r0..r2 moves(copy 9999)\n}\n"
    text += "function f(%a:r0, %b:r1) {\nentry freq 999999999.999:\n ret %b:r0, %a:r1\n}\n"
    function = read_text(text)[0].function
    show([ra_opt.allocate(function, "irc", z3="off")], function)
    find(browser, "#functions a")[0].click()
    assert texts(browser, ".listing td:first-child .charge b") == ["9,998,999,999,990.001"] * 3
    assert texts(browser, ".block td:first-child b") == ["29,996,999,999,970.003"]
