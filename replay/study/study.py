"""The whole experiment, its test against luck, and its report."""

from pathlib import Path
from typing import Any

import numpy as np

from detector.combinations import combinations
from detector.settings import Settings
from feeds.arrays import DAY, HOUR, MINUTE, Floats
from feeds.dataset import Dataset
from feeds.errors import BadInput
from feeds.period import grid_step
from feeds.stamps import iso, wall_clock
from replay.crew import crew
from replay.history import progress
from replay.pages import write_pages
from replay.study import cells, variables
from replay.study.pairs import Pairs, match
from replay.study.plots import heat_maps, plots

FORMAT_VERSION = 1
FEWEST_PAIRS, FEWEST_FOLDS = 10, 2
SIGNIFICANCE = 0.05
DESCRIBED = 5  # minutes in the slice whose variables are described, or the nearest there is

type Figures = dict[str, Any]


def study(dataset: Dataset, settings: Settings) -> Figures:
    """What summary.json holds."""
    dataset = dataset.placed()
    step, zone = grid_step(dataset.periods), dataset.feed.timezone
    grid = combinations(sorted(set(settings.windows.intervals)), settings.windows.longest)
    if not (fitting := [each for each in grid if each.fits(step)]):
        raise BadInput(f"{dataset.folder}: no combination is made of its {step} s steps")
    pairs, reach = match(dataset, step, fitting, settings)
    unsupported = {
        str(each): f"the data reaches only {reach} minutes back from the guard time"
        if each.fits(step)
        else f"its slices are not made of the data's {step // MINUTE}-minute steps"
        for each in grid
        if not each.fits(step) or each.period > reach
    }
    # A control shares its crash's weekday, so these folds split neither a day nor a pair.
    day, second = np.divmod(np.repeat(wall_clock(pairs.times, zone), 2), DAY)
    folds, (dawn, dusk) = day % 7, settings.study.daytime
    hours = {"all day": second >= 0, "daytime": (second >= dawn * HOUR) & (second < dusk * HOUR)}
    sizes = {name: int(rows.sum()) // 2 for name, rows in hours.items()}
    hours = {
        name: rows
        for name, rows in hours.items()
        if sizes[name] >= FEWEST_PAIRS and len(set(folds[rows])) >= FEWEST_FOLDS
    }
    if not hours:
        raise BadInput(_too_few(dataset, pairs))

    tables = cells.every_slices(pairs.series, step, [c for c in fitting if c.period <= reach])
    crash = cells.labellings(len(pairs.times), settings.study.permutations, settings.training.seed)
    found, lowest = [], np.ones(len(crash))
    with progress("Cross-validating", len(hours) * len(tables)) as advance, crew() as hands:
        tasks = {
            (name, number): [
                hands.executor.submit(cells.errors, table, rows, folds == fold, crash, settings)
                for fold in np.unique(folds[rows])
            ]
            for name, rows in hours.items()
            for number, table in enumerate(tables)
        }
        for (name, _), futures in tasks.items():
            parts = [future.result() for future in futures]
            for cell in parts[0]:
                wrong = np.sum([part[cell] for part in parts], axis=0)
                overall = wrong.sum(axis=0) / (2 * sizes[name])
                found.append(_cell(name, *cell, *(wrong[:, 0] / sizes[name]), overall[0]))
                lowest = np.minimum(lowest, overall)
            advance(1)

    minutes, described = _described(tables)
    summary = {
        "format_version": FORMAT_VERSION,
        "dataset": dataset.folder.resolve().name,
        "simulated": dataset.simulated,
        "from": iso(dataset.extent[0], zone),
        "until": iso(dataset.extent[1], zone),
        "guard": settings.labels.guard,
        "daytime": [dawn, dusk],
        "window": pairs.series.shape[1] * step // MINUTE,
        "crashes": len(pairs.times) + sum(pairs.lost.values()),
        "lost": pairs.lost,
        "pairs": sizes,
        "pairs_in_lane": pairs.in_lane,
        "combinations": len(grid),
        "unsupported": unsupported,
        "best": min(found, key=lambda cell: cell["overall_error"]),
        "median_error": float(np.median([cell["overall_error"] for cell in found])),
        "luck": _luck(lowest),
        "described_minutes": minutes,
        "correlations": variables.correlations(described),
        "distributions": variables.distributions(described),
        "cells": found,
    }
    return {"verdict": _verdict(summary)} | summary


def write_study(summary: Figures, folder: Path) -> None:
    write_pages(folder, "study/report.html", summary, plots(summary) | {"maps": heat_maps(summary)})


def _cell(hours: str, title: str, window: str, method: str, *rates: float) -> Figures:
    names = {"hours": hours, "variables": title, "combination": window, "classifier": method}
    keys = ("crash_error", "noncrash_error", "overall_error")
    return names | dict(zip(keys, map(float, rates), strict=True))


def _luck(lowest: Floats) -> Figures:
    """The best cell under the true labels, against the best under each shuffle of them."""
    return {
        "p_value": float(np.mean(lowest <= lowest[0])),
        "median": float(np.median(lowest[1:])),
        "best_errors": lowest[1:].tolist(),
    }


def _described(tables: list[cells.Slices]) -> tuple[int, variables.Variables]:
    """The newest slice of an interval that has the most variables."""

    def newest(table: cells.Slices) -> variables.Variables:
        columns = zip(table.features, table.x.T, strict=True)
        return {cells.variable(f): x for f, x in columns if f.slice == 0 and not f.change}

    table = max(tables, key=lambda t: (len(newest(t)), -abs(t.window.interval - DESCRIBED)))
    return table.window.interval, newest(table)


def _verdict(summary: Figures) -> list[str]:
    best, luck = summary["best"], summary["luck"]
    beats = "beats" if luck["p_value"] < SIGNIFICANCE else "does not beat"
    supported = summary["combinations"] - len(summary["unsupported"])
    return [
        f"The best cell {beats} luck: its error is {best['overall_error']:.1%}, and with shuffled "
        f"labels the best of {len(summary['cells']):,} cells typically reaches "
        f"{luck['median']:.1%} (p = {luck['p_value']:.3f}).",
        f"That cell is {best['classifier']} at {best['combination']} on {best['variables']}, "
        f"{best['hours']}. Being the best of many, it will do worse on new crashes.",
        f"The median cell's error is {summary['median_error']:.1%}. A coin's is 50%.",
        f"{summary['pairs']['all day']:,} of {summary['crashes']:,} crashes passed the filters and "
        f"have a control. The data supports {supported} of {summary['combinations']} combinations.",
    ]


def _too_few(dataset: Dataset, pairs: Pairs) -> str:
    lost = "; ".join(f"{cause}: {count}" for cause, count in pairs.lost.items() if count)
    return (
        f"{dataset.folder}: too little to study: {len(pairs.times)} crashes pass the filters, and "
        f"it needs {FEWEST_PAIRS}, on {FEWEST_FOLDS} days of the week or more. "
        f"Lost: {lost or 'none'}"
    )
