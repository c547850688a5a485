"""What Caltrans PeMS's files share: no header, local stamps, and the same station types."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from feeds.arrays import Floats, Ints
from feeds.errors import BadInput
from feeds.formats.base import Job
from feeds.inputs import Input
from feeds.settings import FeedSettings
from feeds.stamps import date_order, local_stamps
from feeds.table import Table
from feeds.table_files import Layout, splits

ZONE = "America/Los_Angeles"
MAINLINE = "ML"
LANES = range(1, 9)

STAMP, ID, NUMBER = r".*\d.*\d:\d\d.*", r"\d[\d.,\s]*", r"[-+.,\dEe]*"


def first_row(file: Input, patterns: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """The first early line whose fields begin so: the lines of title, its separator and fields."""
    for number, separator, fields in splits(file):
        matches = map(re.fullmatch, patterns, map(str.strip, fields), strict=False)
        if len(fields) >= len(patterns) and all(matches):
            # A line above it that has a stamp among its fields is a bad row, and not a title.
            rows = (_is_row(line, separator) for line in file.lines[: number - 1])
            return next((n for n, row in enumerate(rows) if row), number - 1), separator, fields
    return None


def _is_row(line: str, separator: str) -> bool:
    return line.strip(separator).count(separator) > 3 and bool(re.search(r"\d:\d\d", line))


def layout(file: Input, patterns: Sequence[str], headings: Sequence[str], **more: Any) -> Layout:
    if not (found := first_row(file, patterns)):
        raise BadInput(f"{file.name}: no line begins with {', '.join(headings[: len(patterns)])}")
    return Layout(*found[:2], headings, **more)


def lane_headings(*measures: str) -> list[str]:
    return [f"{measure}_{lane}" for lane in LANES for measure in measures]


def by_lane(table: Table, measure: str, read: Callable[..., Floats] = Table.numbers) -> Floats:
    """By row and lane."""
    names = [name for name in table.data.column_names if re.fullmatch(rf"{measure}_\d+", name)]
    return np.stack([read(table, name) for name in names], axis=1, dtype=np.float32)


def stamped(tables: Iterator[Table], job: Job) -> Iterator[tuple[Table, tuple[Ints, Ints]]]:
    return ((table, local_stamps(table, "time", dates(table, job))) for table in tables)


def dates(table: Table, job: Job) -> FeedSettings:
    """Month first, unless a spreadsheet has plainly turned them round."""
    order = date_order([table.words("time")[0]]) or "month-first"
    return job.feed.model_copy(update={"date_order": order})
