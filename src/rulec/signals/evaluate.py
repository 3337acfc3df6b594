"""Window features in NumPy."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.signature import Signature, Window
from rulec.signals.channels import in_steps
from rulec.signals.integers import (
    CHANNEL,
    FILTER,
    GREATEST,
    LAG,
    NUMBER,
    POINTWISE,
    RUNNING,
    SUM,
    TOTALS,
    Whole,
)
from rulec.signals.lowering import Lowerer, Measure
from rulec.threads import shared_map

_BLOCK_SAMPLES = 1 << 14  # Keeps the signals in the processor's cache.
_NO_WINDOWS = np.zeros(0, np.intp)


def _delayed(values: Array, samples: int) -> Array:
    """The first ones wrap round. No window reads those."""
    return np.roll(values, samples)


def _total(whole: Whole, values: Array, ends: Array) -> Array:
    count, stride = whole.numbers
    # Every stride-th sample in turn, so that those of each window lie side by side.
    padded = np.append(values, np.zeros(stride + -len(values) % stride, values.dtype))
    values = padded.reshape(-1, stride).T.ravel()
    lasts = (ends - 1) % stride * (len(values) // stride) + (ends - 1) // stride
    firsts, ends = lasts + 1 - count, lasts + 1
    if whole.op == SUM:
        sums = np.append(0, values.cumsum())
        total: Array = sums[ends] - sums[firsts]
        return total
    extreme = np.maximum if whole.op == GREATEST else np.minimum
    order = firsts.argsort(kind="stable")
    bounds = np.column_stack([firsts, ends])[order].ravel()
    extremes: Array = extreme.reduceat(values, bounds)[::2][order.argsort()]
    return extremes


def values_of(
    roots: Sequence[Whole],
    channel: Callable[[int], Array] = np.zeros,
    ends: Array = _NO_WINDOWS,
    known: Mapping[Whole, Array] = {},
) -> list[Array]:
    """`channel` gives a column's steps, and `ends` are where the windows end among them. Neither
    is needed if the totals are `known`."""
    values = dict(known)

    def value(whole: Whole) -> Array:
        if whole not in values:
            values[whole] = computed(whole, *map(value, whole.args))
        return values[whole]

    def computed(whole: Whole, *operands: Array) -> Array:
        if whole.op in POINTWISE:
            return np.asarray(POINTWISE[whole.op].numpy(*operands, *whole.numbers))
        if whole.op in (NUMBER, CHANNEL):
            return np.array(whole.low) if whole.op == NUMBER else channel(whole.numbers[0])
        if whole.op in TOTALS:
            return _total(whole, operands[0], ends)
        if whole.op == LAG:
            return _delayed(operands[0], whole.numbers[0])
        if whole.op == RUNNING:
            sums = operands[0].cumsum()
            sums[whole.numbers[0] :] -= sums[: -whole.numbers[0]].copy()
            return sums
        assert whole.op == FILTER  # Doubles hold its sums exactly, and are the quicker.
        passed = np.convolve(operands[0].astype(np.float64), whole.numbers)
        return passed[: len(operands[0])].astype(np.int64)

    results = [value(root) for root in roots]
    values.clear()  # The closures form a cycle, which would hold them until a collection.
    return results


def wholes_of(
    roots: Sequence[Whole], window: Window, samples: Mapping[int, Array], starts: Array
) -> Array:
    """Roots by windows. `samples` are by column, in the log's own units."""
    result, channels = np.empty((len(roots), len(starts)), np.int64), window.by_column
    order = starts.argsort(kind="stable")
    cuts = np.flatnonzero(np.diff(starts[order] // max(_BLOCK_SAMPLES, 4 * window.length))) + 1

    def steps(rows: slice, column: int) -> Array:
        return in_steps(samples[column][rows], channels[column], window.columns[column].fill)

    def block(own: Array) -> None:
        first, ends = int(starts[own[0]]), starts[own] + window.length
        values = values_of(roots, partial(steps, slice(first, int(ends[-1]))), ends - first)
        for row, each in zip(result, values, strict=True):
            row[own] = each

    shared_map(block, np.split(order, cuts) if len(starts) else [])
    return result


def measures_of(signature: Signature, columns: Sequence[int]) -> list[Measure]:
    assert signature.window
    lowerer, nodes = Lowerer(signature.window), (signature.features[c].measure for c in columns)
    return [lowerer.measure(node) for node in nodes if node]


def feature_values(
    signature: Signature, columns: Sequence[int], samples: Mapping[int, Array], starts: Array
) -> list[Floats]:
    assert signature.window
    measures = measures_of(signature, columns)
    wholes = wholes_of([each.whole for each in measures], signature.window, samples, starts)
    return [row / each.divisor + each.offset for row, each in zip(wholes, measures, strict=True)]
