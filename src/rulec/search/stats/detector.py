"""A threshold that gives one class a wanted recall, or a bearable rate of false alarms."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulec.arrays import Floats
from rulec.errors import RulecError, listed
from rulec.metrics import Predictions
from rulec.options import Options
from rulec.rule.decisions import by_sign
from rulec.rule.digits import number_between
from rulec.rule.node import const, named
from rulec.rule.rule import SCORE, Rule, Step, score_name
from rulec.search.stats.predictions import from_rule
from rulec.table.dataset import Dataset

_LEEWAY = 0.02  # Log odds by which a threshold may move to get fewer digits.
_EVEN_AIM = 0.1  # The share of misses, or of false alarms, that even weights are taken to suit.


class Detector(NamedTuple):
    positive: int
    recall: float | None
    false_alarms: float | None
    """The share of the other classes' rows that may be taken for positive."""

    @classmethod
    def of(cls, data: Dataset, options: Options) -> Detector | None:
        if options.recall is None and options.false_alarms is None:
            return None
        signature, wanted = data.signature, options.positive
        if not signature.classes:
            raise RulecError(f"a detector needs classes, and {signature.target} is a number")
        if wanted is None and data.n_classes == 2:
            wanted = signature.classes[int(np.bincount(data.target, data.counts).argmin())]
        for index, name in enumerate(signature.classes):
            if wanted == name or (wanted is not None and str(wanted) == str(name)):
                return cls(index, options.recall, options.false_alarms)
        given = "" if wanted is None else f", not {wanted!r}"
        raise RulecError(f"positive must be one of {listed(signature.class_names)}{given}")

    @staticmethod
    def nodes(n_classes: int) -> int:
        """Beyond the tersest classifier's: a decision on a score, or a step that shifts one."""
        return 2 if n_classes > 2 else by_sign(named(SCORE)).size - 1

    def emphasis(self, data: Dataset) -> Floats | None:
        """Factors for the classes' weights. A fit attends to the rows near even odds. These move
        even odds towards the aim, as far as giving a rare class half of all the weight."""
        own = data.class_weights[self.positive]
        if self.recall is None:
            share = min((self.false_alarms or 0) / _EVEN_AIM, 1)
        else:
            share = _EVEN_AIM / max(1 - self.recall, _EVEN_AIM)
        if (factor := share * (data.class_weights.sum() - own) / own) <= 1:
            return None
        factors: Floats = np.where(np.arange(data.n_classes) == self.positive, factor, 1)
        return factors

    def _others(self, outputs: Floats) -> Floats:
        return np.where(np.arange(len(outputs))[:, None] == self.positive, -np.inf, outputs)

    def _margins(self, rows: Predictions) -> Floats:
        margins: Floats = rows.outputs[self.positive] - self._others(rows.outputs).max(axis=0)
        return margins

    def _limit(self, rows: Predictions) -> float:
        """The margin of the last row that must raise an alarm, or of the first that must not."""
        is_aimed_at = (rows.truth == self.positive) == (self.recall is not None)
        if not is_aimed_at.any():
            return 0.0
        margins, weights = self._margins(rows)[is_aimed_at], rows.weights[is_aimed_at]
        order = np.argsort(-margins)
        alarms = weights[order].cumsum() / weights.sum()
        if self.recall is not None:
            last = alarms.searchsorted(self.recall - 1e-9)
        else:
            assert self.false_alarms is not None
            last = alarms.searchsorted(self.false_alarms + 1e-9)
        return float(margins[order[min(int(last), len(order) - 1)]])

    def _threshold(self, margins: Floats, limit: float) -> float:
        """A short number just on the safe side of the limit, and clear of every margin."""
        side = 1 if self.recall is None else -1
        beyond = (margins - limit) * side
        room = min(float(beyond.min(where=beyond > 0, initial=np.inf)), _LEEWAY)
        return number_between(*sorted([limit, limit + side * room]))

    def held_out(self, rows: Predictions) -> tuple[Predictions, float]:
        """The answers at the threshold that meets the aim, and that threshold."""
        margins = self._margins(rows)
        threshold = self._threshold(margins, self._limit(rows))
        others = self._others(rows.outputs).argmax(axis=0)
        answers, outputs = np.where(margins > threshold, self.positive, others), rows.outputs.copy()
        outputs[self.positive] -= threshold * (len(outputs) > 2)  # As the rule itself will.
        return rows._replace(answers=answers, outputs=outputs), threshold

    def applied(self, rule: Rule, data: Dataset, threshold: float) -> Rule:
        """With that threshold, or a safer one if its own rows would miss the aim."""
        rows = from_rule(rule, data)
        safer = max if self.recall is None else min
        threshold = self._threshold(self._margins(rows), safer(threshold, self._limit(rows)))
        *steps, last = rule.steps
        if data.n_classes == 2:
            last = by_sign(named(SCORE), threshold if self.positive else -threshold)
        elif threshold:
            steps.append(Step(score_name(self.positive), const(-threshold), adds=True))
        return replace(rule, steps=(*steps, last))
