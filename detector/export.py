"""Alarms as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def spreadsheet(columns: Sequence[str], alarms: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    table = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    table.writeheader()
    for alarm in alarms:
        first, last = alarm["mileposts"]
        row = {**alarm, "first_milepost": first, "last_milepost": last}
        row["stations"] = " ".join(alarm["stations"])
        table.writerow({name: _inert(value) for name, value in row.items()})
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if risky else value
