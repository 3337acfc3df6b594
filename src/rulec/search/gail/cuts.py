"""The conditions that a rule may use, with cut points learned from the classes."""

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.digits import number_between
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import apply
from rulec.search.gail.clauses import Condition, Range
from rulec.search.genome.language import category_inputs, numeric_inputs
from rulec.table.dataset import Dataset

_MOST_COLUMNS = 100
_PLACES = 200


def learned_conditions(
    real: Dataset, data: Dataset, classes: Floats, levels: int
) -> list[Condition]:
    """`classes` holds each class's weight on each row of `data`. Cuts fall between `real` rows."""
    evaluate, known = (Evaluator(each.signature, each.columns) for each in (data, real))
    conditions: list[Condition] = []
    if numeric := numeric_inputs(data):
        places, totals = zip(
            *(_running_totals(evaluate(node), classes) for node in numeric), strict=True
        )
        is_cut, gained = _best_cuts(np.stack(totals, axis=1), levels)
        for index in np.sort(np.argsort(-gained, kind="stable")[:_MOST_COLUMNS]):
            column, values = numeric[index].column, np.unique(known(numeric[index]))
            above = np.unique(values.searchsorted(places[index][is_cut[index]]))
            for at in above[(above > 0) & (above < len(values))]:
                cut = number_between(float(values[at - 1]), float(values[at]))
                conditions += [Range(column, high=cut), Range(column, low=cut)]
    tests = category_inputs(data)
    if len(tests) > 10 * _MOST_COLUMNS:
        tests = sorted(tests, key=lambda test: -evaluate(test).sum())[: 10 * _MOST_COLUMNS]
    for test in tests:
        opposite = test._replace(op="ne") if test.op == "eq" else apply("not", test)
        conditions += [test, opposite]
    return conditions


def _running_totals(values: Floats, classes: Floats) -> tuple[Floats, Floats]:
    """Places to cut a column, with each class's weight below each; from none of it to all."""
    order = values.argsort()
    starts = np.flatnonzero(np.diff(values[order], prepend=-np.inf, append=np.inf))
    places = starts[np.arange(_PLACES) * (len(starts) - 1) // (_PLACES - 1)]
    running = np.zeros((len(classes), len(values) + 1))
    np.cumsum(classes[:, order], axis=1, out=running[:, 1:])
    return values[order.take(places, mode="clip")], running[:, places]


def _best_cuts(totals: Floats, levels: int) -> tuple[Array, Floats]:
    """In every column at once, split the level where that makes the classes purest, until there
    are enough. `totals` is classes by columns by places. Also returns each column's gain."""
    places, columns = np.arange(_PLACES), np.arange(totals.shape[1])
    is_cut = np.zeros(totals.shape[1:], bool)
    is_cut[:, [0, -1]] = True
    gained = np.zeros(len(columns))

    def purity(weights: Floats) -> Floats:
        result: Floats = (weights**2).sum(axis=0) / (weights.sum(axis=0) + 1e-300)
        return result

    for _ in range(min(levels, _PLACES) - 1):
        below = np.maximum.accumulate(np.where(is_cut, places, 0), axis=1)
        above = np.minimum.accumulate(np.where(is_cut, places, _PLACES)[:, ::-1], axis=1)[:, ::-1]
        left, right = (
            totals - totals[:, columns[:, None], below],
            totals[:, columns[:, None], above] - totals,
        )
        splits = left.any(axis=0) & right.any(axis=0)
        gains = np.where(splits, purity(left) + purity(right) - purity(left + right), -1)
        is_cut[columns, gains.argmax(axis=1)] = True
        gained += gains.max(axis=1).clip(0)
    is_cut[:, [0, -1]] = False
    return is_cut, gained
