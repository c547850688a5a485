"""What a format is, and what its reader is given and gives."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from feeds.arrays import Bools, Floats, Ints
from feeds.errors import BadInput
from feeds.formats.mapping import Mapping
from feeds.imports.account import Account
from feeds.imports.inventory import Incident, Inventory, Listing, Point, Shape
from feeds.inputs import Input
from feeds.records import Records
from feeds.settings import FeedSettings
from feeds.table import Table

METRES_PER_MILE = 1609.344

_FORMATTED = re.compile(r"(\d{4,})[.,]0+|([1-9]\d{0,2}(?:(?:[,\s]\d{3})+|(?:\.\d{3}){2,}))")


@dataclass(frozen=True, eq=False)
class Readings:
    """Records in our units and lane order, whose `station` is a place in `stations`."""

    stations: list[str]
    records: Records
    period: Ints | int  # seconds, for each station or for all; 0 if unknown
    again: Ints  # for a stamp that a clock shows twice, the seconds to the second time
    empty: int  # rows that had no measure at all

    @classmethod
    def of(
        cls,
        stations: tuple[list[str], Ints],
        stamps: tuple[Ints, Ints],
        lanes: Ints,
        measures: Sequence[Floats],
        *,
        period: Ints | int,
        bad: Bools,
    ) -> Self:
        """From rows with a station and a stamp each, whose measures are by row and lane.

        A lane with no measure at all gives no record.
        """
        volume, occupancy, speed = measures
        known = ((volume == volume) | (occupancy == occupancy) | (speed == speed)) & ~bad[:, None]
        cells = np.flatnonzero(known)
        row = cells // known.shape[1]
        with np.errstate(over="ignore"):
            values = [each.take(cells).astype(np.float32, copy=False) for each in measures]
        # No vehicles means no speed, though controllers write 0.
        np.putmask(values[2], (values[0] == 0) & (values[2] == 0), np.nan)
        lane = np.broadcast_to(lanes.astype(np.int8), known.shape).take(cells)
        records = Records(stamps[0].take(row), stations[1].take(row), lane, *values)
        empty = np.count_nonzero(~bad) - np.count_nonzero(np.diff(row, prepend=-1))
        return cls(stations[0], records, period, stamps[1].take(row), int(empty))


type Finding = Readings | Listing | Shape | Incident


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[Input, Job], bool]
    read: Callable[[Input, Job], Iterator[Finding]]
    zone: str = ""  # where the format itself settles it
    holds: Literal["stations", "records", "crashes"] = "records"
    simulated: bool = False


@dataclass
class Job:
    """What readers need to know, and where they account for what they leave out."""

    feed: FeedSettings
    zone: str = ""  # of stamps, if the user has given one
    mapping: Mapping = field(default_factory=Mapping)
    start: str = "2000-01-01"  # of a simulation
    received: float = 0  # when a live input came
    inventory: Inventory = field(default_factory=Inventory)
    account: Account = field(default_factory=Account)
    zones: list[str] = field(default_factory=list)  # that the files themselves have named
    directions: dict[str, str] = field(default_factory=dict)  # that tables have given each station
    _rows: int = 0
    _bad: int = 0
    _first_error: str = ""

    def begin(self, form: Format) -> Self:
        """A copy for one file, which shares the inventory and the account."""
        zone = self.zone or form.zone or self.feed.timezone
        return replace(self, feed=self.feed.model_copy(update={"timezone": zone}))

    def skip(self, table: Table, rows: Bools, what: str, why: str) -> None:
        """Leave out rows that are sound, but of no use here."""
        self.account.leave_out(int((rows & ~table.bad).sum()), what, why)
        table.bad |= rows

    def tally(self, table: Table, *, crashes: bool = False) -> None:
        """Account for a table's bad rows, once all its cells have been read."""
        if table.unsettled:
            raise BadInput(table.unsettled)
        self._rows += int((~table.bad).sum())
        for cause, count, example in table.causes():
            self.account.leave_out(count, "rows", f"in which {cause}", example)
            self._rows, self._bad = self._rows + count, self._bad + count
            self._first_error = self._first_error or table.errors(1)[0]
        for name, cells in table.spoilt.items():
            if len(rows := np.flatnonzero(cells & ~table.bad)):
                why = f"of {name} that cannot be read, in rows that are kept"
                self.account.leave_out(len(rows), "cells", why, table.place(int(rows[0])))
        if crashes:
            self.account.unmatched += [(each, "its row is bad") for each in table.errors(2**31)]

    def end(self) -> None:
        """A file that is mostly bad rows has been taken for what it is not."""
        if 2 * self._bad > self._rows:
            raise BadInput(
                self._first_error + f" (one of {self._bad:,} bad rows)" * (self._bad > 1)
            )


def identifier(word: str) -> str:
    """A long number, without what a spreadsheet has added to it.

    >>> [identifier(each) for each in ("1205320.0", "1,205,320", "59.0", "007")]
    ['1205320', '1205320', '59.0', '007']
    """
    match = _FORMATTED.fullmatch(word)
    return re.sub(r"\D", "", match[1] or match[2]) if match else word


def identifiers(table: Table, name: str, *, required: bool = False) -> list[str]:
    return list(map(identifier, table.texts(name, required=required)))


def station_names(table: Table, name: str = "station") -> tuple[list[str], Ints]:
    """The distinct names, and each row's place among them."""
    words, index = table.words(name)
    words = list(map(identifier, words))
    table.reject(table.blank(name), name, "is not a name")
    table.reject(np.array([len(word) > 200 for word in words]).take(index), name, "is too long")
    # Words that differed only in their padding are one station.
    first = {word: number for number, word in reversed(list(enumerate(words)))}
    return words, np.array([first[word] for word in words], np.int32).take(index)


def points(
    table: Table, latitude: str, longitude: str, miles: Sequence[float | None] = ()
) -> list[Point | None]:
    """Bad coordinates harm no row that has `miles`. Zeros are how none are often written."""
    own = Table(table.source, table.data)
    own.missing, own.decimal = table.missing, table.decimal
    needed = np.array([each is None for each in miles] or True)
    north, east = degrees = [own.decimals(name) for name in (latitude, longitude)]
    known = np.ones(len(table), bool)
    for name, values, most in zip((latitude, longitude), degrees, (90, 180), strict=True):
        faulty = (np.abs(values) > most) | (own.bad & np.isnan(values) & ~own.blank(name))
        table.reject(faulty & needed, name, f"is not degrees from -{most} to {most}")
        table.spoilt[name] = faulty
        known &= (np.abs(values) > 0) & ~faulty
    rows = zip(north.tolist(), east.tolist(), known.tolist(), strict=True)
    return [(y, x) if there else None for y, x, there in rows]


def mileposts(table: Table, name: str, per_mile: float = 1) -> list[float | None]:
    miles = table.decimals(name) / per_mile
    table.reject(np.abs(miles) >= 1e5, name, "is not a distance along a road")
    return [None if each != each else round(each, 6) for each in miles.tolist()]


def good[T](table: Table, rows: Sequence[T]) -> Iterator[T]:
    return (row for row, bad in zip(rows, table.bad.tolist(), strict=True) if not bad)
