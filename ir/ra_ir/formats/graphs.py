"""Graph files: DIMACS colouring problems, and those of Appel and George's coalescing challenge.

A `GraphFile` keeps what the file says as plain lists. Allocators colour its `graph`, but `check` reads only
the lists, so a fault in the graph cannot hide there. Register k is colour k.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ra_ir import limits
from ra_ir.errors import IllegalAllocation, InputError
from ra_ir.formats.stored import FIRST_VERSION, located
from ra_ir.formats.syntax.machine import parse_version
from ra_ir.formats.syntax.tokens import lines
from ra_ir.function import ONCE
from ra_ir.graph import OVERLAP, Affinity, Colouring, Graph, Node, NodeRole
from ra_ir.machine import STACK, Bank

_INTERFERES = "-1"


@dataclass(frozen=True)
class GraphFile:
    """Nodes count from 0 here, and from `first_number` in the file and in messages."""

    nodes: int
    edges: tuple[tuple[int, int], ...]
    registers: int | None = None
    """None asks for the fewest registers, each of which costs 1."""
    may_spill: bool = False
    """Whether a node may be on the stack, at a cost of 1."""
    affinities: tuple[tuple[int, int, int], ...] = ()
    """Two nodes, and what it costs if their colours differ."""
    precoloured: int = 0
    """So many of the first nodes have their own number as their colour."""
    first_number: int = 0

    @cached_property
    def graph(self) -> Graph:
        interference: list[dict[int, frozenset[int]]] = [{} for _ in range(self.nodes)]
        for one, other in self.edges:
            interference[one][other] = interference[other][one] = OVERLAP
        units = range(self.registers or _enough_colours(interference))
        bank, anywhere, stack_cost = Bank("colours", units), tuple(units), ONCE if self.may_spill else None
        nodes = [
            Node(
                self._name(node),
                NodeRole.HOME,
                bank,
                (node,),
                (node,) if node < self.precoloured else anywhere,
                stack_cost,
            )
            for node in range(self.nodes)
        ]
        weights: Counter[tuple[int, int]] = Counter()
        for one, other, weight in self.affinities:
            if one != other and weight:
                weights[min(one, other), max(one, other)] += weight * ONCE
        return Graph(
            nodes,
            interference,
            [Affinity(*pair, copy=weight) for pair, weight in weights.items()],
            unit_costs={} if self.registers else dict.fromkeys(units, ONCE),
            stack_slots=None if self.may_spill else 0,
        )

    def check(self, colouring: Colouring) -> int:
        """The cost of `colouring`, in units of `ONCE`. Raises `IllegalAllocation` unless it is proper."""
        if len(colouring) != self.nodes:
            raise IllegalAllocation(f"it colours {len(colouring)} nodes, and the graph has {self.nodes}")
        for node, colour in enumerate(colouring):
            if colour >= STACK and not self.may_spill:
                raise IllegalAllocation(f"{self._name(node)} is spilled, which this problem does not allow")
            if colour < STACK and not 0 <= colour < (self.registers or STACK):
                raise IllegalAllocation(f"{self._name(node)} has colour {colour}, which is no register")
            if node < self.precoloured and colour != node:
                raise IllegalAllocation(f"{self._name(node)} is precoloured, but has colour {colour}")
        for one, other in self.edges:
            if colouring[one] == colouring[other] < STACK:
                names = f"{self._name(one)} and {self._name(other)}"
                raise IllegalAllocation(f"{names} interfere, but both have colour {colouring[one]}")
        copied = sum(weight for one, other, weight in self.affinities if colouring[one] != colouring[other])
        spilled = sum(colour >= STACK for colour in colouring)
        return ONCE * (copied + spilled + (0 if self.registers else len(set(colouring))))

    def write_colouring(self, colouring: Colouring) -> str:
        numbered = enumerate(colouring, self.first_number)
        rows = (f"{node} {'spill' if colour >= STACK else colour}\n" for node, colour in numbered)
        return f"ra {FIRST_VERSION}\n# node colour\n{''.join(rows)}"

    def read_colouring(self, text: str, file: str | None = None) -> Colouring:
        """What `write_colouring` writes, in any order. It is not yet checked."""
        colours: dict[int, int] = {}
        with located(file):
            for line in lines(text):
                if not parse_version(line):
                    node = line.integer("a node") - self.first_number
                    if node in colours or not 0 <= node < self.nodes:
                        line.fail(f"{self._name(node)} is not in the graph, or is coloured twice")
                    if line.take("spill"):
                        colours[node] = STACK + node
                    else:
                        colours[node] = line.integer("a colour or `spill`")
                        limits.require("registers", colours[node] + 1, limits.UNITS, line.number)
                    line.end()
            for node in range(self.nodes):
                if node not in colours:
                    raise InputError(f"{self._name(node)} has no colour")
        return [colours[node] for node in range(self.nodes)]

    def _name(self, node: int) -> str:
        return f"node {node + self.first_number}"


def read_dimacs(text: str, file: str | None = None, registers: int | None = None) -> GraphFile:
    """The problem of the fewest registers or, given `registers`, of the fewest spills."""
    with located(file):
        if registers is not None:
            _require_registers(registers, None)
        nodes, promised, edges = None, 0, []
        for line, words in _rows(text):
            kind = words[0].lower()
            if kind == "e" and nodes is not None and len(words) == 3:
                edges.append(_edge(words[1], words[2], 1, nodes, line))
            elif kind == "p" and nodes is None:
                if len(words) not in (4, 5) or words[1].lower() not in ("edge", "edges", "col"):
                    raise InputError("the header must be `p edge NODES EDGES`", line=line)
                nodes, promised = _node_count(words[2], line), _number(words[3], "a number of edges", line)
            elif not kind.startswith("c"):
                wanted = "the header `p edge NODES EDGES`" if nodes is None else "an edge `e NODE NODE`"
                raise InputError(f"expected {wanted}, or a comment `c ...`", line=line)
        if nodes is None:
            raise InputError("it has no header `p edge NODES EDGES`")
        # Published files differ on whether an edge counts once or once for each direction.
        distinct = len({(min(edge), max(edge)) for edge in edges})
        if promised not in (len(edges), distinct, 2 * distinct):
            raise InputError(f"the header promises {promised:,} edges, but there are {len(edges):,}")
    return GraphFile(nodes, tuple(edges), registers, may_spill=registers is not None, first_number=1)


def read_appel_george(text: str, file: str | None = None) -> GraphFile:
    """`NODES REGISTERS`, and then triples `I J WEIGHT` in free layout. A weight of -1 is an interference."""
    with located(file):
        words = ((word, line) for line, row in _rows(text, comment="%") for word in row)
        first, second = next(words, None), next(words, None)
        if first is None or second is None:
            raise InputError("it must start with the numbers of nodes and of registers")
        nodes, registers = _node_count(*first), _number(second[0], "a number of registers", second[1])
        _require_registers(registers, second[1])
        edges, affinities = [], []
        for one, line in words:
            (other, _), (weight, _) = next(words, ("", line)), next(words, ("", line))
            if not weight:
                raise InputError("the file ends within a triple `I J WEIGHT`", line=line)
            if weight == _INTERFERES:
                edges.append(_edge(one, other, 0, nodes, line))
            else:
                amount = _number(weight, "-1 or a weight", line)
                limits.require("as a weight", amount, limits.FREQUENCY, line)
                affinities.append((_node(one, 0, nodes, line), _node(other, 0, nodes, line), amount))
    return GraphFile(nodes, tuple(edges), registers, False, tuple(affinities), min(registers, nodes))


def _rows(text: str, comment: str = "\n") -> Iterator[tuple[int, list[str]]]:
    rows = enumerate((row.partition(comment)[0].split() for row in text.split("\n")), 1)
    return ((line, words) for line, words in rows if words)


def _number(word: str, what: str, line: int) -> int:
    if not (word.isascii() and word.isdigit() and len(word) <= 30):
        raise InputError(f"expected {what}, but found `{word[:40]}`", line=line)
    return int(word)


def _node_count(word: str, line: int) -> int:
    count = _number(word, "a number of nodes", line)
    limits.require("nodes", count, limits.GRAPH_NODES, line)
    return count


def _require_registers(count: int, line: int | None) -> None:
    limits.require("registers", count, limits.UNITS, line)
    if count < 1:
        raise InputError("there must be at least one register", line=line)


def _node(word: str, first: int, nodes: int, line: int) -> int:
    node = _number(word, "a node", line) - first
    if not 0 <= node < nodes:
        raise InputError(f"there is no node {word}: they run from {first} to {first + nodes - 1}", line=line)
    return node


def _edge(one: str, other: str, first: int, nodes: int, line: int) -> tuple[int, int]:
    edge = _node(one, first, nodes, line), _node(other, first, nodes, line)
    if edge[0] == edge[1]:
        raise InputError(f"node {one} interferes with itself, so no colouring exists", line=line)
    return edge


def _enough_colours(neighbours: list[dict[int, frozenset[int]]]) -> int:
    """The fewest colours with which removing nodes of lesser degree, as IRC does, empties the graph."""
    degree = [len(each) for each in neighbours]
    left, colours = set(range(len(degree))), 0
    while left:
        colours += 1
        pending = [node for node in left if degree[node] < colours]
        while pending:
            left.remove(node := pending.pop())
            for other in neighbours[node]:
                degree[other] -= 1
                if degree[other] == colours - 1:
                    pending.append(other)
    return max(colours, 1)
