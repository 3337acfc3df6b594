"""The terms that a growing sum has at present, with their fitted weights."""

import math
from collections import Counter

import numpy as np

from rulec.rule.node import Node
from rulec.search.additive import linear
from rulec.search.additive.constraints import constraints_on
from rulec.search.additive.costs import Use, parts_of, total_size
from rulec.search.additive.linear import Design, Fit, Sample
from rulec.search.additive.stage import Stage
from rulec.search.stats.dependence import Dependence
from rulec.search.stats.loss import EXACT
from rulec.search.stats.objective import Objective

_FIRST_RIDGE, _LEAST_RIDGE = 0.3, 0.01
# Changes that call for solving the weights again.
_STALE_NOISE, _STALE_RIDGE, _STALE_EFFECT = 0.7, 0.15, 0.2


class PresentSum:
    uses: list[Use]
    design: Design
    fit: Fit
    parts: Counter[Node]

    def __init__(self, objective: Objective, dependence: Dependence | None) -> None:
        self.objective, self.dependence, self.ridge = objective, dependence, _FIRST_RIDGE
        self._intercepts = Design.of_intercepts(objective)
        start = np.zeros(len(objective.targets))
        self.adopt([], self._intercepts, linear.solve(self._intercepts, objective, start, None))

    @property
    def is_exact(self) -> bool:
        return self.objective.loss.noise <= EXACT

    @property
    def error(self) -> float:
        return self.objective.mean_error(self.fit.scores)

    def weights_by_use(self) -> dict[Use, float]:
        return dict(zip(self.uses, self.fit.weights[self.design.n_outputs :].tolist(), strict=True))

    def design_of(self, uses: list[Use]) -> Design:
        columns, outputs = [use.term.values for use in uses], [use.output for use in uses]
        design = self._intercepts.widened(columns, outputs, self.ridge)
        design.constraints = constraints_on(uses, design.n_outputs)
        return design

    def adopt(
        self, uses: list[Use], design: Design, fit: Fit, sample: Sample | None = None
    ) -> None:
        """Also estimates anew the noise, or for a loss without any, how large the weights run."""
        fit = self._discounted(design, fit, sample)
        objective, own = self.objective, fit.weights[design.n_outputs :]
        if objective.loss.has_noise:
            self.objective = objective.with_noise_of(fit.scores, len(fit.weights))
            if self.objective.loss.noise < _STALE_NOISE * objective.loss.noise:
                fit = linear.solve(design, self.objective, fit.weights, sample)
            else:
                fit = linear.evaluate(design, self.objective, fit.weights)
        else:
            # MacKay's update. Counting the weights that the ridge decides would let it run away.
            variances = np.linalg.inv(design.hessian(fit.slopes, sample)).diagonal()
            n_determined = len(own) - self.ridge * float(variances[design.n_outputs :].sum())
            ridge = max((n_determined + 2) / float(own @ own + 2 / _FIRST_RIDGE), _LEAST_RIDGE)
            if abs(math.log(ridge / self.ridge)) > _STALE_RIDGE:
                design.ridge[design.n_outputs :] = self.ridge = ridge
                fit = linear.solve(design, objective, fit.weights, sample)
        self.uses, self.design, self.parts = uses, design, parts_of(uses)
        self.fit = fit._replace(
            slopes=self.objective.loss.for_screening(fit.slopes, objective.weights)
        )

    def _discounted(self, design: Design, fit: Fit, sample: Sample | None) -> Fit:
        """Rows that err together count as fewer, or terms would pay that only tell them apart."""
        if not self.dependence:
            return fit
        effect = self.dependence.design_effect(fit.slopes.gradient)
        if abs(math.log(effect / self.objective.design_effect)) < _STALE_EFFECT:
            return fit
        self.objective = self.objective.discounted(effect)
        return linear.solve(design, self.objective, fit.weights, sample)

    def stage(self) -> Stage:
        bare = [Use(term.bare, output) for term, output in self.uses]
        error, noise = self.error, self.objective.loss.noise
        nodes, effect = total_size(self.uses), self.objective.design_effect
        return Stage(bare, self.fit.weights, nodes, error, self.ridge, noise, effect)
