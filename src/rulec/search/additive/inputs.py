"""What terms are built from: the numeric columns, and the differences of nearly equal ones."""

import math
from collections.abc import Iterator

import numpy as np

from rulec.arrays import Array, Floats
from rulec.rule.digits import shortest_near
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, apply, const
from rulec.rule.simplify import simplify
from rulec.search.genome.language import numeric_inputs
from rulec.search.origins import centre_and_spread
from rulec.table.dataset import Dataset

_SAMPLE_ROWS = 4096
_MOST_OFFSET = 3000  # In spreads. Beyond it, float32 keeps under 12 bits of a column's variation.
# Of a column's variance. Where others leave less than this, no one of them shows any gain alone.
_MOST_UNEXPLAINED = 0.03
_LEAST_FALL = 10  # A longer difference must leave this many times less than the last.
_MOST_PARTNERS, _ROWS_PER_PARTNER = 8, 10
_NEIGHBOURS = 1000  # Columns that are compared at once, so that the cost stays linear.
_NOISE = 1e-13  # A smaller share is lost in the rounding of the correlations.
_ROUNDING = 0.3  # Of a difference's deviation: what shortening one coefficient may add to it.


def input_symbols(data: Dataset) -> dict[str, list[Node]]:
    """The alternatives of <numeric> and <difference>."""
    data, columns = data.rows(slice(_SAMPLE_ROWS)), numeric_inputs(data)
    evaluate = Evaluator(data.signature, data.columns)
    groups = (columns[first : first + _NEIGHBOURS] for first in range(0, len(columns), _NEIGHBOURS))
    differences = [node for group in groups for node in _differences(group, data, evaluate)]
    return {
        "numeric": [_well_scaled(node, data.columns[node.column]) for node in columns],
        "difference": [_well_scaled(node, evaluate(node)) for node in differences],
    }


def _well_scaled(node: Node, values: Floats) -> Node:
    """Shifted or scaled where float32 could not otherwise work with it."""
    centre, spread = centre_and_spread(values)
    if abs(centre) > _MOST_OFFSET * spread:
        node = simplify(apply("sub", node, const(shortest_near(centre, spread))))
    if not 1e-9 < spread < 1e9:
        power = min(-round(math.log10(max(min(spread, 1e300), 1e-300))), 300)
        node = apply("mul", node, const(float(f"1e{power}")))
    return node


def _differences(columns: list[Node], data: Dataset, evaluate: Evaluator) -> Iterator[Node]:
    """Each column less the few earlier ones that nearly add up to it. The target has no say."""
    values = np.array([evaluate(node) for node in columns])
    is_whole = np.all([np.isfinite(data.columns[node.column]) for node in columns], axis=0)
    values = values[:, is_whole] if is_whole.mean() > 0.25 else values  # Fills would hide them.
    with np.errstate(all="ignore"):
        values -= values.mean(axis=1, keepdims=True)
        deviations = np.sqrt(np.square(values).mean(axis=1))
        values = np.nan_to_num(values / deviations[:, None], posinf=0, neginf=0)
    most = min(_MOST_PARTNERS, values.shape[1] // _ROWS_PER_PARTNER)
    correlations = values @ values.T / values.shape[1]
    for column in range(1, len(columns)):
        for partners in _partners(correlations[: column + 1, : column + 1], most):
            units = deviations[column] / deviations[partners]
            node = columns[column]
            weights = _short_weights(values[column], values[partners] / units[:, None])
            for partner, weight in zip(partners, weights, strict=False):
                term = apply("mul", const(abs(weight)), columns[partner])
                node = apply("sub" if weight > 0 else "add", node, term) if weight else node
            if node.args:
                yield simplify(node)


def _partners(correlations: Floats, most: int) -> Iterator[list[int]]:
    """Forward selection of the columns that explain the last, by a pivoted Cholesky factor."""
    covariances, variances = correlations[-1, :-1].copy(), correlations.diagonal()[:-1].copy()
    left, bar = float(correlations[-1, -1]), _MOST_UNEXPLAINED
    chosen: list[int] = []
    factors: list[Array] = []
    while len(chosen) < most and left > _NOISE:
        gains = np.where(variances > _NOISE, covariances**2 / np.maximum(variances, _NOISE), 0)
        if gains[best := int(gains.argmax())] < left / (2 * _MOST_PARTNERS):
            return
        factor = correlations[best, :-1] - sum(each[best] * each for each in factors)
        factor /= math.sqrt(variances[best])
        covariances -= covariances[best] / factor[best] * factor
        variances -= factor**2
        left -= gains[best]
        chosen.append(best)
        factors.append(factor)
        if left < bar:
            bar = left / _LEAST_FALL
            yield list(chosen)


def _short_weights(column: Floats, partners: Floats) -> list[float]:
    """Least squares, with each weight rounded in turn and the later ones making up for it.
    There are none if only rounding errors are left, as of one quantity in two units."""

    def solved(values: Floats, others: Floats) -> tuple[Array, float]:
        weights = np.linalg.lstsq(others.T, values)[0]
        return weights, float((values - weights @ others).std())

    scales = partners.std(axis=1)
    partners = partners / scales[:, None]
    if (deviation := solved(column, partners)[1]) < 1e-11:
        return []
    short = []
    for index, (partner, scale) in enumerate(zip(partners, scales, strict=True)):
        slack = _ROUNDING * deviation / max(solved(partner, partners[index + 1 :])[1], 1e-11)
        weight = solved(column, partners[index:])[0][0]
        short.append(shortest_near(float(weight / scale), float(slack / scale)))
        column = column - short[-1] * scale * partner
    return short
