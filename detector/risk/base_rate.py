"""The base rate: how much likelier a crash is at one place and hour than at another.

A few hundred crashes cannot fill a table of stations by hours. So each factor is the crashes seen
over those expected, pooled with its neighbours' and drawn towards 1 by a gamma prior.
"""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from detector.risk.normals import SLOTS
from feeds.arrays import Floats, Ints
from feeds.settings import Section
from feeds.stations import Corridor

POOLED_MILES = 0.2  # in which a neighbour's weight falls by e
POOLED_HOURS = 1.5  # one standard deviation
OTHER_DAYS = 0.5  # the weight of weekends for weekdays, and the reverse
# Added to each station's length of road: reports gather at interchanges, where stations are close.
JUNCTION_MILES = 0.3
# What the prior may be worth, in crashes.
PLACE_STRENGTHS = (1, 2, 4, 8, 16)
HOUR_STRENGTHS = (2, 4, 8, 16, 32)

type Factor = Annotated[float, Field(gt=0)]


def road_miles(corridor: Corridor) -> Floats:
    """The road whose crashes fall to each station: up to the next one, within a mile each way."""
    gaps = np.abs(np.diff(corridor.mileposts))
    ahead, behind = np.append(np.minimum(gaps, 1), 1), np.append(1, np.clip(gaps - 1, 0, 1))
    return np.asarray(ahead + behind + JUNCTION_MILES)


def along_road(corridor: Corridor, values: Floats) -> Floats:
    """Each station's value, with its neighbours' added by their weight."""
    here, there, miles = corridor.pairs(5 * POOLED_MILES)
    return np.bincount(here, values[there] * np.exp(-np.abs(miles) / POOLED_MILES))


def factors(
    seen: Floats, pooled_seen: Floats, pooled_expected: Floats, strengths: Sequence[float]
) -> Floats:
    """With the strength of prior under which each crash is best foretold by all the others."""

    def posterior(strength: float, left_out: int = 0) -> Floats:
        return (np.maximum(pooled_seen - left_out, 0) + strength) / (pooled_expected + strength)

    return posterior(max(strengths, key=lambda each: seen @ np.log(posterior(each, 1))))


class BaseRate(Section):
    hours: list[Factor] = Field(default=[1.0] * SLOTS, min_length=SLOTS, max_length=SLOTS)
    places: dict[str, Factor] = Field(default={})  # 1 at a station that is not listed

    @classmethod
    def fit(cls, corridors: Sequence[Corridor], seen: Floats, expected: Floats) -> Self:
        """From crashes by slot and station. Only the proportions of `expected` matter."""
        expected = expected * seen.sum() / expected.sum()
        hour, weekend = np.arange(SLOTS) % 24, np.arange(SLOTS) // 24
        apart = (hour[:, None] - hour + 12) % 24 - 12
        pool = np.exp(-((apart / POOLED_HOURS) ** 2) / 2)
        pool[weekend[:, None] != weekend] *= OTHER_DAYS
        by_hour = seen.sum(axis=1)
        hours = factors(by_hour, pool @ by_hour, pool @ expected.sum(axis=1), HOUR_STRENGTHS)

        def pooled(values: Floats) -> Floats:
            parts = np.split(values, np.cumsum(list(map(len, corridors)))[:-1])
            return np.concatenate(list(map(along_road, corridors, parts, strict=True)))

        by_place = seen.sum(axis=0)
        places = factors(by_place, pooled(by_place), pooled(hours @ expected), PLACE_STRENGTHS)
        names = [*corridor.stations for corridor in corridors]
        return cls(hours=hours.tolist(), places=dict(zip(names, places.tolist(), strict=True)))

    def table(self, corridor: Corridor) -> Floats:
        """By slot and station."""
        places = [self.places.get(station, 1) for station in corridor.stations]
        return np.outer(self.hours, places * road_miles(corridor))

    def at(self, corridor: Corridor, slots: Ints) -> Floats:
        return self.table(corridor)[slots]
