"""The text of a function's frame. A parenthesis follows each keyword, so both may still be opcodes."""

from collections.abc import Iterator

from ra_ir.formats import draft
from ra_ir.formats.syntax.attributes import one_of, parse_attribute, print_attributes
from ra_ir.formats.syntax.machine import print_list
from ra_ir.formats.syntax.tokens import Line

FRAME_DECLARATIONS = ("frame", "save-point")


def parse_frame(line: Line, function: draft.Function) -> None:
    frame = function.frame = function.frame or draft.Frame(line=line.number)

    def option() -> None:
        if line.take("saves"):
            frame.saves += line.enclosed(line.register)
        elif line.take("pairs"):
            frame.paired += line.enclosed(lambda: line.name("a bank"))
        elif line.take("aligning"):
            frame.aligning = line.name("a bank")
        elif not parse_attribute(line, frame, draft.FRAME_ATTRIBUTES):
            line.unexpected(one_of(*draft.FRAME_ATTRIBUTES, "aligning", "saves(...)", "pairs(...)"))

    if line.take("save-point"):
        blocks = line.enclosed(lambda: line.name("a block"))
        frame.save_points.append(draft.SavePoint(blocks, line=line.number))
    else:
        line.expect("frame")
        frame.line = line.number
        line.enclosed(option)


def print_frame(frame: draft.Frame) -> Iterator[str]:
    lists = {"saves": frame.saves, "pairs": frame.paired}
    options = print_attributes(frame, draft.FRAME_ATTRIBUTES)
    options += [f"aligning {print_list([frame.aligning])}"] if frame.aligning else []
    options += (f"{keyword}({print_list(names)})" for keyword, names in lists.items() if names)
    yield f"  frame({', '.join(options)})"
    yield from (f"  save-point({print_list(each.blocks)})" for each in frame.save_points)
