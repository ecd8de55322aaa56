"""The arguments of `check`: what each allocator is called, and which of its files goes with which input."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ra_heuristic import ALLOCATORS
from ra_ir.errors import InputError
from ra_opt.driver.review import GIVEN
from ra_opt.options import OPTIMAL, REGALLOC2

ALLOCATED_SUFFIXES = ".ra", ".json", ".mir", ".s"
_NAMED = re.compile(r"(\w[\w.+-]*)=(.+)", re.DOTALL)


def name_allocators(words: Sequence[str], always: bool) -> dict[str, Path]:
    """Each is `NAME=PATH`, or is called after its path. Unless `always`, a lone one is called `given`."""
    stems = Counter(_stem(Path(word)) for word in words)
    found: dict[str, Path] = {}
    for word in words:
        path = Path(word)
        if (named := _NAMED.fullmatch(word)) and not path.exists():
            name, path = named[1], Path(named[2])
            if _is_taken(name):
                raise InputError(f"{name} is an allocator already: give {path} another name")
        elif len(words) == 1 and not always:
            name = GIVEN
        else:
            spellings = [_stem(path)] if stems[_stem(path)] == 1 else []
            name = next(each for each in (*spellings, word, f"./{word}") if not _is_taken(each))
        if not path.exists():
            raise InputError("no such file or folder", str(path))
        if name in found:
            raise InputError(f"two allocations are called {name}")
        found[name] = path
    return found


def _stem(path: Path) -> str:
    return path.resolve().name if path.is_dir() else path.stem


def _is_taken(name: str) -> bool:
    return not name or name in (OPTIMAL, *ALLOCATORS) or name.startswith(("llvm-", REGALLOC2))


def place_in(root: Path, file: Path) -> Path:
    """The path of an input within the folder `root` or, where that is the file itself, its name."""
    return file.relative_to(root) if root.is_dir() else Path(file.name)


def counterpart(root: Path, file: Path, allocated: Path) -> Path:
    """The allocation of `file`. In a folder, it has the same path but for its suffix, and may be missing."""
    if not allocated.is_dir():
        if root.is_dir():
            raise InputError(
                f"{root} is a folder, so its allocations must be in a folder too", str(allocated)
            )
        return allocated
    same = allocated / place_in(root, file)
    options = [same.with_suffix(suffix) for suffix in ALLOCATED_SUFFIXES]
    found = [
        each
        for each in dict.fromkeys([same, *options])
        if each.suffix.lower() in ALLOCATED_SUFFIXES and each.is_file()
    ]
    found = [each for each in found if not each.samefile(file)]
    if len(found) > 1:
        raise InputError(f"both {found[0]} and {found[1]} could be its allocation: remove one", str(file))
    return found[0] if found else same.with_suffix(".*")
