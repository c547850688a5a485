"""PeMS station 5-minute: totals, then five fields for each of 8 lanes. Much of it is imputed."""

from collections.abc import Iterator

import numpy as np

from feeds.formats import pems
from feeds.formats.base import Format, Job, Readings, station_names
from feeds.inputs import Input
from feeds.records import MEASURES
from feeds.table_files import csv_pieces

_PLACE = ("time", "station", "district", "road", "direction", "type", "length")
_TOTALS = (*_PLACE, "samples", "observed", *MEASURES)
HEADINGS = (*_TOTALS, *pems.lane_headings("samples", *MEASURES, "observed"))
_START = (pems.STAMP, pems.ID, pems.ID, pems.ID, "[NSEWnsew]", "[A-Za-z]{2}", *[pems.NUMBER] * 6)


def recognises(file: Input, _: Job) -> bool:
    found = pems.first_row(file, _START)
    return bool(found and (not found[0] or len(found[2]) >= len(HEADINGS)))


def read(file: Input, job: Job) -> Iterator[Readings]:
    layout = pems.layout(file, _START, HEADINGS, fewest=len(_TOTALS), figures=HEADINGS[6:])
    for table, stamps in pems.stamped(csv_pieces(file, layout), job):
        job.skip(table, ~table.matching("type", pems.MAINLINE), "rows", "not from the mainline")
        stations = station_names(table)
        lanes = np.array([pems.by_lane(table, measure) for measure in MEASURES])
        totals = np.array([table.numbers(measure) for measure in MEASURES])[..., None]
        # The totals stand in only where there are no lanes, as they would hide a failed one.
        totals[:, (lanes == lanes).any(axis=(0, 2))] = np.nan
        values = np.concatenate([totals, lanes], axis=-1)
        flags = pems.by_lane(table, "observed") == 1
        observed = np.column_stack([table.numbers("observed") >= 100, flags])
        observed[:, 1:] &= pems.by_lane(table, "samples") != 0
        job.tally(table)
        imputed = ((values == values).any(axis=0) & ~observed)[~table.bad]
        job.account.leave_out(int(imputed.sum()), "records", "that PeMS imputed")
        volume, occupancy, speed = np.where(observed, values, np.nan)
        # It gives even an observed lane a speed when nothing passed.
        measures = (volume, occupancy * 100, np.where(volume == 0, np.nan, speed))
        lane = np.array([0, *pems.LANES])
        yield Readings.of(stations, stamps, lane, measures, period=300, bad=table.bad)


FORMAT = Format("pems-5min", recognises, read, pems.ZONE)
