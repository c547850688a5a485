"""Writing per-station results as Parquet."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from feeds.arrays import Bools, Floats, Ints
from feeds.files import replacing
from feeds.stations import Corridor

type Write = Callable[[Corridor, Ints, Ints, list[Floats | Ints | Bools]], None]

_GROUP_BYTES = 2**25


@contextmanager
def station_table(
    path: Path, columns: Mapping[str, pa.DataType], *, zone: str, simulated: bool
) -> Iterator[Write]:
    """Gives a function that appends rows: a corridor, times, its stations, and the columns."""
    schema = pa.schema(
        {"time": pa.timestamp("us", zone or "UTC"), "station": pa.string(), **columns},
        metadata={"simulated": str(simulated).lower()},
    )
    waiting: list[pa.Table] = []
    size = 0
    with (
        replacing(path) as scratch,
        pyarrow.parquet.ParquetWriter(
            scratch,
            schema,
            use_dictionary=["station"],
            write_statistics=["time"],
            column_encoding={"time": "DELTA_BINARY_PACKED"},
        ) as writer,
    ):

        def write(
            corridor: Corridor, times: Ints, stations: Ints, values: list[Floats | Ints | Bools]
        ) -> None:
            nonlocal size
            names = pa.array(corridor.stations, pa.string()).take(stations)
            arrays = [np.asarray(times * 1_000_000), names, *values]
            waiting.append(pa.Table.from_arrays(arrays, schema=schema))
            size += waiting[-1].nbytes
            if size > _GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
                size = 0

        yield write
        if waiting:
            writer.write_table(pa.concat_tables(waiting))
