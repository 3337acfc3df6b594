"""The best mixture of several models' scores."""

from typing import NamedTuple

import numpy as np

from rulec.arrays import Floats
from rulec.search.stats.newton import bounded_line_search, minimise
from rulec.search.stats.objective import Objective
from rulec.search.stats.slopes import Slopes

_LEAST_GAIN = 0.01  # Nats.


class Blend(NamedTuple):
    shares: Floats
    intercepts: Floats

    def __call__(self, answers: Floats) -> Floats:
        """`answers` are models by scores by rows."""
        return np.tensordot(self.shares, answers, 1) + self.intercepts[:, None]

    def shrunk(self, factor: float, answers: Floats) -> Blend:
        level = self.shares @ answers.mean(axis=2)
        return Blend(factor * self.shares, self.intercepts + (1 - factor) * level)


class _Point(NamedTuple):
    weights: Floats
    loss: float
    slopes: Slopes


def best_blend(answers: Floats, objective: Objective) -> Blend:
    """No share is negative."""
    count, n_scores, n_rows = answers.shape
    basis = np.concatenate([answers, np.eye(n_scores)[:, :, None].repeat(n_rows, axis=2)])
    ridge = np.append(answers.var(axis=2).mean(axis=1) + 1e-9, np.full(n_scores, 0.01))
    floor = np.append(np.zeros(count), np.full(n_scores, -np.inf))

    def evaluate(weights: Floats) -> _Point:
        loss, slopes = objective.evaluate(np.tensordot(weights, basis, 1))
        return _Point(weights, loss + float(ridge @ weights**2) / 2, slopes)

    def derivatives(point: _Point) -> tuple[Floats, Floats]:
        gradient, hessian = point.slopes.along(basis)
        return gradient + ridge * point.weights, hessian + np.diag(ridge)

    start, steps = evaluate(np.zeros(len(basis))), bounded_line_search(floor)
    weights = minimise(start, evaluate, derivatives, steps, lambda _: _LEAST_GAIN).weights
    return Blend(weights[:count], weights[count:])
