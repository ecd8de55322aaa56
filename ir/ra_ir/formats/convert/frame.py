"""From a frame's draft to the frame, and back."""

from collections.abc import Sequence
from dataclasses import replace

from ra_ir.check.frame import frame_fault
from ra_ir.errors import InputError
from ra_ir.formats import draft
from ra_ir.formats.convert.names import Namespace
from ra_ir.formats.stored import located
from ra_ir.function import Frame, Function, SavePoint


def with_frame(function: Function, stated: draft.Frame, names: Namespace) -> Function:
    numbers = {block.name: number for number, block in enumerate(function.blocks)}

    def checked(frame: Frame) -> Frame:
        if fault := frame_fault(function, frame):
            raise InputError(fault)
        return frame

    def save_point(point: draft.SavePoint) -> SavePoint:
        with located(line=point.line):
            if unknown := [name for name in point.blocks if name not in numbers]:
                raise InputError(f"there is no block {unknown[0]}")
            if not point.blocks:
                raise InputError("a save point must name its block")
            made = SavePoint(numbers[point.blocks[0]], frozenset(numbers[name] for name in point.blocks))
            return checked(Frame(save_points=(made,))).save_points[0]

    with located(line=stated.line):
        saves, plain = names.units(stated.saves), draft.plain(stated, draft.FRAME_ATTRIBUTES)
        frame = checked(
            Frame(saves=saves, paired=frozenset(stated.paired), aligning=stated.aligning, **plain)
        )
    return replace(function, frame=replace(frame, save_points=tuple(map(save_point, stated.save_points))))


def describe_frame(frame: Frame, names: Namespace, block_names: Sequence[str]) -> draft.Frame:
    blocks = ((each.block, *sorted(each.blocks - {each.block})) for each in frame.save_points)
    return draft.Frame(
        saves=names.spell_list(sorted(frame.saves)),
        paired=sorted(frame.paired),
        aligning=frame.aligning,
        save_points=[draft.SavePoint([block_names[number] for number in each]) for each in blocks],
        **draft.plain(frame, draft.FRAME_ATTRIBUTES),
    )
