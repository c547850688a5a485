"""PeMS real-time lines: station, lane count, then count, speed and occupancy by lane, and time."""

from collections.abc import Iterator
from itertools import batched

import numpy as np
import pyarrow as pa

from feeds.formats import pems
from feeds.formats.base import Format, Job, Readings, station_names
from feeds.inputs import Input
from feeds.stations import MAX_LANES
from feeds.table import Table
from feeds.table_files import MAX_LINE, splits

_FIELDS = ("volume", "speed", "occupancy")


def _fits(fields: list[str]) -> bool:
    lanes, rest = divmod(len(fields) - 3, 3)
    return not rest and 0 < lanes <= MAX_LANES and fields[1].strip() == str(lanes)


def _separator(file: Input) -> str:
    rows = (each for each in splits(file) if _fits(each[2]) and ":" in each[2][-1])
    return next((separator for _, separator, fields in rows if fields[0].strip().isdigit()), "")


def recognises(file: Input, _: Job) -> bool:
    separator = _separator(file)
    first = next(line for line in [*file.lines, separator] if separator in line)
    return bool(separator) and _fits(first.split(separator))


def read(file: Input, job: Job) -> Iterator[Readings]:
    for table, stamps in pems.stamped(_tables(file), job):
        stations = station_names(table)
        volume, speed, occupancy = (pems.by_lane(table, measure) for measure in _FIELDS)
        job.tally(table)
        lanes, measures = np.arange(volume.shape[1]) + 1, (volume, occupancy / 10, speed)
        yield Readings.of(stations, stamps, lanes, measures, period=30, bad=table.bad)


def _tables(file: Input) -> Iterator[Table]:
    separator = _separator(file) or ","
    with file.text() as text:
        lines = enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1)
        for piece in batched(lines, 2**15, strict=False):
            rows = {n: line.split(separator) for n, line in piece if line.strip(separator + " \n")}
            sound = {number: fields for number, fields in rows.items() if _fits(fields)}
            width = max(map(len, sound.values()), default=6) - 3
            cells = [[f[0], f[-1], *(f[2:-1] + [""] * width)[:width]] for f in sound.values()]
            names = [f"{field}_{lane + 1}" for lane in range(width // 3) for field in _FIELDS]
            columns = {
                name: pa.array([row[number] for row in cells], pa.string())
                for number, name in enumerate(("station", "time", *names))
            }
            table = Table(file.name, pa.table(columns), lines=np.array(list(sound), int))
            table.unread = [
                f"{file.name}, line {number}: its fields do not fit its number of lanes"
                for number in sorted(rows.keys() - sound.keys())
            ]
            yield table


FORMAT = Format("pems-realtime", recognises, read, pems.ZONE)
