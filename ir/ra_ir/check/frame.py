"""Whether a function's frame is well formed. The bounds rely on each path passing through it at most once."""

from ra_ir import limits
from ra_ir.function import Frame, Function, SavePoint


def frame_fault(function: Function, frame: Frame) -> str | None:
    machine = function.machine
    if not all(0 <= each <= limits.PRICE for each in (frame.price, frame.length, frame.adjustment)):
        return f"a frame's price, length and adjustment must be from 0 to {limits.PRICE}"
    if len(frame.save_points) > limits.SAVE_POINTS:
        return f"a frame may have at most {limits.SAVE_POINTS} save points"
    if unknown := frame.paired - {bank.name for bank in machine.banks}:
        return f"there is no bank {min(unknown)} whose registers could be saved in pairs"
    singly = {bank.name for bank in machine.banks if bank.spillable} - frame.paired
    if frame.aligning is not None and not (frame.aligning in singly and frame.needed):
        return "only a frame that is `needed` can be aligned, and only by a bank that is saved singly"
    if frame.scratch and not (machine.banks[0].name in frame.paired and frame.needed):
        return "only a frame that is `needed`, and saves its first bank in pairs, can save a scratch register"
    for unit in sorted(frame.saves):
        if unit not in function.unusable or not machine.bank_of[unit].spillable:
            return f"the frame saves {machine.spell((unit,))}, which must be reserved, in a bank with spills"
    return next(filter(None, (_save_point_fault(function, each) for each in frame.save_points)), None)


def _save_point_fault(function: Function, point: SavePoint) -> str | None:
    blocks = function.blocks
    if point.block not in point.blocks or not all(0 < each < len(blocks) for each in point.blocks):
        return "a save point's blocks must take in its own, and leave out the entry"
    name = f"the save point {blocks[point.block].name}"
    for number, block in enumerate(blocks):
        if number in point.blocks:
            continue
        if saved := function.always_written_in(number) & function.machine.callee_saved - function.unusable:
            return (
                f"{name} leaves out block {block.name}, which writes {function.machine.spell((min(saved),))}"
            )
        if any(edge.target in point.blocks and edge.target != point.block for edge in block.edges):
            return f"{name} can be bypassed: block {block.name} leads to another of its blocks"
    pending, reached = [point.block], set[int]()
    while pending:
        following = {edge.target for edge in blocks[pending.pop()].edges} - reached
        reached |= following
        pending += following
    return f"{name} is in a loop" if point.block in reached else None
