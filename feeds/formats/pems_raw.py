"""PeMS station raw: a line for each station and 30 s, with three fields for each of 8 lanes."""

from collections.abc import Iterator

import numpy as np

from feeds.formats import pems
from feeds.formats.base import Format, Job, Readings, station_names
from feeds.inputs import Input
from feeds.table_files import csv_pieces

HEADINGS = ("time", "station", *pems.lane_headings("volume", "occupancy", "speed"))
_START = (pems.STAMP, pems.ID, *[pems.NUMBER] * 3)


def recognises(file: Input, _: Job) -> bool:
    if not (found := pems.first_row(file, _START)):
        return False
    above, separator, fields = found
    # Anyone's table may be this wide, but it would have a header.
    headed = any(line.strip(separator).count(separator) > 4 for line in file.lines[:above])
    wide = len(fields) >= len(HEADINGS) and not "".join(fields[len(HEADINGS) :]).strip()
    return "station_raw" in file.name.lower() or (wide and not headed)


def read(file: Input, job: Job) -> Iterator[Readings]:
    job.account.note("PeMS does not say if a raw stamp starts its 30 s. It was taken to.")
    layout = pems.layout(file, _START, HEADINGS, figures=HEADINGS[2:])
    for table, stamps in pems.stamped(csv_pieces(file, layout), job):
        stations = station_names(table)
        volume, occupancy, speed = (
            pems.by_lane(table, m) for m in ("volume", "occupancy", "speed")
        )
        job.tally(table)
        measures = (volume, occupancy * 100, speed)
        yield Readings.of(
            stations, stamps, np.array(pems.LANES), measures, period=30, bad=table.bad
        )


FORMAT = Format("pems-raw", recognises, read, pems.ZONE)
