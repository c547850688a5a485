"""K-means: cluster without the labels, then call the clusters rich in crashes the crash ones."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field
lazy from sklearn import cluster

from detector.classifiers.base import Array, Classifier, Options, present
from feeds.arrays import Bools, Floats, Ints

# A feature that never varies is no error. Set once, as threads cannot share `catch_warnings`.
warnings.filterwarnings("ignore", "Number of distinct clusters")


class KMeansOptions(Options):
    clusters: int = Field(default=2, ge=2, le=100)


def clusters(x: Floats, options: KMeansOptions, *, seed: int, starts: int) -> tuple[Floats, Ints]:
    """The centres, and each row's cluster."""
    found = cluster.KMeans(min(options.clusters, len(x)), n_init=starts, random_state=seed).fit(x)
    return found.cluster_centers_, found.labels_


def crash_rich(labels: Ints, crash: Bools, count: int) -> Bools:
    """Which clusters hold more than their share of crashes. `crash` may be many labellings."""
    members = np.eye(count)[labels]
    share = crash.sum(axis=-1, keepdims=True)
    return np.asarray(crash @ members * len(labels) > members.sum(axis=0) * share)


class KMeans(Classifier):
    kind: Literal["kmeans"] = "kmeans"
    calm: Array  # centres, [cluster, feature]
    risky: Array

    @classmethod
    def fit(cls, x: Floats, crash: Bools, *, options: KMeansOptions, seed: int) -> Self:
        centres, labels = clusters(present(x)[0], options, seed=seed, starts=10)
        risky = crash_rich(labels, crash, len(centres))
        if not risky.any():
            return cls(calm=centres, risky=centres)
        return cls(calm=centres[~risky], risky=centres[risky])

    def score(self, x: Floats) -> Floats:
        return np.asarray(self._margins(x)[0])

    @cached_property
    def _margins(self) -> Margins:
        return Margins([self])


class Margins:
    """How much nearer each row is to a risky centre than to a calm one, by model and row.

    A model with fewer features reads the first ones.
    """

    def __init__(self, models: Sequence[KMeans]) -> None:
        sides = [[model.risky for model in models], [model.calm for model in models]]
        most, width = (max(each.shape[n] for side in sides for each in side) for n in (0, 1))
        padded = np.zeros((2, most, len(models), width))
        for side, own in zip(padded, sides, strict=True):
            for number, centres in enumerate(own):
                # A centre that is repeated changes no nearest one.
                side[:, number, : centres.shape[1]] = centres[np.arange(most) % len(centres)]
        self._shape, self._centres = padded.shape[:-1], padded.reshape(-1, width)
        self._halves = self._centres**2 / 2

    def __call__(self, x: Floats) -> Floats:
        # Minus half the squared distance, less the part that all centres share.
        nearness = self._centres @ x.T - self._halves.sum(axis=1, keepdims=True)
        gappy = np.flatnonzero(np.isnan(nearness[0]))
        values, known = present(x[gappy])
        nearness[:, gappy] = self._centres @ values.T - self._halves @ known.T
        risky, calm = nearness.reshape(*self._shape, -1).max(axis=1)
        return np.asarray(risky - calm)
