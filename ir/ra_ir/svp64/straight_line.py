"""The part of the kernel builder that adds operations to one block, and the handles that they take."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

from ra_ir.errors import InputError
from ra_ir.formats.machines import load_machine
from ra_ir.function import Function, Instruction, Lane, Operand
from ra_ir.machine import Machine, RegisterClass
from ra_ir.svp64 import constants, isa
from ra_ir.svp64.blocks import Blocks, Lanes
from ra_ir.svp64.elements import BITS, BYTES, signed, to_words

FIRST_ARGUMENT = 3


@dataclass(frozen=True)
class Handle:
    """Some lanes of one kernel."""

    kernel: "StraightLine" = field(repr=False)
    lanes: Lanes


class Carry(Handle):
    """One state of the carry bit."""


class Memory(Handle):
    """One state of memory."""


class Slots(Handle):
    """Words that the kernel itself has put on the stack."""


class Repeated(Handle):
    """One word that stands for every word of an addend."""


class Words(Handle):
    """A number, least significant word first. Indexing, slicing and unpacking it add no instruction."""

    def __len__(self) -> int:
        return len(self.lanes)

    def __iter__(self) -> Iterator["Words"]:
        return (Words(self.kernel, (lane,)) for lane in self.lanes)

    def __getitem__(self, index: int | slice) -> "Words":
        return Words(self.kernel, self.lanes[index] if isinstance(index, slice) else (self.lanes[index],))

    def __and__(self, other: "Source | Repeated") -> "Words":
        return self._bitwise("and", other)

    def __or__(self, other: "Source | Repeated") -> "Words":
        return self._bitwise("or", other)

    def __xor__(self, other: "Source | Repeated") -> "Words":
        return self._bitwise("xor", other)

    def __invert__(self) -> "Words":
        return self ^ -1

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def _bitwise(self, opcode: str, other: "Source | Repeated") -> "Words":
        result: Words = self.kernel.apply(opcode, self, other)[0]
        return result

    def split(self, *sizes: int) -> list["Words"]:
        """Pieces of these sizes, from the low end."""
        if sum(sizes) != len(self) or min(sizes, default=0) < 1:
            raise InputError(f"{len(self)} words cannot be split into {list(sizes)}")
        return [self[start:stop] for start, stop in pairwise((0, *accumulate(sizes)))]


Source = Words | int
"""An integer stands for a constant: as wide as the number that it is paired with, or else as it needs."""


class StraightLine:
    """Each method adds one operation, unless it says otherwise, and `build` gives the function."""

    def __init__(self, name: str, machine: Machine | str = isa.PLAIN) -> None:
        self.name = name
        self.machine = load_machine(machine) if isinstance(machine, str) else machine
        if not isa.is_svp64(self.machine):
            raise InputError(f"a kernel needs an SVP64 machine, and {self.machine.name} is none")
        self._blocks = Blocks(self.machine)
        self._constants: dict[int, Lane] = {}
        self._meanings: dict[str, str] = {}
        self._masks: dict[Carry, Words] = {}
        self._arguments: list[Operand] = []
        self._results: list[Operand] = []
        self.input_memory = Memory(self, self._blocks.new_value("mem", 1, isa.MEMORY))
        self.memory = self.input_memory
        """The state after the last store that was written."""
        self.latest_carry: Carry | None = None
        """The carry from the last operation of this block that changes it, if that gives one."""

    def argument(self, name: str, words: int = 1, register: int | None = None) -> Words:
        """An argument in the range from `register`: by default r3, or just after the argument before."""
        cls = self._fixed(register, words, self._arguments)
        lanes = self._blocks.new_value(name, words)
        self._arguments.append(Operand(True, lanes, cls))
        return Words(self, lanes)

    def result(self, words: Source, register: int | None = None) -> None:
        """Return `words` in the range from `register`: by default r3, or just after the result before."""
        lanes = self._lanes(words)
        self._results.append(Operand(False, lanes, self._fixed(register, len(lanes), self._results)))

    def constant(self, value: int, words: int | None = None) -> Words:
        """A number, by default of as few words as it needs. The allocator makes each wherever it likes."""
        needed = max(-(-((~value).bit_length() + 1 if value < 0 else value.bit_length()) // BITS), 1)
        if words is not None and needed > words:
            raise InputError(f"the constant {value:#x} has {needed} words, and does not fit in {words}")
        return Words(self, tuple(self._word(signed(each)) for each in to_words(value, words or needed)))

    def concat(self, *pieces: Source) -> Words:
        """The pieces as one number, from the low end. This adds no instruction."""
        return Words(self, tuple(lane for piece in pieces for lane in self._lanes(piece)))

    def copy(self, words: Source) -> Words:
        """The same words. This adds no instruction: the allocator copies wherever that pays."""
        return self.concat(words)

    def repeat(self, word: Source) -> Repeated:
        """`word` as a scalar operand of a sum or a bitwise operation, such as a sign or a mask."""
        return Repeated(self, self._one_word(word, "what is repeated").lanes)

    def clear_carry(self) -> Carry:
        return Carry(self, *self._add("clear_carry", [], 1))

    def set_carry(self) -> Carry:
        return Carry(self, *self._add("set_carry", [], 1))

    def add(
        self, a: Source | Repeated, b: Source | Repeated, carry: Carry | None = None
    ) -> tuple[Words, Carry]:
        """a + b + carry, and the carry out. Without `carry`, this clears it first."""
        addends = self._addends(a, b)
        return self._with_carry("adde", addends, self.clear_carry() if carry is None else carry)

    def subtract(
        self, a: Source | Repeated, b: Source | Repeated, carry: Carry | None = None
    ) -> tuple[Words, Carry]:
        """a - b - 1 + carry, and a carry, clear after a borrow. Without `carry`, this sets it first."""
        addends = self._addends(a, b)
        return self._with_carry("subfe", addends[::-1], self.set_carry() if carry is None else carry)

    def add_carry(self, a: Source, carry: Carry) -> tuple[Words, Carry]:
        """a + carry, and the carry out."""
        return self._with_carry("addze", [self._lanes(a)], carry)

    def carry_word(self, carry: Carry) -> Words:
        """The carry as a word: 1 or 0."""
        return self.add_carry(0, carry)[0]

    def select(self, condition: Carry | Words, if_set: Source, if_clear: Source) -> Words:
        """One of two numbers by a carry, or each bit by a mask, with no branch. It takes three operations."""
        if isinstance(condition, Carry):
            condition, if_set, if_clear = self._mask_if_clear(condition), if_clear, if_set
        if isinstance(if_set, int) and isinstance(if_clear, int):
            width = max(len(self._lanes(each)) for each in (condition, if_set, if_clear))
            difference = self.constant((if_set ^ if_clear) % (1 << BITS * width), width)
        else:
            (difference,) = self.apply("xor", if_set, if_clear)
        return (
            difference & (self.repeat(condition) if len(self._lanes(condition)) == 1 else condition)
        ) ^ if_clear

    def add_immediate(self, a: Source, immediate: int) -> Words:
        """Each word of `a` plus `immediate`, with no carry in or out."""
        lanes = self._lanes(a)
        return Words(self, *self._add("addi", [lanes], len(lanes), immediate))

    def multiply(self, a: Source, word: Source, plus: Source = 0) -> tuple[Words, Words]:
        """a * word + plus: as many low words as `a` has, and the high word."""
        return self._through_rc("maddedu", a, word, plus)

    def divide(self, a: Source, word: Source, high: Source = 0) -> tuple[Words, Words]:
        """The quotient and remainder of `a`, with `high` as a further word on top. `high` is below `word`."""
        return self._through_rc("divmod2du", a, word, high)

    def shift_left(self, a: Source, count: Source, fill: Source = 0) -> tuple[Words, Words]:
        """a << count, filled from the low bits of `fill`, and the bits shifted out."""
        return self._through_rc("dsld", a, self._count(count), fill)

    def shift_right(self, a: Source, count: Source, fill: Source = 0) -> tuple[Words, Words]:
        """a >> count, filled from the top bits of `fill`, and the bits shifted out, left-aligned."""
        return self._through_rc("dsrd", a, self._count(count), fill)

    def shift_right_arithmetic(self, a: Source, count: Source) -> tuple[Words, Words]:
        """`shift_right`, filled from `sign(a)`: two operations."""
        return self.shift_right(a, count, self.sign(a))

    def sign(self, a: Source) -> Words:
        """A word of ones if `a` is negative in two's complement, or else zero. It destroys the carry."""
        return Words(self, *self._add("sradi", [self._lanes(a)[-1:]], 1, BITS - 1))

    def load(self, address: Words, words: int, offset: int = 0, memory: Memory | None = None) -> Words:
        """So many words from `offset` words past `address`. By default it sees every store written so far."""
        uses = [self._lanes(address), self._lanes(memory or self.memory, Memory)]
        name = f"{self._name_of(address)}_words"
        return Words(self, *self._add("ld", uses, words, offset * BYTES, name))

    def store(self, address: Words, words: Source, offset: int = 0) -> Memory:
        """Store at `offset` words past `address`, after every store written so far."""
        uses = [self._lanes(words), self._lanes(address), self._lanes(self.memory, Memory)]
        self.memory = Memory(self, *self._add("std", uses, 1, offset * BYTES))
        return self.memory

    def store_slots(self, words: Source) -> Slots:
        """Put words in stack slots, which the allocator chooses."""
        lanes = self._lanes(words)
        return Slots(self, *self._add("store_slots", [lanes], len(lanes)))

    def load_slots(self, slots: Slots) -> Words:
        lanes = self._lanes(slots, Slots)
        return Words(self, *self._add("load_slots", [lanes], len(lanes)))

    def declare(self, opcode: str, meaning: str) -> Callable[..., Any]:
        """An opcode of your own, with a meaning such as `RT = ~(RA & RB)`, as a function of its sources."""
        isa.declared(opcode, meaning)
        if self._meanings.setdefault(opcode, meaning) != meaning:
            raise InputError(f"`{opcode}` is declared already, as `{self._meanings[opcode]}`")
        return lambda *sources: unwrapped(self.apply(opcode, *sources))

    def apply(self, opcode: str, *sources: Any) -> Sequence[Any]:
        """The results of a bitwise or declared opcode. Its sources are RA, RB or IMM, and RC or CA."""
        if opcode not in (*isa.BITWISE, *self._meanings):
            raise InputError(f"`{opcode}` has not been declared")
        operation = isa.find_operation(opcode, self._meaning_of(opcode))
        wanted = [isa.RA, *["IMM"] * bool(operation.immediate), *operation.uses[1:]]
        if len(sources) != len(wanted):
            raise InputError(f"`{opcode}` takes {', '.join(wanted)}, and not {len(sources)} sources")
        if operation.extra2:
            return self._through_rc(opcode, *sources)
        numbers = self._addends(*sources[:2]) if isa.RB in wanted else [self._lanes(sources[0])]
        immediate = sources[1] if operation.immediate else None
        if isa.CA in wanted:
            return self._with_carry(opcode, numbers, sources[-1], immediate)
        return (Words(self, *self._add(opcode, numbers, max(map(len, numbers)), immediate)),)

    def build(self) -> Function:
        """The function, with its operations in a valid order. `Infeasible` says why there is none."""
        token = isa.operand_class(self.machine, isa.TOKEN, 1)
        first = Instruction(isa.ARGUMENTS, (*self._arguments, Operand(True, self.input_memory.lanes, token)))
        last = Instruction(isa.RETURN, (*self._results, Operand(False, self.memory.lanes, token)))
        return self._blocks.function(self.name, first, last)

    def _add(
        self, opcode: str, uses: list[Lanes], length: int, immediate: int | None = None, name: str = "t"
    ) -> list[Lanes]:
        """Add an operation over `length` elements, and give the lanes of its defs."""
        attributes = (*([] if immediate is None else [str(immediate)]), *self._meaning_of(opcode))
        operation = isa.find_operation(opcode, attributes)
        isa.check_length(opcode, length)
        kinds = {
            isa.CA: ("ca", 1, isa.CARRY),
            isa.TOKEN: ("mem", 1, isa.MEMORY),
            isa.RS: ("s", 1, isa.REGISTERS),
        }
        defs = [
            self._blocks.new_value(*kinds.get(role, (name, length, isa.REGISTERS))) for role in operation.defs
        ]
        self._blocks.add(isa.instruction(self.machine, opcode, defs + uses, attributes))
        if isa.CA in operation.defs or operation.clobbers_carry:
            self.latest_carry = None if operation.clobbers_carry else Carry(self, defs[-1])
        return defs

    def _meaning_of(self, opcode: str) -> list[str]:
        return [self._meanings[opcode]] if opcode in self._meanings else []

    def _word(self, number: int) -> Lane:
        if number not in self._constants:
            remat = constants.remat_of(self.machine, number)
            name = f"k{remat.attributes[0]}".replace("-", "_")
            (self._constants[number],) = self._blocks.new_value(name, 1, remat=remat)
        return self._constants[number]

    def _mask_if_clear(self, carry: Carry) -> Words:
        """A word of ones after a borrow, and else zero. It is kept, as a carry can be read only once."""
        if carry not in self._masks:
            self._masks[carry] = self.subtract(0, 0, carry)[0]
        return self._masks[carry]

    def _with_carry(
        self, opcode: str, addends: list[Lanes], carry: Carry, immediate: int | None = None
    ) -> tuple[Words, Carry]:
        uses = [*addends, self._lanes(carry, Carry)]
        words, carry_out = self._add(opcode, uses, max(map(len, addends)), immediate)
        return Words(self, words), Carry(self, carry_out)

    def _through_rc(self, opcode: str, *sources: Source) -> tuple[Words, Words]:
        uses = [self._lanes(source) for source in sources]
        words, last = self._add(opcode, uses, len(uses[0]))
        return Words(self, words), Words(self, last)

    def _addends(self, *sources: Source | Repeated) -> list[Lanes]:
        width = next((len(each) for each in sources if isinstance(each, Words)), None)
        if width is None:
            width = max((len(self.constant(each)) for each in sources if isinstance(each, int)), default=1)
        given = [self.constant(each, width) if isinstance(each, int) else each for each in sources]
        a, b = (self._lanes(each, Repeated if isinstance(each, Repeated) else Words) for each in given)
        if len(a) != len(b) and not any(isinstance(each, Repeated) for each in sources):
            raise InputError(
                f"the addends have {len(a)} and {len(b)} words: extend one with concat or repeat"
            )
        # A constant whose words are all alike takes one register, if the other operand gives the length.
        if isinstance(sources[1], int) and len(set(b)) == 1 and len(a) == width:
            return [a, b[:1]]
        return [a[:1] if isinstance(sources[0], int) and len(set(a)) == 1 and len(b) == width else a, b]

    def _count(self, count: Source) -> Source:
        if isinstance(count, int) and not 0 <= count < BITS:
            raise InputError(
                f"a shift is by 0 to {BITS - 1} bits, not {count}: slice or concat to move words"
            )
        return count

    def _lanes(self, source: Handle | int, kind: type[Handle] = Words) -> Lanes:
        handle = self.constant(source) if isinstance(source, int) and kind is Words else source
        if not isinstance(handle, kind):
            raise InputError(f"expected {kind.__name__}, not {type(source).__name__}")
        if handle.kernel is not self:
            raise InputError(f"a value of kernel {handle.kernel.name} is used in kernel {self.name}")
        return handle.lanes

    def _one_word(self, source: Source, what: str) -> Words:
        lanes = self._lanes(source)
        if len(lanes) != 1:
            raise InputError(f"{what} must be one word, not {len(lanes)}")
        return Words(self, lanes)

    def _name_of(self, words: Words) -> str:
        return next((each.name for each in self._blocks.values if tuple(each.lanes) == words.lanes), "t")

    def _fixed(self, register: int | None, width: int, others: list[Operand]) -> RegisterClass:
        taken = [each.cls.starts[0] + lane for each in others for lane in range(each.cls.width)]
        if register is None:
            register = taken[-1] + 1 if taken else FIRST_ARGUMENT
        location = range(register, register + width)
        free = set(range(isa.FILE)) - self.machine.reserved - set(taken)
        if not location or not all(unit in free for unit in location):
            raise InputError(f"there is no free range of {width} registers from r{register}")
        return self.machine.fixed(tuple(location))


def unwrapped(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items) or None
