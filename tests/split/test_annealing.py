"""Annealing keeps allocations legal, repeats exactly, and never makes a search wait for its compiler."""

import os
import subprocess
import sys

import pytest

from ra_heuristic import first_allocation
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import GaveUp
from ra_ir.function import ONCE
from ra_ir.svp64.multiply import multiplication
from ra_opt.search import Search
from ra_opt.solvers.budget import Budget
from ra_opt.split.assign.annealing import Annealer, entry
from ra_opt.split.model.network import Network
from ra_opt.split.search.annealing import Annealing
from support.generate import random_function
from support.interpret import computes_the_same


@pytest.fixture(autouse=True, scope="module")
def compiled():
    entry.build()


def annealed(network, bank, allocation, work):
    annealer = Annealer(network, bank, allocation, None, seed=0)
    for step in range(11):
        annealer.run(1.6, step / 10, work // 10)
    return annealer.allocation()


def test_random_functions_stay_legal_and_mostly_get_cheaper():
    done = cheaper = 0
    for seed in range(250):
        prices = Prices(function := random_function(seed, registers=(3, 10), instructions=(0, 8)))
        network = Network(prices)
        for bank in Annealing(Search(prices, Budget(0)), network, [], False).lanes:
            try:
                start = first_allocation(prices)
                found = annealed(network, bank, start, 30_000)
            except GaveUp:
                continue
            if found:
                check(function, found)
                assert computes_the_same(function, found), seed
                done, cheaper = done + 1, cheaper + (cost(prices, found) < cost(prices, start))
    assert cheaper > done / 2 > 25


def test_a_kernel_ends_below_its_graph_optimum():
    """That is 51, and the optimum of the `split` space is 42."""
    prices = Prices(multiplication("toom2", 12, 4, "svp64"))
    found = annealed(Network(prices), prices.function.machine.banks[0], first_allocation(prices), 5_000_000)
    check(prices.function, found)
    assert 42 * ONCE <= cost(prices, found) < 51 * ONCE


def test_a_deterministic_search_anneals_and_repeats():
    prices = Prices(multiplication("toom2", 12, 4, "svp64"))

    def searched():
        search = Search(prices, Budget(1.1, deterministic=True))
        search.offer(first_allocation(prices))
        for _ in Annealing(search, Network(prices), [], False).steps():
            pass
        return search.allocation

    assert searched() == searched() != first_allocation(prices)


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True).split()


def test_without_compiled_code_on_disk_another_process_is_asked_for_it(tmp_path):
    code = """from ra_opt.split.assign.annealing import entry
entry._compiler = lambda: print("asked")
print(entry.load(), len(entry.anneal.signatures))"""
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["asked", "False", "0"]
    assert python(code) == ["True", "1"]


def test_the_optimiser_alone_does_not_import_numba():
    assert python("import sys, ra_opt.split; print('numba' in sys.modules)") == ["False"]
