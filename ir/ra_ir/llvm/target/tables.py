"""Turns LLVM's tables of registers and classes, as the plugin prints them, into units and views."""

from collections.abc import Iterator
from typing import Any

from ra_ir.llvm.target.specs import Target

Raw = dict[str, Any]
Place = tuple[int, int, int, bool]
"""A register's first unit, its count of units, the bits that it names in each, and whether it is high."""


def distil_registers(target: Target, raw: Raw) -> Raw:
    placed = places(target, raw)
    return {
        "registers": dict(sorted(placed.items(), key=lambda item: item[1])),
        "bystanders": [" ".join(untracked(raw, placed))],
        "parts": dict(sorted(dict(parts(raw, placed)).items())),
        "classes": dict(classes(target, raw, placed)),
    }


def places(target: Target, raw: Raw) -> dict[str, Place]:
    """Each register that is a view of one unit, or a tuple of such views in consecutive units."""
    bits: dict[str, int] = {}
    for cls in raw["classes"].values():
        for name in cls["order"]:
            bits[name] = max(bits.get(name, 0), cls["bits"])
    found: dict[str, Place] = {}
    banks = [bank for bank in target.banks for _ in bank.registers]
    for unit, whole in enumerate(name for bank in target.banks for name in bank.registers):
        found[whole] = unit, 1, bits.get(whole, 32), False
        for index, name in raw["registers"][whole]["parts"].items():
            if name in target.high_bytes:
                found[name] = unit, 1, 16, True
            elif name in bits and "_hi" not in index:  # LLVM has names for upper halves that no code can use.
                found[name] = unit, 1, bits[name], False
    wholes = {name for bank in target.banks for name in bank.registers}
    for name in sorted(raw["registers"].keys() - found.keys()):
        # A tuple is named after its parts, as `q0_q1` is, or has nothing but whole units as parts.
        own = set(raw["registers"][name]["parts"].values())
        names = sorted(own, key=found.__getitem__) if len(own) > 1 and own <= wholes else name.split("_")
        parts = [found.get(part) for part in names]
        if first := all(parts) and parts[0]:
            bank = banks[first[0]]
            steps = [(part[0] - first[0]) % len(bank.registers) for part in parts if part]
            if steps == list(range(len(parts))):
                found[name] = first[0], len(parts), first[2], False
    return found


def untracked(raw: Raw, placed: dict[str, Place]) -> list[str]:
    """The registers that share nothing with any unit, and so mean nothing to allocation."""
    taken = {unit for name in placed for unit in raw["registers"][name]["units"]}
    return sorted(name for name, each in raw["registers"].items() if taken.isdisjoint(each["units"]))


def classes(target: Target, raw: Raw, placed: dict[str, Place]) -> Iterator[tuple[str, list[Any]]]:
    """Each class whose members are alike and in one bank, with the bits of each lane."""
    banks = [bank.name for bank in target.banks for _ in bank.registers]
    for name, cls in sorted(raw["classes"].items()):
        members = [each for each in cls["order"] if each in placed]
        members = [each for each in members if not placed[each][3]] or members
        if members and len({(banks[placed[each][0]], placed[each][1:]) for each in members}) == 1:
            _, width, bits, _ = placed[members[0]]
            yield name, [cls["bits"] // width if target.cuts_registers else bits, " ".join(members)]


def parts(raw: Raw, placed: dict[str, Place]) -> Iterator[tuple[str, list[Any]]]:
    """What each sub-register index selects, judged by a register that does not wrap around."""
    for name, (start, width, _, _) in sorted(placed.items(), key=lambda item: item[1]):
        for index, part in raw["registers"][name]["parts"].items():
            if part in placed and 0 <= placed[part][0] - start < width:
                yield index, [placed[part][0] - start, *placed[part][1:]]
