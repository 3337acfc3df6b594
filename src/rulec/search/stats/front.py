"""The trade between error and size."""

import math
from typing import NamedTuple

import numpy as np

from rulec.arrays import Array, Floats


class SizePenalty(NamedTuple):
    """The trade between a rule's error and its size."""

    per_node: float
    """The share of the error that the first nodes must each save."""
    floor: float
    """Errors far below this share of a constant's are not worth chasing."""
    knee: float = math.inf
    """The size at which the mean penalty for a node has doubled."""
    leniency: float = 0.0
    """The share of the training error in the error that is traded."""
    standard_errors: float = 0.5
    """By which a smaller rule must be worse, for that to count as measured. A whole one saves a
    classifier few more nodes, and costs twice the accuracy."""
    spare: int = 0
    """More nodes to try past the best size, where larger rules are to be expected."""

    def costs(self, errors: Array, sizes: Array, constant: float = 1) -> Floats:
        """`constant` is the error of a rule that reads nothing."""
        fit = np.log(np.asarray(errors, np.float64) + self.floor * constant + 1e-300)
        costs: Floats = fit + self.per_node * sizes * (1 + sizes / self.knee)
        return costs


def front_of(sizes: Array, errors: Array, margin: float = 0) -> Array:
    """The rules whose error is lower, by this share, than every smaller one's. Smallest first."""
    order = np.lexsort((errors, sizes))
    errors = errors[order].astype(np.float64)
    rows: Array = order[
        errors < (1 - margin) * np.minimum.accumulate(np.append(np.inf, errors))[:-1]
    ]
    return rows


def best_within(limits: Array, sizes: Array, errors: Array) -> Array:
    """For each limit, the rule within it that has the least error; or else the smallest."""
    front = front_of(sizes, errors)
    rows: Array = front[np.maximum(sizes[front].searchsorted(limits, "right") - 1, 0)]
    return rows
