"""What the text form means, and what it says of mistakes."""

import pytest

from ra_ir.check.checker import check
from ra_ir.errors import InputError
from ra_ir.formats.machines import load_machine
from ra_ir.formats.text import read_text, write_text
from ra_ir.function import ONCE, UNDEFINED
from ra_ir.machine import STACK, WHOLE


def stored(body, header="%a:r0, %b:r1", **options):
    """A function on ARM32 whose body starts on line 3."""
    return read_text(f"machine arm32\nfunction f({header}) {{\n{body}\n}}", "f.ra", **options)[0]


def classes(body, header="%a:r0, %b:r1"):
    instructions = [each for block in stored(body, header).function.blocks for each in block.instructions]
    return [[operand.cls.name for operand in each.operands] for each in instructions[1:]]


def frequencies(body):
    blocks = stored(body).function.blocks
    return {each.name: [one.frequency / ONCE for one in (each, *each.edges)] for each in blocks}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%x = op %a\nret %x", [["core", "core"], ["core"]]),
        ("%x:low = op\nret %x, %x:core", [["low"], ["low", "core"]]),
        ("%x:d1 = op\nret %x, %x[1]", [["s2..s3"], ["dpr", "vfp"]]),
        ("%x = op\nret %x:q0", [["qpr"], ["s0..s3"]]),
        ("%x:dpr = op\n%y(tied %x) = op %x\nret {%x, %y}", [["dpr"], ["dpr", "dpr"], ["qpr"]]),
        ("{%x, %y}:dpr = op\nret %y", [["dpr"], ["vfp"]]),
        ("%x:low*3 = op\nret %x[1..2]", [["low*3"], ["pair"]]),
        ("%x:dpr = op\njump -> next(%x)\nnext(%y):\nret %y", [["dpr"], [], ["dpr"]]),
    ],
)
def test_classes_are_inferred(body, expected):
    assert classes(body) == expected


@pytest.mark.parametrize(
    ("body", "bits"),
    [("%x:fpr32 = op\n%x:fpr128 = op\nret %x", 128), ("%t:qq = op\n%u = copy %t\nret %u", WHOLE)],
)
def test_inference_loses_no_bits(body, bits):
    function = stored(body, "", machine=load_machine("aarch64")).function
    [used] = function.blocks[0].instructions[-1].operands
    assert (used.cls.bits, function.value_of[used.lanes[0]].bits) == (bits, 128)


def test_a_def_needs_no_class_to_give_its_bits():
    [stored] = read_text("machine arm32\nfunction f() {\n%x(bits 8) = load\nret %x\n}")
    assert stored.function.values[0].bits == 8


def test_a_run_of_a_class_stays_inside_it():
    operand = stored("%x:low*3 = op\nret").function.blocks[0].instructions[1].operands[0]
    assert operand.cls.starts == (0, 1, 2, 3, 4, 5)


NEST = """
      jump -> outer
    outer{}:
      jump -> inner
    inner:
      br -> inner, latch
    latch:
      br -> outer, exit
    exit:
      ret"""


def test_frequencies_follow_loop_depth():
    expected = {"entry": [1, 1], "outer": [10, 10], "inner": [100, 90, 10], "latch": [10, 9, 1], "exit": [1]}
    assert frequencies(NEST.format("")) == expected


def test_a_given_frequency_carries_to_the_blocks_below_it():
    found = frequencies(NEST.format(" freq 3"))
    assert [found[name][0] for name in ("inner", "latch", "exit")] == [30, 3, 1]


def test_frequencies_follow_from_edges():
    found = frequencies("br -> rare freq 0.01, join\nrare:\njump -> join\njoin:\nret")
    assert found == {"entry": [1, 0.01, 0.99], "rare": [0.01, 0.01], "join": [1]}


def test_copies_are_looked_through_but_counted():
    function = stored("%c = copy %a\n%d = copy {%c, %b}\n%u = copy _\nret %d[0], %d[1], %u").function
    assert [each.lanes for each in function.blocks[0].instructions[1].operands] == [(0,), (1,), (UNDEFINED,)]
    assert ([value.name for value in function.values], function.size) == (["a", "b"], 4)


@pytest.mark.parametrize("body", ["%c:spr = copy %a\nret %c", '%c = "copy" %a\nret %c'])
def test_a_copy_between_banks_or_in_quotes_is_an_instruction(body):
    assert stored(body).function.blocks[0].instructions[1].opcode == "copy"


def test_a_copy_with_locations_is_an_edit():
    body = """
        %x:core*3@r2..r4 = op
        %y@r3..r5 = copy %x@r2..r4
        %s@slot0 = copy %a@r0
        %t@r1 = copy %b@r1
        ret %y@r3..r5, %s@slot0(stack), %t@r1"""
    found = stored(body)
    moves = [(*edit.target, *edit.source) for edit in found.allocation.edits()]
    assert moves == [(5, 4), (4, 3), (3, 2), (STACK, 0)]
    check(found.function, found.allocation)


def test_the_machine_and_the_stack_can_be_overridden():
    text = "machine absent.machine\nfunction f(%a) {\nret %a\n}"
    machine = read_text(text, machine=load_machine("riscv64"), stack_slots=3)[0].function.machine
    assert (machine.name, machine.stack_slots) == ("riscv64", 3)


def test_a_machine_file_is_found_beside_the_function(tmp_path):
    (tmp_path / "my cpu.machine").write_text("machine mine {\nbank g = a, b\n}")
    text = 'machine "my cpu.machine"\nfunction f() {\nret\n}'
    assert read_text(text, str(tmp_path / "f.ra"))[0].function.machine.unit_names == ("a", "b")


def test_layout_and_letter_case_change_nothing(examples):
    text = (examples / "arm32_dot.ra").read_text()
    typed = text.replace("  ", "\t").replace("\n", " \r\n\r\n").replace("ra 1", "")
    for word in ("r0", "d0", "arm32", "dpr", "function", "freq", "tied", "copy", "caller-saved"):
        typed = typed.replace(word, word.upper())
    assert read_text(typed) == read_text(text)


@pytest.mark.parametrize(
    "name", ["<script>", "=1+1", "", "a b\n#", '"', "_", "def", "const", "->", "é", "\\"]
)
def test_any_name_can_be_written(name):
    quoted = '"' + name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
    text = "machine arm32\nfunction N(%N) {\njump -> N\nN:\nN %N, N\n}".replace("N", quoted)
    function = read_text(write_text(read_text(text)))[0].function
    block = function.blocks[1]
    found = function.name, function.values[0].name, block.name, block.instructions[0].opcode
    assert {*found, *block.instructions[0].attributes} == {name}


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        ("ret %c", 3, "%c is used but never defined"),
        ("ret %a:r16", 3, "has no class, bank or register r16"),
        ("ret %a:s0", 3, "%a is in bank core, but s0 is not"),
        ("ret %a:pair", 3, "%a fills 1 units, but pair takes 2"),
        ("ret %a[1]", 3, "%a has lanes 0..0"),
        ("ret %a late", 3, "flags go in parentheses"),
        ("ret %a(lat)", 3, "expected early, late"),
        ("ret clobber(r0)", 3, "expected clobbers"),
        ("%c(tied %b) = op %a\nret", 3, "%b is no use of `op`"),
        ("op %a, %a apart(%a, 0)\nret", 3, "more than one operand"),
        ("%c, %c = op\nret", 3, "defines the same value twice"),
        ("op\n%c = copy %a", 4, "must end with a terminator"),
        ("%c:r0 = copy %b\nret %c", 3, "the end of a copy cannot be fixed in r0"),
        ("value %c:r0\nret", 3, "a value cannot be fixed in r0"),
        ("jump -> b(%a)\nb(%x:r0):\nret", 4, "a block parameter cannot be fixed in r0"),
        ("jump -> there", 3, "no block named there"),
        ("top:\njump -> top", 4, "put a `jump` before it"),
        ("ret\nnext:\nret", 4, "no path of edges"),
        ("jump -> b\nb:\njump -> b\nb:\nret", 6, "two blocks named b"),
        ("jump -> b\nb(%x):\nret", 3, "takes 1 arguments, but gets 0"),
        ("jump -> b\nret\nb:\nret", 4, "a label must come next"),
        ("jump -> b\nb freq nan:\nret", 4, "a frequency must be from 0"),
        ("jump -> b\nb freq 1e10:\nret", 4, "a frequency must be from 0"),
        ("br -> b, c\nb:\n%x = op\n%x = op\njump -> c\nc:\nret %x", 9, "%x is not defined on every path"),
        ("%c = copy %d\n%d = op\nret %c", 3, "%d is not defined on every path"),
        ("const %k = li 1\n%k = op\nret", 4, "%k is a constant"),
        ("%c@r2 = op %a\nret", 3, "operand 1 of `op` has no location"),
        ("remat r2 <- %a\nret", 3, "%a is no constant"),
        ("ret\ncopy r1 <- r0", 4, "an edit comes before an instruction"),
        ("ret %a@r3..s0", 3, "no run of units in one bank"),
        ("ret %a@slot999999999", 3, "past the limit"),
        ('ret "\\q"', 3, "not a well-formed string"),
        ('ret "open', 3, "not a well-formed string"),
        ("ret\nfunction g() {", 4, "is not closed"),
        ("ret\n}\nfunction f() {\nret", 5, "there are two functions named f"),
    ],
)
def test_a_mistake_has_its_line_and_cause(body, line, cause):
    with pytest.raises(InputError) as caught:
        stored(body)
    assert (caught.value.file, caught.value.line) == ("f.ra", line)
    assert cause in caught.value.cause


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "f.ra: there is no function"),
        ("ra 3\n???", "f.ra:1: this is version 3"),
        ("machine arm32\nfunction f() {\n" + "nop\n" * 4, "f.ra:6: 4 instructions in a function is past"),
        ("function f() {\nret\n}", "f.ra:1: no machine is given"),
        (
            "machine z80\nfunction f() {\nret\n}",
            "f.ra:1: machine z80 is no file, and none of those shipped: aarch64, arm32",
        ),
        ("machine arm32\nfunction f() {\nret", "f.ra:2: the `{` on this line is never closed"),
    ],
)
def test_a_mistake_in_the_outline(text, message, monkeypatch):
    monkeypatch.setattr("ra_ir.limits.INSTRUCTIONS", 3)
    with pytest.raises(InputError) as caught:
        read_text(text, "f.ra")
    assert str(caught.value).startswith(message)
