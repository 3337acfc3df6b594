"""A threshold that gives one class a wanted recall, or a bearable rate of false alarms."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError, listed
from rulec.metrics import Predictions
from rulec.options import Options
from rulec.rule.decisions import by_sign
from rulec.rule.node import const, named
from rulec.rule.rule import SCORE, Rule, Step, score_name
from rulec.search.stats.digits import number_between, shortest_near
from rulec.search.stats.predictions import from_rule
from rulec.table.dataset import Dataset

_LEEWAY = 0.02  # Log odds by which a threshold may move to get fewer digits.
_NEAREST_ROW = 1e-4  # A row this near it could change sides in a narrower type.


class Detector(NamedTuple):
    positive: int
    recall: float | None
    false_alarms: float | None
    """The share of the other classes' rows that may be taken for positive."""

    @classmethod
    def of(cls, data: Dataset, options: Options) -> "Detector | None":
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

    def _others(self, outputs: Floats) -> Floats:
        return np.where(np.arange(len(outputs))[:, None] == self.positive, -np.inf, outputs)

    def _margins(self, rows: Predictions) -> Floats:
        margins: Floats = rows.outputs[self.positive] - self._others(rows.outputs).max(axis=0)
        return margins

    def _curve(self, rows: Predictions) -> tuple[Floats, Floats, Floats, Floats]:
        """The gaps between the margins, from above them all to below; and for a threshold in each,
        the share of all rows, of the positive ones and of the others that raise an alarm."""
        levels, ranks = np.unique(-self._margins(rows), return_inverse=True)
        is_positive = rows.truth == self.positive
        alarms = (
            np.append(0, np.bincount(ranks, rows.weights * chosen).cumsum())
            for chosen in (True, is_positive, ~is_positive)
        )
        everyone, hits, false = (each / (each[-1] or 1) for each in alarms)
        return -np.concatenate([[levels[0] - 2], levels, [levels[-1] + 2]]), everyone, hits, false

    def _allowed(self, hits: Floats, false: Floats, slack: float = 0) -> Array:
        """The gaps that meet the aim with this much to spare, or else the one nearest to it."""
        if self.recall is not None:
            return np.flatnonzero(hits >= min(self.recall + slack * self.recall, hits[-1]) - 1e-9)
        assert self.false_alarms is not None
        return np.flatnonzero(
            false <= max(self.false_alarms - slack * (1 - self.false_alarms), 0) + 1e-9
        )

    def held_out(self, rows: Predictions) -> tuple[Predictions, float]:
        """The answers at the best threshold that meets the aim, and their rate of alarms. It has a
        row to spare, so that the aim is met on average by new rows too."""
        ends, everyone, hits, false = self._curve(rows)
        count = np.count_nonzero((rows.truth == self.positive) == (self.recall is not None))
        allowed = self._allowed(hits, false, 1 / max(int(count), 1))
        order = (-hits, false) if self.recall is not None else (false, -hits)
        gap = allowed[np.lexsort([key[allowed] for key in order])[0]]
        is_alarm = self._margins(rows) > ends[gap + 1]
        answers = np.where(is_alarm, self.positive, self._others(rows.outputs).argmax(axis=0))
        return rows._replace(answers=answers), float(everyone[gap])

    def applied(self, rule: Rule, data: Dataset, alarm_rate: float) -> Rule:
        """The rule with a threshold at that rate of alarms. The rate carries over from the folds'
        rules where their threshold would not, since each rule's scores have their own scale."""
        ends, everyone, hits, false = self._curve(from_rule(rule, data))
        allowed = self._allowed(hits, false)
        gap = allowed[np.abs(everyone[allowed] - alarm_rate).argmin()]
        threshold = number_between(float(ends[gap + 1]), float(ends[gap]))
        short = shortest_near(threshold, _LEEWAY)
        if np.abs(ends - short).min() > _NEAREST_ROW:
            threshold = short if np.count_nonzero(ends > short) - 1 in allowed else threshold
        *steps, last = rule.steps
        if data.n_classes == 2:
            last = by_sign(named(SCORE), threshold if self.positive else -threshold)
        elif threshold:
            steps.append(Step(score_name(self.positive), const(-threshold), adds=True))
        return replace(rule, steps=(*steps, last))
