"""How a classifier's scores rank the rows, and whether its probabilities can be believed."""

from collections.abc import Sequence

import numpy as np

from rulec.metrics import Predictions
from rulec.report.chart import Series, chart

_MOST_CLASSES = 8  # As many as the page has colours.
_MOST_POINTS = 200
_BINS, _LEAST_BIN_ROWS = 10, 5
_DIAGONAL = Series("", [0, 1], [0, 1], "guide")


def curve_charts(rows: Predictions, names: Sequence[str]) -> list[dict[str, object]]:
    """Each class against the rest, the commonest first. Of two, the rarer says it all."""
    classes = sorted(rows.contested_classes(), key=lambda index: -np.sum(rows.truth == index))
    if len(names) == 2 and classes == [1] and np.mean(rows.truth) > 0.5:
        classes = [0]
    if not (classes := classes[:_MOST_CLASSES]):
        return []
    roc = [_roc(rows, index, names[index]) for index in classes]
    false, hits = np.transpose([_answered(rows, index) for index in classes])
    answers = Series("as it answers", false, hits, "ring")
    calibration = [_calibration(rows, index, names[index]) for index in classes]
    return [
        chart("ROC: recall against false alarms", "false alarms", [*roc, answers, _DIAGONAL]),
        chart("Calibration: how often it was so", "stated probability", [*calibration, _DIAGONAL]),
    ]


def _roc(rows: Predictions, index: int, name: str) -> Series:
    from sklearn.metrics import roc_curve

    x, y, _ = roc_curve(rows.truth == index, rows.log_odds(index), sample_weight=rows.weights)
    evenly = np.unique((x + y).searchsorted(np.linspace(0, x[-1] + y[-1], _MOST_POINTS)))
    return Series(name, x[evenly], y[evenly])


def _answered(rows: Predictions, index: int) -> list[float]:
    """The rates of false alarms and of hits."""
    is_named, is_own = rows.answers == index, rows.truth == index
    return [np.average(is_named, weights=rows.weights * side) for side in (~is_own, is_own)]


def _calibration(rows: Predictions, index: int, name: str) -> Series:
    """scikit-learn's own curve takes no weights, and draws bins of one row like any other."""
    stated = rows.probabilities()[index]
    bins = np.minimum(stated * _BINS, _BINS - 1).astype(np.intp)
    counts = np.bincount(bins)
    is_shown = counts >= min(_LEAST_BIN_ROWS, int(counts.max()))
    total, said, seen = (
        np.bincount(bins, rows.weights * each)[is_shown]
        for each in (1, stated, rows.truth == index)
    )
    return Series(name, said / total, seen / total, "line dots")
