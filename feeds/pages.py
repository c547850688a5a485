"""One corridor's records on a shelf: in order, without duplicates, and read by span of time."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from feeds.arrays import FOREVER, NEVER, Ints
from feeds.records import Records
from feeds.shelf import Shelf, Ticket

PAGE = 2**18  # records
STRIDE = 2**10  # records between the entries of a page's index

_TYPES = (np.uint32, np.int32, np.int8, np.float32, np.float32, np.float32)


@dataclass(frozen=True, eq=False)
class Page:
    """Some records. Only those in order of time can be read in part."""

    columns: list[Ticket]
    rows: Ints  # some of its row numbers, with the first and the last
    times: Ints  # of those rows

    @classmethod
    def put(cls, records: Records, shelf: Shelf) -> Self:
        columns = zip(vars(records).values(), _TYPES, strict=True)
        tickets = [shelf.put(column.astype(kind, copy=False)) for column, kind in columns]
        rows = np.append(np.arange(0, len(records) - 1, STRIDE), len(records) - 1)
        return cls(tickets, rows, records.time[rows])

    def __len__(self) -> int:
        return self.columns[0].shape[0]

    @cached_property
    def first(self) -> int:
        return int(self.times[0])

    @cached_property
    def last(self) -> int:
        return int(self.times[-1])

    def row(self, time: int) -> int:
        """The first that is stamped then or later."""
        if not self.first < time <= self.last:
            return 0 if time <= self.first else len(self)
        mark = int(np.searchsorted(self.times, time))
        start, stop = self.rows[mark - 1 : mark + 1].tolist()
        return int(start + np.searchsorted(self.columns[0].part(start, stop).get(), time))

    def during(self, start: int, end: int) -> list[Self]:
        """The page of its records stamped from `start` until before `end`, if there are any."""
        first, stop = self.row(start), self.row(end)
        if stop - first in (0, len(self)) or stop < first:
            return [self] * (stop > first)
        ends = [self.columns[0].part(row, row + 1).get()[0] for row in (first, stop - 1)]
        inner = (self.rows > first) & (self.rows < stop - 1)
        rows = np.array([first, *self.rows[inner], stop - 1]) - first
        times = np.array([ends[0], *self.times[inner], ends[1]], np.int64)
        return [type(self)([each.part(first, stop) for each in self.columns], rows, times)]


def read(pages: Sequence[Page], start: int = NEVER, end: int = FOREVER) -> Records:
    """Their records stamped from `start` until before `end`, page after page."""
    spans = [(page, page.row(start), page.row(end)) for page in pages]
    columns = [np.empty(sum(stop - first for _, first, stop in spans), kind) for kind in _TYPES]
    at = 0
    for page, first, stop in spans:
        for column, ticket in zip(columns, page.columns, strict=True):
            ticket.part(first, stop).fill(column[at : at + stop - first])
        at += stop - first
    return Records(columns[0].astype(np.int64), *columns[1:])  # type: ignore[arg-type]


def cuts(pages: Sequence[Page], rows: int) -> list[int]:
    """Times that part their records into spans of about so many."""
    times = np.concatenate([page.times for page in pages])
    sizes = np.concatenate([np.diff(page.rows, append=len(page)) for page in pages])
    order = np.argsort(times, kind="stable")
    spans = np.cumsum(sizes[order]) // rows
    return sorted(set(times[order][1:][spans[1:] != spans[:-1]].tolist()))


@dataclass(frozen=True, eq=False)
class Pages:
    """Each is later than the one before."""

    pages: list[Page]

    @classmethod
    def of(cls, records: Records) -> Self:
        return cls([Page.put(records.in_order(), Shelf())] if len(records) else [])

    def __len__(self) -> int:
        return sum(map(len, self.pages))

    def __iter__(self) -> Iterator[Records]:
        return (read([page]) for page in self.pages)

    @property
    def span(self) -> tuple[int, int]:
        """The first and last stamps."""
        return self.pages[0].first, self.pages[-1].last

    def read(self, start: int = NEVER, end: int = FOREVER) -> Records:
        """The records stamped from `start` until before `end`."""
        return read(self._touching(start, end), start, end)

    def head(self, rows: int) -> Records:
        return self.read(end=next(iter(cuts(self.pages, rows + STRIDE)), FOREVER) + 1)[:rows]

    def between(self, start: int, end: int, periods: Ints) -> Self:
        """Those that begin at `start` or later and were complete by `end`."""
        sure = max(end - int(periods.max()) + 1, start)
        kept = [*page.during(start, sure) for page in self._touching(start, sure)]
        rest = self.read(sure, end)
        if len(rest := rest[rest.time + periods[rest.station] <= end]):
            kept.append(Page.put(rest, self.pages[0].columns[0].shelf))
        return type(self)(kept)

    def _touching(self, start: int, end: int) -> list[Page]:
        first = bisect_left(self.pages, start, key=lambda page: page.last)
        return self.pages[first : bisect_left(self.pages, end, key=lambda page: page.first)]


class Binder:
    """Makes pages of records that come in any order. Of those that repeat a key, the first wins."""

    def __init__(self, shelf: Shelf) -> None:
        self.held = 0  # records
        self._shelf = shelf
        self._parts: list[Records] = []
        self._pages: list[Page] = []

    def add(self, records: Records) -> None:
        self._parts.append(records)
        self.held += len(records)
        if self.held >= PAGE // 2:
            self.flush()

    def flush(self) -> None:
        if self.held:
            self._pages.append(Page.put(Records.join(self._parts).in_order(), self._shelf))
            self._parts, self.held = [], 0

    def bound(self) -> Pages:
        """Only the spans in which pages overlap are read and sorted again."""
        self.flush()
        pages, bound = self._pages, list[Page]()
        starts, ends = np.array([(page.first, page.last + 1) for page in pages]).T
        times = np.unique([starts, ends])
        depth = np.searchsorted(np.sort(starts), times, "right") - np.searchsorted(
            np.sort(ends), times, "right"
        )
        edges = np.flatnonzero((depth < 2) | (np.append(0, depth[:-1]) < 2))
        for start, end in pairwise(times[edges].tolist()):
            touching = [pages[number] for number in np.flatnonzero((starts < end) & (ends > start))]
            parts = [*page.during(start, end) for page in touching]
            bound += self._merged(parts) if len(parts) > 1 else parts
        return Pages(bound)

    def _merged(self, pages: list[Page]) -> Iterator[Page]:
        first, last = np.array([(page.first, page.last) for page in pages]).T
        for start, end in pairwise([NEVER, *cuts(pages, PAGE), FOREVER]):
            touching = [pages[number] for number in np.flatnonzero((last >= start) & (first < end))]
            if len(records := read(touching, start, end)):
                yield Page.put(records.in_order(), self._shelf)
