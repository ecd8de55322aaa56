"""From regalloc2's log to functions, each with regalloc2's allocation.

The log names a register by its class and its hardware number, such as `p3i`. That is the fourth register of
the machine's bank `int`. The log has no frequencies, so they are estimated from the depth of loops.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ra_ir.errors import InputError
from ra_ir.formats import draft
from ra_ir.formats.convert.assemble import assemble
from ra_ir.formats.machines import load_machine
from ra_ir.formats.stored import Stored, located
from ra_ir.machine import Bank, EditKind, Machine, Unit
from ra_ir.regalloc2 import log
from ra_ir.regalloc2.mnemonics import mnemonics

BANKS = {"i": "int", "f": "float", "v": "vector"}
ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_WASM_FUNCTION = re.compile(r"wasm\[(\d+)\]::(function\[\d+\])(?:::(.+))?")
_GLUE = re.compile(r"trampoline|^wasmtime_builtin|^component-|^module_start")


def cranelift_machine(triple: str) -> Machine:
    architecture = ARCHITECTURES.get(triple.partition("-")[0].lower())
    if architecture is None or "windows" in triple.lower():
        raise InputError(
            f"Cranelift's registers are known for x86_64 under System V and for aarch64, not for {triple}: "
            "a log can be read with --machine"
        )
    return load_machine(f"cranelift-{architecture}")


def read_log(
    lines: Iterable[str], machine: Machine, file: str | None = None, of_module: bool = False
) -> list[Stored]:
    """The functions of a log, but for wasmtime's own trampolines.

    The log `of_module` is one that the user never sees, so its lines are not cited.
    """
    with located(file):
        logged = list(log.parse_log(lines))
        if of_module and not logged:
            raise InputError("regalloc2 logs nothing: the module has no function, or the log has changed")
        if of_module and not all(each.symbol for each in logged):
            raise InputError("the log does not name each function as it should")
        if not logged:
            raise InputError(
                "it has no line `=== REGALLOC RESULTS ===`: regalloc2 writes those at the level `info`, "
                "with its option `verbose_log` and its algorithm Ion"
            )
        return [
            assemble(_Drafter(machine, not of_module).function(name, each), machine)
            for name, each in _named(logged)
        ]


def _named(functions: Sequence[log.Function]) -> Iterator[tuple[str, log.Function]]:
    """Each has the shortest of its names that no other has."""
    choices = []
    for number, function in enumerate(functions):
        if function.symbol is None:
            choices.append((function, [f"function{number}"]))
        elif found := _WASM_FUNCTION.fullmatch(function.symbol):
            names = [found[3] or found[2], function.symbol.partition("::")[2], function.symbol]
            choices.append((function, [*names, f"{function.symbol}.{number}"]))
        elif not _GLUE.search(function.symbol):
            choices.append((function, [function.symbol, f"{function.symbol}.{number}"]))
    if not choices:
        raise InputError("it has no function but wasmtime's own trampolines")
    counts = Counter(name for _, names in choices for name in set(names))
    for function, names in choices:
        yield next((name for name in names if counts[name] == 1), names[-1]), function


class _Drafter:
    def __init__(self, machine: Machine, numbered: bool) -> None:
        self.machine, self.numbered = machine, numbered
        self.banks = {bank.name.lower(): bank for bank in machine.banks}
        self.classes: dict[tuple[str, tuple[Unit, ...]], draft.Class] = {}

    def line(self, number: int) -> int | None:
        return number if self.numbered else None

    def function(self, name: str, logged: log.Function) -> draft.Function:
        parameters: list[dict[str, None]] = [{} for _ in logged.blocks]
        for block in logged.blocks:
            for target, arguments in block.arguments.items():
                parameters[target].update(dict.fromkeys(arguments))
        names, blocks = mnemonics(logged), []
        for number, block in enumerate(logged.blocks):
            stated = draft.Block(f"block{number}", line=self.line(block.line))
            stated.parameters = [draft.Operand([each]) for each in parameters[number]]
            for each in block.instructions:
                with located(line=self.line(each.line)):
                    stated.instructions.append(self.instruction(each, names.get(each.number, each.kind)))
            with located(line=stated.line):
                stated.edges = [_edge(block, target, parameters[target]) for target in block.successors]
            blocks.append(stated)
        # Arguments are the defs of an ordinary instruction, and the first block may head a loop.
        if logged.blocks[0].predecessors:
            blocks.insert(
                0, draft.Block(draft.ENTRY, [], None, [draft.Instruction("br")], [draft.Edge("block0")])
            )
        blocks[0].instructions.insert(0, draft.Instruction(draft.ARGUMENTS))
        size = sum(len(each.instructions) for each in logged.blocks)
        classes = list(self.classes.values())
        return draft.Function(
            name, True, classes, input_size=size, blocks=blocks, line=self.line(logged.line)
        )

    def instruction(self, logged: log.Instruction, opcode: str) -> draft.Instruction:
        clobbers = {unit for each in logged.clobbers if (unit := self.unit(each)) is not None}
        kept = {index: each for index, each in enumerate(logged.operands) if each}
        stated = draft.Instruction(
            opcode, [], [f"inst{logged.number}"], opaque=True, line=self.line(logged.line)
        )
        for each in kept.values():
            stated.operands.append(self.operand(each, clobbers))
            if each.constraint == "reuse":
                if int(each.argument) not in kept:
                    raise InputError(f"{each.value} reuses operand {each.argument}, which is no value")
                stated.operands[-1].tied = list(kept).index(int(each.argument))
        if spared := self.spared(clobbers):
            stated.partial_clobber = draft.PartialClobber(self.spell(spared), 64)
        stated.clobbers = self.spell(clobbers - spared)
        stated.before = [
            draft.Edit(self.place(each.target), self.place(each.source), line=self.line(each.line))
            for each in logged.before
        ]
        return stated

    def spared(self, clobbers: set[Unit]) -> set[Unit]:
        """A call on AArch64 is logged as clobbering v8 to v15, whose low halves it spares.

        So they hold nothing across it, and yet the prologue saves them only if the function writes them.
        """
        saved = clobbers & self.machine.callee_saved
        only_vectors = all(self.machine.bank_of[unit].name == BANKS["f"] for unit in saved)
        return saved if only_vectors and self.machine.name == "cranelift-aarch64" else set()

    def operand(self, logged: log.Operand, clobbers: set[Unit]) -> draft.Operand:
        bank = self.bank(logged.bank)
        early, late = logged.role == "Def@Early", logged.role == "Use@Late"
        stated = draft.Operand(
            [logged.value], logged.is_def, early=early, late=late, at=self.place(logged.place)
        )
        if logged.constraint == "fixed":
            stated.cls = self.place(logged.argument)
            return stated
        units: Sequence[Unit] = bank.units
        if logged.constraint == "limit":
            units = units[: int(logged.argument) + 1]
        elif logged.constraint == "stack":
            units, stated.stack_price = (), 0
        elif logged.constraint == "any" and (
            move := bank.move(EditKind.SPILL if logged.is_def else EditKind.RELOAD)
        ):
            stated.stack_price = move.price
        if logged.is_def:  # Unlike ours, regalloc2's defs may not be in what their instruction clobbers.
            units = [unit for unit in units if unit not in clobbers]
        stated.cls = self.class_of(bank, tuple(units))
        return stated

    def class_of(self, bank: Bank, units: tuple[Unit, ...]) -> str:
        if len(units) == len(bank.units):
            return bank.name
        new = draft.Class(f"{bank.name}.{len(self.classes) + 1}", self.spell(units), bank=bank.name)
        return self.classes.setdefault((bank.name, units), new).name

    def bank(self, letter: str) -> Bank:
        if BANKS[letter] not in self.banks:
            raise InputError(
                f"the log has the class `{BANKS[letter]}`, and {self.machine.name} has no such bank"
            )
        return self.banks[BANKS[letter]]

    def unit(self, register: str) -> Unit | None:
        bank, number = self.banks.get(BANKS[register[-1]]), int(register[1:-1])
        return bank.units[number] if bank and number < len(bank.units) else None

    def place(self, logged: str) -> str:
        if logged.startswith("stack"):
            return logged.replace("stack", "slot")
        bank, unit = self.bank(logged[-1]), self.unit(logged)
        if unit is None:
            raise InputError(
                f"the log has {logged}, but bank {bank.name} of {self.machine.name} has only "
                f"{len(bank.units)} registers: is it for another target?"
            )
        return self.machine.unit_names[unit]

    def spell(self, units: Iterable[Unit]) -> list[str]:
        return [self.machine.unit_names[unit] for unit in sorted(units)]


def _edge(block: log.Block, target: int, parameters: Iterable[str]) -> draft.Edge:
    passed = block.arguments.get(target, {})
    for missing in (each for each in parameters if each not in passed):
        raise InputError(f"the log gives {missing} of block{target} no argument from this block")
    return draft.Edge(f"block{target}", [[passed[each]] for each in parameters])
