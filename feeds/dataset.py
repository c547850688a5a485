"""A dataset: a folder of records and stations, with crashes or cases if it has them."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Literal, Self

import numpy as np

from feeds.arrays import DAY, FOREVER, NEVER, Bools, Ints
from feeds.cases import Cases, read_cases
from feeds.crashes import Report, read_reports
from feeds.errors import BadInput
from feeds.files import replacing
from feeds.memory import keep_freed_memory
from feeds.pages import Binder, Pages, cuts
from feeds.period import check_periods, declared_periods, infer_period
from feeds.records import COLUMNS, Records, parse_records
from feeds.settings import FeedSettings, Section, Zone, read_toml
from feeds.shelf import Shelf
from feeds.stamps import column_zone, date_order, iso
from feeds.stations import Network, read_stations
from feeds.table import Table
from feeds.table_files import SUFFIXES, read_pieces

MOST_HELD = 2**22  # records in memory, while they are read
STRETCH, STRETCHES = 2**15, 4  # records, and how many such

log = logging.getLogger(__name__)


class Description(Section):
    """A dataset's optional dataset.toml."""

    format_version: Literal[1] = 1
    timezone: Zone = ""
    simulated: bool = False

    @classmethod
    def of(cls, folder: Path) -> Self:
        path = folder / "dataset.toml"
        return read_toml(path, cls) if path.exists() else cls()

    def save(self, folder: Path) -> None:
        with replacing(folder / "dataset.toml", synced=True) as scratch:
            scratch.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in self))

    def applied_to(self, feed: FeedSettings) -> FeedSettings:
        return feed.model_copy(update={"timezone": self.timezone or feed.timezone})


@dataclass(frozen=True, eq=False)
class Dataset:
    folder: Path
    feed: FeedSettings  # with the dataset's own zone
    simulated: bool
    network: Network
    periods: Ints  # of each station, in seconds
    records: dict[int, Pages]  # by corridor
    by_lane: Bools  # the stations that have records for a lane
    duplicates: int
    identity: str  # the same for any span or copy of it
    start: int = NEVER
    end: int = FOREVER

    @property
    def span(self) -> tuple[int, int]:
        """The first and last stamps."""
        return _span(self.records.values())

    @property
    def extent(self) -> tuple[int, int]:
        """From the first stamp to the end of the last period."""
        first, last = self.span
        return first, last + int(self.periods.max())

    @property
    def size(self) -> int:
        return sum(map(len, self.records.values()))

    def between(self, start: int, end: int) -> Self:
        """The records that begin at `start` or later and were complete by `end`."""
        parts = {n: pages.between(start, end, self.periods) for n, pages in self.records.items()}
        kept = {number: pages for number, pages in parts.items() if pages.pages}
        if not kept:
            first, last = (iso(time, self.feed.timezone) for time in self.span)
            raise BadInput(f"{self.folder}: no records then; they run from {first} to {last}")
        return replace(self, records=kept, start=start, end=end)

    def placed(self) -> Self:
        """Without stations of unknown place, whose lack of crashes would flatter any model."""
        corridors = self.network.corridors
        kept = {number: part for number, part in self.records.items() if corridors[number].placed}
        if not kept:
            raise BadInput(f"{self.folder}: no station has a place; import their station list")
        if left_out := len(self.records) - len(kept):
            log.warning("stations with no place, left out: %d", left_out)
        return replace(self, records=kept)

    def reports(self) -> list[Report] | None:
        """The crash log as it stood at `end`, or None where the dataset has no log."""
        if (path := _find(self.folder, "crashes")) is None:
            return None
        reports = read_reports(path, self.feed)
        # A crash shortly before the start still disturbs the first samples.
        recent = {report.key for report in reports if report.time >= self.start - DAY}
        return [
            report for report in reports if report.key in recent and report.logged_at < self.end
        ]

    def cases(self) -> Cases | None:
        if (path := _find(self.folder, "cases")) is None:
            return None
        return read_cases(path, self.network, self.feed).between(self.start, self.end)


def read_dataset(folder: Path, feed: FeedSettings) -> Dataset:
    """Read stations and records. Crashes and cases stay unopened until they are asked for."""
    if not folder.is_dir():
        raise BadInput(f"{folder}: not a folder; a dataset is a folder with records and stations")
    keep_freed_memory()
    description = Description.of(folder)
    network = read_stations(_need(folder, "stations"))
    source = _need(folder, "records")
    pieces = (*_pieces(path, feed) for path in _files(source))
    first = list(islice(pieces, 1))
    own_zone = "".join(column_zone(table, "time") for table, _ in first)
    zone = description.timezone or own_zone or feed.timezone
    feed = feed.model_copy(update={"timezone": zone})
    records, rows, by_lane = _gather(chain(first, pieces), network, feed)
    if not rows:
        raise BadInput(f"{source}: holds no records")
    try:
        periods = _periods(list(records.values()), network, feed)
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from error
    duplicates = rows - sum(map(len, records.values()))
    openings = (column for part in records.values() for column in vars(part.head(1000)).values())
    identity = hashlib.sha256(b"".join(column.tobytes() for column in openings)).hexdigest()
    found = (records, by_lane, duplicates, identity)
    return Dataset(folder, feed, description.simulated, network, periods, *found)


def _pieces(path: Path, feed: FeedSettings) -> Iterator[tuple[Table, str]]:
    """Each with the order of day and month, which any part of the file may settle."""
    order: str = feed.date_order
    if not order and path.suffix.lower() != ".parquet":
        order = date_order(table.words("time")[0] for table in read_pieces(path, COLUMNS))
    return ((table, order) for table in read_pieces(path, COLUMNS))


def _gather(
    pieces: Iterable[tuple[Table, str]], network: Network, feed: FeedSettings
) -> tuple[dict[int, Pages], int, Bools]:
    """Each corridor's records, how many rows were read, and the stations that have lanes."""
    binders: defaultdict[int, Binder] = defaultdict(partial(Binder, Shelf()))
    by_lane = np.zeros(len(network.stations), bool)

    def split(piece: tuple[Table, str]) -> list[tuple[int, Records]]:
        table, order = piece
        records = parse_records(table, network, feed.model_copy(update={"date_order": order}))
        table.check()
        if (
            records.lane.any()
            and not by_lane[records.station.min() : records.station.max() + 1].all()
        ):
            by_lane[records.station[records.lane > 0]] = True
        return list(records.by_corridor(network))

    def bind(parts: list[tuple[int, Records]]) -> int:
        for number, part in parts:
            binders[number].add(part)
        if sum(binder.held for binder in binders.values()) > MOST_HELD:
            for binder in binders.values():
                binder.flush()
        return sum(len(part) for _, part in parts)

    # Decoding, checking and shelving each have a thread, which keeps the pieces in order.
    with ThreadPoolExecutor(1) as checking, ThreadPoolExecutor(1) as shelving:
        rows = sum(shelving.map(bind, checking.map(split, pieces, buffersize=2), buffersize=2))
    return {number: binders[number].bound() for number in sorted(binders)}, rows, by_lane


def _span(parts: Iterable[Pages]) -> tuple[int, int]:
    firsts, lasts = zip(*(pages.span for pages in parts), strict=True)
    return min(firsts), max(lasts)


def _periods(parts: list[Pages], network: Network, feed: FeedSettings) -> Ints:
    declared = periods = declared_periods(network, feed)
    if not declared.all() and not all(declared[each.station].all() for each in chain(*parts)):
        # As a live feed would, look no further than the first stamps that settle it.
        (first, last), reach, period, final = _span(parts), 300, 0, False
        while not period and not final:
            early = (pages.read(end=first + reach) for pages in parts)
            records = Records.join([each[declared[each.station] == 0] for each in early])
            final = first + reach > last or len(records) > MOST_HELD
            period = infer_period(records, grace=feed.grace, final=final)
            reach *= 2
        if not period:
            raise BadInput("its stamps show no regular period; set feed.period")
        periods = np.where(declared > 0, declared, period)
    for pages in parts:
        check_periods(_stretches(pages), network.stations, periods, declared)
    # A station with neither records nor a period must not coarsen the grid.
    return np.where(periods > 0, periods, periods.max())


def _stretches(pages: Pages) -> Records:
    """A few, from end to end, which are enough to tell a period by."""
    spans = list(pairwise([NEVER, *cuts(pages.pages, STRETCH), FOREVER]))
    return Records.join([pages.read(*span) for span in spans[:: -(-len(spans) // STRETCHES)]])


def _find(folder: Path, table: str) -> Path | None:
    names = [table + suffix for suffix in SUFFIXES] + ["records"] * (table == "records")
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise BadInput(f"{folder}: both {found[0].name} and {found[1].name}; keep one")
    if not found:
        for other in folder.glob(f"{table}.*", case_sensitive=False):
            raise BadInput(f"{other}: save it as one of {', '.join(SUFFIXES)}")
    return found[0] if found else None


def _need(folder: Path, table: str) -> Path:
    if (path := _find(folder, table)) is None:
        raise BadInput(f"{folder}: no {table}.csv or {table}.parquet")
    return path


def _files(source: Path) -> list[Path]:
    """A file, or the tables in a folder, less the hidden and marker files that tools leave."""
    if not source.is_dir():
        return [source]
    files = [
        path
        for path in sorted(source.rglob("*"))
        if path.is_file() and not any(p[0] in "._" for p in path.relative_to(source).parts)
    ]
    for path in files:
        if not path.name.lower().endswith(SUFFIXES):
            raise BadInput(f"{path}: not one of {', '.join(SUFFIXES)}; move it out of records")
    return files
