"""The times in anyone's table: in one column or two, as text or as seconds since 1970."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from feeds.arrays import DAY, Ints
from feeds.errors import BadInput
from feeds.formats.base import Job
from feeds.formats.columns import Sheet, ends, plain
from feeds.stamps import column_zone, date_order, local_stamps, moment_of, wall_clock
from feeds.table import Table, Unsettled, quoted

_MIDNIGHT = re.compile(r"[ T]+(0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM)(Z|\+00:?00)?$", re.I)
_SERIAL_ZERO = datetime(1899, 12, 30)  # noqa: DTZ001
_DAY_ZERO = re.compile(r"(1899-12-3[01]|1900-01-0[01]|1970-01-01)[ T]")  # of a spreadsheet's clock
_BARE = re.compile(
    r"(\d{1,4})(?:[.,](\d+))?( ?(?:hrs?|[ap]\.?m\.?))?", re.I
)  # 935, 14.35, 1435 hrs


class Clock:
    def __init__(self, sheet: Sheet, job: Job, more: dict[str, str] | None = None) -> None:
        columns, mapping = sheet.columns, sheet.mapping
        columns.require("time", "date")
        heading = columns.heading("time") or ""
        self._columns, self._job, self._named = columns, job, mapping.time is not None
        self._format = mapping.time_format or "unix" * bool(re.search("unix|epoch", plain(heading)))
        self.ends = ends(heading)
        words = (self._joined(table).words("time")[0] for table in sheet.pieces(more, count=False))
        order = mapping.date_order or date_order(words) or job.feed.date_order
        zone = mapping.timezone or "UTC" * (columns.unit(heading) == "UTC") or job.feed.timezone
        self.feed = job.feed.model_copy(update={"date_order": order, "timezone": zone})

    def stamps(self, table: Table) -> tuple[Ints, Ints]:
        if zone := column_zone(self._joined(table), "time"):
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
        if ":" not in word and re.search(r"\d [\d.,]{1,8}$", word):
            setting = self._columns.setting("time_format", 'such as "%m/%d/%Y %H"')
            raise Unsettled(f"ends in a number that may be hours, minutes or a fraction: {setting}")
        try:
            return moment_of(word, self.feed.date_order, self.feed.timezone)
        except Unsettled as error:
            setting = self._columns.setting("date_order", '"month-first" or "day-first"')
            raise Unsettled(str(error).replace("set feed.date_order", setting)) from None

    def refuse_midnights(self, table: Table, times: Ints) -> None:
        """A spreadsheet shows a date without a time as its midnight."""
        sound = times[~table.bad]
        enough = len(sound) >= (3 if self._columns.heading("time") else 1)
        if enough and not (wall_clock(sound, self.feed.timezone) % DAY).any():
            raise self._columns.lacks(
                "with a time other than midnight", f"; {self._columns.setting('time')}"
            )

    def _joined(self, table: Table) -> Table:
        """With any date put before its time, and any AM or PM after."""
        if "time" not in table:
            table.put("time", table.column("date"))
        elif ("date" in table or "am_pm" in table) and not getattr(
            table.column("time").type, "tz", None
        ):
            columns = [table.words(name) for name in ("date", "time", "am_pm")]
            (dates, clocks, halves), indexes = zip(*columns, strict=True)
            sizes = (len(dates), len(clocks), len(halves))
            kinds, index = np.unique(np.ravel_multi_index(indexes, sizes), return_inverse=True)
            clocks = clocks if self._format not in ("", "excel") else clock_times(clocks)
            rows = np.transpose(np.unravel_index(kinds, sizes)).tolist()
            words = [self._stamp(dates[d], clocks[c], halves[h]) for d, c, h in rows]
            table.put("time", pa.DictionaryArray.from_arrays(index, pa.array(words, pa.string())))
        return table

    def _stamp(self, date: str, clock: str, half: str) -> str:
        date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _MIDNIGHT.sub("", date))
        if ":" in date:
            if clock in date or not clock:
                return date
            if not self._named:
                both = " or ".join(quoted(self._columns.heading(name)) for name in ("date", "time"))
                setting = self._columns.setting("time", 'one of them, and date = ""')
                raise BadInput(f"{self._columns.source}: the time may be that in {both}; {setting}")
        whole = re.match(r"\d+[/.-]\d+[/.-]\d+.*:|\d{9}", clock)
        return " ".join(filter(None, ("" if whole else date, clock, half)))


def clock_times(words: list[str]) -> list[str]:
    """With colons, where a column's bare numbers show how they are meant. Others stay as they are.

    >>> clock_times(["935", "5"]), clock_times(["14.35", "16.3", "9"]), clock_times(["14", "9"])
    (['09:35', '00:05'], ['14:35', '16:30', '09:00'], ['14', '9'])
    """
    words = [_DAY_ZERO.sub("", word) for word in words]
    bare = {word: match for word in words if (match := _BARE.fullmatch(word))}
    decimals = {match[2] for match in bare.values() if match[2]}
    of_a_day = any(len(each) > 2 for each in decimals) and all(m[1] == "0" for m in bare.values())
    # A quarter or a half might be of an hour, and so tells nothing.
    dotted = any(len(each) == 2 and each not in ("25", "50") for each in decimals)
    dotted &= all(len(each) <= 2 and each < "6" for each in decimals)
    military = not decimals and any(len(match[1]) > 2 for match in bare.values())

    def spelled(match: re.Match[str]) -> str:
        half = match[3] if match[3] and "m" in match[3].lower() else ""
        if of_a_day:
            return str(timedelta(seconds=round(float(f"0.{match[2] or 0}") * DAY)))
        if dotted or (half and len(match[1]) <= 2 and not match[2]):
            return f"{int(match[1]):02}:{(match[2] or '').ljust(2, '0')}{half}"
        hours, minutes = divmod(int(match[1]), 100)
        return f"{hours:02}:{minutes:02}{half}" if military else match[0]

    return [spelled(bare[word]) if word in bare else word for word in words]
