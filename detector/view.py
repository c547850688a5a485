"""What an operator is shown of one corridor: its last hours, and which detectors have failed."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from detector.scorer import Scores
from feeds.arrays import FOREVER, HOUR, MINUTE, NEVER, Bools, Floats, Ints
from feeds.durable import Durable
from feeds.grid import Block
from feeds.health.rules import RULES
from feeds.records import MEASURES, SLOTS
from feeds.stations import Corridor

SPAN = 2 * HOUR
LAYERS = (*MEASURES, "score", "multiple")
SILENT_AFTER = 10 * MINUTE  # or two steps, if that is longer
FAULTS = ("silent", "unusable", *RULES[1:])


class Failure(NamedTuple):
    station: str
    lane: int  # 0 is the whole station
    fault: str  # one of FAULTS
    last_good: int  # NEVER if it has given no reading


class View(Durable):
    times: Ints
    layers: Floats  # [layer, time, station]
    _model: str  # whose scores those are
    _first: int
    _reported_at: Ints  # [station, lane]
    _usable_at: Ints
    _rules: Ints  # that each failed by, when it last reported
    estimated: Bools  # the stations whose newest speed was estimated

    def __init__(self, corridor: Corridor, step: int) -> None:
        self.step = step
        self.times = np.empty(0, int)
        self.layers = np.empty((len(LAYERS), 0, len(corridor)), np.float32)
        self._stations, self._lanes = corridor.stations, corridor.lanes
        self._model, self._first = "", FOREVER
        self._reported_at, self._usable_at = np.full((2, len(corridor), SLOTS), NEVER)
        self._rules = np.zeros((len(corridor), SLOTS), np.int8)
        self.estimated = np.zeros(len(corridor), bool)

    def add(self, block: Block, scores: Scores, model: str) -> None:
        for cached in ("coverage", "failures"):
            vars(self).pop(cached, None)
        start = block.times[-1] - SPAN
        old, new = (self.times > start) & (model == self._model), block.times > start
        self._model = model
        score = scores.values[model][new]
        multiple = scores.multiples[model][new] if model in scores.multiples else score * np.nan
        layers = np.stack([*block.values[..., 0][:, new], score, multiple], dtype=np.float32)
        self.layers = np.concatenate([self.layers[:, old], layers], axis=1)
        self.times = np.concatenate([self.times[old], block.times[new]])
        self._first = min(self._first, int(block.times[0]))
        times = block.times[:, None, None]
        _keep_newest(self._reported_at, times, block.reported)
        _keep_newest(self._usable_at, times, block.usable)
        _keep_newest(self._rules, block.failed, block.reported)
        timed = ~np.isnan(block.values[2, ..., :1])
        _keep_newest(self.estimated[:, None], block.estimated[..., :1], timed)

    @cached_property
    def coverage(self) -> float:
        """The share of stations with a recent reading."""
        return float((self._usable_at[:, 0] > max(self._recently, NEVER)).mean())

    @cached_property
    def failures(self) -> list[Failure]:
        lapsed = (self._usable_at <= self._recently) & (self._recently >= self._first)
        failed = (self._detectors() & lapsed) | (self._rules > 0)
        return [
            Failure(
                self._stations[station],
                lane,
                RULES[self._rules[station, lane]] or "unusable"
                if self._reported_at[station, lane] > self._recently
                else "silent",
                int(self._usable_at[station, lane]),
            )
            for station, lane in np.argwhere(failed).tolist()
        ]

    @property
    def _recently(self) -> int:
        return int(self.times.max(initial=NEVER)) - max(SILENT_AFTER, 2 * self.step)

    def _detectors(self) -> Bools:
        """A station that reports by lane has all its lanes, and any other is one detector."""
        heard = self._reported_at > NEVER
        by_lane = heard[:, 1:].any(axis=1)
        detectors = (heard | (np.arange(SLOTS) <= self._lanes[:, None])) & by_lane[:, None]
        detectors[:, 0] = ~by_lane
        return np.asarray(detectors)


def _keep_newest(newest: Ints | Bools, values: Ints | Bools, rows: Bools) -> None:
    """For each station and lane, the value in the last of these rows, if there is one."""
    if len(rows) > 1:
        last = len(rows) - 1 - rows[::-1].argmax(axis=0)
        values = np.asarray(np.take_along_axis(values, last[None], axis=0), newest.dtype)
    np.copyto(newest[:, : rows.shape[-1]], values[0], where=rows.any(axis=0))
