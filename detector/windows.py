"""Sliding windows: the trailing mean and variance of each measure, for every lane and station.

Each window is summed afresh from its own steps, by doubling, and nothing is ever subtracted from
a running total. So there is no error to accumulate, and a block's size changes no bit.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from detector.combinations import Feature, Level
from feeds.arrays import MINUTE, NEVER, Bools, Floats, Ints, steps_in
from feeds.durable import Durable
from feeds.grid import Steps
from feeds.records import MEASURES, SLOTS

_LANES = frozendict(station=slice(0, 1), lane=slice(1, None), all=slice(None))
_ROUNDING = 1e-14  # of a sum of squares: a spread below this share of it is none


def spread(times: Ints, previous: int, step: int, reach: int) -> Ints:
    """Each time's row on an axis where a gap takes no more than `reach` empty rows.

    >>> spread(np.array([60, 120, 6000]), 0, 60, 3).tolist()
    [0, 1, 5]
    """
    strides: Ints = np.minimum(
        (times - np.concatenate([[previous], times[:-1]])) // step, reach + 1
    )
    return strides.cumsum() - 1


class Windows(Durable):
    """Keeps one corridor's last `minutes` of the grid, and nothing older."""

    _tail: Floats | None
    _newest: int

    def __init__(self, *, step: int, minutes: int, lanes: bool = True) -> None:
        """Without `lanes` it keeps only whole stations."""
        self._step = step
        self._reach = max(minutes * MINUTE // step - 1, 0)
        self._widest = SLOTS if lanes else 1
        self._tail = None
        self._newest = NEVER

    def push(self, block: Steps) -> Frame:
        rows = self._reach + spread(block.times, self._newest, self._step, self._reach)
        values = block.values[..., : self._widest]
        tail = values[:, :0, :, :0] if self._tail is None else self._tail[..., : self._widest]
        measures, _, stations, lanes = values.shape
        # Each lane is one run of memory, as it is on the grid.
        shape = (measures, max(lanes, tail.shape[-1]), rows[-1] + 1, stations)
        series = np.full(shape, np.nan).transpose(0, 2, 3, 1)
        series[:, : tail.shape[1], :, : tail.shape[-1]] = tail
        series[:, _run(rows), :, :lanes] = values
        self._tail = series[:, rows[-1] + 1 - self._reach :].copy("K")
        self._newest = int(block.times[-1])
        return Frame(block.times, series, rows, self._step)


class Frame:
    """The windows that end at each step of one block. Combinations are views of them."""

    def __init__(self, times: Ints, series: Floats, rows: Ints, step: int) -> None:
        self.times = times
        self._series = series
        self._rows = rows
        self._span = span if len(rows) and isinstance(span := _run(rows), slice) else None
        self._step = step
        self._sums: dict[tuple[str, str, int], tuple[Ints, Floats, Floats]] = {}
        self._moments: dict[tuple[str, str, int], tuple[Floats, Floats]] = {}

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

        stations, lanes = self._series[..., _LANES[level]].shape[2:]
        result = np.empty((len(features), len(self.times), stations, lanes))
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
        runs = self.moments(measure, steps, level)[statistic == "var"]
        if self._span:
            first = self._span.start - (steps - 1) - back
            return runs[first : first + len(self.times)]
        return np.asarray(runs[self._rows - (steps - 1) - back])

    def moments(self, measure: str, steps: int, level: str) -> tuple[Floats, Floats]:
        """The mean and variance of every run of `steps` rows that has half of them present."""
        if (key := (measure, level, steps)) in self._moments:
            return self._moments[key]
        if steps == 1:
            values = self._series[MEASURES.index(measure), ..., _LANES[level]]
            return self._moments.setdefault(key, (values, np.broadcast_to(np.nan, values.shape)))
        present, total, squares = self._sum(*key)
        count = present.astype(float)
        _put(count, present < (steps + 1) // 2, np.nan)
        mean = total / count
        deviation = total * mean
        np.subtract(squares, deviation, out=deviation)
        _put(deviation, deviation <= _ROUNDING * squares, 0)
        count -= 1
        with np.errstate(invalid="ignore"):
            deviation /= count
        return self._moments.setdefault(key, (mean, deviation))

    def _sum(self, measure: str, level: str, steps: int) -> tuple[Ints, Floats, Floats]:
        """The count, sum and sum of squares over every run of `steps` rows."""
        if (key := (measure, level, steps)) not in self._sums:
            if steps == 1:
                values = self._series[MEASURES.index(measure), ..., _LANES[level]]
                # Clean readings are never negative, so this turns only NaN into zero.
                total = np.fmax(values, 0)
                self._sums[key] = (values == values).view(np.uint8), total, np.square(total)
            else:
                # Those of 3, 5, 10 and 15 steps then need only one more, of 2.
                newer = 5 if steps == 15 else (steps + 1) // 2
                older = self._sum(measure, level, steps - newer)
                pairs = zip(older, self._sum(measure, level, newer), strict=True)
                self._sums[key] = tuple(a[:-newer] + b[steps - newer :] for a, b in pairs)
        return self._sums[key]


def _put(values: Floats, cells: Bools, value: float) -> None:
    """Into a few cells of an array that is laid out as they are."""
    values.ravel("K")[np.flatnonzero(cells.ravel("K"))] = value


def _run(rows: Ints) -> slice | Ints:
    """Rising row numbers as a slice where they have no gap, which saves a copy."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows
