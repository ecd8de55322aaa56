"""Fixtures for tests that need something beyond Python."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def require(programs, packages):
    """Skip unless `programs` are installed. CI installs them all, so there a skip would hide a fault."""
    if missing := [program for program in programs if not shutil.which(program)]:
        reason = f"needs {', '.join(missing)}: apt-get install --no-install-recommends {packages}"
        if os.environ.get("CI") == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


@pytest.fixture(scope="session")
def llvm():
    require(["clang-19", "llc-19"], "clang-19 llvm-19")


@pytest.fixture(scope="session")
def qemu(llvm):
    """What it takes to link and run a program for each target."""
    require(
        ["ld.lld-19", "qemu-riscv64", "qemu-aarch64", "qemu-x86_64"],
        "lld-19 qemu-user libc6-dev-riscv64-cross libgcc-12-dev-riscv64-cross "
        "libc6-dev-arm64-cross libgcc-12-dev-arm64-cross",
    )


@pytest.fixture(scope="session")
def corpus_tools(qemu):
    """What it takes to build the benchmark's programs."""
    require(["csmith"], "csmith libcsmith-dev libstb-dev libxxhash-dev zlib1g-dev fonts-dejavu-core")


@pytest.fixture(scope="session")
def chromium():
    require(["chromium", "chromedriver"], "chromium chromium-driver")


@pytest.fixture(scope="session")
def graphviz():
    require(["dot"], "graphviz")


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture(scope="session")
def shared():
    """The folder beside the checkout that holds outside data, such as the public graphs."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs outside data in ../shared")
    return folder
