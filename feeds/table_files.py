"""Tables from CSV and Parquet files."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from feeds.errors import BadInput
from feeds.files import read_text
from feeds.table import Table, column_name

SUFFIXES = (".parquet", ".csv", ".csv.gz")
MAX_CSV_BYTES = 2**30
MAX_TITLE_LINES = 50


def read_table(path: Path, columns: Sequence[str]) -> Table:
    """The table in a file, which must have `columns`."""
    (table,) = read_pieces(path, columns, rows=None)
    return table


def read_pieces(path: Path, columns: Sequence[str], *, rows: int | None) -> Iterator[Table]:
    """The same in pieces, where the format allows, so that a large file is never held twice."""
    try:
        parquet = path.suffix.lower() == ".parquet"
        for table in _parquet(path, rows) if parquet else [_csv(path, columns)]:
            table.require(columns)
            yield table
    except (pa.ArrowException, OSError, csv.Error) as error:
        raise BadInput(f"{path}: cannot be read: {str(error).splitlines()[0]}") from error


def _parquet(path: Path, rows: int | None) -> Iterator[Table]:
    names = pyarrow.parquet.read_schema(path).names
    station = [name for name in names if column_name(name) == "station"]
    with pyarrow.parquet.ParquetFile(path, read_dictionary=station) as file:
        if rows is None:
            yield Table(str(path), file.read())
            return
        first_row = 1
        for batch in file.iter_batches(rows):
            yield Table(str(path), pa.Table.from_batches([batch]), first_row=first_row)
            first_row += len(batch)


def _csv(path: Path, columns: Sequence[str]) -> Table:
    text = read_text(path, limit=MAX_CSV_BYTES)
    if not text.strip():
        raise BadInput(f"{path}: the file is empty")
    header_line, separator, headings = _header(text, columns)
    ragged: list[pyarrow.csv.InvalidRow] = []

    def note(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "error" if row.text.strip(separator + " \t\x1a") else "skip"

    try:
        data = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode() + b"\n\n"),
            # Rows are numbered only when one thread reads them.
            pyarrow.csv.ReadOptions(
                skip_rows=header_line, column_names=headings, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                ignore_empty_lines=False,
                newlines_in_values=True,
                invalid_row_handler=note,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(headings, pa.string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[-1]
        raise BadInput(
            f"{path}, line {row.number}: {row.actual_columns} fields, "
            f"but the header has {row.expected_columns}"
        ) from None
    lines = header_line + 1 + np.arange(len(data) + len(ragged))
    lines = np.delete(lines, [row.number - header_line - 1 for row in ragged])
    cells = (pc.not_equal(pc.utf8_trim_whitespace(column), "") for column in data.columns)
    filled = reduce(pc.or_, cells).to_numpy()
    # The text ends in an empty line, which only an open quote can swallow, with every row between.
    if filled[-1]:
        raise BadInput(f"{path}, line {lines[-1]}: a quote is opened and never closed")
    return Table(str(path), data.filter(filled), lines=lines[filled])


def _header(text: str, columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line and separator that show most of `columns`: a title may stand above the header."""
    lines = re.split(r"\r\n?|\n", text[: 2**16], maxsplit=MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    readings = [
        (number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for number, line in enumerate(lines, 1)
        if line.strip()
        for separator in ",;\t|"
    ]
    return max(
        readings,
        key=lambda reading: len(set(map(column_name, reading[2])) & set(columns)),
        default=(1, ",", [""]),
    )
