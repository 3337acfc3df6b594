"""The loss of a set of scores, in nats, and its derivatives. Arrays are outputs by rows."""

from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats

EXACT = 1e-9
"""The share of a target's variance below which an error counts as none."""
LAW = 1e-3
"""A fit that leaves less of the variance than this is trusted to extrapolate, poles and all."""


class Slopes(NamedTuple):
    """A row's Hessian is diag(diagonal) minus the outer product of `coupling`, if there is one."""

    gradient: Floats
    diagonal: Floats
    coupling: Floats | None = None

    @property
    def curvature(self) -> Floats:
        return self.diagonal if self.coupling is None else self.diagonal - self.coupling**2

    def on(self, rows: Array, factors: Floats) -> "Slopes":
        """For a sample of the rows, each standing for `factors` of them."""
        coupling = None if self.coupling is None else self.coupling[:, rows] * np.sqrt(factors)
        return Slopes(self.gradient[:, rows] * factors, self.diagonal[:, rows] * factors, coupling)

    def along(self, directions: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Gauss-Newton matrix, for changes that may touch every output."""
        flat = directions.reshape(len(directions), -1)
        hessian = (flat * self.diagonal.ravel()) @ flat.T
        if self.coupling is not None:
            coupled = (directions * self.coupling).sum(axis=1)
            hessian -= coupled @ coupled.T
        return flat @ self.gradient.ravel(), hessian

    def hessian(self, columns: Floats, outputs: Array) -> Floats:
        """By the weights of `columns`, each of which adds to one output."""
        if self.coupling is None:
            rooted = columns * np.sqrt(self.diagonal)
            return rooted @ rooted.T
        coupled = columns * self.coupling[outputs]
        hessian: Floats = -(coupled @ coupled.T)
        for output, diagonal in enumerate(self.diagonal):
            own = np.flatnonzero(outputs == output)
            hessian[own[:, None], own] += (columns[own] * diagonal) @ columns[own].T
        return hessian


def _odds(log_odds: Floats) -> Floats:
    """Overwrites its argument. Single precision is enough, and several times as fast."""
    np.maximum(log_odds, -80, out=log_odds)
    return np.exp(log_odds, out=log_odds, dtype=np.float32, casting="same_kind")


class Objective:
    """Gaussian for regression, logistic for two classes and multinomial for more."""

    def __init__(self, targets: Floats, weights: Floats, is_regression: bool) -> None:
        self.targets, self.weights, self.is_regression = targets, weights, is_regression
        self.noise = 1.0
        """The variance of a regression's errors, for a target of variance one."""
        self.least_noise = EXACT

    @classmethod
    def of_classes(cls, classes: Array, n_classes: int, weights: Floats) -> "Objective":
        outputs = np.arange(n_classes == 2, n_classes)
        return cls((classes == outputs[:, None]).astype(np.float64), weights, False)

    @property
    def shares(self) -> Floats:
        """A classifier's targets, with a row for every class."""
        return (
            np.vstack([1 - self.targets, self.targets]) if len(self.targets) == 1 else self.targets
        )

    def _probabilities(self, scores: Floats) -> tuple[Floats, Floats]:
        """And the log of what normalises them."""
        top = scores.max(axis=0) if len(scores) > 1 else np.maximum(scores[0], 0)
        odds = _odds(scores - top)
        total = odds.sum(axis=0) + (0 if len(scores) > 1 else _odds(-top))
        odds *= 1 / total
        return odds, np.log(total) + top

    def predictions(self, scores: Floats) -> Floats:
        return scores if self.is_regression else self._probabilities(scores)[0]

    def evaluate(self, scores: Floats, rows: slice = slice(None)) -> tuple[float, Slopes]:
        """`scores` are those of the `rows`."""
        targets, weights = self.targets[:, rows], self.weights[rows]
        if self.is_regression:
            precision = weights[None] / self.noise
            gradient = (scores - targets) * precision
            return float(np.vdot(gradient, scores - targets)) / 2, Slopes(gradient, precision)
        shares, normaliser = self._probabilities(scores)
        loss = float((normaliser - (scores * targets).sum(axis=0)).dot(weights))
        gradient = (shares - targets) * weights
        if len(scores) == 1:
            return loss, Slopes(gradient, shares * (1 - shares) * weights)
        return loss, Slopes(gradient, shares * weights, shares * np.sqrt(weights))

    def cautious(self, slopes: Slopes) -> Slopes:
        """Where a class is confidently wrong, the curvature is so slight that a quadratic model
        promises more than the row's whole loss. This raises it until it does not."""
        if self.is_regression:
            return slopes
        wrong = np.clip(np.abs(slopes.gradient) / self.weights, 1e-9, 1 - 1e-9)
        enough = self.weights * wrong**2 / (-2 * np.log1p(-wrong))
        return slopes._replace(diagonal=slopes.diagonal + np.maximum(enough - slopes.curvature, 0))

    def squared_errors(self, scores: Floats) -> Floats:
        """Each row's squared error, or its Brier score."""
        errors: Floats = ((self.predictions(scores) - self.targets) ** 2).sum(axis=0)
        return errors * (2 if len(scores) == 1 and not self.is_regression else 1)

    def mean_squared_error(self, scores: Floats) -> float:
        return float(np.average(self.squared_errors(scores), weights=self.weights)) + 1e-300

    def misses(self, scores: Floats) -> Floats:
        """Each row's squared error, or whether its class is wrong."""
        if self.is_regression:
            return self.squared_errors(scores)
        if len(scores) == 1:
            scores = np.vstack([np.zeros_like(scores), scores])
        wrong: Floats = 1 - np.take_along_axis(self.shares, scores.argmax(axis=0)[None], axis=0)[0]
        return wrong
