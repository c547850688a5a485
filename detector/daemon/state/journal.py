"""The synced log of all that was accepted. Crash reports stay; records move to the archive."""

import json
import zlib
from collections.abc import Iterator, Sequence
from typing import Literal

import pyarrow as pa

from detector.daemon.state.database import Database
from feeds import wire
from feeds.crashes import Report

# `crashes` come from the crash feed, and so show it to be alive. `reports` come from operators.
type Kind = Literal[
    "records", "crashes", "reports", "crash_silence", "silence", "end", "checkpoint"
]

_REPORTS = "kind IN ('crashes', 'reports')"


class Journal:
    def __init__(self, database: Database) -> None:
        self.position = 0  # of the last entry appended by this process
        self._database = database

    def append(self, kind: Kind, payload: bytes = b"") -> int:
        with self._database.writing() as db:
            insert = "INSERT INTO log (kind, payload) VALUES (?, ?) RETURNING position"
            ((self.position,),) = db.execute(insert, (kind, payload))
        return int(self.position)

    def entries(self, *, after: int) -> Iterator[tuple[int, Kind, bytes]]:
        query = "SELECT position, kind, payload FROM log WHERE position > ? ORDER BY position"
        return self._database.rows(query, after)

    def records(self, *, until: int) -> Iterator[tuple[str, pa.Table]]:
        """Each entry has a name that sorts by arrival, and that no other journal would give."""
        query = "SELECT position, payload FROM log WHERE kind = 'records' AND position <= ?"
        for position, payload in self._database.rows(f"{query} ORDER BY position", until):
            yield f"{position:012}-{zlib.crc32(payload):08x}", wire.from_arrow(payload)

    def reports(self, *, until: int) -> list[Report] | None:
        """Every version, in order of arrival. None if nothing has ever spoken of crashes."""
        query = f"SELECT payload FROM log WHERE {_REPORTS} AND position <= ? ORDER BY position"
        entries = [unpack(payload) for (payload,) in self._database.rows(query, until)]
        return [*reports for reports in entries] if entries else None

    def trim(self, *, before: int, reports_before: int) -> None:
        """Drop what a checkpoint has made needless, and the reports of crashes before a time."""
        newest = "SELECT max(value ->> 'time') FROM json_each(CAST(payload AS TEXT))"
        expired = f"CASE WHEN {_REPORTS} THEN ({newest}) < ? ELSE TRUE END"
        with self._database.writing() as db:
            db.execute(
                f"DELETE FROM log WHERE position < ? AND {expired}", (before, reports_before)
            )


def pack(reports: Sequence[Report]) -> bytes:
    return json.dumps(list(map(vars, reports))).encode()


def unpack(payload: bytes) -> list[Report]:
    return [Report(**row) for row in json.loads(payload)]
