"""From reports to crashes, and from crashes to what counts as a crash or non-crash sample."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from detector.settings import LabelSettings
from feeds.arrays import FOREVER, MINUTE, NEVER, Bools, Ints
from feeds.crashes import Key, Report
from feeds.durable import Durable, Saved
from feeds.stations import Corridor


class Crash(NamedTuple):
    time: int
    milepost: float
    station: int | None  # within its corridor; None when no station is near
    lane: int


class Labels(Durable):
    """One corridor's crash reports, as they stood at any moment."""

    def __init__(
        self, corridor: Corridor, settings: LabelSettings, reports: Iterable[Report] = ()
    ) -> None:
        self.settings = settings
        self.corridor = corridor
        self._versions: dict[Key, list[Report]] = {}
        self._by_time: list[Report] = []
        for report in reports:
            self.add(report)

    def add(self, report: Report) -> None:
        self._versions.setdefault(report.key, []).append(report)
        insort(self._by_time, report, key=_time)

    def save(self) -> Saved:
        return {"reports": [*map(vars, versions) for versions in self._versions.values()]}

    def load(self, saved: Saved) -> None:
        for row in saved["reports"]:
            self.add(Report(**row))

    def reports(self, start: int, end: int = FOREVER, known: int = FOREVER) -> list[Report]:
        """The newest version of each that is not withdrawn, as logged no later than `known`."""
        first = bisect_left(self._by_time, start, key=_time)
        last = bisect_right(self._by_time, end, key=_time)
        return [each for each in self._by_time[first:last] if self._stands(each, known)]

    def crashes(self, start: int = NEVER, end: int = FOREVER, known: int = FOREVER) -> list[Crash]:
        """The crashes from `start` to `end`, by the reports logged no later than `known`."""
        merge = self.settings.merge * MINUTE
        current = self.reports(start - merge, end, known)
        current.sort(key=lambda report: (report.time, report.milepost))
        crashes = []
        for number, report in enumerate(current):
            earlier = current[bisect_left(current, report.time - merge, key=_time) : number]
            if report.time >= start and not any(self.same(report, other) for other in earlier):
                station = self.corridor.station_at(report.milepost, self.settings.radius)
                crashes.append(Crash(report.time, report.milepost, station, report.lane))
        return crashes

    def same(self, one: Report | Crash, other: Report | Crash) -> bool:
        """Whether the two are near enough in time and place to be one crash."""
        rules = self.settings
        miles = round(abs(one.milepost - other.milepost), 6)
        return abs(one.time - other.time) <= rules.merge * MINUTE and miles <= rules.radius

    def around(self, start: int, end: int, known: int = FOREVER) -> list[Crash]:
        """The crashes that can disturb a sample from `start` to `end`."""
        before, after = self.settings.before * MINUTE, self.settings.after * MINUTE
        return self.crashes(start - after, end + before, known)

    def near(self, crash: Crash) -> Bools:
        return np.abs(self.corridor.miles_past(crash.milepost)) <= self.settings.radius

    def disturbed(self, times: Ints, known: int = FOREVER) -> Bools:
        """Which samples, by time and station, lie too near a crash to count as non-crash."""
        mask = np.zeros((len(times), len(self.corridor)), bool)
        before, after = self.settings.before * MINUTE, self.settings.after * MINUTE
        for crash in self.around(int(times[0]), int(times[-1]), known) if len(times) else ():
            mask[between(times, crash.time - before, crash.time + after)] |= self.near(crash)
        return mask

    def _stands(self, report: Report, known: int) -> bool:
        logged = [each for each in self._versions[report.key] if each.logged_at <= known]
        return bool(logged) and logged[-1] is report and not report.withdrawn


def between(times: Ints, start: int, end: int) -> slice:
    """The rows of sorted times from `start` to `end`, both included."""
    return slice(*np.searchsorted(times, (start, end + 1)))


def guard_rows(
    times: Ints, scored: Bools, reported: Ints, stations: Ints, settings: LabelSettings
) -> Ints:
    """For each report, the row of the newest sample at its station by the guard time, or -1.

    `scored` says, by time and station, where there is a sample.
    """
    guard = reported - settings.guard * MINUTE
    row = np.searchsorted(times, guard, side="right") - 1
    oldest = np.searchsorted(times, guard - settings.max_age * MINUTE)
    found = np.full(len(row), -1)
    while (looking := np.flatnonzero((found < 0) & (row >= oldest))).size:
        hit = looking[scored[row[looking], stations[looking]]]
        found[hit] = row[hit]
        row -= 1
    return found


def _time(report: Report) -> int:
    return report.time
