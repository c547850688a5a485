"""Fourteen figures for how a trip was driven, from its speed and accelerations."""

from typing import NamedTuple

import numpy as np

from feeds.arrays import Floats, Ints, ratio
from severity.rows import Rows

# The names that each column may have. Units do not matter, if they are the same throughout.
COLUMNS = frozendict(
    trip=("trip", "trip_id", "vehicle", "vehicle_id"),
    time=("time_s", "time", "seconds"),
    speed=("speed", "speed_ms", "speed_mph", "speed_kmh"),
    longitudinal=("longitudinal", "accel", "accel_ms2", "acceleration"),
    lateral=("lateral", "heading_rad", "heading_deg"),
    driver=("driver", "driver_id"),
)
OPTIONAL = ("longitudinal", "driver")
FEWEST_FRAMES = 20

# How a heading turns to the right: radians run anticlockwise, and degrees as a compass does.
_TURNS = frozendict(heading_rad=-1.0, heading_deg=np.pi / 180)


class Trips(NamedTuple):
    first: Rows  # of each
    features: dict[str, Floats]
    too_short: int


def columns_of(rows: Rows) -> dict[str, str]:
    found = {}
    for role, names in COLUMNS.items():
        if name := next(filter(rows.table.__contains__, names), ""):
            found[role] = name
        elif role not in OPTIONAL:
            rows.fail(f"no column for the {role}; name one {' or '.join(names)}")
    return found


def trips_of(rows: Rows, columns: dict[str, str]) -> Trips:
    trip = rows.categories(columns["trip"]).codes
    sizes = np.bincount(trip)
    order = np.lexsort((rows.numbers(columns["time"]), trip))
    order = order[sizes[trip[order]] >= FEWEST_FRAMES]
    if not len(order):
        rows.fail(f"no trip has the {FEWEST_FRAMES} rows that it takes")
    rows, trip = rows[order], trip[order]
    time, speed = rows.numbers(columns["time"]), rows.numbers(columns["speed"])
    follows = np.append(False, trip[1:] == trip[:-1])
    elapsed = np.diff(time, prepend=0)
    rows.refuse(
        follows & (elapsed == 0), "its trip has this time twice; do two trips share a name?"
    )
    if driver := columns.get("driver"):
        changed = np.diff(rows.categories(driver).codes, prepend=0) != 0
        rows.refuse(follows & changed, "its trip has two drivers; give each trip its own name")

    def rate(change: Floats) -> Floats:
        return np.where(follows, ratio(change, elapsed), np.nan)

    lateral = rows.numbers(name := columns["lateral"])
    if name in _TURNS:
        turn = np.diff(lateral * _TURNS[name], prepend=0)
        lateral = speed * rate((turn + np.pi) % (2 * np.pi) - np.pi)
    given = columns.get("longitudinal")
    longitudinal = rows.numbers(given) if given else rate(np.diff(speed, prepend=0))
    starts = np.flatnonzero(~follows)
    features: dict[str, Floats] = {}
    for prefix, values in (("speed", speed), ("lat", lateral), ("lon", longitudinal)):
        own = _statistics(values, starts, signed=prefix != "speed")
        features |= {f"{prefix}_{name}": each for name, each in own.items()}
    return Trips(rows[starts], features, int(np.count_nonzero(sizes)) - len(starts))


def _statistics(values: Floats, starts: Ints, *, signed: bool) -> dict[str, Floats]:
    def mean(of: Floats, among: Floats | Ints, less: int = 0) -> Floats:
        totals, counts = (np.add.reduceat(e, starts) for e in (np.where(among, of, 0), among))
        return np.asarray(totals / np.maximum(counts - less, 1))

    known = (values == values) * 1
    centre = mean(values, known)
    gaps = values - np.repeat(centre, np.diff(starts, append=len(values)))
    sides = {"mean_pos": (values > 0) * 1, "mean_neg": (values < 0) * 1}
    return (
        {name: mean(values, own) for name, own in sides.items()} if signed else {"mean": centre}
    ) | {
        "sd": np.sqrt(mean(gaps**2, known, 1)),
        "max": np.fmax.reduceat(values, starts),
        "min": np.fmin.reduceat(values, starts),
    }
