"""What is written reads back the same, and what version 1 wrote still opens."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import InputError
from ra_ir.formats.json_form import read_json, write_json
from ra_ir.formats.stored import Stored, read_file
from ra_ir.formats.text import read_text, write_text
from support.generate import random_function

VERSION_1 = Path(__file__).with_name("version1")
FORMS = pytest.mark.parametrize(("write", "read"), [(write_text, read_text), (write_json, read_json)])


def load(path):
    return (read_json if path.suffix == ".json" else read_text)(read_file(path), str(path))


@FORMS
def test_random_functions_on_many_machines_in_one_file(write, read):
    functions = [Stored(random_function(seed)) for seed in range(200)]
    assert read(write(functions)) == functions


@FORMS
def test_the_examples(write, read, examples):
    functions = [
        each for path in (*examples.glob("*.ra"), VERSION_1 / "everything.ra") for each in load(path)
    ]
    again = read(write(functions))
    assert again == functions
    assert [each.function.size for each in again] == [each.function.size for each in functions]


@FORMS
def test_values_and_blocks_that_share_a_name_stay_distinct(write, read):
    [stored] = load(VERSION_1 / "everything.ra")

    def unnamed(function):
        values = tuple(replace(value, name="x") for value in function.values)
        return replace(
            function, values=values, blocks=tuple(replace(each, name="b") for each in function.blocks)
        )

    [again] = read(write([Stored(unnamed(stored.function), stored.allocation)]))
    assert (unnamed(again.function), again.allocation) == (unnamed(stored.function), stored.allocation)


def test_version_1_opens():
    [stored] = load(VERSION_1 / "everything.ra")
    assert load(VERSION_1 / "everything.json") == [stored]
    check(stored.function, stored.allocation)
    # The constant 2 × 4, the spill 20 × 5, the stack operand 20 × 4, the back edge 17.5 × (1 + 3),
    # the copy 1.5 × 1 and the reload 0.5 × 20.
    assert cost(Prices(stored.function), stored.allocation) == 269_500


def test_json_has_the_defaults_of_the_text_form():
    instructions = [
        {"opcode": "arguments", "operands": [{"parts": ["a"], "def": True, "class": "r0"}]},
        {"opcode": "ret", "operands": [{"parts": ["a"], "at": "r0"}]},
    ]
    function = {"name": "f", "blocks": [{"name": "entry", "instructions": instructions}]}
    text = json.dumps({"version": 1, "sections": [{"machine": "arm32", "functions": [function]}]})
    assert read_json(text) == read_text("machine arm32\nfunction f(%a:r0) {\nret %a@r0\n}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 1,\n"sections": [,]}', "f.json:2: JSON is malformed"),
        ('{"version": 3, "new": 0}', "f.json: this is version 3"),
        ('{"sections": []}', "missing required field `version`"),
        ('{"version": 1, "sections": [{"function": []}]}', "unknown field `function` - at `$.sections[0]`"),
        ('{"version": 1, "deep": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=["syntax", "version", "no version", "key", "depth"],
)
def test_bad_json(text, message):
    with pytest.raises(InputError) as caught:
        read_json(text, "f.json")
    assert message in str(caught.value)


def test_json_can_say_no_more_than_text_about_edits():
    document = json.loads(write_json(read_text("machine arm32\nfunction f(%a:r0) {\nret %a@r0\n}")))
    arguments = document["sections"][0]["functions"][0]["blocks"][0]["instructions"][0]
    arguments["before"] = [{"target": "r1", "source": "r2"}]
    with pytest.raises(InputError, match="no edit can come before the arguments"):
        read_json(json.dumps(document))


def test_a_file_is_utf_8_with_or_without_a_mark(tmp_path):
    path = tmp_path / "f.ra"
    path.write_text("ra 1\r\n", encoding="utf-8-sig", newline="")
    assert read_file(path) == "ra 1\n"
    path.write_text("ra 1 # café", encoding="latin-1")
    assert read_file(path) == r"ra 1 # caf\E9"
