"""Time stamps as people write them. What could mean two instants is refused, never guessed."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
lazy from dateutil import parser, tz

from feeds.arrays import NEVER, Ints
from feeds.errors import BadInput
from feeds.settings import FeedSettings, known_zone
from feeds.table import Table, Unsettled, quoted

_EARLIEST, _LATEST = (int(datetime(y, 1, 1, tzinfo=UTC).timestamp()) for y in (1980, 2100))
_PER_SECOND = frozendict(s=1, ms=10**3, us=10**6, ns=10**9)
_QUARTER = 900  # seconds: clocks change only on a quarter hour
_NO_TICKS = -(2**63)
_NUMERIC_DATE = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)\b")
_HAS_CLOCK = re.compile(r"\d:\d\d|\dT\d{4}")
_CLOCK_CHANGE = "falls in a clock change in {}: write it with its UTC offset"
_NOT_A_TIME = "is not a date and time such as 2024-07-08T06:00:00-05:00"


def stamps(table: Table, name: str, feed: FeedSettings, *, required: bool = True) -> Ints:
    """A column of times. A blank cell that is not `required` is NEVER."""
    times, again = local_stamps(table, name, feed, required=required)
    table.reject(again > 0, name, _CLOCK_CHANGE.format(feed.timezone))
    return times


def local_stamps(
    table: Table,
    name: str,
    feed: FeedSettings,
    *,
    required: bool = True,
    read: Callable[[str], datetime] | None = None,
) -> tuple[Ints, Ints]:
    """The times, and in how many seconds a clock that is set back shows each again, else 0."""
    column = table.column(name)
    repeats: dict[str, float] = {}
    if pa.types.is_timestamp(column.type) and column.type.tz:
        unit = _PER_SECOND[column.type.unit]
        ticks = column.cast(pa.int64()).fill_null(_NO_TICKS).to_numpy()
        blank, seconds = ticks == _NO_TICKS, (ticks + unit // 2) // unit
    else:
        order = feed.date_order or _date_order(table.words(name)[0])

        def parse(word: str) -> float:
            moment = read(word) if read else moment_of(word, order, feed.timezone)
            first, second = _instants(moment, feed.timezone)
            if second > first:
                repeats[word] = second - first
            return first

        parsed = table.parsed(name, parse)
        blank, seconds = np.isnan(parsed), np.rint(np.nan_to_num(parsed)).astype(np.int64)
    invalid = (seconds < _EARLIEST) | (seconds >= _LATEST)
    table.reject(blank & required, name, _NOT_A_TIME)
    table.reject(invalid & ~blank, name, "is not between 1980 and 2100")
    seconds[invalid] = NEVER
    again = np.zeros(len(table), np.int32)
    if repeats:
        again[:] = np.nan_to_num(table.parsed(name, lambda word: repeats.get(word, 0)))
    return np.asarray(seconds), again


def date_order(columns: Iterable[list[str]]) -> str:
    """From the first of a column's pieces that settles it. Reads on only while that might help."""
    for words in columns:
        if (order := _date_order(words)) or not any(map(_NUMERIC_DATE.match, words)):
            return order
    return ""


def column_zone(table: Table, name: str) -> str:
    """A fixed offset, such as -05:00, is not a zone."""
    try:
        return known_zone(getattr(table.column(name).type, "tz", None) or "")
    except ValueError:
        return ""


def boundary(text: str, zone: str) -> int:
    """A date, meaning its first moment in `zone`, or a date and time, as a user types it.

    >>> iso(boundary("2022-01-15", "America/Los_Angeles"))
    '2022-01-15T08:00:00Z'
    """
    try:
        (time,) = set(_instants(datetime.fromisoformat(text), zone or "UTC"))
        return int(time)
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


def moment_of(word: str, order: str, zone: str) -> datetime:
    """An abbreviation such as CDT is read only if it is what `zone` calls that moment."""
    if not _HAS_CLOCK.search(word):
        raise ValueError(_NOT_A_TIME)
    if match := _NUMERIC_DATE.match(word):
        first, second, year = map(int, match.groups())
        if not order and first != second:
            raise Unsettled("may be day first or month first: set feed.date_order")
        month, day = (second, first) if order == "day-first" else (first, second)
        year = year if year > 99 else date.strptime(match[3], "%y").year
        word = f"{year}-{month:02}-{day:02}{word[match.end() :]}"
    try:
        return datetime.fromisoformat(word)
    except ValueError:
        return _spelled_out(word, zone)


def _spelled_out(word: str, zone: str) -> datetime:
    abbreviations = []

    def offset_of(name: str | None, offset: int | None) -> tzinfo | None:
        if offset is None and name:
            abbreviations.append(name)
        return None if offset is None else tz.tzoffset(None, offset)

    # dateutil takes GMT+2 to be west of Greenwich, and fills a missing field from its default.
    word = re.sub(r"(GMT|UTC)(?=[+-])", "", word[:100])
    defaults = (datetime.min.replace(year=n, month=n, day=n) for n in (1, 3))  # noqa: DTZ901
    try:
        one, other = (parser.parse(word, default=each, tzinfos=offset_of) for each in defaults)
    except ValueError, ArithmeticError:
        raise ValueError(_NOT_A_TIME) from None
    # It also swaps a month above 12 with the day.
    if one != other or re.match(r"\d{4}[/.-](1[3-9]|[23]\d)", word):
        raise ValueError(_NOT_A_TIME)
    if not abbreviations:
        return one
    for fold in (0, 1):
        local = one.replace(tzinfo=ZoneInfo(zone or "UTC"), fold=fold)
        if local.tzname() == abbreviations[0]:
            return local
    raise Unsettled("has a zone abbreviation: write an offset such as -05:00, or set its timezone")


def _instants(moment: datetime, zone: str) -> tuple[float, float]:
    """The first and last times at which a clock shows it."""
    if moment.tzinfo:
        return moment.timestamp(), moment.timestamp()
    if not zone:
        raise Unsettled(
            "has no UTC offset: set timezone in dataset.toml or the configuration, "
            "or import it with --timezone"
        )
    local = moment.replace(tzinfo=ZoneInfo(zone))
    first, last = local.timestamp(), local.replace(fold=1).timestamp()
    if last < first:
        raise ValueError(_CLOCK_CHANGE.format(zone))
    return first, last
