"""Crash reports, with their corrections and withdrawals."""

import re
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from feeds.arrays import MINUTE, NEVER
from feeds.settings import FeedSettings
from feeds.stamps import iso, stamps
from feeds.stations import MAX_LANES, Network, places
from feeds.table import Table
from feeds.table_files import read_table

COLUMNS = ("time", "road", "direction", "milepost")
LOGGING_DELAY = 5 * MINUTE

KABCO = "OCBAK"  # the police's scale of injury, from none to fatal
_SEVERITIES = frozendict(
    O="o|pdo|no (apparent )?injury|uninjured|(property )?damage only",
    C="c|injury|injured|possible( injury)?",
    B="b|(suspected )?(minor|slight|evident|non ?incapacitating)( injury)?",
    A="a|(suspected )?(serious|severe|major|disabling|incapacitating)( injury)?",
    K="k|fatal( injury)?|fatality|killed",
)

type Key = str | tuple[int, str, str, float]


@dataclass(frozen=True)
class Report:
    time: int
    road: str
    direction: str
    milepost: float
    logged_at: int
    id: str = ""
    lane: int = 0
    severity: str = ""
    withdrawn: bool = False

    @property
    def key(self) -> Key:
        return self.id or (self.time, self.road.casefold(), self.direction, self.milepost)

    def to_row(self) -> dict[str, Any]:
        return vars(self) | {"time": iso(self.time), "logged_at": iso(self.logged_at)}


@lru_cache
def kabco(severity: str) -> str:
    """The letter that a log's word stands for, if any.

    >>> kabco("Non-incapacitating injury"), kabco("Fatal Injury (K)"), kabco("3")
    ('B', 'K', '')
    """
    words = " ".join(re.findall(r"[^\W_]+", severity))
    for letter, own in _SEVERITIES.items():
        if re.fullmatch(f"({letter} )?({own})( {letter})?", words, re.I):
            return letter
    return ""


def reports_table(reports: list[Report]) -> pa.Table:
    rows = [report.to_row() for report in reports]
    return pa.table({field.name: [row[field.name] for row in rows] for field in fields(Report)})


def parse_reports(table: Table, feed: FeedSettings) -> list[Report]:
    """A report for every row of the table, including those that it marks as bad."""
    table.require(COLUMNS)
    time = stamps(table, "time", feed)
    roads, directions, mileposts = places(table)
    logged = stamps(table, "logged_at", feed, required=False)
    table.reject((logged != NEVER) & (logged < time), "logged_at", "is before the crash's time")
    rows = zip(
        time.tolist(),
        roads,
        directions,
        mileposts.tolist(),
        np.where(logged == NEVER, time + LOGGING_DELAY, logged).tolist(),
        table.texts("id"),
        table.integers("lane", most=MAX_LANES).tolist(),
        table.texts("severity", keep="none"),
        table.flags("withdrawn").tolist(),
        strict=True,
    )
    return [Report(*row) for row in rows]


def read_reports(path: Path, feed: FeedSettings) -> list[Report]:
    """The reports of a file, in the order in which they were logged."""
    table = read_table(path, COLUMNS)
    reports = parse_reports(table, feed)
    table.check()
    if "logged_at" not in table:
        reports = logged_in_turn(reports)
    return sorted(reports, key=lambda report: report.logged_at)


def logged_in_turn(reports: list[Report]) -> list[Report]:
    """So that a later row corrects an earlier one, even when it moves the crash back in time."""
    latest: dict[Key, int] = {}
    in_turn = []
    for report in reports:
        latest[report.key] = max(report.logged_at, latest.get(report.key, NEVER))
        in_turn.append(replace(report, logged_at=latest[report.key]))
    return in_turn


class CrashLog:
    """Every version of every report, so that sending one again changes nothing."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._versions: dict[Key, list[Report]] = {}

    def __contains__(self, report: Report) -> bool:
        return report in self._versions.get(report.key, ())

    def has_key(self, key: Key) -> bool:
        return key in self._versions

    def add(self, report: Report) -> list[tuple[int, Report]]:
        """What each corridor must be told. A report that moves is withdrawn from the old one."""
        if report in self:
            return []
        versions = self._versions.setdefault(report.key, [])
        here = self._network.corridor(report.road, report.direction)
        news = [(here, report)]
        if versions:
            before = self._network.corridor(versions[-1].road, versions[-1].direction)
            if before != here:
                gone = replace(versions[-1], withdrawn=True, logged_at=report.logged_at)
                news.append((before, gone))
        versions.append(report)
        return [(corridor, each) for corridor, each in news if corridor is not None]
