"""A MIR file: YAML documents, first the IR module and then one for each function.

Whatever allocation does not change is kept as text, so it goes back to LLVM exactly as it came.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ra_ir.errors import InputError
from ra_ir.llvm.mir.frame import STACK_ALIGNMENT, Frame
from ra_ir.llvm.mir.syntax import MirBlock, parse_body

LLVM_VERSION = 19
_NOT_COMPUTED = 0xFFFFFFFF
_CONVENTION = re.compile(r"\s(cc ?\d+|\w+cc|\w+_pcs|aarch64_sme_\w+)\s")


@dataclass(frozen=True)
class MirFunction:
    sections: dict[str, str]
    """The text of each top-level key, with the key."""
    lines: dict[str, int]
    values: Mapping[str, Any] = field(default_factory=dict)
    """Top-level keys that come as values, and not as text. Each scalar is a string."""

    @cached_property
    def name(self) -> str:
        return self.word("name")

    def word(self, key: str) -> str:
        word: str = self._load(key, str)
        return word

    def table(self, key: str) -> dict[str, Any]:
        table: dict[str, Any] = self._load(key, dict)
        return table

    def entries(self, key: str) -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = self._load(key, list)
        if not all(isinstance(each, dict) and str(each.get("id")).isdecimal() for each in entries):
            raise InputError(f"each entry of `{key}` needs an id", line=self.lines[key])
        return entries

    def number(self, entry: dict[str, Any], key: str, default: int = 0, signed: bool = False) -> int:
        text = str(entry.get(key, default))
        if not (text.removeprefix("-") if signed else text).isdecimal():
            raise InputError(f"`{key}` must be a number, not {text}", line=self.lines["name"])
        return int(text)

    def _load(self, key: str, kind: type) -> Any:
        if key not in self.sections:
            return kind(self.values.get(key, kind()))
        import yaml  # It takes a while to load, and the plugin has no need of it.

        try:
            found = yaml.load(self.sections[key], yaml.CBaseLoader)
        except yaml.YAMLError as error:
            cause = getattr(error, "problem", None) or "it is no YAML"
            raise InputError(f"cannot read `{key}`: {cause}", line=self.lines[key]) from None
        if not isinstance(found, dict) or not isinstance(value := found.get(key) or kind(), kind):
            raise InputError(f"`{key}` has the wrong form", line=self.lines[key])
        return value

    @cached_property
    def jump_tables(self) -> list[dict[str, Any]]:
        tables = self.table("jumpTable").get("entries") or []
        if not all(isinstance(each, dict) and isinstance(each.get("blocks"), list) for each in tables):
            raise InputError("each jump table needs a list of blocks", line=self.lines["jumpTable"])
        return list(tables)

    @property
    def callee_saved(self) -> tuple[str, ...] | None:
        key = "calleeSavedRegisters"
        return tuple(map(str, self._load(key, list))) if key in self.sections else None

    @property
    def unused_object_id(self) -> int:
        """The first id after those of all stack objects."""
        return max((int(each["id"]) for each in self.entries("stack")), default=-1) + 1

    def with_objects(self, objects: list[dict[str, Any]]) -> "MirFunction":
        stack = "stack:\n" + "".join(f"  - {flow(each)}\n" for each in objects)
        return replace(self, sections=self.sections | {"stack": stack})

    def blocks(self) -> list[MirBlock]:
        """The body, parsed afresh."""
        body = self.sections.get("body", "").partition("\n")[2]
        if not (blocks := parse_body(body, self.lines.get("body", 0) + 1)):
            raise InputError(f"function {self.name} has no body", line=self.lines["name"])
        return blocks

    def text(self) -> str:
        return "---\n" + _repaired("".join(self.sections.values())) + "...\n"


@dataclass(frozen=True)
class MirFile:
    module: str
    """The IR document, with its markers, or nothing."""
    functions: tuple[MirFunction, ...]

    @cached_property
    def triple(self) -> str | None:
        return find_triple(self.module)

    def text(self) -> str:
        return self.module + "".join(function.text() for function in self.functions)

    def frame(self, function: MirFunction, triple: str) -> Frame:
        is_x86 = triple.startswith(("x86_64", "amd64"))
        info, attributes = function.table("frameInfo"), self.heading(function)
        listed = re.search(r'"target-features"="([^"]*)"', attributes)
        # Of `+f` and `-f`, the later one holds.
        signs = {name: sign for sign, name in re.findall(r"([-+])([^,]+)", listed[1] if listed else "")}
        convention = _CONVENTION.search(attributes.partition("@")[0])
        abi = self._flags.get("target-abi")
        stack_alignment = 8 if abi == "lp64e" else STACK_ALIGNMENT
        if (asked := self._flags.get("override-stack-alignment", "")).isdecimal() and is_x86:
            stack_alignment = int(asked) or stack_alignment
        objects, number = function.entries("stack"), function.number
        return Frame(
            triple,
            frozenset(attributes.split()),
            features=frozenset(name for name, sign in signs.items() if sign == "+"),
            disabled_features=frozenset(name for name, sign in signs.items() if sign == "-"),
            convention=convention[1].replace(" ", "") if convention else "ccc",
            abi=abi,
            callee_saved=function.callee_saved,
            stack_alignment=stack_alignment,
            alignment=max([number(info, "maxAlignment"), *(number(each, "alignment") for each in objects)]),
            has_calls=info.get("hasCalls") == "true",
            has_variable_size=any(each.get("type") == "variable-sized" for each in objects),
            has_opaque_adjustment=info.get("hasOpaqueSPAdjustment") == "true"
            or "true" in (function.word("callsEHReturn"), function.word("callsUnwindInit")),
            calls_eh_return=function.word("callsEHReturn") == "true",
            is_address_taken=info.get("isFrameAddressTaken") == "true",
            call_frame_size=number(info, "maxCallFrameSize", _NOT_COMPUTED),
            local_size=number(info, "localFrameSize"),
        )

    def heading(self, function: MirFunction) -> str:
        """The IR's `define` line, without the name and with the attributes spelt out. May be empty."""
        return self._headings.get(function.name, "")

    @cached_property
    def _flags(self) -> dict[str, str]:
        """The IR's module flags whose value is a word or a number."""
        pattern = r'!\{\s*i32\s+\d+\s*,\s*!"([-\w]+)"\s*,\s*(?:!"|i32\s+)(\w+)"?\s*\}'
        return dict(re.findall(pattern, self.module))

    @cached_property
    def _headings(self) -> dict[str, str]:
        groups = dict(re.findall(r"^\s*attributes #(\d+) = \{(.*)\}", self.module, re.M))
        found = {}
        for start, name, rest in re.findall(
            r'^\s*(define [^@\n]*)@("[^"]*"|[^(\s]+)\((.*)', self.module, re.M
        ):
            escaped = name.strip('"').encode()
            name = re.sub(rb"\\([0-9A-F]{2})", lambda match: bytes.fromhex(match[1].decode()), escaped)
            words = " ".join(groups.get(number, "") for number in re.findall(r" #(\d+)", rest))
            found[name.decode(errors="replace")] = f"{start}@( {rest} {words}"
        return found


def flow(value: Any) -> str:
    """YAML on one line."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key}: {flow(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list):
        return "[ " + ", ".join(map(flow, value)) + " ]"
    return str(value) if re.fullmatch(r"[-\w]+", str(value)) else json.dumps(value, ensure_ascii=False)


def find_triple(module: str) -> str | None:
    match = re.search(r'^\s*target\s+triple\s*=\s*"([^"]+)"', module, re.M)
    return match[1] if match else None


def parse_file(text: str) -> MirFile:
    module, functions, line = "", [], 1
    preamble, *documents = re.split(r"^(?=---(?:\s|$))", text, flags=re.M)
    if not documents or re.search(r"^\s*[^#\s]", preamble, re.M):
        raise InputError("this is no MIR: expected `---`, which starts a document", line=1)
    line += preamble.count("\n")
    for document in documents:
        content = re.split(r"^\.\.\.\s*$", document, maxsplit=1, flags=re.M)[0].rstrip() + "\n"
        if re.match(r"---\s+\|", content):
            module = content + "...\n"
        else:
            functions.append(_parse_function(content, line))
        line += document.count("\n")
    seen = set()
    for function in functions:
        if function.name in seen:
            raise InputError(f"function {function.name} is defined twice", line=function.lines["name"])
        seen.add(function.name)
    return MirFile(module, tuple(functions))


def _parse_function(document: str, line: int) -> MirFunction:
    start, *pieces = re.split(r"""^(?=['"]?\w+['"]?[ \t]*:)""", document, flags=re.M)
    sections, lines, at = {}, {}, line + start.count("\n")
    for piece in pieces:
        key = piece.partition(":")[0].strip("'\" \t")
        if key in sections:
            raise InputError(f"`{key}` is given twice", line=at)
        sections[key], lines[key] = piece, at
        at += piece.count("\n")
    if "name" not in sections:
        raise InputError("a function needs a `name`", line=line)
    frame = sections.get("frameInfo", "")
    # MIR carries no version, but each release prints a few keys that the one before it did not.
    if "noPhis" in sections or ("restorePoint" in frame and "isCalleeSavedInfoValid" not in frame):
        which = "a later" if "noPhis" in sections else "an earlier"
        raise InputError(
            f"this MIR is from {which} version of LLVM; only LLVM {LLVM_VERSION} is read", line=line
        )
    return MirFunction(sections, lines)


def _repaired(text: str) -> str:
    """Repair the three things that llc prints but cannot read back."""

    def zeros(match: re.Match[str]) -> str:
        zero = f"{match[3]} {'0' if match[3].startswith('i') else '0.0'}"
        return f"{match[1]}<{', '.join([zero] * int(match[2]))}>'"

    text = re.sub(r"(value: +'<(\d+) x (\w+)> )zeroinitializer'", zeros, text)
    text = re.sub(r" /\*[^*\n]*\*/ ::", " ::", text)
    return re.sub(r"(load|store) \(<vscale x \d+ x \w+>\)", r"\1 unknown-size", text)
