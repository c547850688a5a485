"""Where and when one model's alarms were up on one corridor, and which crashes they met."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from detector.alarms import Change
from detector.labels import Crash
from detector.settings import LabelSettings
from feeds.arrays import FOREVER, MINUTE, NEVER, Bools, Ints, ranges
from feeds.durable import Durable
from feeds.stations import Corridor


class Outcomes(NamedTuple):
    raised: Ints  # by alarm
    cleared: Ints  # FOREVER while it is up
    followed: Bools  # by a crash that it caught
    false: Bools  # with no crash near, neither foretold nor just past
    warned_at: Ints  # by crash: when an alarm that caught it came near, or FOREVER


class AlarmLog(Durable):
    # Each stay of a station under an alarm: their numbers, since when, and until when.
    _past: Ints  # in order of ending. A year of them must stay small
    _ended: list[list[int]]  # not yet moved there
    _open: dict[str, dict[str, list[int]]]
    _numbers: dict[str, int]
    _count: int

    def __init__(self, corridor: Corridor, changes: Iterable[Change] = ()) -> None:
        self._corridor = corridor
        self._past = np.empty((0, 4), int)
        self._ended, self._open, self._numbers = [], {}, {}
        self._count = 0
        for change in changes:
            self.follow(change)

    def follow(self, change: Change) -> None:
        if change.kind == "raised":
            self._open[change.alarm], self._numbers[change.alarm] = {}, self._count
            self._count += 1
        stays, number = self._open[change.alarm], self._numbers[change.alarm]
        now = () if change.kind == "cleared" else change.stations
        for station in sorted(stays.keys() - now):
            self._ended.append([*stays.pop(station)[:-1], change.time])
        for station in now:
            if station not in stays:
                place = self._corridor.stations.index(station)
                stays[station] = [number, place, change.time, FOREVER]
        if not now:
            del self._open[change.alarm], self._numbers[change.alarm]

    def outcomes(
        self, crashes: Sequence[Crash], rules: LabelSettings, *, start: int = NEVER
    ) -> Outcomes:
        """Of the stays that lasted until `start`. `crashes` are in order of time."""
        lasting = np.array([*stays.values() for stays in self._open.values()], int).reshape(-1, 4)
        number, station, since, until = np.concatenate([self._since(start), lasting]).T
        alarms, alarm = np.unique(number, return_inverse=True)
        raised, cleared = np.full(len(alarms), FOREVER), np.full(len(alarms), NEVER)
        np.minimum.at(raised, alarm, since)
        np.maximum.at(cleared, alarm, until)

        times = np.array([crash.time for crash in crashes], int)
        spans = (since - rules.after * MINUTE, until + rules.before * MINUTE)
        stay, crash = ranges(*np.searchsorted(times, spans))
        places = np.array([crash.milepost for crash in crashes])[crash]
        near = np.abs(self._corridor.mileposts[station[stay]] - places).round(6) <= rules.radius
        caught = near & (since[stay] <= times[crash] - rules.guard * MINUTE)
        warned_at = np.full(len(times), FOREVER)
        np.minimum.at(warned_at, crash[caught], since[stay[caught]])
        followed, met = (np.bincount(alarm[stay[x]], None, len(alarms)) > 0 for x in (caught, near))
        return Outcomes(raised, cleared, followed, ~met, warned_at)

    def forget(self, before: int) -> None:
        """Drop the stays that ended before this."""
        self._past = self._since(before)

    def _since(self, start: int) -> Ints:
        if self._ended:
            self._past, self._ended = np.concatenate([self._past, self._ended]), []
        return self._past[bisect_left(self._past[:, -1], start) :]
