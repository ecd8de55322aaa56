"""Cycles among the moves of a parallel copy, and how to be rid of one by giving a bundle another register."""

from collections.abc import Iterable

from ra_ir.machine import STACK
from ra_ir.masks import units_of
from ra_ir.sequencer import Transfer
from ra_opt.split.assign.bundles import Bundle
from ra_opt.split.assign.emit import EmittedCopy
from ra_opt.split.assign.register_matrix import RegisterMatrix


def cycles_of(transfers: list[Transfer]) -> list[list[Transfer]]:
    into = {each.target: each for each in transfers if each.target < STACK}
    cycles = []
    while into:
        cycle = [into.pop(next(iter(into)))]
        while cycle[-1].source in into:
            cycle.append(into.pop(cycle[-1].source))
        closing = [index for index, each in enumerate(cycle) if each.target == cycle[-1].source]
        cycles += [cycle[index:] for index in closing]
    return cycles


def open_cycles(matrix: RegisterMatrix, copies: Iterable[EmittedCopy]) -> bool:
    """Exchange two registers along a Kempe chain, for each cycle that this may open. False if none."""
    opened = [_open(matrix, copy, cycle) for copy in copies for cycle in cycles_of(copy.transfers)]
    return any(opened)


def _open(matrix: RegisterMatrix, copy: EmittedCopy, cycle: list[Transfer]) -> bool:
    """The chain must hold one of a register's two bundles in the cycle, the leaving or the arriving one."""
    units = [each.target for each in cycle]
    options: list[tuple[Bundle, list[Bundle], int, int]] = []
    for unit in units:
        ends = [each for each in matrix.members[unit] if each.span >> copy.instant & 1]
        ends += [each for each in matrix.members[unit] if each.span >> copy.since & 1]
        for bundle in ends if len(set(ends)) == 2 else ():
            others = units_of(bundle.allowed & matrix.available)
            options += ((bundle, ends, unit, other) for other in others if other not in units)
    matrix.chance.shuffle(options)
    for bundle, ends, unit, other in options:
        chain = _kempe_chain(matrix, bundle, unit, other)
        if chain and not all(each in chain for each in ends):
            for each in chain:
                matrix.unassign(each)
            for each, target in chain.items():
                matrix.assign(each, target)
            return True
    return False


def _kempe_chain(matrix: RegisterMatrix, first: Bundle, unit: int, other: int) -> dict[Bundle, int]:
    """The new unit of each bundle that must change along with `first`. Empty if one of them cannot."""
    chain, pending = {first: other}, [first]
    for bundle in pending:
        if not bundle.allowed >> (target := chain[bundle]) & 1:
            return {}
        rivals = [each for each in matrix.members[target] if each.span & bundle.span and each not in chain]
        chain |= dict.fromkeys(rivals, unit + other - target)
        pending += rivals
    return chain
