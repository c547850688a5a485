"""Before there is a trained model: warn of queue tails, and learn where crashes are reported."""

import numpy as np

from detector.labels import Labels
from detector.risk.base_rate import BaseRate, along_road
from detector.risk.hazard import HORIZON, PRIORS, Hazard
from feeds.arrays import DAY, FOREVER, NEVER, Bools, Floats, Ints, split_by
from feeds.durable import Durable
from feeds.stations import Corridor

FLOWING, QUEUED = 45, 30  # mph, at least and at most
SIGHT = 1.5  # miles ahead

# A guess for an urban freeway, which reports soon correct.
CRASHES_PER_MILE_DAY = 0.05
CORRIDOR_STRENGTH, PLACE_STRENGTH = 5, 2  # what that guess is worth, in crashes

HAZARD = Hazard(
    weights=dict(PRIORS["risk"]), rate=CRASHES_PER_MILE_DAY * HORIZON / DAY, base=BaseRate()
)
# Any real queue tail passes this at first. Where no crash ever follows, only the worst still do.
THRESHOLD = 1.5 * HAZARD.rate


def queue_tails(corridor: Corridor, speed: Floats) -> Bools:
    """Where flowing traffic has a queue ahead, by time and station."""
    here, there, miles = corridor.pairs(SIGHT)
    queue_ahead = np.zeros(speed.shape, bool)
    np.logical_or.at(queue_ahead.T, here[miles > 0], speed.T[there[miles > 0]] <= QUEUED)
    return queue_ahead & (speed >= FLOWING)


class LocalHistory(Durable):
    """Corrects one corridor's risk by its own reports, at each UTC midnight."""

    crashes_learned: int
    _expected: Floats
    _factors: Floats
    _since: int
    _day: int

    def __init__(self, labels: Labels, step: int) -> None:
        self.crashes_learned = 0
        self._corridor = corridor = labels.corridor
        self._labels = labels
        self._step = step
        self._expected = np.zeros(len(corridor))
        self._factors = np.ones(len(corridor))
        self._since, self._day = FOREVER, NEVER

    def correct(self, times: Ints, chances: Floats, *, paused: bool) -> Floats:
        """While `paused`, a quiet road is no evidence of a safe one."""
        rates = -np.log1p(-chances.astype(float))
        for day, rows in split_by(DAY, times):
            if not paused:
                if day > self._day:
                    self._learn(day)
                self._since = min(self._since, int(times[rows.start]))
                expected = np.nansum(chances[rows], axis=0, dtype=float)
                self._expected += expected
            rates[rows] *= self._factors
        return Hazard.chance(rates)

    def _learn(self, day: int) -> None:
        crashes = self._labels.crashes(self._since, day, known=day)
        stations = np.array([c.station for c in crashes if c.station is not None], int)
        seen: Floats = np.bincount(stations, minlength=len(self._corridor)).astype(float)
        expected = self._expected * self._step / HORIZON
        level = (seen.sum() + CORRIDOR_STRENGTH) / (expected.sum() + CORRIDOR_STRENGTH)
        seen, expected = (along_road(self._corridor, each) for each in (seen, level * expected))
        self._factors = level * (seen + PLACE_STRENGTH) / (expected + PLACE_STRENGTH)
        self._day, self.crashes_learned = day, max(self.crashes_learned, len(stations))
