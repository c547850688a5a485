"""A ready-made case-control sample."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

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

    def between(self, start: int, end: int) -> Self:
        rows = (self.time >= start) & (self.time < end)
        return type(self)(self.time[rows], self.station[rows], self.crash[rows])


def read_cases(path: Path, network: Network, feed: FeedSettings) -> Cases:
    table = read_table(path, ("time", "station", "crash"))
    time = stamps(table, "time", feed)
    cases = Cases(time, network.numbers(table), table.flags("crash", required=True))
    table.check()
    return cases
