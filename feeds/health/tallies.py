"""Running counts for each detector, which go on from one block to the next."""

import numpy as np

from feeds.arrays import Bools, Ints
from feeds.durable import Durable
from feeds.records import SLOTS


class Tallies(Durable):
    """Arrays are by lane, time and station. A detector with nothing to count costs little."""

    _counts: dict[str, Ints]  # by lane and station, for those that are not all 0

    def __init__(self, stations: int) -> None:
        self.lanes = slice(None)  # that the present block holds
        self._counts = {}
        self._shape = (SLOTS, stations)

    def __contains__(self, name: str) -> bool:
        return name in self._counts

    def counting(self, name: str) -> Bools:
        """By lane and station."""
        return np.asarray(self._counts.get(name, np.zeros(self._shape))[self.lanes] > 0)

    def tally(self, name: str, add: Bools | Ints, reset: Bools, *, least: int = 0) -> Ints:
        """The sum of `add` since each detector's last `reset`. One under `least` may read 0."""
        if name not in self and not add.any():
            return np.zeros((1, 1, 1), np.int32)
        counts = self._counts.pop(name, np.zeros(self._shape, np.int32))
        carried, totals = counts[self.lanes], np.zeros(add.shape, np.int32)
        if add.shape[1] == 1:
            totals[:, 0] = carried[...] = (carried + add[:, 0]) * ~reset[:, 0]
        else:
            active = add.any(axis=1) | (carried > 0)
            if 1 < least < add.shape[1] // 4:
                # Of a detector that is reset time and again, only the first and last runs matter.
                brief = active & ~_unbroken(~reset, least).any(axis=1)
                lane, station = np.nonzero(brief)
                head, tail = ((lane, rows, station) for rows in (slice(least), slice(-least, None)))
                totals[head] = _run(add[head], reset[head], carried[brief])
                carried[brief] = _run(add[tail], reset[tail], 0)[:, -1]
                active &= ~brief
            lane, station = np.nonzero(active)
            own = (lane, slice(None), station)
            totals[own] = found = _run(add[own], reset[own], carried[active])
            carried[active] = found[:, -1]
        if counts.any():
            self._counts[name] = counts
        return totals


def _run(add: Bools | Ints, reset: Bools, carried: Ints | int) -> Ints:
    """By detector and time."""
    total = add.astype(np.int32)
    total[:, 0] += carried
    np.cumsum(total, axis=1, out=total)
    total -= np.maximum.accumulate(total * reset, axis=1)
    return total


def _unbroken(holds: Bools, steps: int) -> Bools:
    """Where it holds for so many steps on end."""
    done = 1
    while done < steps:
        more = min(done, steps - done)
        holds, done = holds[:, more:] & holds[:, :-more], done + more
    return holds
