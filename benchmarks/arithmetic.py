"""The windows and the full grid, on one core, beside the libraries that do the same."""

import bottleneck
import numpy as np
import pandas as pd
import polars as pl
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.naive_bayes import GaussianNB

from benchmarks.timing import best
from detector.windows import Windows
from feeds.arrays import DAY, MINUTE
from feeds.grid import Grid, Site, Steps
from feeds.memory import keep_freed_memory
from feeds.records import MEASURES

INTERVALS = (3, 5, 10, 15)  # one-minute slices are the readings themselves
CORRIDORS = 40


def lane_days(road, days):
    """By measure, minute and lane-day, with the simulation's gaps."""
    site = Site(road.network.corridors[0], road.periods, MINUTE, road.feed)
    start = road.span[0]
    values = Grid(site).place(road.between(start, start + days * DAY).records[0].read()).values
    return values[..., 1:].reshape(3, days, 1440, -1).swapaxes(1, 2).reshape(3, 1440, -1)


def ours(corridors):
    """As the commands go: a corridor at a time."""
    out = np.empty((len(corridors), len(INTERVALS), 2, *corridors[0].shape))
    for own, values in zip(out, corridors, strict=True):
        steps = Steps(MINUTE * np.arange(1, 1441), values[..., None])
        frame = Windows(step=MINUTE, minutes=15).push(steps)
        for measure, interval, statistic in np.ndindex(3, len(INTERVALS), 2):
            named = (MEASURES[measure], ("mean", "var")[statistic], INTERVALS[interval])
            own[interval, statistic, measure] = frame.trailing(*named)
    return out


def with_pandas(table):
    windows = [table.rolling(n, min_periods=(n + 1) // 2) for n in INTERVALS]
    return [each for window in windows for each in (window.mean(), window.var())]


def with_polars(table):
    statistics = (pl.all().rolling_mean, pl.all().rolling_var)
    return [
        table.select(each(n, min_samples=(n + 1) // 2)) for n in INTERVALS for each in statistics
    ]


def with_bottleneck(rows):
    def both(n):
        least = (n + 1) // 2
        return bottleneck.move_mean(rows, n, least), bottleneck.move_var(rows, n, least, ddof=1)

    return [each.T for n in INTERVALS for each in both(n)]


def windows(road):
    """Each is given the readings in the layout that suits it."""
    keep_freed_memory()
    values = np.ascontiguousarray(lane_days(road, 17)[..., :1000])
    wide = np.hstack(values)
    own, parts = best(ours, [each.copy() for each in np.split(values, CORRIDORS, -1)], runs=5)
    answer = np.concatenate(parts, axis=-1).reshape(-1, *values.shape)
    peers = {
        "pandas": (with_pandas, pd.DataFrame(wide), ""),
        "Polars": (with_polars, pl.DataFrame(wide).fill_nan(None), "4x"),
        "Bottleneck": (with_bottleneck, np.ascontiguousarray(wide.T), "2x"),
    }
    for name, (peer, table, target) in peers.items():
        theirs, found = best(peer, table, runs=5)
        for mine, other in zip(answer, found, strict=True):
            other = other.to_numpy() if name == "Polars" else other
            assert_allclose(np.hstack(mine), other, rtol=1e-6, atol=1e-6)
        yield "Trailing means and variances, 1,000 lanes for a day", own, name, theirs, target


def rolling_alone(stations, days, road):
    """Seconds for pandas to roll the grid's windows over so many three-lane stations."""
    day = np.hstack(lane_days(road, 10)[..., : 3 * stations])
    return best(with_pandas, pd.DataFrame(np.tile(day, (days, 1))), runs=1)[0]


def sklearn_models(family):
    """For each combination, with crashcast's parameters."""
    for width, kmeans in zip(family.widths.values(), family.kmeans, strict=True):
        naive, quadratic = GaussianNB(), QuadraticDiscriminantAnalysis()
        naive.classes_ = quadratic.classes_ = np.array([0, 1])
        naive.class_prior_ = quadratic.priors_ = np.array([0.5, 0.5])
        bayes, qda = family.naive_bayes, family.qda
        naive.theta_, naive.var_ = bayes.mean[:, :width], bayes.variance[:, :width]
        quadratic.means_ = qda.mean[:, :width]
        quadratic.scalings_, quadratic.rotations_ = np.linalg.eigh(
            qda.covariance[:, :width, :width]
        )
        yield width, np.vstack([kmeans.risky, kmeans.calm]), naive, quadratic


def with_sklearn(models, x):
    def scores(width, centres, naive, quadratic):
        own = np.ascontiguousarray(x[:, :width])
        squared = euclidean_distances(own, centres, squared=True)
        bayes = np.diff(naive.predict_joint_log_proba(own))[:, 0]
        return np.diff(squared)[:, 0] / 2, bayes, quadratic.decision_function(own)

    return np.concatenate(np.transpose([scores(*each) for each in models], (1, 0, 2)))


def full_grid(road, model):
    """On the lane-minutes of a day that have every feature, as scikit-learn takes no gaps."""
    values = lane_days(road, 1)[..., None]
    frame = Windows(step=MINUTE, minutes=45).push(Steps(MINUTE * np.arange(1, 1441), values))
    families = model.full_grid
    inputs = [
        f.standardise(frame.features(f.features, f.window.interval, "station")) for f in families
    ]
    whole = ~np.any([np.isnan(x).any(axis=0) for x in inputs], axis=0)
    inputs = [np.ascontiguousarray(x[:, whole]) for x in inputs]
    own, found = best(lambda: [f.scores(x) for f, x in zip(families, inputs, strict=True)])
    peers = [(list(sklearn_models(f)), x.T.copy()) for f, x in zip(families, inputs, strict=True)]
    theirs, expected = best(lambda: [with_sklearn(*each) for each in peers], runs=2)
    assert_allclose(np.concatenate(found), np.concatenate(expected), rtol=1e-4, atol=1e-3)
    work = f"75 combinations by three classifiers, {whole.sum():,} lane-minutes"
    yield work, own, "scikit-learn", theirs, "10x"
