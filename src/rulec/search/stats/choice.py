"""Which loss a fit minimises."""

from dataclasses import replace
from typing import Any

import numpy as np

from rulec.arrays import Floats
from rulec.errors import RulecError
from rulec.options import LOSSES
from rulec.search.stats.loss import LogLoss, Loss
from rulec.search.stats.regression import REGRESSION_LOSSES
from rulec.search.stats.written_loss import written_loss
from rulec.table.dataset import Dataset


def loss_for(data: Dataset, given: Any = None, emphasis: Floats | None = None) -> Loss:
    """`given` is a name, an expression or a function."""
    if data.n_classes and given is not None:
        raise RulecError(
            f"a loss is for regression, and {data.signature.target} holds classes; "
            "if they are numbers, set the task to regression"
        )
    if given is not None and given not in LOSSES:
        return written_loss(given, data)
    if not data.n_classes:
        return REGRESSION_LOSSES[given or "squared"].of(data)
    return replace(LogLoss.of(data), offsets=() if emphasis is None else tuple(np.log(emphasis)))
