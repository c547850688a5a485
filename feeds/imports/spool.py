"""Records in any order and number, sorted into hours by way of the disk."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from feeds.arrays import HOUR, Ints
from feeds.records import Pile, Records

HELD = 2**22  # records in memory


class Spool:
    def __init__(self, parent: Path | None = None) -> None:
        self.stations: list[str] = []  # by the numbers in its records
        self._numbers: dict[str, int] = {}
        self._folder = tempfile.TemporaryDirectory(prefix=".crashcast-", dir=parent)
        self._held: defaultdict[int, list[Records]] = defaultdict(list)
        self._rows = 0
        self._stored: defaultdict[int, int] = defaultdict(int)  # parts in each hour's file

    def close(self) -> None:
        self._folder.cleanup()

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
                with self._path(start).open("ab") as file:
                    for column in vars(Records.join(parts)).values():
                        np.save(file, column)
                self._stored[start] += 1
            self._held.clear()
            self._rows = 0

    def take(self, start: int) -> Records:
        """One hour's, in the order in which they came."""
        pile = Pile()
        if count := self._stored.pop(start, 0):
            with self._path(start).open("rb") as file:
                for _ in range(count):
                    pile.add(Records(*(np.load(file) for _ in Records.__match_args__)))
            self._path(start).unlink()
        for part in self._held.pop(start, []):
            pile.add(part)
        return pile.records()

    def _path(self, start: int) -> Path:
        return Path(self._folder.name, str(start))


def _by_hour(records: Records) -> Iterator[tuple[int, Records]]:
    if len(records):
        hours = records.time // HOUR
        if (hours[1:] < hours[:-1]).any():
            order = np.argsort(hours, kind="stable")
            records, hours = records[order], hours[order]
        cuts = (np.flatnonzero(hours[1:] != hours[:-1]) + 1).tolist()
        for first, stop in zip([0, *cuts], [*cuts, len(hours)], strict=True):
            yield int(hours[first]) * HOUR, records[first:stop]
