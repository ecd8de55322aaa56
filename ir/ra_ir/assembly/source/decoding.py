"""What each instruction reads and writes, by LLVM's assembler and its tables.

Each symbolic register of a statement is replaced by a *probe*: a real register that nothing else in the
statement names. `llvm-mc --show-inst` then gives the opcode and its operands, among which the probes are
found again. `ra_ir.llvm.generate` writes the tables.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from ra_ir.assembly.dialects.base import Control, Dialect, Motion, Token
from ra_ir.assembly.source.assembler import Assembler
from ra_ir.assembly.source.statements import Change, Kind, Statement, changed
from ra_ir.errors import InputError
from ra_ir.llvm.target.facts import DATA
from ra_ir.machine import Unit

Variable = str | Unit
"""A name, or a register that is named outright."""

_MARK = "ra_opt_statement_"
_CASELESS = re.compile(r"(?i)\.(req|unreq|\w+_syntax)\b")
_OPERAND = re.compile(r"<MCOperand (\w+):(\w*)")


class Need(Enum):
    """How much a use needs its variable to have been written."""

    STRICT = auto()
    TOLERANT = auto()
    """It is read if it was written, as by a `push` that only aligns the stack."""
    WEAK = auto()
    """Likewise, but no sign that the caller's value is wanted: an argument, or the rest of a merge."""


@dataclass(frozen=True)
class Role:
    """An operand of an instruction, before SSA form."""

    is_def: bool
    variables: tuple[Variable, ...]
    bits: int
    starts: tuple[Unit, ...]
    tokens: tuple[tuple[int, ...], ...] = ()
    """For each of its names, the tokens of the statement that stand for it."""
    early: bool = False
    tied: bool = False
    """For a def: whether the use with the same variables and tokens has the same location."""
    merges: bool = False
    """For a def: whether it keeps all but its `bits`, or all of them if `bits` is 0."""
    need: Need = Need.STRICT


def fixed(is_def: bool, unit: Unit, bits: int, need: Need = Need.STRICT) -> Role:
    return Role(is_def, (unit,), bits, (unit,), need=need)


class _Opcode(NamedTuple):
    defs: int
    early: list[int]
    implicit_defs: list[str]
    implicit_uses: list[str]
    is_control: bool
    has_side_effects: bool


class _Parsed(NamedTuple):
    opcode: str
    text: str
    operands: list[tuple[str, str]]


@dataclass(eq=False)
class Decoded:
    statement: Statement
    tokens: list[Token]
    probes: dict[Unit, int]
    """The token that each probe stands for."""
    parts: list[_Parsed] = field(default_factory=list)
    """Several if the assembler expands it, as it does `li`."""
    text: str = ""
    """Canonical, with the probes."""
    control: Control | None = None
    motion: Motion = field(default_factory=Motion)
    reads_flags: bool = False

    def variable(self, unit: Unit) -> Variable:
        """What a register of the canonical text stands for."""
        return (self.tokens[self.probes[unit]].name or "") if unit in self.probes else unit

    @property
    def target(self) -> str:
        """Where a direct call, jump or branch goes."""
        return re.sub(r"(?i)@plt$", "", self.text.split()[-1])


@cache
def _tables(target: str) -> tuple[list[str], dict[str, _Opcode]]:
    data = json.loads((DATA / f"{target}.mc.json").read_text(encoding="utf-8"))
    groups = ((_Opcode(*facts), names) for *facts, names in data["opcodes"])
    return data["registers"].split(" "), {name: facts for facts, names in groups for name in names.split()}


def fill(statement: str, tokens: Sequence[Token], units: Mapping[int, Unit], dialect: Dialect) -> str:
    """The text with a register in place of each of some tokens."""
    spelt = (Change(*tokens[at][:2], dialect.spell(unit, tokens[at].view)) for at, unit in units.items())
    return changed(statement, spelt)


def decode(
    assembler: Assembler, statements: Iterable[Statement], texts: Mapping[Statement, str]
) -> dict[Statement, Decoded]:
    """Decode each statement that `texts` has, as that text. The others give constants and the syntax."""
    dialect, aliases = assembler.dialect, dict[str, str]()
    script: list[tuple[str, Statement]] = []
    found: list[Decoded] = []
    for each in statements:
        if each in texts:
            tokens = dialect.tokens(texts[each], each.intel, aliases)
            probes = _probes(dialect, each, tokens)
            text = fill(texts[each], tokens, {at: unit for unit, at in probes.items()}, dialect)
            script.append((f"{_MARK}{len(found)}: {dialect.probe_text(text)}", each))
            found.append(Decoded(each, tokens, probes))
        elif each.kind is Kind.ASSIGNMENT or each.word in (".intel_syntax", ".att_syntax"):
            script.append((each.text.lower() if _CASELESS.search(each.text) else each.text, each))
            _note_alias(dialect, each, aliases)
    output = assembler.run(script, "--show-inst", "--output-asm-variant=0") if found else ""
    for decoded, shown in zip(found, re.split(rf"(?m)^{_MARK}\d+:", output)[1:]):
        pieces = re.split(
            rf"(?m)^\t(.*?)(?:\s*{dialect.comment} .*\n)*?\s*{dialect.comment} <MCInst #\d+ ", shown
        )
        for text, rest in zip(pieces[1::2], pieces[2::2]):
            opcode = re.split(r"\W", rest, maxsplit=1)[0]
            decoded.parts.append(_Parsed(opcode, " ".join(text.split()), _OPERAND.findall(rest)))
        decoded.text = re.sub(r"(\.Ltmp|\.Lpcrel_hi)\d+", r"\1", "; ".join(at.text for at in decoded.parts))
        if len(decoded.parts) == 1:
            decoded.control, decoded.motion = dialect.control(decoded.text), dialect.motion(decoded.text)
    return {each.statement: each for each in found}


def _note_alias(dialect: Dialect, statement: Statement, aliases: dict[str, str]) -> None:
    words = re.findall(r"[\w.$]+", statement.text.lower())
    words = [each for each in words if each not in (".set", ".equ", ".equiv", ".req")]
    if statement.word == ".unreq":
        aliases.pop(words[-1], None)
    elif len(words) == 2 and (".req" in statement.text.lower() or "%" in statement.text or statement.intel):
        register = aliases.get(words[1], words[1])
        aliases.update({words[0]: register} if register in dialect.registers else {})


def _probes(dialect: Dialect, statement: Statement, tokens: Sequence[Token]) -> dict[Unit, int]:
    named = [at for at, each in enumerate(tokens) if each.name]
    for at in named:
        if tokens[at].view not in dialect.views:
            raise statement.fault(f"{statement.text[tokens[at].start : tokens[at].end]} is no register")
    if named and re.search(r"\{[^}]*>[^}]*-", statement.text):
        raise statement.fault("a range of registers cannot have names: list each register")
    probes = dict(_pinned(dialect, statement, tokens))
    taken = {*probes, *(each.unit for each in tokens)}
    named = [at for at in named if at not in probes.values()]
    for bank in dict.fromkeys(dialect.bank(tokens[at].view) for at in named):
        wanted = [at for at in named if dialect.bank(tokens[at].view) is bank]
        lists = (each[: len(wanted)] for each in dialect.probes(bank, tokens) if len(each) >= len(wanted))
        if (units := next((each for each in lists if taken.isdisjoint(each)), None)) is None:
            raise statement.fault(f"{statement.quoted()} has more registers than any instruction")
        probes.update(zip(units, wanted))
    return probes


def _pinned(dialect: Dialect, statement: Statement, tokens: Sequence[Token]) -> Iterator[tuple[Unit, int]]:
    """A list that names one register outright leaves no choice for the others, nor do some mnemonics."""
    for unit, at in dialect.demanded(statement.text, tokens, statement.intel).items():
        if tokens[at].name:
            if unit in (each.unit for each in tokens):
                raise statement.refusal(
                    f"{statement.quoted()} needs {tokens[at].name} in a register that it names"
                )
            yield unit, at
    for braces in re.finditer(r"\{[^}]*,[^}]*\}", statement.text):
        listed = [(at, each) for at, each in enumerate(tokens) if braces.start() < each.start < braces.end()]
        first, known = next(((at, each.unit) for at, each in listed if each.unit is not None), (0, None))
        for at, token in listed:
            if token.name and known is not None:
                unit = dialect.bank(token.view).add(known, at - first)
                if unit not in dialect.bank(token.view).units or unit in (each.unit for each in tokens):
                    raise statement.refusal(
                        f"{statement.quoted()} needs {token.name} in a register that it names"
                    )
                yield unit, at


def is_unknown_control(dialect: Dialect, decoded: Decoded) -> bool:
    opcodes = _tables(dialect.name)[1]
    transfers = any(each.opcode in opcodes and opcodes[each.opcode].is_control for each in decoded.parts)
    return transfers and not (decoded.control or re.fullmatch(dialect.system_call, decoded.text))


def roles_of(assembler: Assembler, decoded: Decoded) -> list[Role]:
    """Its defs and then its uses. Raises `Unsupported` where the tables do not tell them."""
    dialect, statement = assembler.dialect, decoded.statement
    roles: dict[tuple[object, ...], Role] = {}
    if not decoded.parts:
        raise statement.refusal(f"{statement.quoted()} is no instruction")
    for part in decoded.parts:
        written = {key for key in roles if key[0]}
        for role in _part_roles(assembler, decoded, part):
            key = role.is_def, role.variables, role.tokens
            if not role.is_def and (True, *key[1:]) in written:
                continue
            if not role.is_def:  # What an earlier part has written must not be where this is read.
                roles.update((each, replace(roles[each], early=True)) for each in written)
            roles[key] = _joined(roles[key], role) if key in roles else role
    for unit in dialect.unlisted(decoded.text):
        roles.update(((is_def, (unit,), ()), fixed(is_def, unit, 64)) for is_def in (True, False))
    placed = {at for role in roles.values() for each in role.tokens for at in each}
    if missing := [decoded.tokens[at].name for at in decoded.probes.values() if at not in placed]:
        raise statement.fault(f"{missing[0]} cannot be symbolic in {statement.quoted()}")
    defs = [replace(each, tied=(False, *key[1:]) in roles) for key, each in roles.items() if each.is_def]
    uses = [each for each in roles.values() if not each.is_def]
    return _without_idiom(dialect, decoded, _one_def_each(decoded, defs), uses)


def _joined(one: Role, other: Role) -> Role:
    allowed = set(other.starts)
    return replace(
        one,
        bits=max(one.bits, other.bits),
        starts=tuple(each for each in one.starts if each in allowed),
        early=one.early or other.early,
        merges=one.merges and other.merges,
        need=min(one.need, other.need, key=lambda need: need.value),
    )


def _part_roles(assembler: Assembler, decoded: Decoded, part: _Parsed) -> Iterator[Role]:
    dialect, statement = assembler.dialect, decoded.statement
    numbers, opcodes = _tables(dialect.name)
    facts, classes = opcodes.get(part.opcode), dialect.facts.opcodes.get(part.opcode)
    is_special = decoded.control or re.fullmatch(dialect.system_call, part.text)
    if facts is None or classes is None or len(part.operands) != len(classes.classes):
        raise statement.refusal(f"the tables of LLVM 19 do not describe {statement.quoted()}")
    registers = [(at, name) for at, (kind, name) in enumerate(part.operands) if kind == "Reg" and name]
    if assembler.llvm.version != 19 and any(name.isdecimal() and name != "0" for _, name in registers):
        raise InputError(f"the assembler of {assembler.llvm} does not name its operands: use LLVM 19 or 22")
    is_opaque = facts.has_side_effects and not (part.operands or facts.implicit_defs or facts.implicit_uses)
    if not is_special and (
        re.fullmatch(dialect.refused, part.opcode)
        or (is_opaque and not re.fullmatch(dialect.harmless, part.opcode))
    ):
        raise statement.refusal(f"it is not known what {statement.quoted()} does to the registers")
    decoded.reads_flags |= "eflags" in facts.implicit_uses
    explicit = [(at, numbers[int(name)] if name.isdecimal() else name.lower()) for at, name in registers]
    implicit = [(-1, each) for each in facts.implicit_defs] + [(-2, each) for each in facts.implicit_uses]
    if part.opcode == "VZEROUPPER":
        implicit = []  # The tables have it write each register, but it keeps their low halves.
    demanded = dialect.demanded(statement.text, decoded.tokens, statement.intel)
    first_use = next((at for at, _ in explicit if at >= facts.defs > 0), None)
    for at, name in (*explicit, *implicit):
        is_def, role = at == -1 or 0 <= at < facts.defs, None
        if name in ("sp", "wsp") and dialect.stack_pointer < 0:
            role = fixed(is_def, dialect.stack_pointer, 64)
        elif register := dialect.facts.registers.get(f"${name}"):
            units, view = register
            bank = dialect.machine.bank_of[units[0]]
            if bank.name not in dialect.banks:
                continue
            # The tables may name the low half of an implicit operand for the whole.
            # RISC-V reads all of a register, if only to see that a narrow float is boxed.
            is_whole = at < 0 and view.bits == 32
            is_whole |= dialect.name == "riscv64" and not (is_def and bank.name == "fpr")
            bits = max(view.bits, 64) if is_whole else view.bits
            role = Role(is_def, units, bits, units[:1], early=at in facts.early)
            if is_def and re.fullmatch(dialect.merging, part.opcode):
                role = replace(role, merges=True, bits=0)
            elif is_def and dialect.name == "x86_64":
                is_legacy = bank.name == "vector" and not part.opcode.startswith("V")
                role = replace(role, merges=is_legacy or bits < 32, bits=0 if view.is_high else bits)
            elif at == first_use and re.fullmatch(dialect.inserting, part.opcode):
                is_destination = bank.name != "gpr" or at in classes.ties.values()
                role = replace(role, need=Need.WEAK if is_destination else Need.STRICT)
            if part.opcode.startswith("PUSH64r") and decoded.motion.transfer and not decoded.probes:
                role = replace(role, need=Need.TOLERANT)
            if at >= 0 and not decoded.probes.keys().isdisjoint(units):
                yield from _symbolic(dialect, decoded, role, classes.classes[at])
                continue
            if at == -2 and units[0] in demanded.keys() & decoded.probes:
                tokens = ((decoded.probes[units[0]],),)
                yield Role(False, (decoded.variable(units[0]),), view.bits, units[:1], tokens)
                continue
        elif name in ("noregister", "") or f"${name}" in dialect.facts.untracked:
            continue
        else:
            raise statement.refusal(
                f"{statement.quoted()} has {name}, which overlaps registers that it allocates"
            )
        for unit in role.variables:
            if isinstance(unit, int) and (at >= 0 or unit != dialect.stack_pointer):
                yield replace(role, variables=(unit,), starts=(unit,))


def _symbolic(dialect: Dialect, decoded: Decoded, role: Role, cls: str) -> Iterator[Role]:
    statement, units = decoded.statement, [each for each in role.variables if isinstance(each, int)]
    if not all(unit in decoded.probes for unit in units):
        for unit in units:
            pinned = ((decoded.probes[unit],),) if unit in decoded.probes else ()
            yield replace(role, variables=(decoded.variable(unit),), starts=(unit,), tokens=pinned)
        return
    allowed = dialect.facts.classes.get(cls)
    if allowed is None or units[0] not in allowed.start_set or allowed.width != len(units):
        raise statement.refusal(f"the tables do not say which registers {statement.quoted()} takes")
    tokens = tuple((decoded.probes[unit],) for unit in units)
    starts = dialect.narrowed(allowed.starts, decoded.tokens[tokens[0][0]].view, decoded.tokens)
    yield replace(role, variables=tuple(map(decoded.variable, units)), starts=starts, tokens=tokens)


def _one_def_each(decoded: Decoded, defs: list[Role]) -> list[Role]:
    written = [each for role in defs for each in role.variables]
    if len(set(written)) == len(written):
        return defs
    if decoded.parts[0].opcode.startswith("MULX"):  # With one destination, it gives the high half.
        return [replace(defs[0], tokens=(defs[0].tokens[0] + defs[1].tokens[0],))]
    twice = next(each for each in written if written.count(each) > 1)
    raise decoded.statement.fault(f"{decoded.statement.quoted()} writes {twice} twice")


def _without_idiom(dialect: Dialect, decoded: Decoded, defs: list[Role], uses: list[Role]) -> list[Role]:
    """`xor a, a` reads nothing, as long as both operands are one register."""
    part = decoded.parts[0]
    sources = [name for kind, name in part.operands[1:] if kind == "Reg"]
    is_plain = all(kind == "Reg" or value == "0" for kind, value in part.operands)
    if re.fullmatch(r"VPTERNLOG.Z\d*rri", part.opcode) and part.operands[-1][1] in ("0", "255"):
        return defs + [replace(each, need=Need.WEAK) for each in uses]  # All zeros, or all ones.
    if not (is_plain and len(defs) == 1 and len(sources) == 2 and re.fullmatch(dialect.idioms, part.opcode)):
        return defs + uses
    [result] = defs
    if len(uses) == 1 and not uses[0].tokens and sources[0] == sources[1]:
        return [replace(result, tied=False)]
    if len(uses) == 2 and uses[0].variables == uses[1].variables and result.tokens:
        tokens = sorted({at for role in (result, *uses) for at in role.tokens[0]})
        if len({decoded.tokens[at].view for at in tokens}) == 1:
            return [replace(result, tokens=(tuple(tokens),), tied=False)]
    return defs + uses
