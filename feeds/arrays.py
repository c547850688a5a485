"""Names for arrays and spans of time. A time is whole seconds since 1970, in UTC."""

from base64 import b64decode, b64encode
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import GetPydanticSchema
from pydantic_core import core_schema


def _pack(array: NDArray[Any]) -> tuple[str, tuple[int, ...], str]:
    return array.dtype.str, array.shape, b64encode(array.tobytes()).decode()


def _unpack(packed: tuple[str, tuple[int, ...], str]) -> NDArray[Any]:
    dtype, shape, content = packed
    return np.frombuffer(bytearray(b64decode(content)), dtype).reshape(shape)


# In JSON an array is its type, its shape and its bytes, so that no bit changes.
_PACKED = GetPydanticSchema(
    lambda *_: core_schema.no_info_plain_validator_function(
        _unpack, serialization=core_schema.plain_serializer_function_ser_schema(_pack)
    )
)

type Floats = Annotated[NDArray[np.floating[Any]], _PACKED]
type Ints = Annotated[NDArray[np.integer[Any]], _PACKED]
type Bools = Annotated[NDArray[np.bool_], _PACKED]

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# Before and after every real time, with room left for arithmetic.
NEVER = -(2**40)
FOREVER = 2**40


def steps_in(minutes: int, step: int) -> int:
    """Rounded up to whole steps."""
    return -(-minutes * MINUTE // step)


def runs(values: Ints) -> Iterator[slice]:
    """Each stretch of equal neighbours, of one value or more.

    >>> list(runs(np.array([7, 7, 3])))
    [slice(0, 2, None), slice(2, 3, None)]
    """
    cuts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return (slice(first, stop) for first, stop in pairwise(cuts))


def split_by(length: int, times: Ints) -> Iterator[tuple[int, slice]]:
    """The start of each UTC hour or day in which these steps end, and its rows.

    >>> list(split_by(HOUR, np.array([60, 3600, 3660])))
    [(0, slice(0, 2, None)), (3600, slice(2, 3, None))]
    """
    starts = (times - 1) // length * length
    return ((int(starts[rows.start]), rows) for rows in runs(starts))


def ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """The members of many ranges at once: the range that each is in, and its value.

    >>> [each.tolist() for each in ranges(np.array([5, 0, 1]), np.array([7, 0, 2]))]
    [[0, 0, 2], [5, 6, 1]]
    """
    sizes = stop - first
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (stop - np.cumsum(sizes))[owner]


def ratio(top: Floats | Ints, bottom: Floats | Ints) -> Floats:
    """Divide, with NaN for 0/0: the mean of nothing is missing."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(top, bottom)
