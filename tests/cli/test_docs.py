"""Run the manual.

Each page runs from top to bottom in a folder of its own, with a copy of `examples/`. A `python` block is
executed, in one namespace for the page. In a `console` block, each `$ ra-opt` line must exit with 0, or
with N where it ends in `# exits with N`. A block with `title="NAME"` is saved as that file.
"""

import re
import shlex
import shutil
from glob import glob
from pathlib import Path

import pytest

from ra_opt.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (?:\S*/)?ra-opt (.*?)(?:# exits with (\d+).*)?$", re.MULTILINE)
NEEDS_LLVM = re.compile(r"\.(c|ll|bc|o)\b|llvm|\.s --target|\.mir\b.* -o \S+\.s\b")


def steps(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [
        (language, title, body)
        for language, title, body in blocks
        if title or language in ("python", "console")
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if steps(page)], ids=lambda page: page.name)
def test_commands_and_code_run(page, request, tmp_path, monkeypatch, examples):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, title, body in steps(page):
        if title:
            Path(title).write_text(body, encoding="utf-8")
        elif language == "python":
            if NEEDS_LLVM.search(body):
                request.getfixturevalue("llvm")
            exec(compile(body, page.name, "exec"), namespace)
        else:
            for command, status in COMMAND.findall(body.replace("\\\n", " ")):
                if NEEDS_LLVM.search(command):
                    request.getfixturevalue("llvm")
                if re.search(r"\b(clang-|llvm )22", command):
                    request.getfixturevalue("newest_llvm")
                words = [each for word in shlex.split(command, comments=True) for each in expand(word)]
                assert main(words) == int(status or 0), command


def expand(word):
    return sorted(glob(word)) if "*" in word else [word]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+://)([^)#\s]+)[^)]*\)", prose)
    assert [each for each in targets if not (page.parent / each).exists()] == []
    for path, anchor in re.findall(r"\]\((?!\w+://)([^)#\s]*)#([^)]+)\)", prose):
        text = BLOCK.sub("", (page.parent / (path or page.name)).read_text(encoding="utf-8"))
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], path
