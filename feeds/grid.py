"""The minute grid: a corridor's records as one array of measure by time by station by lane."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from feeds.arrays import MINUTE, Bools, Floats, Ints, ratio
from feeds.period import JITTER
from feeds.readings import clean
from feeds.records import Records
from feeds.settings import FeedSettings
from feeds.stations import MAX_LANES, Corridor

# Steps times stations in a block: enough to hide Python's overhead, few enough to stay in cache.
BLOCK_CELLS = 16_000


@dataclass(frozen=True, eq=False)
class Site:
    """A corridor, and how its feed goes on the grid."""

    corridor: Corridor
    periods: Ints  # of every station in the network
    step: int
    feed: FeedSettings

    def ends(self, records: Records) -> Ints:
        """The end of the step by which each record is complete."""
        lead = self.periods[self.corridor.span] + self.step - 1 - JITTER
        return (records.time + lead[records.station - self.corridor.first]) // self.step * self.step

    def blocks(self, records: Records, cells: int = BLOCK_CELLS) -> Iterator[Records]:
        """The records in order of time, cut between whole steps."""
        ends = self.ends(records)
        if (ends[1:] < ends[:-1]).any():
            order = np.argsort(ends, kind="stable")
            records, ends = records[order], ends[order]
        steps = max(1, cells // len(self.corridor))
        cuts = np.flatnonzero(ends[1:] != ends[:-1])[steps - 1 :: steps] + 1
        for start, stop in pairwise([0, *cuts.tolist(), len(records)]):
            yield records[start:stop]


@dataclass(frozen=True, eq=False)
class Block:
    """The steps that hold records. Lane 0 is the whole station; volume is vehicles a minute."""

    times: Ints  # the end of each step
    values: Floats  # [measure, time, station, lane]
    reported: Bools  # [time, station, lane]


class Grid:
    """Puts one corridor's records on the grid. Give it whole steps, in order of time."""

    def __init__(self, site: Site) -> None:
        self.faults: Counter[str] = Counter()
        self._site = site
        self._corridor = site.corridor
        self._lanes = site.corridor.lanes

    def place(self, records: Records) -> Block:
        # A fixed order of addition makes the result the same however the rows arrived.
        records = records.in_order()
        times, row = _distinct(self._site.ends(records))
        station = records.station - self._corridor.first
        period = self._site.periods[records.station]
        declared = self._corridor.lanes
        whole = np.where(declared > 0, declared, MAX_LANES)[station]
        covers = np.where(records.lane > 0, 1, whole)
        volume, occupancy, speed = clean(records, period, covers, self._site.feed, self.faults)
        flow = volume * MINUTE / period

        shape = (len(times), len(self._corridor), int(records.lane.max()) + 1)
        cell = (row * shape[1] + station) * shape[2] + records.lane
        reported = np.zeros(shape, bool)
        reported.reshape(-1)[cell] = True

        def total(part: Floats | Bools) -> Floats:
            return np.bincount(cell, part, reported.size).reshape(shape).astype(float, copy=False)

        def mean(part: Floats) -> Floats:
            known = ~np.isnan(part)
            return ratio(total(np.where(known, part, 0)), total(known))

        timed = ~np.isnan(speed)
        weighed = timed & ~np.isnan(volume)
        speeds = [
            total(np.where(weighed, volume * speed, 0)),
            total(np.where(weighed, volume, 0)),
            total(np.where(timed, speed, 0)),
            total(timed),
            total(timed & ~weighed),
        ]
        # A mean of rates, not a sum of counts, so that a missing part is not less traffic.
        values = np.stack([mean(flow), mean(occupancy), _speed(*speeds)])
        if shape[2] > 1:
            self._add_stations(values, speeds, reported)
        return Block(times, values, reported)

    def _add_stations(self, values: Floats, speeds: list[Floats], reported: Bools) -> None:
        """Fill lane 0 from the lanes, wherever the feed gave no reading for the whole station."""
        # Undeclared lanes are those seen so far: a later one must not change an earlier minute.
        highest = (reported * np.arange(reported.shape[2])).max(axis=2)
        lanes = np.maximum(np.maximum.accumulate(highest), self._lanes)
        self._lanes = lanes[-1]
        known = ~np.isnan(values[:2])
        flow, occupancy = ratio(_over_lanes(np.where(known, values[:2], 0)), _over_lanes(known))
        station = np.stack([flow * lanes, occupancy, _speed(*map(_over_lanes, speeds))])
        values[..., 0] = np.where(np.isnan(values[..., 0]), station, values[..., 0])
        reported[..., 0] |= highest > 0


def _speed(
    weighted: Floats, vehicles: Floats, plain: Floats, parts: Floats, uncounted: Floats
) -> Floats:
    """Weighted by volume, or a plain mean if some part's volume is unknown."""
    return np.where(uncounted > 0, ratio(plain, parts), ratio(weighted, vehicles))


def _over_lanes(values: Floats | Bools) -> Floats:
    total = np.zeros(values.shape[:-1])
    for lane in range(1, values.shape[-1]):
        total += values[..., lane]
    return total


def _distinct(ends: Ints) -> tuple[Ints, Ints]:
    """The distinct ends, and each row's index among them. They come in long runs."""
    starts = np.flatnonzero(np.diff(ends, prepend=-1))
    times, index = np.unique(ends[starts], return_inverse=True)
    return times, np.repeat(index, np.diff(starts, append=len(ends)))
