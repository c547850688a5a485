"""PeMS station metadata. A new file is issued whenever a district's stations change."""

import re
from collections.abc import Iterator
from dataclasses import replace

from feeds.formats import pems
from feeds.formats.base import Format, Job, good, identifiers, mileposts, points
from feeds.imports.inventory import Listing
from feeds.inputs import Input
from feeds.stations import MAX_LANES, directions
from feeds.table import column_name
from feeds.table_files import csv_pieces, header, splits

COLUMNS = ("id", "fwy", "dir", "abs_pm", "type")
_TYPES = frozendict(
    HV="in an HOV lane",
    OR="on an on-ramp",
    FR="on an off-ramp",
    FF="on a connector",
    CD="on a collector road",
    CH="on a conventional highway",
)


def _likeness(fields: list[str]) -> int:
    return len(set(map(column_name, fields)) & set(COLUMNS))


def recognises(file: Input, _: Job) -> bool:
    return any(_likeness(fields) == len(COLUMNS) for _, _, fields in splits(file))


def read(file: Input, job: Job) -> Iterator[Listing]:
    dated = "-".join([*re.findall(r"(\d{4})_(\d\d)_(\d\d)", file.name)[-1:], ()][0])
    for table in csv_pieces(file, replace(header(file, _likeness), fewest=13)):
        table.require(COLUMNS)
        kinds = [kind.upper() for kind in table.texts("type", required=True)]
        listings = map(
            Listing,
            identifiers(table, "id", required=True),
            table.texts("fwy", required=True),
            directions(table, "dir"),
            miles := mileposts(table, "abs_pm"),
            points(table, "latitude", "longitude", miles),
            table.integers("lanes", most=MAX_LANES).tolist(),
            strict=True,
        )
        rows = list(zip(listings, kinds, strict=True))
        job.tally(table)
        for listing, kind in good(table, rows):
            excluded = "" if kind == pems.MAINLINE else _TYPES.get(kind, "not on the mainline")
            yield replace(listing, excluded=excluded, dated=dated)


FORMAT = Format("pems-meta", recognises, read, pems.ZONE, holds="stations")
