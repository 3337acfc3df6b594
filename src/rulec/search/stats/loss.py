"""What a loss must provide, as one immutable class; and the loss for classes.

A rule's *outputs* are its value, or its log odds for every class. A search works on *scores*, which
are the outputs after the loss's link and scaling. Arrays are outputs, or scores, by rows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.rule import Function
from rulec.search.stats.sampling import classes_in_row_order
from rulec.search.stats.slopes import Slopes
from rulec.table.dataset import Dataset

EXACT = 1e-9
"""The share of a target's variance below which an error counts as none."""
NEARLY_EXACT = 1e-4
"""No search leaves so little by luck."""
LAW = 1e-3
"""A fit that leaves less of the variance than this is trusted to extrapolate, poles and all."""


@dataclass(frozen=True, kw_only=True)
class Loss(ABC):
    has_noise: ClassVar[bool] = True
    """Whether the size of the errors is estimated, so that a fit may turn out exact."""
    may_move_target: ClassVar[bool] = True
    """Whether only the gap between a value and its target counts."""
    expression: Function | None = None
    """The user's own, for the kernel to compile."""
    noise: float = 1.0
    """The variance of the errors, as a share of the target's. It puts the loss in nats."""
    least_noise: float = EXACT

    @classmethod
    @abstractmethod
    def of(cls, data: Dataset) -> Self:
        """Scaled to these rows' targets."""

    @abstractmethod
    def targets(self, target: Array) -> Floats:
        """A table's target column as the scores are compared with it."""

    @abstractmethod
    def scores_of(self, outputs: Floats) -> Floats: ...

    @abstractmethod
    def outputs_of(self, scores: Floats) -> Floats: ...

    @abstractmethod
    def evaluate(self, scores: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Slopes]:
        """Each row's loss in nats, and the derivatives of their weighted sum."""

    def gradient(self, scores: Floats, targets: Floats) -> Floats:
        """Of each row's loss where the noise is 1. Rows may have any number of axes."""
        return self.expected(scores) - targets

    @property
    def link_nodes(self) -> int:
        """What it takes to turn a sum of terms into an output."""
        return 0

    def expected(self, scores: Floats) -> Floats:
        """The targets that these scores would fit perfectly."""
        return scores

    def errors(self, scores: Floats, targets: Floats) -> Floats:
        """Each row's error, by which rules are compared. It does not depend on `noise`."""
        errors: Floats = ((self.expected(scores) - targets) ** 2).sum(axis=0)
        return errors

    def as_variance(self, mean_errors: Floats) -> Floats:
        """Means of `errors` on the scale of a squared error, on which size has its price."""
        return mean_errors

    def noise_of(self, scores: Floats, targets: Floats, weights: Floats) -> float:
        return float(np.average(self.errors(scores, targets), weights=weights))

    def least_gain(self, total: float) -> float:
        """In nats: what a Newton step must gain for another to be worth taking."""
        return 0.2 + 0.003 * total

    def for_screening(self, slopes: Slopes, weights: Floats) -> Slopes:
        """With the curvature that best foretells what a new term would save."""
        return slopes

    def for_student(self) -> Loss:
        """The loss for following a teacher, whose answers hold no noise."""
        return self


@dataclass(frozen=True, kw_only=True)
class LogLoss(Loss):
    """Logistic for two classes, and multinomial for more. Its `errors` are Brier scores."""

    has_noise = False
    classes: tuple[int, ...]
    """In the order of the scores, which their names must not steer. Of two, the first has none."""
    offsets: tuple[float, ...] = ()
    """By class: what emphasis on its rows adds to its true log odds."""

    @classmethod
    def of(cls, data: Dataset) -> Self:
        return cls(classes=tuple(classes_in_row_order(data).tolist()))

    def targets(self, target: Array) -> Floats:
        scored = np.array(self.classes[len(self.classes) == 2 :])
        return np.array(target == scored[:, None], np.float32 if scored[1:].size else np.float64)

    def scores_of(self, outputs: Floats) -> Floats:
        scores = (outputs + self._offsets)[list(self.classes)]
        return scores[1:] - scores[0] if len(scores) == 2 else scores

    def outputs_of(self, scores: Floats) -> Floats:
        return self._by_class(scores, np.zeros_like(scores)) - self._offsets

    @property
    def _offsets(self) -> Floats:
        return np.array(self.offsets or [0.0])[:, None]

    def shares_of(self, targets: Floats) -> Floats:
        """Targets as each class's probability."""
        return self._by_class(targets, 1 - targets)

    def _by_class(self, rows: Floats, first_of_two: Floats) -> Floats:
        whole = np.vstack([first_of_two, rows]) if len(rows) == 1 else rows
        return whole[np.argsort(self.classes)]

    def expected(self, scores: Floats) -> Floats:
        return _probabilities(scores)[0]

    def evaluate(self, scores: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Slopes]:
        shares, normaliser = _probabilities(scores)
        weights = weights.astype(scores.dtype, copy=False)
        losses, gradient = normaliser - (scores * targets).sum(axis=0), (shares - targets) * weights
        if len(scores) == 1:
            return losses, Slopes(gradient, shares * (1 - shares) * weights)
        return losses, Slopes(gradient, shares * weights, shares * np.sqrt(weights))

    def errors(self, scores: Floats, targets: Floats) -> Floats:
        return super().errors(scores, targets) * (2 if len(scores) == 1 else 1)

    def for_screening(self, slopes: Slopes, weights: Floats) -> Slopes:
        """Where a class is confidently wrong, the curvature is so slight that a quadratic model
        promises more than the row's whole loss. This raises it until it does not."""
        weights = weights.astype(slopes.gradient.dtype, copy=False)
        margin = max(1e-9, float(np.finfo(weights.dtype).eps))
        wrong = np.clip(np.abs(slopes.gradient) / weights, margin, 1 - margin)
        enough = weights * wrong**2 / (-2 * np.log1p(-wrong))
        return slopes._replace(diagonal=slopes.diagonal + np.maximum(enough - slopes.curvature, 0))


def _odds(log_odds: Floats) -> Floats:
    """Overwrites its argument. Single precision is enough, and several times as fast."""
    np.maximum(log_odds, -80, out=log_odds)
    return np.exp(log_odds, out=log_odds, dtype=np.float32, casting="same_kind")


def _probabilities(scores: Floats) -> tuple[Floats, Floats]:
    """And the log of what normalises them."""
    top = scores.max(axis=0) if len(scores) > 1 else np.maximum(scores[0], 0)
    odds = _odds(scores - top)
    total = odds.sum(axis=0) + (0 if len(scores) > 1 else _odds(-top))
    odds *= 1 / total
    return odds, np.log(total, dtype=np.float32) + top
