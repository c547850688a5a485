"""`evaluate`: run the live engine over later days, and count its errors."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from detector.alarms import Change
from detector.counts import Counts
from detector.engine import Engine
from detector.labels import Labels, guard_rows
from detector.ledger import SCORED, marks_of, tally
from detector.model import Model
from detector.scorer import Scores
from detector.settings import LabelSettings, Settings
from feeds.arrays import FOREVER, MINUTE, NEVER, Bools, Ints
from feeds.dataset import Dataset
from feeds.errors import BadInput
from feeds.grid import BLOCK_CELLS
from feeds.stamps import iso
from replay.history import by_corridor, check_fit, unplaced, walk
from replay.thresholds import mile_days


@dataclass
class Evaluation:
    dataset: Dataset  # the days judged
    model: Model
    basis: str  # what the labels came from: crashes, cases or none
    counts: dict[str, Counts]
    changes: list[Change] = field(default_factory=list)
    mile_days: dict[str, float] = field(default_factory=dict)
    faults: Counter[str] = field(default_factory=Counter)
    crashes_learned: int = 0
    crashes_unsettled: int = 0
    reports_unplaced: int = 0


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
    check_fit(dataset, model)
    model.check_settings(settings)
    dataset = _unseen(dataset, model, start, end)
    network, rules = dataset.network, settings.labels
    cases = dataset.cases()
    reports = dataset.reports() if cases is None else None
    basis = "cases" if cases is not None else "none" if reports is None else "crashes"
    result = Evaluation(dataset, model, basis, {name: Counts() for name in model.predictors})
    result.mile_days = dict.fromkeys(model.predictors, 0.0)
    result.reports_unplaced = unplaced(reports or [], dataset, rules)
    routed = by_corridor(reports or [], network)
    judged = np.zeros(0 if cases is None else len(cases.time), bool)

    for number, grid, blocks in walk(dataset, model.period, "Evaluating", cells):
        corridor = grid.site.corridor
        # On cases nothing is learned: most of each window belongs to neither class.
        engine = Engine(corridor, model, rules, learn=reports is not None)
        engine.crash_feed(live=reports is not None)
        for report in routed[number]:
            engine.report(report)
        parts = []
        for block in blocks:
            scores, changes = engine.advance(block)
            result.changes += changes
            for name, values in zip(model.predictors, scores.values, strict=True):
                result.mile_days[name] += mile_days(corridor, values, model.period)
            if cases is not None:
                parts.append(scores)
        if cases is None:
            counts = engine.counts()
        else:
            here = network.corridor_of[cases.station] == number
            judged |= here
            stations = cases.station[here] - corridor.first
            counts = _on_cases(
                Scores.join(parts), cases.time[here], stations, cases.crash[here], model, rules
            )
        result.counts = {name: total + counts[name] for name, total in result.counts.items()}
        result.faults += grid.faults
        result.crashes_learned += engine.crashes_learned
        last = Labels(corridor, rules, routed[number]).crashes(
            engine.now - rules.settle * MINUTE + 1, engine.now
        )
        result.crashes_unsettled += sum(crash.station is not None for crash in last)

    if cases is not None:
        for each in result.counts.values():
            each.crashes_unscored += int((cases.crash & ~judged).sum())
    result.changes.sort(key=lambda change: change.time)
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


def _on_cases(
    scores: Scores, times: Ints, stations: Ints, crash: Bools, model: Model, rules: LabelSettings
) -> dict[str, Counts]:
    marks = marks_of(scores, {name: model.thresholds[name] for name in model.predictors})
    counts = {}
    for index, name in enumerate(model.predictors):
        own = marks[:, index]
        rows = guard_rows(scores.times, own & SCORED > 0, times, stations, rules)
        at_guard = (own[rows, stations] * (rows >= 0))[:, None]
        (crashes,), (controls,) = tally(at_guard[crash]).tolist(), tally(at_guard[~crash]).tolist()
        unscored, caught = int(crash.sum()) - crashes[0], 0
        counts[name] = Counts(*[*crashes, unscored, caught, *controls])
    return counts
