"""What stands in for a missing value, in as few digits as will do."""

import math

import numpy as np

from rulec.arrays import Floats
from rulec.rule.digits import shortest_near

_FILL_SLACK = 0.02  # Of the interquartile range: about what the median of 2,000 rows is sure to.
_LEAST_SPREAD = 1e-3  # Of the range, where most rows have one value.
_MEAN_SLACK = 0.003  # Of the deviation. It adds a hundred-thousandth to a constant's error.


def short_mean(values: Floats, counts: Floats) -> float:
    mean = float(np.average(values, weights=counts))
    deviation = math.sqrt(np.average(np.square(values - mean), weights=counts))
    return shortest_near(mean, _MEAN_SLACK * deviation) if np.ptp(values) else float(values[0])


def short_median(values: Floats) -> float:
    """With no more digits than tell it from its neighbours, since it is printed with the rule."""
    places = np.array([0, 0.25, 0.5, 0.75, 1 - 1e-9]) * len(values)
    least, low, median, high, most = np.partition(values, places.astype(np.intp))[
        places.astype(np.intp)
    ].tolist()
    spread = (high / 2 - low / 2) or (most / 2 - least / 2) * _LEAST_SPREAD
    return min(max(shortest_near(median, 2 * _FILL_SLACK * spread), least), most)
