"""What each model said of each sample, in three bits, packed so that a month stays small."""

import zlib
from collections.abc import Mapping

import numpy as np

from detector.model import Thresholds
from detector.scorer import Scores
from feeds.arrays import DAY, HOUR, Ints, runs
from feeds.durable import Durable

SCORED, FLAGGED, BALANCED = 1, 2, 4
LOOSE = 6 * HOUR  # for which marks stay in hourly pages, which are quicker to add to and read

_BITS = np.array([SCORED, FLAGGED, BALANCED], np.uint8)


def marks_of(scores: Scores, thresholds: Mapping[str, Thresholds]) -> Ints:
    """The marks of each sample, as time by model by station."""
    values = np.stack([scores.values[name] for name in thresholds], axis=1)
    levels = np.array([[[t.alarm], [t.balanced]] for t in thresholds.values()], np.float32)
    bits = (values == values, values >= levels[:, 0], values >= levels[:, 1])
    scored, flagged, balanced = (bit.astype(np.uint8, order="C") for bit in bits)
    return np.asarray(scored | flagged * FLAGGED | balanced * BALANCED)


def tally(marks: Ints) -> Ints:
    """For each model, how many samples are scored, flagged, and flagged when balanced."""
    by_model = marks.swapaxes(0, 1).reshape(marks.shape[1], 1, -1)
    return np.asarray((by_model & _BITS[:, None]).sum(axis=-1, dtype=int) // _BITS)


class Marks(Durable):
    """One corridor's, by time, model and station."""

    _shape: tuple[int, ...]
    _hours: dict[int, tuple[Ints, Ints]]  # times, and their marks compressed
    _days: dict[int, tuple[Ints, Ints]]  # the gaps between times, and marks with time last: both so

    def __init__(self) -> None:
        self._shape, self._hours, self._days = (), {}, {}

    def add(self, times: Ints, marks: Ints) -> None:
        self._shape = marks.shape[1:]
        hours = times // HOUR
        for rows in runs(hours):
            hour, own, part = int(hours[rows.start]), times[rows], marks[rows]
            if hour in self._hours:
                old_times, old = self._hour(hour)
                own, part = np.concatenate([old_times, own]), np.concatenate([old, part])
            self._hours[hour] = own.copy(), _packed(part)
        while ((day := next(iter(self._hours)) // 24) + 1) * DAY + LOOSE <= times[0]:
            own, part = self.read(24 * day, 24 * day + 23)
            self._days[day] = _packed(np.diff(own, prepend=0)), _packed(part.transpose(1, 2, 0), 6)
            self._hours = {hour: page for hour, page in self._hours.items() if hour // 24 > day}

    def read(self, first: int, last: int) -> tuple[Ints, Ints]:
        """The times and marks from the `first` hour to the `last`."""
        parts: list[tuple[Ints, Ints]] = [(np.empty(0, int), np.empty((0, *self._shape), np.uint8))]
        for day in filter(self._days.__contains__, range(first // 24, last // 24 + 1)):
            gaps, marks = (zlib.decompress(each.data) for each in self._days[day])
            times = np.cumsum(np.frombuffer(gaps, int))
            rows = slice(*np.searchsorted(times, (first * HOUR, (last + 1) * HOUR)))
            by_time = np.frombuffer(marks, np.uint8).reshape(*self._shape, -1).transpose(2, 0, 1)
            parts.append((times[rows], by_time[rows]))
        parts += map(self._hour, filter(self._hours.__contains__, range(first, last + 1)))
        return np.concatenate([each[0] for each in parts]), np.concatenate([e[1] for e in parts])

    def hours(self, first: int, last: int) -> list[int]:
        """Those that may have marks."""
        hours = [*range(24 * day, 24 * day + 24) for day in self._days if day >= first // 24]
        return [hour for hour in (*hours, *self._hours) if first <= hour <= last]

    def forget(self, before: int) -> None:
        while self._days and ((day := next(iter(self._days))) + 1) * DAY < before:
            del self._days[day]

    def _hour(self, hour: int) -> tuple[Ints, Ints]:
        times, marks = self._hours[hour]
        return times, np.frombuffer(zlib.decompress(marks.data), np.uint8).reshape(-1, *self._shape)


def _packed(array: Ints, level: int = 1) -> Ints:
    return np.frombuffer(zlib.compress(array.tobytes(), level), np.uint8)
