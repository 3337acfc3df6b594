"""What an estimator is given as X and y."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from rulec.arrays import Array
from rulec.errors import RulecError
from rulec.table.frames import from_array, from_frame, is_frame
from rulec.table.table import Table


def table_of(X: Any) -> Table:
    if not is_frame(X):
        return from_array(check_array(X, dtype=None, ensure_all_finite=False))
    if not all(X.shape):
        raise RulecError(f"X is empty: its shape is {X.shape}")
    return from_frame(X)


def cases_in(X: Any) -> Array | None:
    """X, if it is windows by channels by samples."""
    is_nested = isinstance(X, list | tuple) and bool(X) and np.ndim(X[0]) == 2
    if not (is_nested or len(getattr(X, "shape", ())) == 3):
        return None
    if is_nested and len({np.shape(case) for case in X}) > 1:
        raise RulecError("the windows in X differ in shape; give one log, with `window=`")
    cases: Array = check_array(
        X, dtype=(np.float64, np.float32), ensure_all_finite=False, allow_nd=True
    )
    return cases


def target_name(y: Any, table: Table) -> str:
    name = getattr(y, "name", None)
    name = name if isinstance(name, str) and name and name not in table.names else "target"
    while name in table.names:
        name += "_"
    return name
