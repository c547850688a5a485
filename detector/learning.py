"""The online model's education: each label is released only once it would really be known."""

from collections import deque

import numpy as np

from detector.classifiers.online import CLIP, Online
from detector.labels import Crash, Labels, guard_rows
from detector.scorer import station_scores
from feeds.arrays import DAY, HOUR, MINUTE, NEVER, Floats, Ints, split_by
from feeds.durable import Durable

CONTROLS = 4  # for each crash
CONTROL_DAYS = 7  # of hourly samples, from which they are drawn
LATE_HOURS = 4  # past settling, for which a report can still teach


def crash_lanes(sample: Floats, lane: int) -> Floats:
    """The rows to learn from in a sample of feature by lane: the crash's lane if it is there."""
    rows = sample.T
    usable = ~np.isnan(rows).all(axis=1)
    return rows[lane - 1 : lane] if 0 < lane <= len(rows) and usable[lane - 1] else rows[usable]


def _kept(inputs: Floats) -> Floats:
    """Hours of every station's are held, and three figures are enough to learn from."""
    return np.asarray(np.clip(inputs, -CLIP, CLIP), np.float16)


class Learner(Durable):
    """Scores one corridor with a model that learns on each hour of data time."""

    classifier: Online
    crashes_learned: int
    _hour: int
    _recent: deque[tuple[Ints, Floats]]
    _hourly: deque[tuple[int, Floats]]
    _taught: list[Crash]

    def __init__(self, classifier: Online, labels: Labels) -> None:
        self.classifier = classifier
        self.crashes_learned = 0
        self._labels = labels
        self._hour = NEVER
        self._recent = deque()
        self._hourly = deque()
        self._taught = []
        self._versions: list[tuple[int, Online]] = []  # in the newest block, each from its time

    def as_of(self, time: int) -> Online:
        """The classifier that scored this step of the newest block."""
        return next(each for since, each in reversed(self._versions) if since <= time)

    def score(self, times: Ints, inputs: Floats, *, paused: bool) -> Floats:
        """`inputs` is feature by time by station by lane. While `paused`, nothing is learned."""
        # A score on the hour comes before that hour's lesson.
        scores, scored = [], 0
        self._versions = [(NEVER, self.classifier)]
        for hour, rows in split_by(HOUR, times):
            if hour > self._hour:
                self._hour, start = hour, rows.start
                learned = self.classifier if paused else self._lesson()
                if learned is not self.classifier:
                    scores.append(station_scores(self.classifier, inputs[:, scored:start]))
                    self.classifier, scored = learned, start
                    self._versions.append((int(times[start]), learned))
                self._forget()
                self._hourly.append((int(times[start]), _kept(inputs[:, start])))
            own, part = times[rows], _kept(inputs[:, rows])
            # One entry for each hour, however it came.
            if self._recent and self._recent[-1][0][0] > hour:
                old, before = self._recent.pop()
                if before.shape[2:] == part.shape[2:]:
                    own, part = np.concatenate([old, own]), np.concatenate([before, part], axis=1)
                else:
                    self._recent.append((old, before))
            self._recent.append((own, part))
        return np.concatenate([*scores, station_scores(self.classifier, inputs[:, scored:])])

    @property
    def _settled(self) -> int:
        return self._hour - self._labels.settings.settle * MINUTE

    def _lesson(self) -> Online:
        """The classifier after each newly settled crash, with controls from the same station."""
        classifier = self.classifier
        if not self._recent:
            return classifier
        for crash in self._labels.crashes(int(self._recent[0][0][0]), self._settled, self._hour):
            # A small correction to a report must not teach its crash twice.
            if crash.station is None or any(self._labels.same(crash, old) for old in self._taught):
                continue
            self._taught.append(crash)
            case = self._case(crash.time, crash.station, crash.lane)
            if case is not None and (controls := self._controls(crash.time, crash.station)):
                x = np.concatenate([*controls, case])
                classifier = classifier.learn(x, np.arange(len(x)) >= len(x) - len(case))
                self.crashes_learned += 1
        return classifier

    def _case(self, time: int, station: int, lane: int) -> Floats | None:
        times = np.concatenate([times for times, _ in self._recent])
        samples = [*inputs[:, :, station].swapaxes(0, 1) for _, inputs in self._recent]
        scored = np.array([[not np.isnan(sample).all()] for sample in samples])
        (row,) = guard_rows(times, scored, np.array([time]), np.array([0]), self._labels.settings)
        return crash_lanes(samples[row], lane) if row >= 0 else None

    def _controls(self, time: int, station: int) -> list[Floats]:
        """Settled, undisturbed samples at the nearest clock time, newest first."""
        times = np.array([time for time, _ in self._hourly])
        calm = ~self._labels.disturbed(times, self._hour)[:, station] & (times <= self._settled)
        off_clock = np.abs((times - time + DAY // 2) % DAY - DAY // 2)
        controls: list[Floats] = []
        for row in np.lexsort((-times, off_clock)).tolist():
            if calm[row] and len(rows := crash_lanes(self._hourly[row][1][:, station], 0)):
                controls.append(rows)
                if len(controls) == CONTROLS:
                    break
        return controls

    def _forget(self) -> None:
        horizon = (self._settled // HOUR - LATE_HOURS) * HOUR
        while self._recent and self._recent[0][0][-1] <= horizon:
            self._recent.popleft()
        while self._hourly and self._hourly[0][0] <= self._hour - CONTROL_DAYS * DAY:
            self._hourly.popleft()
        self._taught = [crash for crash in self._taught if crash.time > horizon - DAY]
