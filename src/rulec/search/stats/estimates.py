"""How sure an error measured on held-out rows is."""

import math
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.metrics import CONFIDENCE


class Estimate(NamedTuple):
    error: float
    low: float
    high: float

    def raised(self, amount: float, most: float = math.inf) -> Estimate:
        return Estimate(*(min(each + amount, most) for each in self))


def _n_distinct(labels: Array) -> int:
    return int(np.count_nonzero(np.bincount(labels)))


class Units(NamedTuple):
    """What is independent of what, among some rows."""

    weights: Floats
    counts: Floats
    """How many observations each row stands for."""
    clusters: Array | None = None
    ids: Array | None = None
    """Which row each is, where a row is tested more than once."""

    @property
    def repeats(self) -> float:
        return 1 if self.ids is None else len(self.ids) / _n_distinct(self.ids)

    @property
    def n_observations(self) -> float:
        return float(self.counts[self.weights > 0].sum()) / self.repeats

    def mean(self, values: Array) -> float:
        return float(values @ (self.weights / self.weights.sum()))

    def standard_error(self, values: Array) -> tuple[float, float]:
        """Of the mean, and its degrees of freedom. Clusters can only add to it."""
        parts = (values - self.mean(values)) * (self.weights / self.weights.sum())
        scale = float(np.abs(parts).max()) or 1.0
        parts, count = parts / scale, max(self.n_observations, 2)
        variance = float(np.sum(parts**2 / self.counts))
        for labels in (self.ids, self.clusters):
            if labels is not None and (n := _n_distinct(labels)) > 1:
                variance, count = max(variance, float(np.sum(np.bincount(labels, parts) ** 2))), n
        return scale * math.sqrt(variance * count / (count - 1)), count - 1

    def estimate(self, errors: Array) -> Estimate:
        """Wilson's interval for a share of wrong rows, and for a squared error, which is skewed,
        Student's on its logarithm."""
        from scipy.special import stdtrit  # Slow to import, and most commands never need it.

        mean, (error, freedom) = self.mean(errors), self.standard_error(errors)
        t = float(stdtrit(freedom, (1 + CONFIDENCE) / 2))
        if errors.dtype != bool:
            factor = math.exp(min(t * error / (mean or 1), 10))
            return Estimate(mean, mean / factor, min(mean * factor, 1e308))
        rows = float(self.weights.sum() ** 2 / np.sum(self.weights**2 / self.counts)) / self.repeats
        prior = (
            t * t / (min(mean * (1 - mean) / error**2, rows) if 0 < mean < 1 and error else rows)
        )
        reach = math.sqrt(prior * max(mean * (1 - mean), 0) + prior**2 / 4)
        low, high = ((mean + prior / 2 + side) / (1 + prior) for side in (-reach, reach))
        return Estimate(mean, min(max(low, 0), mean), max(min(high, 1), mean))
