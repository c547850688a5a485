"""Fitting the severity model of the alarms, and judging it against the plain shares."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from detector.harm import CIRCUMSTANCES, Harm, Trial, circumstances, level_of
from detector.labels import Crash, Labels, guard_rows
from detector.risk.conditions import minutes_read
from detector.settings import LabelSettings
from detector.windows import Windows
from feeds.arrays import MINUTE, Floats, Ints, ratio
from feeds.dataset import Dataset
from feeds.grid import Block
from replay.history import by_corridor
from replay.walk import walk
lazy from severity.cumulative import estimate, grid_of
lazy from severity.equations import weights_of
lazy from severity.fitted import log_chances
lazy from severity.measures import mean_gain

FEWEST, FEWEST_OF_EACH = 50, 10  # crashes in all; and with an injury, and without
BLOCKS = 5  # into which the later half is cut, each predicted from all before it
SURE = 1.645  # standard errors by which it must win, so that luck does so one time in twenty
RIDGE = 1.0  # a prior spread of 1 in the log odds, over each circumstance's whole range
PRIOR = 0.5  # crashes of each level in typical traffic, so that a rare one is never impossible


class Seen(NamedTuple):
    """The crashes with a level and traffic data, in order of time."""

    x: Floats  # by crash and circumstance, at its guard time
    levels: list[str]
    unknown: Counter[str]


def fit_harm(
    dataset: Dataset, step: int, rules: LabelSettings, costs: Mapping[str, float]
) -> tuple[Harm | None, Trial | None]:
    """The model, if it is worth keeping. There is no trial where the log has no severity."""
    x, words, unknown = crashes_seen(dataset, step, dataset.feed.timezone, rules, costs)
    if not (words or unknown):
        return None, None
    scale = sorted(costs, key=costs.__getitem__)
    occurring = {level: costs[level] for level in scale if level in words}
    injuries = len(words) - words.count(scale[0])
    trial = Trial(crashes=len(words), injuries=injuries, unknown=dict(unknown.most_common(5)))
    if len(words) < FEWEST or min(injuries, len(words) - injuries) < FEWEST_OF_EACH:
        return None, trial
    y = np.array(list(map(list(occurring).index, words)))
    blocks = pairwise(np.linspace(len(y) // 2, len(y), BLOCKS + 1, dtype=int))
    held = [_gains(_fit(x[:a], y[:a], occurring), x[a:b], y[a:b]) for a, b in blocks]
    gain, error = mean_gain(np.concatenate(held)).values()
    trial = trial.model_copy(update={"held_out": sum(map(len, held)), "gain": gain, "error": error})
    return _fit(x, y, occurring) if gain > SURE * error else None, trial


def judge_harm(
    harm: Harm, dataset: Dataset, step: int, zone: str, rules: LabelSettings
) -> dict[str, object]:
    """On days that it has not seen."""
    x, words, unknown = crashes_seen(dataset, step, zone, rules, harm.costs)
    if not words:
        return {"crashes": 0}
    y = np.array(list(map(list(harm.costs).index, words)))
    return {
        "crashes": len(y),
        "other_levels": dict(unknown.most_common(5)),  # left out, as it never learned them
        "injuries": int(np.count_nonzero(y)),
        "injuries_expected": float((1 - harm.chances(x)[:, 0]).sum()),
        "gain": mean_gain(_gains(harm, x, y)),
    }


def crashes_seen(
    dataset: Dataset, step: int, zone: str, rules: LabelSettings, costs: Mapping[str, float]
) -> Seen:
    reports = dataset.reports() or []
    crashes: dict[int, dict[Crash, str]] = {}
    unknown = Counter[str]()
    routed = by_corridor(reports, dataset.network) if any(r.severity for r in reports) else []
    for number, own in enumerate(routed):
        labels = Labels(dataset.network.corridors[number], rules, own)
        for crash in labels.crashes(*dataset.extent):
            about = labels.reports(crash.time, crash.time + rules.merge * MINUTE)
            words = [each.severity for each in about if each.severity and labels.same(crash, each)]
            levels = [level for word in words if (level := level_of(word, costs))]
            if not levels:
                unknown.update(words[:1])
            elif crash.station is not None:
                crashes.setdefault(number, {})[crash] = max(levels, key=costs.__getitem__)
    found: dict[tuple[int, int, int], tuple[Floats, str]] = {}
    wanted = replace(dataset, records={n: p for n, p in dataset.records.items() if n in crashes})

    def begin(number: int) -> _Sighting:
        return _Sighting(list(crashes[number]), step, zone, rules)

    for run in walk(wanted, step, "Reading the traffic before crashes", begin) if crashes else ():
        known = list(crashes[run.number].items())
        # A later block's row is newer, and so replaces an earlier one's.
        for each, x in chain.from_iterable(run):
            found[known[each][0].time, run.number, each] = x, known[each][1]
    rows = [found[key] for key in sorted(found)]
    table = np.array([x for x, _ in rows]).reshape(-1, len(CIRCUMSTANCES))
    return Seen(table, [level for _, level in rows], unknown)


class _Sighting:
    def __init__(self, crashes: list[Crash], step: int, zone: str, rules: LabelSettings) -> None:
        self._times, self._stations = np.array([(c.time, c.station) for c in crashes]).T
        self._windows = Windows(step=step, minutes=minutes_read(step), lanes=False)
        self._zone, self._rules = zone, rules

    def take(self, block: Block) -> list[tuple[int, Floats]]:
        x = circumstances(self._windows.push(block), self._zone)
        # The hour is always known, and is not enough.
        read = ~np.isnan(x[..., :-1]).all(axis=-1)
        rows = guard_rows(block.times, read, self._times, self._stations, self._rules)
        here = np.flatnonzero(rows >= 0)
        return list(zip(here.tolist(), x[rows[here], self._stations[here]], strict=True))


def _fit(x: Floats, y: Ints, costs: dict[str, float]) -> Harm:
    typical = np.nan_to_num(ratio(np.nansum(x, axis=0), (x == x).sum(axis=0)))
    x = np.vstack([np.where(x == x, x, typical), np.tile(typical, (len(costs), 1))])
    weights = np.append(np.ones(len(y)), np.full(len(costs), PRIOR))
    order = np.argsort(y := np.append(y, range(len(costs))), stable=True)
    grid = grid_of(list(map(str, range(len(costs)))), list(CIRCUMSTANCES))
    equations, peak = estimate(x[order], y[order], weights[order], grid, "logit", ridge=RIDGE)
    return Harm(
        costs=costs,
        shares=(np.bincount(y, weights) / weights.sum()).tolist(),
        typical=typical.tolist(),
        weights=weights_of(grid, equations.estimates(peak)[0]).tolist(),
    )


def _gains(harm: Harm, x: Floats, y: Ints) -> Floats:
    return np.asarray(log_chances(harm.chances(x), y) - np.log(harm.shares)[y])
