"""Which records have been accepted before."""

from array import array

import numpy as np
from pyroaring import BitMap64

from feeds.arrays import Ints
from feeds.records import Records

# About two bytes each. Past this the oldest are forgotten, and sent again they count as late.
MAX_KEYS = 200_000_000


class Seen:
    """The keys of accepted records, as a compressed bitmap."""

    def __init__(self, limit: int = MAX_KEYS) -> None:
        self._keys = BitMap64()
        self._limit = limit
        self._count = 0

    def fresh(self, records: Records) -> Records:
        """The rows not seen before, sorted. Of rows that repeat one another, the first wins."""
        records = records.in_order()
        keys = _keys(records)
        known = _bitmap(keys) & self._keys
        return records[~np.isin(keys, np.array(known.to_array(), np.int64))] if known else records

    def add(self, records: Records) -> None:
        self._keys |= _bitmap(_keys(records))
        self._count += len(records)
        if self._count > self._limit:
            self._keys.remove_range(0, self._keys[len(self._keys) // 10])
            self._count = len(self._keys)


def _keys(records: Records) -> Ints:
    """Old times sort first, and 18 hours of one detector share a container of the bitmap."""
    return (
        records.time >> 16 << 40 | records.detector.astype(np.int64) << 16 | records.time & 0xFFFF
    )


def _bitmap(keys: Ints) -> BitMap64:
    return BitMap64(array("Q", np.sort(keys).tobytes()))
