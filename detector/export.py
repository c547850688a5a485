"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from feeds.table import NUMBER

HARM_COLUMNS = ("injury_chance", "crash_cost", "expected_harm")


def spreadsheet(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    table = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    table.writeheader()
    table.writerows({name: inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def alarm_row(alarm: Mapping[str, Any]) -> dict[str, Any]:
    first, last = alarm["mileposts"]
    stations = " ".join(alarm["stations"])
    return {**alarm, "first_milepost": first, "last_milepost": last, "stations": stations}


def inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula. A negative number is safe."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if risky and not NUMBER.fullmatch(str(value)) else value
