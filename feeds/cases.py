"""A ready-made case-control sample."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from feeds.arrays import Bools, Ints
from feeds.settings import FeedSettings
from feeds.stamps import stamps
from feeds.stations import Network
from feeds.table_files import read_table


@dataclass(frozen=True, eq=False)
class Cases:
    time: Ints  # of the report, or of the control that matches one
    station: Ints
    crash: Bools
    stratum: Ints  # numbered from 0

    def __getitem__(self, rows: Bools) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def between(self, start: int, end: int) -> Self:
        return self[(self.time >= start) & (self.time < end)]


def read_cases(path: Path, network: Network, feed: FeedSettings) -> Cases:
    table = read_table(path, ("time", "station", "crash"))
    time = stamps(table, "time", feed)
    # With no stratum named, a case is at least matched by its place.
    names = zip(table.texts("stratum"), table.texts("station"), strict=True)
    strata = np.unique([stratum or station for stratum, station in names], return_inverse=True)[1]
    cases = Cases(time, network.numbers(table), table.flags("crash", required=True), strata)
    table.check()
    return cases
