"""One fold's rules, and how each does on the rows held out from it."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial

import numpy as np

from rulec.arrays import Array, Floats
from rulec.metrics import Predictions
from rulec.rule.rule import Rule
from rulec.search.stats.front import best_within
from rulec.search.stats.loss import Loss
from rulec.search.stats.objective import Objective
from rulec.search.stats.predictions import from_rule, with_shares
from rulec.search.stats.sampling import capped
from rulec.search.stats.splits import Split
from rulec.table.dataset import Dataset

_WORST = 1e30  # For the loss of a rule that overflows.
_SHARE_ROWS = 4096  # Enough to say how often each of a rule's answers is right.


def training_error(rule: Rule, data: Dataset, loss: Loss) -> float:
    """A classifier must have its probabilities already."""
    outputs = from_rule(rule, data).outputs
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

    def copy(self) -> Trial:
        own = copy(self)
        vars(own).update({k: list(v) for k, v in vars(self).items() if isinstance(v, list)})
        return own

    @classmethod
    def of_rules(
        cls, rules: Sequence[Rule], split: Split, loss: Loss, sizes: Sequence[int] = ()
    ) -> Trial:
        trial, sample = cls(split.held, split.clusters, loss), capped(split.train, _SHARE_ROWS)
        for rule, size in zip(rules, sizes or [rule.size for rule in rules], strict=True):
            rule = with_shares(rule, sample)
            trial.add(
                size, training_error(rule, sample, loss), partial(from_rule, rule, split.held)
            )
        return trial

    def best_within(self, limits: Array) -> Array:
        return best_within(limits, np.array(self.sizes), np.array(self.training_errors))
