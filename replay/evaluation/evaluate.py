"""`evaluate`: run the live engine over later days, and keep all that it said."""

from collections import Counter
from dataclasses import astuple, dataclass, field
from functools import cached_property, reduce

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
from feeds.shelf import Shelf
from feeds.stamps import iso, wall_clock
from feeds.stations import Corridor
from replay.evaluation import baselines
from replay.history import by_corridor, fitted, unplaced
from replay.streams import Ranked, Stream, ranked, shelve
from replay.walk import walk

SPEED = "speed"


@dataclass(frozen=True, eq=False)
class Watch:
    """One corridor over the days judged."""

    corridor: Corridor
    speed: Stream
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
    _ranked: dict[str, Ranked] = field(default_factory=dict)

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

    @cached_property
    def steps(self) -> Ints:
        """The end of each in which any corridor has records."""
        return reduce(np.union1d, (watch.speed.times for watch in self.watches.values()))

    def day(self, times: Ints) -> Ints:
        """By the road's clock."""
        return np.asarray(wall_clock(times, self.model.timezone) // DAY)

    def rules(self, name: str) -> LabelSettings:
        """A baseline is judged as the model whose job it does."""
        return self.settings.labels.for_model(baselines.RIVALS.get(name) or name)

    def ranked(self, name: str) -> Ranked:
        if name not in self._ranked:
            self._ranked[name] = ranked([watch.streams[name] for watch in self.watches.values()])
        return self._ranked[name]

    def scores_at(self, cases: Cases, name: str, rules: LabelSettings) -> Floats:
        """The score of each case by its guard time, or NaN."""
        scores = np.full(len(cases.time), np.nan, np.float32)
        corridors = self.dataset.network.corridor_of[cases.station]
        for number, watch in self.watches.items():
            here, stream = np.flatnonzero(corridors == number), watch.streams[name]
            stations = cases.station[here] - watch.corridor.first
            scores[here] = stream.at_guard(cases.time[here], stations, rules)[1]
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

    def begin(number: int) -> _Watching:
        # On cases nothing is learned: most of each window belongs to neither class.
        engine = Engine(network.corridors[number], model, rules, learn=reports is not None)
        engine.crash_feed(live=reports is not None)
        for report in routed[number]:
            engine.report(report)
        return _Watching(engine, model)

    shelf = Shelf()
    for run in walk(dataset, model.period, "Evaluating", begin, cells):
        number, streams = run.number, shelve(run, run.corridor, model.period, shelf)
        engine, changes = run.walker.engine, run.walker.changes
        result.watches[number] = Watch(
            run.corridor, streams.pop(SPEED), streams, changes, engine.labels
        )
        result.counts = {n: result.counts[n] + each for n, each in engine.ledger.counts().items()}
        hourly = engine.ledger.hourly()
        days = result.day(np.array(list(hourly), int) * HOUR)
        for day, tally in zip(days.tolist(), hourly.values(), strict=True):
            result.tallies[day] = result.tallies.get(day, 0) + tally
        result.faults += run.faults
        result.crashes_learned += engine.crashes_learned
        settled = engine.now - rules.settle * MINUTE
        result.crashes_unsettled += sum(crash.time > settled for crash in result.crashes[number])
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


class _Watching:
    """Gives the scores of every model and baseline, and the speed."""

    def __init__(self, engine: Engine, model: Model) -> None:
        self.engine = engine
        self.changes: list[Change] = []
        self._model = model
        self._windows = Windows(
            step=model.period,
            minutes=baselines.OCCUPANCY_MINUTES + model.period // MINUTE,
            lanes=False,
        )
        self._california = baselines.California7(model.period)

    def take(self, block: Block) -> Scores:
        model, corridor = self._model, self.engine.labels.corridor
        scores, changes = self.engine.advance(block)
        self.changes += changes
        # While the marks are still in hourly pages.
        self.engine.ledger.recount()
        speed, occupancy, mean_occupancy = baselines.readings(self._windows.push(block))
        values = {
            **scores.values,
            **baselines.history(model, corridor, scores.times, scores.values[model.operator_model]),
            "occupancy": mean_occupancy,
            "california7": self._california.levels(scores.times, occupancy),
            SPEED: speed,
        }
        return Scores(scores.times, values, gates=scores.gates)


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
