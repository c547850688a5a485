"""When a corridor's steps close, judged by the data's own time."""

from dataclasses import replace

import numpy as np

from feeds.arrays import NEVER, Ints
from feeds.durable import Durable, Saved
from feeds.grid import Site
from feeds.period import JITTER
from feeds.records import SLOTS, Records

PATIENCE = 10  # steps, or rounds of reports, for which a silent detector is still waited for
LONE_PATIENCE = 60  # rounds before one station alone is believed over all the others


class Gate(Durable):
    """Holds a corridor's records until their step closes, and lets whole steps through."""

    closed: int  # the end of the newest closed step
    _first: int
    _held: list[Records]
    _newest: Ints
    _rounds: Ints
    _last_step: Ints

    def __init__(self, site: Site) -> None:
        corridor = site.corridor
        self.closed = NEVER
        self._first = corridor.first
        self._ends = site.ends
        self._own_periods = site.periods[corridor.span]
        self._step = site.step
        self._grace = site.feed.grace
        self._held = []
        self._newest = np.full(len(corridor), NEVER)
        # Silence is counted in rounds of reports, which a wrong clock cannot hurry.
        self._rounds = np.zeros(len(corridor), int)
        self._last_step = np.full(len(corridor) * SLOTS, NEVER)

    def load(self, saved: Saved) -> None:
        """Stations added to other corridors since may have renumbered these."""
        first = self._first
        super().load(saved)
        shift, self._first = first - self._first, first
        self._held = [replace(held, station=held.station + shift) for held in self._held]

    def close_until(self, time: int) -> Records | None:
        """Go on from where another gate had reached."""
        time = time // self._step * self._step
        parts = self._release(time)
        self.closed = max(self.closed, time)
        return parts[0] if parts else None

    def admit(self, records: Records) -> tuple[Records | None, int]:
        """Take new rows. Gives the rows of the steps that they close, and how many came late."""
        on_time = self._ends(records) > self.closed
        late = len(records) - int(on_time.sum())
        self._hear(records)
        if late < len(records):
            self._held.append(records[on_time] if late else records)
        passed = (self._watermark() - self._grace - 1) // self._step * self._step
        parts = self._release(passed)
        while self._next_is_complete():
            parts += self._release(self.closed + self._step)
        return (Records.join(parts) if parts else None), late

    def flush(self, *, everything: bool) -> Records | None:
        """Close the steps that hold rows: all at the end of the input, else the plausible ones."""
        heard = self._newest[self._newest > NEVER]
        if not self._held:
            return None
        ends = self._ends(Records.join(self._held))
        if not everything:
            # Rows far ahead of the other stations are a wrong clock's, and must move nothing.
            voters = heard if len(heard) > 1 else self._newest
            usual = max(_lower_median(voters), self._watermark(), self.closed)
            ends = ends[ends <= usual + self._step + self._grace]
        return self._release(int(ends.max()))[0] if len(ends) else None

    def _hear(self, records: Records) -> None:
        heard = np.full(len(self._newest), NEVER)
        np.maximum.at(heard, records.station - self._first, records.time)
        spoke = heard > NEVER
        heard += self._own_periods - JITTER
        advanced = spoke & (heard > np.maximum(self._newest, self.closed))
        self._rounds[spoke] = np.maximum(self._rounds + advanced, self._rounds.max())[spoke]
        self._newest[spoke] = np.maximum(self._newest, heard)[spoke]

    def _watermark(self) -> int:
        """The time that at least half of the live stations have reached."""
        silent_for = self._rounds.max() - self._rounds
        live = silent_for <= PATIENCE
        if live.sum() < 2:
            live = silent_for <= LONE_PATIENCE
        return _lower_median(self._newest[live])

    def _next_is_complete(self) -> bool:
        """Whether every live detector has given every part of the oldest open step."""
        # Until a step has closed by the watermark, nobody knows which detectors to wait for.
        if not self._held or self.closed == NEVER:
            return False
        expected = self._last_step > self.closed - PATIENCE * self._step
        held = Records.join(self._held)
        self._held = [held]
        detector = held.detector - self._first * SLOTS
        expected[detector] = True
        due = detector[self._ends(held) == self.closed + self._step]
        parts = np.bincount(due, minlength=len(expected))
        return bool((parts >= np.repeat(self._step // self._own_periods, SLOTS))[expected].all())

    def _release(self, until: int) -> list[Records]:
        """The held rows of steps up to `until`. Only steps that hold rows move `closed`."""
        if not self._held or until <= self.closed:
            return []
        held = Records.join(self._held)
        ends = self._ends(held)
        due = ends <= until
        if not due.any():
            self._held = [held]
            return []
        self._held = [] if due.all() else [held[~due]]
        released, ends = held[due], ends[due]
        np.maximum.at(self._last_step, released.detector - self._first * SLOTS, ends)
        self.closed = int(ends.max())
        return [released]


def _lower_median(times: Ints) -> int:
    return int(np.sort(times)[(len(times) - 1) // 2])
