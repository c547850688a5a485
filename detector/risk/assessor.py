"""One corridor's traffic, set against what is normal there."""

from dataclasses import dataclass

import numpy as np

from detector.risk.conditions import CONDITIONS, Neighbours, Readings
from detector.risk.hazard import Weights, multiplier
from detector.risk.normals import FREE_SPEED, Experience, Normals, slots
from detector.windows import Frame
from feeds.arrays import DAY, NEVER, Bools, Floats, Ints, split_by
from feeds.durable import Durable, Saved
from feeds.stations import Corridor

# Standard deviations above normal, within which a condition is usual for its place and hour.
USUAL = 1.5
# How far above normal the change in speeds must be, for a queue to look like a crash's.
SUDDEN = 1.0


@dataclass(frozen=True, eq=False)
class Assessment:
    """By time and station, with conditions first."""

    slots: Ints
    readings: Readings
    free_speed: Floats
    conditions: Floats  # one that cannot be known is taken to be normal
    excess: Floats  # over normal
    high: Floats  # the top of the usual range
    watched: Bools
    sudden: Bools  # or, for want of speeds, not known to be gradual

    def multiplier(self, weights: Weights) -> Floats:
        return np.where(self.watched, multiplier(weights, self.conditions), np.nan)

    def multiple(self, weights: Weights) -> Floats:
        """How many times riskier than normal traffic at that place and hour."""
        return np.where(self.watched, multiplier(weights, self.excess), np.nan).astype(np.float32)

    def unusual(self, weights: Weights) -> Bools:
        """A queue that forms every day is far above its hour's normal, and yet no news."""
        return np.asarray(multiplier(weights, self.conditions - self.high) > 1)


class Assessor(Durable):
    """Stations that are new to the model learn their normals, at each UTC midnight."""

    _experience: Experience
    _learned: tuple[Floats, Floats]  # the new stations' free speeds and profiles
    _day: int

    def __init__(self, corridor: Corridor, normals: Normals, step: int, zone: str) -> None:
        self._neighbours = Neighbours(corridor)
        self._overall = normals.overall
        self._zone = zone
        numbers = normals.numbers(corridor.stations)
        self._new, known = numbers < 0, numbers[numbers >= 0]
        self._free_speeds = np.full(len(corridor), FREE_SPEED)
        self._free_speeds[~self._new] = normals.free_speeds[known]
        profiles = np.repeat(normals.overall[..., None], len(corridor), -1)
        if normals.profiles is not None:
            profiles[..., ~self._new] = normals.profiles[..., known]
        self._normal, self._high = _usual(profiles)
        self._adopt(self._free_speeds[self._new], profiles[..., self._new])
        self._experience = Experience(int(self._new.sum()), step)
        self._day = NEVER

    def load(self, saved: Saved) -> None:
        super().load(saved)
        self._adopt(*self._learned)

    def assess(self, frame: Frame) -> Assessment:
        readings, slot = Readings.of(frame), slots(frame.times, self._zone)
        spans = split_by(DAY, frame.times) if self._new.any() else [(NEVER, slice(None))]
        parts = [self._assess(day, readings[rows], slot[rows]) for day, rows in spans]
        free_speed, conditions, normal, high = (
            np.concatenate(each, axis=-2) for each in zip(*parts, strict=True)
        )
        change = CONDITIONS.index("change")
        sudden = ~(conditions[change] - normal[change] < SUDDEN)
        conditions = np.where(conditions == conditions, conditions, normal)
        excess, watched = conditions - normal, self._neighbours.watched(readings)
        return Assessment(slot, readings, free_speed, conditions, excess, high, watched, sudden)

    def _assess(self, day: int, readings: Readings, slot: Ints) -> tuple[Floats, ...]:
        new, experience = self._new, self._experience
        if day > self._day:
            self._day = day
            self._adopt(experience.free_speeds(), experience.profiles(self._overall))
        conditions = self._neighbours.conditions(readings, self._free_speeds)
        if new.any():
            experience.add_speeds(readings.speed[:, new])
            experience.add_conditions(slot, conditions[..., new])
        free_speed = np.tile(self._free_speeds, (len(slot), 1))
        return free_speed, conditions, self._normal[:, slot], self._high[:, slot]

    def _adopt(self, free_speeds: Floats, profiles: Floats) -> None:
        self._learned = free_speeds, profiles
        self._free_speeds[self._new] = free_speeds
        self._normal[..., self._new], self._high[..., self._new] = _usual(profiles)


def _usual(profiles: Floats) -> tuple[Floats, Floats]:
    """The mean, and the top of the usual range."""
    mean, square = profiles
    high = mean + USUAL * np.sqrt(np.maximum(square - mean**2, 0))
    return mean.astype(np.float32), high.astype(np.float32)
