"""How a column's values are spread, which is all that a model keeps of its rows."""

from typing import NamedTuple

import numpy as np

from rulec.arrays import Floats

SHARES = np.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1])


class Spread(NamedTuple):
    quantiles: tuple[float, ...]
    """From the least value to the greatest."""
    is_whole: bool

    def reaching(self, low: float, high: float) -> Spread:
        least, *inner, most = self.quantiles
        return self._replace(quantiles=(min(least, low), *inner, max(most, high)))


def is_whole(values: Floats) -> bool:
    return bool((values == values.round()).all())


def spread_of(column: Floats) -> Spread:
    known = column[np.isfinite(column)] if np.isfinite(column).any() else np.zeros(1)
    quantiles = np.quantile(known[:20_000], SHARES, method="nearest")
    quantiles[[0, -1]] = known.min(), known.max()
    return Spread(tuple(quantiles.tolist()), is_whole(known))
