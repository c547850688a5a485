"""`evaluate`: run the live engine over later days, and keep all that it said."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from functools import cached_property

import numpy as np

from detector.alarms import Change
from detector.counts import Counts
from detector.desk import Desk, Event
from detector.engine import Engine
from detector.labels import Crash, Labels
from detector.model import Model
from detector.scorer import Scores
from detector.settings import LabelSettings, Settings
from detector.windows import Windows
from feeds.arrays import DAY, FOREVER, HOUR, MINUTE, NEVER, Floats, Ints
from feeds.cases import Cases
from feeds.dataset import Dataset
from feeds.errors import BadInput
from feeds.grid import BLOCK_CELLS, Block
from feeds.stamps import iso, wall_clock
from feeds.stations import Corridor
from replay.evaluation import baselines
from replay.history import by_corridor, fitted, unplaced, walk
from replay.streams import Stream


@dataclass(frozen=True, eq=False)
class Watch:
    """One corridor over the days judged."""

    corridor: Corridor
    times: Ints
    speed: Floats
    streams: dict[str, Stream]  # of each model and baseline
    changes: list[Change]
    labels: Labels


@dataclass
class Evaluation:
    dataset: Dataset  # the days judged
    model: Model
    settings: Settings
    basis: str  # what the labels came from: crashes, cases or none
    counts: dict[str, Counts]
    cases: Cases | None
    watches: dict[int, Watch] = field(default_factory=dict)
    crashes: dict[int, list[Crash]] = field(default_factory=dict)  # with a station, by corridor
    # The counts of each day, or of each stratum of cases, as model by field.
    tallies: dict[int, Ints] = field(default_factory=dict)
    faults: Counter[str] = field(default_factory=Counter)
    crashes_learned: int = 0
    crashes_unsettled: int = 0
    reports_unplaced: int = 0

    @property
    def simulated(self) -> bool:
        return self.dataset.simulated or self.model.training.simulated

    @cached_property
    def changes(self) -> list[Change]:
        changes = [*watch.changes for watch in self.watches.values()]
        return sorted(changes, key=lambda change: change.time)

    @cached_property
    def events(self) -> list[Event]:
        """Between the windows of a case-control sample there is no road to raise alarms on."""
        desk = Desk(self.model.operator_model, self.settings.hourly_cap, simulated=self.simulated)
        return [] if self.basis == "cases" else desk.events(self.changes)

    def day(self, times: Ints) -> Ints:
        """By the road's clock."""
        return np.asarray(wall_clock(times, self.model.timezone) // DAY)

    def rules(self, name: str) -> LabelSettings:
        """A baseline is judged as the model whose job it does."""
        return self.settings.labels.for_model(baselines.RIVALS.get(name) or name)

    def sorted_scores(self, name: str) -> Floats:
        streams = (watch.streams[name] for watch in self.watches.values())
        return np.sort(np.concatenate([stream.scores[stream.scored] for stream in streams]))

    def scores_at(self, cases: Cases, name: str, rules: LabelSettings) -> Floats:
        """The score of each case by its guard time, or NaN."""
        scores = np.full(len(cases.time), np.nan, np.float32)
        corridors = self.dataset.network.corridor_of[cases.station]
        for number, watch in self.watches.items():
            here, stream = np.flatnonzero(corridors == number), watch.streams[name]
            stations = cases.station[here] - watch.corridor.first
            rows = stream.guard_rows(cases.time[here], stations, rules)
            scores[here[rows >= 0]] = stream.scores[rows, stations][rows >= 0]
        return scores


def evaluate(
    dataset: Dataset,
    model: Model,
    settings: Settings,
    *,
    start: int | None = None,
    end: int = FOREVER,
    cells: int = BLOCK_CELLS,
) -> Evaluation:
    """Judge the model from `start`, by default the end of its training, as a new daemon would."""
    model = fitted(model, dataset).configured(settings)
    dataset = _unseen(dataset.placed(), model, start, end)
    network, rules = dataset.network, settings.labels
    cases = dataset.cases()
    reports = dataset.reports() if cases is None else None
    basis = "cases" if cases is not None else "none" if reports is None else "crashes"
    result = Evaluation(dataset, model, settings, basis, {n: Counts() for n in model.names}, cases)
    result.reports_unplaced = unplaced(reports or [], dataset, rules)
    routed = by_corridor(reports or [], network)
    for number, corridor in enumerate(network.corridors):
        crashes = Labels(corridor, rules, routed[number]).crashes(*dataset.extent)
        result.crashes[number] = [crash for crash in crashes if crash.station is not None]

    daily: defaultdict[int, list[Ints]] = defaultdict(list)
    for number, grid, blocks in walk(dataset, model.period, "Evaluating", cells):
        # On cases nothing is learned: most of each window belongs to neither class.
        engine = Engine(grid.site.corridor, model, rules, learn=reports is not None)
        engine.crash_feed(live=reports is not None)
        for report in routed[number]:
            engine.report(report)
        result.watches[number] = _watch(engine, model, blocks)
        result.counts = {n: result.counts[n] + each for n, each in engine.ledger.counts().items()}
        hourly = engine.ledger.hourly()
        days = result.day(np.array(list(hourly), int) * HOUR)
        for day, tally in zip(days.tolist(), hourly.values(), strict=True):
            daily[day].append(tally)
        result.faults += grid.faults
        result.crashes_learned += engine.crashes_learned
        settled = engine.now - rules.settle * MINUTE
        result.crashes_unsettled += sum(crash.time > settled for crash in result.crashes[number])
    result.tallies = {day: np.sum(tallies, axis=0) for day, tallies in daily.items()}
    if cases is not None:
        _count_cases(result, cases)
    return result


def _unseen(dataset: Dataset, model: Model, start: int | None, end: int) -> Dataset:
    """The days to judge, which must follow any that the model learned from at these stations."""
    training, (first, last) = model.training, dataset.span
    if set(training.stations).isdisjoint(dataset.network.stations):
        return dataset.between(NEVER if start is None else start, end)
    start = training.end if start is None else start
    if max(start, first) < training.end or last < training.end:
        raise BadInput(
            f"{dataset.folder}: the model was trained on these stations until "
            f"{iso(training.end, dataset.feed.timezone)}, and only later days can judge it; "
            "train with an earlier --until, or evaluate with a later --from"
        )
    return dataset.between(start, end)


def _watch(engine: Engine, model: Model, blocks: Iterable[Block]) -> Watch:
    windows = Windows(step=model.period, minutes=model.minutes_read)
    parts, changes, readings = [], [], []
    for block in blocks:
        scores, new = engine.advance(block)
        parts.append(Scores(scores.times, scores.values, gates=scores.gates))
        changes += new
        readings.append(baselines.readings(windows.push(block)))
    corridor, scores = engine.labels.corridor, Scores.join(parts)
    speed, occupancy, mean_occupancy = np.concatenate(readings, axis=1)
    values = {
        **scores.values,
        **baselines.history(model, corridor, scores.times, scores.values[model.operator_model]),
        "occupancy": mean_occupancy,
        "california7": baselines.california7(scores.times, occupancy, model.period),
    }
    streams = {
        name: Stream(corridor, model.period, scores.times, each, scores.gates.get(name))
        for name, each in values.items()
    }
    return Watch(corridor, scores.times, speed, streams, changes, engine.labels)


def _count_cases(result: Evaluation, cases: Cases) -> None:
    strata, stratum = np.unique(cases.stratum, return_inverse=True)
    tallies = np.zeros((len(strata), len(result.counts), len(astuple(Counts()))), int)
    for index, name in enumerate(result.model.names):
        scores = result.scores_at(cases, name, result.rules(name))
        levels = result.model.thresholds[name]
        marks = np.array([scores >= at for at in (-np.inf, levels.alarm, levels.balanced)])
        unscored, none = cases.crash & ~marks[0], np.zeros(len(scores), bool)
        each = np.array([*(marks & cases.crash), unscored, none, *(marks & ~cases.crash), none])
        np.add.at(tallies[:, index], stratum, each.T)
        result.counts[name] = Counts(*tallies[:, index].sum(axis=0).tolist())
    result.tallies = dict(zip(strata.tolist(), tallies, strict=True))
