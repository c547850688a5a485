"""The ledger: what each model said of each sample, kept so that late reports correct the counts."""

from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from detector.alarm_log import AlarmLog, Outcomes
from detector.alarms import Change
from detector.counts import Counts
from detector.labels import Crash, Labels, between, guard_rows
from detector.marks import SCORED, Marks, marks_of, tally
from detector.model import Thresholds, TrackRecord
from detector.scorer import Scores
from feeds.arrays import DAY, FOREVER, HOUR, MINUTE, NEVER, Ints
from feeds.crashes import Report
from feeds.durable import Durable, Parts, Saved

RECORD_DAYS = 366  # for which an alarm counts in a track record
LONGEST_ALARM = 2 * DAY  # of which all is looked at, to say whether it was false

_COLUMN = frozendict({field.name: column for column, field in enumerate(fields(Counts))})
_FIRST = np.zeros(1, int)
_CRASHES = slice(_COLUMN["crashes"], _COLUMN["crashes"] + 3)
_NONCRASH = slice(_COLUMN["noncrash"], _COLUMN["noncrash"] + 3)


class Ledger(Durable):
    """One corridor's marks, and their counts. An hour is counted again only if it changed."""

    settled: int
    seen: Ints  # all samples so far, settled or not, as `tally` counts them
    _start: int
    _marks: Marks
    _books: dict[int, Ints]  # each UTC day's counts, by hour, model and field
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
        self._start, self._tidied = FOREVER, NEVER
        self.seen = np.zeros((len(thresholds), 3), int)
        self._marks, self._books = Marks(), {}
        self._sums: dict[int, Ints] = {}  # of each book
        self._outcomes: dict[str, tuple[int, Outcomes]] = {}  # of each log, since an hour
        self._stale, self._crashes = set(), []
        self._crashes_changed = True
        self._logs = Parts({name: AlarmLog(labels.corridor) for name in thresholds})
        self._rules = {name: labels.settings.for_model(name) for name in thresholds}

    def load(self, saved: Saved) -> None:
        if "_pages" in saved:
            # In state of format 2 every page is an hour's. Its counts are made again from them.
            marks = {"_shape": saved["_shape"], "_hours": saved["_pages"]}
            saved = saved | {"_marks": marks, "_stale": [*saved["_stale"], *saved["_tallies"]]}
        super().load(saved)

    def report(self, report: Report) -> None:
        self._labels.add(report)
        self._crashes_changed = True

    def enter(self, scores: Scores, changes: list[Change]) -> None:
        marks = marks_of(scores, self._thresholds)
        self.seen += tally(marks)
        self._start = min(self._start, now := int(scores.times[0]))
        self._marks.add(scores.times, marks)
        self.follow(changes)
        if now // HOUR != self._tidied:
            self._tidied = now // HOUR
            # Settling waits a day at most, and a crash looks back a day at most.
            self._marks.forget(now - self._history - 2 * DAY - HOUR)
            for log in self._logs.values():
                log.forget(now - (RECORD_DAYS + 3) * DAY)

    def follow(self, changes: list[Change]) -> None:
        for change in changes:
            self._logs[change.model].follow(change)
            self._outcomes.pop(change.model, None)

    def settle(self, now: int) -> None:
        """Count what is old enough at data time `now`."""
        settled = now - self._labels.settings.settle * MINUTE
        if settled <= self.settled:
            return
        first, last = self.settled // HOUR, settled // HOUR
        self._stale.update(
            range(first, last + 1) if last - first < 48 else self._marks.hours(first, last)
        )
        self._stale.update(
            c.time // HOUR for c in self._crashes if self.settled < c.time <= settled
        )
        self.settled = settled

    def counts(self) -> dict[str, Counts]:
        self.recount()
        oldest = self._oldest_hour
        for day in self._books.keys() - self._sums.keys():
            self._sums[day] = self._books[day].sum(axis=0)
        total = np.sum([self._blank(), *self._sums.values()], axis=0)
        if oldest // 24 in self._books:
            total -= self._books[oldest // 24][: oldest % 24].sum(axis=0)
        since = max(oldest * HOUR, self._start)
        settled = np.array(
            [since <= c.time <= self.settled and c.station is not None for c in self._crashes], bool
        )
        for row, (name, log) in zip(total, self._logs.items(), strict=True):
            if self._outcomes.get(name, (None,))[0] != since:
                found = log.outcomes(self._crashes, self._rules[name], start=since - LONGEST_ALARM)
                self._outcomes[name] = since, found
            if len((outcomes := self._outcomes[name][1]).cleared):
                cleared = (since <= outcomes.cleared) & (outcomes.cleared <= self.settled)
                row[_COLUMN["false_alarms"]] = np.count_nonzero(outcomes.false & cleared)
                row[_COLUMN["crashes_caught"]] = np.count_nonzero(
                    settled & (outcomes.warned_at < FOREVER)
                )
        return {name: Counts(*row) for name, row in zip(self._logs, total.tolist(), strict=True)}

    def hourly(self) -> dict[int, Ints]:
        """The samples settled in each hour that has any, as model by field of Counts."""
        self.recount()
        hours = (*enumerate(book.astype(int), 24 * day) for day, book in self._books.items())
        return {hour: each for hour, each in hours if hour >= self._oldest_hour and each.any()}

    def recount(self) -> None:
        """The hours that have changed."""
        self._notice_crashes()
        for hour in self._stale:
            if (day := hour // 24) not in self._books:
                self._books[day] = np.zeros((24, *self._blank().shape), np.int32)
            self._books[day][hour % 24] = self._tally(hour)
            self._sums.pop(day, None)
        self._stale.clear()
        for day in [day for day in self._books if day < self._oldest_hour // 24]:
            del self._books[day]
            self._sums.pop(day, None)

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
            self._outcomes.clear()

    def _tally(self, hour: int) -> Ints:
        counts = self._blank()
        start, end = max(hour * HOUR, self._start), min((hour + 1) * HOUR - 1, self.settled)
        if start > end:
            return counts
        times, marks = self._marks.read(hour, hour)
        rows = between(times, start, end)
        calm = ~self._labels.disturbed(times[rows])[:, None]
        counts[:, _NONCRASH] = tally(marks[rows] * calm) if len(calm) else 0
        for crash in self._labels.crashes(start, end):
            if crash.station is not None:
                counts += self._judge(crash, crash.station)
        return counts

    def _judge(self, crash: Crash, station: int) -> Ints:
        rules, counts = self._labels.settings, self._blank()
        start, end = crash.time - rules.before * MINUTE, crash.time + rules.detection * MINUTE
        times, marks = self._marks.read(start // HOUR, end // HOUR)
        for model, own_rules in enumerate(self._rules.values()):
            own = marks[:, model, [station]]
            (row,) = guard_rows(times, own & SCORED > 0, np.array([crash.time]), _FIRST, own_rules)
            if row < 0:
                counts[model, _COLUMN["crashes_unscored"]] = 1
            else:
                counts[model, _CRASHES] = tally(own[row][None, None])
        return counts
