"""Names for arrays and spans of time. A time is whole seconds since 1970, in UTC."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# Before and after every real time, with room left for arithmetic.
NEVER = -(2**40)
FOREVER = 2**40


def ratio(top: Floats | Ints, bottom: Floats | Ints) -> Floats:
    """Divide, with NaN for 0/0: the mean of nothing is missing."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(top, bottom)
