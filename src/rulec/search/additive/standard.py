"""What a term must be like to enter a rule."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from rulec.rule.monotone import Trend, agreed, times, trend_of
from rulec.rule.node import Node, columns_in, is_truth, walk
from rulec.rule.rule import Function
from rulec.search.additive.pieces import is_cut, piece_of, split_guard

JUMP_SYMBOLS = ("<", "<=", ">", ">=", "==", "!=")
LAW_NODES = 60  # No law is longer.
_MOST_TESTS = 3
_CLAMPS = ("min", "max", "clamp")


class Standard(NamedTuple):
    least_rows: float
    """On each side of a threshold or a bend."""
    most_knots: int
    is_reworded: bool
    """Whether terms may leave their grammar, as for a table. A user's grammar is a promise."""
    is_plain: bool
    is_smooth: bool
    directions: Mapping[int, int]
    """For some columns, whether the sum must rise with them (1) or fall (-1)."""

    def allows(self, term: Node, wholes: Collection[Node]) -> bool:
        """By its form alone. The `wholes` are expressions that stand for columns."""
        if not self.is_smooth_enough(term):
            return False
        if not self.is_reworded:
            return True
        tests, body = split_guard(term)
        numbers = [arg for test in tests for arg in test.args] + [body] * bool(body)
        parts = [part for number in numbers if number for part in walk(number)]
        if len(tests) > _MOST_TESTS or any(
            is_truth(part) or _is_clamped_twice(part) for part in parts
        ):
            return False
        return not self.is_plain or _is_plain(tests, body, wholes)

    def is_smooth_enough(self, term: Node) -> bool:
        return not (self.is_smooth and any(map(_jumps, walk(term))))

    def sign_for(self, node: Node, functions: Sequence[Function]) -> Trend:
        """The sign that its weight must have: 0 for either, and None if neither would do."""
        columns = self.directions.keys() & columns_in([node]) if self.directions else ()
        return agreed(times(trend_of(node, c, functions), self.directions[c]) for c in columns)


def _jumps(node: Node) -> bool:
    if node.op in ("sign", "pdiv", "floor", "mod", "atan2", "rlog", "if"):
        return node.op != "if" or not is_truth(node.args[0])
    kinds = {"category" if arg.op == "category" else is_truth(arg) for arg in node.args}
    return is_truth(node) and "category" not in kinds and False in kinds


def _is_clamped_twice(node: Node) -> bool:
    return node.op in _CLAMPS and any(n.op in _CLAMPS for arg in node.args for n in walk(arg))


def _leaves(node: Node, wholes: Collection[Node]) -> Iterator[Node]:
    if node.op == "feature" or node in wholes:
        yield node
    else:
        for arg in node.args:
            yield from _leaves(arg, wholes)


def _is_plain(tests: list[Node], body: Node | None, wholes: Collection[Node]) -> bool:
    """Each column once, or twice in a range. Under a condition, only one column's curve."""
    factors = list(_leaves(body, wholes)) if body else []
    sides = Counter((test.args[0], test.op) for test in tests if is_cut(test))
    compared = {test.args[0] for test in tests if test.args}
    mentioned = [*factors, *(leaf for each in compared for leaf in _leaves(each, wholes))]
    if len(set(mentioned)) < len(mentioned) or max(sides.values(), default=0) > 1:
        return False
    if len(factors) < 2:
        return True
    assert body
    parts = body.args if body.op in ("mul", "div") or piece_of(body, wholes) is None else [body]
    return not tests and len(factors) == 2 and all(piece_of(part, wholes) for part in parts)
