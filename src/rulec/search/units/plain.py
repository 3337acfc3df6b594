"""A plain rule's terms, to stand beside a network's units with weights that are fitted again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array
from rulec.rule.node import Node, apply, columns_in, const
from rulec.rule.rule import Rule
from rulec.rule.summands import Summand, summands
from rulec.search.stats.loss import Loss
from rulec.search.units.inputs import values_of
from rulec.table.dataset import Dataset

_MOST_DEVIATIONS = 30  # A term's value on a made-up row may be far from any real one.


class Term(NamedTuple):
    summand: Summand
    output: int
    """Among the rule's scores; 0 where it has one, or a value."""
    mean: float
    deviation: float


class Terms(NamedTuple):
    each: Sequence[Term] = ()

    @classmethod
    def of(cls, rule: Rule, data: Dataset) -> Terms:
        terms = []
        for output, parts in enumerate(() if rule.functions else summands(rule).values()):
            parts = [part for part in parts if columns_in([part.whole])]
            values = values_of([part.whole for part in parts], data).astype(np.float64)
            moments = zip(parts, values.mean(axis=0), values.std(axis=0), strict=True)
            terms += [Term(part, output, float(m), float(d)) for part, m, d in moments if d]
        return cls(terms)

    @property
    def standardised(self) -> list[Node]:
        ends = const(-_MOST_DEVIATIONS), const(_MOST_DEVIATIONS)
        centred = ((apply("sub", t.summand.whole, const(t.mean)), t.deviation) for t in self.each)
        return [apply("clamp", apply("div", node, const(unit)), *ends) for node, unit in centred]


class Outputs(NamedTuple):
    """A rule's sums in terms of a loss's scores: each is level + unit * its score."""

    scores: list[int]
    levels: list[float]
    unit: float

    @classmethod
    def of(cls, loss: Loss, n_classes: int) -> Outputs:
        if not n_classes:
            return cls([0], [loss.centre], loss.unit)  # type: ignore[attr-defined]
        count = n_classes if n_classes > 2 else 1
        levels, slopes = (loss.outputs_of(each) for each in (np.zeros((count, 1)), np.eye(count)))
        slopes -= levels
        if count == 1:
            return cls(
                [0], [float(levels[1, 0] - levels[0, 0])], round(slopes[1, 0] - slopes[0, 0])
            )
        return cls(slopes.argmax(axis=1).tolist(), levels[:, 0].tolist(), 1)

    def routed(self, members: Sequence[Terms]) -> tuple[Array, Array]:
        """A network's first weights for the terms, and their routes."""
        count = max(len(terms.each) for terms in members)
        weights = np.zeros((len(members), 1, count), np.float32)
        routes = np.zeros((len(members), len(self.scores), count), np.float32)
        for member, terms in enumerate(members):
            for index, term in enumerate(terms.each):
                weights[member, 0, index] = term.deviation / self.unit
                routes[member, self.scores[term.output], index] = 1
        return weights, routes
