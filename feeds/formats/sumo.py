"""The SUMO simulator's induction loops, their output, and its collisions. An edge is a corridor."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from feeds import xml_files
from feeds.arrays import HOUR, Floats
from feeds.errors import BadInput
from feeds.formats.base import METRES_PER_MILE, Format, Job, Readings, good, mileposts
from feeds.formats.iris import rooted
from feeds.imports.inventory import Incident, Listing
from feeds.inputs import Input
from feeds.settings import PERIODS
from feeds.stamps import boundary
from feeds.stations import MAX_LANES
from feeds.table import Table

_LANE = r".+_(\d|1[0-4])"  # an edge or a station, and the lane's index from the right


def read_loops(file: Input, job: Job) -> Iterator[Listing]:
    """The definitions, from an additional file. Loops side by side are a station."""
    loops = (e for e in xml_files.elements(file) if e.tag in ("inductionLoop", "e1Detector"))
    stations: defaultdict[tuple[str, float], dict[str, int]] = defaultdict(dict)
    for table in xml_files.tables(file, loops, ("id", "lane", "pos")):
        table.reject(~table.matching("lane", _LANE), "lane", "is not an edge and a lane's index")
        table.reject(~(table.numbers("pos") >= 0), "pos", "is not metres from the edge's start")
        miles = mileposts(table, "pos", METRES_PER_MILE)
        rows = list(zip(table.texts("id", required=True), table.texts("lane"), miles, strict=True))
        job.tally(table)
        for name, lane, milepost in good(table, rows):
            edge, _, index = lane.rpartition("_")
            stations[edge, milepost or 0.0][name] = int(index)
    for (edge, milepost), indexes in stations.items():
        lanes = max(indexes.values()) + 1
        stems = {name.rpartition("_")[0] for name in indexes}
        alone = len(stems) == 1 and "" not in stems and len(indexes) > 1
        name = stems.pop() if alone else f"{edge}@{milepost * METRES_PER_MILE:.0f}"
        detectors = {loop: lanes - index for loop, index in indexes.items()}
        yield Listing(name, edge, "increasing", milepost, lanes=lanes, detectors=detectors)


def read_intervals(file: Input, job: Job) -> Iterator[Readings]:
    places, period = dict(job.inventory.detectors), 0
    names = ("id", "begin", "end", "nVehContrib", "occupancy", "speed")
    for table in xml_files.table_of(file, "interval", names):
        loops, begin = table.texts("id", required=True), _seconds(table, "begin")
        length = _seconds(table, "end") - begin
        if not period:
            places |= _by_name(file, set(loops) - places.keys() - {""}, job)
            period = int(np.nanmax([0, *length[:1000]]))
            if period not in PERIODS:
                raise BadInput(f"{file.name}: its {period} s are not one of {PERIODS} seconds")
        table.reject(np.array([loop not in places for loop in loops]), "id", "is a new loop")
        job.skip(table, length != period, "records", f"of an interval that is not {period} s")
        volume, occupancy, speed = (table.numbers(name.lower())[:, None] for name in names[3:])
        job.tally(table)
        numbers = {name: number for number, name in enumerate(places)}
        index = np.array([numbers.get(loop, 0) for loop in loops])
        stations, lanes = zip(*places.values(), strict=True)
        speed = np.where(speed < 0, np.nan, speed * HOUR / METRES_PER_MILE)
        yield Readings.of(
            (list(stations), index),
            (_times(begin, job), np.zeros(len(table), np.int8)),
            np.array(lanes)[index, None],
            # Vehicles side by side on one loop can take its occupancy past 100.
            (volume, np.minimum(occupancy, 100), speed),
            period=period,
            bad=table.bad,
        )


def read_collisions(file: Input, job: Job) -> Iterator[Incident]:
    for table in xml_files.table_of(file, "collision", ("time", "lane", "pos")):
        table.reject(~table.matching("lane", _LANE), "lane", "is not an edge and a lane's index")
        times = _times(_seconds(table, "time"), job).tolist()
        miles = mileposts(table, "pos", METRES_PER_MILE)
        rows = list(zip(times, table.texts("lane"), miles, strict=True))
        job.tally(table, crashes=True)
        for time, lane, milepost in good(table, rows):
            edge, _, index = lane.rpartition("_")
            yield Incident(time, edge, "increasing", milepost, lane=-1 - int(index))


def _by_name(file: Input, loops: set[str], job: Job) -> dict[str, tuple[str, int]]:
    """The station and lane of loops that were not defined, if each is named STATION_INDEX."""
    parts = {loop: loop.rpartition("_") for loop in sorted(loops)}
    lanes: defaultdict[str, int] = defaultdict(int)
    for loop, (station, _, index) in parts.items():
        if not (station and index in map(str, range(MAX_LANES))):
            raise BadInput(
                f"{file.name}: nothing says where loop {loop} is; "
                "import the additional file that defines it too"
            )
        lanes[station] = max(lanes[station], int(index) + 1, job.inventory.listing(station).lanes)
        job.account.note("With no definitions, a loop's name was read as STATION_LANEINDEX.")
    return {loop: (name, lanes[name] - int(index)) for loop, (name, _, index) in parts.items()}


def _seconds(table: Table, name: str) -> Floats:
    """Plain, or as [days:]hours:minutes:seconds."""

    def parse(word: str) -> float:
        try:
            parts = list(map(float, reversed(word.split(":"))))
            return float(np.dot(parts, (1, 60, HOUR, 24 * HOUR)[: len(parts)]))
        except ValueError:
            return np.nan

    seconds = table.parsed(name, parse)
    table.reject(~((seconds >= 0) & (seconds < 1e9)), name, "is not a simulation's time")
    return np.where(table.bad, 0, seconds)


def _times(seconds: Floats, job: Job) -> np.ndarray:
    job.account.note(f"The simulation was taken to begin at {job.start}. --start changes that.")
    return np.asarray(boundary(job.start, job.feed.timezone) + np.rint(seconds).astype(np.int64))


FORMATS = (
    Format("sumo-loops", rooted("additional"), read_loops, holds="stations", simulated=True),
    Format("sumo-intervals", rooted("detector"), read_intervals, simulated=True),
    Format(
        "sumo-collisions", rooted("collisions"), read_collisions, simulated=True, holds="crashes"
    ),
)
