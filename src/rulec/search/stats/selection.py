"""Choosing a rule's size by its error on held-out rows."""

import math
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from rulec.arrays import Array, Floats
from rulec.metrics import Predictions
from rulec.search.stats.estimates import Units
from rulec.search.stats.front import SizePenalty, front_of
from rulec.search.stats.loss import NEARLY_EXACT
from rulec.search.stats.trial import Trial

CHANCE_NATS = 2.5
"""About what the best of a few useless models gains over a constant."""
_DECISIVE = 0.5  # Of the folds' error. One fold's is not so much lower by luck.
_LEAST_PARTS = 3  # For choosing a size on some rows and judging it on the others.
_ALL_ROWS_GROWTH = 1.15
_OVERFIT_STANDARD_ERRORS = 2  # The chosen size has had the luck of being the best of many.


def grown_size(size: int) -> int:
    """All the rows bear a somewhat larger rule than a fold's do."""
    return int(_ALL_ROWS_GROWTH * size) + 3 if size else 0


class Curve:
    """Held-out error against size, over the trials of all the folds."""

    def __init__(
        self, trials: Sequence[Trial], penalty: SizePenalty, most: float = math.inf
    ) -> None:
        self.trials, self.penalty, self.loss = trials, penalty, trials[0].loss
        sizes = np.unique(np.concatenate([[0], *(trial.sizes for trial in trials)]))
        self.sizes = sizes[sizes <= most]
        self._picks = np.array([trial.best_within(self.sizes) for trial in trials])
        clusters = [trial.clusters for trial in trials if trial.clusters is not None]
        held = [trial.held for trial in trials]
        self.units = Units(
            np.concatenate([rows.weights for rows in held]),
            np.concatenate([rows.counts for rows in held]),
            np.concatenate(clusters) if clusters else None,
        )

    def within(self, size: int) -> Self:
        """Without the larger sizes."""
        own, count = copy(self), self.sizes.searchsorted(size, "right")
        own.sizes, own._picks = self.sizes[:count], self._picks[:, :count]
        for cached in ("means", "chosen"):
            vars(own).pop(cached, None)
        return own

    def _at(self, size: float) -> list[tuple[Trial, int]]:
        picks = self._picks[:, self.sizes.searchsorted(size, "right") - 1]
        return list(zip(self.trials, picks.tolist(), strict=True))

    def losses(self, size: float) -> Floats:
        return np.concatenate([trial.losses[pick] for trial, pick in self._at(size)])

    def errors(self, size: float) -> Array:
        return np.concatenate([trial.errors[pick] for trial, pick in self._at(size)])

    def predictions(self, size: float) -> Predictions:
        return Predictions.joined([trial.predictions[pick]() for trial, pick in self._at(size)])

    def _means(self, weights: Floats) -> Floats:
        """The loss at each of the sizes, with the rows so weighted."""
        shares = np.split(weights, np.cumsum([len(trial.held) for trial in self.trials])[:-1])
        totals, training = np.zeros((2, len(self.sizes)))
        for trial, picks, own in zip(self.trials, self._picks, shares, strict=True):
            totals += np.take([losses @ own for losses in trial.losses], picks)
            training += np.take(trial.training_errors, picks) / len(self.trials)
        held_out = self.loss.as_variance(totals / weights.sum())
        means: Floats = held_out + self.penalty.leniency * (training - held_out)
        return means

    @cached_property
    def means(self) -> Floats:
        return self._means(self.units.weights)

    def mean_at(self, size: float) -> float:
        return float(self.means[self.sizes.searchsorted(size, "right") - 1])

    def cheapest(self, means: Floats | None = None) -> int:
        """The size whose loss and penalty are least."""
        means = self.means if means is None else means
        return int(self.sizes[self.penalty.costs(means, self.sizes, float(means[0])).argmin()])

    @property
    def least_error(self) -> float:
        """The share of wrong classes, or the squared error, at the cheapest size."""
        return self.units.mean(self.errors(self.cheapest()))

    def _choose(self, weights: Floats) -> int:
        """The smallest size that is not measurably worse than the cheapest."""
        means, units = self._means(weights), self.units._replace(weights=weights)
        best = self.cheapest(means)
        least, losses = means[self.sizes == best][0], self.losses(best)
        if least >= means[0] * math.exp(-2 * CHANCE_NATS / units.n_observations):
            return 0
        gains = self.losses(0) - losses
        if units.clusters is not None and units.mean(gains) <= units.standard_error(gains)[0]:
            return 0  # A few clusters are little evidence, however many rows they have.
        level = units.mean(losses)
        for row in front_of(self.sizes, means)[1:]:
            if (size := int(self.sizes[row])) >= best:
                break
            noise = (
                self.penalty.standard_errors * units.standard_error(self.losses(size) - losses)[0]
            )
            low, high = self.loss.as_variance(np.array([level, level + noise]))
            if means[row] - least <= high - low:
                return size
        return best

    @cached_property
    def chosen(self) -> int:
        return self._choose(self.units.weights)

    @property
    def shows_overfitting(self) -> bool:
        """Whether the largest rules are measurably worse than the chosen, or none beats chance."""
        gaps = self.losses(self.sizes[-1]) - self.losses(self.chosen)
        margin = _OVERFIT_STANDARD_ERRORS * self.units.standard_error(gaps)[0]
        return not self.chosen or bool(self.units.mean(gaps) > margin)

    def of_law(self, most_error: float = NEARLY_EXACT) -> Curve | None:
        """The curve that speaks for an exact law, if any fold has found one. That fold outweighs
        all that have not."""
        alone = [Curve([trial], self.penalty, self.sizes[-1]) for trial in self.trials]
        best = min(alone, key=Curve._chosen_error)
        if best._chosen_error() >= most_error * self.mean_at(0):
            return None
        return best if best._chosen_error() < _DECISIVE * self._chosen_error() else self

    def _chosen_error(self) -> float:
        """A few held-out rows can be right by luck, where the training rows are not."""
        training = max(trial.training_errors[pick] for trial, pick in self._at(self.chosen))
        return max(self.mean_at(self.chosen), training)

    def pick(self, sizes: Array, errors: Floats, constant: float) -> int:
        """Among rules that have learned from all the rows, with these training errors, the cheapest
        of about the chosen size."""
        most = max(grown_size(self.chosen), sizes.min())
        costs = self.penalty.costs(errors, sizes, constant)
        return int(np.where(sizes <= most, costs, np.inf).argmin())

    @cached_property
    def parts(self) -> Array:
        """Folds, if there are enough of them, or else shares of the clusters or the rows."""
        lengths = [len(trial.held) for trial in self.trials]
        if len(lengths) >= _LEAST_PARTS:
            return np.arange(len(lengths)).repeat(lengths)
        clusters = np.arange(sum(lengths)) if self.units.clusters is None else self.units.clusters
        parts: Array = np.unique(clusters, return_inverse=True)[1] % (_LEAST_PARTS + 1)
        return parts

    def cross_fitted(self) -> Array:
        """For each held-out row, a size that was chosen without it. A constant has had no luck."""
        parts, weights = self.parts, self.units.weights
        sizes = np.full(len(parts), self.chosen)
        for part in np.unique(parts) if parts.any() and self.chosen else ():
            sizes[parts == part] = self._choose(weights * (parts != part))
        return sizes

    def predictions_at(self, sizes: Array) -> Predictions:
        """With a size for each row."""
        distinct = np.unique(sizes)
        parts = [self.predictions(size).rows(sizes == size) for size in distinct]
        return Predictions.joined(parts).rows(sizes.argsort(kind="stable").argsort())


class SettledCurve(Curve):
    """Whose size was chosen in another way."""

    def __init__(self, trials: Sequence[Trial], penalty: SizePenalty, size: int) -> None:
        super().__init__(trials, penalty)
        self.size = size

    def _choose(self, weights: Floats) -> int:
        return self.size
