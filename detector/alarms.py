"""Alarms: raised after persistence, cleared with hysteresis, one for a stretch of stations."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from detector.model import Thresholds
from detector.settings import AlarmRules
from detector.windows import spread
from feeds.arrays import MINUTE, NEVER, Bools, Floats, Ints, steps_in
from feeds.durable import Durable
from feeds.stations import Corridor

# Where stations are sparse, the next one is still a neighbour up to this many times the reach.
SPARSE_REACH = 3
WITNESS = 10 * MINUTE  # before an alarm, in which a station's readings may have raised it

type Kind = Literal["raised", "updated", "cleared"]


@dataclass(frozen=True)
class Change:
    """One event in an alarm's life."""

    kind: Kind
    alarm: str
    model: str
    time: int
    raised_at: int
    road: str
    direction: str
    stations: tuple[str, ...]
    mileposts: tuple[float, float]  # upstream end first
    score: float | None
    threshold: float
    reason: str | None = None  # why it cleared: calm, no_data or merged
    # As it stood when it was raised:
    why: str = ""
    multiple: float | None = None  # of normal
    calibrated: bool = False
    precision: float | None = None
    track_record: str = ""
    injury_chance: float | None = None  # if there is a crash
    crash_cost: float | None = None  # likewise
    expected_harm: float | None = None


@dataclass(eq=False)
class _Alarm:
    raised_at: int
    origin: int
    stations: set[int]


class Alarms(Durable):
    """One model's alarms on one corridor."""

    _newest: int
    _tail: Floats
    _hot: Bools
    _open: list[_Alarm]

    def __init__(
        self, model: str, corridor: Corridor, thresholds: Thresholds, rules: AlarmRules, step: int
    ) -> None:
        self._model = model
        self._corridor = corridor
        self._thresholds = thresholds
        self._reach = rules.reach
        self._step = step
        self._persistence = max(1, steps_in(rules.persistence, step))
        self._clearance = max(1, steps_in(rules.clearance, step))
        self._newest = NEVER
        self._tail = np.full(
            (max(self._persistence, self._clearance) - 1, len(corridor)), np.nan, np.float32
        )
        self._hot = np.zeros(len(corridor), bool)
        self._open = []

    def update(
        self, times: Ints, scores: Floats, gate: Bools | None = None, heard: Ints | None = None
    ) -> list[Change]:
        """The changes that these scores bring.

        Where `gate` is false, no score is high enough. `heard` is when each station had last given
        a reading, by time and station.
        """
        level = self._thresholds.alarm
        if not (self._open or (scores >= level).any() or (self._tail >= level).any()):
            # With no alarm up or on its way, lower scores can have no bearing on a later one.
            self._tail.fill(np.nan)
            self._newest = int(times[-1])
            return []
        # A gap counts as steps with no score, enough of them to clear every alarm.
        rows = spread(times, self._newest, self._step, self._clearance)
        lead = len(self._tail)
        series, gated = np.full((2, lead + rows[-1] + 1, scores.shape[1]), np.nan, np.float32)
        series[lead + rows] = scores
        gated[:lead] = self._tail
        gated[lead + rows] = scores if gate is None else np.where(gate, scores, np.nan)
        hot = self._follow(gated, lead)

        changes: list[Change] = []
        for row in np.flatnonzero((hot[1:] != hot[:-1]).any(axis=1)).tolist():
            anchor = int(np.searchsorted(rows, row, side="right")) - 1
            then, since = (times[anchor], rows[anchor]) if anchor >= 0 else (self._newest, -1)
            time = int(then + (row - since) * self._step)
            now = set(np.flatnonzero(hot[row + 1]).tolist())
            last = None if heard is None else heard[max(anchor, 0)]
            changes += self._regroup(time, now, series[lead + row], last)
        self._tail = gated[len(gated) - lead :].copy()
        self._hot, self._newest = hot[-1].copy(), int(times[-1])
        return changes

    def drop(self) -> list[Change]:
        """Clear every alarm for want of data. Where the risk is still high later, one is raised."""
        self._hot[:] = False
        return self._regroup(self._newest, set(), np.full(len(self._corridor), np.nan), None)

    def _follow(self, series: Floats, lead: int) -> Bools:
        """Which stations are hot before the first new row, and after each."""
        hot = np.zeros((len(series) - lead + 1, series.shape[1]), bool)
        hot[0] = self._hot
        on = _throughout(series >= self._thresholds.alarm, self._persistence, lead)
        # Few stations have anything to follow.
        for station in np.flatnonzero(self._hot | on.any(axis=0)).tolist():
            off = _throughout(
                ~(series[:, station] >= self._thresholds.clear), self._clearance, lead
            )
            switches = np.flatnonzero(on[:, station] | off)
            states = np.append(self._hot[station], on[switches, station])
            hot[1:, station] = np.repeat(states, np.diff(switches, prepend=0, append=len(off)))
        return hot

    def _regroup(
        self, time: int, hot: set[int], scores: Floats, heard: Ints | None
    ) -> list[Change]:
        before = {alarm: set(alarm.stations) for alarm in self._open}
        changes = []
        for station in sorted(hot.difference(*before.values())):
            touching = [alarm for alarm in self._open if self._touches(alarm, station)]
            if not touching:
                touching = [_Alarm(time, station, set())]
                self._open += touching
            oldest, *others = touching
            oldest.stations.add(station)
            for other in others:
                oldest.stations |= other.stations
                self._open.remove(other)
                if other in before:
                    changes.append(self._change("cleared", other, time, scores, "merged"))
        for alarm in list(self._open):
            if not alarm.stations & hot:
                blind = np.isnan(scores[list(alarm.stations)]).all()
                reason = "no_data" if blind or self._lost_witness(alarm, time, heard) else "calm"
                changes.append(self._change("cleared", alarm, time, scores, reason))
                self._open.remove(alarm)
                continue
            alarm.stations &= hot
            if alarm.stations != before.get(alarm):
                kind: Kind = "updated" if alarm in before else "raised"
                changes.append(self._change(kind, alarm, time, scores))
        return changes

    def _lost_witness(self, alarm: _Alarm, time: int, heard: Ints | None) -> bool:
        """Whether a station that saw the trouble has gone silent, which also lowers a score."""
        if heard is None:
            return False
        silent = heard <= time - self._clearance * self._step
        lost = silent & (heard >= alarm.raised_at - WITNESS)
        return any(self._touches(alarm, station) for station in np.flatnonzero(lost).tolist())

    def _touches(self, alarm: _Alarm, station: int) -> bool:
        mileposts = self._corridor.mileposts
        return any(
            round(abs(float(mileposts[station] - mileposts[other])), 6)
            <= self._reach * (SPARSE_REACH if abs(station - other) == 1 else 1)
            for other in alarm.stations
        )

    def _change(
        self, kind: Kind, alarm: _Alarm, time: int, scores: Floats, reason: str | None = None
    ) -> Change:
        corridor, stations = self._corridor, sorted(alarm.stations)
        score = float(np.fmax.reduce(scores[stations]))
        return Change(
            kind=kind,
            alarm=f"{self._model}/{corridor.stations[alarm.origin]}/{alarm.raised_at}",
            model=self._model,
            time=time,
            raised_at=alarm.raised_at,
            road=corridor.road,
            direction=corridor.direction,
            stations=tuple(corridor.stations[station] for station in stations),
            mileposts=tuple(corridor.mileposts[[stations[0], stations[-1]]].tolist()),
            score=None if np.isnan(score) else float(f"{score:.6g}"),
            threshold=float(f"{self._thresholds.alarm:.6g}"),
            reason=reason,
        )


def _throughout(holds: Bools, steps: int, lead: int) -> Bools:
    """For each row after the first `lead`: whether it held in all of the last `steps` rows."""
    result = holds[lead:].copy()
    for lag in range(1, steps):
        result &= holds[lead - lag : len(holds) - lag]
    return result
