"""One table from a file or a data frame."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from feeds.errors import BadInput
from feeds.inputs import Input, unpacked
from feeds.table import Table, column_name, quoted
from feeds.table_files import csv_pieces, header, parquet_pieces


def read_any(source: Any, needed: list[str], hints: list[str]) -> tuple[Table, str]:
    """With its separator, if it is a CSV or a sheet."""
    if not isinstance(source, str | PathLike):
        return Table("the table", _frame(source, needed)), ""
    if (path := Path(source)).suffix.lower() == ".parquet":
        return next(parquet_pieces(Input.file(path), whole=True)), ""

    def likeness(row: Iterable[str]) -> int:
        return len(set(map(column_name, row)) & {*needed, *hints})

    files = [] if path.is_dir() else unpacked(path, lambda _: False)
    found = [(file, header(file, likeness)) for file in files]
    most = max((likeness(layout.headings) for _, layout in found), default=0)
    likest = [each for each in found if likeness(each[1].headings) == most]
    if len(likest) != 1:
        raise BadInput(f"{path}: not one table; give a file that holds only the one to use")
    (table,) = csv_pieces(*likest[0], whole=True)
    return table, likest[0][1].separator


def _frame(source: Any, needed: list[str]) -> pa.Table:
    """A column that is not needed may hold anything."""
    name = ""
    try:
        if not hasattr(source, "items"):
            return pa.table(source)
        columns = [(str(name), each) for name, each in source.items()]
        if needed and set(needed) <= {column_name(name) for name, _ in columns}:
            columns = [each for each in columns if column_name(each[0]) in needed]
        arrays = []
        for name, each in columns:  # noqa: B007
            # pandas' categories may be intervals, which have no text in Arrow.
            named = each.cat.rename_categories(str) if hasattr(each, "cat") else each
            arrays.append(pa.array(named, from_pandas=True))
        name = ""
        return pa.table(arrays, [heading for heading, _ in columns])
    except (pa.ArrowException, TypeError, ValueError) as error:
        where = f"column {quoted(name)} of " * bool(name)
        raise BadInput(f"{where}the table cannot be read: {error}") from error
