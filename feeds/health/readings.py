"""Impossible readings become missing, and are counted by cause."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from feeds.arrays import HOUR, Bools, Floats, Ints
from feeds.settings import FeedSettings

# Vehicles an hour in one lane. Fewer can pass with an occupancy that rounds to zero.
FLOW_THAT_OCCUPIES = 1200
# The same for a detector that does so time after time, and rounds its occupancy down.
FLOW_THAT_SHOWS = 480
# Percent. A vehicle that is on the loop as a period ends leaves less than this in the other one.
STRADDLE = 2


class Oddities[T](NamedTuple):
    """Readings that count against their detector."""

    chatter: T  # more vehicles than can pass
    uncounted: T  # occupancy with no vehicle
    unseen: T  # vehicles with no occupancy


def clean(
    readings: Floats, lane_seconds: Floats | Ints | int, feed: FeedSettings, faults: Counter[str]
) -> Oddities[Bools]:
    """Puts NaN for what cannot be true, in an array with measures first, and adds to `faults`.

    `lane_seconds` is each record's period times the lanes that it covers. Only the measure at
    fault is dropped. An empty road and a standstill both have no vehicles and so no speed.
    """
    volume, occupancy, speed = readings

    def drop(cause: str, measure: Floats, rows: Bools) -> None:
        if count := int(np.count_nonzero(rows)):
            faults[cause] += count
            measure.reshape(-1)[np.flatnonzero(rows)] = np.nan

    def vehicles(flow: float) -> Floats:
        return np.asarray(flow * lane_seconds / HOUR, np.float32)

    drop("negative", readings, readings < 0)
    drop("volume_too_high", volume, chatter := volume > vehicles(feed.max_flow))
    drop("occupancy_above_100", occupancy, occupancy > 100)
    drop("speed_too_high", speed, speed > feed.max_speed)
    none, stopped = volume == 0, speed == 0
    drop("vehicles_with_zero_speed", speed, (volume > 0) & stopped)
    drop("speed_without_vehicles", speed, none & (speed > 0))
    unseen = (occupancy == 0) & (volume >= vehicles(FLOW_THAT_SHOWS))
    if unseen.any():
        drop(
            "vehicles_with_zero_occupancy",
            occupancy,
            unseen & (volume > vehicles(FLOW_THAT_OCCUPIES)),
        )
    # Controllers write 0 mph for "no vehicles".
    speed.reshape(-1)[np.flatnonzero(stopped)] = np.nan
    uncounted = none & (occupancy > STRADDLE) & (occupancy < feed.health.stuck_occupancy)
    return Oddities(chatter, uncounted, unseen)
