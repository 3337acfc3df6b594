"""A table may turn out to trace a parabola, a logarithm or a root, which says it in fewer nodes."""

from collections.abc import Iterator

import numpy as np

from rulec.arrays import Floats
from rulec.rule.node import Node, apply
from rulec.search.additive.costs import Use, by_table
from rulec.search.additive.present import PresentSum
from rulec.search.additive.terms import TermBuilder, fitted

_LEAST_PIECES = 3
_MOST_MISFIT = 0.02  # Of the table's variance. With more, the smooth curve is not worth a trial.
_ROWS = 2000


def smoothed(present: PresentSum, builder: TermBuilder) -> Iterator[tuple[list[Use], Use]]:
    """The uses of a table, and the smooth curve that is nearest to it."""
    uses, weights = present.uses, present.fit.weights[present.design.n_outputs :]
    tables = [members for members in by_table(uses) if len(members) >= _LEAST_PIECES]
    for members in tables:
        term, output = uses[members[0]]
        if not (piece := term.piece) or piece.is_category or piece.guard or piece.operand.args:
            continue
        effect = sum(weights[index] * uses[index].term.values[:_ROWS] for index in members)
        fits = dict(
            _fits(piece.operand, builder.evaluate(piece.operand)[:_ROWS], np.asarray(effect))
        )
        if fits and fits[node := min(fits, key=fits.__getitem__)] < _MOST_MISFIT:
            curve = builder.term(node, term.codons, term.nats)
            yield from [([uses[index] for index in members], Use(curve, output))] if curve else ()


def _fits(column: Node, values: Floats, effect: Floats) -> Iterator[tuple[Node, float]]:
    """Each curve, and the share of the effect's variance that it misses."""
    middle, spread = float(values.mean()), float(values.std())
    scaled = (values - middle) / spread
    basis = np.column_stack([scaled**2, scaled, np.ones(len(values))])
    bend, slope, _ = np.linalg.lstsq(basis, effect)[0]
    with np.errstate(all="ignore"):
        vertex = middle - spread * slope / (2 * bend)
        curves = {
            apply("square", apply("sub", column, fitted(vertex))): np.square(
                (values - vertex) / spread
            ),
            apply("log", column): np.log(values),
            apply("sqrt", column): np.sqrt(values),
        }
        misfits = {node: 1 - np.corrcoef(each, effect)[0, 1] ** 2 for node, each in curves.items()}
    yield from ((node, float(misfit)) for node, misfit in misfits.items() if np.isfinite(misfit))
