import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import ra_opt
from ra_opt.cli import main

HERE = Path(__file__).parent


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in this process, from a folder that holds a copy of the samples."""
    for sample in HERE.glob("*.ra"):
        shutil.copy(sample, tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def rare_call():
    return ra_opt.load(HERE / "sample.ra")[1]
