"""What each feature, and each pair, does to a rule's answers on real rows."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from rulec.arrays import Columns, Floats
from rulec.rule import evaluate
from rulec.rule.rule import Rule

_ROWS, _STEPS, _MOST_PAIRED = 400, 40, 25
_LEAST_INTERACTION = 0.03


class Effect(NamedTuple):
    column: int
    values: Floats
    """The values tried, or the categories' codes."""
    means: Floats
    """For each class, or for the one value: the mean answer with the column set to each value."""


class Probe:
    def __init__(self, rule: Rule, columns: Columns) -> None:
        rng = np.random.default_rng(0)
        rows = rng.permutation(len(columns[0]))[:_ROWS]
        self.rule, self.columns = rule, [column[rows].astype(np.float64) for column in columns]
        self.shuffled = rng.permutation(len(rows))

    def _with(self, changes: dict[int, Floats]) -> list[Floats]:
        return [changes.get(index, column) for index, column in enumerate(self.columns)]

    def _answers(self, columns: Columns) -> Floats:
        if self.rule.signature.classes:
            return evaluate.probabilities(self.rule, columns).T
        return evaluate.predict(self.rule, columns)[None]

    def effects(self) -> list[Effect]:
        """Partial dependence, strongest first."""
        effects = []
        for column in self.rule.used_columns:
            known = self.columns[column][np.isfinite(self.columns[column])]
            values = np.unique(known)
            if len(values) > _STEPS and not self.rule.signature.features[column].categories:
                low, high = np.quantile(known, [0.01, 0.99])
                values = np.linspace(low, high, _STEPS)
            settings = ({column: np.full(len(self.shuffled), value)} for value in values)
            if means := [self._answers(self._with(each)).mean(axis=1) for each in settings]:
                effects.append(Effect(column, values, np.transpose(means)))
        return sorted(effects, key=lambda effect: -np.ptp(effect.means, axis=1).max())

    def _scores(self, *shuffled: int) -> Floats:
        """Log odds where the rule has them, since features that add there do not interact."""
        columns = self._with({column: self.columns[column][self.shuffled] for column in shuffled})
        if not self.rule.score_names:
            return self._answers(columns)
        variables = evaluate.run(self.rule, columns).variables
        scores: Floats = np.nan_to_num([variables[name] for name in self.rule.score_names])
        return scores.clip(-1e100, 1e100, out=scores)

    def interactions(self, columns: list[int]) -> list[tuple[int, int, float]]:
        """How far changing two features together differs from the sum of changing each, as a share
        of the answers' spread. Strongest first."""
        base, alone = self._scores(), {c: self._scores(c) for c in columns[:_MOST_PAIRED]}
        spread = 2 * float(base.std(axis=1).mean()) or 1.0
        pairs = [
            (
                a,
                b,
                float((self._scores(a, b) - alone[a] - alone[b] + base).std(axis=1).mean())
                / spread,
            )
            for a, b in combinations(alone, 2)
        ]
        return sorted((p for p in pairs if p[2] >= _LEAST_INTERACTION), key=lambda pair: -pair[2])
