"""The control flow of a MIR function: successors, terminators, and which edges can be split."""

from functools import cached_property

from ra_ir.analysis.flow import reverse_postorder
from ra_ir.errors import InputError, Unsupported
from ra_ir.llvm.mir.document import MirFunction
from ra_ir.llvm.mir.syntax import BLOCK, CERTAIN, MirBlock, MirInstruction, Reg
from ra_ir.llvm.read.early_exits import cut_at_exits
from ra_ir.llvm.target.facts import TargetFacts
from ra_ir.llvm.target.function_facts import EarlyExits


class Control:
    """Blocks are known by their index in `blocks`, which is the text's order, and not by their number."""

    def __init__(self, function: MirFunction, facts: TargetFacts, exits: EarlyExits | None = None) -> None:
        self.facts, self.exits = facts, exits
        self.blocks = blocks = function.blocks()
        used = {each.opcode: each for block in blocks for each in block.instructions}
        self.terminators = {name for name, each in used.items() if self.has(each, "terminator")}
        self.terminators |= set() if exits else {"INLINEASM_BR"}
        for block, following in zip(blocks, (*blocks[1:], None)):
            if block.successors is None:
                numbers = [number for each in block.instructions for number in each.targets()]
                numbers += [following.number] if following and not self._ends_in_barrier(block) else []
                block.successors = {number: CERTAIN // len(set(numbers)) for number in numbers}
        self.exit_lines = cut_at_exits(blocks, facts, exits) if exits else {}
        """By its number, each block that ends at an invoke or an `asm goto`, with the line of that."""
        if any(blocks[0].number in (block.successors or ()) for block in blocks):
            number = max(block.number for block in blocks) + 1
            blocks.insert(
                0, MirBlock(number, f"bb.{number}", {blocks[0].number: CERTAIN}, blocks[0].live_ins)
            )
        self.index = {block.number: index for index, block in enumerate(blocks)}
        for index, block in enumerate(blocks):
            if self.index[block.number] != index:
                raise InputError(f"bb.{block.number} is defined twice", line=block.line)
            if missing := [number for number in block.successors or () if number not in self.index]:
                raise InputError(f"there is no block bb.{missing[0]}", line=block.line)
        self.weights = [
            {self.index[number]: weight for number, weight in (block.successors or {}).items()}
            for block in blocks
        ]
        self.successors = [list(weights) for weights in self.weights]
        self.tables = [
            [
                self.index.get(int(match[1]), -1)
                for each in table["blocks"]
                if (match := BLOCK.match(str(each)))
            ]
            for table in function.jump_tables
        ]
        jumping = [
            index for index, block in enumerate(blocks) if self.tables and self._jumps_indirectly(block)
        ]
        self.table_users = [
            [index for index in jumping if self.weights[index].keys() >= set(table)] for table in self.tables
        ]
        """For each jump table, the blocks that may be jumping through it."""

    @cached_property
    def register_names(self) -> set[str]:
        code = [each for block in self.blocks for each in block.instructions]
        return {each.name for one in code for each in one.operands if type(each) is Reg}

    def require_reachable(self) -> None:
        if lost := set(range(len(self.blocks))) - set(reverse_postorder(self.successors)):
            raise Unsupported(f"bb.{self.blocks[min(lost)].number} cannot be reached")

    def has(self, instruction: MirInstruction, trait: str) -> bool:
        opcode = self.facts.opcodes.get(instruction.opcode)
        return opcode is not None and trait in opcode.traits

    def split(self, block: MirBlock) -> tuple[list[MirInstruction], list[MirInstruction]]:
        """A block's body, and its terminators. An `asm goto` is one of those, unless its block was cut."""
        code, terminators = block.instructions, self.terminators
        for first, instruction in enumerate(code):
            if instruction.opcode in terminators:
                return code[:first], [each for each in code[first:] if not each.is_debug]
        return code[:], []

    def falls_into(self, source: int, target: int) -> bool:
        return target == source + 1 and not self._ends_in_barrier(self.blocks[source])

    def only_jumps(self, index: int) -> bool:
        """Whether branch folding would remove a block that has no body."""
        block = self.blocks[index]
        is_pinned = block.is_landing_pad or "address-taken" in block.label or self._jumps_indirectly(block)
        return len(self.successors[index]) == 1 and not is_pinned

    def tables_of(self, source: int) -> list[int]:
        return [table for table, users in enumerate(self.table_users) if source in users]

    def is_splittable(self, source: int, target: int) -> bool:
        block = self.blocks[target]
        if self.blocks[source].number in self.exit_lines:
            return True
        if block.is_asm_target and not self.exits:
            return False
        tables = [table for table in self.tables_of(source) if target in self.tables[table]]
        if "ir-block-address-taken" in block.label and self._jumps_indirectly(self.blocks[source]):
            return False
        if tables:
            return all(self.table_users[table] == [source] for table in tables)
        named = any(block.number in each.targets() for each in self.split(self.blocks[source])[1])
        return named or self.falls_into(source, target)

    def _ends_in_barrier(self, block: MirBlock) -> bool:
        last = next((each for each in reversed(block.instructions) if not each.is_debug), None)
        return last is not None and self.has(last, "barrier")

    def _jumps_indirectly(self, block: MirBlock) -> bool:
        return any(self.has(each, "indirect") for each in self.split(block)[1])
