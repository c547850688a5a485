"""From a relative risk to a chance, by a base rate fitted to the crash log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from detector.labels import Labels
from detector.risk.base_rate import BaseRate, road_miles
from detector.risk.hazard import HORIZON, Hazard
from detector.risk.normals import SLOTS, slots
from detector.settings import LabelSettings
from feeds.arrays import DAY, Bools, Floats, Ints
from replay.streams import Stream

FOLDS = 5


@dataclass(frozen=True, eq=False)
class _Tally:
    """By fold of days, slot and station."""

    crashes: Floats
    steps: Floats  # scored, each weighed by its score


class Calibration:
    """One hazard's relative risk on the training days, set against the crashes that it met."""

    def __init__(
        self,
        streams: Sequence[Stream],
        labels: Sequence[Labels],
        rules: LabelSettings,
        zone: str,
    ) -> None:
        self._streams = streams
        self._slots = [slots(stream.times, zone) for stream in streams]
        tallies = [_tally(*each, rules) for each in zip(streams, self._slots, labels, strict=True)]
        self._crashes = np.concatenate([each.crashes for each in tallies], axis=2)
        self._steps = np.concatenate([each.steps for each in tallies], axis=2)

    def fit(self, folds: Bools | slice = slice(None)) -> tuple[BaseRate, float]:
        """The base rate, and the crashes in a horizon where it and the score are 1."""
        corridors = [stream.corridor for stream in self._streams]
        seen, steps = self._crashes[folds].sum(axis=0), self._steps[folds].sum(axis=0)
        base = BaseRate.fit(corridors, seen, steps * np.concatenate([*map(road_miles, corridors)]))
        exposure = (np.concatenate([*map(base.table, corridors)], axis=1) * steps).sum()
        # Half a crash keeps the rate above 0 where none was seen.
        return base, float(max(seen.sum(), 0.5) / exposure * HORIZON / self._streams[0].step)

    def calibrated(self, relative: Hazard) -> tuple[Hazard, list[Stream]]:
        base, rate = self.fit()
        hazard = Hazard(weights=relative.weights, rate=rate * relative.rate, base=base)
        chances = zip(self._streams, self._chances(base, rate), strict=True)
        return hazard, [replace(stream, scores=scores) for stream, scores in chances]

    def held_out(self) -> list[Stream]:
        """Each day scored by a base rate that never saw it: one that did knows where to look."""
        result = [replace(stream, scores=stream.scores.copy()) for stream in self._streams]
        watched = self._steps.any(axis=(1, 2))
        for fold in np.flatnonzero(watched).tolist():
            others = watched & (np.arange(FOLDS) != fold)
            chances = self._chances(*self.fit(others if others.any() else watched))
            for stream, scores in zip(result, chances, strict=True):
                own = _fold(stream.times) == fold
                stream.scores[own] = scores[own]
        return result

    def _chances(self, base: BaseRate, rate: float) -> list[Floats]:
        return [
            Hazard.chance(rate * base.at(stream.corridor, slot) * stream.scores)
            for stream, slot in zip(self._streams, self._slots, strict=True)
        ]


def _fold(times: Ints) -> Ints:
    return np.asarray(times // DAY % FOLDS)


def _tally(stream: Stream, slot: Ints, labels: Labels, rules: LabelSettings) -> _Tally:
    cell = _fold(stream.times) * SLOTS + slot
    crashes, steps = np.zeros((2, FOLDS * SLOTS, len(stream.corridor)))
    np.add.at(steps, cell, np.nan_to_num(stream.scores).astype(float))
    placed = [(c.time, c.station) for c in labels.crashes() if c.station is not None]
    times, stations = np.array(placed, int).reshape(-1, 2).T
    rows = stream.guard_rows(times, stations, rules)
    np.add.at(crashes, (cell[rows[rows >= 0]], stations[rows >= 0]), 1)
    return _Tally(crashes.reshape(FOLDS, SLOTS, -1), steps.reshape(FOLDS, SLOTS, -1))
