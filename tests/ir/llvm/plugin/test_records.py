"""What the plugin reports of a function, and that reporting it changes nothing."""

import gzip
import pickle
from pathlib import Path

import pytest

from benchmarks.toolchain import run
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import InputError, Unsupported
from ra_ir.llvm import plugin
from ra_ir.llvm.module import Module
from ra_ir.llvm.toolchain.plugin_cache import build_plugin

INPUTS = Path(__file__).parents[1] / "inputs"
GREETING = 'int puts(const char *); long NAME(long x) { return puts("hello") + x; }'


@pytest.mark.parametrize("target", ["x86_64", "aarch64", "riscv64", "powerpc64le"])
def test_declined_functions_are_stock(each_llvm, target):
    arguments = INPUTS / "throw.cpp", target, "-g", "-ffunction-sections", "-fstack-protector-strong"
    run(*each_llvm.command(*arguments))
    stock = each_llvm.output.read_bytes()
    assert len(each_llvm.compile(*arguments).records) == 6
    assert each_llvm.output.read_bytes() == stock


def outline(function):
    """All that allocation depends on, without the names."""

    def operand(each):
        return each.is_def, each.lanes, function.starts(each.cls), each.cls.bits, each.tied, each.stack_price

    instructions = [each for block in function.blocks for each in block.instructions]
    return (
        function.unusable,
        function.machine.callee_saved - function.unusable,
        [(each.bits, each.remat and (each.remat.opcode, each.remat.price)) for each in function.values],
        [(block.frequency, block.edges) for block in function.blocks],
        [(each.opcode, each.clobbers, each.partial_clobber, set(each.stack_sets)) for each in instructions],
        [list(map(operand, each.operands)) for each in instructions],
    )


@pytest.mark.parametrize("target", ["x86_64", "aarch64", "riscv64"])
def test_llvms_facts_give_the_function_that_the_shipped_tables_give(each_llvm, target):
    if each_llvm.llvm.version != 19:
        pytest.skip("the shipped tables are those of LLVM 19")
    command = each_llvm.command(INPUTS.with_name("mixed.c"), target, "-S", "-emit-llvm")
    run(*command)
    text = Module("mixed.ll", each_llvm.output.read_text(), False, f"{target}-linux-gnu", each_llvm.llvm)
    llc = each_llvm.llvm.tool("llc"), f"-load={build_plugin(each_llvm.llvm)}", "-relocation-model=pic"
    records = plugin.run([*llc, "-no-x86-call-frame-opt", "-filetype=null", str(each_llvm.output)]).records
    assert len(records) == len(text.functions) > 5
    for record, function in zip(records, text.functions):
        assert outline(record.function) == outline(function), function.name


def test_a_fingerprint_is_of_the_code_alone(newest):
    def last(source, *flags):
        return newest.compile(source, "x86_64", *flags).records[-1].fingerprint

    elsewhere = 'int puts(const char *); void f(void) { puts("a"); puts("b"); }' + GREETING
    assert last(GREETING) == last(elsewhere, "-g", "-DNAME=other")
    others = last(GREETING.replace("+ x", "- x")), last(GREETING, "-fno-omit-frame-pointer")
    assert len({last(GREETING), *others}) == 3


def test_stored_records_need_no_llvm(newest):
    records = newest.compile(INPUTS / "gotos.c", "riscv64").records
    stored = plugin.dump(records)
    assert plugin.load(stored) == pickle.loads(pickle.dumps(records)) == records
    assert [each.baseline() for each in plugin.load(stored)] == [each.baseline() for each in records]

    later = gzip.compress(gzip.decompress(stored).replace(b'"version":1', b'"version":2', 1))
    for data, cause in (stored[:-20], "damaged"), (b"text", "damaged"), (later, "format 2"):
        with pytest.raises(InputError, match=cause):
            plugin.load(data)


def test_other_allocators_and_options_are_read_back(newest):
    def shared(*flags):
        records = newest.compile(INPUTS / "throw.cpp", "riscv64", *flags).records
        return next(each for each in records if "shared" in each.name)

    greedy, costs = shared(), set()
    for name in "greedy", "basic", "pbqp":
        other = shared("-mllvm", f"-regalloc={name}")
        check(greedy.function, allocation := greedy.baseline(other))
        costs.add(cost(Prices(greedy.function), allocation))
        assert other.allocator == name
    assert len(costs) == 3
    with pytest.raises(Unsupported, match="changed the function"):
        greedy.baseline(shared("-mllvm", "-join-liveintervals=false"))


def test_a_recomputed_value_is_named(newest):
    fields = range(0, 64, 8)
    source = f"""
        void use(char *);
        void f(char *p, int n) {{ while (n--) {{ {" ".join(f"use(p + {each});" for each in fields)} }} }}
    """
    [record] = newest.compile(source, "x86_64").records
    assert "second run" in record.function.omission
    check(record.function, record.baseline())
    [plain] = newest.compile(GREETING, "x86_64").records
    assert plain.function.omission is None


@pytest.mark.parametrize(
    ("target", "flags", "type_name", "reason"),
    [
        ("aarch64", "-march=armv8-a+sve", "__SVInt32_t", r"\$z\d|class zpr"),
        ("x86_64", "-mapxf", "long", "APX"),
        ("i686", "", "long", "unknown target"),
    ],
)
def test_what_cannot_be_expressed_says_why(newest, target, flags, type_name, reason):
    source = f"{type_name} f({type_name} a, {type_name} b) {{ return a * b + a; }}"
    [record] = newest.compile(source, target, *flags.split()).records
    with pytest.raises(Unsupported, match=reason):
        record.function  # noqa: B018


def test_nothing_is_offered_without_optimisation(newest):
    assert newest.compile(INPUTS / "gotos.c", "x86_64", "-O0").records == []
    assert newest.execute().stdout == "18359549652449391470\n"
