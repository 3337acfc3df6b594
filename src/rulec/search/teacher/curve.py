"""Held-out error against size, for a rule that learns from a teacher."""

import numpy as np

from rulec.arrays import Floats
from rulec.search.stats.selection import Curve
from rulec.search.stats.trial import Trial

_STUDENT_SHARE = 0.55  # Where the two errors below cancel, on tables with known test errors.


class TaughtCurve(Curve):
    """Every row counts twice. The folds' rules saw fewer rows and no teacher, so they do worse than
    the student will. The student's own scores, though rid of each row's leak, do better."""

    def __init__(self, folds: Curve, student: Trial, best_size: int) -> None:
        super().__init__([*folds.trials, student], folds.penalty)
        self.best_size = best_size
        # Past their best size the folds overfit, which a student does not.
        limits = np.minimum(self.sizes, folds.cheapest())
        self._picks[:-1] = [trial.best_within(limits) for trial in folds.trials]
        ids = np.concatenate([trial.held.ids for trial in self.trials])
        fold_of, units = np.zeros(ids.max() + 1, np.intp), self.units
        fold_of[ids[: len(student.held)]] = folds.parts
        self.parts = fold_of[ids]
        shares = np.repeat([1 - _STUDENT_SHARE, _STUDENT_SHARE], len(student.held))
        self.units = units._replace(weights=units.weights * shares, ids=ids)

    def cheapest(self, means: Floats | None = None) -> int:
        return int(min(self.best_size, self.sizes[-1]))
