"""The minute grid: a corridor's records as one array of measure by time by station by lane."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from feeds.arrays import FOREVER, MINUTE, NEVER, Bools, Floats, Ints, ratio
from feeds.durable import Durable
from feeds.health.readings import Oddities, clean
from feeds.health.rules import Health
from feeds.health.single_loops import SingleLoops
from feeds.pages import Pages, cuts
from feeds.period import JITTER
from feeds.records import Records
from feeds.settings import FeedSettings
from feeds.stations import MAX_LANES, Corridor

# Steps times stations in a block: enough to hide Python's overhead, few enough to stay in cache.
BLOCK_CELLS = 32_000


@dataclass(frozen=True, eq=False)
class Site:
    """A corridor, and how its feed goes on the grid."""

    corridor: Corridor
    periods: Ints  # of every station in the network
    step: int
    feed: FeedSettings

    @cached_property
    def _period(self) -> int | None:
        own = self.periods[self.corridor.span]
        return int(own[0]) if (own == own[0]).all() else None

    def period(self, records: Records) -> Ints | int:
        """The seconds that each record covers: one number, where all stations agree."""
        return self._period or self.periods.take(records.station)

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
            if not self._period:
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
        self._health = Health(site.corridor, periods, site.step, site.feed.health)
        self._loops = SingleLoops(site.corridor, site.feed)

    def place(self, records: Records) -> Block:
        # A fixed order of addition makes the result the same however the rows arrived.
        records = records.in_order()
        times, row = _distinct(self.site.ends(records))
        station = records.station - self._corridor.first
        period = self.site.period(records)
        declared = self._corridor.lanes
        whole = np.where(declared > 0, declared, MAX_LANES).take(station)
        covers = np.where(records.lane > 0, 1, whole)
        volume, occupancy, speed, odd = clean(records, period, covers, self.site.feed, self.faults)
        flow = volume * MINUTE / period

        shape = (len(times), len(self._corridor), int(records.lane.max()) + 1)
        cell = (row * shape[1] + station) * shape[2] + records.lane
        parts = np.bincount(cell, minlength=math.prod(shape)).reshape(shape)
        reported = parts > 0

        def total(part: Floats) -> Floats:
            # Clean readings are never negative, so fmax turns only NaN into zero.
            return np.bincount(cell, np.fmax(part, 0), parts.size).reshape(shape)

        def count(rows: Bools) -> Ints:
            return np.bincount(cell[rows], minlength=parts.size).reshape(shape)

        def mean(part: Floats) -> Floats:
            return ratio(total(part), parts - count(np.isnan(part)))

        untimed = np.isnan(speed)
        speeds: list[Floats | Ints] = [
            total(volume * speed),
            total(np.where(untimed, 0, volume)),
            total(speed),
            parts - count(untimed),
            count(np.isnan(volume) & ~untimed),
        ]
        # A mean of rates, not a sum of counts, so that a missing part is not less traffic.
        values = np.stack([mean(flow), mean(occupancy), _speed(*speeds)])
        # More records than fit in a step cover less time than their period says.
        crowded = parts > self.site.step // self.site.periods[self._corridor.span, None]
        if crowded.any():
            self.faults["volume_period_too_short"] += int(crowded.sum())
            values[0, crowded] = np.nan
        failed = self._health.faults(values, parts, Oddities(*map(count, odd)))
        if failed.any():
            values[:, failed > 0] = np.nan
            for each in speeds:
                each[failed > 0] = 0
        estimated = np.zeros(shape, bool)
        estimates = self._loops.speeds(values, lambda: count(np.isnan(records.speed)) > 0)
        if estimates is not None:
            estimated = estimates == estimates
            values[2, estimated] = speed = estimates[estimated]
            vehicles = total(volume)[estimated]
            for each, part in zip(speeds, (vehicles * speed, vehicles, speed, 1, 0), strict=True):
                each[estimated] = np.asarray(part)
        if shape[2] > 1:
            estimated[..., 0] |= np.isnan(values[2, ..., 0]) & estimated.any(axis=-1)
            self._add_stations(values, speeds, reported)
        return Block(times, values, reported, failed, estimated)

    def _add_stations(self, values: Floats, speeds: list[Floats | Ints], reported: Bools) -> None:
        """Fill lane 0 from the lanes, wherever the feed gave no reading for the whole station."""
        # Undeclared lanes are those seen so far: a later one must not change an earlier minute.
        highest = np.zeros(reported.shape[:2], int)
        for lane in range(1, reported.shape[2]):
            np.putmask(highest, reported[..., lane], lane)
        lanes = np.maximum(np.maximum.accumulate(highest), self._lanes)
        self._lanes = lanes[-1]
        known = ~np.isnan(values[:2])
        flow, occupancy = ratio(_over_lanes(np.fmax(values[:2], 0)), _over_lanes(known))
        station = np.stack([flow * lanes, occupancy, _speed(*map(_over_lanes, speeds))])
        values[..., 0] = np.where(np.isnan(values[..., 0]), station, values[..., 0])
        reported[..., 0] |= highest > 0


def _speed(*sums: Floats | Ints) -> Floats:
    """Weighted by volume, or a plain mean if some part's volume is unknown."""
    weighted, vehicles, plain, parts, uncounted = sums
    return np.where(uncounted > 0, ratio(plain, parts), ratio(weighted, vehicles))


def _over_lanes(values: Floats | Ints | Bools) -> Floats:
    total = np.zeros(values.shape[:-1])
    for lane in range(1, values.shape[-1]):
        total += values[..., lane]
    return total


def _distinct(ends: Ints) -> tuple[Ints, Ints]:
    """The distinct ends, and each row's index among them. They come in long runs."""
    starts = np.append(0, np.flatnonzero(ends[1:] != ends[:-1]) + 1)
    times, index = np.unique(ends[starts], return_inverse=True)
    return times, np.repeat(index, np.diff(starts, append=len(ends)))
