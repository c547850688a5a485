"""One corridor's grid, added up by detector, and thinned for the pictures."""

from dataclasses import dataclass

import numpy as np

from feeds.arrays import DAY, FOREVER, NEVER, Floats, Ints, ratio
from feeds.grid import Block
from feeds.health.rules import RULES
from feeds.records import SLOTS
from feeds.stamps import wall_clock
from feeds.stations import Corridor
from replay.check.direction import arrivals

COLUMNS = 480  # of time in a picture


@dataclass(frozen=True)
class Axis:
    """The dataset's span, in bins of whole steps."""

    first: int  # the end of its first step
    step: int
    steps: int

    @property
    def width(self) -> int:
        return -(-self.steps // COLUMNS) * self.step

    @property
    def size(self) -> int:
        return -(-self.steps * self.step // self.width)

    def bins(self, times: Ints) -> Ints:
        return np.clip((times - self.first) // self.width, 0, self.size - 1)


class Survey:
    def __init__(self, corridor: Corridor, axis: Axis, zone: str) -> None:
        self.days: set[int] = set()  # by the road's clock
        self._zone = zone
        self.corridor = corridor
        self.axis = axis
        self.steps = 0  # in which the corridor has any record
        detectors = (len(corridor), SLOTS)
        self.reported, self.usable, self.estimated = np.zeros((3, *detectors), int)
        self.failed = np.zeros((len(RULES), *detectors), int)
        self.first_failed = np.full(self.failed.shape, FOREVER)
        self.last_failed = np.full(self.failed.shape, NEVER)
        self.arrivals = np.zeros(2, int)
        # By bin and station: steps with a reading, with a failed detector and with a speed.
        self._binned = np.zeros((4, axis.size, len(corridor)), np.float32)

    def take(self, block: Block) -> None:
        lanes = block.reported.shape[-1]
        self.steps += len(block.times)
        self.days.update((wall_clock(block.times - self.axis.step, self._zone) // DAY).tolist())
        for total, rows in (
            (self.reported, block.reported),
            (self.usable, block.usable),
            (self.estimated, block.estimated),
        ):
            total[:, :lanes] += rows.sum(axis=0)
        failed = (block.failed > 0) & block.reported
        row, station, lane = np.nonzero(failed)
        cell = (block.failed[row, station, lane], station, lane)
        np.add.at(self.failed, cell, 1)
        np.minimum.at(self.first_failed, cell, block.times[row])
        np.maximum.at(self.last_failed, cell, block.times[row])
        self.arrivals += arrivals(self.corridor, block.times, block.values[..., 0], self.axis.step)
        speed = block.values[2, ..., 0]
        layers = np.array([block.usable[..., 0], failed.any(axis=-1), speed > 0, np.fmax(speed, 0)])
        bins, starts = np.unique(self.axis.bins(block.times), return_index=True)
        self._binned[:, bins] += np.add.reduceat(layers, starts, axis=1)

    @property
    def detectors(self) -> list[tuple[int, int]]:
        """The station and lane of each that has records. Lanes stand for their station."""
        heard = self.reported > 0
        heard[:, 0] &= ~heard[:, 1:].any(axis=1) | self.failed[..., 0].any(axis=0)
        return [(station, lane) for station, lane in np.argwhere(heard).tolist()]

    @property
    def pictures(self) -> tuple[Floats, Floats, Floats]:
        """By bin and station: the share of steps with a reading, that with a fault, and speed."""
        usable, failed, timed, speed = self._binned
        steps = self.axis.width // self.axis.step
        return usable / steps, failed / steps, ratio(speed, timed)
