"""A simulated freeway: Newell's kinematic waves, in the link transmission model.

Each link is half a mile long and ends at a station. A vehicle crosses it in one step, and a gap
takes five steps to travel back through it, so a queue's waves reach upstream without blurring.
Days are independent, and so all are run at once.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feeds.arrays import DAY, HOUR, MINUTE, Floats, Ints

STEP = 30  # seconds
STEPS = DAY // STEP
LANES = 3
LINK_MILES = 0.5
FREE_SPEED = LINK_MILES * HOUR / STEP  # 60 mph
WAVE_STEPS = 5  # 12 mph
CAPACITY = 2000 * LANES * STEP / HOUR  # vehicles a step
JAM = CAPACITY * (1 + WAVE_STEPS)  # vehicles in a full link
BOTTLENECK_EVERY = 8  # links

# Crashes per mile and day: at capacity in smooth traffic, and added by full turbulence. Far more
# than on a real road, so that a few weeks are enough to train on.
SMOOTH_HAZARD = 0.15
TURBULENT_HAZARD = 12.0
TURBULENCE_MEMORY = 15 * MINUTE / STEP  # steps
FULL_TURBULENCE = 2.5  # mph of change in a step


class Collision(NamedTuple):
    step: int
    day: int
    link: int
    lane: int
    steps: int  # for which it blocks its lane


@dataclass(frozen=True, eq=False)
class Traffic:
    flow: Floats  # [step, day, link], vehicles a step over all lanes
    speed: Floats
    collisions: list[Collision]


def run_days(weekdays: Ints, links: int, random: np.random.Generator) -> Traffic:
    """One day of one corridor for each of `weekdays`, where Monday is 0."""
    shape = (len(weekdays), links)
    demand = _demand(weekdays, random)
    limits = _capacities(shape, random)
    flow, speed = np.empty((STEPS, *shape)), np.empty((STEPS, *shape))
    vehicles = np.repeat(demand[0][:, None], links, axis=1)
    # Room freed at a link's end, on its way back to the entrance.
    returning = np.zeros((WAVE_STEPS - 1, *shape))
    waiting = np.zeros(len(weekdays))
    turbulence, blocked_until = np.zeros(shape), np.zeros(shape, int)
    collisions = []
    for step in range(STEPS):
        room = np.clip(JAM - vehicles - returning.sum(axis=0), 0, CAPACITY)
        capacity = np.where(step < blocked_until, 0.55 * CAPACITY, CAPACITY)
        limit = np.minimum(limits[step], capacity)
        limit[:, :-1] = np.minimum(limit[:, :-1], room[:, 1:])
        leaving = flow[step] = returning[step % len(returning)] = np.minimum(vehicles, limit)
        speed[step] = FREE_SPEED * (leaving + 1e-9) / (vehicles + 1e-9)
        entering = np.minimum(waiting + demand[step], room[:, 0])
        # Drivers who find the entrance jammed go another way.
        waiting = np.minimum(waiting + demand[step] - entering, JAM)
        vehicles += np.column_stack([entering, leaving[:, :-1]]) - leaving

        change = np.abs(speed[step] - speed[max(step - 1, 0)])
        turbulence += (change - turbulence) / TURBULENCE_MEMORY
        roughness = np.minimum(turbulence / FULL_TURBULENCE, 1) ** 2
        hazard = (SMOOTH_HAZARD + TURBULENT_HAZARD * roughness) * leaving / CAPACITY
        struck = (random.random(shape) < hazard * LINK_MILES / STEPS) & (step >= blocked_until)
        for day, link in np.argwhere(struck).tolist():
            steps = int(random.integers(15, 45)) * MINUTE // STEP
            collisions.append(Collision(step, day, link, int(random.integers(LANES)) + 1, steps))
            blocked_until[day, link] = step + steps
    return Traffic(flow, speed, collisions)


def _demand(weekdays: Ints, random: np.random.Generator) -> Floats:
    """Vehicles a step at the entrance, by step and day. Each rush hour has its own strength."""
    hour = np.arange(STEPS)[:, None] * STEP / HOUR
    share = 0.08 + 0.5 * np.exp(-(((hour - 12.75) / 7.5) ** 4)) + np.zeros(len(weekdays))
    for peak in (7.75, 17.25):
        strength = random.uniform(0.15, 0.55, len(weekdays)) * np.where(weekdays < 5, 1, 0.4)
        share += strength * np.exp(-((hour - random.normal(peak, 0.5, len(weekdays))) ** 2) / 2)
    return share * CAPACITY


def _capacities(shape: tuple[int, int], random: np.random.Generator) -> Floats:
    """What each link's end can pass. At a bottleneck it surges, which makes stop-and-go waves."""
    days, links = shape
    limits = np.full((STEPS, days, links), CAPACITY)
    minutes = np.arange(STEPS)[:, None] * STEP / MINUTE
    for link in range(links - 2, 0, -BOTTLENECK_EVERY):
        cycle = minutes / random.uniform(5, 9, days) + random.random(days)
        # On some days it is worse, as in rain or beside roadworks.
        usual = random.uniform(0.62, 0.88, days)
        limits[:, :, link] *= usual + 0.12 * np.sin(2 * np.pi * cycle)
    return limits
