"""A graph, with the tables that the heuristics look things up in."""

from collections.abc import Collection, Iterator

from ra_heuristic.masks import Mask, Ruler, mask_of
from ra_heuristic.webs import Web, Webs
from ra_ir.errors import GaveUp
from ra_ir.graph import NOWHERE, OVERLAP, Affinity, Graph, Role, StackForms
from ra_ir.machine import STACK, Unit

_FEW_STARTS = 4


class Problem:
    """An *atom* is a web of tied nodes, which nothing parts. Most atoms are a single node.

    Until slots are handed out, at the very end, the start `STACK` stands for any slot.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, nodes = graph, graph.nodes
        banks = {id(node.bank): node.bank for node in nodes}
        rulers = {key: Ruler(bank) for key, bank in banks.items()}
        self.rulers = [rulers[id(node.bank)] for node in nodes]
        self.narrow = [set(each.values()) <= {OVERLAP} for each in graph.interference]
        """Whether all that a node's neighbours forbid is their own start."""
        self.all_narrow = all(self.narrow) and all(node.width == 1 for node in nodes)
        self.atoms = self.tied_webs()
        self.affinities_of: list[list[int]] = [[] for _ in nodes]
        for number, affinity in enumerate(graph.affinities):
            for node in {affinity.source, affinity.target}:
                if node is not None:
                    self.affinities_of[node].append(number)
        self.forms: dict[int, StackForms] = {node: each for each in graph.stack_forms for node in each.nodes}
        homes = {self.atoms.root[number] for number, node in enumerate(nodes) if node.role is Role.HOME}
        self.is_home = [root in homes for root in self.atoms.root]
        self.refuge: list[Unit | None] = [None] * len(nodes)
        """Where a home goes when it is spilled: `STACK` or `NOWHERE`. None for nodes that cannot be."""
        for root in homes:
            refuge = self._refuge(root)
            for node in self.atom(root):
                self.refuge[node] = refuge
        classes = {id(node.starts): node.starts for node in nodes}
        masks = {key: mask_of(starts) for key, starts in classes.items()}
        self.allowed = [masks[id(node.starts)] for node in nodes]
        """Each node's starts, less those that its fixed neighbours take."""
        self.fixed = [False] * len(nodes)
        self._apply_fixed_nodes()
        operands = [n for n, node in enumerate(nodes) if node.stack_cost is not None and not self.is_home[n]]
        self.foldable = [atom for atom in self.atoms_in(operands) if self.stackable(atom)]
        """The operands that may be on the stack."""
        self._eviction_costs: dict[int, int] = {}

    def atom(self, node: int) -> Web:
        return self.atoms.members(self.atoms.root[node])

    def atoms_in(self, nodes: Collection[int]) -> list[Web]:
        return [self.atoms.members(root) for root in dict.fromkeys(self.atoms.root[node] for node in nodes)]

    def tied_webs(self) -> Webs:
        webs = Webs(self.graph, self.rulers)
        for first, second, difference in self.graph.ties:
            if not webs.join(first, second, difference):
                names = self.graph.nodes[first].name, self.graph.nodes[second].name
                raise GaveUp("{} and {} are tied, but cannot share their registers".format(*names))
        return webs

    def starts_of(self, web: Web) -> Mask:
        mask = -1
        for node, offset in web.items():
            mask &= self.rulers[node].shift(self.allowed[node], -offset)
        return mask

    def stackable(self, web: Web) -> bool:
        return all(self.graph.nodes[node].stack_cost is not None for node in web)

    def partners(self, node: int) -> Iterator[tuple[Affinity, int, int]]:
        """Each affinity of `node`, its other end, and the wanted start of that end less the node's."""
        for number in self.affinities_of[node]:
            affinity = self.graph.affinities[number]
            if affinity.source == node:
                yield affinity, affinity.target, affinity.difference
            elif affinity.source is not None:
                yield affinity, affinity.source, -affinity.difference

    def copy_cost(self, affinity: Affinity) -> int:
        """The cost of a copy, with the jump that it would need if it were alone on its edge."""
        return affinity.copy + (0 if affinity.gap is None else self.graph.gaps[affinity.gap].jump)

    def spill_cost(self, web: Web, spilled: Collection[int] = ()) -> int:
        """What spilling the homes of `web` adds, if all else is in registers but the nodes of `spilled`."""
        total = 0
        for node in web:
            refuge = self.refuge[node]
            if refuge is None:
                continue
            if refuge == STACK:
                total += self.graph.nodes[node].stack_cost or 0
            for number in self.affinities_of[node]:
                affinity = self.graph.affinities[number]
                other = affinity.target if affinity.source == node else affinity.source
                if other is None:
                    total += affinity.spill if refuge == STACK else -affinity.remat
                elif other in web and self.refuge[other] is not None:
                    total += affinity.remat + affinity.spill if refuge == NOWHERE else 0
                elif other in spilled and self.refuge[other] == refuge == STACK:
                    total -= affinity.spill if affinity.source == node else affinity.reload
                elif refuge == NOWHERE:
                    total += affinity.remat
                else:
                    total += self._access_cost(affinity, other)
        return total

    def eviction_cost(self, root: int) -> int:
        """The spill cost of one atom."""
        if root not in self._eviction_costs:
            self._eviction_costs[root] = self.spill_cost(self.atom(root))
        return self._eviction_costs[root]

    def never_in_registers(self) -> set[int]:
        """The homes that no register is left for, and the constants that gain nothing by one."""
        return {
            node
            for atom in self.atoms_in([node for node, refuge in enumerate(self.refuge) if refuge is not None])
            for node in atom
            if not self.starts_of(atom) or (self.refuge[node] == NOWHERE and self.eviction_cost(node) <= 0)
        }

    def values(self, spilled: Collection[int] = ()) -> Webs:
        """The temporaries of a textbook allocator: each home with the operands that name it.

        An operand stays apart, behind a copy, if it is fixed or would leave the home few registers, and
        so does a use that is tied to a def or that joins several values.
        """
        webs, nodes = self.tied_webs(), self.graph.nodes
        starts: dict[int, Mask] = {}

        def absorb(operand: int, home: int, difference: int) -> None:
            root, other, difference = webs.between(operand, home, difference)
            for each in (root, other):
                if each not in starts:
                    starts[each] = self.starts_of(webs.members(each))
            common = starts[root] & self.rulers[root].shift(starts[other], -difference)
            enough = min(_FEW_STARTS, starts[webs.root[home]].bit_count())
            if root != other and common.bit_count() >= enough and not webs.clash(root, other, difference):
                webs.merge(root, other, difference)
                starts[root] = common

        for role in (Role.DEF, Role.USE):
            for number, node in enumerate(nodes):
                if node.role is not role or self.is_home[number] or self.fixed[number] or number in spilled:
                    continue
                homes = [(home, by) for _, home, by in self.partners(number) if home not in spilled]
                if role is Role.USE:
                    places = {(webs.root[home], webs.offset[home] - by) for home, by in homes}
                    if len(places) > 1 or len(self.atom(number)) > 1:
                        continue
                for home, difference in homes:
                    absorb(number, home, difference)
        return webs

    def _access_cost(self, affinity: Affinity, other: int) -> int:
        """What it costs `other` to reach a home on the stack: a move, or being on the stack itself."""
        move = affinity.spill if other == affinity.source else affinity.reload
        folded = self.graph.nodes[other].stack_cost
        if folded is None or self.is_home[other] or len(self.atom(other)) > 1:
            return move
        return min(move, folded)

    def _refuge(self, root: int) -> Unit | None:
        stackable = self.stackable(self.atom(root))
        if not self.graph.nodes[root].may_vanish:
            return STACK if stackable else None
        affinities = [self.graph.affinities[number] for number in self.affinities_of[root]]
        vanished = sum(each.remat for each in affinities if each.source is not None)
        stacked = sum(each.remat + each.spill if each.source is None else each.reload for each in affinities)
        return STACK if stackable and stacked < vanished else NOWHERE

    def _apply_fixed_nodes(self) -> None:
        for root in set(self.atoms.root):
            atom, ruler = self.atom(root), self.rulers[root]
            starts = self.starts_of(atom)
            if starts.bit_count() != 1 or self.refuge[root] is not None or self.stackable(atom):
                continue
            for node, offset in atom.items():
                self.fixed[node], start = True, ruler.add(starts.bit_length() - 1, offset)
                for other in self.graph.interference[node]:
                    if self.rulers[other] is ruler:
                        lost = ruler.shadow(start, self.graph.interference[other][node])
                        if self.allowed[other] & lost:
                            self.allowed[other] &= ~lost
