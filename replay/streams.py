"""One model's scores on one corridor, and the alarms that they raise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detector.alarms import Alarms, Change
from detector.labels import guard_rows
from detector.model import Thresholds
from detector.settings import AlarmRules, LabelSettings
from feeds.arrays import DAY, Bools, Floats, Ints
from feeds.stations import Corridor

# A station watches halfway to its neighbours, but no more than this many miles each way.
WATCH = 1.0


@dataclass(frozen=True, eq=False)
class Stream:
    corridor: Corridor
    step: int
    times: Ints
    scores: Floats  # [time, station]
    gate: Bools | None = None  # where a score may alarm

    @cached_property
    def scored(self) -> Bools:
        return np.asarray(self.scores == self.scores)

    @property
    def mile_days(self) -> float:
        """How much road was watched, for how long. Only a scored station watches."""
        gaps = np.minimum(np.abs(np.diff(self.corridor.mileposts)) / 2, WATCH)
        # Each end watches as far outwards as inwards.
        sides = np.pad(gaps, 1, "edge") if len(gaps) else np.full(2, WATCH / 2)
        return float(self.scored.sum(axis=0) @ (sides[:-1] + sides[1:])) * self.step / DAY

    def guard_rows(self, reported: Ints, stations: Ints, rules: LabelSettings) -> Ints:
        return guard_rows(self.times, self.scored, reported, stations, rules)

    def alarms(self, thresholds: Thresholds, rules: AlarmRules) -> list[Change]:
        alarms = Alarms("", self.corridor, thresholds, rules, self.step)
        return alarms.update(self.times, self.scores, self.gate)
