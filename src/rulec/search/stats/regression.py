"""The named losses for a rule that gives a number."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError
from rulec.rule.node import Node, apply, const, size
from rulec.search.stats.loss import Loss
from rulec.search.stats.slopes import Slopes
from rulec.table.dataset import Dataset


def _deviation(gaps: Floats, weights: Floats) -> float:
    """The root mean square, without overflow, and never zero."""
    largest = float(np.abs(gaps).max()) or 1.0
    return largest * math.sqrt(np.average((gaps / largest) ** 2, weights=weights)) or 1.0


@dataclass(frozen=True, kw_only=True)
class RegressionLoss(Loss):
    """A score is (link(value) - centre) / unit."""

    kernel_name: ClassVar[str]
    """Its row of the kernel's table of losses, which judges values and not scores."""
    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, data: Dataset) -> Self:
        centre = data.signature.fallback
        return cls(centre=centre, unit=_deviation(data.target - centre, data.weights))

    def link(self, values: Floats) -> Floats:
        return values

    def inverse_link(self, linked: Floats) -> Floats:
        return linked

    def written_inverse(self, linked: Node) -> Node:
        """`inverse_link` in the rule language."""
        return linked

    def kernel_parameters(self) -> tuple[float, ...]:
        return (1 / self.unit,)

    def targets(self, target: Array) -> Floats:
        return self.scores_of(target[None])

    def scores_of(self, outputs: Floats) -> Floats:
        return (self.link(outputs) - self.centre) / self.unit

    def outputs_of(self, scores: Floats) -> Floats:
        return self.inverse_link(scores * self.unit + self.centre)


@dataclass(frozen=True, kw_only=True)
class Squared(RegressionLoss):
    kernel_name = "SQUARED"

    def least_gain(self, total: float) -> float:
        return math.inf  # The first step reaches the minimum.

    def evaluate(self, scores: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Slopes]:
        errors, precision = scores - targets, weights[None] / self.noise
        return errors[0] ** 2 * (0.5 / self.noise), Slopes(errors * precision, precision)


@dataclass(frozen=True, kw_only=True)
class Huber(RegressionLoss):
    """Squared for small errors and absolute for large ones. The knee between them follows the
    noise, so rules are compared by their absolute errors, which stay put."""

    kernel_name = "HUBER"
    knee: ClassVar[float] = 1.345
    """In deviations of the noise. It keeps 95% of least squares' efficiency on normal noise."""
    slope: ClassVar[float] = 1.345
    """Nats for each deviation beyond the knee."""
    _KERNEL_NOISE: ClassVar[float] = 0.15  # Assumed, since no one fit there could estimate it.
    _TYPICAL_SHARE: ClassVar[float] = 0.8  # The rest of the rows may be outliers.

    @classmethod
    def of(cls, data: Dataset) -> Self:
        centre = float(np.median(data.target))
        return cls(centre=centre, unit=cls._spread(data.target - centre, data.weights) or 1.0)

    @classmethod
    def _spread(cls, gaps: Floats, weights: Floats) -> float:
        """The deviation of normal gaps, which outliers barely move."""
        sizes = np.abs(gaps)
        cap = 2 * np.quantile(sizes, cls._TYPICAL_SHARE) or math.inf
        return math.sqrt(math.pi / 2) * float(np.average(sizes.clip(max=cap), weights=weights))

    def kernel_parameters(self) -> tuple[float, ...]:
        return 1 / self.unit, self.knee * self._KERNEL_NOISE

    def evaluate(self, scores: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Slopes]:
        """The curvature is that of reweighted least squares, whose steps never overshoot."""
        errors = scores - targets
        sizes = np.abs(errors) / math.sqrt(self.noise)
        reach = np.maximum(sizes, self.knee)
        losses = self.slope * (sizes**2 / reach + reach - self.knee) / 2
        precision = weights * (self.slope / self.noise) / reach
        return losses[0], Slopes(errors * precision, precision)

    def gradient(self, scores: Floats, targets: Floats) -> Floats:
        deviation = math.sqrt(self.noise)
        errors = (scores - targets).clip(-self.knee * deviation, self.knee * deviation)
        gradient: Floats = errors * (self.slope / self.knee)
        return gradient

    def errors(self, scores: Floats, targets: Floats) -> Floats:
        errors: Floats = np.abs(scores - targets)[0]
        return errors

    def as_variance(self, mean_errors: Floats) -> Floats:
        return math.pi / 2 * mean_errors**2

    def noise_of(self, scores: Floats, targets: Floats, weights: Floats) -> float:
        return self._spread((scores - targets)[0], weights) ** 2

    def least_gain(self, total: float) -> float:
        return 0.02 + 1e-4 * total  # Reweighting closes in more slowly than Newton's own steps.

    def for_screening(self, slopes: Slopes, weights: Floats) -> Slopes:
        """The expected curvature, since a row's own is an accident of its error."""
        return slopes._replace(diagonal=weights[None] / self.noise)

    def for_student(self) -> Loss:
        return Squared(centre=self.centre, unit=self.unit, noise=self.noise)


@dataclass(frozen=True, kw_only=True)
class Absolute(Huber):
    """The Laplace likelihood, with its corner just rounded enough for Newton's method."""

    knee, slope = 0.05, math.sqrt(math.pi / 2)


@dataclass(frozen=True, kw_only=True)
class _LogLink(RegressionLoss):
    may_move_target = False
    offset: float = 0.0
    floor: float = 1e-300
    """A sum never goes below it, but a grammar's sentence may."""

    @staticmethod
    def _check(data: Dataset, name: str) -> None:
        if (least := data.target.min()) < 0 or not data.target.any():
            found = f"goes down to {least:g}" if least else "is always 0"
            raise RulecError(
                f"the {name} loss needs targets from 0 up, and {data.signature.target} {found}"
            )

    def link(self, values: Floats) -> Floats:
        return np.log(np.maximum(values + self.offset, self.floor))

    def inverse_link(self, linked: Floats) -> Floats:
        return np.exp(np.minimum(linked, 700)) - self.offset

    @property
    def link_nodes(self) -> int:
        return size(self.written_inverse(const(0)))

    def written_inverse(self, linked: Node) -> Node:
        value = apply("exp", linked)
        return apply("sub", value, const(self.offset)) if self.offset else value


@dataclass(frozen=True, kw_only=True)
class SquaredLog(_LogLink, Squared):
    """The squared error of log(value), or of log(value + 1) where a target is 0."""

    kernel_name = "SQUARED_LOG"

    @classmethod
    def of(cls, data: Dataset) -> Self:
        cls._check(data, "log")
        offset = float(data.target.min() == 0)
        loss = cls(offset=offset, floor=float(data.target.min() + offset) / 4)
        centre = float(np.average(logs := loss.link(data.target), weights=data.weights))
        return replace(loss, centre=centre, unit=_deviation(logs - centre, data.weights))

    def kernel_parameters(self) -> tuple[float, ...]:
        return 1 / self.unit, self.floor, self.offset


@dataclass(frozen=True, kw_only=True)
class Poisson(_LogLink):
    """The deviance of counts or rates, in units of their mean. `noise` is their dispersion."""

    kernel_name = "POISSON"
    _FLOOR: ClassVar[float] = 1e-3  # Of the mean. Lower, one negative value outweighs a table.
    _MOST_SCORE: ClassVar[float] = 50  # Keeps a wild trial step finite.

    @classmethod
    def of(cls, data: Dataset) -> Self:
        cls._check(data, "poisson")
        mean = float(np.average(data.target, weights=data.weights))
        least = float(data.target[data.target > 0].min())
        return cls(centre=math.log(mean), floor=min(cls._FLOOR * mean, least / 4))

    def kernel_parameters(self) -> tuple[float, ...]:
        return math.exp(-self.centre), self.floor

    def targets(self, target: Array) -> Floats:
        return target[None] * math.exp(-self.centre)

    def expected(self, scores: Floats) -> Floats:
        return np.exp(np.minimum(scores, self._MOST_SCORE))

    def evaluate(self, scores: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Slopes]:
        rates, precision = self.expected(scores), weights / self.noise
        losses = self.errors(scores, targets) * (0.5 / self.noise)
        return losses, Slopes((rates - targets) * precision, rates * precision)

    def errors(self, scores: Floats, targets: Floats) -> Floats:
        gaps = np.minimum(scores, self._MOST_SCORE) - np.log(np.maximum(targets, 1e-300))
        errors: Floats = 2 * (self.expected(scores) - targets - targets * gaps)[0].clip(0)
        return errors


REGRESSION_LOSSES: dict[str, type[RegressionLoss]] = {
    "squared": Squared,
    "absolute": Absolute,
    "huber": Huber,
    "poisson": Poisson,
    "log": SquaredLog,
}
