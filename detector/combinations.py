"""Period/interval combinations, and the names of their features."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from feeds.arrays import MINUTE
from feeds.records import MEASURES

type Level = Literal["station", "lane"]
type Inputs = Literal["values", "changes", "both"]

LONGEST = 240  # minutes


class Feature(NamedTuple):
    measure: str
    statistic: str
    slice: int
    change: bool  # this slice less the one before it

    @property
    def name(self) -> str:
        return f"{self.measure}_{self.statistic}{'_change' * self.change}_{self.slice}"


class Combination(NamedTuple):
    """The last `period` minutes, cut into slices of `interval` minutes. Slice 0 is the newest.

    >>> [feature.name for feature in Combination.parse("2_1").features("changes")]
    ['volume_mean_change_0', 'occupancy_mean_change_0', 'speed_mean_change_0']
    """

    period: int
    interval: int

    def __str__(self) -> str:
        return f"{self.period}_{self.interval}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := re.fullmatch(r"([1-9]\d{0,3})_([1-9]\d{0,3})", text):
            period, interval = map(int, match.groups())
            if period % interval == 0 and 1 < period <= LONGEST:
                return cls(period, interval)
        raise ValueError(
            f"{text!r} is not a combination such as 30_5: a period of 2 to {LONGEST} minutes, "
            "then an interval that divides it"
        )

    def fits(self, step: int) -> bool:
        """Whether its slices are whole steps of the grid."""
        return self.interval * MINUTE % step == 0

    def features(self, inputs: Inputs) -> list[Feature]:
        kinds = {"values": [False], "changes": [True], "both": [False, True]}[inputs]
        return [
            Feature(measure, statistic, lag, change)
            for change in kinds
            for lag in range(self.period // self.interval - change)
            for measure in MEASURES
            for statistic in ("mean", "var")[: 1 + (self.interval > 1)]
        ]


def combinations(intervals: Sequence[int], longest: int) -> list[Combination]:
    """
    >>> len(combinations([1, 3, 5, 10, 15], 45))
    75
    """
    return [
        Combination(period, interval)
        for interval in intervals
        for period in range(interval, longest + 1, interval)
        if period > 1
    ]
