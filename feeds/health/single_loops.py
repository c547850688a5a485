"""A speed for detectors that only count vehicles and time how long they cover the loop."""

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

    _timed: Bools  # by lane and station
    _untimed: Ints  # steps that it could have been estimated for

    def __init__(self, corridor: Corridor, feed: FeedSettings) -> None:
        self._timed = np.zeros((SLOTS, len(corridor)), bool)
        self._untimed = np.zeros((SLOTS, len(corridor)), np.int8)
        self._most = feed.max_speed
        feet = np.where(corridor.field_lengths > 0, corridor.field_lengths, feed.field_length)
        self._feet = np.tile(feet * bool(feed.field_length), (SLOTS, 1))
        # A whole station's count says nothing until it is known how many lanes share it.
        self._feet[0] = np.where(corridor.lanes > 0, ratio(self._feet[0], corridor.lanes), 0)

    def speeds(self, lanes: slice, values: Floats, blank: Bools) -> Floats | None:
        """From measures by lane, time and station: the estimates, with NaN elsewhere, if any.

        `blank` marks each step's records that had no speed, not even an impossible one.
        """
        feet, timed, untimed = self._feet[lanes], self._timed[lanes], self._untimed[lanes]
        if not (candidates := ~timed & (feet > 0)).any():
            return None
        flow, occupancy, speed = values
        loops = (flow > 0) & (occupancy >= LEAST_OCCUPANCY) & candidates[:, None]
        measured = speed == speed
        timed |= measured.any(axis=1)
        if not loops.any():
            return None
        estimate = ratio(flow * (feet[:, None] * MPH), occupancy / 100)
        loops &= ~np.logical_or.accumulate(measured, axis=1)
        steps = untimed[:, None] + np.cumsum(loops, axis=1)
        untimed[...] = np.minimum(steps[:, -1], PROOF)
        loops &= (blank.any(axis=0) | (steps > PROOF)) & (estimate <= self._most)
        return np.where(loops, estimate, np.nan) if loops.any() else None
