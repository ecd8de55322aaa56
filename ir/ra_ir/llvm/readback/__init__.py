"""From allocated MIR, anyone's, to an `Allocation` of the function that was read before allocation.

Nothing is repaired: registers are taken as they stand, and the checker judges them. What an `Allocation`
has no word for, such as the size of a slot or a `killed` flag, is judged here.
"""

from collections.abc import Sequence

from ra_ir.allocation import Allocation
from ra_ir.check.checker import check
from ra_ir.check.rules import check_rules
from ra_ir.llvm.mir.document import MirFunction
from ra_ir.llvm.read.control import Control
from ra_ir.llvm.read.reader import LiftedFunction
from ra_ir.llvm.readback.clobbers import without_clobbers
from ra_ir.llvm.readback.operands import check_operands
from ra_ir.llvm.readback.pairing import Pairing
from ra_ir.llvm.readback.scratch import with_scratch_registers
from ra_ir.llvm.readback.stack import check_stack, with_our_objects
from ra_ir.llvm.readback.wide_loads import check_wide_loads


def read_allocation(
    lifted: LiftedFunction,
    allocated: MirFunction,
    checked: bool = False,
    provenance: Sequence[tuple[str, bool]] = (),
) -> Allocation:
    """Raise `Unsupported` for MIR that is no allocation of the input, and `IllegalAllocation` for a fault.

    With `checked`, that is also raised for all that the checker finds, whose data flow is run here anyway.
    Where ra-opt wrote the code, `provenance` has each opcode, and whether it stands for one of the input.
    """
    theirs = Control(with_our_objects(lifted.mir, allocated), lifted.registers.facts, lifted.control.exits)
    found = without_clobbers(lifted.function, Pairing(lifted, allocated, theirs, provenance).run(), checked)
    if lifted.registers.own.frame:  # Text may have been written by hand.
        check_operands(lifted.registers, allocated, theirs)
    check_stack(lifted, allocated, theirs, found)
    allocation = with_scratch_registers(lifted, found)
    check_wide_loads(lifted, allocation)
    if checked:
        (check_rules if allocation is found else check)(lifted.function, allocation)
    return allocation
