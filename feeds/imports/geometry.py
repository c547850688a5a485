"""Distances along a road, from latitudes and longitudes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from feeds.arrays import Floats
from feeds.imports.inventory import Point
from feeds.stations import sign

MILES_PER_DEGREE = 69.09
OVERRUN = 1.0  # miles for which a line is taken to run on straight past each end

_HEADINGS = frozendict(N=(1, 0), E=(0, 1), S=(-1, 0), W=(0, -1))


@dataclass(frozen=True, eq=False)
class Line:
    points: Floats  # in the direction of travel
    mileposts: Floats

    @classmethod
    def measured(cls, points: list[Point], direction: str) -> Self:
        """With mileposts of its own, from 0 at the end where they are lowest."""
        array = np.array(points)
        along = np.append(0, np.cumsum(np.hypot(*offsets(array[:-1], array[1:]).T)))
        return cls(array, along if sign(direction) > 0 else along[-1] - along)

    def locate(self, point: Point) -> tuple[float, float]:
        """The milepost nearest to a point, and how many miles away that is."""
        corners = offsets(np.array(point), self.points)
        sides = np.diff(corners, axis=0)
        lengths = np.hypot(*sides.T)
        if not (real := np.flatnonzero(lengths > 0)).size:
            return float(self.mileposts[0]), float(np.hypot(*corners[0]))
        starts, sides, lengths = corners[real], sides[real], lengths[real]
        share = -(starts * sides).sum(axis=1) / lengths**2
        within = np.clip(share, 0, 1)
        side = np.hypot(*(starts + within[:, None] * sides).T).argmin()
        past = OVERRUN / lengths[side]
        at = np.clip(share[side], -past * (side == 0), 1 + past * (side == len(real) - 1))
        first, last = self.mileposts[real[side] : real[side] + 2]
        away = np.hypot(*(starts[side] + at * sides[side]))
        return round(float(first + at * (last - first)), 3), float(away)


def offsets(origin: Floats, points: Floats) -> Floats:
    """Miles north and east. The earth is flat enough over the length of a corridor."""
    difference = (points - origin) * MILES_PER_DEGREE
    difference[..., 1] *= np.cos(np.radians(points[..., 0] + origin[..., 0]) / 2)
    return difference


def heading(first: Floats, last: Floats, direction: str) -> float:
    """1 if the way between two points is due that direction, -1 if opposite, 0 if it has none."""
    way = offsets(first, last)
    return float(way @ _HEADINGS.get(direction, (0, 0)) / max(np.hypot(*way), 1e-9))


def in_travel_order(points: list[Point], direction: str) -> list[Point]:
    """Points on one road, joined from one end, each to the nearest that is left."""
    array = np.array(sorted(set(points)))

    def miles(start: int) -> Floats:
        return np.asarray(np.hypot(*offsets(array[start], array).T))

    order = [int(miles(int(miles(0).argmax())).argmax())]
    taken = np.zeros(len(array))
    while len(order) < len(array):
        taken[order[-1]] = np.inf
        order.append(int((miles(order[-1]) + taken).argmin()))
    if heading(array[order[0]], array[order[-1]], direction) < 0:
        order.reverse()
    return [(latitude, longitude) for latitude, longitude in array[order].tolist()]
