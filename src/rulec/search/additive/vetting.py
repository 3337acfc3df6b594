"""The last checks on a term, which depend on the rest of its sum."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from rulec.rule.node import Node, apply, columns_in, feature
from rulec.search.additive import linear
from rulec.search.additive.costs import Use, table_key
from rulec.search.additive.linear import Design, Fit, Sample
from rulec.search.additive.pieces import guard_of, guarded, knots_of, split_guard
from rulec.search.additive.present import PresentSum
from rulec.search.additive.terms import Term, TermBuilder, fitted
from rulec.search.additive.tidying import Tidier
from rulec.search.stats.selection import CHANCE_NATS

MOST_TOLERANCE = 0.05  # Of a term's deviation: how far rounding its constants may move it.
_TELLING_LEVERAGE = 0.1  # Of a term's variance. A row that holds more is left out, as a test.
_MOST_INFLUENCE = 0.5  # Of a weight: how far leaving out that row may move it.
_TWIN_CORRELATION = 0.98
_TRACING_SHARES = (0.1, 0.45, 0.85)  # Of the rows: the knots that stand in for a smooth curve.


class Vetter:
    def __init__(self, builder: TermBuilder, present: PresentSum) -> None:
        self.builder, self.present = builder, present

    def finished(self, term: Term, stake: float) -> Term | None:
        """`stake` is twice the loss that the term would save alone."""
        tolerance = math.sqrt((0.05 + 2e-4 * self.present.fit.loss) / (stake + 1e-9))
        return Tidier(self.builder).finished(term, min(tolerance, MOST_TOLERANCE))

    def fits_among(self, use: Use, others: Iterable[Use]) -> bool:
        """Whether it is new, and rests on enough rows, apart from the other knots of its table."""
        support, key = self.builder.support, table_key(use)
        own = [other for other in others if other.output == use.output]
        if use.term.sign is None or any(other.term.node == use.term.node for other in own):
            return False
        pieces = [u.term.piece for u in (*own, use) if u.term.piece and table_key(u) == key]
        is_long = len(pieces) > 1 and len(knots_of(pieces)) > self.builder.standard.most_knots
        if (is_long and not pieces[0].is_category) or (pieces and not support.are_apart(pieces)):
            return False
        if not pieces and any(self._are_twins(use.term, other.term) for other in own):
            return False
        return support.holds(use.term.node)

    def _are_twins(self, term: Term, other: Term) -> bool:
        """Two such terms would get huge weights that cancel, and so make a cliff."""
        if not term.is_plain or columns_in([term.node]) != columns_in([other.node]):
            return False
        return bool(abs((term.values * other.values) @ self.builder.shares) > _TWIN_CORRELATION)

    def is_swayed(self, index: int, design: Design, fit: Fit, sample: Sample | None) -> bool:
        """Whether one row decides that weight, or a few that lie far out. A condition's rows all
        have the same leverage, and their number has been checked."""
        objective = self.present.objective
        leverages = np.square(design.columns[index]) * objective.weights
        rows = np.flatnonzero(leverages >= _TELLING_LEVERAGE * leverages.sum())
        if not len(rows):
            return False
        rows = rows[np.argsort(-leverages[rows])]
        is_condition = (
            np.ptp(design.columns[index][rows]) == 0
            and len(rows) >= self.builder.standard.least_rows
        )
        rows = rows[: 1 if is_condition else max(int(self.builder.standard.least_rows) // 2, 1)]
        weights = objective.weights.copy()
        weights[rows] *= np.maximum(1 - 1 / self.builder.counts[rows], 1e-9)
        without = linear.solve(design, objective._replace(weights=weights), fit.weights, sample)
        weight, own = fit.weights[index], without.weights[index]
        if leverages[rows].sum() > leverages.sum() / 2:  # The rest must not agree by mere chance.
            column, curvature = (
                design.columns[index],
                without.slopes.curvature[design.outputs[index]],
            )
            spread = np.square(column - np.average(column, weights=curvature + 1e-300)) @ curvature
            if own**2 * spread < 2 * CHANCE_NATS:
                return True
        return bool(abs(own - weight) > _MOST_INFLUENCE * abs(weight))

    def in_one_place(self, weights: dict[Use, float]) -> dict[Use, float]:
        """Where a smooth curve has come to share its column with another term, pieces of a table
        take its place. Two curves that nearly cancel would say nothing to a reader."""
        if not self.builder.standard.is_plain:
            return weights
        result, places = dict(weights), [_place(use) for use in weights]
        for use, place in zip(weights, places, strict=True):
            is_smooth = place and not use.term.piece and not use.term.is_given
            if place and is_smooth and places.count(place) > 1:
                del result[use]
                for piece in self._traced(use, *place[1:]):
                    result |= {piece: 0.0} if self.fits_among(piece, result) else {}
        return result

    def _traced(self, use: Use, guard: Node | None, column: Node) -> Iterator[Use]:
        builder, ordered = self.builder, self.builder.support.ordered(column)
        knots = (fitted(ordered[int(s * len(ordered))]) for s in _TRACING_SHARES)
        for body in (column, *(apply("max", column, knot) for knot in knots)):
            term = builder.term(guarded(guard, body), use.term.codons, use.term.nats)
            if term := term and Tidier(builder).finished(term, 0.02):
                yield Use(term, use.output)


def _place(use: Use) -> tuple[int, Node | None, Node] | None:
    """The output, the guard and the column of a term that is a curve of one column."""
    if piece := use.term.piece:
        return use.output, piece.guard, piece.operand
    tests, body = split_guard(use.term.node)
    columns = columns_in([body]) if body else []
    return (use.output, guard_of(tests), feature(columns[0])) if len(columns) == 1 else None
