"""The archive: every accepted record and crash report, as a dataset in Parquet."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from feeds.arrays import DAY, FOREVER, NEVER, Ints
from feeds.crashes import Report, logged_in_turn, reports_table
from feeds.dataset import Description
from feeds.files import replacing
from feeds.records import STORED_TIME
from feeds.stamps import iso

FORMAT_VERSION = 1
FILE_ROWS = 1_000_000

log = logging.getLogger(__name__)


class Archive:
    """Writing the same again changes nothing, so a checkpoint that was cut short can be redone."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._records = folder / "records"
        for scratch in folder.rglob(".*.parquet.*"):
            scratch.unlink()

    def add(self, entries: Iterable[tuple[str, pa.Table]]) -> None:
        """Records from the journal, in a file for each day, named after their first entry."""
        held: list[tuple[str, pa.Table]] = []
        rows = 0
        for entry in entries:
            held.append(entry)
            if (rows := rows + len(entry[1])) >= FILE_ROWS:
                self._add(held)
                held, rows = [], 0
        if held:
            self._add(held)

    def read(self, start: int, end: int = FOREVER) -> Iterator[pa.Table]:
        """The records stamped from `start` until before `end`."""
        start, end = max(start, 0), min(end, 2**32)
        span = [
            ("time", ">=", pa.scalar(start * 1000, STORED_TIME)),
            ("time", "<", pa.scalar(end * 1000, STORED_TIME)),
        ]
        for day in self._days(start, end):
            for path in sorted(day.glob("[!.]*.parquet")):
                try:
                    yield pyarrow.parquet.read_table(path, filters=span, partitioning=None)
                except (OSError, pa.ArrowException) as error:
                    log.error("%s cannot be read, and is passed over: %s", path, error)

    def describe(self, stations: pa.Table, *, zone: str, simulated: bool) -> None:
        """A station that has left the list stays here, and so do its lanes, for its old records."""
        path = self.folder / "stations.parquet"
        before = pyarrow.parquet.read_table(path).to_pylist() if path.exists() else []
        rows = {row["station"]: row for row in before}
        for row in stations.to_pylist():
            old = rows.get(row["station"], row)
            rows[row["station"]] = row | {"lanes": row["lanes"] and max(row["lanes"], old["lanes"])}
        if list(rows.values()) != before:
            _write(pa.Table.from_pylist(list(rows.values()), stations.schema), path)
        simulated |= Description.of(self.folder).simulated
        Description(timezone=zone, simulated=simulated).save(self.folder)

    def set_reports(self, reports: list[Report]) -> None:
        _write(reports_table(logged_in_turn(reports)), self.folder / "crashes.parquet")

    def delete(self, *, before: int) -> None:
        """The days that ended by then."""
        for day in self._days(0, before // DAY * DAY):
            shutil.rmtree(day)

    def _days(self, start: int, end: int) -> list[Path]:
        if end <= start:
            return []
        first, last = _date(start), _date(end - 1)
        days = self._records.glob(first if first == last else "????-??-??")
        return sorted(day for day in days if first <= day.name <= last)

    def _add(self, entries: list[tuple[str, pa.Table]]) -> None:
        table = pa.concat_tables(table for _, table in entries).unify_dictionaries()
        days: Ints = table["time"].cast(pa.int64()).to_numpy() // DAY
        table = table.set_column(0, "time", table["time"].cast(STORED_TIME))
        if (days[1:] < days[:-1]).any():
            order = np.argsort(days, kind="stable")
            table, days = table.take(order), days[order]
        starts = np.flatnonzero(np.diff(days, prepend=NEVER)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(days)], strict=True):
            folder = self._records / _date(int(days[start]) * DAY)
            _write(table[start:stop], folder / f"{entries[0][0]}.parquet")


def _date(time: int) -> str:
    return iso(time)[:10]


def _write(table: pa.Table, path: Path) -> None:
    table = table.replace_schema_metadata({"format_version": str(FORMAT_VERSION)})
    with replacing(path, synced=True) as scratch:
        pyarrow.parquet.write_table(table, scratch, compression="zstd", row_group_size=2**18)
