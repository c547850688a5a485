"""`score`: every station's scores, from the model frozen as it was saved."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from detector.model import Model
from detector.scorer import Scorer
from feeds.arrays import FOREVER, MINUTE, NEVER
from feeds.dataset import Dataset
from replay.history import check_fit, walk
from replay.output import station_table


def write_scores(
    dataset: Dataset, model: Model, out: Path, *, start: int = NEVER, end: int = FOREVER
) -> tuple[int, Counter[str]]:
    """Write the scores known from `start` to `end`. Gives the rows, and the faults by cause."""
    check_fit(dataset, model)
    # Earlier records fill the windows, so a score does not depend on where the output starts.
    reach = max(predictor.window.period for predictor in model.predictors.values()) * MINUTE
    dataset = dataset.between(start - reach - 2 * model.period, end)
    columns = dict.fromkeys(model.predictors, pa.float32())
    simulated = dataset.simulated or model.training.simulated
    zone = dataset.feed.timezone or model.timezone
    rows, faults = 0, Counter[str]()
    with station_table(out, columns, zone=zone, simulated=simulated) as write:
        for _, grid, blocks in walk(dataset, model.period, "Scoring"):
            scorer = Scorer(model.period, model.predictors)
            for block in blocks:
                scores = scorer.score(block)
                wanted = (scores.times >= start) & (scores.times <= end)
                kept = ~np.isnan(scores.values).all(axis=0) & wanted[:, None]
                row, station = np.nonzero(kept)
                write(
                    grid.site.corridor, scores.times[row], station, [v[kept] for v in scores.values]
                )
                rows += len(row)
            faults += grid.faults
    return rows, faults
