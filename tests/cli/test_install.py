"""ra-opt works from a wheel and from a git URL, away from the checkout, beside a user's own `ir.py`."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*words, **settings):
    ran = subprocess.run(words, capture_output=True, text=True, **settings)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def pip(*words):
    run(sys.executable, "-m", "pip", *words, "--no-deps", "--no-build-isolation", "--no-index")


def wheel(folder):
    pip("wheel", ROOT, "--wheel-dir", folder)
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("origin", [wheel, git_url])
def test_compare_runs_once_installed(origin, request, tmp_path, examples):
    if origin is git_url:
        request.getfixturevalue("git")
    site, home = tmp_path / "site", tmp_path / "home"
    pip("install", origin(tmp_path), "--target", site)
    shutil.copytree(examples, home)
    for name in "ir", "heuristic", "reports":
        (home / f"{name}.py").write_text("raise SystemExit('a stray module was imported')")
    # -S skips the editable install's .pth file. The dependencies are borrowed, to spare a download.
    python = sys.executable, "-S"
    path = os.pathsep.join(map(str, [home, site, sysconfig.get_path("purelib")]))
    settings = {"cwd": home, "env": os.environ | {"PYTHONPATH": path}}
    assert str(site) in run(*python, "-c", "import ra_ir; print(ra_ir.__file__)", **settings)
    plugin = Path("ra_ir/llvm/plugin/cpp")
    assert "plugin.cpp" in os.listdir(site / plugin)
    assert origin is git_url or sorted(os.listdir(site / plugin)) == sorted(os.listdir(ROOT / "ir" / plugin))
    # Machines and LLVM's target facts are data, which a wheel could lack.
    (home / "riscv.ra").write_text("machine riscv64\nfunction f(%a:x10) {\n ret %a:x11\n}\n")
    inputs = "svp64_add.ra", "riscv.ra"
    out = run(*python, site / "bin/ra-opt", "compare", *inputs, "--time-limit=0.5", "--json", **settings)
    rows = [json.loads(line) for line in out.splitlines()]
    assert len({row["file"] for row in rows}) == 2
    assert all(row["checked"] and row["reason"] is None for row in rows)
