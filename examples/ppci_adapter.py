"""An adapter that lets ra-opt judge the register allocator of ppci, a compiler that is written in Python.

    python examples/ppci_adapter.py examples/ppci_mix.c before.ra after.ra
    ra-opt check before.ra after.ra

It compiles C for 32-bit RISC-V, and prints each function twice: as the allocator finds it, and as the
allocator leaves it. docs/own-allocator.md goes through the steps, which are the same for any compiler.
"""

import argparse
from pathlib import Path

from ppci import api
from ppci.arch.generic_instructions import Global, Label, RegisterUseDef
from ppci.binutils.outstream import DummyOutputStream
from ppci.codegen import CodeGenerator
from ppci.codegen.registerallocator import GraphColoringRegisterAllocator
from ppci.common import CompilerError
from ppci.utils.reporting import DummyReportGenerator

# Step 1: the registers that the allocator may use, and no others.
ARCH = api.get_arch("riscv")
REGISTERS = {each.color: each.name for each in ARCH.info.register_classes[0].registers}
MACHINE = f"""machine ppci-riscv {{
  bank gpr = {", ".join(REGISTERS.values())}
  callee-saved {", ".join(each.name for each in ARCH.callee_save)}
}}
"""


class Recorder(GraphColoringRegisterAllocator):
    """ppci's own allocator, which also notes what it is given and what it does."""

    def __init__(self, selector):
        super().__init__(ARCH, selector)
        self.before, self.after = [MACHINE], [MACHINE]
        self.slots = {}
        self.spill_code = {}
        """The slot of each instruction that is part of a spill or a reload."""
        self.spill_gen.gen_load = self.noting(self.spill_gen.gen_load)
        self.spill_gen.gen_store = self.noting(self.spill_gen.gen_store)

    def noting(self, generate):
        def noted(frame, register, slot):
            code = generate(frame, register, slot)
            self.spill_code.update(dict.fromkeys(code, self.slots.setdefault(slot.offset, len(self.slots))))
            return code

        return noted

    def alloc_frame(self, frame):
        # Step 2: spilling replaces virtual registers, so keep the name that each operand has now.
        self.names = {each: list(map(name_of, operands_of(each))) for each in frame.instructions}
        self.slots, original = {}, list(frame.instructions)
        self.before.append(Listing(self, located=False).function(frame.name, original))
        super().alloc_frame(frame)
        self.after.append(Listing(self, located=True).function(frame.name, self.with_coalesced_copies))

    def remove_redundant_moves(self):
        self.with_coalesced_copies = list(self.frame.instructions)
        super().remove_redundant_moves()


def operands_of(instruction):
    """Defs and then uses. The frame pointer and the like are none of the allocator's business."""
    both = [(each, True) for each in instruction.defined_registers]
    both += [(each, False) for each in instruction.used_registers]
    return [(each, is_def) for each, is_def in both if not each.is_colored or each.color in REGISTERS]


def name_of(operand):
    """A physical register is a value like any other, and also the place where its operand is fixed."""
    register, _ = operand
    return f"%{register.name}", register.name if register.is_colored else None


def mnemonic(instruction):
    return instruction.syntax.syntax[0]


class Listing:
    def __init__(self, recorder, located):
        self.recorder, self.located = recorder, located

    def function(self, name, instructions):
        # Step 3: a block starts at each target of a jump, and lists all its successors.
        targets = {target for each in instructions for target in each.jumps}
        originals = [each for each in instructions if each in self.recorder.names]
        self.blocks = {each: f"b{index}" for index, each in enumerate(originals) if each in targets}
        instructions = [each for each in instructions if not isinstance(each, Global)]
        entry, *body, leave = instructions
        header = f"function {name}({', '.join(self.operands(entry))}) {{"
        self.lines, self.is_open = ["allocated " * self.located + header], True
        for previous, instruction, following in zip(instructions, body, instructions[2:]):
            if instruction in self.blocks:
                self.start_block(self.blocks[instruction])
            if not self.is_open or isinstance(instruction, Label):
                continue
            if isinstance(instruction, RegisterUseDef):
                # A marker with a virtual register says that its content does not matter.
                names = self.recorder.names[instruction]
                self.lines += (f"  {value} = copy _" for value, fixed in names if not fixed)
            elif instruction in self.recorder.spill_code:
                self.lines.append(self.edit(instruction))
            else:
                self.lines.append(self.instruction(previous, instruction, following))
            self.is_open = not instruction.jumps
        if self.is_open:  # An endless loop leaves the way out unreachable.
            self.lines.append(f"  ret {', '.join(self.operands(leave))}")
        return "\n".join([*filter(None, self.lines), "}", ""])

    def start_block(self, name):
        if self.is_open:
            self.lines.append(f"  jump -> {name}")
        self.lines.append(f"{name}:")
        self.is_open = True

    def instruction(self, previous, instruction, following):
        defs, uses = self.operands(instruction, is_def=True), self.operands(instruction, is_def=False)
        # Step 4: a move is a `copy`. One that was coalesced has the same register at both ends, and is free.
        opcode = "copy" if instruction.ismove and defs and uses else mnemonic(instruction)
        options = ""
        if instruction.clobbers:
            # Step 5: ppci marks a call's arguments and result beside it. They must be operands of the call.
            uses += self.marked(previous)
            defs += self.marked(following)
            options = f" clobbers({', '.join(each.name for each in instruction.clobbers)})"
        if instruction.jumps:
            options += f" -> {', '.join(self.blocks[each] for each in instruction.jumps)}"
        return f"  {', '.join(defs)}{' = ' * bool(defs)}{opcode} {', '.join(uses)}".rstrip() + options

    def marked(self, instruction):
        is_marker = isinstance(instruction, RegisterUseDef)
        return [each for each in self.operands(instruction) if ":" in each] if is_marker else []

    def operands(self, instruction, is_def=None):
        texts = []
        for (value, fixed), (register, defines) in zip(
            self.recorder.names[instruction], operands_of(instruction)
        ):
            if is_def in (None, defines):
                constraint = f":{fixed}" if fixed and not instruction.ismove else ""
                texts.append(value + constraint + (f"@{REGISTERS[register.color]}" if self.located else ""))
        return sorted(texts) if isinstance(instruction, RegisterUseDef) else texts

    def edit(self, instruction):
        """Step 6: spill code is no part of the program. It becomes edits, which name only locations."""
        places, slot = (
            [REGISTERS[each.color] for each, _ in operands_of(instruction)],
            self.recorder.spill_code[instruction],
        )
        match mnemonic(instruction), places:
            case "lw", [target]:
                return f"    reload {target} <- slot{slot}"
            case "sw", [source]:
                return f"    spill slot{slot} <- {source}"
            case "mv", [target, source]:
                return f"    copy {target} <- {source}" if target != source else ""
        raise CompilerError(f"the adapter knows no spill code with `{mnemonic(instruction)}`")


def record(source):
    """The functions of an open C file, before and after allocation, each as the text of a `.ra` file."""
    module = api.c_to_ir(source, ARCH)
    api.optimize(module, level=2)
    generator = CodeGenerator(ARCH)
    generator.register_allocator = recorder = Recorder(generator.instruction_selector)
    generator.generate(module, DummyOutputStream(), DummyReportGenerator())
    return "\n".join(recorder.before), "\n".join(recorder.after)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write ppci's input and allocation for `ra-opt check`.")
    for argument in "source", "before", "after":
        parser.add_argument(argument, type=Path)
    paths = parser.parse_args()
    try:
        with paths.source.open(encoding="utf-8-sig") as file:
            texts = record(file)
    except (CompilerError, OSError) as error:
        parser.exit(2, f"{paths.source}: {getattr(error, 'msg', error)}\n")
    paths.before.write_text(texts[0], encoding="utf-8")
    paths.after.write_text(texts[1], encoding="utf-8")
