"""Random functions, on random machines, built straight from the IR's dataclasses.

Each instruction is drawn together with one placement of its operands, and asks only for what that placement
meets. So most functions are feasible: the rest run out of stack, or have an edge that takes no edit.
"""

from dataclasses import replace
from itertools import combinations
from random import Random

from hypothesis import strategies

from ra_ir.check.verifier import prepare
from ra_ir.function import (
    ONCE,
    UNDEFINED,
    Apart,
    Block,
    Edge,
    Function,
    Instruction,
    Operand,
    PartialClobber,
    Remat,
    Value,
)
from ra_ir.machine import WHOLE, RegisterClass, slot_class
from support.frames import with_random_frame
from support.machines import NARROW, PLAIN, Features, chance, random_machine, size, subset

__all__ = ["PLAIN", "TINY", "functions", "random_function", "ranged_function", "tight_function"]

TINY = {"registers": (1, 3), "blocks": (1, 3), "instructions": (0, 2), "second_bank": False}
"""Sizes that brute force can manage."""
TIGHT_PERCENTS = {"fixed": 25, "stack_operands": 25, "early": 25, "ties": 30, "calls": 12, "loops": 60}
"""How often a tight function has each of these, where it can."""
RANGED_PERCENTS = {"concat": 50, "apart": 50, "loops": 50, "calls": 8, "fixed": 12}
FORM_PERCENTS = {"ties": 70, "stack_operands": 30}
FREQUENCIES = (ONCE, ONCE // 2, 10 * ONCE, ONCE // 10, 3 * ONCE, 0)


def random_function(seed, machine=None, **features):
    """A prepared function. `features` are fields of `Features`."""
    return _Generator(Random(seed), Features(**features), machine).function(f"random{seed}")


def functions(**features):
    """The same, as a Hypothesis strategy."""
    return strategies.randoms(use_true_random=False).map(
        lambda rng: _Generator(rng, Features(**features), None).function("random")
    )


def tight_function(rng, name, **rare):
    """5 to 15 instructions, terminators included, on 2 to 4 registers, with a quarter of operands fixed."""
    registers, wanted, blocks = rng.randint(2, 4), rng.randint(5, 15), rng.choice((1, 1, 2, 3, 3, 4, 4))
    blocks = min(blocks, wanted // 2)
    switches = dict.fromkeys(("ranges", "wide_moves", "concat", "second_bank", "reserved", "careless"), False)
    features = Features(registers, blocks, (0, 2 * wanted // blocks), **switches | rare, bounded_stack=False)
    machine = random_machine(rng, features)
    if chance(rng, 40):
        machine = replace(machine, stack_slots=rng.randint(1, 4))
    while (function := _TightGenerator(rng, features, machine).function(name)).size != wanted:
        pass
    return function


def ranged_function(seed, **features):
    """Most of its operands are ranges, and many of those are pieced together or have overlap rules."""
    rng = Random(seed)
    features = Features(**features | {"careless": False})
    while True:
        machine = random_machine(rng, features)
        wide = tuple(cls for cls in machine.classes if cls.width > 1)
        if (
            wide
            and (function := _RangedGenerator(rng, features, machine).function(f"ranged{seed}")).has_ranges
        ):
            return function


class _Generator:
    def __init__(self, rng, features, machine):
        self.rng, self.features = rng, features
        self.machine = machine or random_machine(rng, features)
        self.usable = [unit for unit in self.machine.bank_of if unit not in self.machine.reserved]
        self.classes = [cls for cls in self.machine.classes if cls.bank.copyable and self.places(cls, set())]
        self.flag_class = next((cls for cls in self.machine.classes if not cls.bank.copyable), None)
        self.values = []
        self.visible = []
        """The values that may be used here, oldest first."""
        self.flag = None
        """The lane that the flag holds here."""

    def maybe(self, feature, percent):
        percent = FORM_PERCENTS.get(feature, percent) if self.features.forms else percent
        return getattr(self.features, feature) and chance(self.rng, percent)

    def function(self, name):
        successors = self.successors()
        dominators = _dominators(successors)
        constants = [self.constant() for _ in range(2) if self.maybe("constants", 30)]
        blocks, defined, visible, flags = [], [], [], []
        for number, targets in enumerate(successors):
            sources = [source for source, each in enumerate(successors) for to in each if to == number]
            self.visible = constants + [
                v for each in sorted(dominators[number] - {number}) for v in defined[each]
            ]
            self.flag = flags[sources[0]] if len(sources) == 1 else None
            inherited = len(self.visible)
            blocks.append(self.block(number, len(sources), len(targets)))
            defined.append(self.visible[inherited:])
            visible.append(self.visible)
            flags.append(self.flag)
        for number, targets in enumerate(successors):
            self.visible = visible[number]
            edges = tuple(self.edge(blocks[number], target, blocks[target]) for target in targets)
            blocks[number] = replace(blocks[number], edges=edges)
        function = Function(name, self.machine, tuple(self.values), tuple(blocks))
        return prepare(with_random_frame(function, self.rng) if self.features.frames else function)

    def successors(self):
        count = size(self.rng, self.features.blocks)
        successors = [[] for _ in range(count)]
        for number in range(1, count):
            successors[number - 1 - self.rng.randrange(min(number, 2))].append(number)
        for number in range(count - 1):
            if chance(self.rng, 30 if successors[number] else 80):
                successors[number].append(self.rng.randint(number + 1, count - 1))
        dominators = _dominators(successors)
        for number in range(1, count):
            if self.maybe("loops", 35):
                targets = range(1, number + 1) if self.maybe("irreducible", 50) else dominators[number] - {0}
                successors[number].append(self.rng.choice(sorted(targets)))
        return successors

    def block(self, number, ways_in, ways_out):
        parameters = []
        for _ in range(3 if ways_in > 1 else 0):
            if self.maybe("parameters", 50):
                cls = self.rng.choice(self.classes)
                parameters += self.define(cls.bank, cls.width, cls.bits)
        instructions = [] if number else [self.instruction("args", 0, self.rng.randint(1, 3))]
        for _ in range(size(self.rng, self.features.instructions)):
            if number and self.maybe("frames", 40):
                break
            opcode = "call" if self.maybe("calls", 15) else "op"
            uses = self.rng.randint(2 * self.features.forms, 3)
            instructions.append(self.instruction(opcode, uses, self.rng.choice((1, 1, 1, 0, 2))))
        if ways_out == 1 and chance(self.rng, 75):
            instructions.append(Instruction("jump"))
        else:
            defs = self.rng.randint(1, 2) if ways_out and self.maybe("terminator_defs", 60) else 0
            opcode = "op" if defs else "branch" if ways_out else "ret"
            instructions.append(self.instruction(opcode, self.rng.randint(0, 2), defs))
        frequency = self.rng.choice(FREQUENCIES) if number else ONCE
        return Block(f"b{number}", tuple(instructions), (), tuple(parameters), frequency)

    def edge(self, source, number, target):
        arguments = []
        for value in self.values:
            if value.lanes[0] in target.parameters:
                arguments += self.lanes(value.bank, len(value.lanes)) or [UNDEFINED] * len(value.lanes)
        return Edge(
            number,
            tuple(arguments),
            min(source.frequency, target.frequency, self.rng.choice(FREQUENCIES)),
            self.clobbers() if self.maybe("edge_clobbers", 6) else frozenset(),
            not self.maybe("unsplittable", 8),
        )

    def value(self, bank, width, bits=WHOLE, remat=None):
        first = self.values[-1].lanes.stop if self.values else 0
        self.values.append(Value(f"v{len(self.values)}", bank, range(first, first + width), bits, remat))
        return self.values[-1]

    def constant(self):
        cls = self.rng.choice([cls for cls in self.classes if cls.width == 1])
        price = self.rng.randint(0, 30) if self.maybe("prices", 25) else None
        clobbers = frozenset(self.flag_class.starts if self.flag_class and chance(self.rng, 50) else ())
        remat = Remat("li", cls, (str(len(self.values)),), price, clobbers, 1 + (price or 0) % 4)
        return self.value(cls.bank, 1, cls.bits, remat)

    def define(self, bank, width, bits):
        self.visible.append(self.value(bank, width, bits))
        return tuple(self.visible[-1].lanes)

    def written_lanes(self, cls):
        if cls.width > 1 and self.maybe("concat", 30):
            cut = self.rng.randint(1, cls.width - 1)
            head = (UNDEFINED,) * cut if self.maybe("undefined", 20) else self.define(cls.bank, cut, cls.bits)
            return head + self.define(cls.bank, cls.width - cut, cls.bits)
        return (
            (UNDEFINED,) * cls.width
            if self.maybe("undefined", 3)
            else self.define(cls.bank, cls.width, cls.bits)
        )

    def lanes(self, bank, width):
        """Lanes for a use or an argument, or None if there are none to be had."""
        values = [value for value in reversed(self.visible) if value.bank is bank]
        whole = [value for value in values if len(value.lanes) == width]
        if values and self.features.concat and (not whole or chance(self.rng, 30)):
            lanes = []
            while len(lanes) < width:
                part = self.rng.choice(values).lanes
                lanes += part[self.rng.randrange(len(part)) :]
        elif whole:
            lanes = self.rng.choice(whole).lanes
        else:
            return None
        return tuple(UNDEFINED if self.maybe("undefined", 5) else lane for lane in lanes[:width])

    def places(self, cls, taken):
        locations = (cls.bank.location(start, cls.width) for start in cls.starts)
        return [at for at in locations if taken.isdisjoint(at) and self.machine.reserved.isdisjoint(at)]

    def clobbers(self):
        return subset(self.rng, [unit for unit in self.usable if self.machine.bank_of[unit].spillable])

    def instruction(self, opcode, uses, defs):
        """Uses are drawn first, each with its location in the placement, but defs are listed first."""
        fixing = 60 if opcode in ("args", "call", "ret") else 10
        read, written = [], []
        for _ in range(uses):
            read += self.use(read, fixing)
        for _ in range(defs):
            written += self.definition(read, written, fixing)
        if self.flag is not None and chance(self.rng, 50):
            read.append((Operand(False, (self.flag,), self.flag_class), self.flag_class.starts))
        if self.flag_class and defs and opcode == "op" and chance(self.rng, 50):
            self.flag = self.value(self.flag_class.bank, 1).lanes[0]
            written.append((Operand(True, (self.flag,), self.flag_class), self.flag_class.starts))
        shifted = [
            (op if op.tied is None else replace(op, tied=op.tied + len(written)), at) for op, at in written
        ]
        placed = shifted + read
        instruction = Instruction(opcode, tuple(operand for operand, _ in placed), apart=self.apart(placed))
        if opcode != "args":
            late = {unit for operand, at in read if operand.late for unit in at}
            instruction = self.with_clobbers(instruction, late)
        return self.with_forms(self.with_stack_sets(instruction))

    def use(self, read, fixing):
        cls = self.rng.choice(self.classes)
        lanes = self.lanes(cls.bank, cls.width)
        places = self.places(cls, {unit for _, at in read for unit in at})
        if lanes is None or not places:
            return []
        at = self.rng.choice(places)
        return [(self.constrain(Operand(False, lanes, cls, late=self.maybe("late", 8)), at, fixing), at)]

    def definition(self, read, written, fixing):
        early = bool(read) and self.maybe("early", 15)
        taken = {unit for _, at in written for unit in at}
        free = [index for index, (use, at) in enumerate(read) if not use.late and taken.isdisjoint(at)]
        if free and self.maybe("ties", 25):
            tied = self.rng.choice(free)
            use, at = read[tied]
            return [
                (replace(use, is_def=True, lanes=self.written_lanes(use.cls), early=early, tied=tied), at)
            ]
        cls = self.rng.choice(self.classes)
        places = self.places(cls, taken | {unit for use, at in read if early or use.late for unit in at})
        if not places:
            return []
        at = self.rng.choice(places)
        return [(self.constrain(Operand(True, self.written_lanes(cls), cls, early), at, fixing), at)]

    def constrain(self, operand, at, fixing):
        cls = operand.cls
        # The slots take the numbers of the placement's units, and are few enough for brute force.
        slot, room = at[0], self.machine.stack_slots or (2 if len(self.usable) < 5 else 6)
        if cls.bank.spillable and slot + cls.width <= room and self.maybe("fixed_slots", fixing // 2 + 10):
            return replace(
                operand, cls=slot_class(cls, slot), stack_price=self.rng.choice((0, 0, 3)), slot=slot
            )
        if self.maybe("fixed", fixing):
            at = self.rng.choice(self.places(cls, set())) if self.maybe("careless", 5) else at
            return replace(operand, cls=self.machine.fixed(at, cls.bits))
        if cls.bank.spillable and self.maybe("stack_operands", 10):
            if chance(self.rng, 20):
                cls = RegisterClass("stack", cls.bank, cls.width, ())
            return replace(operand, cls=cls, stack_price=self.rng.randint(0, 25))
        return operand

    def apart(self, placed):
        if len(placed) < 2 or not self.maybe("apart", 12):
            return ()
        first, second = sorted(self.rng.sample(range(len(placed)), 2))
        one, other = placed[first][1], placed[second][1]
        if set(one).isdisjoint(other):
            return (Apart(first, second, chance(self.rng, 50)),)
        return (Apart(first, second, True),) if one[0] == other[0] else ()

    def with_clobbers(self, instruction, late):
        if instruction.opcode != "call":
            return (
                replace(instruction, clobbers=self.clobbers() - late)
                if self.maybe("calls", 5)
                else instruction
            )
        saved = self.machine.callee_saved
        units = {unit for unit in self.usable if self.machine.bank_of[unit].spillable} - saved - late
        if self.flag_class:
            self.flag = None
            units.update(self.flag_class.starts)
        partly = saved - late if self.maybe("bits", 30) else None
        return replace(
            instruction,
            clobbers=frozenset(units),
            partial_clobber=PartialClobber(partly, NARROW) if partly else None,
        )

    def with_forms(self, instruction):
        operands = instruction.operands
        if not self.features.forms or any(len(each.lanes) > 1 or each.slot is not None for each in operands):
            return instruction
        uses = [index for index, each in enumerate(operands) if not each.is_def and not each.late]
        pairs = [(a, b) for a, b in combinations(uses, 2) if operands[a].cls.bank == operands[b].cls.bank]
        has_tie = any(each.tied is not None for each in operands)
        return replace(
            instruction,
            commutes=tuple(pair for pair in pairs if chance(self.rng, 70)),
            untied_price=self.rng.choice((0, 0, 1, 7)) if has_tie and chance(self.rng, 40) else None,
        )

    def with_stack_sets(self, instruction):
        operands = instruction.operands
        able = [index for index, operand in enumerate(operands) if operand.stack_price is not None]
        if len(able) < 2 or not all(operand.cls.starts for operand in operands) or chance(self.rng, 40):
            return instruction
        sets = dict.fromkeys(frozenset(self.rng.sample(able, self.rng.randint(1, 2))) for _ in range(2))
        return replace(instruction, stack_sets=tuple(sets))


class _TightGenerator(_Generator):
    def maybe(self, feature, percent):
        return super().maybe(feature, TIGHT_PERCENTS.get(feature, percent))


class _RangedGenerator(_Generator):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.classes += [cls for cls in self.classes if cls.width > 1]

    def maybe(self, feature, percent):
        return super().maybe(feature, RANGED_PERCENTS.get(feature, percent))


def _dominators(successors):
    """For each block, the blocks that dominate it."""
    found = [{0}] + [set(range(len(successors))) for _ in successors[1:]]
    for _ in successors:
        for source, targets in enumerate(successors):
            for target in targets:
                found[target] &= found[source] | {target}
    return found
