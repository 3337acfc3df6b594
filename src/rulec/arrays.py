"""Names for the array types that cross module boundaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Columns = Sequence[Array]
"""One array of numbers per feature, in the signature's order. A missing value is NaN."""
