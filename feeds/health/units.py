"""Measures that seem to be in another unit than vehicles a period, percent and mph."""

from typing import NamedTuple

import numpy as np

from feeds.arrays import HOUR, Floats, Ints
from feeds.records import Records

FEWEST = 10  # readings that can raise a doubt
# Feet of road that a vehicle seems to take, over a loop. Real ones take 15 to 60.
SHORTEST, LONGEST = 1.5, 130
SLOWEST, FASTEST = 40, 88  # mph, for light traffic on a freeway
LIGHT = 10  # percent occupancy
MOST_FLOW = 3600  # vehicles an hour that a lane might usually carry
MOST_LANES = 8


class Doubt(NamedTuple):
    unit: str  # the likely one
    why: str


def doubts(records: Records, period: Ints | int, lanes: Ints | int) -> dict[str, Doubt]:
    """By measure. `period` and `lanes` are those of each record's station, or 0 if unknown."""
    volume, occupancy, speed = records.volume, records.occupancy, records.speed
    period = np.where(period, period, np.nan) * np.ones(len(records))
    covered = np.where(records.lane > 0, 1, lanes)
    flow = volume * HOUR / period
    busy = _positive(flow / np.where(covered, covered, MOST_LANES))
    occupied = _positive(occupancy)
    with np.errstate(all="ignore"):
        pace = np.where(speed > 0, speed, 60)
        feet = _positive(occupancy / 100 * pace * 5280 / flow * np.maximum(covered, 1))
    short = len(feet) > 0 and np.median(feet) < SHORTEST
    fractions = len(occupied) > 0 and np.quantile(occupied, 0.95) <= 1
    found = {}
    counted = (volume > 0) & np.isfinite(volume) & (period <= 300)
    multiples = counted.sum() >= FEWEST and not (volume[counted] * period[counted] % HOUR).any()
    if (
        (multiples and len(np.unique(volume[counted])) > 2)
        or (len(busy) and np.median(busy) > MOST_FLOW)
        or (short and not fractions)
    ):
        typical = np.median(_positive(volume))
        found["volume"] = Doubt("veh/h", f"it is typically {typical:g} in one period")
    elif fractions and (short or (not len(feet) and len(np.unique(occupied)) >= FEWEST)):
        found["occupancy"] = Doubt("fraction", "it hardly ever passes 1")
    if len(occupied) and (
        np.mean(occupied > 100) > 0.2 or (len(feet) and np.median(feet) > LONGEST)
    ):
        found["occupancy"] = Doubt("per-mille", f"it is typically {np.median(occupied):g}")
    light = _positive(speed[occupancy < LIGHT])
    if len(usual := light if len(light) else _positive(speed)) and np.median(usual) > FASTEST:
        found["speed"] = Doubt("km/h", f"it is typically {np.median(usual):.0f}")
    elif len(light) and not fractions and (top := np.quantile(light, 0.95)) < SLOWEST:
        found["speed"] = Doubt("m/s", f"light traffic hardly ever passes {top:.0f}")
    return found


def _positive(values: Floats) -> Floats:
    """Or none, if they are too few to judge by."""
    values = values[(values > 0) & np.isfinite(values)]
    return values[: len(values) * (len(values) >= FEWEST)]
