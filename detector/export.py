"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def spreadsheet(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    table = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    table.writeheader()
    table.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def alarm_row(alarm: Mapping[str, Any]) -> dict[str, Any]:
    first, last = alarm["mileposts"]
    stations = " ".join(alarm["stations"])
    return {**alarm, "first_milepost": first, "last_milepost": last, "stations": stations}


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if risky else value
