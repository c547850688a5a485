"""The whole study beside a scikit-learn loop over the same cells and folds."""

import time
import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler

from benchmarks.timing import best
from detector.combinations import combinations
from detector.full_grid import METHODS
from detector.settings import Settings
from feeds.arrays import DAY, MINUTE
from feeds.dataset import read_dataset
from replay.study import cells
from replay.study.pairs import match
from replay.study.study import study

SHUFFLES = 20  # the fewest allowed. The usual 199 would take the loop half an hour


def loop(x, folds, labellings):
    """The cases that each classifier gets wrong, by labelling."""
    wrong = np.zeros((len(METHODS), len(labellings)), int)
    for held in folds == np.unique(folds)[:, None]:
        z = StandardScaler().fit(x[~held]).transform(x)
        clusters = KMeans(2, n_init=1, random_state=0).fit(z[~held]).predict(z)
        for number, crash in enumerate(labellings):
            risky = np.bincount(clusters[~held], crash[~held] - 0.5, 2) > 0
            models = (
                GaussianNB(var_smoothing=0.05),
                QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.05),
            )
            flags = [risky[clusters[held]]]
            flags += [model.fit(z[~held], crash[~held]).predict(z[held]) for model in models]
            wrong[:, number] += np.sum(flags != crash[held], axis=1)
    return wrong


def compare(folder):
    """The loop is handed the sample, which `study` must read and draw for itself."""
    settings = Settings(study={"permutations": SHUFFLES, "daytime": (0, 1)})
    own, summary = best(lambda: study(read_dataset(folder, settings.feed), settings), runs=1)
    ours = {(c["variables"], c["combination"], c["classifier"]): c for c in summary["cells"]}
    assert len(ours) == len(summary["cells"])

    grid = combinations(settings.windows.intervals, settings.windows.longest)
    pairs, _ = match(read_dataset(folder, settings.feed), MINUTE, grid, settings)
    tables, folds = cells.every_slices(pairs.series, MINUTE, grid), pairs.times.repeat(2) // DAY % 7
    labellings = cells.labellings(len(pairs.times), SHUFFLES, seed=0)
    began, gaps = time.perf_counter(), []
    with warnings.catch_warnings(action="ignore"):
        for table in tables:
            for title, columns, widths in table.sets():
                for window, width in widths.items():
                    theirs = loop(table.x[:, columns[:width]], folds, labellings)[:, 0] / len(folds)
                    gaps.append(
                        theirs - [ours[title, str(window), m]["overall_error"] for m in METHODS]
                    )
    other = time.perf_counter() - began
    # scikit-learn shrinks a covariance towards its own mean variance, so QDA differs a little.
    assert (np.abs(gaps).mean(axis=0) < [0.001, 0.001, 0.01]).all()
    work = f"`study`: {len(ours):,} cells, {len(pairs.times)} pairs, {SHUFFLES} shuffles"
    yield work, own, "scikit-learn", other, "10x"
