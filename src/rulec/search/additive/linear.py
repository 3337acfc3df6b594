"""The weights of a fixed set of terms."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array, Floats
from rulec.codegen.kernel import SAMPLE
from rulec.search.objective import Objective, Slopes

_INTERCEPT_RIDGE = 1e-3
_SAMPLE_ROWS = 2048


class Sample(NamedTuple):
    """The rows on which candidates are ranked and curvature is measured."""

    rows: Array
    factors: Floats
    """How many rows each stands for."""


class Design:
    """Standardised columns that each add to one output, after an intercept for each output."""

    def __init__(
        self, columns: list[Floats], outputs: list[int], n_outputs: int, n_rows: int, ridge: float
    ) -> None:
        self.n_outputs = n_outputs
        self.outputs = np.array([*range(n_outputs), *outputs], np.intp)
        self.ridge = np.full(len(self.outputs), ridge)
        self.ridge[:n_outputs] = _INTERCEPT_RIDGE
        columns = [*[np.ones(n_rows)] * n_outputs, *columns]
        order = self.outputs.argsort(kind="stable")
        self._places = order.argsort()
        self._sorted = np.array([columns[index] for index in order])
        ends = np.bincount(self.outputs).cumsum().tolist()
        self._groups = [
            (order[start:end], self._sorted[start:end]) for start, end in pairwise([0, *ends])
        ]

    def matrix(self, sample: Sample | None) -> Floats:
        columns = self._sorted.take(sample.rows, axis=1) if sample else self._sorted
        return columns if self.n_outputs == 1 else columns[self._places]

    def scores(self, weights: Floats) -> Floats:
        return np.array([weights[own] @ columns for own, columns in self._groups])

    def gradient(self, slopes: Slopes, weights: Floats) -> Floats:
        gradient: Floats = self.ridge * weights
        for (own, columns), by_row in zip(self._groups, slopes.gradient, strict=True):
            gradient[own] += columns @ by_row
        return gradient

    def hessian(self, slopes: Slopes, sample: Sample | None) -> Floats:
        slopes = slopes.on(*sample) if sample else slopes
        return slopes.hessian(self.matrix(sample), self.outputs) + np.diag(self.ridge)


class Fit(NamedTuple):
    weights: Floats
    loss: float
    """With the ridge penalty."""
    scores: Floats
    slopes: Slopes


def evaluate(design: Design, objective: Objective, weights: Floats) -> Fit:
    scores = design.scores(weights)
    loss, slopes = objective.evaluate(scores)
    return Fit(weights, loss + float(design.ridge @ weights**2) / 2, scores, slopes)


def sample_size(objective: Objective) -> int:
    n_outputs, n_rows = objective.targets.shape
    wanted = _SAMPLE_ROWS * (2 if n_outputs == 1 else 1)
    return n_rows if n_rows < 1.75 * wanted else wanted


def draw_sample(fit: Fit, objective: Objective, rng: Generator) -> Sample | None:
    """Rows drawn in proportion to what they can teach, if there are too many to use them all.
    The first few are always there, since the kernel places constants by them."""
    if (size := sample_size(objective)) == len(objective.weights):
        return None
    slopes, count = fit.slopes, size - SAMPLE
    need = np.sqrt((slopes.gradient**2 + np.abs(slopes.curvature) * objective.weights).sum(axis=0))
    need = (need + 0.1 * need.mean() + 1e-300)[SAMPLE:]
    marks = (np.arange(count) + rng.random()) * (need.sum() / count)
    rows = np.minimum(need.cumsum().searchsorted(marks), len(need) - 1)
    factors = need.sum() / count / need[rows]
    return Sample(np.append(np.arange(SAMPLE), rows + SAMPLE), np.append(np.ones(SAMPLE), factors))


def solve(design: Design, objective: Objective, weights: Floats, sample: Sample | None) -> Fit:
    """Newton's method from `weights`, halving any step that does not help."""
    fit = evaluate(design, objective, weights)
    for _ in range(25):
        gradient = design.gradient(fit.slopes, fit.weights)
        hessian = design.hessian(fit.slopes, None if objective.is_regression else sample)
        step = np.linalg.solve(hessian, gradient)
        for shrink in 0.4 ** np.arange(12):
            if (trial := evaluate(design, objective, fit.weights - shrink * step)).loss <= fit.loss:
                break
        else:
            break
        gain, fit = fit.loss - trial.loss, trial
        if objective.is_regression or (shrink == 1 and gain < 0.2 + 0.003 * fit.loss):
            break
    return fit
