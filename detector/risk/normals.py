"""What is normal at each station: its free speed, and its conditions at each hour of the week."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from detector.classifiers.base import Array
from detector.risk.conditions import CONDITIONS
from feeds.arrays import DAY, HOUR, Floats, Ints, runs
from feeds.durable import Durable
from feeds.settings import Section
from feeds.stamps import wall_clock

SLOTS = 48  # the hours of a weekday, then those of a weekend day
FREE_SPEED = 68.0  # mph, until a station shows its own
FREE_QUANTILE = 0.7
FASTEST = 130  # mph
SPEED_HOURS = 2  # of speeds, before they are believed
PRIOR_HOURS = 0.5  # of data, that the normal of all stations is worth at any one
_SHAPE = (2, len(CONDITIONS), SLOTS)
_GRAIN = 256  # sums of multiples of one part in this are exact, whatever their order


def slots(times: Ints, zone: str) -> Ints:
    """The slot of the step that ends at each time."""
    days, seconds = np.divmod(wall_clock(times - 1, zone), DAY)
    # 1970 began on a Thursday.
    return np.asarray(seconds // HOUR + 24 * ((days + 3) % 7 >= 5))


class Normals(Section):
    """As trained. A station that is not listed learns its own as it goes."""

    stations: list[str]
    free_speeds: Array  # [station]
    overall: Array  # [moment, condition, slot], where the moments are the mean and mean square
    # The same by station. None where they are all `overall`, as cases say nothing of place.
    profiles: Array | None = None

    @classmethod
    def blank(cls) -> Self:
        return cls(stations=[], free_speeds=np.zeros(0), overall=np.zeros(_SHAPE))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {station: number for number, station in enumerate(self.stations)}

    def numbers(self, stations: Sequence[str]) -> Ints:
        """Each station's place in the arrays, or -1."""
        return np.array([self._numbers.get(station, -1) for station in stations])

    @model_validator(mode="after")
    def _whole(self) -> Self:
        shape = (*_SHAPE, len(self.stations))
        sound = self.free_speeds.shape == shape[-1:] and self.overall.shape == _SHAPE
        if not (sound and (self.profiles is None or self.profiles.shape == shape)):
            raise ValueError("its arrays do not fit its stations")
        if (self.free_speeds <= 0).any():
            raise ValueError("a free speed is not above 0")
        return self


class Experience(Durable):
    """All the traffic seen at some stations, from which their normals follow."""

    _speeds: Ints
    sums: Floats
    counts: Floats

    def __init__(self, stations: int, step: int) -> None:
        self._per_hour = HOUR / step
        self._speeds = np.zeros((stations, FASTEST), int)  # a histogram
        self.sums = np.zeros((*_SHAPE, stations))
        self.counts = np.zeros_like(self.sums[0])

    def add_speeds(self, speeds: Floats) -> None:
        row, station = np.nonzero(speeds == speeds)
        mph = np.minimum(speeds[row, station], FASTEST - 1).astype(int)
        np.add.at(self._speeds, (station, mph), 1)

    def add_conditions(self, slots: Ints, conditions: Floats) -> None:
        known = conditions == conditions
        grains = np.rint(np.where(known, conditions, 0) * _GRAIN).astype(float) / _GRAIN
        for rows in runs(slots):
            own, slot = grains[:, rows], slots[rows.start]
            self.sums[0, :, slot] += own.sum(axis=1)
            self.sums[1, :, slot] += np.einsum("cts,cts->cs", own, own)
            self.counts[:, slot] += known[:, rows].sum(axis=1)

    def free_speeds(self) -> Floats:
        below = np.cumsum(self._speeds, axis=1)
        wanted = FREE_QUANTILE * below[:, -1]
        mph, station = (below < wanted[:, None]).sum(axis=1), np.arange(len(below))
        surplus, alike = below[station, mph] - wanted, self._speeds[station, mph]
        over = surplus / np.maximum(alike, 1)
        believed = below[:, -1] >= SPEED_HOURS * self._per_hour
        return np.asarray(np.where(believed, mph + 1 - over, FREE_SPEED))

    def profiles(self, overall: Floats) -> Floats:
        weight = PRIOR_HOURS * self._per_hour
        return (self.sums + weight * overall[..., None]) / (self.counts + weight)
