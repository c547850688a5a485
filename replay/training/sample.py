"""The case-control sample that the classifiers learn from."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import chain
from zoneinfo import ZoneInfo

import numpy as np

from detector.classifiers.base import Options
from detector.labels import Labels, guard_rows
from detector.learning import crash_lanes
from detector.settings import LabelSettings, Settings
from detector.windows import Windows
from feeds.arrays import DAY, MINUTE, Bools, Floats, ranges
from feeds.dataset import Dataset
from feeds.errors import BadInput
from feeds.grid import Block
from replay.history import by_corridor, unplaced
from replay.walk import walk

# A slice is supported when at least this share of the sample has something in it.
MIN_COVERAGE = 0.5


@dataclass(eq=False)
class Point:
    """A crash or a control. As for a crash, its features are those known by the guard time."""

    time: int
    station: int  # within its corridor
    crash: bool
    lane: int = 0
    stratum: int = 0  # of a ready-made case
    candidates: list[Point] = field(default_factory=list)  # a crash's controls, in order of choice
    rows: dict[Options, Floats] = field(default_factory=dict)  # lane by feature, where present


@dataclass(frozen=True, eq=False)
class Sample:
    points: dict[int, list[Point]]  # by corridor
    labels: dict[int, Labels]  # empty for a ready-made sample
    controls: int  # for each crash
    crashes: int  # in the dataset, usable or not

    def table(self, view: Options) -> tuple[list[Floats], list[bool]]:
        """The features of each point that has any. A crash with no control is left out."""
        chosen: list[Point] = []
        for point in [*points for points in self.points.values()]:
            controls = [each for each in point.candidates if view in each.rows][: self.controls]
            if view in point.rows and (controls or not self.labels):
                chosen += [point, *controls]
        return [point.rows[view] for point in chosen], [point.crash for point in chosen]


def draw(dataset: Dataset, settings: Settings) -> Sample:
    """The dataset's own cases if it has them, else its crashes with matched controls."""
    network, controls = dataset.network, settings.training.controls
    points: dict[int, list[Point]] = {number: [] for number in dataset.records}
    if (cases := dataset.cases()) is not None:
        for row in np.lexsort((cases.crash, cases.station, cases.time)).tolist():
            number = int(network.corridor_of[cases.station[row]])
            station = int(cases.station[row]) - network.corridors[number].first
            point = Point(int(cases.time[row]), station, bool(cases.crash[row]))
            point.stratum = int(cases.stratum[row])
            points.setdefault(number, []).append(point)
        return Sample(points, {}, controls, int(cases.crash.sum()))
    if (reports := dataset.reports()) is None:
        raise BadInput(f"{dataset.folder}: no crashes or cases table, so nothing to learn from")
    routed = by_corridor(reports, network)
    labels = {n: Labels(c, settings.labels, routed[n]) for n, c in enumerate(network.corridors)}
    random = np.random.default_rng(settings.training.seed)
    zone = ZoneInfo(dataset.feed.timezone or "UTC")
    first, last = dataset.span
    for number, known in labels.items():
        for crash in known.crashes(first, last):
            if crash.station is None:
                continue
            weeks = np.array(list(_other_weeks(crash.time, first, last, zone)), int)
            guard = settings.labels.guard * MINUTE
            disturbed = known.disturbed(weeks - guard) | known.disturbed(weeks)
            # More than are needed, as some will have no data.
            times = random.permutation(weeks[~disturbed[:, crash.station]])[: 3 * controls]
            matched = [Point(time, crash.station, False, crash.lane) for time in times.tolist()]
            point = Point(crash.time, crash.station, True, crash.lane, candidates=matched)
            points.setdefault(number, []).append(point)
    placed = sum(map(len, points.values()))
    return Sample(points, labels, controls, placed + unplaced(reports, dataset, settings.labels))


def gather(
    sample: Sample, dataset: Dataset, step: int, views: set[Options], settings: Settings
) -> None:
    """Fill in each point's features for each view."""
    points = {n: [*(p, *p.candidates) for p in own] for n, own in sample.points.items()}
    wanted = {number: pages for number, pages in dataset.records.items() if points[number]}
    for run in walk(
        replace(dataset, records=wanted),
        step,
        "Drawing the sample",
        lambda number: _Gathering(points[number], step, views, settings.labels),
    ):
        # A later block's row is newer, and so replaces an earlier one's.
        for number, view, rows in chain.from_iterable(run):
            points[run.number][number].rows[view] = rows


class _Gathering:
    def __init__(
        self, points: list[Point], step: int, views: set[Options], rules: LabelSettings
    ) -> None:
        self._places = np.array([(point.time, point.station, point.lane) for point in points]).T
        self._views, self._rules = views, rules
        minutes, lanes = max(v.window.period for v in views), any(v.level == "lane" for v in views)
        self._windows = Windows(step=step, minutes=minutes, lanes=lanes)

    def take(self, block: Block) -> list[tuple[int, Options, Floats]]:
        frame, rules, found = self._windows.push(block), self._rules, []
        times, stations, lanes = self._places
        oldest = times - (rules.guard + rules.max_age) * MINUTE
        here = np.flatnonzero((times >= frame.times[0]) & (oldest <= frame.times[-1]))
        # Only the steps that one of them could be read from.
        near = np.unique(ranges(*np.searchsorted(frame.times, (oldest[here], times[here] + 1)))[1])
        frame = frame.at(near)
        for view in self._views if len(near) else ():
            window = view.window
            values = frame.features(window.features(view.inputs), window.interval, view.level)
            scored = ~np.isnan(values).all(axis=(0, 3))
            rows = guard_rows(frame.times, scored, times[here], stations[here], rules)
            for each, row in zip(here[rows >= 0].tolist(), rows[rows >= 0], strict=True):
                found.append(
                    (each, view, crash_lanes(values[:, row, stations[each]], lanes[each]).copy())
                )
        return found


def slices_covered(known: Bools) -> int:
    """How far back most of a sample has data, from an array by point and slice, newest first."""
    return int(np.logical_and.accumulate(known.mean(axis=0) >= MIN_COVERAGE).sum())


def _other_weeks(time: int, first: int, last: int, zone: ZoneInfo) -> Iterator[int]:
    """The same weekday and clock time in each other week, whatever daylight saving does."""
    local = datetime.fromtimestamp(time, zone)
    for weeks in range((first - time) // (7 * DAY), (last - time) // (7 * DAY) + 2):
        other = int((local + timedelta(weeks=weeks)).timestamp())
        if weeks and first <= other <= last:
            yield other
