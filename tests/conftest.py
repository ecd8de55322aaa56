"""Fixtures: the tools that tests need beyond Python, and a way to run the command line."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import ra_opt
from ra_ir.llvm.toolchain.installation import VERSIONS, Llvm
from ra_ir.llvm.toolchain.plugin_cache import NoHeaders, build_plugin
from ra_opt.cli import main

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "tests" / "support"


def skip_for_lack_of(what, packages):
    """CI installs everything, so there a skip would hide a fault."""
    reason = f"needs {what}: apt-get install --no-install-recommends {packages}"
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require(programs, packages):
    if missing := [program for program in programs if not shutil.which(program)]:
        skip_for_lack_of(", ".join(missing), packages)


def require_build(what, packages, *flags):
    """Skip unless clang builds an empty program, which shows that its headers and libraries are there."""
    source = "#include <stdio.h>\nint main(void) { return 0; }\n"
    with TemporaryDirectory() as folder:
        command = ["clang-19", *flags, "-x", "c", "-", "-o", Path(folder, "program")]
        if subprocess.run(command, input=source, text=True, capture_output=True).returncode:
            skip_for_lack_of(what, packages)


def require_packages(*packages):
    """For files that are looked up through Debian's package database."""
    require(["dpkg-query"], "dpkg")
    for package in packages:
        state = subprocess.run(["dpkg-query", "-Wf", "${db:Status-Status}", package], capture_output=True)
        if not state.stdout.startswith(b"installed"):
            skip_for_lack_of(package, " ".join(packages))


@pytest.fixture(scope="session")
def llvm():
    require(["clang-19", "llc-19", "llvm-dis-19"], "clang-19 llvm-19")


def require_headers(version):
    packages = f"clang-{version} llvm-{version}-dev"
    require([f"clang-{version}", f"llc-{version}", f"llvm-config-{version}"], packages)
    try:
        build_plugin(Llvm(version))
    except NoHeaders:
        skip_for_lack_of(f"the headers of LLVM {version}", packages)
    return Llvm(version)


@pytest.fixture(scope="session", params=[VERSIONS[0], VERSIONS[-1]])
def plugin_llvm(request):
    """The oldest LLVM and the newest, each with the plugin compiled for it."""
    return require_headers(request.param)


@pytest.fixture(scope="session")
def newest_llvm():
    return require_headers(VERSIONS[-1])


@pytest.fixture(scope="session")
def cmake():
    require(["cmake", "make"], "cmake make")


@pytest.fixture(scope="session")
def qemu(llvm):
    """What it takes to link and run a program for each target."""
    require(["ld.lld-19", "qemu-riscv64", "qemu-aarch64", "qemu-x86_64"], "lld-19 qemu-user")
    for target, debian in ("riscv64", "riscv64"), ("aarch64", "arm64"), ("x86_64", "amd64"):
        packages = f"libc6-dev-{debian}-cross libgcc-12-dev-{debian}-cross"
        flags = f"--target={target}-linux-gnu", "-static", "-fuse-ld=lld"
        require_build(f"the C library for {target}", packages, *flags)


@pytest.fixture(scope="session")
def profiler(llvm):
    """What it takes to collect a profile."""
    require(["llvm-profdata-19"], "llvm-19")
    require_build("clang's profile runtime", "libclang-rt-19-dev", "-fprofile-instr-generate")


@pytest.fixture(scope="session")
def corpus_tools(qemu):
    """What it takes to build the benchmark's programs."""
    require(["csmith"], "csmith")
    require_packages("libcsmith-dev", "libstb-dev", "libxxhash-dev", "zlib1g-dev", "fonts-dejavu-core")


@pytest.fixture(scope="session")
def git():
    require(["git"], "git")


@pytest.fixture(scope="session")
def chromium():
    require(["chromium", "chromedriver"], "chromium chromium-driver")


@pytest.fixture(scope="session")
def firefox():
    require(["firefox-esr"], "firefox-esr")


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
    for sample in SAMPLES.glob("*.ra"):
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
    return ra_opt.load(SAMPLES / "sample.ra")[1]
