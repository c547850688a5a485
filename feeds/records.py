"""Detector records: one lane, or one whole station, over one period."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from feeds.arrays import Bools, Floats, Ints
from feeds.errors import BadInput
from feeds.settings import FeedSettings
from feeds.stamps import stamps
from feeds.stations import MAX_LANES, Network
from feeds.table import Table

MEASURES = ("volume", "occupancy", "speed")
COLUMNS = ("time", "station", *MEASURES)
SLOTS = MAX_LANES + 1  # detectors at a station: its lanes, and lane 0 for the whole

# An offset and not a zone, so that dataset.toml or the configuration gives the zone.
STORED_TIME = pa.timestamp("ms", "+00:00")


@dataclass(frozen=True, eq=False)
class Records:
    time: Ints  # the start of the period
    station: Ints  # its number in the network
    lane: Ints
    volume: Floats
    occupancy: Floats
    speed: Floats

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    @property
    def detector(self) -> Ints:
        return self.station * SLOTS + self.lane

    @property
    def _key(self) -> Ints:
        return self.time << 24 | self.detector

    def in_order(self) -> Self:
        """Sorted by time, station and lane. Of rows that share all three, the first wins."""
        time, detector = self.time, self.detector
        after = (time[1:] == time[:-1]) & (detector[1:] > detector[:-1])
        if (after | (time[1:] > time[:-1])).all():
            return self
        return self[np.unique(self._key, return_index=True)[1]]

    def by_corridor(self, network: Network) -> Iterator[tuple[int, Self]]:
        """The rows of each corridor that has any, in their present order."""
        if not len(self):
            return
        low, high = network.corridor_of[[self.station.min(), self.station.max()]].tolist()
        if low == high:
            yield low, self
            return
        # The narrowest integers sort fastest.
        corridor = network.corridor_of.astype(np.min_scalar_type(high)).take(self.station)
        order = np.argsort(corridor, kind="stable")
        sizes = np.bincount(corridor)
        ends = np.cumsum(sizes)
        for number in np.flatnonzero(sizes).tolist():
            yield number, self[order[ends[number] - sizes[number] : ends[number]]]

    def conflicts(self) -> int:
        """How many rows repeat the station, lane and time of the one before, with other values."""
        if self.in_order() is self:
            return 0
        rows = self[np.argsort(self._key, kind="stable")]
        values = np.nan_to_num([rows.volume, rows.occupancy, rows.speed], nan=-1)
        return int(((np.diff(rows._key) == 0) & (np.diff(values) != 0).any(axis=0)).sum())

    def to_arrow(self, stations: Sequence[str]) -> pa.Table:
        """`stations` has the name for each number."""
        used = np.bincount(self.station) > 0
        index = (np.cumsum(used, dtype=np.int32) - 1).take(self.station)
        names = pa.array(
            [stations[number] for number in np.flatnonzero(used).tolist()], pa.string()
        )
        return pa.table(
            vars(self)
            | {
                "time": pa.array(self.time, pa.timestamp("s", "UTC")),
                "station": pa.DictionaryArray.from_arrays(index, names),
            }
        )


def parse_records(table: Table, network: Network, feed: FeedSettings) -> Records:
    """A record for every row of the table, including those that it marks as bad."""
    table.require(("time", "station"))
    table.refuse_lookalike("lane", r"lane_?(no\.?|nr|num|number|id|#)")
    for measure in MEASURES:
        table.refuse_lookalike(measure, rf"((avg|mean|total)_)?{measure}([^a-z].*)?")
    if not any(measure in table for measure in MEASURES):
        raise BadInput(f"{table.source}: no column volume, occupancy or speed")
    time = stamps(table, "time", feed)
    station = network.numbers(table)
    lane = table.integers("lane", most=MAX_LANES).astype(np.int8)
    declared = network.lanes.take(station)
    table.reject(
        (declared > 0) & (lane > declared),
        "lane",
        lambda row: f"is more than the {declared[row]} that the stations table gives",
    )
    with np.errstate(over="ignore"):
        values = [
            table.numbers(m, count=m == "volume").astype(np.float32, copy=False) for m in MEASURES
        ]
    return Records(time, station, lane, *values)
