"""Time stamps as people write them. What could mean two instants is refused, never guessed."""

import re
from datetime import UTC, date, datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
lazy from dateutil import parser, tz

from feeds.arrays import NEVER, Ints
from feeds.errors import BadInput
from feeds.settings import FeedSettings
from feeds.table import Table, quoted

_EARLIEST, _LATEST = (int(datetime(y, 1, 1, tzinfo=UTC).timestamp()) for y in (1980, 2100))
_PER_SECOND = frozendict(s=1, ms=10**3, us=10**6, ns=10**9)
_QUARTER = 900  # seconds: clocks change only on a quarter hour
_NO_TICKS = -(2**63)
_NUMERIC_DATE = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)\b")
_HAS_CLOCK = re.compile(r"\d:\d\d|\dT\d{4}")
_NOT_A_TIME = "is not a date and time such as 2024-07-08T06:00:00-05:00"


def stamps(table: Table, name: str, feed: FeedSettings, *, required: bool = True) -> Ints:
    """A column of times. A blank cell that is not `required` is NEVER."""
    column = table.column(name)
    if pa.types.is_timestamp(column.type) and column.type.tz:
        unit = _PER_SECOND[column.type.unit]
        ticks = column.cast(pa.int64()).fill_null(_NO_TICKS).to_numpy()
        blank, seconds = ticks == _NO_TICKS, (ticks + unit // 2) // unit
    else:
        order = feed.date_order or _date_order(table.words(name)[0])
        parsed = table.parsed(name, lambda word: _instant(_moment(word, order), feed.timezone))
        blank, seconds = np.isnan(parsed), np.rint(np.nan_to_num(parsed)).astype(np.int64)
    invalid = (seconds < _EARLIEST) | (seconds >= _LATEST)
    table.reject(blank & required, name, _NOT_A_TIME)
    table.reject(invalid & ~blank, name, "is not between 1980 and 2100")
    seconds[invalid] = NEVER
    return np.asarray(seconds)


def boundary(text: str, zone: str) -> int:
    """A date, meaning its first moment in `zone`, or a date and time, as a user types it.

    >>> iso(boundary("2022-01-15", "America/Los_Angeles"))
    '2022-01-15T08:00:00Z'
    """
    try:
        return int(_instant(datetime.fromisoformat(text), zone or "UTC"))
    except ValueError as error:
        raise BadInput(
            f"{quoted(text)} is not one moment, such as 2022-01-15 or 2022-01-15T06:00-08:00"
        ) from error


def iso(time: int, zone: str = "") -> str:
    moment = datetime.fromtimestamp(time, ZoneInfo(zone) if zone else UTC)
    return moment.isoformat().replace("+00:00", "Z")


def wall_clock(times: Ints, zone: str) -> Ints:
    """The times as a clock in `zone` shows them, in seconds since its own 1970 began."""
    quarters, index = np.unique(times // _QUARTER, return_inverse=True)
    place = ZoneInfo(zone or "UTC")
    offsets = [datetime.fromtimestamp(q * _QUARTER, place).utcoffset() for q in quarters.tolist()]
    return np.asarray(
        times
        + np.array([offset.total_seconds() if offset else 0 for offset in offsets], int)[index]
    )


def _date_order(words: list[str]) -> str:
    """Which of day and month leads, if the column itself settles it."""
    dates = [match for word in words if (match := _NUMERIC_DATE.match(word))]
    day_first, month_first = (any(int(match[part]) > 12 for match in dates) for part in (1, 2))
    return "" if day_first == month_first else "day-first" if day_first else "month-first"


def _moment(word: str, order: str) -> datetime:
    if not _HAS_CLOCK.search(word):
        raise ValueError(_NOT_A_TIME)
    if match := _NUMERIC_DATE.match(word):
        first, second, year = map(int, match.groups())
        if not order and first != second:
            raise ValueError("may be day first or month first: set feed.date_order")
        month, day = (second, first) if order == "day-first" else (first, second)
        year = year if year > 99 else date.strptime(match[3], "%y").year
        word = f"{year}-{month:02}-{day:02}{word[match.end() :]}"
    try:
        return datetime.fromisoformat(word)
    except ValueError:
        return _spelled_out(word)


def _spelled_out(word: str) -> datetime:
    def zone(name: str | None, offset: int | None) -> tzinfo | None:
        if offset is None and name:
            raise LookupError
        return None if offset is None else tz.tzoffset(None, offset)

    # dateutil takes GMT+2 to be west of Greenwich, and fills a missing field from its default.
    word = re.sub(r"(GMT|UTC)(?=[+-])", "", word[:100])
    defaults = (datetime.min.replace(year=n, month=n, day=n) for n in (1, 3))  # noqa: DTZ901
    try:
        one, other = (parser.parse(word, default=each, tzinfos=zone) for each in defaults)
    except LookupError:
        raise ValueError("has a zone abbreviation: write an offset such as -05:00") from None
    except ValueError, ArithmeticError:
        raise ValueError(_NOT_A_TIME) from None
    # It also swaps a month above 12 with the day.
    if one != other or re.match(r"\d{4}[/.-](1[3-9]|[23]\d)", word):
        raise ValueError(_NOT_A_TIME)
    return one


def _instant(moment: datetime, zone: str) -> float:
    if moment.tzinfo:
        return moment.timestamp()
    if not zone:
        raise ValueError("has no UTC offset: set timezone in dataset.toml or the configuration")
    local = moment.replace(tzinfo=ZoneInfo(zone))
    if local.utcoffset() != local.replace(fold=1).utcoffset():
        raise ValueError(f"falls in a clock change in {zone}: write it with its UTC offset")
    return local.timestamp()
