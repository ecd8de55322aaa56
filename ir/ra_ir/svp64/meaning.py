"""The meaning of a declared opcode, such as `RT = ~(RA & RB)`: one Python expression for each element.

The expression is data, so it travels in `.ra`, JSON and assembly files. Python only parses it; it is
evaluated here, and can do nothing but arithmetic.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from ra_ir.errors import InputError
from ra_ir.svp64.elements import BITS, ONES, Step, signed

SOURCES = ("RA", "RB", "RC", "CA", "IMM")
LONGEST = 200
"""Characters. With `FARTHEST_SHIFT`, this bounds the size of every intermediate result."""
FARTHEST_SHIFT = 4 * BITS

_START = re.compile(r"\s*RT\s*=(?!=)\s*")
_Term = Callable[[Mapping[str, int]], int]


def _shift_left(number: int, count: int) -> int:
    if count > FARTHEST_SHIFT:
        raise ValueError(f"a shift by more than {FARTHEST_SHIFT} bits")
    return number << count


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: _shift_left,
    ast.RShift: operator.rshift,
    ast.Invert: operator.invert,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[[int], int]] = {
    "signed": signed,
    "bit_count": int.bit_count,
    "bit_length": int.bit_length,
}


def is_meaning(attribute: str) -> bool:
    return _START.match(attribute) is not None


def read_meaning(text: str) -> tuple[set[str], Step]:
    """The sources that a meaning names, and its step. What is past the low word goes to RC or to CA."""
    start = _START.match(text)
    if start is None or len(text) > LONGEST or not text.isprintable():
        raise InputError(f"a meaning is one line of up to {LONGEST} characters, such as `RT = ~(RA & RB)`")
    try:
        tree = ast.parse(text[start.end() :], mode="eval").body
    except SyntaxError as error:
        raise InputError(f"`{text}` is no Python expression: {error.msg}") from None
    term = _term(tree)
    named = {each.id for each in ast.walk(tree) if isinstance(each, ast.Name)}.intersection(SOURCES)
    if "RA" not in named or {"RB", "IMM"} <= named or ("RC" in named and named != {"RA", "RB", "RC"}):
        raise InputError(
            f"`{text}` must read RA, RB and RC, or else RA with at most CA and one of RB and IMM"
        )

    def step(a: int, b: int, carry: int) -> tuple[int, int]:
        try:
            total = term({"RA": a, "RB": b, "IMM": b, "RC": carry, "CA": carry})
        except (ArithmeticError, ValueError) as error:
            raise InputError(f"`{text}` has no value for {a:#x} and {b:#x}: {error}") from None
        high = total >> BITS
        return total & ONES, high & ONES if "RC" in named else high & 1 if "CA" in named else carry

    return named, step


def _term(node: ast.expr) -> _Term:
    match node:
        case ast.Constant(int(number)):
            return lambda _: number
        case ast.Name(name) if name in SOURCES:
            return operator.itemgetter(name)
        case ast.UnaryOp(sign, a) if type(sign) in _OPERATORS:
            return _applied(_OPERATORS[type(sign)], a)
        case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in _OPERATORS:
            return _applied(_OPERATORS[type(sign)], a, b)
        case ast.Call(ast.Name(name), [a], []) if name in _FUNCTIONS:
            return _applied(_FUNCTIONS[name], a)
        case ast.IfExp():
            test, then, otherwise = map(_term, (node.test, node.body, node.orelse))
            return lambda sources: (then if test(sources) else otherwise)(sources)
    raise InputError(
        f"a meaning cannot have `{ast.unparse(node)}`. It is made of {', '.join(SOURCES)}, whole numbers, "
        f"their operators but `/` and `**`, `if` and `else`, and the functions {', '.join(_FUNCTIONS)}"
    )


def _applied(function: Callable[..., Any], *arguments: ast.expr) -> _Term:
    terms = [_term(each) for each in arguments]
    return lambda sources: int(function(*(term(sources) for term in terms)))
