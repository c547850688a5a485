"""The study's cells: each classifier, cross-validated on each combination and set of variables.

A short period is a prefix of a long one. So naive Bayes and QDA are fitted once for an interval,
and a running sum of their evidence scores every period.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
lazy from scipy.cluster import vq

from detector.classifiers import kmeans
from detector.classifiers.base import standard_units
from detector.classifiers.naive_bayes import NaiveBayes
from detector.classifiers.qda import QDA
from detector.combinations import Combination, Feature, Inputs
from detector.full_grid import METHODS
from detector.settings import Settings
from detector.windows import Windows
from feeds.arrays import Bools, Floats, Ints
from feeds.grid import Steps
from feeds.records import MEASURES

VARIABLES = tuple(f"{measure} {kind}" for measure in MEASURES for kind in ("mean", "variance"))
# Each set's inputs, and the variables that it cannot do without. With none, it takes all there are.
SETS: frozendict[str, tuple[Inputs, tuple[str, ...]]] = frozendict(
    {name: ("values", (name,)) for name in VARIABLES}
    | {
        "volume mean and speed variance": ("values", ("volume mean", "speed variance")),
        "all variables": ("values", ()),
        "changes of all variables": ("changes", ()),
    }
)


def variable(feature: Feature) -> str:
    return f"{feature.measure} {'variance' if feature.statistic == 'var' else 'mean'}"


HELD = 64  # rows
BATCH = 2**18  # cells of the labellings' covariances that are fitted at once


@dataclass(frozen=True, eq=False)
class Slices:
    """The features of one interval's longest period, newest slice first."""

    window: Combination
    inputs: Inputs
    features: list[Feature]
    x: Floats  # [row, feature]

    @classmethod
    def cut(cls, series: Floats, step: int, window: Combination, inputs: Inputs) -> Slices:
        times = step * np.arange(1, series.shape[1] + 1)
        frame = Windows(step=step, minutes=window.period).push(Steps(times, series[..., None]))
        features = window.features(inputs)
        x = frame.features(features, window.interval, "station")[:, -1, :, 0]
        # The windows are complete, so what is missing is missing in every row.
        there = ~np.isnan(x).any(axis=1)
        return cls(
            window, inputs, [f for f, kept in zip(features, there, strict=True) if kept], x[there].T
        )

    def sets(self) -> Iterator[tuple[str, Ints, dict[Combination, int]]]:
        """Each set that it supports: its columns, and how many of them each combination reads."""
        names, interval = list(map(variable, self.features)), self.window.interval
        for title, (inputs, needed) in SETS.items():
            if inputs == self.inputs and names and set(needed) <= set(names):
                columns = [n for n, name in enumerate(names) if name in (needed or names)]
                slices = (self.features[n].slice + self.features[n].change + 1 for n in columns)
                widths = {Combination(s * interval, interval): n for n, s in enumerate(slices, 1)}
                widths.pop(Combination(1, 1), None)
                yield title, np.array(columns), widths


def every_slices(series: Floats, step: int, grid: list[Combination]) -> list[Slices]:
    longest = {each.interval: each for each in sorted(grid)}
    kinds: tuple[Inputs, ...] = ("values", "changes")
    return [Slices.cut(series, step, each, kind) for each in longest.values() for kind in kinds]


def labellings(pairs: int, shuffles: int, seed: int) -> Bools:
    """The true one, then others that each swap crash and control in a random half of the pairs."""
    swapped = np.random.default_rng(seed).random((1 + shuffles, pairs)) < 0.5
    swapped[0] = False
    return np.stack([~swapped, swapped], axis=2).reshape(len(swapped), -1)


type Cell = tuple[str, str, str]  # variables, combination, method


def errors(
    slices: Slices, rows: Bools, fold: Bools, crash: Bools, settings: Settings
) -> dict[Cell, Ints]:
    """In one fold of `rows`, the crashes and the controls that each cell gets wrong, by labelling.

    `crash` is by labelling and row. The classifiers are fitted to the other rows.
    """
    if not (sets := list(slices.sets())):
        return {}
    views: list[tuple[Ints, Ints]] = [(c, np.array([*w.values()])) for _, c, w in sets]
    known, held = rows & ~fold, rows & fold
    centre, scale = standard_units(slices.x[known])
    x, truth = (slices.x - centre) / scale, crash[:, None, held]
    flags = _flags(x[known], crash[:, known], x[held], views, settings)
    wrong = {
        method: [np.sum([truth & ~flagged, ~truth & flagged], axis=-1) for flagged in each]
        for method, each in flags.items()
    }
    return {
        (title, str(combination), method): wrong[method][view][..., number]
        for view, (title, _, widths) in enumerate(sets)
        for number, combination in enumerate(widths)
        for method in METHODS
    }


def _flags(
    x: Floats, crash: Bools, held: Floats, views: list[tuple[Ints, Ints]], settings: Settings
) -> dict[str, list[Bools]]:
    """For each method and view, the held rows called crashes, by labelling, width and row."""
    options, seed = settings.models, settings.training.seed

    def clustered(columns: Ints) -> Bools:
        # Clusters do not depend on the labels, so one fit serves every labelling.
        centres, labels = kmeans.clusters(x[:, columns], options.kmeans, seed=seed, starts=1)
        nearest = vq.vq(held[:, columns], centres)[0]
        return np.asarray(kmeans.crash_rich(labels, crash, len(centres))[:, nearest])

    def running(fitted: list[NaiveBayes] | list[QDA], columns: Ints, widths: Ints) -> Bools:
        # A few rows at a time, as each borders QDA's matrices.
        parts = np.array_split(held[:, columns], -(-len(held) // HELD))
        evidence = np.block([[[each.evidence(part, columns) for part in parts]] for each in fitted])
        return np.asarray(np.cumsum(evidence, axis=1)[:, widths - 1] > 0)

    batches = np.array_split(crash, -(-len(crash) * x.shape[1] * max(x.shape) // BATCH))
    bayes = [NaiveBayes.fit(x, crash, options=options.naive_bayes, seed=seed)]
    qda = [QDA.fit(x, y, options=options.qda, seed=seed) for y in batches if len(y)]
    return {
        "kmeans": [np.stack([clustered(c[:w]) for w in widths], axis=1) for c, widths in views],
        "naive_bayes": [running(bayes, *view) for view in views],
        "qda": [running(qda, *view) for view in views],
    }
