"""IRIS's incidents: a snapshot of those in force. An edit makes a new one that replaces the old."""

from collections.abc import Iterator

from feeds import xml_files
from feeds.formats import iris
from feeds.formats.base import Format, Job, good, points
from feeds.imports.inventory import Incident
from feeds.inputs import Input
from feeds.stations import direction_of

_NAMES = ("name", "replaces", "event_type", "event_date", "road", "dir", "lat", "lon")


def read(file: Input, job: Job) -> Iterator[Incident]:
    for table in xml_files.table_of(file, "incident", (*_NAMES, "lane_type", "lane_code")):
        crash = table.matching("event_type", "(INCIDENT_)?CRASH")
        mainline = table.matching("lane_type", "Mainline|") & table.matching("lane_code", "")
        times, places = iris.times(table, "event_date", job).tolist(), points(table, "lat", "lon")
        ids, replaces = table.texts("name", required=True), table.texts("replaces")
        roads, directions = table.texts("road"), table.texts("dir")
        job.tally(table, crashes=True)
        why = "that are stalls, hazards or roadworks"
        job.account.leave_out(int((~crash & ~table.bad).sum()), "incidents", why)
        for row in good(table, range(len(table))):
            yield Incident(
                times[row],
                roads[row],
                direction_of(directions[row]),
                point=places[row],
                id=ids[row],
                logged_at=times[row],
                replaces=replaces[row],
                crash=bool(crash[row]),
                excluded="it is not on the mainline" * (not mainline[row]),
            )


FORMAT = Format("iris-incidents", iris.rooted("active_incidents"), read, holds="crashes")
