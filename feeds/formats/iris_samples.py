"""IRIS's det_sample and stat_sample: the newest period of every detector, or of every station."""

import re
from collections.abc import Iterator

import numpy as np

from feeds import xml_files
from feeds.arrays import HOUR
from feeds.errors import BadInput
from feeds.formats import iris
from feeds.formats.base import Format, Job, Readings
from feeds.inputs import Input
from feeds.settings import PERIODS
from feeds.table import quoted

_MEASURES = ("flow", "occ", "speed")


def read(file: Input, job: Job) -> Iterator[Readings]:
    if (text := xml_files.root(file).attributes.get("period", "")) not in map(str, PERIODS):
        raise BadInput(f"{file.name}: period {quoted(text)} is not one of {PERIODS} seconds")
    period, inventory = int(text), job.inventory
    start = iris.written(file, job) - period
    for table in xml_files.table_of(file, "sample", ("sensor", *_MEASURES)):
        table.missing = frozenset({"unknown"})
        sensors = table.texts("sensor", required=True)
        # The two files differ only in their sensors' names.
        named = sum(name in inventory.listings or bool(re.match(r"S\d", name)) for name in sensors)
        if 2 * named > len(sensors):
            places = [(name, 0) for name in sensors]
            # A station's flow is the mean of its lanes.
            lanes = np.array([inventory.listing(name).lanes or np.nan for name in sensors])
            if np.isnan(lanes).any():
                job.account.note("A station that no configuration lists has no volume.")
        else:
            iris.need_configuration(file, job)
            places, lanes = [inventory.detectors.get(name, ("", 0)) for name in sensors], np.ones(1)
            job.skip(table, np.array([not lane for _, lane in places]), "records", iris.NOT_A_LANE)
        flow, occupancy, speed = (table.numbers(name) for name in _MEASURES)
        job.tally(table)
        stations, lane = zip(*places, strict=True)
        zeros = np.zeros(len(table), np.int64)
        yield Readings.of(
            (list(stations), np.arange(len(table))),
            (zeros + start, zeros),
            np.array(lane)[:, None],
            [each[:, None] for each in (flow * lanes * period / HOUR, occupancy, speed)],
            period=period,
            bad=table.bad,
        )


FORMAT = Format("iris-samples", iris.rooted("traffic_sample"), read)
