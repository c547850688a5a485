"""`simulate`: a seeded dataset for the demo and the tests. It says nothing about real roads."""

import csv
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from feeds.arrays import DAY, HOUR, MINUTE, Bools, Floats
from feeds.dataset import Description
from feeds.errors import BadInput
from feeds.files import replacing
from feeds.stamps import iso
from replay.history import progress
from replay.traffic import LANES, LINK_MILES, STEP, STEPS, Collision, Traffic, run_days

START = int(datetime(2024, 4, 1, tzinfo=UTC).timestamp())  # a Monday
CORRIDOR_STATIONS = 20
DAYS_AT_ONCE = 32

_LANE_SHARES = np.array([0.36, 0.35, 0.29])
_LANE_PACE = np.array([1.12, 1.04, 0.95])
_VEHICLE_MILES = 20 / 5280  # a vehicle and the loop together
_SCHEMA = pa.schema(
    {
        "time": pa.timestamp("ms", "UTC"),
        "station": pa.dictionary(pa.int32(), pa.string()),
        "lane": pa.int8(),
    }
    | dict.fromkeys(("volume", "occupancy", "speed"), pa.float32())
)


def simulate(out: Path, *, stations: int, days: int, seed: int) -> tuple[int, int]:
    """Write a dataset. Gives how many records and crashes it holds."""
    if out.exists() and any(out.iterdir()) and not Description.of(out).simulated:
        raise BadInput(f"{out}: already holds other files; choose an empty folder")
    Description(timezone="UTC", simulated=True).save(out)
    random = np.random.default_rng(seed)
    corridors = np.array_split(np.arange(stations), -(-stations // CORRIDOR_STATIONS))
    sites, crashes, rows = [], [], 0
    with (
        progress("Simulating", len(corridors) * days) as advance,
        replacing(out / "records.parquet") as scratch,
        pyarrow.parquet.ParquetWriter(scratch, _SCHEMA, store_schema=False) as writer,
    ):
        for number, members in enumerate(corridors, 1):
            road = f"SIM{seed}-{number}"
            names = [f"{road}-{link:02}" for link in range(len(members))]
            sites += [(name, road, "N", _milepost(n), LANES, STEP) for n, name in enumerate(names)]
            for first in range(0, days, DAYS_AT_ONCE):
                dates = np.arange(first, min(first + DAYS_AT_ONCE, days))
                traffic = run_days(dates % 7, len(names), random)
                for day, date in enumerate(dates.tolist()):
                    table = _records(traffic, day, START + date * DAY, names, random)
                    writer.write_table(table)
                    rows += len(table)
                    advance(1)
                crashes += [_report(each, first, road, random) for each in traffic.collisions]
    _write_csv(out / "stations.csv", "station road direction milepost lanes period", sites)
    numbered = ((f"sim-{n}", *crash) for n, crash in enumerate(sorted(crashes), 1))
    _write_csv(out / "crashes.csv", "id time road direction milepost lane logged_at", numbered)
    return rows, len(crashes)


def _milepost(link: int) -> float:
    return (link + 1) * LINK_MILES


def _records(
    traffic: Traffic, day: int, midnight: int, names: list[str], random: np.random.Generator
) -> pa.Table:
    """One day as lane detectors would see it."""
    flow, pace = traffic.flow[:, day, :, None], traffic.speed[:, day, :, None]
    shares = np.tile(_LANE_SHARES, (STEPS, len(names), 1))
    for crash in traffic.collisions:
        if crash.day == day:
            shares[crash.step : crash.step + crash.steps, crash.link, crash.lane - 1] = 0
    shares /= np.maximum(shares.sum(axis=2, keepdims=True), 1e-9)
    # Dense traffic is more regular than Poisson: at most 25 vehicles fit in a step.
    volume = random.binomial(25, np.minimum(flow * shares / 25, 1)).astype(float)
    speed = np.maximum(pace * _LANE_PACE * random.normal(1, 0.03, shares.shape), 1)
    occupancy = np.minimum(volume * HOUR / STEP / speed * _VEHICLE_MILES * 100, 100)
    speed[volume == 0] = 0
    heard = _spoil(volume, occupancy, speed, random)
    step, station, lane = np.nonzero(heard)
    columns = [
        (midnight + step * STEP) * 1000,
        pa.DictionaryArray.from_arrays(station.astype(np.int32), names),
        (lane + 1).astype(np.int8),
        *(each[heard].round(1).astype(np.float32) for each in (volume, occupancy, speed)),
    ]
    return pa.Table.from_arrays(columns, schema=_SCHEMA)


def _spoil(volume: Floats, occupancy: Floats, speed: Floats, random: np.random.Generator) -> Bools:
    """Add detector faults in place, and give which records arrive at all."""
    heard = random.random(volume.shape) > 0.002
    for measure, garbage in ((volume, -1), (occupancy, 255), (speed, 0)):
        measure[random.random(volume.shape) < 0.0005] = garbage
    for station in np.flatnonzero(random.random(volume.shape[1]) < 0.05):
        start = random.integers(STEPS)
        outage = slice(start, start + random.integers(10 * MINUTE, 2 * HOUR) // STEP)
        heard[outage, station, random.integers(LANES) if random.random() < 0.5 else slice(None)] = (
            False
        )
    return heard


def _report(
    crash: Collision, first_day: int, road: str, random: np.random.Generator
) -> tuple[str, str, str, float, int, str]:
    """A crash as a dispatcher logs it: late, to the minute, and a little off its place."""
    happened = START + (first_day + crash.day) * DAY + crash.step * STEP
    time = (happened // MINUTE + int(random.integers(1, 5))) * MINUTE
    logged = time + int(random.integers(2, 40)) * MINUTE
    milepost = round(_milepost(crash.link) + random.uniform(0, 0.3), 1)
    return iso(time), road, "N", milepost, crash.lane, iso(logged)


def _write_csv(path: Path, header: str, rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])
