"""The ledger: what each model said of each sample, kept so that late reports correct the counts."""

import zlib
from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from detector.alarms import Change
from detector.counts import Counts
from detector.labels import Crash, Labels, between, guard_rows
from detector.model import Thresholds
from detector.scorer import Scores
from feeds.arrays import DAY, FOREVER, HOUR, MINUTE, NEVER, Bools, Ints
from feeds.crashes import Report

# A sample's marks, as bits.
SCORED, FLAGGED, BALANCED, UNDER_ALARM = 1, 2, 4, 8

_COLUMN = frozendict({field.name: column for column, field in enumerate(fields(Counts))})
_CRASHES = slice(_COLUMN["crashes"], _COLUMN["crashes"] + 3)
_NONCRASH = slice(_COLUMN["noncrash"], _COLUMN["noncrash"] + 3)


def marks_of(scores: Scores, thresholds: Mapping[str, Thresholds]) -> Ints:
    """The marks of each sample, as time by model by station."""
    values = scores.values.swapaxes(0, 1)
    levels = np.array([[[t.alarm], [t.balanced]] for t in thresholds.values()], np.float32)
    bits = (values == values, values >= levels[:, 0], values >= levels[:, 1])
    scored, flagged, balanced = (bit.astype(np.uint8, order="C") for bit in bits)
    return np.asarray(scored | flagged * FLAGGED | balanced * BALANCED)


def tally(marks: Ints) -> Ints:
    """For each model, how many samples are scored, flagged, and flagged when balanced."""
    bits = (SCORED, FLAGGED, BALANCED)
    return np.array([[np.count_nonzero(m & bit) for bit in bits] for m in marks.swapaxes(0, 1)])


class Ledger:
    """One corridor's marks, in hourly pages. An hour is counted again only if it changed."""

    def __init__(
        self, thresholds: Mapping[str, Thresholds], labels: Labels, *, history: int = FOREVER
    ) -> None:
        self.settled = NEVER
        self._thresholds = thresholds
        self._labels = labels
        self._history = history  # seconds of data time that the counts cover
        self._start = FOREVER
        self._shape: tuple[int, ...] = ()
        self._pages: dict[int, tuple[Ints, bytes]] = {}
        self._tallies: dict[int, Ints] = {}
        self._stale: set[int] = set()
        self._crashes: set[Crash] = set()
        self._crashes_changed = True
        self._stretches: dict[str, tuple[float, float]] = {}
        # Of cleared alarms: model, raised, cleared, lowest and highest milepost.
        self._alarms: list[tuple[int, int, int, float, float]] = []

    def report(self, report: Report) -> None:
        self._labels.add(report)
        self._crashes_changed = True

    def enter(self, scores: Scores, under_alarm: Bools, changes: list[Change]) -> None:
        marks = marks_of(scores, self._thresholds)
        marks |= under_alarm.swapaxes(0, 1) * np.uint8(UNDER_ALARM)
        self._shape = marks.shape[1:]
        self._start = min(self._start, int(scores.times[0]))
        hours, starts = np.unique(scores.times // HOUR, return_index=True)
        parts = zip(np.split(scores.times, starts[1:]), np.split(marks, starts[1:]), strict=True)
        for hour, (times, part) in zip(hours.tolist(), parts, strict=True):
            if hour in self._pages:
                old_times, old = self._read(hour, hour)
                times, part = np.concatenate([old_times, times]), np.concatenate([old, part])
            self._pages[hour] = (times.copy(), zlib.compress(part.tobytes(), 1))
        for change in changes:
            self._follow(change)
        self._forget(int(scores.times[-1]))

    def settle(self, now: int) -> None:
        """Count what is old enough at data time `now`."""
        settled = now - self._labels.settings.settle * MINUTE
        if settled <= self.settled:
            return
        first, last = self.settled // HOUR, settled // HOUR
        hours = range(first, last + 1) if last - first < 48 else self._pages
        self._stale.update(hour for hour in hours if first <= hour <= last)
        self._stale.update(
            c.time // HOUR for c in self._crashes if self.settled < c.time <= settled
        )
        self.settled = settled

    def counts(self) -> dict[str, Counts]:
        self._notice_crashes()
        oldest = self._oldest_hour
        for hour in self._stale:
            self._tallies[hour] = self._tally(hour)
        self._stale.clear()
        self._tallies = {hour: each for hour, each in self._tallies.items() if hour >= oldest}
        total = sum(self._tallies.values(), self._blank())
        total[:, _COLUMN["false_alarms"]] = self._false_alarms()
        return {
            name: Counts(*row) for name, row in zip(self._thresholds, total.tolist(), strict=True)
        }

    @property
    def _oldest_hour(self) -> int:
        return (self.settled - self._history) // HOUR

    def _forget(self, now: int) -> None:
        # Settling waits a day at most, and a crash looks back a day at most.
        horizon = now - self._history - 2 * DAY - HOUR
        while (hour := next(iter(self._pages))) < horizon // HOUR:
            del self._pages[hour]
        while self._alarms and self._alarms[0][2] < horizon:
            del self._alarms[0]

    def _blank(self) -> Ints:
        return np.zeros((len(self._thresholds), len(_COLUMN)), int)

    def _notice_crashes(self) -> None:
        if self._crashes_changed:
            rules = self._labels.settings
            crashes = set(self._labels.around(self._oldest_hour * HOUR, FOREVER))
            for crash in crashes ^ self._crashes:
                first, last = crash.time - rules.before * MINUTE, crash.time + rules.after * MINUTE
                self._stale.update(range(first // HOUR, last // HOUR + 1))
            self._crashes, self._crashes_changed = crashes, False

    def _read(self, first: int, last: int) -> tuple[Ints, Ints]:
        pages = [self._pages[hour] for hour in range(first, last + 1) if hour in self._pages]
        times = np.concatenate([np.empty(0, int), *(times for times, _ in pages)])
        marks = b"".join(zlib.decompress(marks) for _, marks in pages)
        return times, np.frombuffer(marks, np.uint8).reshape(len(times), *self._shape)

    def _tally(self, hour: int) -> Ints:
        counts = self._blank()
        start, end = max(hour * HOUR, self._start), min((hour + 1) * HOUR - 1, self.settled)
        if start > end:
            return counts
        times, marks = self._read(hour, hour)
        rows = between(times, start, end)
        counts[:, _NONCRASH] = tally(marks[rows] * ~self._labels.disturbed(times[rows])[:, None])
        for crash in self._labels.crashes(start, end):
            if crash.station is not None:
                counts += self._judge(crash, crash.station)
        return counts

    def _judge(self, crash: Crash, station: int) -> Ints:
        rules, counts = self._labels.settings, self._blank()
        start, guard = crash.time - rules.before * MINUTE, crash.time - rules.guard * MINUTE
        times, marks = self._read(start // HOUR, guard // HOUR)
        warned = marks[between(times, start, guard)][:, :, self._labels.near(crash)] & UNDER_ALARM
        counts[:, _COLUMN["crashes_caught"]] = warned.any(axis=(0, 2))
        models = np.arange(len(counts))
        own = marks[:, :, station]
        rows = guard_rows(times, own & SCORED > 0, np.full(len(models), crash.time), models, rules)
        counts[:, _COLUMN["crashes_unscored"]] = rows < 0
        if len(times):
            counts[:, _CRASHES] = tally((own[rows, models] * (rows >= 0))[None])
        return counts

    def _follow(self, change: Change) -> None:
        ends = (*change.mileposts, *self._stretches.pop(change.alarm, ()))
        if change.kind != "cleared":
            self._stretches[change.alarm] = (min(ends), max(ends))
        else:
            model = list(self._thresholds).index(change.model)
            self._alarms.append((model, change.raised_at, change.time, min(ends), max(ends)))

    def _false_alarms(self) -> Ints:
        """Settled alarms with no crash near their stretch: none foretold, and none just past."""
        rules = self._labels.settings
        model, raised, cleared, low, high = np.array(self._alarms, float).reshape(-1, 5).T
        false = (cleared <= self.settled) & (cleared >= self._oldest_hour * HOUR)
        for crash in self._crashes:
            miles = np.maximum(low - crash.milepost, crash.milepost - high).round(6)
            false &= (
                (miles > rules.radius)
                | (raised > crash.time + rules.after * MINUTE)
                | (cleared < crash.time - rules.before * MINUTE)
            )
        return np.bincount(model[false].astype(int), minlength=len(self._thresholds))
