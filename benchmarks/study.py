"""The study's cross-validation beside a scikit-learn loop over the same cells and folds."""

import time
import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler

from detector.combinations import combinations
from detector.settings import Settings
from feeds.arrays import DAY, MINUTE
from feeds.dataset import read_dataset
from replay.display import say
from replay.study import cells
from replay.study.pairs import match

LABELLINGS = 5  # the true one, and shuffles. A whole study has 200, which the loop is too slow for


def loop(x, folds, labellings):
    """The cases that each classifier gets wrong, by labelling."""
    wrong = np.zeros((len(cells.METHODS), len(labellings)), int)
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
    settings = Settings()
    grid = combinations(settings.windows.intervals, settings.windows.longest)
    pairs, _ = match(read_dataset(folder, settings.feed), MINUTE, grid, settings)
    tables, folds = cells.every_slices(pairs.series, MINUTE, grid), pairs.times.repeat(2) // DAY % 7
    labellings = cells.labellings(len(pairs.times), LABELLINGS - 1, seed=0)

    began, ours = time.perf_counter(), {}
    for table in tables:
        ours |= cells.errors(table, folds >= 0, folds, labellings, settings)
    between, gaps = time.perf_counter(), []
    with warnings.catch_warnings(action="ignore"):
        for table in tables:
            for title, columns, widths in table.sets():
                for window, width in widths.items():
                    own = [ours[title, window, method].sum(axis=0) for method in cells.METHODS]
                    gaps.append(loop(table.x[:, columns[:width]], folds, labellings) - own)
    own, other = between - began, time.perf_counter() - between
    # scikit-learn shrinks a covariance towards its own mean variance, so QDA differs a little.
    assert (np.abs(gaps).mean(axis=(0, 2)) / len(folds) < [0.001, 0.001, 0.01]).all()
    say(
        f"Study, {len(ours):,} cells of {len(pairs.times)} pairs under {LABELLINGS} labellings: "
        f"{own:.1f} s, against {other:.1f} s for scikit-learn ({other / own:.1f}x)."
    )
