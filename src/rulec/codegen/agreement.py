"""Whether an export's answers are near enough to Python's."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from rulec.arrays import Array, Columns, Floats
from rulec.codegen.samples import Sample
from rulec.rule.evaluate import predict, run
from rulec.rule.rule import Rule

type Predictor = Callable[[Columns], Array]
_MOST_WRONG = 0.01  # Of each class's rows, or of the rows across the declared ranges.
_MOST_EXTRA_ERROR = 0.01  # Of the rule's own squared error.
_LEAST_ERROR = 1e-6  # Of the target's variance. An exact fit leaves no error to compare with.
_STRAY_ROWS = 0.001  # So many may fall on the other side of a jump by chance.
_MOST_SCORE_GAP = 0.06  # In log odds, which moves a probability by at most a quarter of that.
_FAR = 3  # Deviations from the target's mean, beyond which a gap is judged beside the answer.


class Trial(NamedTuple):
    """Rows, and what Python answers for them."""

    sample: Sample
    expected: Array
    is_made_up: bool = True
    is_wide: bool = False
    """Across the declared ranges, where each row counts alone."""


class Judge:
    def __init__(self, rule: Rule, training_error: float, baseline_error: float) -> None:
        self.rule, self.signature = rule, rule.signature
        variance = baseline_error or self.signature.fallback**2 * _LEAST_ERROR
        self.deviation = math.sqrt(variance)
        error = max(min(training_error, variance), _LEAST_ERROR * variance)
        self.tolerance = math.sqrt(_MOST_EXTRA_ERROR * error)
        """The root mean square of a regression's gaps that passes."""

    def of(self, rule: Rule) -> Self:
        """For another form of the same rule."""
        own = copy(self)
        own.rule, own.signature = rule, rule.signature
        return own

    def trial(self, sample: Sample, **kinds: bool) -> Trial:
        return Trial(sample, predict(self.rule, sample.columns), **kinds)

    def _gaps(self, trial: Trial, answers: Array) -> Array:
        """In tolerances."""
        with np.errstate(all="ignore"):
            distance = np.abs(trial.expected / 2 - self.signature.fallback / 2) * 2
            scale = self.tolerance * np.fmax(1, distance / (_FAR * self.deviation))
            gaps = np.abs(answers / 2 - trial.expected / 2) * 2
            shares: Floats = np.where(gaps == 0, 0, np.fmin(gaps / scale, 1e100))
            return shares

    def wrong_rows(self, trial: Trial, answers: Array) -> Array:
        wrong: Array = (
            answers != trial.expected
            if self.signature.classes
            else self._gaps(trial, answers) > _FAR
        )
        return wrong

    def first_fault(
        self, trials: Sequence[Trial], answer: Predictor, strictness: float = 1
    ) -> tuple[Trial, str] | None:
        faults = ((t, self.fault(t, answer(t.sample.columns), strictness)) for t in trials)
        return next((pair for pair in faults if pair[1]), None)

    def fault(self, trial: Trial, answers: Array, strictness: float = 1) -> str:
        """What is wrong with the answers, or nothing. Greater strictness allows less."""
        wrong, where = self.wrong_rows(trial, answers), f"rows {trial.sample.description}"
        if trial.is_wide:
            is_off = wrong.mean() > _MOST_WRONG / strictness
            return f"it differs from Python on {wrong.mean():.1%} of {where}" if is_off else ""
        if self.signature.classes:
            return self._class_fault(trial, answers, _MOST_WRONG / strictness)
        gaps = np.sort(self._gaps(trial, answers))
        if np.mean(gaps[: len(gaps) - int(_STRAY_ROWS * len(gaps))] ** 2) <= 1 / strictness:
            return ""
        gap = _largest_gap(trial, answers)
        return f"it is off by up to {gap:.3g} on {where}, where {self.tolerance:.2g} would pass"

    def _class_fault(self, trial: Trial, answers: Array, most_wrong: float) -> str:
        """Of the class that fares worst. One made-up row proves nothing."""
        names, wrong = self.signature.class_names, answers != trial.expected
        own, lost, gained = (
            np.bincount(classes, minlength=len(names))
            for classes in (trial.expected, trial.expected[wrong], answers[wrong])
        )
        excess = np.maximum(lost, gained) / np.maximum(
            most_wrong * own, 1 if trial.is_made_up else 0.5
        )
        if excess[worst := int(excess.argmax())] <= 1:
            return ""
        where = f"among rows {trial.sample.description}"
        if lost[worst] >= gained[worst]:
            return (
                f"{where} it misses {lost[worst]:,} of the {own[worst]:,} in class {names[worst]!r}"
            )
        return f"{where} it adds {gained[worst]:,} to the {own[worst]:,} in class {names[worst]!r}"

    def are_scores_near(self, columns: Columns, scores: Floats, strictness: float) -> bool:
        """Firmware may have a threshold of its own, which the classes alone would not test."""
        variables = run(self.rule, columns).variables
        exact = np.array([variables[name] for name in self.rule.score_names])
        with np.errstate(all="ignore"):
            unit = 1 if self.rule.has_log_odds else exact.std() / _FAR
            gaps = np.abs(scores - exact) / (unit + np.abs(exact) / _FAR)
        return bool(np.mean(gaps > _MOST_SCORE_GAP / strictness) <= _MOST_WRONG)

    def summary(self, trial: Trial, answers: Array) -> str:
        if not self.signature.classes:
            gap = _largest_gap(trial, answers)
            return (
                f"it is within {gap:.3g} of Python's values" if gap else "it gives Python's values"
            )
        is_right = answers == trial.expected
        shares = {
            name: is_right[is_own].mean()
            for index, name in enumerate(self.signature.class_names)
            if (is_own := trial.expected == index).any()
        }
        name = min(shares, key=shares.__getitem__)
        worst = f", and on {shares[name]:.2%} of class {name!r}" * (not is_right.all())
        return f"it gives Python's class on {is_right.mean():.2%}{worst}"

    def worst_row(self, trial: Trial, answers: Array) -> int:
        gaps = answers != trial.expected if self.signature.classes else self._gaps(trial, answers)
        return int(gaps.argmax())


def _largest_gap(trial: Trial, answers: Array) -> float:
    return float(np.minimum(np.abs(answers / 2 - trial.expected / 2), 1e150).max() * 2)
