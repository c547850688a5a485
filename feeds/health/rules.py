"""The rules by which a detector fails and recovers. Each reads only what came before."""

from collections.abc import Callable

import numpy as np

from feeds.arrays import MINUTE, Bools, Floats, Ints, steps_in
from feeds.durable import Durable
from feeds.health.readings import Oddities
from feeds.health.witnesses import QUEUE_SPEED, Witnesses
from feeds.records import SLOTS
from feeds.settings import HealthSettings
from feeds.stations import Corridor

# A detector's fault is its rule's place here. The first that fires is the one named.
RULES = ("", "stuck_on", "dead", "flat", "chattering", "intermittent")
FEWEST = 3  # odd readings that can fail a detector, however long its period


class Health(Durable):
    """One corridor's detectors. Arrays are by time, station and lane.

    Spans are counted in steps that hold a reading, so a gap neither fails nor clears anything.
    """

    _counts: dict[str, Ints]  # each tally as the last block left it
    _last: Floats  # the newest step's measures

    def __init__(self, corridor: Corridor, periods: Ints, step: int, own: HealthSettings) -> None:
        self._corridor = corridor
        self._periods = periods[:, None]
        self._step = step
        self._own = own
        self._counts = {}
        self._last = np.full((3, len(corridor), SLOTS), np.nan)

    def faults(self, values: Floats, parts: Ints, odd: Oddities[Ints]) -> Ints:
        """From each step's measures, its number of records, and how many of those were odd."""
        faults = np.zeros(parts.shape, np.int8)
        if not self._own.enabled:
            return faults
        locked = values[1] >= self._own.stuck_occupancy
        witnesses = Witnesses(self._corridor, values, locked)
        lanes = parts.shape[-1]
        before = np.concatenate([self._last[:, None, :, :lanes], values[:, :-1]], axis=1)
        self._last[..., :lanes], self._last[..., lanes:] = values[:, -1], np.nan
        verdicts = (
            self._stuck_on(values, before, locked, witnesses),
            self._dead(values, witnesses),
            self._flat(values, before, locked, witnesses),
            self._often("chatter", odd.chatter, parts, FEWEST, 0),
            self._intermittent(odd, parts, witnesses),
        )
        for number, failed in reversed(list(enumerate(verdicts, 1))):
            np.putmask(faults, failed, number)
        return faults

    def _stuck_on(self, now: Floats, before: Floats, locked: Bools, witnesses: Witnesses) -> Bools:
        own = self._own
        if self._quiet("stuck", locked):
            return locked
        free = now[1] < own.stuck_occupancy
        over = self._tally("stuck clear", free, locked) >= self._steps(own.stuck_recovery)
        self._tally("stuck", locked, over)
        # A vehicle slows before it stops, and a fault gives no such warning.
        slowed = locked & (np.fmin(now[2], before[2]) < QUEUE_SPEED)
        abrupt = locked & (self._tally("stuck slowed", slowed, over) == 0)
        belied = self._tally("stuck belied", abrupt & witnesses.free_passage, over)
        alone = self._tally("stuck alone", locked & ~witnesses.standstill, over)
        failed = belied >= max(self._steps(own.stuck_minutes), 2)
        return self._rest("stuck", failed | (alone >= self._steps(own.stuck_alone_minutes)))

    def _dead(self, values: Floats, witnesses: Witnesses) -> Bools:
        own, alive = self._own, (values > 0).any(axis=0)
        empty = (values[:2] == 0).any(axis=0) & ~alive
        length = self._tally("dead", empty, alive)
        belied = self._belied("dead", length, empty, alive, lambda: witnesses.traffic)
        return belied | (length >= self._steps(own.dead_minutes))

    def _flat(self, now: Floats, before: Floats, locked: Bools, witnesses: Witnesses) -> Bools:
        recounted, moved = np.abs(now[:2] - before[:2]) > 0
        excused = locked | (now[1] == 0)
        same, changed = (now[1] == before[1]) & ~excused, moved | excused
        long = self._tally("flat", same, changed) >= self._steps(self._own.flat_minutes)
        # At night a whole-number occupancy can stand still, but not the count along with it.
        frozen, thawed = same & ~recounted, changed | recounted
        length = self._tally("frozen", frozen, thawed)
        belied = self._belied("frozen", length, frozen, thawed, lambda: witnesses.others(moved))
        return long | belied

    def _intermittent(self, odd: Oddities[Ints], parts: Ints, witnesses: Witnesses) -> Bools:
        own = self._own
        fewest = np.maximum(own.intermittent_minutes * MINUTE // self._periods, FEWEST)
        # In a queue a vehicle can rest on a loop for a whole period, and so not be counted.
        uncounted = odd.uncounted * ~witnesses.queue if odd.uncounted.any() else odd.uncounted
        return self._often("uncounted", uncounted, parts, fewest, own.uncounted_share) | (
            self._often("unseen", odd.unseen, parts, fewest, own.unseen_share)
        )

    def _often(self, name: str, odd: Ints, parts: Ints, fewest: Ints | int, share: float) -> Bools:
        """Where odd readings have recurred, and made up a share of all since the first of them."""
        hit = odd > 0
        if self._quiet(name, hit):
            return hit
        clear = self._tally(f"{name} clear", (parts > 0) & ~hit, hit)
        over = clear >= self._steps(self._own.recovery)
        count = self._tally(name, odd, over)
        readings = self._tally(f"{name} readings", parts * (count > 0), over)
        tripped = hit & (count >= fewest) & (count >= share * readings)
        return self._rest(name, self._tally(f"{name} tripped", tripped, over) > 0)

    def _belied(
        self, name: str, length: Ints, rows: Bools, reset: Bools, witness: Callable[[], Bools]
    ) -> Bools:
        """Where a run has lasted a while, and then been contradicted for as long again."""
        half = max(self._steps(self._own.belied_minutes) // 2, FEWEST)
        doubted = rows & (length > half)
        doubted = doubted & witness() if doubted.any() else doubted
        return np.asarray(self._tally(f"{name} belied", doubted, reset) >= half)

    def _tally(self, name: str, add: Bools | Ints, reset: Bools) -> Ints:
        """The sum of `add` since each detector's last `reset`."""
        stations, lanes = add.shape[1:]
        if name not in self._counts:
            self._counts[name] = np.zeros((stations, SLOTS), np.int32)
        carried = self._counts[name][:, :lanes]
        if not (carried.any() or add.any()):
            return np.broadcast_to(np.int32(0), add.shape)
        total = add.astype(np.int32)
        total[0] += carried
        np.cumsum(total, axis=0, out=total)
        total -= np.maximum.accumulate(total * reset)
        carried[...] = total[-1]
        return total

    def _quiet(self, name: str, hit: Bools) -> bool:
        """Whether a rule has nothing new to look at, and nothing under way."""
        return not hit.any() and name not in self._counts

    def _rest(self, name: str, failed: Bools) -> Bools:
        """Forget a rule's tallies once no detector is under suspicion."""
        if not self._counts[name].any():
            for each in [each for each in self._counts if each.split()[0] == name]:
                del self._counts[each]
        return failed

    def _steps(self, minutes: int) -> int:
        return steps_in(minutes, self._step)
