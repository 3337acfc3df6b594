"""A sum's weights with the idle ones gone, and the rest short."""

import math
from collections.abc import Callable

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.digits import shortest_near
from rulec.search.additive.linear import Design, evaluate, solve
from rulec.search.windows.growth import Stage

_IDLE_SHARE = 0.002  # Of the loss. A weight that saves less is not worth reading.
_ROUNDING_SHARE = 0.005  # Of the loss, for rounding all the weights.
_MOST_WEIGHT = 120  # In steps, so that a byte still holds it once the others have moved it.


class _Quadratic:
    """The loss near its minimum. As one weight is fixed, the others make up for it."""

    def __init__(self, weights: Floats, hessian: Floats) -> None:
        self.weights, self.covariance = weights.copy(), np.linalg.inv(hessian)
        self.is_free = np.ones(len(weights), bool)

    def fix(self, index: int, value: float) -> None:
        column = self.covariance[:, index] * self.is_free
        self.weights += column * ((value - self.weights[index]) / column[index])
        self.covariance -= np.outer(column, column / column[index])
        self.weights[index], self.is_free[index] = value, False


def _pruned(stage: Stage, rows: Array) -> tuple[Array, Design, Floats]:
    """Which weights stay, their design, and their values."""
    design, objective = stage.design(rows), stage.objective
    fit = evaluate(design, objective, stage.weights.ravel())
    loss = _Quadratic(fit.weights, design.hessian(fit.slopes, None))
    is_weight = np.arange(len(fit.weights)) >= design.n_outputs
    while len(free := np.flatnonzero(loss.is_free & is_weight)):
        costs = loss.weights[free] ** 2 / (2 * loss.covariance.diagonal()[free])
        if costs.min() > _IDLE_SHARE * fit.loss:
            break
        loss.fix(int(free[costs.argmin()]), 0)
    kept = np.flatnonzero(loss.is_free)
    design = Design([design.columns[i] for i in kept], design.outputs[kept], design.ridge[kept])
    return kept, design, loss.weights[kept]


def rounded_weights(stage: Stage, rows: Array, unit: float | None) -> tuple[Floats, float]:
    """The intercepts and then each feature's weights, by the scores, for features from -1 to 1; and
    the step that those weights are multiples of. With the `unit` of a regression's score, they are
    in its values and are short decimals."""
    kept, design, start = _pruned(stage, rows)
    fit, n_scores = solve(design, stage.objective, start, None), design.n_outputs
    means, deviations = (
        np.array([first, *(getattr(term, name) for term in stage.terms)]).repeat(n_scores)[kept]
        for first, name in ((0.0, "mean"), (1.0, "deviation"))
    )
    # From the printed weights to those of standardised features.
    change = np.diag(deviations)
    change[design.outputs, np.arange(len(kept))] += means
    change /= unit or 1
    hessian = change.T @ design.hessian(fit.slopes, None) @ change
    loss = _Quadratic(np.linalg.solve(change, fit.weights), hessian)
    order = n_scores + np.argsort(-np.abs(loss.weights[n_scores:]), kind="stable")
    allowed, step = _ROUNDING_SHARE * max(fit.loss, 1) / max(len(order), 1), 1.0
    shorten: Callable[[float, float], float] = shortest_near
    if unit is None and len(order):
        coarsest = math.sqrt(24 * allowed / np.mean(1 / loss.covariance.diagonal()[order]))
        finest = np.abs(loss.weights[order]).max() / _MOST_WEIGHT
        step = 2.0 ** max(min(math.floor(math.log2(coarsest)), 0), math.ceil(math.log2(finest)))

        def shorten(value: float, _slack: float) -> float:
            return step * min(max(round(value / step), -127), 127)

    for index in order.tolist():
        slack = math.sqrt(2 * allowed * max(loss.covariance[index, index], 0))
        loss.fix(index, shorten(float(loss.weights[index]), slack))
    weights = np.zeros(stage.weights.size)
    weights[kept] = loss.weights
    return weights.reshape(stage.weights.shape), step
