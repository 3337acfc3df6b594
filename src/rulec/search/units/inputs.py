"""What a first layer reads: each column less its fill, in units of about its deviation."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, apply, columns_in, const, is_truth
from rulec.rule.simplify import simplify
from rulec.search.genome.language import category_inputs, numeric_inputs
from rulec.search.origins import centre_and_spread
from rulec.table.dataset import Dataset
from rulec.table.spread import Spread

MOST_WEIGHTS = 100
"""In one sum, whose tree must stay within the limit of depth."""
_SAMPLE_ROWS = 4096
_TAIL = 0.002  # Of the rows on each side, which do not count in a deviation.


def power_of_two_near(value: float) -> float:
    return math.ldexp(1, round(math.log2(value)))


class Input(NamedTuple):
    """The clamp is the one that an export must have anyway, and so is free."""

    source: Node
    centre: float = 0
    scale: float = 0
    """A power of two; or 0 for a test, which gives the limit where it is true."""
    least_reach: float = 0

    def written(self, limit: float) -> Node:
        if not self.scale:
            return apply("mul", const(limit), self.source)
        scale = max(self.scale, self.least_reach / limit)
        centred = apply("sub", self.source, const(self.centre))
        scaled = ("div", scale) if scale > 1 else ("mul", 1 / scale)
        line = simplify(apply(scaled[0], centred, const(scaled[1])))
        return apply("clamp", line, const(-limit), const(limit))


def _input(node: Node, values: Floats, fill: float, spread: Spread) -> Input:
    centre = float(round(fill)) if spread.is_whole else fill
    unit = centre_and_spread(values)[1] or 1
    with np.errstate(over="ignore"):
        standard = ((values / 2 - centre / 2) / unit * 2).clip(-1e100, 1e100)
    deviation = standard.clip(*np.quantile(standard, [_TAIL, 1 - _TAIL])).std() or standard.std()
    scale = power_of_two_near(min(max(float(deviation or 1) * unit, 1e-250), 1e250))
    return Input(node, centre, scale, spread.is_whole)


def values_of(nodes: Sequence[Node], data: Dataset) -> Array:
    """Rows by nodes, in single precision."""
    evaluate, values = (
        Evaluator(data.signature, data.columns),
        np.empty((len(data), len(nodes)), "f"),
    )
    for index, node in enumerate(nodes):
        values[:, index] = np.nan_to_num(evaluate(node)).clip(-1e30, 1e30)
    return values


def ranked_inputs(
    data: Dataset, targets: Array, spreads: Mapping[int, Spread], favoured: Sequence[int]
) -> list[Input]:
    """Those of `favoured` columns first, then by how a line or a V in each follows the targets."""
    data, targets = data.rows(slice(_SAMPLE_ROWS)), targets[:, :_SAMPLE_ROWS]
    evaluate, features = Evaluator(data.signature, data.columns), data.signature.features
    inputs = [
        _input(node, evaluate(node), features[node.column].fill, spreads[node.column])
        for node in numeric_inputs(data)
    ] + list(map(Input, category_inputs(data)))
    values = values_of([each.written(4) for each in inputs], data)
    merits = np.zeros(len(inputs))
    for view in (values, np.abs(values)):
        centred = (view - view.mean(axis=0)) / (view.std(axis=0) + 1e-9)
        merits += ((targets @ centred) ** 2).sum(axis=0)
    is_favoured = [columns_in([each.source])[0] in favoured for each in inputs]
    return [
        inputs[index] for index in np.lexsort(np.array([merits, is_favoured]))[::-1][:MOST_WEIGHTS]
    ]


def in_reading_order(inputs: Sequence[Input]) -> list[int]:
    """As an export fills its slots: the columns in their order, and then the tests."""
    sources = [each.source for each in inputs]
    return sorted(
        range(len(inputs)), key=lambda i: (is_truth(sources[i]), columns_in([sources[i]]))
    )
