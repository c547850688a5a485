"""`score`: every station's scores, from the model frozen as it was saved."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from detector.model import Model
from detector.scorer import Scorer
from feeds.arrays import FOREVER, MINUTE, NEVER
from feeds.dataset import Dataset
from replay.history import fitted, walk
from replay.output import station_table


def write_scores(
    dataset: Dataset, model: Model, out: Path, *, start: int = NEVER, end: int = FOREVER
) -> tuple[int, Counter[str]]:
    """Write the scores known from `start` to `end`. Gives the rows, and the faults by cause."""
    model = fitted(model, dataset)
    # Earlier records show which detectors have failed, fill the windows, and teach new stations
    # their normals. So a score does not depend on where the output starts.
    learning = model.normals and (model.normals.numbers(dataset.network.stations) < 0).any()
    needed = NEVER if learning else start - model.minutes_read * MINUTE - 2 * model.period
    dataset.between(needed, end)  # refuses a span with no records
    dataset = dataset.between(NEVER, end)
    columns = dict.fromkeys(model.columns, pa.float32())
    simulated = dataset.simulated or model.training.simulated
    rows, faults = 0, Counter[str]()
    with station_table(out, columns, zone=model.timezone, simulated=simulated) as write:
        for _, grid, blocks in walk(dataset, model.period, "Scoring"):
            corridor = grid.site.corridor
            recent = (block for block in blocks if block.times[-1] > needed)
            for scores in map(Scorer(corridor, model).score, recent):
                kept = scores.scored & ((scores.times >= start) & (scores.times <= end))[:, None]
                row, station = np.nonzero(kept)
                values = scores.columns
                write(corridor, scores.times[row], station, [values[c][kept] for c in columns])
                rows += len(row)
            faults += grid.faults
    return rows, faults
