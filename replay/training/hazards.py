"""Fitting the traffic side of `risk` and `incident`: each station's normals, and the weights."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from detector.labels import between
from detector.risk.base_rate import road_miles
from detector.risk.conditions import NOW, Neighbours, Readings, minutes_read
from detector.risk.hazard import HORIZON, Hazard, Weights, fit_weights, multiplier
from detector.risk.normals import Experience, Normals, slots
from detector.settings import LabelSettings, Settings
from detector.windows import Windows
from feeds.arrays import MINUTE, Bools, Floats, Ints, ranges
from feeds.dataset import Dataset
from feeds.grid import Block
from feeds.stations import Corridor
from replay.training.sample import Point, Sample
from replay.walk import walk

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
    corridors = dataset.network.corridors
    runs = walk(dataset, step, "Learning free speeds", lambda n: _Speeds(corridors[n], step))
    speeds = {run.number: run.finish() for run in runs}
    share = min(ORDINARY_ROWS / sum(each.samples for each in speeds.values()), 1)

    def begin(number: int) -> _Conditions:
        random = np.random.default_rng([settings.training.seed, number])
        draw = (random, share if sample.labels else 0)
        surroundings = (step, dataset.feed.timezone, settings.labels)
        return _Conditions(
            corridors[number], speeds[number].experience, sample.points[number], draw, *surroundings
        )

    stations: list[str] = []
    points: list[Point] = []
    experiences, parts = [], []
    for run in walk(dataset, step, "Learning what is normal", begin):
        rows = Rows.join(list(run))
        point = np.where(rows.point < 0, -1, rows.point + len(points))
        parts.append(replace(rows, point=point, station=rows.station + len(stations)))
        experiences.append(run.walker.experience)
        stations += run.corridor.stations
        points += sample.points[run.number]

    normals = _normals(stations, experiences, by_station=bool(sample.labels))
    rows = Rows.join(parts)
    normal = (
        normals.overall[0][:, rows.slot]
        if normals.profiles is None
        else normals.profiles[0][:, rows.slot, rows.station]
    )
    filled = np.where(rows.conditions == rows.conditions, rows.conditions, normal)
    return normals, replace(rows, conditions=filled), points


class _Speeds:
    def __init__(self, corridor: Corridor, step: int) -> None:
        self.experience = Experience(len(corridor), step)
        self.samples = 0
        self._windows = Windows(step=step, minutes=minutes_read(step), lanes=False)

    def take(self, block: Block) -> None:
        self.experience.add_speeds(
            speeds := self._windows.push(block).trailing("speed", "mean", NOW)
        )
        self.samples += speeds.size


class _Conditions:
    """Gives the rows that lead up to each point, and a share of all, drawn at random."""

    def __init__(
        self,
        corridor: Corridor,
        experience: Experience,
        points: list[Point],
        draw: tuple[np.random.Generator, float],
        step: int,
        zone: str,
        rules: LabelSettings,
    ) -> None:
        self.experience = experience
        self._free_speeds = experience.free_speeds()
        self._windows = Windows(step=step, minutes=minutes_read(step), lanes=False)
        self._neighbours, self._miles = Neighbours(corridor), road_miles(corridor)
        self._zone, (self._random, self._share) = zone, draw
        when, self._where = np.array([(p.time, p.station) for p in points], int).reshape(-1, 2).T
        back = LATEST_REPORT + HORIZON + (rules.guard + rules.max_age) * MINUTE
        self._spans = np.stack([when - back, when + rules.detection * MINUTE + 1])

    def take(self, block: Block) -> Rows:
        times, readings = block.times, Readings.of(self._windows.push(block))
        slot = slots(times, self._zone)
        conditions = self._neighbours.conditions(readings, self._free_speeds)
        self.experience.add_conditions(slot, conditions)
        watched = self._neighbours.watched(readings)
        point, row = ranges(*np.searchsorted(times, self._spans))
        drawn = np.nonzero(self._random.random(watched.shape, np.float32) < self._share)
        row, station = np.append(row, drawn[0]), np.append(self._where[point], drawn[1])
        point = np.append(point, np.full(len(drawn[0]), -1))
        columns = (slot[row], station, times[row], point, self._miles[station])
        return Rows(conditions[:, row, station], *columns)[watched[row, station]]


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
