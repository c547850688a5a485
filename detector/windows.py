"""Sliding windows: the trailing mean and variance of each measure, for every lane and station.

Each window is summed afresh from its own steps, by doubling, and nothing is ever subtracted from
a running total. So there is no error to accumulate, and a block's size changes no bit.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from detector.combinations import Feature, Level
from feeds.arrays import MINUTE, NEVER, Floats, Ints, steps_in
from feeds.durable import Durable
from feeds.grid import Steps
from feeds.records import MEASURES

_LANES = frozendict(station=slice(0, 1), lane=slice(1, None), all=slice(None))
_ROUNDING = 1e-14  # of a sum of squares: a spread below this share of it is none


def spread(times: Ints, previous: int, step: int, reach: int) -> Ints:
    """Each time's row on an axis where a gap takes no more than `reach` empty rows.

    >>> spread(np.array([60, 120, 6000]), 0, 60, 3).tolist()
    [0, 1, 5]
    """
    strides: Ints = np.minimum(np.diff(times, prepend=previous) // step, reach + 1)
    return np.cumsum(strides) - 1


class Windows(Durable):
    """Keeps one corridor's last `minutes` of the grid, and nothing older."""

    _tail: Floats | None
    _newest: int

    def __init__(self, *, step: int, minutes: int) -> None:
        self._step = step
        self._reach = max(minutes * MINUTE // step - 1, 0)
        self._tail = None
        self._newest = NEVER

    def push(self, block: Steps) -> Frame:
        rows = self._reach + spread(block.times, self._newest, self._step, self._reach)
        measures, _, stations, lanes = block.values.shape
        width = lanes if self._tail is None else max(lanes, self._tail.shape[-1])
        series = np.full((measures, rows[-1] + 1, stations, width), np.nan)
        if self._tail is not None:
            series[:, : self._reach, :, : self._tail.shape[-1]] = self._tail
        series[:, _run(rows), :, :lanes] = block.values
        self._tail = series[:, rows[-1] + 1 - self._reach :].copy()
        self._newest = int(block.times[-1])
        return Frame(block.times, series, rows, self._step)


class Frame:
    """The windows that end at each step of one block. Combinations are views of them."""

    def __init__(self, times: Ints, series: Floats, rows: Ints, step: int) -> None:
        self.times = times
        self._series = series
        self._rows = rows
        self._step = step
        self._sums: dict[tuple[str, int], Floats] = {}
        self._moments: dict[tuple[str, int], dict[str, Floats]] = {}

    def at(self, steps: Ints) -> Frame:
        """Of only these of its steps."""
        return Frame(self.times[steps], self._series, self._rows[steps], self._step)

    def features(
        self, features: Sequence[Feature], interval: int, level: Level | Literal["all"]
    ) -> Floats:
        """An array of feature by time by station by lane."""
        steps = interval * MINUTE // self._step

        def slice_of(feature: Feature, lag: int) -> Floats:
            return self._window(feature.measure, feature.statistic, steps, lag * steps, level)

        places = self._series[..., _LANES[level]].shape[2:]
        result = np.empty((len(features), len(self.times), *places))
        for column, feature in zip(result, features, strict=True):
            column[...] = slice_of(feature, feature.slice)
            if feature.change:
                column -= slice_of(feature, feature.slice + 1)
        return result

    def trailing(self, measure: str, statistic: str, minutes: int, *, lag: int = 0) -> Floats:
        """By time and station, over the `minutes` that ended `lag` minutes before."""
        steps, back = steps_in(minutes, self._step), steps_in(lag, self._step)
        return self._window(measure, statistic, steps, back, "station")[..., 0]

    def _window(self, measure: str, statistic: str, steps: int, back: int, level: str) -> Floats:
        runs = self.moments(steps, level)[statistic][MEASURES.index(measure)]
        return np.asarray(runs[_run(self._rows - (steps - 1) - back)])

    def moments(self, steps: int, level: str) -> dict[str, Floats]:
        """The mean and variance of every run of `steps` rows that has half of them present."""
        if (level, steps) not in self._moments:
            count, total, squares = self._sum(steps, level)
            count = np.where(2 * count >= steps, count, np.nan)
            mean = total / count
            deviation = squares - total * mean
            deviation *= deviation > _ROUNDING * squares
            with np.errstate(invalid="ignore"):
                variance = np.abs(deviation, out=deviation) / (count - 1)
            self._moments[level, steps] = {"mean": mean, "var": variance}
        return self._moments[level, steps]

    def _sum(self, steps: int, level: str) -> Floats:
        """The count, sum and sum of squares over every run of `steps` rows."""
        if (level, steps) not in self._sums:
            if steps == 1:
                values = self._series[..., _LANES[level]]
                sums: Floats = np.empty((3, *values.shape))
                sums[0] = values == values
                # Clean readings are never negative, so this turns only NaN into zero.
                np.fmax(values, 0, out=sums[1])
                np.square(sums[1], out=sums[2])
            else:
                older, newer = steps // 2, steps - steps // 2
                sums = (
                    self._sum(older, level)[:, :, :-newer] + self._sum(newer, level)[:, :, older:]
                )
            self._sums[level, steps] = sums
        return self._sums[level, steps]


def _run(rows: Ints) -> slice | Ints:
    """Rising row numbers as a slice where they have no gap, which saves a copy."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows
