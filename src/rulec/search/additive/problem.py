"""The target as the search sees it, and a stage's scores on any rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.evaluate import Evaluator
from rulec.rule.rule import Function
from rulec.search.additive.linear import Design, column_type
from rulec.search.additive.stepwise import Stage
from rulec.search.additive.terms import Term
from rulec.search.stats.objective import Objective
from rulec.search.stats.safety import target_limits
from rulec.table.dataset import Dataset


@dataclass
class Problem:
    """The training rows, with the classes in the search's own order."""

    data: Dataset
    classes: Array
    functions: tuple[Function, ...]

    @cached_property
    def centre(self) -> float:
        return 0.0 if self.data.n_classes else self.data.signature.fallback

    @cached_property
    def unit(self) -> float:
        if self.data.n_classes:
            return 1.0
        gaps = self.data.target - self.centre
        largest = float(np.abs(gaps).max()) or 1.0
        return (
            largest * math.sqrt(np.average((gaps / largest) ** 2, weights=self.data.weights)) or 1.0
        )

    @cached_property
    def limits(self) -> tuple[float, float]:
        return target_limits(self.data)

    def objective(self, data: Dataset) -> Objective:
        if not data.n_classes:
            return Objective(((data.target - self.centre) / self.unit)[None], data.weights, True)
        return Objective.of_classes(data.target, data.n_classes, data.weights)


class Rows:
    """The stages' terms on any set of rows."""

    def __init__(self, problem: Problem, data: Dataset, objective: Objective | None = None) -> None:
        self.problem, self.data = problem, data
        self.objective = objective or problem.objective(data)
        self.evaluate = Evaluator(data.signature, data.columns, problem.functions)
        self._values: dict[Term, Floats] = {}

    def _standard(self, term: Term) -> Floats:
        with np.errstate(all="ignore"):
            values = (self.evaluate(term.node) - term.mean) * (1 / term.deviation)
        values[np.isnan(values)] = 0
        return values.clip(-1e12, 1e12, out=values).astype(column_type(self.objective), copy=False)

    def design(self, stage: Stage) -> Design:
        known = self._values  # The last stage's, since the next shares most of its terms.
        self._values = {
            term: known[term] if term in known else self._standard(term) for term, _ in stage.uses
        }
        columns = [self._values[use.term] for use in stage.uses]
        intercepts = Design.of_intercepts(self.objective)
        return intercepts.widened(columns, [use.output for use in stage.uses], stage.ridge)

    def scores(self, stage: Stage) -> Floats:
        scores, problem = self.design(stage).scores(stage.weights), self.problem
        if not self.objective.is_regression:
            return scores
        low, high = ((limit - problem.centre) / problem.unit for limit in problem.limits)
        return np.clip(scores, low, high)
