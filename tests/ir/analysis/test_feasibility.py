"""Each quick proof that no allocation exists, beside the nearest function that has one."""

import re

import pytest

from ra_ir.analysis.feasibility import require_feasible
from ra_ir.cost import Objective, Prices
from ra_ir.errors import Infeasible
from support.snippets import allocate, function

MACHINE = "bank gpr = r0..r2; bank flag = carry moves(); reserved r2; stack-slots 1"
CALL = "call clobbers(r0, r1)"


@pytest.mark.parametrize(
    ("impossible", "possible", "reason"),
    [
        ("ret %a:r2", "ret %a:r1", "needs operand 0 in r2, which has no register that is not reserved"),
        (
            "%c = load; ret %a, %b, %c",
            "%c(stack) = load; ret %a, %b, %c(stack)",
            "needs 3 units of bank gpr at once for operands 0 (%a in gpr), 1 (%b in gpr), 2 (%c in gpr)",
        ),
        ("%c(early) = op %a, %b; ret", "%c(early) = op %a, %a; ret", "needs 3 units of bank gpr"),
        ("ret %a:r0, %b:r0", "ret %a:r0, %a:r0", "cannot have all of operands 0 (%a in r0), 1 (%b in r0)"),
        ("%c:r0(tied %a) = op %a:r1; ret", "%c:r1(tied %a) = op %a:r1; ret", "cannot have all of"),
        ("op %a(late) clobbers(r0, r1); ret", "op %a clobbers(r0, r1); ret", "cannot have all of"),
        (
            "%c:flag = test; %d:flag = test; use %c; ret",
            "%c:flag = test; use %c; %d:flag = test; ret",
            "needs 2 units of bank flag, with %c live across it, but there are 1, and that bank cannot",
        ),
        ("%c:flag = test; op clobbers(carry); ret %c", "%c:flag = test; op; ret %c", "but it leaves 0"),
        (
            f"{CALL}; ret %a, %b",
            f"{CALL}; ret %a",
            "needs at least 2 stack slots beyond the registers, but there are 1 (--stack-slots gives more)",
        ),
    ],
)
def test_a_reason_names_what_cannot_be_met(impossible, possible, reason):
    with pytest.raises(Infeasible, match=re.escape(reason)):
        require_feasible(Prices(function(f"(%a:r0, %b:r1); {impossible}", MACHINE)))
    subject = function(f"(%a:r0, %b:r1); {possible}", MACHINE)
    require_feasible(Prices(subject))
    allocate("irc", subject)


def test_no_option_gives_a_stack_to_the_registers_objective():
    with pytest.raises(Infeasible, match=r"but there are 0; live there: %a$"):
        require_feasible(Prices(function(f"(%a:r0); {CALL}; ret %a", MACHINE), Objective.REGISTERS))
