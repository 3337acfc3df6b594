"""The weights of a fixed set of terms."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.codegen.kernel import SAMPLE
from rulec.search.plan import Plan
from rulec.search.stats.newton import Steps, constrained_line_search, line_search, minimise
from rulec.search.stats.objective import Objective
from rulec.search.stats.slopes import Slopes
from rulec.threads import shared_map, slices

_LEAST_SLICE_CELLS, _LEAST_SLICE_SCORES = 1 << 18, 15_000
_INTERCEPT_RIDGE = 1e-3
_SAMPLED_STEPS = 5  # If Newton's method needs more, the sample has missed some rare rows.


class Sample(NamedTuple):
    """The rows on which candidates are ranked and curvature is measured."""

    rows: Array
    factors: Floats
    """How many rows each stands for."""


class Design:
    """Standardised columns that each add to one output, after an intercept for each output."""

    def __init__(self, columns: list[Floats], outputs: Array, ridge: Floats) -> None:
        self.columns, self.outputs, self.ridge = columns, outputs, ridge
        self.n_outputs, self.n_rows = int(outputs.max()) + 1, len(columns[0])
        self.constraints: Floats | None = None
        """Rows whose products with the weights must not be negative."""
        self._sampled: tuple[Sample | None, Floats] = None, np.empty(0)

    @classmethod
    def of_intercepts(cls, objective: Objective) -> Design:
        n_outputs, n_rows = objective.targets.shape
        ones: Floats = np.ones(n_rows, column_type(objective))
        return cls([ones] * n_outputs, np.arange(n_outputs), np.full(n_outputs, _INTERCEPT_RIDGE))

    def widened(self, columns: list[Floats], outputs: list[int], ridge: float) -> Design:
        return Design(
            self.columns + columns,
            np.append(self.outputs, np.array(outputs, np.intp)),
            np.append(self.ridge, np.full(len(columns), ridge)),
        )

    @cached_property
    def _members(self) -> list[Array]:
        return [np.flatnonzero(self.outputs == output) for output in range(self.n_outputs)]

    def by_output(self, rows: slice) -> Iterator[tuple[Array, Floats]]:
        """Each output's weights, and their columns side by side on these rows."""
        for own in self._members:
            yield own, np.array([self.columns[index][rows] for index in own.tolist()])

    def matrix(self, sample: Sample | None, rows: slice = slice(None)) -> Floats:
        """The columns on these rows of the sample, or of the table."""
        if sample is None:
            return np.array([column[rows] for column in self.columns])
        if self._sampled[0] is not sample:
            self._sampled = sample, np.array([c.take(sample.rows) for c in self.columns])
        return self._sampled[1][:, rows]

    def scores(self, weights: Floats, rows: slice = slice(None)) -> Floats:
        weights = weights.astype(self.columns[0].dtype, copy=False)
        scores = np.array([weights[own] @ columns for own, columns in self.by_output(rows)])
        return scores if self.n_outputs > 1 else scores.astype(np.float64, copy=False)

    def gradient(self, slopes: Slopes, weights: Floats) -> Floats:
        by_output = list(slopes.gradient.astype(self.columns[0].dtype, copy=False))
        pairs = zip(self.columns, self.outputs.tolist(), strict=True)
        products: Floats = np.array([column.dot(by_output[output]) for column, output in pairs])
        return products + self.ridge * weights

    def hessian(self, slopes: Slopes, sample: Sample | None) -> Floats:
        if sample:
            slopes = slopes.on(*sample)
            self.matrix(sample)  # Gathered once, before the threads need it.

        def part(rows: slice) -> Floats:
            own = Slopes._make(
                each if each is None else each[:, rows].astype(np.float64, copy=False)
                for each in slopes
            )
            return own.hessian(self.matrix(sample, rows), self.outputs)

        least = max(_LEAST_SLICE_CELLS // len(self.columns), 1024)
        parts = shared_map(part, slices(slopes.gradient.shape[1], least))
        return sum(parts, np.diag(self.ridge))


class Fit(NamedTuple):
    weights: Floats
    loss: float
    """With the ridge penalty."""
    scores: Floats
    slopes: Slopes


def evaluate(design: Design, objective: Objective, weights: Floats) -> Fit:
    def part(rows: slice) -> tuple[Floats, float, Slopes]:
        scores = design.scores(weights, rows)
        return scores, *objective.evaluate(scores, rows)

    penalty, least = float(design.ridge @ weights**2) / 2, _LEAST_SLICE_SCORES // design.n_outputs
    if len(row_slices := slices(design.n_rows, max(least, 4096))) == 1:
        scores, loss, slopes = part(row_slices[0])
        return Fit(weights, loss + penalty, scores, slopes)
    by_rows, losses, parts = zip(*shared_map(part, row_slices), strict=True)
    joined = (np.hstack(each) for each in zip(*parts, strict=True) if each[0] is not None)
    return Fit(weights, sum(losses) + penalty, np.hstack(by_rows), Slopes(*joined))


def race_rows(objective: Objective) -> int:
    return Plan.race_rows(*objective.targets.shape[::-1])


def column_type(objective: Objective) -> type:
    """Single precision halves a large classifier's memory. A regression may turn out exact."""
    is_sampled = race_rows(objective) < len(objective.weights)
    return np.float32 if is_sampled and not objective.loss.has_noise else np.float64


def curvature_sample(objective: Objective, sample: Sample | None) -> Sample | None:
    """An exact fit needs the exact Hessian."""
    return None if objective.loss.has_noise else sample


def draw_sample(fit: Fit, objective: Objective, rng: Generator) -> Sample | None:
    """Rows drawn in proportion to what they can teach, if there are too many to use them all.
    The first few are always there, since the kernel places constants by them."""
    if (size := race_rows(objective)) == len(objective.weights):
        return None
    slopes, count = fit.slopes, size - SAMPLE
    need = np.sqrt((slopes.gradient**2 + np.abs(slopes.curvature) * objective.weights).sum(axis=0))
    need = (need + 0.1 * need.mean() + 1e-300)[SAMPLE:]
    marks = (np.arange(count) + rng.random()) * (need.sum() / count)
    rows = np.minimum(need.cumsum().searchsorted(marks), len(need) - 1)
    factors = need.sum() / count / need[rows]
    return Sample(np.append(np.arange(SAMPLE), rows + SAMPLE), np.append(np.ones(SAMPLE), factors))


def solve(design: Design, objective: Objective, weights: Floats, sample: Sample | None) -> Fit:
    samples = repeat(curvature_sample(objective, sample), _SAMPLED_STEPS)

    def derivatives(fit: Fit) -> tuple[Floats, Floats]:
        hessian = design.hessian(fit.slopes, next(samples, None))
        return design.gradient(fit.slopes, fit.weights), hessian

    at = partial(evaluate, design, objective)
    start = at(weights)
    steps: Steps = line_search
    if (rows := design.constraints) is not None:
        steps = constrained_line_search(rows)
        if (rows @ weights).min() < 0:  # A whole step lands within the constraints.
            gradient, hessian = derivatives(start)
            start = at(weights + next(iter(steps(hessian, gradient, weights))))
    return minimise(start, at, derivatives, steps, objective.loss.least_gain)
