"""Records in any order and number, sorted into hours by way of the disk."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from feeds import pages
from feeds.arrays import HOUR, Ints, runs
from feeds.errors import BadInput
from feeds.pages import Page
from feeds.records import Records
from feeds.shelf import Shelf

HELD = 2**22  # records in memory
MOST_CONFLICTS = 0.2  # share of records that may contradict others


class Spool:
    def __init__(self, parent: Path | None = None) -> None:
        self.stations: list[str] = []  # by the numbers in its records
        self._numbers: dict[str, int] = {}
        self._shelf = Shelf(parent)
        self._held: defaultdict[int, list[Records]] = defaultdict(list)
        self._rows = 0
        self._stored: defaultdict[int, list[Page]] = defaultdict(list)

    @property
    def hours(self) -> list[int]:
        """The start of each that has records."""
        return sorted(self._held.keys() | self._stored.keys())

    def numbers(self, stations: list[str]) -> Ints:
        for name in stations:
            if name not in self._numbers:
                self._numbers[name] = len(self.stations)
                self.stations.append(name)
        return np.array([self._numbers[name] for name in stations], np.int32)

    def add(self, records: Records) -> None:
        for start, part in _by_hour(records):
            self._held[start].append(part)
        self._rows += len(records)
        if self._rows > HELD:
            for start, parts in self._held.items():
                self._stored[start].append(Page.put(Records.join(parts), self._shelf))
            self._held.clear()
            self._rows = 0

    def refuse_conflicts(self, source: str) -> None:
        """So many would be two detectors taken for one. A few hours are enough to tell."""
        hours = self.hours
        some = (self._peek(start) for start in hours[:: max(len(hours) // 3, 1)])
        conflicts, rows = np.sum(
            [(0, 0), *((each.conflicts(), len(each)) for each in some)], axis=0
        )
        if conflicts > max(MOST_CONFLICTS * rows, 3):
            raise BadInput(
                f"{source}: {conflicts / rows:.0%} of the records repeat a station, lane and time "
                "with other values. Has a spreadsheet dropped the seconds? Or does the mapping "
                "lack the lane or direction, or the station list its detectors' lanes?"
            )

    def take(self, start: int) -> Records:
        """One hour's, in the order in which they came."""
        records = self._peek(start)
        del self._stored[start], self._held[start]
        return records

    def _peek(self, start: int) -> Records:
        return Records.join([pages.read(self._stored[start]), *self._held[start]])


def _by_hour(records: Records) -> Iterator[tuple[int, Records]]:
    if len(records):
        hours = records.time // HOUR
        if (hours[1:] < hours[:-1]).any():
            order = np.argsort(hours, kind="stable")
            records, hours = records[order], hours[order]
        for rows in runs(hours):
            yield int(hours[rows.start]) * HOUR, records[rows]
