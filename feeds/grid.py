"""The minute grid: a corridor's records as one array of measure by time by station by lane."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from feeds.arrays import FOREVER, MINUTE, NEVER, Bools, Floats, Ints, ratio
from feeds.durable import Durable
from feeds.health.readings import Oddities, clean
from feeds.health.rules import Health
from feeds.health.single_loops import SingleLoops
from feeds.pages import Pages, cuts
from feeds.period import JITTER
from feeds.records import MEASURES, Records
from feeds.settings import FeedSettings
from feeds.stations import MAX_LANES, Corridor

# Steps times stations in a block: enough to hide Python's overhead, few enough to stay in cache.
BLOCK_CELLS = 64_000


@dataclass(frozen=True, eq=False)
class Site:
    """A corridor, and how its feed goes on the grid."""

    corridor: Corridor
    periods: Ints  # of every station in the network
    step: int
    feed: FeedSettings

    @cached_property
    def usual_period(self) -> int | None:
        """That of all its stations, if they agree."""
        own = self.periods[self.corridor.span]
        return int(own[0]) if (own == own[0]).all() else None

    def period(self, records: Records) -> Ints | int:
        """The seconds that each record covers: one number, where all stations agree."""
        return self.usual_period or self.periods.take(records.station)

    def ends(self, records: Records) -> Ints:
        """The end of the step by which each record is complete."""
        ends = records.time + (self.period(records) + self.step - 1 - JITTER)
        ends //= self.step
        ends *= self.step
        return ends

    def legs(self, pages: Pages, rows: int) -> Iterator[Records]:
        """About so many records at a time, cut between whole steps."""
        own = self.periods[self.corridor.span]
        longest, shortest = (JITTER + 1 - int(period) for period in (own.max(), own.min()))
        steps = sorted({time // self.step * self.step for time in cuts(pages.pages, rows)})
        for after, until in pairwise([NEVER, *steps, FOREVER]):
            records = pages.read(after + longest, until + shortest)
            if not self.usual_period:
                records = records[((ends := self.ends(records)) > after) & (ends <= until)]
            if len(records):
                yield records

    def blocks(self, records: Records, cells: int = BLOCK_CELLS) -> Iterator[Records]:
        """The records in order of time, cut between whole steps."""
        ends = self.ends(records)
        if (ends[1:] < ends[:-1]).any():
            order = np.argsort(ends, kind="stable")
            records, ends = records[order], ends[order]
        steps = max(1, cells // len(self.corridor))
        starts = np.flatnonzero(ends[1:] != ends[:-1])[steps - 1 :: steps] + 1
        for start, stop in pairwise([0, *starts.tolist(), len(records)]):
            yield records[start:stop]


@dataclass(frozen=True, eq=False)
class Steps:
    """Lane 0 is the whole station; volume is vehicles a minute."""

    times: Ints  # the end of each step
    values: Floats  # [measure, time, station, lane]


@dataclass(frozen=True, eq=False)
class Block(Steps):
    """The steps that hold records, with what is known of their detectors."""

    reported: Bools  # [time, station, lane]
    failed: Ints  # likewise: the rule by which a detector is left out, or 0
    estimated: Bools  # likewise: where the speed comes from volume and occupancy

    @cached_property
    def usable(self) -> Bools:
        """Where some measure is known."""
        return np.asarray((self.values == self.values).any(axis=0))


class Grid(Durable):
    """Puts one corridor's records on the grid. Give it whole steps, in order of time."""

    faults: Counter[str]
    _lanes: Ints
    _health: Health
    _loops: SingleLoops

    def __init__(self, site: Site) -> None:
        self.faults = Counter()
        self.site = site
        self._corridor = site.corridor
        self._lanes = site.corridor.lanes
        periods = site.periods[site.corridor.span]
        self._periods = site.usual_period or periods
        self._health = Health(site.corridor, periods, site.step, site.feed.health)
        self._loops = SingleLoops(site.corridor, site.feed)

    def place(self, records: Records) -> Block:
        """Arrays here are by lane, time and station, so that a lane is one run of memory."""
        site = self.site
        times, lanes, readings, heard = _spread(site, records)
        period, declared = self._periods, self._corridor.lanes
        covers: Floats | int = 1
        if not lanes.start:
            covers = np.ones((heard.shape[1], 1, len(declared)), np.float32)
            covers[0] = np.where(declared > 0, declared, MAX_LANES)
        blank = np.isnan(readings[2]) & heard
        odd = clean(readings, period * covers, site.feed, self.faults)

        values = np.empty((len(MEASURES), lanes.stop, *heard.shape[2:]))
        own, parts = values[:, lanes], _count(heard)
        counted, _, timed = known = readings == readings
        volume, occupancy, speed = np.fmax(readings, 0, out=readings)
        # A mean of rates, not a sum of counts, so that a missing part is not less traffic.
        vehicles, counts = _total(volume), _count(known, axis=1)
        own[0] = ratio(vehicles * (MINUTE / period), counts[0])
        own[1] = ratio(_total(occupancy), counts[1])
        speeds = _Speeds.of(volume, speed, counted, timed)
        own[2] = speeds.mean()
        # More records than fit in a step cover less time than their period says.
        if (crowded := parts > site.step // period).any():
            self.faults["volume_period_too_short"] += int(crowded.sum())
            own[0, crowded] = np.nan

        reported, estimated = np.zeros((2, *values.shape[1:]), bool)
        failed = np.zeros(values.shape[1:], np.int8)
        reported[lanes] = parts > 0
        failed[lanes] = self._health.faults(lanes, own, parts, Oddities(*map(_count, odd)))
        if failed.any():
            np.copyto(own, np.nan, where=failed[lanes] > 0)
            speeds.set(failed[lanes] > 0, 0, 0, 0)
        if (estimates := self._loops.speeds(lanes, own, blank)) is not None:
            estimated[lanes] = loops = estimates == estimates
            own[2, loops] = estimates[loops]
            speeds.set(loops, vehicles[loops], estimates[loops], 1)
        if lanes.stop > 1:
            values[:, : lanes.start] = np.nan
            estimated[0] |= np.isnan(values[2, 0]) & estimated.any(axis=0)
            self._add_stations(values, speeds.over(slice(1 - lanes.start, None)), reported)
        flags = (each.transpose(1, 2, 0) for each in (reported, failed, estimated))
        return Block(times, values.transpose(0, 2, 3, 1), *flags)  # type: ignore[arg-type]

    def _add_stations(self, values: Floats, speeds: _Speeds, reported: Bools) -> None:
        """Fill lane 0 from the lanes, wherever the feed gave no reading for the whole station."""
        lanes = self._lanes
        if lanes.min() < len(reported) - 1:
            # Undeclared lanes are those seen so far: a later one must not change an earlier minute.
            numbers = np.arange(len(reported), dtype=np.int8)[:, None, None]
            lanes = np.maximum(np.maximum.accumulate((reported * numbers).max(axis=0)), lanes)
            self._lanes = lanes[-1].copy()
        own = values[:2, 1:]
        flow, occupancy = ratio(_total(np.fmax(own, 0), axis=1), _count(own == own, axis=1))
        for whole, combined in zip(
            values[:, 0], (flow * lanes, occupancy, speeds.mean()), strict=True
        ):
            np.copyto(whole, combined, where=np.isnan(whole))
        reported[0] = reported.any(axis=0)


class _Speeds(NamedTuple):
    """Sums, from which a mean speed follows for any set of records."""

    weighted: Floats
    vehicles: Floats
    plain: Floats
    parts: Ints
    uncounted: Ints

    @classmethod
    def of(cls, volume: Floats, speed: Floats, counted: Bools, timed: Bools) -> Self:
        sums = (np.multiply(volume, speed, dtype=float), volume * timed, speed)
        return cls(*map(_total, sums), _count(timed), _count(timed & ~counted))  # type: ignore[call-arg,arg-type]

    def set(self, cells: Bools, vehicles: Floats | int, speed: Floats | int, parts: int) -> None:
        for total, value in zip(self, (vehicles * speed, vehicles, speed, parts, 0), strict=True):
            total[cells] = value

    def over(self, lanes: slice) -> Self:
        return type(self)(*(_total(each[lanes]) for each in self))  # type: ignore[arg-type]

    def mean(self) -> Floats:
        """Weighted by volume, or a plain mean if some part's volume is unknown."""
        mean = ratio(self.weighted, self.vehicles)
        if self.uncounted.any():
            np.copyto(mean, ratio(self.plain, self.parts), where=self.uncounted > 0)
        return mean


def _spread(site: Site, records: Records) -> tuple[Ints, slice, Floats, Bools]:
    """The steps and lanes that hold records; their readings, with NaN for none; and where they are.

    Those are by measure, then by a step's records in order of time, and by lane, time and station.
    """
    ends, period = site.ends(records), site.period(records)
    times, cell = _distinct(ends)
    lanes = slice(min(int(records.lane.min()), 1), int(records.lane.max()) + 1)
    shape = (lanes.stop - lanes.start, len(times), len(site.corridor))
    cell *= shape[2]
    cell += records.station
    cell += records.lane * np.intp(shape[1] * shape[2])
    cell -= site.corridor.first + lanes.start * shape[1] * shape[2]
    part = (records.time - ends).astype(np.int32)
    part += site.step + period - 1 - JITTER
    part //= period
    while True:
        heard = np.zeros((int(part.max()) + 1, *shape), bool)
        places = part * np.intp(heard[0].size)
        places += cell
        heard.reshape(-1)[places] = True
        if np.count_nonzero(heard) == len(records):
            break
        # Some came too close together to be told apart by the clock, so they are counted off.
        order = np.lexsort((records.time, cell))
        part[order] = np.arange(len(order)) - np.searchsorted(cell[order], cell[order])
    readings = np.full((len(MEASURES), *heard.shape), np.nan, np.float32)
    for own, measure in zip(readings, MEASURES, strict=True):
        own.reshape(-1)[places] = getattr(records, measure)
    return times, lanes, readings, heard


def _total(parts: Floats, axis: int = 0) -> Floats:
    """One after another, so that neither a block's shape nor an empty part changes a bit."""
    first, *rest = parts.swapaxes(0, axis)
    total: Floats = first.astype(float if parts.dtype.kind == "f" else np.int16)
    for each in rest:
        total += each
    return total


def _count(parts: Bools, axis: int = 0) -> Ints:
    return np.asarray(
        np.add.reduce(parts.view(np.int8), axis, np.int8 if parts.shape[axis] < 128 else np.int16)
    )


def _distinct(ends: Ints) -> tuple[Ints, Ints]:
    """The distinct ends, and each row's index among them. They come in long runs."""
    starts = np.append(0, np.flatnonzero(ends[1:] != ends[:-1]) + 1)
    times, index = np.unique(ends[starts], return_inverse=True)
    return times, np.repeat(index, np.diff(starts, append=len(ends)))
