"""How well a rule does, in the terms that its users know. The measures are scikit-learn's."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import listed

type Metrics = dict[str, Any]
"""As `--json` prints them. A measure that the rows leave undefined is None."""
CONFIDENCE = 0.95
"""Of the interval around an estimated error."""
PER_CLASS = {"recall": "recall", "precision": "precision", "false_alarms": "false alarms"}


class Predictions(NamedTuple):
    truth: Array
    """A class that the rule never saw is -1."""
    weights: Floats
    answers: Array
    """Classes or values."""
    outputs: Floats
    """The log odds of each class by rows, or the values as one row."""

    @classmethod
    def joined(cls, parts: Sequence[Predictions]) -> Predictions:
        return cls(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))

    def rows(self, rows: Array) -> Predictions:
        return Predictions(*(field[..., rows] for field in self))

    @property
    def has_classes(self) -> bool:
        return len(self.outputs) > 1

    def errors(self) -> Array:
        """Whether each class is wrong, or each squared error."""
        if self.has_classes:
            return np.not_equal(self.answers, self.truth)
        squares: Floats = np.square(np.clip(self.answers / 2 - self.truth / 2, -1e150, 1e150) * 2)
        return squares

    def probabilities(self) -> Floats:
        odds = np.exp(self.outputs - self.outputs.max(axis=0))
        shares: Floats = odds / odds.sum(axis=0)
        return shares

    def log_odds(self, index: int) -> Floats:
        """Of one class against the rest. Unlike probabilities, they never round to a tie."""
        others = np.delete(self.outputs, index, axis=0)
        top = others.max(axis=0)
        odds: Floats = self.outputs[index] - top - np.log(np.exp(others - top).sum(axis=0))
        return odds

    def contested_classes(self) -> list[int]:
        """Those with rows both in and outside them. Of two, the second says it all."""
        first = int(len(self.outputs) == 2 and self.truth.min() >= 0)
        shares = ((k, np.mean(self.truth == k)) for k in range(first, len(self.outputs)))
        return [index for index, share in shares if 0 < share < 1]


def measure(rows: Predictions, class_names: Sequence[str]) -> Metrics:
    rows = rows._replace(weights=rows.weights / rows.weights.max())
    return _of_classes(rows, class_names) if class_names else _of_values(rows)


def _of_values(rows: Predictions) -> Metrics:
    from sklearn import metrics  # Slow to import, and most commands never need it.

    unit = float(max(np.abs(rows.truth).max(), np.abs(rows.answers).max())) or 1.0
    pair, weights = (rows.truth / unit, rows.answers / unit), rows.weights  # Nothing can overflow.
    varies = np.ptp(pair[0]) > 1e-100
    return {
        "rmse": unit * float(metrics.root_mean_squared_error(*pair, sample_weight=weights)),
        "mae": unit * float(metrics.mean_absolute_error(*pair, sample_weight=weights)),
        "r2": float(metrics.r2_score(*pair, sample_weight=weights)) if varies else None,
    }


def _of_classes(rows: Predictions, names: Sequence[str]) -> Metrics:
    from sklearn import metrics

    truth, weights, labels = rows.truth.astype(np.intp), rows.weights, np.arange(len(names))
    confusions = metrics.multilabel_confusion_matrix(
        truth, rows.answers, sample_weight=weights, labels=labels
    )
    (rejected, false), (missed, hits) = confusions.round(9).transpose(1, 2, 0)
    areas = [
        metrics.roc_auc_score(truth == index, rows.log_odds(index), sample_weight=weights)
        for index in rows.contested_classes()
    ]
    log_loss = None
    if (is_seen := truth >= 0).any():
        shares = rows.probabilities().T[is_seen]
        log_loss = metrics.log_loss(
            truth[is_seen], shares, sample_weight=weights[is_seen], labels=labels
        )

    def by_class(part: Floats, rest: Floats) -> dict[str, float | None]:
        pairs = zip(names, part.tolist(), rest.tolist(), strict=True)
        return {name: a / (a + b) if a + b else None for name, a, b in pairs}

    return {
        "auc": float(np.mean(areas)) if areas else None,
        "log_loss": None if log_loss is None else float(log_loss),
        "recall": by_class(hits, missed),
        "precision": by_class(hits, false),
        "false_alarms": by_class(false, rejected),
    }


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def summary(metrics: Metrics) -> str:
    """The measures that are one number each."""
    names = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "auc": "AUC", "log_loss": "log loss"}
    known = ((name, metrics.get(key)) for key, name in names.items())
    return ", ".join(f"{name} {_short(value)}" for name, value in known if value is not None)


def _short(value: float) -> str:
    """Four digits, or as many as it takes not to round up to 1."""
    nines = -math.floor(math.log10(1 - value)) if 0 < value < 1 else 0
    return f"{value:.{max(4, min(nines + 1, 9))}g}"


def class_table(metrics: Metrics) -> list[list[str]]:
    """With a heading. Empty for a regression."""
    rows = [
        [name, *(percent(metrics[key][name]) for key in PER_CLASS)]
        for name in metrics.get("recall", ())
    ]
    return [["class", *PER_CLASS.values()], *rows] if rows else []


def never_named(names: Sequence[str], where: str) -> list[str]:
    return [f"The rule never answers {listed(map(repr, names))} {where}."] if names else []


def unnamed_classes(metrics: Metrics) -> list[str]:
    """Those that have rows, and are never the answer."""
    recalls = metrics.get("recall", {})
    return [name for name in recalls if recalls[name] == 0 and metrics["precision"][name] is None]
