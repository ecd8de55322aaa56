"""The kernel builder: SVP64 code, written as Python over ranges of words.

`straight_line` has the operations, and this module adds loops and branches. A body is a Python function,
which is called once, to add its operations. What it changes is its *state*: the numbers and carries that it
takes and returns. They become block parameters, as does memory.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from ra_ir.errors import InputError
from ra_ir.function import Lane
from ra_ir.svp64 import isa
from ra_ir.svp64.blocks import Lanes, OpenBlock, scaled
from ra_ir.svp64.straight_line import (
    Carry,
    Handle,
    Memory,
    Repeated,
    Slots,
    Source,
    StraightLine,
    Words,
    unwrapped,
)

__all__ = ["Carry", "Handle", "Kernel", "Memory", "Repeated", "Slots", "Source", "Words"]


class Kernel(StraightLine):
    def loop(self, count: Source, body: Callable[..., Any], *state: Source | Carry, trips: float = 10) -> Any:
        """The state after `state = body(*state)` has run `count` times. `trips` guesses a count in a word."""
        left, blocks = self._one_word(count, "a count"), self._blocks
        if isinstance(count, int) and count < 1:
            raise InputError(f"a loop with a constant count runs at least once, not {count} times")
        runs, start = blocks.current.frequency, self._state(state)
        header, (counter, *inside) = self._join(
            "loop", count if isinstance(count, int) else trips, [left, *start]
        )
        after, results = self._join("done", 1, start)
        entering = self._passed([left, *start], [counter, *inside])
        if isinstance(count, int):
            blocks.jump(header, entering)
        else:
            skipping = (after, self._passed(start, results), scaled(runs, 0.1))
            blocks.branch(isa.IF_ZERO, left.lanes, skipping, (header, entering, runs))
        masks = self._enter(header, self._masks)
        end = self._state(body(*inside))
        leaving = (after, self._passed(end, results), runs)
        left = self.add_immediate(counter, -1)
        again = (header, self._passed([left, *end], [counter, *inside]), max(header.frequency - runs, 1))
        blocks.branch(isa.IF_NONZERO, left.lanes, again, leaving)
        self._enter(after, masks)
        return unwrapped(results)

    def loop_while(
        self, test: Callable[..., Any], body: Callable[..., Any], *state: Source | Carry, trips: float = 10
    ) -> Any:
        """The state after `state = body(*state)` has run while `test(*state)` is not zero or clear."""
        blocks, start = self._blocks, self._state(state)
        header, inside = self._join("while", trips + 1, start)
        turn = OpenBlock("loop", scaled(blocks.current.frequency, trips))
        after = OpenBlock("done", blocks.current.frequency)
        blocks.jump(header, self._passed(start, inside))
        self._enter(header, self._masks)
        self._branch(test(*inside), turn, after)
        memory, masks = self.memory, self._enter(turn, self._masks)
        blocks.jump(header, self._passed(self._state(body(*inside)), inside))
        self._enter(after, masks)
        self.memory = memory
        return unwrapped(inside)

    def branch(
        self, condition: Words | Carry, then: Callable[[], Any], otherwise: Callable[[], Any] = lambda: None
    ) -> Any:
        """What `then()` gives if the condition is not zero or clear, and else what `otherwise()` gives."""
        blocks, runs = self._blocks, self._blocks.current.frequency
        first, second = (OpenBlock(name, scaled(runs, 0.5)) for name in ("then", "else"))
        self._branch(condition, first, second)
        memory, masks = self.memory, self._enter(first, self._masks)
        given = self._state(then())
        after, results = self._join("join", 1, given)
        after.frequency = runs
        blocks.jump(after, self._passed(given, results))
        self._enter(second, masks)
        self.memory = memory
        blocks.jump(after, self._passed(_listed(otherwise()), results))
        self._enter(after, masks)
        return unwrapped(results)

    def _state(self, given: object) -> list[Words | Carry]:
        return [
            each if isinstance(each, Carry) else Words(self, self._lanes(each)) for each in _listed(given)
        ]

    def _join(self, name: str, factor: float, state: Sequence[Words | Carry]) -> tuple[OpenBlock, list[Any]]:
        """A block with parameters like `state` and, last, one for memory; and the handles of the former."""
        new = self._blocks.new_value
        handles = [
            Carry(self, new("ca", 1, isa.CARRY))
            if isinstance(each, Carry)
            else Words(self, new("v", len(each)))
            for each in state
        ]
        parameters = (*(lane for each in handles for lane in each.lanes), *new("mem", 1, isa.MEMORY))
        return OpenBlock(name, scaled(self._blocks.current.frequency, factor), parameters), handles

    def _passed(self, state: Sequence[Any], parameters: Sequence[Words | Carry]) -> Lanes:
        if len(state) != len(parameters):
            raise InputError(
                f"expected a state of {len(parameters)} items, as on the other path, not {len(state)}"
            )
        lanes: list[Lane] = []
        for given, parameter in zip(state, parameters):
            width = len(parameter.lanes)
            passed = self._lanes(
                self.constant(given, width) if isinstance(given, int) else given, type(parameter)
            )
            if len(passed) != width:
                raise InputError(
                    f"expected {width} words in the state, as on the other path, not {len(passed)}"
                )
            lanes += passed
        return (*lanes, *self.memory.lanes)

    def _branch(self, condition: Words | Carry, then: OpenBlock, otherwise: OpenBlock) -> None:
        edges = ((each, (), each.frequency) for each in (then, otherwise))
        if isinstance(condition, Carry):
            self._blocks.branch(isa.IF_ZERO, self._mask_if_clear(condition).lanes, *edges)
        else:
            any_bits = reduce(Words.__or__, Words(self, self._lanes(condition)))
            self._blocks.branch(isa.IF_NONZERO, any_bits.lanes, *edges)

    def _enter(self, block: OpenBlock, masks: dict[Carry, Words]) -> dict[Carry, Words]:
        """Go on in `block`, where `masks` are defined on every path. Those are given back, unchanged."""
        self._blocks.enter(block)
        self._masks, self.latest_carry = dict(masks), None
        if block.parameters:
            self.memory = Memory(self, block.parameters[-1:])
        return masks


def _listed(given: object) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, tuple | list) else [given]
