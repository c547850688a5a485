"""Impossible readings become missing, and are counted by cause."""

from collections import Counter

import numpy as np

from feeds.arrays import HOUR, Bools, Floats, Ints
from feeds.records import Records
from feeds.settings import FeedSettings

# Vehicles an hour in one lane. Fewer can pass with an occupancy that rounds to zero.
FLOW_THAT_OCCUPIES = 1200


def clean(
    records: Records, period: Ints | int, lanes: Ints, feed: FeedSettings, faults: Counter[str]
) -> tuple[Floats, Floats, Floats]:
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
    drop("volume_too_high", volume, flow > feed.max_flow)
    drop("occupancy_above_100", occupancy, occupancy > 100)
    drop("speed_too_high", speed, speed > feed.max_speed)
    moving = volume > 0
    drop("vehicles_with_zero_speed", speed, moving & (speed == 0))
    drop("speed_without_vehicles", speed, (volume == 0) & (speed > 0))
    unseen = moving & (occupancy == 0) & (flow > FLOW_THAT_OCCUPIES)
    drop("vehicles_with_zero_occupancy", occupancy, unseen)
    # Controllers write 0 mph for "no vehicles".
    speed[speed == 0] = np.nan
    return volume, occupancy, speed
