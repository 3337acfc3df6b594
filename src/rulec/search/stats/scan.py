"""The best place for a threshold, from one pass over the sorted rows."""

import numpy as np

from rulec.arrays import Floats
from rulec.rule.digits import number_between


def best_threshold(values: Floats, below: Floats, above: Floats) -> tuple[float, float]:
    """A short number between two of the values, and the total loss with it. `below` and `above`
    are each row's loss on that side. The loss is infinite if there is nowhere to cut."""
    order = values.argsort()
    values = values[order]
    losses = above.sum() + (below - above)[order].cumsum()[:-1]
    is_gap = (values[:-1] < values[1:]) & np.isfinite(values[:-1]) & np.isfinite(values[1:])
    if not is_gap.any():
        return 0.0, np.inf
    best = int(np.where(is_gap, losses, np.inf).argmin())
    return number_between(float(values[best]), float(values[best + 1])), float(losses[best])
