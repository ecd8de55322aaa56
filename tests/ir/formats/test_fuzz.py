"""A short, seeded run of the fuzzer on each reader."""

import pytest

from support import fuzz


@pytest.mark.parametrize("reader", fuzz.READERS)
def test_a_reader_accepts_or_explains(reader, request):
    executions = 150
    if reader in ("assembly", "collected"):  # One starts LLVM's assembler for each input; the other is large.
        request.getfixturevalue("llvm")
        executions = 20
    campaign = fuzz.fuzz(reader, executions=executions)
    assert not campaign.findings
    assert 0 < campaign.fates["accepted"] < executions


def test_the_fuzzer_finds_a_planted_fault(monkeypatch):
    monkeypatch.setattr("ra_ir.formats.graphs._number", lambda word, *_: int(word))
    assert any("ValueError" in trace for _, trace in fuzz.fuzz("dimacs", executions=500).findings.values())
