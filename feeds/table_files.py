"""Tables from CSV and Parquet files, whole or in pieces."""

import csv
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from feeds.arrays import Bools
from feeds.errors import BadInput
from feeds.inputs import Input
from feeds.table import Table, column_name

SUFFIXES = (".parquet", ".csv", ".csv.gz")
PIECE_ROWS = 2**18
PIECE_TEXT = 2**23  # characters
MAX_WHOLE = 2**30  # characters, in a table that is read at once
MAX_LINE = 2**19
MAX_COLUMNS = 2000

_WORDS = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class Layout:
    skip: int  # lines above the first row
    separator: str
    headings: Sequence[str]
    fewest: int = MAX_COLUMNS  # fields in a row whose empty ones were trimmed from its end
    figures: Collection[str] = ()  # headings of plain numbers, which are quicker read as such


def read_table(path: Path, columns: Sequence[str]) -> Table:
    """The table in a file, which must have `columns`."""
    (table,) = read_pieces(path, columns, whole=True)
    return table


def read_pieces(path: Path, columns: Sequence[str], *, whole: bool = False) -> Iterator[Table]:
    """The same in pieces, so that a large file is never held twice."""
    file = Input.file(path)
    if path.suffix.lower() == ".parquet":
        tables = parquet_pieces(file, whole=whole)
    else:
        layout = header(file, lambda row: len(set(map(column_name, row)) & set(columns)))
        tables = csv_pieces(file, layout, whole=whole)
    for table in tables:
        table.require(columns)
        yield table


def parquet_pieces(file: Input, *, whole: bool = False) -> Iterator[Table]:
    if not file.path:
        raise BadInput(f"{file.name}: unpack this Parquet file first")
    with _readable(file):
        names = pyarrow.parquet.read_schema(file.path).names
        station = [name for name in names if column_name(name) == "station"]
        with pyarrow.parquet.ParquetFile(file.path, read_dictionary=station) as parquet:
            if whole or not (rows := parquet.metadata.num_rows):
                yield Table(file.name, parquet.read())
                return
            first_row = 1
            for batch in parquet.iter_batches(PIECE_ROWS):
                file.progress = first_row / rows
                yield Table(file.name, pa.Table.from_batches([batch]), first_row=first_row)
                first_row += len(batch)


def splits(file: Input) -> Iterator[tuple[int, str, list[str]]]:
    """The number and fields of each early line, by each separator that it might have."""
    with _readable(file):
        for number, line in enumerate(file.lines, 1):
            for separator in ",;\t|" if line.strip() else "":
                fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                yield number, separator, fields


def header(file: Input, likeness: Callable[[list[str]], int]) -> Layout:
    """The line and separator that look most like a header: a title may stand above it."""
    if not (found := max(splits(file), key=lambda split: likeness(split[2]), default=None)):
        raise BadInput(f"{file.name}: the file is empty")
    return Layout(*found)


def csv_pieces(file: Input, layout: Layout, *, whole: bool = False) -> Iterator[Table]:
    if len(layout.headings) > MAX_COLUMNS:
        raise BadInput(f"{file.name}: more than the limit of {MAX_COLUMNS:,} columns")
    with _readable(file), ThreadPoolExecutor(2) as threads:
        parse = partial(_parsed, file.name, layout)
        yield from threads.map(parse, _texts(file, layout.skip, whole), buffersize=2)


def _texts(file: Input, skip: int, whole: bool) -> Iterator[tuple[int, bytes]]:
    """Runs of whole rows, each with the number of lines above it."""
    with file.text() as stream:
        for _ in range(skip):
            stream.readline(MAX_LINE)
        size = MAX_WHOLE if whole else PIECE_TEXT
        while True:
            text = stream.read(size)
            if (full := len(text) == size) and whole:
                raise BadInput(f"{file.name}: larger than the limit of {MAX_WHOLE >> 20:,} MiB")
            rest = stream.readline(MAX_LINE)
            # A quoted cell may hold line ends.
            quotes = '"' in text and text.count('"')
            while (quotes + rest.count('"')) % 2 and len(rest) < MAX_LINE // 16:
                rest += (line := stream.readline(MAX_LINE))
                if not line:
                    break
            if len(rest) >= MAX_LINE:
                raise BadInput(f"{file.name}: a line is over the limit of {MAX_LINE:,} characters")
            content = "".join((text, rest, "\n\n")).encode()
            yield skip, content
            if not full:
                return
            skip += int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n"))) - 2


def _parsed(source: str, layout: Layout, text: tuple[int, bytes]) -> Table:
    above, content = text
    ragged: list[pyarrow.csv.InvalidRow] = []

    def note(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "error" if layout.figures else "skip"

    names = list(map(str, range(len(layout.headings))))
    kinds = [pa.float32() if each in layout.figures else _WORDS for each in layout.headings]
    try:
        data = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            # Rows are numbered only when one thread reads them.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content)),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                ignore_empty_lines=False,
                newlines_in_values=True,
                invalid_row_handler=note,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, kinds, strict=True)),
                check_utf8=False,
                null_values=[""],
            ),
        )
    except pa.ArrowInvalid:
        if not layout.figures:
            raise
        # As words, each cell is judged alone.
        return _parsed(source, replace(layout, figures=()), text)
    total = len(data) + len(ragged)
    lines = above + 1 + np.delete(np.arange(total), [row.number - 1 for row in ragged])
    filled = _filled(data)
    # The text ends in an empty line, which only an open quote can swallow, with every row between.
    if not len(lines) or lines[-1] < above + total or filled[-1]:
        raise BadInput(f"{source}, line {above + total}: a quote is opened and never closed")
    kept = int(np.count_nonzero(filled))
    data, lines = data[:kept] if filled[:kept].all() else data.filter(filled), lines[filled]
    mended, unread = _mended(ragged, layout)
    if mended:
        columns = (pa.array(cells).dictionary_encode() for cells in zip(*mended.values()))  # noqa: B905
        lines = np.append(lines, above + np.array(list(mended)))
        data = pa.concat_tables([data, pa.table(list(columns), names)]).take(np.argsort(lines))
        lines.sort()
    table = Table(source, data.rename_columns(list(layout.headings)), lines=lines)
    table.unread = [f"{source}, line {above + number}: {why}" for number, why in unread.items()]
    return table


def _filled(data: pa.Table) -> Bools:
    filled = np.zeros(len(data), bool)
    rows = np.arange(len(data))
    for column in (each.chunk(0) for each in data.combine_chunks().columns):
        # The first column nearly always settles all but the last rows, which are empty.
        if pa.types.is_dictionary(column.type):
            words = pc.not_equal(pc.utf8_trim(column.dictionary, " \t\x1a\xa0"), "")
            filled[rows] = np.asarray(words).take(column.indices.to_numpy().take(rows))
        else:
            filled[rows] = column.take(rows).is_valid()
        rows = rows[~filled[rows]]
    return filled


def _mended(
    rows: list[pyarrow.csv.InvalidRow], layout: Layout
) -> tuple[dict[int, list[str]], dict[int, str]]:
    """By number: the rows that only have more or fewer empty fields, and why others are unread."""
    mended, unread = {}, {}
    width = len(layout.headings)
    for row in rows:
        if row.text.strip(layout.separator + " \t\x1a"):
            fields = next(csv.reader([row.text], delimiter=layout.separator))
            if len(fields) >= min(layout.fewest, width) and not "".join(fields[width:]).strip():
                mended[row.number] = (fields + [""] * width)[:width]
            else:
                unread[row.number] = f"{len(fields)} fields, but the header has {width}"
    return mended, unread


@contextmanager
def _readable(file: Input) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, csv.Error) as error:
        raise BadInput(f"{file.name}: cannot be read: {str(error).splitlines()[0]}") from error
