"""Finding an LLVM, and compiling the plugin for it."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from ra_ir.errors import InputError
from ra_ir.llvm.module import Module
from ra_ir.llvm.opening import open_with_plugin
from ra_ir.llvm.toolchain import plugin_cache
from ra_ir.llvm.toolchain.installation import Llvm, find_llvm, find_tool
from ra_ir.llvm.toolchain.plugin_cache import build_plugin, compiler_flags


@pytest.fixture(autouse=True)
def forget_tools():
    yield
    find_tool.cache_clear()


@pytest.fixture
def own_build(tmp_path, monkeypatch):
    """Make a folder whose llvm-config describes a build, and whose other programs are the system's."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def make(version, assertions="OFF", headers=True):
        (folder := tmp_path / "build" / "bin").mkdir(parents=True)
        if headers:
            (tmp_path / "llvm").mkdir()
            (tmp_path / "llvm" / "Pass.h").touch()
        lines = f"{version}.0.0git", tmp_path, assertions, f"-I{tmp_path} -fno-rtti"
        (folder / "llvm-config").write_text("#!/bin/sh\n" + "".join(f"echo {each}\n" for each in lines))
        (folder / "llvm-config").chmod(0o755)
        for name in "clang", "llc":
            (folder / name).symlink_to(shutil.which(f"{name}-19"))
        return find_llvm(folder.parent)

    return make


@pytest.mark.parametrize(("assertions", "flag"), [("ON", "-UNDEBUG"), ("OFF", "-DNDEBUG")])
def test_the_plugin_is_compiled_as_that_llvm_was(llvm, own_build, tmp_path, assertions, flag):
    build = own_build(23, assertions)
    assert build == Llvm(23, tmp_path / "build") == find_llvm(tmp_path / "build" / "bin")
    assert compiler_flags(build) == [f"-I{tmp_path}", "-fno-rtti", flag]


def test_it_is_compiled_once_until_llvm_changes(llvm, own_build, tmp_path, monkeypatch):
    (sources := tmp_path / "sources").mkdir()
    (sources / "plugin.cpp").write_text("#include <llvm/Pass.h>\nint answer = 42;\n")
    monkeypatch.setattr(plugin_cache, "SOURCES", sources)
    compiled, compile_it = [], plugin_cache._compile
    monkeypatch.setattr(plugin_cache, "_compile", lambda *words: compiled.append(compile_it(*words)))
    build, afresh = own_build(19), build_plugin.__wrapped__
    with ThreadPoolExecutor(4) as threads:
        [first] = set(threads.map(afresh, [build] * 4))
    assert (len(compiled), first.read_bytes()[:4]) == (1, b"\x7fELF")
    os.utime(build.tool("llvm-config"), (0, 0))
    assert list(first.parent.glob("*.so")) == [first] != [second := afresh(build)]
    assert list(first.parent.glob("*.so")) == [second]
    (sources / "plugin.cpp").write_text("#error no such class\n")
    with pytest.raises(InputError, match=r"(?s)the plugin does not compile for LLVM 19 in .*no such class"):
        afresh(build)


def test_without_headers_llvm_19_goes_through_mir(llvm, own_build, examples):
    module = open_with_plugin(examples / "filter.c", "riscv64", (), "c", own_build(19, headers=False))
    assert (type(module), len(module.functions), module.warnings) == (Module, 1, [])


def test_without_headers_another_version_says_how_to_get_them(llvm, own_build, examples, monkeypatch):
    programs = own_build(21, headers=False).prefix / "bin"
    for each in list(programs.iterdir()):
        each.rename(f"{each}-21")
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    with pytest.raises(InputError, match="install them with `apt-get install llvm-21-dev`"):
        open_with_plugin(examples / "filter.c", "riscv64", (), "c", Llvm(21))
