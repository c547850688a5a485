"""A user's table, written out again with what a model adds to it."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from detector.export import inert
from feeds.errors import BadInput
from feeds.files import replacing
from feeds.table import column_name
from severity.fitted import Fitted
from severity.rows import Rows


def with_predictions(fitted: Fitted, path: Path, *, drop_blank: bool, decimal: str) -> pa.Table:
    """A row that is dropped keeps its place, with no prediction."""
    rows = Rows.of(path, fitted.inputs, decimal=decimal)
    filled, table = rows.filled(fitted.inputs, drop=drop_blank), rows.as_given()
    values = np.full((len(fitted.predicted), len(rows)), np.nan)
    values[:, filled.index] = fitted.expect(filled).T
    for name, column in zip(fitted.predicted, values, strict=True):
        if column_name(name) in rows.table:
            rows.fail(f"it already has a column {name}")
        table = table.append_column(name, pa.array(column, mask=np.isnan(column)))
    return table


def write_table(table: pa.Table, path: Path) -> None:
    """A CSV keeps the separator and decimal mark that it came with."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise BadInput(f"{path}: must end in .csv or .parquet")
    with replacing(path) as scratch:
        if path.suffix.lower() == ".parquet":
            pyarrow.parquet.write_table(table, scratch)
            return
        dialect = table.schema.metadata or {}
        try:
            columns = [
                _safe(each, dialect.get(b"decimal", b".").decode()) for each in table.columns
            ]
            options = pyarrow.csv.WriteOptions(delimiter=dialect.get(b"separator", b",").decode())
            safe = pa.table(columns, list(map(inert, table.column_names)))
            pyarrow.csv.write_csv(safe, scratch, options)
        except pa.ArrowException as error:
            raise BadInput(f"{path}: CSV cannot hold this table: {error}") from error


def _safe(column: pa.ChunkedArray, decimal: str) -> pa.Array:
    if pa.types.is_floating(column.type) and decimal != ".":
        return pc.replace_substring(column.cast(pa.large_string()), ".", decimal)
    if pa.types.is_primitive(column.type):
        return column
    words = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    return pa.array(map(inert, words.dictionary.to_pylist()), pa.large_string()).take(words.indices)
