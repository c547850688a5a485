"""Whether a corridor is listed against its traffic, which shows as queues always grow upstream."""

import numpy as np

from feeds.arrays import Floats, Ints, steps_in
from feeds.health.witnesses import REACH
from feeds.imports.geometry import heading
from feeds.stations import Corridor

FEWEST = 20  # queues' arrivals from which a direction is told
MAJORITY = 0.75
MINUTES = 3  # in which a station goes from free to slow
# With a gap between the two, so that a detector that wavers is no queue.
SLOW_SPEED, FREE_SPEED, SLOW_OCCUPANCY, FREE_OCCUPANCY = 40, 50, 20, 12
OPPOSITE = -0.7  # a heading more than 135 degrees from the one that the road is signed


def arrivals(corridor: Corridor, times: Ints, values: Floats, step: int) -> Ints:
    """How often a queue reached a station from downstream, and how often from upstream.

    `values` is by measure, time and station.
    """
    _, occupancy, speed = values
    timed = speed == speed
    slow = np.where(timed, speed < SLOW_SPEED, occupancy > SLOW_OCCUPANCY)
    free = np.where(timed, speed > FREE_SPEED, occupancy < FREE_OCCUPANCY)
    lag = steps_in(MINUTES, step)
    arrived = free[:-lag] & slow[lag:] & (times[lag:] - times[:-lag] == lag * step)[:, None]
    close = np.abs(np.diff(corridor.mileposts)) <= REACH
    arrived = arrived[:, 1:-1] & close[:-1] & close[1:]
    up, down = slice(None, -2), slice(2, None)
    sides = ((down, up), (up, down))
    return np.array([(arrived & slow[:-lag, a] & free[:-lag, b]).sum() for a, b in sides])


def verdict(corridor: Corridor, counts: Ints, coordinates: Floats) -> tuple[str, str]:
    """`right`, `backwards` or `unknown`, and the evidence."""
    right, wrong = counts.tolist()
    evidence = f"queues came {right:,} times from downstream and {wrong:,} from upstream"
    if max(right, wrong) >= max(MAJORITY * (right + wrong), FEWEST):
        return "right" if right > wrong else "backwards", evidence
    known = coordinates[~np.isnan(coordinates).any(axis=1)]
    if len(known) > 1 and heading(known[0], known[-1], corridor.direction) < OPPOSITE:
        return "backwards", "by their coordinates, its stations run the opposite way"
    return "unknown", evidence
