"""The problem of allocating a function: which heuristic, solver and proof serves at each step."""

from dataclasses import dataclass
from typing import Any

from ra_heuristic import ALLOCATORS
from ra_ir.allocation import Allocation
from ra_ir.analysis.feasibility import require_feasible
from ra_ir.check.checker import check
from ra_ir.cost import Prices, cost
from ra_ir.errors import IllegalAllocation
from ra_ir.machine import EditKind
from ra_ir.result import Space
from ra_opt.driver.job import GRACE
from ra_opt.driver.searching import policy
from ra_opt.driver.searching.messages import Start
from ra_opt.driver.tracing import Tracer
from ra_opt.driver.workers.worker import Parent
from ra_opt.options import Options
from ra_opt.tie_breaking import break_ties


@dataclass(frozen=True)
class FunctionProblem:
    prices: Prices

    widest_space = Space.SPLIT

    @property
    def name(self) -> str:
        return self.prices.function.name

    @property
    def size(self) -> int:
        return self.prices.function.size

    @property
    def has_ranges(self) -> bool:
        return self.prices.function.has_ranges

    def space_of(self, heuristic: str) -> Space:
        return ALLOCATORS[heuristic].space

    def checked_cost(self, solution: Allocation) -> int:
        check(self.prices.function, solution)
        if self.prices.stack_slots == 0 and solution.slots():
            raise IllegalAllocation(f"it uses the stack, which objective {self.prices.objective} rules out")
        return cost(self.prices, solution)

    def describe(self, solution: Allocation) -> dict[str, Any]:
        lanes = solution.lanes_edited()
        return {
            "copies": lanes[EditKind.COPY] + lanes[EditKind.SWAP],
            "spills": lanes[EditKind.SPILL],
            "reloads": lanes[EditKind.RELOAD],
            "remats": lanes[EditKind.REMAT],
            "registers": len(solution.registers()),
            "stack_slots": len(solution.slots()),
            "allocation": solution,
            "omission": self.prices.function.omission,
        }

    def run_heuristic(self, parent: Parent, heuristic: str, tracer: Tracer | None) -> Allocation:
        require_feasible(self.prices)
        return ALLOCATORS[heuristic].run(self.prices, tracer.hook(parent) if tracer else None)

    def optimise(self, parent: Parent, space: Space, options: Options, start: Start) -> float:
        return policy.optimise(parent, self.prices, space, options, start)

    def break_ties(self, parent: Parent, solution: Allocation) -> Allocation:
        return break_ties(self.prices, solution)

    def prove_same(self, parent: Parent, solution: Allocation, seconds: float) -> str:
        from ra_opt.smt.same import same_program

        parent.kill_after(seconds + GRACE)
        return same_program(self.prices.function, solution, seconds)

    def prove_optimal(self, parent: Parent, space: Space, cost: int | None, seconds: float) -> str:
        from ra_opt.smt.cheaper import confirm_optimal

        parent.kill_after(seconds + GRACE)
        return confirm_optimal(self.prices, space, cost, seconds)
