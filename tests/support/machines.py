"""Random machines, and the switches that say what a random function may contain."""

from dataclasses import dataclass, fields

from ra_ir.check.verifier import verify_machine
from ra_ir.machine import DEFAULT_MOVES, Bank, EditKind, Machine, Move, RegisterClass

NARROW = 32
"""The bits of a narrow class or value, and those that a partial clobber spares."""


@dataclass(frozen=True)
class Features:
    """Each size is a number or a (least, most) pair. Each switch allows a construct; chance does the rest."""

    registers: int | tuple[int, int] = (1, 8)
    blocks: int | tuple[int, int] = (1, 5)
    instructions: int | tuple[int, int] = (0, 4)
    """In each block, besides the terminator."""

    loops: bool = True
    irreducible: bool = True
    parameters: bool = True
    unsplittable: bool = True
    edge_clobbers: bool = True
    calls: bool = True
    callee_saved: bool = True
    reserved: bool = True
    subclasses: bool = True
    second_bank: bool = True
    unspillable: bool = True
    """The second bank may have copies, but no spills."""
    ranges: bool = True
    """Classes of two and three units, which alias the narrower ones."""
    wraps: bool = True
    wide_moves: bool = True
    concat: bool = True
    """Operands made of the lanes of several values, or of part of one."""
    ties: bool = True
    fixed: bool = True
    early: bool = True
    late: bool = True
    apart: bool = True
    stack_operands: bool = True
    constants: bool = True
    flags: bool = True
    bits: bool = True
    """Narrow values and classes, and calls with partial clobbers."""
    undefined: bool = True
    bounded_stack: bool = True
    prices: bool = True
    """Prices other than the usual ones."""
    careless: bool = True
    """Now and then, a fixed operand that may contradict the others."""

    terminator_defs: bool = False
    frames: bool = False
    forms: bool = False
    """Uses that commute, and three-address forms. Ties and stack operands are then more common."""
    fixed_slots: bool = False
    swaps: bool = False


SWITCHES = tuple(field.name for field in fields(Features) if field.type is bool)
RARE = {field.name: True for field in fields(Features) if field.default is False}
"""The switches that are off unless asked for, as few machines and compilers have such things."""
PLAIN = dict.fromkeys(SWITCHES, False)
"""Every switch off, to start from: `random_function(seed, **PLAIN | {"loops": True})`."""


def size(rng, wanted):
    return wanted if isinstance(wanted, int) else rng.randint(*wanted)


def chance(rng, percent):
    """True so often. It draws an integer whose least value says no, so that Hypothesis shrinks well."""
    return rng.randrange(100) >= 100 - percent


def subset(rng, items, percent=50):
    return frozenset(item for item in items if chance(rng, percent))


def random_machine(rng, features):
    count = size(rng, features.registers)
    wraps = features.ranges and features.wraps and count > 2 and chance(rng, 25)
    banks = [Bank("r", range(count), _moves(rng, features, count), wraps)]
    if features.second_bank and chance(rng, 20):
        spills = not (features.unspillable and chance(rng, 25))
        banks.append(Bank("f", range(count, count + 2), DEFAULT_MOVES if spills else DEFAULT_MOVES[:1]))
    if features.flags and chance(rng, 25):
        banks.append(Bank("c", range(banks[-1].units.stop, banks[-1].units.stop + 1), ()))
    reserved = {rng.randrange(count)} if features.reserved and count > 2 and chance(rng, 20) else set()
    saves = features.callee_saved and chance(rng, 40)
    machine = Machine(
        "random",
        tuple(f"{bank.name}{index}" for bank in banks for index in range(len(bank.units))),
        tuple(banks),
        tuple(cls for bank in banks for cls in _classes(rng, features, bank)),
        frozenset(reserved),
        subset(rng, range(count), 40) - reserved if saves else frozenset(),
        rng.randint(0, 4) if features.bounded_stack and chance(rng, 15) else None,
        remat_price=rng.randint(0, 8) if features.prices and chance(rng, 15) else 1,
        jump_price=rng.randint(0, 8) if features.prices and chance(rng, 15) else 1,
    )
    verify_machine(machine)
    return machine


def _moves(rng, features, count):
    moves = DEFAULT_MOVES
    if features.prices and chance(rng, 20):
        moves = tuple(Move(move.kind, rng.randint(1, 6)) for move in moves)
    if features.wide_moves and count > 1 and chance(rng, 15):
        kinds = subset(rng, (EditKind.COPY, EditKind.SPILL, EditKind.RELOAD), 70)
        moves += tuple(
            Move(move.kind, move.price + rng.randrange(2), 2) for move in moves if move.kind in kinds
        )
    if features.swaps and chance(rng, 70):
        moves += (Move(EditKind.SWAP, rng.choice((1, 2, 2, 3, 3, 4, 7))),)
    return moves


def _classes(rng, features, bank):
    yield RegisterClass(f"{bank.name}_any", bank, 1, tuple(bank.units))
    if bank.name != "r":
        return
    if features.subclasses and len(bank.units) > 2 and chance(rng, 35):
        members = rng.sample(bank.units, rng.randint(2, len(bank.units) - 1))
        yield RegisterClass("some", bank, 1, tuple(members))
    if features.bits and chance(rng, 25):
        yield RegisterClass("narrow", bank, 1, tuple(bank.units), NARROW)
    if features.ranges and len(bank.units) > 1 and chance(rng, 45):
        yield RegisterClass("pair", bank, 2, tuple(bank.starts(2))[:: rng.randint(1, 2)])
        if len(bank.units) > 3 and chance(rng, 50):
            yield RegisterClass("triple", bank, 3, tuple(bank.starts(3)))
