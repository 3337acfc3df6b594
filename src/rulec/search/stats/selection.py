"""Choosing a rule's size by its error on held-out rows."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.metrics import Predictions
from rulec.rule.rule import Rule
from rulec.search.stats.estimates import Units
from rulec.search.stats.loss import NEARLY_EXACT, Loss
from rulec.search.stats.objective import Objective
from rulec.search.stats.predictions import from_rule, with_shares
from rulec.search.stats.sampling import capped
from rulec.search.stats.splits import Split
from rulec.table.dataset import Dataset

CHANCE_NATS = 2.5
"""About what the best of a few useless models gains over a constant."""
_STANDARD_ERRORS = 0.5
"""By which a smaller rule must be worse, for that to count as measured. A whole one saves few more
nodes, and costs twice the accuracy."""
_DECISIVE = 0.5  # Of the folds' error. One fold's is not so much lower by luck.
_LEAST_PARTS = 3  # For choosing a size on some rows and judging it on the others.
_ALL_ROWS_GROWTH = 1.15
_WORST = 1e30  # For the loss of a rule that overflows.
_SHARE_ROWS = 4096  # Enough to say how often each of a rule's answers is right.


def grown_size(size: int) -> int:
    """All the rows bear a somewhat larger rule than a fold's do."""
    return int(_ALL_ROWS_GROWTH * size) + 3 if size else 0


class SizePenalty(NamedTuple):
    """The trade between a rule's error and its size."""

    per_node: float
    """The share of the error that the first nodes must each save."""
    floor: float
    """Errors far below this share of a constant's are not worth chasing."""
    knee: float = math.inf
    """The size at which the mean penalty for a node has doubled."""
    leniency: float = 0.0
    """The share of the training error in the error that is traded."""

    def costs(self, errors: Array, sizes: Array, constant: float = 1) -> Floats:
        """`constant` is the error of a rule that reads nothing."""
        fit = np.log(np.asarray(errors, np.float64) + self.floor * constant + 1e-300)
        costs: Floats = fit + self.per_node * sizes * (1 + sizes / self.knee)
        return costs


def front_of(sizes: Array, errors: Array, margin: float = 0) -> Array:
    """The rules whose error is lower, by this share, than every smaller one's. Smallest first."""
    order = np.lexsort((errors, sizes))
    errors = errors[order].astype(np.float64)
    rows: Array = order[
        errors < (1 - margin) * np.minimum.accumulate(np.append(np.inf, errors))[:-1]
    ]
    return rows


def best_within(limits: Array, sizes: Array, errors: Array) -> Array:
    """For each limit, the rule within it that has the least error; or else the smallest."""
    front = front_of(sizes, errors)
    rows: Array = front[np.maximum(sizes[front].searchsorted(limits, "right") - 1, 0)]
    return rows


def training_error(rule: Rule, data: Dataset, loss: Loss) -> float:
    outputs = from_rule(with_shares(rule, data), data).outputs
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.fmin(Objective.of(loss, data).mean_error(loss.scores_of(outputs)), _WORST))


class Trial:
    """Rules that were fitted without some rows, and how each does on those."""

    def __init__(self, held: Dataset, clusters: Array | None, loss: Loss) -> None:
        self.held, self.clusters, self.loss = held, clusters, loss
        self.sizes: list[int] = []
        self.training_errors: list[float] = []
        self.predictions: list[Callable[[], Predictions]] = []
        self.losses: list[Floats] = []
        self.errors: list[Array] = []
        self._targets = loss.targets(held.target)

    def add(self, size: int, training_error: float, predict: Callable[[], Predictions]) -> None:
        """The outputs of many classes are too large to keep, so `predict` may be called again."""
        predictions = predict()
        with np.errstate(over="ignore", invalid="ignore"):
            losses = self.loss.errors(self.loss.scores_of(predictions.outputs), self._targets)
        self.sizes.append(size)
        self.training_errors.append(training_error)
        self.predictions.append(predict)
        self.losses.append(np.fmin(losses, _WORST))
        self.errors.append(predictions.errors())

    @classmethod
    def of_rules(
        cls, rules: Sequence[Rule], split: Split, loss: Loss, sizes: Sequence[int] = ()
    ) -> "Trial":
        trial, sample = cls(split.held, split.clusters, loss), capped(split.train, _SHARE_ROWS)
        for rule, size in zip(rules, sizes or [rule.size for rule in rules], strict=True):
            rule = with_shares(rule, sample)
            trial.add(
                size, training_error(rule, sample, loss), partial(from_rule, rule, split.held)
            )
        return trial

    def best_within(self, limits: Array) -> Array:
        return best_within(limits, np.array(self.sizes), np.array(self.training_errors))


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
        ends = np.cumsum([len(trial.held) for trial in self.trials])[:-1]
        totals = (
            np.array([losses @ own for losses in trial.losses])[picks]
            for trial, picks, own in zip(
                self.trials, self._picks, np.split(weights, ends), strict=True
            )
        )
        held_out = self.loss.as_variance(sum(totals, np.zeros(1)) / weights.sum())
        training = np.mean(
            list(map(np.take, (t.training_errors for t in self.trials), self._picks)), 0
        )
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
        gains = self.losses(0) - losses
        is_chance = least >= means[0] * math.exp(-2 * CHANCE_NATS / units.n_observations)
        # A few clusters are little evidence, however many rows they have.
        if is_chance or (
            units.clusters is not None and units.mean(gains) <= units.standard_error(gains)[0]
        ):
            return 0
        level = units.mean(losses)
        for row in front_of(self.sizes, means)[1:]:
            if (size := int(self.sizes[row])) >= best:
                break
            noise = _STANDARD_ERRORS * units.standard_error(self.losses(size) - losses)[0]
            low, high = self.loss.as_variance(np.array([level, level + noise]))
            if means[row] - least <= high - low:
                return size
        return best

    @cached_property
    def chosen(self) -> int:
        return self._choose(self.units.weights)

    def of_law(self) -> "Curve | None":
        """The curve that speaks for an exact law, if any fold has found one. That fold outweighs
        all that have not."""
        alone = [Curve([trial], self.penalty, self.sizes[-1]) for trial in self.trials]
        best = min(alone, key=Curve._chosen_error)
        if best._chosen_error() >= NEARLY_EXACT * self.mean_at(0):
            return None
        return best if best._chosen_error() < _DECISIVE * self._chosen_error() else self

    def _chosen_error(self) -> float:
        """A few held-out rows can be right by luck, where the training rows are not."""
        training = max(trial.training_errors[pick] for trial, pick in self._at(self.chosen))
        return max(self.mean_at(self.chosen), training)

    def pick(self, sizes: Array, errors: Floats, constant: float, size: int | None = None) -> int:
        """Among rules that have learned from all the rows, with these training errors, the cheapest
        of about the chosen size or of `size`."""
        most = max(grown_size(self.chosen if size is None else size), sizes.min())
        return int(
            np.where(sizes <= most, self.penalty.costs(errors, sizes, constant), np.inf).argmin()
        )

    @cached_property
    def parts(self) -> Array:
        """Folds, if there are enough of them, or else shares of the clusters or the rows."""
        lengths = [len(trial.held) for trial in self.trials]
        if len(lengths) >= _LEAST_PARTS:
            return np.arange(len(lengths)).repeat(lengths)
        clusters = self.units.clusters
        units = (
            np.arange(sum(lengths))
            if clusters is None
            else np.unique(clusters, return_inverse=True)[1]
        )
        return units % (_LEAST_PARTS + 1)

    def cross_fitted(self) -> Array:
        """For each held-out row, a size that was chosen without it."""
        parts, weights = self.parts, self.units.weights
        sizes = np.full(len(parts), self.chosen)
        for part in np.unique(parts) if parts.any() else ():
            sizes[parts == part] = self._choose(weights * (parts != part))
        return sizes

    def predictions_at(self, sizes: Array) -> Predictions:
        """With a size for each row."""
        distinct = np.unique(sizes)
        parts = [self.predictions(size).rows(sizes == size) for size in distinct]
        return Predictions.joined(parts).rows(sizes.argsort(kind="stable").argsort())
