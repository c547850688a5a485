"""The California Highway Patrol's incidents, as PeMS publishes them. A third are collisions."""

import re
from collections.abc import Iterator
from dataclasses import replace

from feeds.errors import BadInput
from feeds.formats import pems
from feeds.formats.base import Format, Job, good, identifiers, mileposts, points
from feeds.imports.inventory import Incident
from feeds.inputs import Input
from feeds.stamps import stamps
from feeds.stations import direction_of
from feeds.table_files import MAX_WHOLE, csv_pieces

HEADINGS = (
    *("id", "centre", "number", "time", "type", "location", "area", "map", "map_xy", "latitude"),
    *("longitude", "district", "county", "city", "road", "direction", "state_pm", "abs_pm"),
    *("severity", "duration"),
)
# By code, as the words beside one vary.
COLLISIONS = frozendict(
    {
        "1179": "injury",
        "1180": "major injury",
        "1181": "minor injury",
        "1182": "no injury",
        "1183": "",
        "20001": "injury",
        "20002": "no injury",
    }
)
_START = (pems.ID, "[A-Za-z]{2,8}", f"({pems.ID})?", pems.STAMP, ".+")


def recognises(file: Input, _: Job) -> bool:
    found = pems.first_row(file, _START)
    return bool(found and (len(found[2]) == len(HEADINGS) or "chp" in file.name.lower()))


def read(file: Input, job: Job) -> Iterator[Incident]:
    layout = pems.layout(file, _START, HEADINGS)
    for table in csv_pieces(_rejoined(file, layout.separator), layout):
        codes = [re.split(r"\W", kind)[0] for kind in table.texts("type")]
        collisions = table.matching("type", rf"({'|'.join(COLLISIONS)})\b.*")
        job.skip(table, ~collisions, "incidents", "without a collision code")
        crashes = map(
            Incident,
            stamps(table, "time", pems.dates(table, job)).tolist(),
            table.texts("road"),
            map(direction_of, table.texts("direction")),
            miles := mileposts(table, "abs_pm"),
            points(table, "latitude", "longitude", miles),
            identifiers(table, "id", required=True),
            strict=True,
        )
        rows = list(zip(crashes, codes, strict=True))
        job.tally(table, crashes=True)
        for crash, code in good(table, rows):
            yield replace(crash, severity=COLLISIONS[code], doubled=True)


def _rejoined(file: Input, separator: str) -> Input:
    """A line break in a location splits its record. Empty lines keep the others' numbers."""
    with file.text() as stream:
        if len(text := stream.read(MAX_WHOLE)) == MAX_WHOLE:
            raise BadInput(f"{file.name}: larger than the limit of {MAX_WHOLE >> 20:,} MiB")
    lines, last = text.split("\n"), None
    start = re.compile(rf'[\s"]*\d+[\s"]*\{separator}[\s"]*[A-Za-z]{{2}}')
    for number, line in enumerate(lines):
        if start.match(line):
            last = number
        elif last is not None and lines[last].count(separator) < len(HEADINGS) - 1:
            lines[last], lines[number] = f"{lines[last]} {line}"[:10_000], ""
    return Input.held(file.name, "\n".join(lines).encode("utf-8-sig"))


FORMAT = Format("pems-chp", recognises, read, pems.ZONE, holds="crashes")
