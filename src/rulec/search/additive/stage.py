"""A sum of terms as it stood after a step, and its scores on any rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulec.arrays import Floats, rows_of
from rulec.rule.evaluate import Evaluator
from rulec.rule.rule import Function
from rulec.search.additive.costs import Use
from rulec.search.additive.linear import Design, column_type
from rulec.search.additive.terms import Term
from rulec.search.stats.objective import Objective
from rulec.table.dataset import Dataset

SAMPLE_ROWS = 2000
_WILDEST = 1e12  # Deviations. A term is held there, so that no sum of terms overflows.


class Stage(NamedTuple):
    uses: list[Use]
    weights: Floats
    nodes: int
    """Of the terms and their weights, with what is shared counted once."""
    error: float
    """On its training rows."""
    ridge: float
    noise: float
    design_effect: float


class Scorer:
    """Evaluates stages on one set of rows."""

    def __init__(
        self,
        data: Dataset,
        objective: Objective,
        functions: Sequence[Function],
        limits: tuple[float, float] | None,
    ) -> None:
        """A regression's value is held within the `limits`, as its finished rule's will be."""
        self.data, self.objective, self.limits = data, objective, limits
        self.functions = tuple(functions)
        self.evaluate = Evaluator(data.signature, data.columns, functions)
        some = rows_of(data.columns, slice(SAMPLE_ROWS))
        self.sample = Evaluator(data.signature, some, functions)
        self._values: dict[Term, Floats] = {}

    def _standard(self, term: Term) -> Floats:
        with np.errstate(all="ignore"):
            values = self.evaluate(term.node) - term.mean
            values *= 1 / term.deviation
        if not -_WILDEST <= values.min() <= values.max() <= _WILDEST:
            np.nan_to_num(values, copy=False).clip(-_WILDEST, _WILDEST, out=values)
        return values.astype(column_type(self.objective), copy=False)

    def design(self, stage: Stage) -> Design:
        known = self._values  # The last stage's, since the next shares most of its terms.
        self._values = values = {
            term: known[term] if term in known else self._standard(term) for term, _ in stage.uses
        }
        columns = [values[use.term] for use in stage.uses]
        intercepts = Design.of_intercepts(self.objective)
        return intercepts.widened(columns, [use.output for use in stage.uses], stage.ridge)

    def scores(self, stage: Stage) -> Floats:
        scores = self.design(stage).scores(stage.weights)
        if self.limits is None:
            return scores
        low, high = self.objective.loss.scores_of(np.array([self.limits]))[0]
        return scores.clip(low, high, out=scores)
