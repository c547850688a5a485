"""The rules by which a detector fails and recovers. Each reads only what came before."""

from collections.abc import Callable

import numpy as np

from feeds.arrays import MINUTE, Bools, Floats, Ints, steps_in
from feeds.durable import Durable
from feeds.health.readings import Oddities
from feeds.health.tallies import Tallies
from feeds.health.witnesses import QUEUE_SPEED, Witnesses
from feeds.records import SLOTS
from feeds.settings import HealthSettings
from feeds.stations import Corridor

# A detector's fault is its rule's place here. The first that fires is the one named.
RULES = ("", "stuck_on", "dead", "flat", "chattering", "intermittent")
FEWEST = 3  # odd readings that can fail a detector, however long its period


type Question = Callable[[Witnesses], Bools]
type Ask = Callable[[Bools, Question], Bools]


class Health(Durable):
    """One corridor's detectors. Arrays are by lane, time and station.

    Spans are counted in steps that hold a reading, so a gap neither fails nor clears anything.
    """

    _tallies: Tallies
    _last: Floats  # the newest step's measures

    def __init__(self, corridor: Corridor, periods: Ints, step: int, own: HealthSettings) -> None:
        self._corridor = corridor
        self._fewest = np.maximum(own.intermittent_minutes * MINUTE // periods, FEWEST)
        self._step = step
        self._own = own
        self._tallies = Tallies(len(corridor))
        self._last = np.full((3, SLOTS, len(corridor)), np.nan)

    def faults(self, lanes: slice, now: Floats, parts: Ints, odd: Oddities[Ints]) -> Ints:
        """From each step's measures, its number of records, and how many of those were odd."""
        own, faults = self._own, np.zeros(parts.shape, np.int8)
        if not own.enabled:
            return faults
        self._tallies.lanes = lanes
        before = np.concatenate([self._last[:, lanes, None], now[:, :, :-1]], axis=2)
        self._last.fill(np.nan)
        self._last[:, lanes] = now[:, :, -1]
        locked = now[1] >= own.stuck_occupancy

        def ask(cells: Bools, question: Question) -> Bools:
            """Those of the cells for which the witnesses say yes. Most steps need none."""
            if not cells.any():
                return cells
            rows, answers = cells.any(axis=(0, 2)), np.zeros_like(cells)
            around = Witnesses(self._corridor, now[:, :, rows], before[:, :, rows], locked[:, rows])
            answers[:, rows] = cells[:, rows] & question(around)
            return answers

        # In a queue a vehicle can rest on a loop for a whole period, and so not be counted.
        uncounted = odd.uncounted * ask(odd.uncounted > 0, lambda around: ~around.queue)
        verdicts = (
            self._stuck_on(now, before, locked, ask),
            self._dead(now, ask),
            self._flat(now, before, locked, ask),
            self._often("chatter", odd.chatter, parts, FEWEST, 0),
            self._often("uncounted", uncounted, parts, self._fewest, own.uncounted_share)
            | self._often("unseen", odd.unseen, parts, self._fewest, own.unseen_share),
        )
        for number, failed in reversed(list(enumerate(verdicts, 1))):
            if failed.any():
                np.copyto(faults, number, where=failed)
        return faults

    def _stuck_on(self, now: Floats, before: Floats, locked: Bools, ask: Ask) -> Bools:
        own, tally = self._own, self._tallies.tally
        if not (locked.any() or "stuck" in self._tallies):
            return locked
        over = self._over("stuck", locked, now[1] < own.stuck_occupancy, own.stuck_recovery)
        tally("stuck", locked, over)
        # A vehicle slows before it stops, and a fault gives no such warning.
        slowed = locked & ((now[2] < QUEUE_SPEED) | (before[2] < QUEUE_SPEED))
        abrupt = locked & (tally("stuck slowed", slowed, over) == 0)
        belied = tally("stuck belied", ask(abrupt, lambda around: around.free_passage), over)
        alone = tally("stuck alone", ask(locked, lambda around: ~around.standstill), over)
        failed = belied >= max(self._steps(own.stuck_minutes), 2)
        return failed | (alone >= self._steps(own.stuck_alone_minutes))

    def _dead(self, now: Floats, ask: Ask) -> Bools:
        alive = (now > 0).any(axis=0)
        empty = (now[:2] == 0).any(axis=0) & ~alive
        longest = self._steps(self._own.dead_minutes)
        return self._lasting(
            "dead", empty, alive, longest, lambda rows: ask(rows, lambda around: around.traffic)
        )

    def _flat(self, now: Floats, before: Floats, locked: Bools, ask: Ask) -> Bools:
        recounted, moved = (now[:2] > before[:2]) | (now[:2] < before[:2])
        excused = locked | (now[1] == 0)
        same, changed = (now[1] == before[1]) & ~excused, moved | excused
        longest = self._steps(self._own.flat_minutes)
        long = self._tallies.tally("flat", same, changed, least=longest) >= longest
        # At night a whole-number occupancy can stand still, but not the count along with it.
        frozen, thawed = same & ~recounted, changed | recounted
        return long | self._lasting(
            "frozen", frozen, thawed, longest, lambda rows: ask(rows, lambda around: around.change)
        )

    def _lasting(
        self, name: str, rows: Bools, reset: Bools, longest: int, belie: Callable[[Bools], Bools]
    ) -> Bools:
        """Where a run is very long, or has lasted a while and been belied for as long again."""
        half = max(self._steps(self._own.belied_minutes) // 2, FEWEST)
        length = self._tallies.tally(name, rows, reset, least=min(half, longest))
        belied = self._tallies.tally(f"{name} belied", belie(rows & (length > half)), reset)
        return (belied >= half) | (length >= longest)

    def _often(self, name: str, odd: Ints, parts: Ints, fewest: Ints | int, share: float) -> Bools:
        """Where odd readings have recurred, and made up a share of all since the first of them."""
        hit, tally = odd > 0, self._tallies.tally
        if not (hit.any() or name in self._tallies):
            return hit
        over = self._over(name, hit, (parts > 0) & ~hit, self._own.recovery)
        count = tally(name, odd, over)
        readings = tally(f"{name} readings", parts * (count > 0), over)
        tripped = hit & (count >= fewest) & (count >= share * readings)
        return tally(f"{name} tripped", tripped, over) > 0

    def _over(self, name: str, hit: Bools, clear: Bools, minutes: int) -> Bools:
        """Where a detector has been clear for so long since it was last hit."""
        suspect = hit.any(axis=1) | self._tallies.counting(name)
        others = ~suspect[:, None]
        length = self._tallies.tally(f"{name} clear", clear & ~others, hit | others)
        return np.broadcast_to(length, hit.shape) >= self._steps(minutes)

    def _steps(self, minutes: int) -> int:
        return steps_in(minutes, self._step)
