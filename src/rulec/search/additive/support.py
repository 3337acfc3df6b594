"""Whether a term rests on enough of the real rows."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, const, walk
from rulec.search.additive.pieces import BENDS, Piece, split_guard

_RANKED_ROWS = 2000


class Support:
    def __init__(self, evaluate: Evaluator, counts: Floats, least_rows: float) -> None:
        self.evaluate, self.counts, self.least_rows = evaluate, counts, least_rows
        self.least_share = least_rows / float(counts.sum())
        self._ordered: dict[Node, Floats] = {}

    def _is_enough(self, rows: Array) -> bool:
        return bool(self.counts @ rows >= self.least_rows)

    def holds(self, term: Node) -> bool:
        """Among the rows that its other tests let in, each test and each bend has enough on both
        sides. So has a column that is nearly always the same."""
        tests, body = split_guard(term)
        passes = [self.evaluate(test) != 0 for test in tests]
        n_failed = sum((~each for each in passes), np.zeros(len(self.counts), np.int8))
        inside = n_failed == 0
        sides = [inside, *((n_failed == 1) & ~each for each in passes)]
        if not all(map(self._is_enough, sides)):
            return False
        if body is None:
            return True
        values = self.evaluate(body)
        some = values[inside][:255]
        usual = np.partition(some, len(some) // 2)[len(some) // 2]
        return self._is_enough(inside & (values != usual)) and all(
            self._bends_hold(node, inside) for node in walk(body) if node.op in BENDS
        )

    def _bends_hold(self, node: Node, inside: Array) -> bool:
        """A side without any rows is only a guard against a pole."""
        held, *knots = map(self.evaluate, node.args if node.args[1:] else (*node.args, const(0)))
        sides = [inside & (held < knots[0]), inside & (held > knots[-1])]
        between = [inside & (held > low) & (held < high) for low, high in pairwise(knots)]
        return all(map(self._is_enough, [*(side for side in sides if side.any()), *between]))

    def are_apart(self, pieces: Sequence[Piece]) -> bool:
        """Whether enough rows lie between each two knots of a table."""
        first = pieces[0]
        knots = sorted({knot for piece in pieces for knot in (*piece.bends, *piece.jumps)})
        if first.is_category or len(knots) < 2:
            return True
        counts = self.counts * (1 if first.guard is None else self.evaluate(first.guard))
        stretches = np.searchsorted(knots, self.evaluate(first.operand))
        return bool(
            np.bincount(stretches, counts, len(knots))[1 : len(knots)].min() >= self.least_rows
        )

    def ordered(self, operand: Node) -> Floats:
        """Some of its values, from the least to the greatest."""
        if operand not in self._ordered:
            self._ordered[operand] = np.sort(self.evaluate(operand)[:_RANKED_ROWS])
        return self._ordered[operand]
