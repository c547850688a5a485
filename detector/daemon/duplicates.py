"""Which records have been accepted before."""

from array import array
from collections.abc import Callable, Iterable
from itertools import groupby

import numpy as np
from pyroaring import BitMap64

from feeds.arrays import DAY, HOUR, Ints
from feeds.records import Records

RECENT_HOURS = 4  # kept at hand, besides those that the archive lacks

_HOUR_SHIFT = 36


class Seen:
    """The keys of the hours in use, as a compressed bitmap. Others come from the archive."""

    def __init__(self, recall: Callable[[int, int], Iterable[Records]]) -> None:
        self._recall = recall
        self._keys = BitMap64()
        self._recalled: dict[int, None] = {}  # hours, the least recently used first
        self._unarchived: dict[int, int] = {}  # each hour's newest position in the journal

    def fresh(self, records: Records) -> Records:
        """The rows not seen before, sorted. Of rows that repeat one another, the first wins."""
        records = records.in_order()
        self._have(_hours(records))
        keys = _keys(records)
        known = _bitmap(keys) & self._keys
        return records[~np.isin(keys, np.array(known.to_array(), np.int64))] if known else records

    def add(self, records: Records, position: int) -> None:
        self._keys |= _bitmap(_keys(records))
        self._unarchived |= dict.fromkeys(_hours(records), position)

    def archived(self, position: int) -> None:
        """The archive now holds the journal's records up to here."""
        done = [hour for hour, newest in self._unarchived.items() if newest <= position]
        for hour in done:
            del self._unarchived[hour]
        self._forget(hour for hour in done if hour not in self._recalled)

    def _have(self, hours: list[int]) -> None:
        missing = [hour for hour in hours if hour not in self._recalled]
        for _, group in groupby(missing, lambda hour: hour * HOUR // DAY):
            wanted = list(group)
            for records in self._recall(wanted[0] * HOUR, (wanted[-1] + 1) * HOUR):
                self._keys |= _bitmap(_keys(records[np.isin(records.time // HOUR, wanted)]))
        for hour in hours:
            self._recalled[hour] = self._recalled.pop(hour, None)
        old = list(self._recalled)[: -len(hours) - RECENT_HOURS]
        for hour in old:
            del self._recalled[hour]
        self._forget(hour for hour in old if hour not in self._unarchived)

    def _forget(self, hours: Iterable[int]) -> None:
        for hour in hours:
            self._keys.remove_range(hour << _HOUR_SHIFT, hour + 1 << _HOUR_SHIFT)


def _hours(records: Records) -> list[int]:
    hours = records.time // HOUR
    return np.unique(hours[np.diff(hours, prepend=-1) != 0]).tolist()


def _keys(records: Records) -> Ints:
    hour, second = np.divmod(records.time, HOUR)
    return np.asarray(hour << _HOUR_SHIFT | records.detector.astype(np.int64) << 12 | second)


def _bitmap(keys: Ints) -> BitMap64:
    return BitMap64(array("Q", np.sort(keys).tobytes()))
