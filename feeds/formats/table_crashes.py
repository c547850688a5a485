"""Anyone's crash log, as people type it."""

from collections.abc import Iterator

from feeds.arrays import NEVER
from feeds.formats.base import Format, Job, good, identifiers
from feeds.formats.clock import Clock
from feeds.formats.columns import Sheet
from feeds.imports.inventory import Incident
from feeds.inputs import Input

_TWICE = "falls in a clock change, so it may be either of two times: write it with its UTC offset"


def recognises(file: Input, job: Job) -> bool:
    own = Sheet(file, job, "crashes").columns
    return ("time" in own or "date" in own) and ("milepost" in own or "latitude" in own)


def read(file: Input, job: Job) -> Iterator[Incident]:
    sheet = Sheet(file, job, "crashes")
    sheet.columns.require("milepost", "latitude")
    sheet.columns.require("road", "latitude")
    sheet.columns.require("direction", "road")
    clock = Clock(sheet, job)
    for table in sheet.pieces():
        times, again = clock.stamps(table)
        table.reject(again > 0, "time", _TWICE)
        clock.refuse_midnights(table, times)
        logged, again = clock.column(table, "logged_at", required=False)
        logged += again
        table.reject(
            (logged != NEVER) & (logged < times), "logged_at", "is before the crash's time"
        )
        # What is typed here is often no number, and the crash is of use without it.
        lanes = sheet.lanes(table, strict=False) * (-1 if sheet.mapping.lane_side == "right" else 1)
        withdrawn = table.flags("withdrawn").tolist()
        ids = identifiers(sheet.codes(table), "id")
        severities, places = table.texts("severity", keep="none"), sheet.places(table)
        job.tally(table, crashes=True)
        for row in good(table, range(len(table))):
            yield Incident(
                int(times[row]),
                *places[row],
                id=ids[row],
                logged_at=None if logged[row] == NEVER else int(logged[row]),
                lane=int(lanes[row]),
                severity=severities[row],
                withdrawn=withdrawn[row],
            )


FORMAT = Format("table-crashes", recognises, read, holds="crashes")
