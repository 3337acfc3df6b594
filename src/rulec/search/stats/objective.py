"""A loss on one set of rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulec.arrays import Floats
from rulec.search.stats.loss import Loss
from rulec.search.stats.slopes import Slopes
from rulec.table.dataset import Dataset


class Objective(NamedTuple):
    loss: Loss
    targets: Floats
    """Scores by rows."""
    weights: Floats
    design_effect: float = 1.0
    """How many rows are worth one independent row. The weights are divided by it."""

    @classmethod
    def of(cls, loss: Loss, data: Dataset) -> Objective:
        return cls(loss, loss.targets(data.target), data.weights)

    def evaluate(self, scores: Floats, rows: slice = slice(None)) -> tuple[float, Slopes]:
        """The total loss in nats. `scores` are those of the `rows`."""
        losses, slopes = self.loss.evaluate(scores, self.targets[:, rows], self.weights[rows])
        return float(losses.dot(self.weights[rows])), slopes

    def row_losses(self, scores: Floats) -> Floats:
        return self.loss.evaluate(scores, self.targets, self.weights)[0] * self.weights

    def errors(self, scores: Floats) -> Floats:
        return self.loss.errors(scores, self.targets)

    def mean_error(self, scores: Floats) -> float:
        mean = self.errors(scores) @ (self.weights / self.weights.sum())
        return float(self.loss.as_variance(np.array(mean))) + 1e-300

    def discounted(self, design_effect: float) -> Objective:
        weights = self.weights * (self.design_effect / design_effect)
        return self._replace(weights=weights, design_effect=design_effect)

    def with_noise(self, noise: float) -> Objective:
        return self._replace(loss=replace(self.loss, noise=max(noise, self.loss.least_noise)))

    def with_noise_of(self, scores: Floats, n_fitted: int = 0) -> Objective:
        """Scaled to the errors of these scores, which `n_fitted` weights have flattered."""
        if not self.loss.has_noise:
            return self
        noise, rows = self.loss.noise_of(scores, self.targets, self.weights), self.weights.sum()
        rows *= self.design_effect
        return self.with_noise(noise * rows / max(rows - n_fitted, 1))
