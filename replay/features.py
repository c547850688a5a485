"""`features`: one combination's features for every lane and station."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from detector.combinations import Combination
from detector.windows import Windows
from feeds.arrays import MINUTE, NEVER, Ints
from feeds.dataset import Dataset
from feeds.errors import BadInput
from feeds.grid import BLOCK_CELLS, Block
from feeds.period import grid_step
from feeds.records import SLOTS
from feeds.stations import Corridor
from replay.output import Rows, write_stations
from replay.walk import walk


def write_features(
    dataset: Dataset, combination: Combination, out: Path
) -> tuple[int, Counter[str]]:
    """Gives the rows written, and the impossible readings by cause."""
    step = grid_step(dataset.periods)
    if not combination.fits(step):
        raise BadInput(
            f"{dataset.folder}: its {step} s periods do not make up the slices of {combination}; "
            f"use an interval that is a multiple of {step // 60} minutes"
        )
    columns = {feature.name: pa.float64() for feature in combination.features("both")}
    runs = walk(
        dataset,
        step,
        "Computing features",
        lambda number: _Features(dataset.network.corridors[number], combination, step),
        BLOCK_CELLS // 4,
    )
    columns = {"lane": pa.int8(), **columns, "estimated_speed": pa.bool_()}
    return write_stations(
        out, runs, columns, zone=dataset.feed.timezone, simulated=dataset.simulated
    )


class _Features:
    def __init__(self, corridor: Corridor, combination: Combination, step: int) -> None:
        self._window = combination
        self._windows = Windows(step=step, minutes=combination.period)
        self._estimated_at = np.full((len(corridor), SLOTS), NEVER)

    def take(self, block: Block) -> Rows:
        window = self._window
        values = self._windows.push(block).features(window.features("both"), window.interval, "all")
        kept = ~np.isnan(values).all(axis=0)
        kept[..., : block.reported.shape[-1]] |= block.reported
        row, station, lane = np.nonzero(kept)
        oldest = block.times[row] - window.period * MINUTE
        estimated = self._newest_estimate(block)[row, station, lane] > oldest
        columns = [lane.astype(np.int8), *(column[kept] for column in values), estimated]
        return Rows(block.times[row], station, columns)

    def _newest_estimate(self, block: Block) -> Ints:
        """When each lane's speed was last estimated, as of each step."""
        newest = np.broadcast_to(self._estimated_at, (len(block.times), *self._estimated_at.shape))
        if block.estimated.any():
            newest = newest.copy()
            row, station, lane = np.nonzero(block.estimated)
            newest[row, station, lane] = block.times[row]
            self._estimated_at = np.maximum.accumulate(newest, out=newest)[-1].copy()
        return newest
