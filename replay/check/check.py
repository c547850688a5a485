"""What `check` finds, as plain data."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from detector.classifiers.base import Options
from detector.labels import Labels
from detector.settings import Settings
from feeds.arrays import DAY, HOUR, MINUTE, ratio
from feeds.dataset import Dataset
from feeds.health.rules import RULES
from feeds.health.units import doubts
from feeds.period import grid_step
from feeds.records import Records
from feeds.stamps import iso
from replay.check import direction
from replay.check.survey import Axis, Survey
from replay.check.verdict import verdict
from replay.history import by_corridor, unplaced
from replay.training.sample import draw, gather
from replay.training.train import MIN_CRASHES
from replay.walk import walk

FORMAT_VERSION = 1
SPARSE = 0.6  # PeMS's share of the possible readings, under which a detector has too few
SAMPLE = 300_000  # records by which units are judged
STATION_SAMPLE = 100  # records from which one station's are


@dataclass(frozen=True, eq=False)
class Check:
    summary: dict[str, Any]
    surveys: list[Survey]
    sample: Records
    dataset: Dataset
    crashes: dict[str, list[tuple[int, float]]]  # the times and mileposts on each corridor


def check(dataset: Dataset, settings: Settings) -> Check:
    step, (first, last) = grid_step(dataset.periods), dataset.extent
    axis = Axis(first // step * step + step, step, max(round((last - first) / step), 1))
    surveys, impossible, days = {}, Counter[str](), set[int]()
    corridors, zone = dataset.network.corridors, dataset.feed.timezone
    for run in walk(dataset, step, "Checking", lambda n: Survey(corridors[n], axis, zone)):
        surveys[run.number] = run.finish()
        days |= run.walker.days
        impossible += run.faults
    network, sample = dataset.network, _sample(dataset)
    heard = [*(s.corridor.stations[n] for n, _ in s.detectors) for s in surveys.values()]
    crashes, where = _crashes(dataset, settings, step)
    summary = {
        "format_version": FORMAT_VERSION,
        "dataset": str(dataset.folder),
        "simulated": dataset.simulated,
        "timezone": zone or None,
        "from": iso(first, zone),
        "until": iso(last, zone),
        "step": step,
        "records": dataset.size,
        "duplicates": dataset.duplicates,
        "days": len(days),
        "days_without_records": int(max(days) - min(days) + 1 - len(days)),
        "stations": len(network.stations),
        "stations_without_records": sorted(set(network.stations) - set(heard)),
        "stations_unplaced": [*c.stations for c in network.corridors if not c.placed],
        "detectors": len(heard),
        "coverage": _share(list(surveys.values()), axis),
        "corridors": [_corridor(s, dataset) for s in surveys.values() if s.corridor.placed],
        **_detectors(list(surveys.values()), zone),
        "impossible_readings": dict(impossible),
        "units": _units(sample, dataset),
        "crashes": crashes,
    }
    return Check(
        summary | {"verdict": verdict(summary)}, [*surveys.values()], sample, dataset, where
    )


def _share(surveys: list[Survey], axis: Axis) -> float:
    """Of the steps from the first record to the last, at the stations that have any."""
    usable = np.concatenate([each.usable[each.reported[:, 0] > 0, 0] for each in surveys])
    return round(min(float(usable.mean()) / axis.steps, 1), 4)


def _corridor(survey: Survey, dataset: Dataset) -> dict[str, Any]:
    corridor = survey.corridor
    coordinates = dataset.network.coordinates[corridor.span]
    runs, evidence = direction.verdict(corridor, survey.arrivals, coordinates)
    return {
        "name": corridor.name,
        "stations": len(corridor),
        "stations_with_records": int((survey.reported[:, 0] > 0).sum()),
        "miles": round(float(np.ptp(corridor.mileposts)), 1),
        "coverage": _share([survey], survey.axis),
        "runs": runs,
        "evidence": evidence,
    }


def _detectors(surveys: list[Survey], zone: str) -> dict[str, Any]:
    faults, sparse, loops, steps = [], [], [], 0
    for survey in surveys:
        for station, lane in survey.detectors:
            name = {"station": survey.corridor.stations[station], "lane": lane}
            steps += (reported := int(survey.reported[station, lane]))
            failed = survey.failed[:, station, lane]
            for rule in np.flatnonzero(failed).tolist():
                ends = (
                    each[rule, station, lane] for each in (survey.first_failed, survey.last_failed)
                )
                first, last = (iso(int(time), zone) for time in ends)
                span: dict[str, float] = {"minutes": int(failed[rule]) * survey.axis.step // MINUTE}
                span |= {"share": round(int(failed[rule]) / reported, 4)}
                faults.append(name | {"rule": RULES[rule]} | span | {"from": first, "until": last})
            if (share := (survey.usable[station, lane] + failed.sum()) / survey.steps) < SPARSE:
                sparse.append(name | {"share": round(float(share), 4)})
            loops += [name] * bool(
                2 * survey.estimated[station, lane] > survey.usable[station, lane]
            )
    lost = sum(int(survey.failed.sum()) for survey in surveys)
    return {
        "faults": sorted(faults, key=lambda fault: -fault["minutes"]),
        "failed_share": round(lost / steps, 6),
        "sparse_detectors": sparse,
        "estimated_speed": loops,
    }


def _sample(dataset: Dataset) -> Records:
    random, share = np.random.default_rng(0), min(SAMPLE / dataset.size, 1)
    parts = []
    for part in chain(*dataset.records.values()):
        rows = random.choice(len(part), random.binomial(len(part), share), replace=False)
        parts.append(part[np.sort(rows)])
    return Records.join(parts)


def _units(sample: Records, dataset: Dataset) -> list[dict[str, Any]]:
    """Doubts of the whole dataset, and then of single stations. None names no station."""

    def of(records: Records) -> dict[str, Any]:
        own = records.station
        return doubts(records, dataset.periods[own], dataset.network.lanes[own])

    whole = of(sample)
    found = [{"measure": m, **doubt._asdict(), "stations": []} for m, doubt in whole.items()]
    order = np.argsort(sample.station, kind="stable")
    numbers, starts = np.unique(sample.station[order], return_index=True)
    some = defaultdict(list)
    for number, rows in zip(numbers.tolist(), np.split(order, starts[1:]), strict=True):
        for measure, doubt in of(sample[rows]).items() if len(rows) >= STATION_SAMPLE else ():
            if measure not in whole:
                some[measure, doubt.unit].append((dataset.network.stations[number], doubt.why))
    return found + [
        {"measure": measure, "unit": unit, "why": each[0][1], "stations": [n for n, _ in each]}
        for (measure, unit), each in some.items()
    ]


def _crashes(
    dataset: Dataset, settings: Settings, step: int
) -> tuple[dict[str, Any] | None, dict[str, list[tuple[int, float]]]]:
    """Counted as `train` counts them."""
    cases, reports = dataset.cases(), dataset.reports()
    if cases is None and reports is None:
        return None, {}
    sample = draw(dataset, settings)
    minutes = -(-Options().window.period * MINUTE // step) * step // MINUTE
    gather(sample, dataset, step, {view := Options(combination=f"{minutes}_{minutes}")}, settings)
    crash = sample.table(view)[1]
    network, (first, last), rules = dataset.network, dataset.extent, settings.labels
    where = {
        corridor.name: [
            (c.time, c.milepost) for c in Labels(corridor, rules, own).crashes(first, last)
        ]
        for corridor, own in zip(
            network.corridors, by_corridor(reports or [], network), strict=True
        )
    }
    logged = sorted(report.time for report in reports or () if first <= report.time <= last)
    # At the log's own rate, so long a silence would hardly ever happen by chance.
    gaps = np.diff([first, *logged, last])
    usual = float(ratio(gaps.sum() - gaps.max(), np.array(len(logged))))
    silent = cases is None and gaps.max() > max(3 * DAY, 15 * usual)
    start = [first, *logged][int(gaps.argmax())]
    zone = dataset.feed.timezone
    return {
        "source": "crashes" if cases is None else "cases",
        "reports": len(logged),
        "reports_unplaced": unplaced(reports or [], dataset, rules),
        "crashes": sum(point.crash for points in sample.points.values() for point in points),
        "usable": sum(crash),
        "needed": MIN_CRASHES,
        "enough": min(sum(crash), len(crash) - sum(crash)) >= MIN_CRASHES,
        "weeks": round((last - first) / (7 * 24 * HOUR), 1),
        "silence": [iso(start, zone), iso(start + int(gaps.max()), zone)] if silent else None,
    }, where
