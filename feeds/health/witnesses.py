"""What the detectors around say of one that shows a standstill, an empty road or no change."""

from functools import cached_property

import numpy as np

from feeds.arrays import Bools, Floats
from feeds.stations import Corridor

REACH = 2.0  # miles within which another station is a witness
QUEUE_SPEED, FREE_SPEED = 30, 45  # mph
QUEUE_OCCUPANCY, FREE_OCCUPANCY = 30, 20  # percent
BUSY = 8  # vehicles a minute, beside which an open lane does not stay empty
UP, DOWN = -1, 1


class Witnesses:
    """Arrays are by lane, time and station. Those that hold for a whole station have one lane."""

    def __init__(self, corridor: Corridor, values: Floats, before: Floats, locked: Bools) -> None:
        self._mileposts = corridor.mileposts
        self._flow, self._occupancy, self._speed = values
        self._locked = locked
        self._earlier_occupancy = before[1]

    @cached_property
    def queue(self) -> Bools:
        """Where traffic is queued at the station, or queued or standing at one nearby."""
        return self._queued | self._nearby(self._queued | self._standing)

    @cached_property
    def standstill(self) -> Bools:
        """Where a lane may well stand for long: in a queue with little passing, or at its head."""
        closed = self._standing & self._at(DOWN, _any(self._flow == 0) & (self._most == 0))
        return np.asarray((self.queue | closed) & (self._most < BUSY) & ~self._through)

    @cached_property
    def free_passage(self) -> Bools:
        """Where traffic passes at speed: in all the other lanes, else before and beyond."""
        hindered = (self._occupancy > FREE_OCCUPANCY) | (self._speed < FREE_SPEED)
        beside = _any(self._moving) & ~_any(hindered & ~self._locked)
        return (beside | self._through) & ~self.queue & ~self._nearby(_any(self._locked))

    @cached_property
    def traffic(self) -> Bools:
        """Where a lane should not be empty."""
        # One that is also empty next door is closed, and one at the head of a queue is blocked.
        empty = self._flow == 0
        closed = self._at(UP, empty) | self._at(DOWN, empty)
        blocked = (self._queued | self._at(UP, self._queued)) & ~self._at(DOWN, self._queued)
        around = np.minimum(self._at(UP, self._most), self._at(DOWN, self._most))
        busy = np.where(self._most > 0, self._most, around) >= BUSY
        return np.asarray(busy & ~closed & ~blocked)

    @cached_property
    def change(self) -> Bools:
        """Where occupancy has changed at some detector, at the station or nearby."""
        moved = _any(np.abs(self._occupancy - self._earlier_occupancy) > 0)
        return moved | self._nearby(moved)

    @cached_property
    def _standing(self) -> Bools:
        return _any(self._locked) & ~_any(self._moving)

    @cached_property
    def _through(self) -> Bools:
        """Where a station stands, and yet traffic flows at the first on each side that does not.

        Behind a blocked road the next station is empty, or has only a ramp's traffic.
        """
        free = self._most * ~self._queued

        def first(side: int) -> Floats:
            flow = self._at(3 * side, free)
            for offset in (2 * side, side):
                flow = np.where(self._at(offset, self._standing), flow, self._at(offset, free))
            return flow

        before, beyond = first(UP), first(DOWN)
        return np.asarray(self._standing & (before > 0) & (2 * beyond >= before))

    @cached_property
    def _queued(self) -> Bools:
        slow = (self._occupancy >= QUEUE_OCCUPANCY) | (self._speed < QUEUE_SPEED)
        return _any(slow & ~self._locked)

    @cached_property
    def _moving(self) -> Bools:
        return np.asarray(((self._flow > 0) | (self._speed > 0)) & ~self._locked)

    @cached_property
    def _most(self) -> Floats:
        """The flow in the busiest lane."""
        flow = np.where(self._locked, 0, self._flow)
        return np.asarray(np.fmax.reduce(flow, axis=0, keepdims=True, initial=0))

    def _nearby(self, rows: Bools) -> Bools:
        """Two stations each way, as the nearest may be silent."""
        return np.asarray(np.any([self._at(offset, rows) for offset in (-2, -1, 1, 2)], axis=0))

    def _at[T: (Bools, Floats)](self, offset: int, values: T) -> T:
        """The values of the station so many downstream, or zero if that is out of reach."""
        here = np.arange(len(self._mileposts))
        there = np.clip(here + offset, 0, len(here) - 1)
        near = (there == here + offset) & (abs(self._mileposts[there] - self._mileposts) <= REACH)
        return values[..., there] * near


def _any(rows: Bools) -> Bools:
    return np.asarray(rows.any(axis=0, keepdims=True))
