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
from replay.history import walk
from replay.output import station_table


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
    features = combination.features("both")
    columns = {"lane": pa.int8()} | {feature.name: pa.float64() for feature in features}
    columns["estimated_speed"] = pa.bool_()
    rows, faults = 0, Counter[str]()
    with station_table(
        out, columns, zone=dataset.feed.timezone, simulated=dataset.simulated
    ) as write:
        for _, grid, blocks in walk(dataset, step, "Computing features", BLOCK_CELLS // 4):
            windows = Windows(step=step, minutes=combination.period)
            estimated_at = np.full((len(grid.site.corridor), SLOTS), NEVER)
            for block in blocks:
                values = windows.push(block).features(features, combination.interval, "all")
                kept = ~np.isnan(values).all(axis=0)
                kept[..., : block.reported.shape[-1]] |= block.reported
                row, station, lane = np.nonzero(kept)
                table = [lane.astype(np.int8), *(column[kept] for column in values)]
                oldest = block.times[row] - combination.period * MINUTE
                table.append(_newest_estimate(block, estimated_at)[row, station, lane] > oldest)
                write(grid.site.corridor, block.times[row], station, table)
                rows += len(row)
            faults += grid.faults
    return rows, faults


def _newest_estimate(block: Block, carried: Ints) -> Ints:
    """When each lane's speed was last estimated, as of each step. Brings `carried` up to date."""
    newest = np.broadcast_to(carried, (len(block.times), *carried.shape))
    if block.estimated.any():
        newest = newest.copy()
        row, station, lane = np.nonzero(block.estimated)
        newest[row, station, lane] = block.times[row]
        carried[...] = np.maximum.accumulate(newest, out=newest)[-1]
    return newest
