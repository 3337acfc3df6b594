"""How a column's values are spread, which is all that a model keeps of its rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rulec.arrays import Floats
from rulec.rule.signature import Signature

SHARES = np.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1])


class Spread(NamedTuple):
    quantiles: tuple[float, ...]
    """From the least value to the greatest."""
    is_whole: bool


def spread_of(column: Floats) -> Spread:
    known = column[np.isfinite(column)] if np.isfinite(column).any() else np.zeros(1)
    quantiles = np.quantile(known[:20_000], SHARES, method="nearest")
    quantiles[[0, -1]] = known.min(), known.max()
    return Spread(tuple(quantiles.tolist()), bool((known == known.round()).all()))


def sample_columns(signature: Signature, spreads: Mapping[int, Spread], count: int) -> list[Floats]:
    """Made-up rows, always the same, whose columns follow the spreads and have a few gaps."""
    columns: list[Floats] = [np.zeros(count)] * len(signature.features)
    for column, (quantiles, is_whole) in spreads.items():
        # The legacy generator, because its stream is the same in every NumPy.
        shares, gaps = np.random.RandomState(column).random_sample((2, count))
        if categories := signature.features[column].categories:
            values = np.floor(shares * len(categories))
        else:
            halves = np.interp(1.02 * shares - 0.01, SHARES, np.divide(quantiles, 2))
            values = (2 * halves).round() if is_whole else 2 * halves
        columns[column] = np.where(gaps < 0.02, np.nan, values)
    return columns
