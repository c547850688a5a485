"""A check in the terminal, and as a page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from replay.check.check import Check
from replay.check.plots import plots
from replay.check.verdict import detector
from replay.display import SIMULATED, percent, printable, say, table
from replay.pages import write_pages

MOST_SHOWN = 40  # faults


def show_check(summary: Mapping[str, Any]) -> None:
    for line in summary["verdict"] + [SIMULATED] * summary["simulated"]:
        say(line)
    if faults := summary["faults"]:
        rows = table("detector", "rule", "minutes", "of its time", "first")
        for each in faults[:MOST_SHOWN]:
            figures = (f"{each['minutes']:,}", percent(each["share"]), each["from"][:16])
            rows.add_row(printable(detector(each)), each["rule"], *figures)
        say(rows)
        if len(faults) > MOST_SHOWN:
            say(f"The report has the other {len(faults) - MOST_SHOWN:,}.")


def write_check(result: Check, folder: Path) -> None:
    write_pages(folder, "check/report.html", result.summary, plots(result))
