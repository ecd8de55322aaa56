"""An allocated function as the text of MIR, for llc to go on from."""

import re
from dataclasses import replace

from ra_ir.allocation import Allocation
from ra_ir.llvm.mir.document import MirFunction, flow
from ra_ir.llvm.mir.syntax import format_body
from ra_ir.llvm.read.reader import LiftedFunction
from ra_ir.llvm.write.writer import Writer


def write_function(lifted: LiftedFunction, allocation: Allocation) -> MirFunction:
    writer, mir = Writer(lifted, allocation), lifted.mir
    blocks, tables = writer.run()
    if slots := [
        {"id": number, "type": "spill-slot", "size": size, "alignment": alignment}
        for number, size, alignment in writer.slots()
    ]:
        mir = mir.with_objects(mir.entries("stack") + slots)
    sections = dict(mir.sections)
    del sections["body"]
    sections["registers"] = "registers:       []\n"
    sections["tracksRegLiveness"] = "tracksRegLiveness: true\n"
    sections["callSites"] = "callSites:       []\n"  # Debug information, by positions that have moved.
    if "liveins" in sections:
        sections["liveins"] = re.sub(r"virtual-reg:\s*['\"]%\w+['\"]", "virtual-reg: ''", sections["liveins"])
    if tables != mir.jump_tables:
        sections["jumpTable"] = f"jumpTable: {flow(mir.table('jumpTable') | {'entries': tables})}\n"
    return replace(mir, sections=sections | {"body": f"body:             |\n{format_body(blocks)}"})
