"""Names for the kinds of array that the formulas take."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Array = NDArray[Any]


def ratio(top: Array | float, bottom: Array | float) -> Floats:
    """top / bottom, and NaN (null in every table) where bottom is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(bottom, 0), np.nan, np.divide(top, bottom))


def any_true(flags: pa.Array) -> bool:
    """Nulls are passed over. Array.true_count would be shorter, but can crash an old pyarrow."""
    return bool(pc.any(flags).as_py())
