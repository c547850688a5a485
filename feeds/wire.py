"""The ingest protocol's payloads: tables as JSON or Arrow, and the reply."""

import struct
from dataclasses import asdict, dataclass, field
from typing import Any

import flatbuffers
import numpy as np
import pyarrow as pa
import pyarrow.ipc
from pydantic_core import from_json, to_json

from feeds.errors import BadInput
from feeds.table import Table, column_name, quoted

MAX_BYTES = 64 * 2**20
MAX_ROWS = 1_000_000
MAX_COLUMNS = 64
MAX_BATCHES = 10_000  # in an Arrow stream
MAX_UNPACKED = 256 * 2**20  # bytes, of a compressed one

TABLES = ("records", "crashes")
REPLAY, END = "replay", "end"  # what a replay sends first and last


@dataclass
class Reply:
    accepted: int = 0
    duplicate: int = 0
    rejected: int = 0
    errors: list[str] = field(default_factory=list)
    late: int = 0
    retry: bool = False

    def encode(self) -> bytes:
        unusual = ("late", "retry")
        return to_json({k: v for k, v in asdict(self).items() if v or k not in unusual})


def decode(frames: list[bytes]) -> Table:
    """A request's table. Its `source` is the kind, without the format."""
    if len(frames) != 2:
        raise BadInput(f"a request is two frames, a kind and its rows, not {len(frames)}")
    kind, payload = frames[0][:100].decode(errors="replace"), frames[1]
    name = kind.removesuffix(".arrow")
    if name not in TABLES and kind not in (REPLAY, END):
        raise BadInput(f"unknown kind {quoted(kind)}; send records or crashes, or with .arrow")
    if len(payload) > MAX_BYTES:
        raise BadInput(f"{kind}: larger than the limit of {MAX_BYTES >> 20} MiB; split it")
    try:
        return Table(name, _from_json(payload) if kind == name else _from_foreign_arrow(payload))
    except (ValueError, OSError, pa.ArrowException) as error:
        raise BadInput(f"{kind}: {str(error)[:200]}") from error


def to_arrow(table: pa.Table, *, compression: str | None = None) -> bytes:
    sink = pa.BufferOutputStream()
    options = pyarrow.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pyarrow.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def from_arrow(payload: bytes) -> pa.Table:
    return pyarrow.ipc.open_stream(payload).read_all()


def _from_foreign_arrow(payload: bytes) -> pa.Table:
    try:
        _check_size(0, len(pyarrow.ipc.open_stream(payload).schema))
    except (OSError, pa.ArrowException) as error:
        raise ValueError("not an Arrow IPC stream") from error
    unpacked, source = 0, pa.BufferReader(payload)
    for number, message in enumerate(pyarrow.ipc.MessageReader.open_stream(source)):
        unpacked += _unpacked_size(message)
        if number > MAX_BATCHES or unpacked > MAX_UNPACKED:
            raise ValueError(
                f"more than the limit of {MAX_BATCHES:,} batches, "
                f"or of {MAX_UNPACKED >> 20} MiB once unpacked"
            )
    if source.tell() < len(payload):
        raise ValueError("bytes follow the end of the Arrow stream, and their rows would be lost")
    table = from_arrow(payload)
    _check_size(len(table), table.num_columns)
    table.validate(full=True)
    return table


def _unpacked_size(message: pyarrow.ipc.Message) -> int:
    """What its compressed buffers claim to hold. pyarrow would tell only by unpacking them.

    The numbers are the places of fields in the tables of Arrow's Message.fbs.
    """

    def child(table: flatbuffers.table.Table, place: int) -> flatbuffers.table.Table:
        return flatbuffers.table.Table(table.Bytes, table.Indirect(table.Pos + table.Offset(place)))

    if message.type not in ("record batch", "dictionary"):
        return 0
    try:
        metadata = message.metadata.to_pybytes()
        batch = child(flatbuffers.table.Table(metadata, *struct.unpack_from("<I", metadata)), 8)
        batch = child(batch, 6) if message.type == "dictionary" else batch
        if not (batch.Offset(10) and (buffers := batch.Offset(8))):
            return 0
        listed = metadata[batch.Vector(buffers) :][: 16 * batch.VectorLen(buffers)]
        starts = (start for start, length in struct.iter_unpack("<QQ", listed) if length)
        return sum(max(*struct.unpack_from("<q", message.body, start), 0) for start in starts)
    except (struct.error, TypeError, OverflowError) as error:
        raise ValueError("a damaged Arrow IPC stream") from error


def _from_json(payload: bytes) -> pa.Table:
    # Parsing too many rows takes seconds and gigabytes, and their punctuation already tells.
    text = np.frombuffer(payload, np.uint8)
    objects, arrays, commas, members = (np.count_nonzero(text == mark) for mark in b"{[,:")
    _check_size(int(max(objects, arrays - 1, commas - members + 1)), 0)
    try:
        rows = from_json(payload or b"[]")
    except ValueError as error:
        raise ValueError(f"not valid JSON: {error}") from error
    if not isinstance(rows, list):
        raise ValueError("the rows must be a JSON array of objects")
    # A row that is not an object has no time, and so is rejected alone.
    rows = [row if isinstance(row, dict) else {} for row in rows]
    keys = set().union(*rows)
    _check_size(len(rows), len(keys))
    if any(key != column_name(key) for key in keys):
        names = {key: column_name(key) for key in keys}
        rows = [{names[key]: value for key, value in row.items()} for row in rows]
        keys = set(names.values())
    columns = {key: _column([row.get(key) for row in rows]) for key in sorted(keys)}
    return pa.table(columns or {"": pa.nulls(len(rows))})


def _column(values: list[Any]) -> pa.Array:
    """Cells of mixed or nested types become text, so that each is judged alone."""
    types = set(map(type, values)) - {type(None)}
    if types == {str}:
        return pa.array(values, pa.string())
    if types <= {int, float}:
        try:
            return pa.array(values, pa.float64() if float in types else pa.int64())
        except OverflowError, pa.ArrowInvalid:
            pass
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise ValueError(f"more than the limit of {MAX_ROWS:,} rows or {MAX_COLUMNS} columns")
