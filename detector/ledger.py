"""The ledger: what each model said of each sample, kept so that late reports correct the counts."""

import zlib
from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from detector.alarm_log import AlarmLog
from detector.alarms import Change
from detector.counts import Counts
from detector.labels import Crash, Labels, between, guard_rows
from detector.model import Thresholds, TrackRecord
from detector.scorer import Scores
from feeds.arrays import DAY, FOREVER, HOUR, MINUTE, NEVER, Ints
from feeds.crashes import Report
from feeds.durable import Durable, Parts

# A sample's marks, as bits.
SCORED, FLAGGED, BALANCED = 1, 2, 4
RECORD_DAYS = 366  # for which an alarm counts in a track record
LONGEST_ALARM = 2 * DAY  # of which all is looked at, to say whether it was false

_COLUMN = frozendict({field.name: column for column, field in enumerate(fields(Counts))})
_FIRST = np.zeros(1, int)
_CRASHES = slice(_COLUMN["crashes"], _COLUMN["crashes"] + 3)
_NONCRASH = slice(_COLUMN["noncrash"], _COLUMN["noncrash"] + 3)


def marks_of(scores: Scores, thresholds: Mapping[str, Thresholds]) -> Ints:
    """The marks of each sample, as time by model by station."""
    values = np.stack([scores.values[name] for name in thresholds], axis=1)
    levels = np.array([[[t.alarm], [t.balanced]] for t in thresholds.values()], np.float32)
    bits = (values == values, values >= levels[:, 0], values >= levels[:, 1])
    scored, flagged, balanced = (bit.astype(np.uint8, order="C") for bit in bits)
    return np.asarray(scored | flagged * FLAGGED | balanced * BALANCED)


def tally(marks: Ints) -> Ints:
    """For each model, how many samples are scored, flagged, and flagged when balanced."""
    bits = (SCORED, FLAGGED, BALANCED)
    return np.array([[np.count_nonzero(m & bit) for bit in bits] for m in marks.swapaxes(0, 1)])


class Ledger(Durable):
    """One corridor's marks, in hourly pages. An hour is counted again only if it changed."""

    settled: int
    seen: Ints  # all samples so far, settled or not, as `tally` counts them
    _start: int
    _shape: tuple[int, ...]
    _pages: dict[int, tuple[Ints, Ints]]  # times, and their marks compressed
    _tallies: dict[int, Ints]
    _stale: set[int]
    _crashes: list[Crash]
    _crashes_changed: bool
    _logs: Parts[AlarmLog]

    def __init__(
        self, thresholds: Mapping[str, Thresholds], labels: Labels, *, history: int = FOREVER
    ) -> None:
        self.settled = NEVER
        self._thresholds = thresholds
        self._labels = labels
        self._history = history  # seconds of data time that the counts cover
        self._start = FOREVER
        self.seen = np.zeros((len(thresholds), 3), int)
        self._shape, self._pages, self._tallies = (), {}, {}
        self._stale, self._crashes = set(), []
        self._crashes_changed = True
        self._logs = Parts({name: AlarmLog(labels.corridor) for name in thresholds})
        self._rules = {name: labels.settings.for_model(name) for name in thresholds}

    def report(self, report: Report) -> None:
        self._labels.add(report)
        self._crashes_changed = True

    def enter(self, scores: Scores, changes: list[Change]) -> None:
        marks = marks_of(scores, self._thresholds)
        self.seen += tally(marks)
        self._shape = marks.shape[1:]
        self._start = min(self._start, int(scores.times[0]))
        hours, starts = np.unique(scores.times // HOUR, return_index=True)
        parts = zip(np.split(scores.times, starts[1:]), np.split(marks, starts[1:]), strict=True)
        for hour, (times, part) in zip(hours.tolist(), parts, strict=True):
            if hour in self._pages:
                old_times, old = self._read(hour, hour)
                times, part = np.concatenate([old_times, times]), np.concatenate([old, part])
            packed = np.frombuffer(zlib.compress(part.tobytes(), 1), np.uint8)
            self._pages[hour] = (times.copy(), packed)
        self.follow(changes)
        self._forget(int(scores.times[0]))

    def follow(self, changes: list[Change]) -> None:
        for change in changes:
            self._logs[change.model].follow(change)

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
        total = sum(self.hourly().values(), self._blank())
        since = max(self._oldest_hour * HOUR, self._start)
        settled = [since <= c.time <= self.settled and c.station is not None for c in self._crashes]
        for row, (name, log) in zip(total, self._logs.items(), strict=True):
            outcomes = log.outcomes(self._crashes, self._rules[name], start=since - LONGEST_ALARM)
            cleared = (since <= outcomes.cleared) & (outcomes.cleared <= self.settled)
            row[_COLUMN["false_alarms"]] = outcomes.false[cleared].sum()
            row[_COLUMN["crashes_caught"]] = (outcomes.warned_at[settled] < FOREVER).sum()
        return {name: Counts(*row) for name, row in zip(self._logs, total.tolist(), strict=True)}

    def hourly(self) -> dict[int, Ints]:
        """The samples settled in each hour, as model by field of Counts."""
        self._notice_crashes()
        oldest = self._oldest_hour
        for hour in self._stale:
            self._tallies[hour] = self._tally(hour)
        self._stale.clear()
        self._tallies = {hour: each for hour, each in self._tallies.items() if hour >= oldest}
        return self._tallies

    def track_record(self, name: str, start: int, end: int, *, known: int) -> TrackRecord:
        """Of the alarms that came and went in this span, by the reports logged when `known`."""
        start = max(start, known - RECORD_DAYS * DAY)
        crashes = self._labels.around(start, end, known)
        outcomes = self._logs[name].outcomes(crashes, self._rules[name])
        followed = outcomes.followed[(outcomes.raised > start) & (outcomes.cleared <= end)]
        return TrackRecord(alarms=len(followed), followed=int(followed.sum()))

    @property
    def _oldest_hour(self) -> int:
        return (self.settled - self._history) // HOUR

    def _forget(self, now: int) -> None:
        # Settling waits a day at most, and a crash looks back a day at most.
        horizon = now - self._history - 2 * DAY - HOUR
        while (hour := next(iter(self._pages))) < horizon // HOUR:
            del self._pages[hour]
        for log in self._logs.values():
            log.forget(now - (RECORD_DAYS + 3) * DAY)

    def _blank(self) -> Ints:
        return np.zeros((len(self._thresholds), len(_COLUMN)), int)

    def _notice_crashes(self) -> None:
        if self._crashes_changed:
            rules = self._labels.settings
            crashes = self._labels.around(self._oldest_hour * HOUR, FOREVER)
            for crash in set(crashes) ^ set(self._crashes):
                first, last = crash.time - rules.before * MINUTE, crash.time + rules.after * MINUTE
                self._stale.update(range(first // HOUR, last // HOUR + 1))
            self._crashes, self._crashes_changed = crashes, False

    def _read(self, first: int, last: int) -> tuple[Ints, Ints]:
        pages = [self._pages[hour] for hour in range(first, last + 1) if hour in self._pages]
        times = np.concatenate([np.empty(0, int), *(times for times, _ in pages)])
        marks = b"".join(zlib.decompress(marks.data) for _, marks in pages)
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
        start, end = crash.time - rules.before * MINUTE, crash.time + rules.detection * MINUTE
        times, marks = self._read(start // HOUR, end // HOUR)
        for model, own_rules in enumerate(self._rules.values()):
            own = marks[:, model, [station]]
            (row,) = guard_rows(times, own & SCORED > 0, np.array([crash.time]), _FIRST, own_rules)
            if row < 0:
                counts[model, _COLUMN["crashes_unscored"]] = 1
            else:
                counts[model, _CRASHES] = tally(own[row][None, None])
        return counts
