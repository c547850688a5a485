"""A speed for detectors that only count vehicles and time how long they cover the loop."""

from collections.abc import Callable

import numpy as np

from feeds.arrays import Bools, Floats, Ints, ratio
from feeds.durable import Durable
from feeds.records import SLOTS
from feeds.settings import FeedSettings
from feeds.stations import Corridor

MPH = 60 / 5280  # in a foot a minute
LEAST_OCCUPANCY = 0.5  # percent, under which rounding would decide the speed
PROOF = 10  # steps with vehicles and a speed such as 0 or -1, which show that to be a placeholder


class SingleLoops(Durable):
    """A detector is taken for a single loop until it first measures a speed."""

    _timed: Bools  # by station and lane
    _untimed: Ints  # steps that it could have been estimated for

    def __init__(self, corridor: Corridor, feed: FeedSettings) -> None:
        self._timed = np.zeros((len(corridor), SLOTS), bool)
        self._untimed = np.zeros((len(corridor), SLOTS), int)
        self._most = feed.max_speed
        feet = np.where(corridor.field_lengths > 0, corridor.field_lengths, feed.field_length)
        self._feet = np.repeat(feet[:, None] * bool(feed.field_length), SLOTS, axis=1)
        # A whole station's count says nothing until it is known how many lanes share it.
        self._feet[:, 0] = np.where(corridor.lanes > 0, ratio(self._feet[:, 0], corridor.lanes), 0)

    def speeds(self, values: Floats, blank: Callable[[], Bools]) -> Floats | None:
        """From measures by time, station and lane: the estimates, with NaN elsewhere, if any.

        `blank` gives where no speed was written, not even an impossible one.
        """
        flow, occupancy, speed = values
        feet, timed = self._feet[:, : speed.shape[-1]], self._timed[:, : speed.shape[-1]]
        loops = (flow > 0) & (occupancy >= LEAST_OCCUPANCY) & (~timed & (feet > 0))
        measured = speed == speed
        timed |= measured.any(axis=0)
        if not loops.any():
            return None
        estimate = ratio(flow * feet * MPH, occupancy / 100)
        loops &= ~np.logical_or.accumulate(measured)
        untimed = self._untimed[:, : speed.shape[-1]]
        untimed[...] = (steps := untimed + np.cumsum(loops, axis=0))[-1]
        loops &= (blank() | (steps > PROOF)) & (estimate <= self._most)
        return np.where(loops, estimate, np.nan) if loops.any() else None
