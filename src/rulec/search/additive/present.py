"""The terms that a growing sum has at present, with their fitted weights."""

import math
from collections import Counter

import numpy as np

from rulec.rule.node import Node
from rulec.search.additive import linear
from rulec.search.additive.costs import Use, parts_of, total_size
from rulec.search.additive.linear import Design, Fit, Sample
from rulec.search.additive.stage import Stage
from rulec.search.stats.loss import EXACT
from rulec.search.stats.objective import Objective

_FIRST_RIDGE, _LEAST_RIDGE = 0.3, 0.01
_STALE_NOISE, _STALE_RIDGE = 0.7, 0.15  # Changes that call for solving the weights again.


class PresentSum:
    uses: list[Use]
    design: Design
    fit: Fit
    parts: Counter[Node]

    def __init__(self, objective: Objective) -> None:
        self.objective, self.ridge = objective, _FIRST_RIDGE
        self._intercepts = Design.of_intercepts(objective)
        start = np.zeros(len(objective.targets))
        self.adopt([], self._intercepts, linear.solve(self._intercepts, objective, start, None))

    @property
    def is_exact(self) -> bool:
        return self.objective.loss.noise <= EXACT

    def design_of(self, uses: list[Use]) -> Design:
        columns, outputs = [use.term.values for use in uses], [use.output for use in uses]
        return self._intercepts.widened(columns, outputs, self.ridge)

    def adopt(
        self, uses: list[Use], design: Design, fit: Fit, sample: Sample | None = None
    ) -> None:
        """Also estimates anew the noise, or for a loss without any, how large the weights run."""
        objective, own = self.objective, fit.weights[design.n_outputs :]
        if objective.loss.has_noise:
            self.objective = objective.with_noise_of(fit.scores, len(fit.weights))
            if self.objective.loss.noise < _STALE_NOISE * objective.loss.noise:
                fit = linear.solve(design, self.objective, fit.weights, sample)
            else:
                fit = linear.evaluate(design, self.objective, fit.weights)
        else:
            ridge = max((len(own) + 2) / float(own @ own + 2 / _FIRST_RIDGE), _LEAST_RIDGE)
            if abs(math.log(ridge / self.ridge)) > _STALE_RIDGE:
                design.ridge[design.n_outputs :] = self.ridge = ridge
                fit = linear.solve(design, objective, fit.weights, sample)
        self.uses, self.design, self.parts = uses, design, parts_of(uses)
        self.fit = fit._replace(
            slopes=self.objective.loss.for_screening(fit.slopes, objective.weights)
        )

    def stage(self) -> Stage:
        bare = [Use(term.bare, output) for term, output in self.uses]
        error, noise = self.objective.mean_error(self.fit.scores), self.objective.loss.noise
        return Stage(bare, self.fit.weights, total_size(self.uses), error, self.ridge, noise)
