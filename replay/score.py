"""`score`: every station's scores, from the model frozen as it was saved."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from detector.model import Model
from detector.scorer import Scorer
from feeds.arrays import FOREVER, MINUTE, NEVER
from feeds.dataset import Dataset
from feeds.grid import Block
from feeds.stations import Corridor
from replay.history import fitted
from replay.output import Rows, write_stations
from replay.walk import walk


def write_scores(
    dataset: Dataset, model: Model, out: Path, *, start: int = NEVER, end: int = FOREVER
) -> tuple[int, Counter[str]]:
    """Write the scores known from `start` to `end`. Gives the rows, and the faults by cause."""
    model, corridors = fitted(model, dataset), dataset.network.corridors
    # Earlier records show which detectors have failed, fill the windows, and teach new stations
    # their normals. So a score does not depend on where the output starts.
    learning = model.normals and (model.normals.numbers(dataset.network.stations) < 0).any()
    needed = NEVER if learning else start - model.minutes_read * MINUTE - 2 * model.period
    dataset.between(needed, end)  # refuses a span with no records
    runs = walk(
        dataset.between(NEVER, end),
        model.period,
        "Scoring",
        lambda number: _Scoring(corridors[number], model, needed, (start, end)),
    )
    columns = dict.fromkeys(model.columns, pa.float32())
    simulated = dataset.simulated or model.training.simulated
    return write_stations(out, runs, columns, zone=model.timezone, simulated=simulated)


class _Scoring:
    def __init__(
        self, corridor: Corridor, model: Model, needed: int, span: tuple[int, int]
    ) -> None:
        self._scorer = Scorer(corridor, model, gates=False)
        self._columns, self._needed, self._span = model.columns, needed, span

    def take(self, block: Block) -> Rows | None:
        if block.times[-1] <= self._needed:
            return None
        scores, (start, end) = self._scorer.score(block), self._span
        kept = scores.scored & ((scores.times >= start) & (scores.times <= end))[:, None]
        cells, values = np.flatnonzero(kept), scores.columns
        row = cells // kept.shape[1]
        columns = [values[name].take(cells) for name in self._columns]
        return Rows(scores.times.take(row), cells - row * kept.shape[1], columns)
