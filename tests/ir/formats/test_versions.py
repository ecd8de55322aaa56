import json

import pytest

from ra_ir.builder import Def, FunctionBuilder, Use
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import IllegalAllocation, InputError
from ra_ir.formats.json_form import read_json, write_json
from ra_ir.formats.machines import load_machine, read_machine
from ra_ir.formats.matching import match_allocation
from ra_ir.formats.text import read_text, write_text
from ra_ir.svp64.simulator import run

MACHINE = "machine m {\nbank g = r0..r3\n}\n"
OVERLAPPING = """machine svp64
function k(%a:r4..r7, %b:r8..r11) {{
  %c@r5..r8:gpr*4 = {}
  ret %c:r5..r8
}}
"""
AND = OVERLAPPING.format("and %a@r4..r7, %b@r8..r11")
WIDE = "machine svp64\nfunction w() {\nconst %k = li64 0x123456789abcdef1\nremat r3 <- %k\nret %k:r3\n}\n"


def checked_cost(stored):
    check(stored.function, stored.allocation)
    return cost(Prices(stored.function), stored.allocation)


def versions_written(functions):
    text, document = write_text(functions), write_json(functions)
    assert read_text(text) == functions == read_json(document)
    return text.partition("\n")[0], json.loads(document)["version"]


@pytest.mark.parametrize("opcode", ["and", "or", "xor", "andc"])
def test_an_svp64_opcode_of_version_2_has_no_rules_in_version_1(opcode):
    text = OVERLAPPING.format(f"{opcode} %a@r4..r7, %b@r8..r11" + ', "RT = RA & ~RB"' * (opcode == "andc"))
    [old], [new] = read_text(text), read_text(f"ra 2\n{text}")
    assert read_text(f"ra 1\n{text}") == [old]
    assert checked_cost(old) == 0
    with pytest.raises(IllegalAllocation, match="must not overlap"):
        checked_cost(new)
    assert (versions_written([old]), versions_written([new])) == (("ra 1", 1), ("ra 2", 2))
    with pytest.raises(InputError, match=f"`{opcode}` lacks SVP64's rules.*`ra 2`"):
        run(old.function, [1, 2])
    with pytest.raises(InputError, match=r"overlap rules on svp64-strict.*`ra 2`"):
        read_text(text, machine=load_machine("svp64-strict"))


@pytest.mark.parametrize("instruction", ["and %a@r4..r7, 255", 'op %a@r4..r7, "RT = see the manual"'])
def test_version_1_may_use_those_words_in_its_own_way(instruction):
    text = OVERLAPPING.format(instruction)
    assert versions_written(read_text(text)) == ("ra 1", 1)
    with pytest.raises(InputError):
        read_text(f"ra 2\n{text}")


def test_li64_is_priced_by_its_length_only_in_version_2():
    assert [checked_cost(*read_text(version + WIDE)) for version in ("", "ra 2\n")] == [1000, 5000]


def test_functions_of_both_versions_share_a_file():
    functions = read_text(f"ra 2\n{WIDE}ra 1\n{AND}ra 2\n{WIDE.replace('w()', 'v()')}")
    assert [checked_cost(each) for each in functions] == [5000, 0, 5000]
    assert versions_written(functions) == ("ra 2", 2)


def test_the_builder_is_of_version_1_by_default():
    def rules(**version):
        builder = FunctionBuilder("k", "svp64", [Def("a", "r4..r5")], **version)
        builder.add("xor", [Def("c", "gpr*2")], ["a", "a"]).add("ret", uses=[Use("c", "r4..r5")])
        return builder.build().blocks[0].instructions[1].apart

    assert rules(version=2) and not rules()


@pytest.mark.parametrize(
    "body",
    [
        "frame(price 2)\nret",
        "jump -> b\nb removable:\njump -> c\nc:\nret",
        "%c(tied %a) = add %a, %b commutes(%a, %b)\nret",
        "%c(tied %a) = add %a, %b untied(1)\nret",
        "ret %a:slot0",
        "%c = call -> b\nb:\nret %c",
        "swap r0 <- r1\nret",
    ],
)
def test_syntax_of_version_2_is_read_in_both_and_written_as_2(body):
    text = f"{MACHINE}function f(%a:r0, %b:r1) {{\n{body}\n}}"
    assert read_text(text) == read_text(f"ra 2\n{text}")
    assert versions_written(read_text(text)) == ("ra 2", 2)


def test_a_machine_needs_version_2_only_for_a_swap():
    text, swapping = "function f() {\nret\n}", MACHINE.replace("r3", "r3 moves(copy 1, swap 3)")
    assert versions_written(read_text(f"ra 2\n{MACHINE}{text}")) == ("ra 1", 1)
    assert versions_written(read_text(text, machine=read_machine(f"ra 2\n{swapping}"))) == ("ra 2", 2)


@pytest.mark.parametrize("word", ["frame", "save-point", "swap", "removable", "commutes", "untied", "slot"])
def test_the_keywords_of_version_2_are_still_names(word):
    body = f"{word}\n%b = {word} %a:{word}, {word} clobbers(r2)\njump -> {word}(%b)\n{word}(%c):\nret %c"
    machine = MACHINE.replace("}", f"class {word} = r0, r1\n}}")
    assert versions_written(read_text(f"{machine}function {word}(%a) {{\n{body}\n}}")) == ("ra 1", 1)


def test_an_allocated_function_may_give_an_instruction_the_name_of_a_constant():
    [given] = read_text(MACHINE + "function f() {\nconst %a = li 5\n%b = li 5\nret %a:r0, %b:r1\n}")
    text = "function f() {\nconst %k = li 5\n%a@r1 = li 5\nremat r0 <- %k\nret %k:r0, %a:r1\n}"
    [allocated] = read_text(MACHINE + text, inputs={"f": given.function})
    assert checked_cost(match_allocation(given.function, allocated)) == 1000


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_text, "ra 3"),
        (read_machine, "ra 0"),
        (read_json, '{"version": 2, "sections": [{"version": 3}]}'),
    ],
)
def test_an_unknown_version_is_refused(read, text):
    with pytest.raises(InputError, match="this ra-opt reads versions 1 to 2"):
        read(text)
