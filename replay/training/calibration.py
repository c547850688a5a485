"""From a relative risk to a chance, by a base rate fitted to the crash log."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from detector.labels import Labels
from detector.risk.base_rate import BaseRate, road_miles
from detector.risk.hazard import HORIZON, Hazard
from detector.risk.normals import SLOTS, slots
from detector.settings import LabelSettings
from feeds.arrays import DAY, NEVER, Bools, Floats, Ints
from feeds.shelf import Shelf
from replay.streams import Page, Stream

FOLDS = 5


class Calibration:
    """One hazard's relative risk on the training days, set against the crashes that it met.

    If `flat`, every score counts as 1, which leaves crash history alone.
    """

    def __init__(
        self,
        streams: Sequence[Stream],
        labels: Sequence[Labels],
        rules: LabelSettings,
        zone: str,
        *,
        flat: bool = False,
    ) -> None:
        self._streams, self._zone = streams, zone
        tallies = [self._tally(*each, rules, flat) for each in zip(streams, labels, strict=True)]
        # By fold of days, slot and station. Each step is weighed by its score.
        self._crashes, self._steps = np.concatenate(tallies, axis=-1)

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
        return hazard, self._chances([(base, rate)] * FOLDS)

    def held_out(self) -> list[Stream]:
        """Each day scored by a base rate that never saw it: one that did knows where to look."""
        watched = self._steps.any(axis=(1, 2))
        others = (watched & (np.arange(FOLDS) != fold) for fold in range(FOLDS))
        return self._chances([self.fit(each if each.any() else watched) for each in others])

    def _chances(self, fits: list[tuple[BaseRate, float]]) -> list[Stream]:
        """By each fold's own fit."""

        def chances(rates: Floats, page: Page) -> Floats:
            return Hazard.chance(rates[self._cells(page.times)] * page.scores)

        shelf, streams = Shelf(), []
        for stream in self._streams:
            rates = np.concatenate([rate * base.table(stream.corridor) for base, rate in fits])
            streams.append(stream.rescored(partial(chances, rates), shelf))
        return streams

    def _cells(self, times: Ints) -> Ints:
        return np.asarray(times // DAY % FOLDS * SLOTS + slots(times, self._zone))

    def _tally(self, stream: Stream, labels: Labels, rules: LabelSettings, flat: bool) -> Floats:
        crashes, steps = tally = np.zeros((2, FOLDS * SLOTS, len(stream.corridor)))
        for times, scores, _ in stream:
            cells = self._cells(times)
            starts = np.flatnonzero(np.diff(cells, prepend=-1))
            weights = scores == scores if flat else np.fmax(scores, 0)
            np.add.at(steps, cells[starts], np.add.reduceat(weights, starts, dtype=float))
        placed = [(c.time, c.station) for c in labels.crashes() if c.station is not None]
        reported, stations = np.array(placed, int).reshape(-1, 2).T
        times, _ = stream.at_guard(reported, stations, rules)
        np.add.at(crashes, (self._cells(times[times > NEVER]), stations[times > NEVER]), 1)
        return tally.reshape(2, FOLDS, SLOTS, -1)
