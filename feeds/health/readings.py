"""Impossible readings become missing, and are counted by cause."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from feeds.arrays import HOUR, Bools, Floats, Ints
from feeds.records import Records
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
    records: Records, period: Ints | int, lanes: Ints, feed: FeedSettings, faults: Counter[str]
) -> tuple[Floats, Floats, Floats, Oddities[Bools]]:
    """Volume, occupancy and speed, with NaN for what cannot be true, adding to `faults`.

    `period` and `lanes` give the seconds and the lanes that each record covers. Only the measure
    at fault is dropped. An empty road and a standstill both have no vehicles and so no speed.
    """
    measures = (records.volume, records.occupancy, records.speed)
    volume, occupancy, speed = (measure.astype(np.float64) for measure in measures)

    def drop(cause: str, measure: Floats, rows: Bools) -> None:
        if count := int(np.count_nonzero(rows)):
            faults[cause] += count
            measure[rows] = np.nan

    for measure in (volume, occupancy, speed):
        drop("negative", measure, measure < 0)
    flow = volume * HOUR / (period * lanes)
    drop("volume_too_high", volume, chatter := flow > feed.max_flow)
    drop("occupancy_above_100", occupancy, occupancy > 100)
    drop("speed_too_high", speed, speed > feed.max_speed)
    moving, none = volume > 0, volume == 0
    drop("vehicles_with_zero_speed", speed, moving & (speed == 0))
    drop("speed_without_vehicles", speed, none & (speed > 0))
    unseen = moving & (occupancy == 0) & (flow >= FLOW_THAT_SHOWS)
    drop("vehicles_with_zero_occupancy", occupancy, unseen & (flow > FLOW_THAT_OCCUPIES))
    # Controllers write 0 mph for "no vehicles".
    speed[speed == 0] = np.nan
    uncounted = none & (occupancy > STRADDLE) & (occupancy < feed.health.stuck_occupancy)
    return volume, occupancy, speed, Oddities(chatter, uncounted, unseen)
