"""`features`: one combination's features for every lane and station."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from detector.combinations import Combination
from detector.windows import Windows
from feeds.dataset import Dataset
from feeds.errors import BadInput
from feeds.grid import BLOCK_CELLS
from feeds.period import grid_step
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
    rows, faults = 0, Counter[str]()
    with station_table(
        out, columns, zone=dataset.feed.timezone, simulated=dataset.simulated
    ) as write:
        for _, grid, blocks in walk(dataset, step, "Computing features", BLOCK_CELLS // 4):
            windows = Windows(step=step, minutes=combination.period)
            for block in blocks:
                values = windows.push(block).features(features, combination.interval, "all")
                kept = ~np.isnan(values).all(axis=0)
                kept[..., : block.reported.shape[-1]] |= block.reported
                row, station, lane = np.nonzero(kept)
                table = [lane.astype(np.int8), *(column[kept] for column in values)]
                write(grid.site.corridor, block.times[row], station, table)
                rows += len(row)
            faults += grid.faults
    return rows, faults
