"""Fitting the traffic side of `risk` and `incident`: each station's normals, and the weights."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from detector.labels import between
from detector.risk.base_rate import road_miles
from detector.risk.conditions import Neighbours, Readings, minutes_read
from detector.risk.hazard import HORIZON, Hazard, Weights, fit_weights, multiplier
from detector.risk.normals import Experience, Normals, slots
from detector.settings import Settings
from detector.windows import Windows
from feeds.arrays import MINUTE, Bools, Floats, Ints, ranges
from feeds.dataset import Dataset
from feeds.stations import Corridor
from replay.history import walk
from replay.training.sample import Point, Sample

ORDINARY_ROWS = 200_000  # drawn at random, to stand for all the station-time
LATEST_REPORT = 20 * MINUTE  # after a visible onset


@dataclass(frozen=True, eq=False)
class Rows:
    """Some watched station-times. Stations are numbered as in the normals."""

    conditions: Floats  # [condition, row]
    slot: Ints
    station: Ints
    time: Ints
    point: Ints  # the crash or control that the row leads up to, or -1 for an ordinary row
    miles: Floats

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(column, axis=-1) for column in columns))

    def __getitem__(self, rows: Ints | Bools) -> Self:
        return type(self)(*(column[..., rows] for column in vars(self).values()))


def fit_hazards(
    dataset: Dataset, sample: Sample, step: int, settings: Settings
) -> tuple[Normals, dict[str, Hazard]]:
    """As relative risks, which average 1 over ordinary traffic."""
    normals, rows, points = _survey(dataset, sample, step, settings)
    reported = np.array([point.time for point in points], int)

    def fit(name: str, times: Ints) -> Hazard:
        rules = settings.labels.for_model(name)
        # How long before the guard time each row was known.
        lead = np.append(times, 0)[rows.point] - rules.guard * MINUTE - rows.time
        if sample.labels:
            return _on_stream(name, rows, (rows.point >= 0) & (lead >= 0) & (lead < HORIZON))
        return _on_cases(name, rows[(lead >= 0) & (lead <= rules.max_age * MINUTE)], points)

    incident = fit("incident", reported)
    if settings.training.onset:
        reported = onsets(rows, reported, incident.weights, settings.alarms.min_multiple)
    return normals, {"risk": fit("risk", reported), "incident": incident}


def _on_stream(name: str, rows: Rows, leading: Bools) -> Hazard:
    """Each crash is shared among the rows that have it in their horizon."""
    ordinary = rows.point < 0
    crashes = np.zeros(len(leading))
    crashes[leading] = 1 / np.bincount(rows.point[leading])[rows.point[leading]]
    strata = np.zeros(len(crashes), int)
    weights = fit_weights(name, rows.conditions, crashes, rows.miles * ordinary, strata)
    return _relative(weights, rows[ordinary])


def _on_cases(name: str, rows: Rows, points: list[Point]) -> Hazard:
    """A crash is compared only with its own stratum, each by its newest row."""
    rows = rows[np.argsort(-rows.time, stable=True)]
    rows = rows[np.unique(rows.point, return_index=True)[1]]
    crash, strata = np.array([(p.crash, p.stratum) for p in points], int)[rows.point].T
    weights = fit_weights(name, rows.conditions, crash.astype(float), np.ones(len(crash)), strata)
    return _relative(weights, rows[crash == 0])


def _relative(weights: Weights, ordinary: Rows) -> Hazard:
    multipliers = multiplier(weights, ordinary.conditions)
    rate = 1 / multipliers.mean() if len(multipliers) else 1.0
    return Hazard(weights=weights, rate=float(rate), base=None)


def onsets(rows: Rows, reported: Ints, weights: Weights, jump: float) -> Ints:
    """Each time moved back to when `incident` rose `jump`-fold, if it stayed up to the report."""
    moved = reported.copy()
    rows = rows[rows.point >= 0]
    rows = rows[np.lexsort((rows.time, rows.point))]
    levels = multiplier(weights, rows.conditions)
    for point, time in enumerate(reported.tolist()):
        own = between(rows.point, point, point)
        recent = between(rows.time[own], time - LATEST_REPORT, time)
        times, level = rows.time[own][recent], levels[own][recent]
        if len(level) and level[-1] >= jump * level[0]:
            moved[point] = times[np.flatnonzero(level < jump * level[0])[-1] + 1]
    return moved


def _survey(
    dataset: Dataset, sample: Sample, step: int, settings: Settings
) -> tuple[Normals, Rows, list[Point]]:
    """The normals, and the rows to learn from with any unknown condition taken as normal."""
    random = np.random.default_rng(settings.training.seed)
    station_steps = sum(
        len(np.unique(records.time // step)) * len(dataset.network.corridors[number])
        for number, records in dataset.records.items()
    )
    share = min(ORDINARY_ROWS / station_steps, 1) if sample.labels else 0
    labels = settings.labels
    back = LATEST_REPORT + HORIZON + (labels.guard + labels.max_age) * MINUTE
    stations: list[str] = []
    points: list[Point] = []
    experiences, parts = [], []
    for number, grid, blocks in walk(dataset, step, "Learning what is normal"):
        corridor, windows = grid.site.corridor, Windows(step=step, minutes=minutes_read(step))
        read = [(frame.times, Readings.of(frame)) for frame in map(windows.push, blocks)]
        experience = Experience(len(corridor), step)
        for _, readings in read:
            experience.add_speeds(readings.speed)
        own = sample.points[number]
        when, where = np.array([(p.time, p.station) for p in own], int).reshape(-1, 2).T
        spans = np.stack([when - back, when + labels.detection * MINUTE + 1])
        neighbours, free_speeds = Neighbours(corridor), experience.free_speeds()
        for times, readings in read:
            slot = slots(times, dataset.feed.timezone)
            conditions = neighbours.conditions(readings, free_speeds)
            experience.add_conditions(slot, conditions)
            watched = neighbours.watched(readings)
            point, row = ranges(*np.searchsorted(times, spans))
            drawn = np.nonzero(random.random(watched.shape, np.float32) < share)
            row, station = np.append(row, drawn[0]), np.append(where[point], drawn[1])
            point = np.append(point + len(points), np.full(len(drawn[0]), -1))
            found = _rows(corridor, conditions, slot, times, (row, station), point, len(stations))
            parts.append(found[watched[row, station]])
        experiences.append(experience)
        stations += corridor.stations
        points += own

    normals = _normals(stations, experiences, by_station=bool(sample.labels))
    rows = Rows.join(parts)
    normal = (
        normals.overall[0][:, rows.slot]
        if normals.profiles is None
        else normals.profiles[0][:, rows.slot, rows.station]
    )
    filled = np.where(rows.conditions == rows.conditions, rows.conditions, normal)
    return normals, replace(rows, conditions=filled), points


def _rows(
    corridor: Corridor,
    conditions: Floats,
    slot: Ints,
    times: Ints,
    at: tuple[Ints, Ints],
    point: Ints,
    first: int,
) -> Rows:
    row, station = at
    miles = road_miles(corridor)[station]
    return Rows(conditions[:, row, station], slot[row], station + first, times[row], point, miles)


def _normals(stations: list[str], experiences: list[Experience], *, by_station: bool) -> Normals:
    sums = sum(each.sums.sum(axis=-1) for each in experiences)
    counts = sum(each.counts.sum(axis=-1) for each in experiences)
    overall = np.round(sums / (counts + 1), 2)
    profiles = np.concatenate([each.profiles(overall) for each in experiences], axis=-1)
    return Normals(
        stations=stations,
        free_speeds=np.concatenate([each.free_speeds() for each in experiences]).round(2),
        overall=overall,
        profiles=profiles.round(2) if by_station else None,
    )
