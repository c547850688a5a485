"""One corridor's records on a shelf: in order, without duplicates, and read by span of time."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from feeds.arrays import FOREVER, MINUTE, NEVER, Bools, Ints
from feeds.records import Records
from feeds.shelf import Shelf, Ticket

PAGE = 2**18  # records
STRIDE = 2**10  # records between the entries of a page's index
STRAGGLE = 5 * MINUTE  # by which a file's rows may be out of order at no cost

_TYPES = (np.uint32, np.int32, np.int8, np.float32, np.float32, np.float32)


@dataclass(frozen=True, eq=False)
class Page:
    """Some records. Only those in order of time can be read in part."""

    columns: list[Ticket]
    index: Ints
    last: int

    @classmethod
    def put(cls, records: Records, shelf: Shelf) -> Self:
        columns = zip(vars(records).values(), _TYPES, strict=True)
        tickets = [shelf.put(column.astype(kind, copy=False)) for column, kind in columns]
        return cls(tickets, records.time[::STRIDE].copy(), int(records.time[-1]))

    def __len__(self) -> int:
        return self.columns[0].shape[0]

    @property
    def first(self) -> int:
        return int(self.index[0])

    def row(self, time: int) -> int:
        """The first that is stamped then or later."""
        if not self.first < time <= self.last:
            return 0 if time <= self.first else len(self)
        start = (int(np.searchsorted(self.index, time)) - 1) * STRIDE
        self.columns[0].fill(times := np.empty(min(STRIDE, len(self) - start), _TYPES[0]), start)
        return start + int(np.searchsorted(times, time))


def read(pages: Sequence[Page], start: int = NEVER, end: int = FOREVER) -> Records:
    """Their records stamped from `start` until before `end`, page after page."""
    spans = [(page, page.row(start), page.row(end)) for page in pages]
    columns = [np.empty(sum(stop - first for _, first, stop in spans), kind) for kind in _TYPES]
    at = 0
    for page, first, stop in spans:
        for column, ticket in zip(columns, page.columns, strict=True):
            ticket.fill(column[at : at + stop - first], first)
        at += stop - first
    return Records(columns[0].astype(np.int64), *columns[1:])  # type: ignore[arg-type]


def cuts(pages: Sequence[Page], rows: int) -> list[int]:
    """Times that part their records into spans of about so many."""
    times = np.concatenate([page.index for page in pages])
    sizes = np.concatenate([np.diff(np.arange(0, len(p), STRIDE), append=len(p)) for p in pages])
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
        enough = int(np.searchsorted(np.cumsum([len(page) for page in self.pages]), rows))
        page = self.pages[min(enough, len(self.pages) - 1)]
        return self.read(
            end=int([*page.index, page.last][min(-(-rows // STRIDE), len(page.index))]) + 1
        )[:rows]

    def between(self, start: int, end: int, periods: Ints) -> Self:
        """Those that begin at `start` or later and were complete by `end`."""
        kept, sure = [], end - int(periods.max())
        for page in self._touching(start, end):
            if start <= page.first and page.last <= sure:
                kept.append(page)
                continue
            part = read([page], start, end)
            complete: Bools = part.time + periods[part.station] <= end
            kept += [Page.put(part[complete], page.columns[0].shelf)] if complete.any() else []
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

    def flush(self, *, final: bool = False) -> None:
        if not self.held:
            return
        records = Records.join(self._parts).in_order()
        # The newest wait for their fellows in the next piece, or the two pages would overlap.
        cut = int(np.searchsorted(records.time, records.time[-1] - STRAGGLE))
        cut = len(records) if final or 4 * cut < len(records) else cut
        self._pages.append(Page.put(records[:cut], self._shelf))
        self._parts, self.held = [records[np.arange(cut, len(records))]], len(records) - cut

    def bound(self) -> Pages:
        self.flush(final=True)
        groups: list[list[int]] = []
        reached = NEVER
        for number in sorted(range(len(self._pages)), key=lambda each: self._pages[each].first):
            groups += [[]] * (self._pages[number].first > reached)
            groups[-1].append(number)
            reached = max(reached, self._pages[number].last)
        return Pages([*self._merged([self._pages[n] for n in sorted(group)]) for group in groups])

    def _merged(self, pages: list[Page]) -> Iterator[Page]:
        if len(pages) == 1:
            yield pages[0]
            return
        first, last = np.array([(page.first, page.last) for page in pages]).T
        for start, end in pairwise([NEVER, *cuts(pages, PAGE), FOREVER]):
            touching = [pages[number] for number in np.flatnonzero((last >= start) & (first < end))]
            if len(records := read(touching, start, end)):
                yield Page.put(records.in_order(), self._shelf)
