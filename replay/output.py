"""Writing per-station results as Parquet."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from feeds.arrays import Bools, Floats, Ints
from feeds.files import replacing
from replay.walk import Run

_GROUP_BYTES = 2**24


class Rows(NamedTuple):
    times: Ints
    stations: Ints  # within their corridor
    columns: Sequence[Floats | Ints | Bools]


def write_stations(
    path: Path,
    runs: Iterable[Run[Any]],
    columns: Mapping[str, pa.DataType],
    *,
    zone: str,
    simulated: bool,
) -> tuple[int, Counter[str]]:
    """The rows that each run makes. Gives how many, and the impossible readings by cause."""
    schema = pa.schema(
        {"time": pa.timestamp("us", zone or "UTC"), "station": pa.string(), **columns},
        metadata={"simulated": str(simulated).lower()},
    )
    waiting: list[pa.Table] = []
    written, size, faults = 0, 0, Counter[str]()
    with (
        replacing(path) as scratch,
        pyarrow.parquet.ParquetWriter(
            scratch,
            schema,
            use_dictionary=["station"],
            # Scores are as good as random, so packing them would only take time.
            compression={
                n: "none" if n in columns and n != "lane" else "snappy" for n in schema.names
            },
            write_statistics=["time"],
            column_encoding={"time": "DELTA_BINARY_PACKED"},
        ) as writer,
    ):
        for run in runs:
            names = pa.array(run.corridor.stations, pa.string())
            for rows in run:
                arrays = [
                    np.asarray(rows.times * 1_000_000),
                    names.take(rows.stations),
                    *rows.columns,
                ]
                waiting.append(pa.Table.from_arrays(arrays, schema=schema))
                written, size = written + len(rows.times), size + waiting[-1].nbytes
                if size > _GROUP_BYTES:
                    writer.write_table(pa.concat_tables(waiting))
                    waiting, size = [], 0
            faults += run.faults
        if waiting:
            writer.write_table(pa.concat_tables(waiting))
    return written, faults
