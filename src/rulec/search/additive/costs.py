"""What terms cost in nodes, and what a size limit leaves room for."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from rulec.arrays import Array, Floats
from rulec.rule.node import Node, is_truth, size, walk
from rulec.search.additive.pieces import guard_of, knots_of, split_guard
from rulec.search.additive.terms import Term

WEIGHT_NODES = 3  # A weight, a product and a sum; or a weight, an `if` and a sum.


class Use(NamedTuple):
    term: Term
    output: int


def complexity(nats: Array, nodes: Array) -> Floats:
    """A term's cost: the choices behind it, which let it fit noise, and its size."""
    complexities: Floats = (nats + nodes + WEIGHT_NODES) / 2
    return complexities


def own_size(node: Node, shared: Collection[Node]) -> int:
    """The nodes that an expression adds to a rule that already has the `shared` ones."""
    if not node.args:
        return size(node)
    return 1 if node in shared else 1 + sum(own_size(arg, shared) for arg in node.args)


def parts_of(uses: list[Use]) -> Counter[Node]:
    """The compound sub-expressions, and how many of the uses hold each."""
    return Counter(part for use in uses for part in dict.fromkeys(walk(use.term.node)) if part.args)


def table_key(use: Use) -> Hashable:
    """The same for the uses that share a table."""
    piece = use.term.piece
    return (use.output, piece.guard, piece.operand, piece.is_category) if piece else use


def by_table(uses: Sequence[Use]) -> list[list[int]]:
    """Their positions, with those that share a table together."""
    groups: dict[Hashable, list[int]] = {}
    for index, use in enumerate(uses):
        groups.setdefault(table_key(use), []).append(index)
    return list(groups.values())


def _written(group: Sequence[Use]) -> tuple[int, list[Node], Node | None]:
    """Of one term or table: the nodes that are its own, the expressions in it, and its guard."""
    term = group[0].term
    if len(group) > 1 and term.piece:
        n_knots = len(knots_of([use.term.piece for use in group if use.term.piece]))
        return 2 + 2 * n_knots, [term.piece.operand], term.piece.guard
    tests, body = split_guard(term.node)
    return (WEIGHT_NODES, [body], guard_of(tests)) if body else (2, [], guard_of(tests))


def size_in_table(group: Sequence[Use]) -> int:
    """Of uses that share a table, or of one use."""
    own, parts, guard = _written(group)
    return own + sum(map(size, parts)) + (1 + size(guard) if guard else 0)


def total_size(uses: list[Use]) -> int:
    """An output's terms share an `if`. Unless they are plain, a repeated sub-expression is counted
    once, and each mention of it as one."""
    total, pending, guards = 0, [], set()
    for members in by_table(uses):
        own, parts, guard = _written([uses[index] for index in members])
        total += own
        pending += parts
        guards.add((uses[members[0]].output, guard))
    tests = [guard for _, guard in guards if guard]
    total += len(tests)
    pending += tests
    if all(use.term.is_plain for use in uses):
        return total + sum(map(size, pending))
    seen: set[Node] = set()
    reused: set[Node] = set()
    while pending:
        node = pending.pop()
        total += 1 if node.args else size(node)
        if node in seen:
            reused.add(node)
        elif node.args:
            seen.add(node)
            pending += node.args
    return total + len(reused)


class Limit(NamedTuple):
    """A limit on the whole rule. A tight one is met by scoring one class, in one comparison."""

    max_nodes: int
    n_classes: int
    reserved: int = 0
    """For steps that follow the sum."""

    @property
    def _is_terse(self) -> bool:
        return self.n_classes == 2 or self.max_nodes < 2 * self.n_classes + 8

    def _overhead(self, is_lone_test: bool) -> int:
        if not self.n_classes:
            return 1 + self.reserved
        return self.reserved + ((0 if is_lone_test else 2) if self._is_terse else self.n_classes)

    def room(self, nodes: int = 0) -> int:
        """At most how many nodes may join the present `nodes`."""
        return max(self.max_nodes - self._overhead(self.max_nodes < 8), 0) - nodes

    def allows(self, uses: list[Use], use: Use) -> bool:
        return not (self._is_terse and self.n_classes and uses) or use.output == uses[0].output

    def holds(self, uses: list[Use]) -> bool:
        overhead = self._overhead(len(uses) == 1 and is_truth(uses[0].term.node))
        fits = total_size(uses) + overhead <= self.max_nodes
        return not uses or (fits and all(self.allows(uses, use) for use in uses))
