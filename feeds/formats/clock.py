"""The times in anyone's table: in one column or two, as text or as seconds since 1970."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from feeds.arrays import DAY, Ints
from feeds.formats.base import Job
from feeds.formats.columns import Sheet, plain
from feeds.stamps import column_zone, date_order, local_stamps, moment_of
from feeds.table import Table, Unsettled

_MIDNIGHT = re.compile(r"[ T]+(0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM)(Z|\+00:?00)?$", re.I)
_SERIAL_ZERO = datetime(1899, 12, 30)  # noqa: DTZ001
_DAY_ZERO = re.compile(r"(1899-12-3[01]|1900-01-0[01]|1970-01-01)[ T]")  # of a spreadsheet's clock
_FIGURES = re.compile(
    r"(\d{0,2}?)[.h]?(\d\d?)( ?(hrs?|[ap]\.?m\.?))?", re.I
)  # 935, 14.35, 1435 hrs


class Clock:
    def __init__(self, sheet: Sheet, job: Job, more: dict[str, str] | None = None) -> None:
        columns, mapping = sheet.columns, sheet.mapping
        columns.require("time", "date")
        heading = columns.heading("time") or ""
        self._columns, self._job = columns, job
        self._format = mapping.time_format or "unix" * bool(re.search("unix|epoch", plain(heading)))
        self.ends = plain(heading).startswith("end")
        words = (_joined(table).words("time")[0] for table in sheet.pieces(more, count=False))
        order = mapping.date_order or date_order(words) or job.feed.date_order
        zone = mapping.timezone or "UTC" * (columns.unit(heading) == "UTC") or job.feed.timezone
        self.feed = job.feed.model_copy(update={"date_order": order, "timezone": zone})

    def stamps(self, table: Table) -> tuple[Ints, Ints]:
        if zone := column_zone(_joined(table), "time"):
            self._job.zones.append(zone)
        return self.column(table, "time")

    def column(self, table: Table, name: str, *, required: bool = True) -> tuple[Ints, Ints]:
        read: Callable[[str], datetime] = self._read
        return local_stamps(table, name, self.feed, required=required, read=read)

    def _read(self, word: str) -> datetime:
        try:
            if self._format == "unix":
                seconds = float(word.replace(",", "."))
                return datetime.fromtimestamp(seconds / (1000 if seconds > 1e11 else 1), UTC)
            if self._format == "excel":
                days, _, clock = word.replace(",", ".").partition(" ")
                moment = _SERIAL_ZERO + timedelta(seconds=round(float(days) * DAY))
                return moment_of(f"{moment:%Y-%m-%d} {clock}", "", "") if clock else moment
            if self._format:
                return datetime.strptime(word, self._format)  # noqa: DTZ007
        except ValueError, OverflowError, OSError, re.PatternError:
            raise ValueError(f"does not fit the time_format {self._format}") from None
        if re.fullmatch(r"(\d{9,14}|\d{5})([.,]\d+)?( .+)?", word):
            setting = self._columns.setting(
                "time_format", '"unix", "excel" or such as "%Y%m%d%H%M"'
            )
            raise Unsettled(f"is a bare number: {setting}")
        try:
            return moment_of(word, self.feed.date_order, self.feed.timezone)
        except Unsettled as error:
            setting = self._columns.setting("date_order", '"month-first" or "day-first"')
            raise Unsettled(str(error).replace("set feed.date_order", setting)) from None


def _joined(table: Table) -> Table:
    """With any date put before its time."""
    if "date" in table and "time" not in table:
        table.put("time", table.column("date"))
    elif "date" in table and not pa.types.is_timestamp(table.column("time").type):
        (dates, date), (clocks, clock) = table.words("date"), table.words("time")
        pairs, index = np.unique(date.astype(np.int64) * len(clocks) + clock, return_inverse=True)
        words = [_stamp(dates[pair // len(clocks)], clocks[pair % len(clocks)]) for pair in pairs]
        table.put("time", pa.DictionaryArray.from_arrays(index, pa.array(words, pa.string())))
    return table


def _stamp(date: str, clock: str) -> str:
    """
    >>> _stamp("7/18/2024 0:00", "935"), _stamp("20240718", "1899-12-31 14:35:00")
    ('7/18/2024 09:35', '2024-07-18 14:35:00')
    """
    clock = _DAY_ZERO.sub("", clock)
    if re.match(r"\d+[/.-]\d+[/.-]\d+.*:|\d{9}", clock):
        return clock
    if match := _FIGURES.fullmatch(clock):
        half = match[3] if match[3] and "m" in match[3].lower() else ""
        # A lone 9 may be nine o'clock or nine past midnight, and is left to be refused.
        if len(match[2]) == 2 and (match[1] or not half):
            clock = f"{int(match[1] or 0):02}:{match[2]}{half}"
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _MIDNIGHT.sub("", date))
    return f"{date} {clock}".strip()
