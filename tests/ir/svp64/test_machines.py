"""What the two machines ask of a kernel that is read from a file."""

import pytest

import ra_opt
from ra_ir.errors import InputError
from ra_ir.formats.machines import load_machine
from ra_ir.formats.stored import Stored
from ra_ir.formats.text import read_text, write_text
from ra_ir.result import Status
from ra_ir.svp64 import isa
from ra_ir.svp64.kernel import Kernel
from ra_ir.svp64.multiply import multiplication
from ra_ir.svp64.simulator import run


def kernel_of(body, machine="svp64", override=None):
    text = f"machine {machine}\nfunction k(%a:r4..r7, %b:r8, %m:memory) {{\n{body}\nret\n}}"
    return read_text(text, "k.ra", override and load_machine(override))[0].function


@pytest.mark.parametrize(("old", "new"), [isa.MACHINES, isa.MACHINES[::-1]])
def test_a_kernel_takes_on_the_overlap_rules_of_the_other_machine(old, new):
    text = write_text([Stored(multiplication("toom3", 9, 2, old))])
    moved = read_text(text, machine=load_machine(new))[0].function
    assert moved == multiplication("toom3", 9, 2, new)
    assert moved.blocks != multiplication("toom3", 9, 2, old).blocks


def test_an_unknown_opcode_cannot_move_to_the_other_machine():
    body = "%c:gpr*4 = nand %a, %a apart-or-same(0, 1)"
    assert kernel_of(body).blocks[0].instructions[1].apart
    with pytest.raises(InputError, match=r"k\.ra:3: .* overlap rules on svp64-strict are not known"):
        kernel_of(body, override="svp64-strict")


def test_an_opcode_brings_its_limits_and_its_tie():
    instruction = kernel_of("%low:gpr*4, %high = maddedu %a, %b, %b").blocks[0].instructions[1]
    at = isa.by_role(instruction)
    assert at[isa.RT].cls.starts == at[isa.RA].cls.starts == tuple(range(0, 125, 2))
    assert at[isa.RB].cls.starts == at[isa.RC].cls.starts == tuple(range(64))
    assert instruction.operands[at[isa.RS].tied] is at[isa.RC]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%c:gpr*4 = adde %a, %a", "the operands of `adde` are `RT, carry = adde RA, RB, carry`"),
        ("%c:gpr*3, %d = dsld %a, %b, %b", "`dsld` needs a width of 3 for RA, not 4"),
        ("%c:r15..r18, %d = dsld %a, %b, %b", "RT of `dsld` must be in even4, and r15..r18 is not within"),
        ("%c = ld %b, %m", "`ld` takes one immediate"),
        ("%c = ld %b, %m, 4", "`ld` takes a multiple of 8"),
        ("%c:gpr*65 = ld %b, %m, 0", "`ld` takes from 1 to 64 words, not 65"),
        ("%c = addi %b(stack 1), 1", "RA of `addi` cannot be on the stack"),
    ],
)
def test_an_operation_that_the_hardware_lacks_is_refused(body, message):
    with pytest.raises(InputError, match=f"k.ra:3: in function k: {message}"):
        kernel_of(body)


def wide_add(machine):
    kernel = Kernel("add", machine)
    total, a, b = (kernel.argument(name) for name in ("total", "a", "b"))
    kernel.store(total, kernel.add(kernel.load(a, 48), kernel.load(b, 48))[0])
    return kernel.build()


@pytest.mark.parametrize("allocator", ["irc", "optimal"])
def test_three_ranges_of_48_fit_only_where_the_sum_may_replace_an_addend(allocator):
    result = ra_opt.allocate(wide_add("svp64-strict"), allocator)
    assert result.status is Status.INFEASIBLE
    assert all(part in result.reason for part in ("`adde`", "needs 144 units", "there are 124"))
    result = ra_opt.allocate(wide_add("svp64"), allocator)
    assert result.cost == 0
    assert run(wide_add("svp64"), [2**3000, 5], result.allocation) == [2**3000 + 5]


@pytest.mark.parametrize("other", ["%d:carry = set_carry", "%d = sradi %b, 63"])
def test_a_carry_cannot_live_across_another(other):
    function = kernel_of(f"%c:carry = clear_carry\n{other}\n%s, _:carry = addze %b, %c")
    result = ra_opt.allocate(function)
    assert result.status is Status.INFEASIBLE
    assert "line 4" in result.reason
    assert "bank carry, with %c live across it" in result.reason


def test_the_256_bit_multiply_copies_no_more_than_its_authors_do(examples, factors):
    (function,) = ra_opt.load(examples / "svp64_multiply.ra")
    # The split space stays open, at 9 over a bound of 8, so its search takes all that it is given.
    result = ra_opt.allocate(function, time_limit=1, deterministic=True)
    assert (result.space, result.status, result.cost) == ("graph", Status.OPTIMAL, 10)
    assert result.copies <= 8
    for a, b in factors(4):
        assert run(function, [a, b]) == run(function, [a, b], result.allocation) == [a * b]


def test_the_add_costs_one_zero(examples, factors):
    (function,) = ra_opt.load(examples / "svp64_add.ra")
    result = ra_opt.allocate(function)
    assert (result.status, result.cost) == (Status.OPTIMAL, 1)
    for a, b in factors(8):
        assert run(function, [a, b], result.allocation) == list(divmod(a + b, 2**512))
