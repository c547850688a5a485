"""The study's sample: each crash that passes the strict filters, with one matched control."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from detector.combinations import Combination
from detector.settings import Settings
from feeds.arrays import MINUTE, Bools, Floats, Ints
from feeds.dataset import Dataset
from feeds.errors import BadInput
from feeds.grid import Block
from feeds.records import MEASURES, Records
from replay.training.sample import Point, Sample, draw, slices_covered
from replay.walk import walk

# Why a crash is lost, in the order of testing.
CAUSES = frozendict(
    unplaced="no station near",
    ramp="not on a basic segment",
    silent="no data",
    two_zero="two of volume, occupancy and speed are zero, and the third is not",
    one_zero="one of the three is zero, and the others are not",
    over_100="occupancy above 100",
    negative="a negative reading",
    incomplete="a gap in its window",
    flat="a flat series",
    unmatched="no control that passes these filters",
)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Rows alternate: a crash, then its control."""

    series: Floats  # [measure, step, row], up to the guard time
    times: Ints  # of each pair's crash
    in_lane: int  # pairs read in the crash's own lane
    lost: dict[str, int]


def match(
    dataset: Dataset, step: int, grid: list[Combination], settings: Settings
) -> tuple[Pairs, int]:
    """The pairs, and the minutes before the guard time that the data covers."""
    every_week = settings.training.model_copy(update={"controls": 50})
    sample = draw(dataset, settings.model_copy(update={"training": every_week}))
    crashes = _crashes(sample, settings.training.seed)
    basic = _basic(dataset)
    longest = max(each.period for each in grid) * MINUTE // step
    windows = _Windows(dataset, sample, step, longest, settings.labels.guard)
    reach = windows.reach([crash for _, crash in crashes])
    windows.steps = max((c.period for c in grid if c.period <= reach), default=0) * MINUTE // step

    lost = Counter(unplaced=sample.crashes - len(crashes))
    kept: list[Point] = []
    taken: set[tuple[int, int, int]] = set()
    for number, crash in crashes:
        ramp = not basic[dataset.network.corridors[number].first + crash.station]
        if cause := "ramp" if ramp else windows.fault(number, crash):
            lost[cause] += 1
            continue
        free = (c for c in crash.candidates if (number, c.station, c.time) not in taken)
        if (control := next((c for c in free if not windows.fault(number, c)), None)) is None:
            lost["unmatched"] += 1
            continue
        taken.add((number, control.station, control.time))
        kept += [crash, control]
    pairs = Pairs(
        np.stack([windows.series(point) for point in kept], axis=2) if kept else np.empty(0),
        np.array([crash.time for crash in kept[::2]], int),
        sum(crash.lane > 0 for crash in kept[::2]),
        {words: lost[cause] for cause, words in CAUSES.items()},
    )
    return pairs, reach


def abnormal(records: Records) -> str:
    """The first of the report's four rules that any of these readings breaks, if one does."""
    values = np.stack([records.volume, records.occupancy, records.speed])
    zeros = np.where(np.isnan(values).any(axis=0), 0, (values == 0).sum(axis=0))
    rules = {
        "two_zero": zeros == 2,
        "one_zero": zeros == 1,
        "over_100": records.occupancy > 100,
        "negative": values < 0,
    }
    return next((rule for rule, broken in rules.items() if broken.any()), "")


def _crashes(sample: Sample, seed: int) -> list[tuple[int, Point]]:
    """With their corridors. A ready-made crash gets its stratum's controls, in random order."""
    crashes = [(n, p) for n, points in sample.points.items() for p in points if p.crash]
    strata: defaultdict[int, list[tuple[int, Point]]] = defaultdict(list)
    for number, points in sample.points.items():
        for point in (point for point in points if not point.crash):
            strata[point.stratum].append((number, point))
    random = np.random.default_rng(seed)
    for number, crash in crashes if strata else ():
        own = [control for corridor, control in strata[crash.stratum] if corridor == number]
        crash.candidates = [own[each] for each in random.permutation(len(own))]
    return crashes


def _basic(dataset: Dataset) -> list[bool]:
    network = dataset.network
    for station, segment in zip(network.stations, network.segments, strict=True):
        if segment not in ("", "basic", "ramp"):
            raise BadInput(
                f"{dataset.folder}: station {station} has the segment {segment!r}, "
                "but the study needs basic, ramp or a blank"
            )
    return [segment != "ramp" for segment in network.segments]


class _Cutting:
    """`places` has the end, the station and the lane of each series."""

    def __init__(self, places: Ints, step: int, steps: int) -> None:
        self.places = places
        self._wanted = places[0, :, None] + step * np.arange(1 - steps, 1)
        self.series = np.full((len(MEASURES), *self._wanted.shape), np.nan)

    def take(self, block: Block) -> None:
        (ends, stations, lanes), wanted, times = self.places, self._wanted, block.times
        near = (ends >= times[0]) & (wanted[:, 0] <= times[-1]) & (lanes < block.values.shape[-1])
        own, lag = np.nonzero(np.isin(wanted[near], times))
        own = np.flatnonzero(near)[own]
        row = np.searchsorted(times, wanted[own, lag])
        self.series[:, own, lag] = block.values[:, row, stations[own], lanes[own]]


class _Windows:
    """The steps before each point's guard time: in its lane if that is known, else its station."""

    def __init__(self, dataset: Dataset, sample: Sample, step: int, steps: int, guard: int) -> None:
        self.steps = steps
        self._dataset, self._step, self._guard = dataset, step, guard * MINUTE
        self._series: dict[Point, Floats] = {}
        self._measured: Bools = np.zeros(len(MEASURES), bool)
        corridors = dataset.network.corridors
        points = {
            number: list(dict.fromkeys(*(p, *p.candidates) for p in own))
            for number, own in sample.points.items()
        }

        def begin(number: int) -> _Cutting:
            for point in points[number]:
                point.lane *= bool(dataset.by_lane[corridors[number].first + point.station])
            rows = [(self._end(point), point.station, point.lane) for point in points[number]]
            return _Cutting(np.array(rows, int).reshape(-1, 3).T, step, steps)

        for run in walk(dataset, step, "Drawing the sample", begin):
            series, (_, stations, lanes) = run.finish().series, run.walker.places
            # So that a station's volume can stand beside a lane's.
            widths = np.maximum(run.corridor.lanes[stations], 1)
            series[0] /= np.where(lanes > 0, 1, widths)[:, None]
            self._measured |= ~np.isnan(series).all(axis=(1, 2))
            self._series |= zip(points[run.number], series.swapaxes(0, 1), strict=True)

    def reach(self, points: list[Point]) -> int:
        known = [~np.isnan(self._series[p]).all(axis=0)[::-1] for p in points if p in self._series]
        known = [each for each in known if each.any()]
        return slices_covered(np.array(known)) * self._step // MINUTE if known else 0

    def series(self, point: Point) -> Floats:
        longest = self._series[point]
        return longest[:, longest.shape[1] - self.steps :]

    def fault(self, number: int, point: Point) -> str:
        if point not in self._series:
            return "silent"
        series = self.series(point)[self._measured]
        if cause := abnormal(self._records(number, point)):
            return cause
        if (gaps := np.isnan(series)).all():
            return "silent"
        if gaps.any():
            return "incomplete"
        return "flat" if self.steps > 2 and (np.ptp(series, axis=1) == 0).any() else ""

    def _end(self, point: Point) -> int:
        return (point.time - self._guard) // self._step * self._step

    def _records(self, number: int, point: Point) -> Records:
        end = self._end(point)
        records = self._dataset.records[number].read(end - self.steps * self._step, end)
        here = records.station == self._dataset.network.corridors[number].first + point.station
        return records[here & (records.lane == point.lane) if point.lane else here]
