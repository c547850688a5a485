"""K-means: cluster without the labels, then call the clusters rich in crashes the crash ones."""

import warnings
from typing import Literal, Self

import numpy as np
from pydantic import Field
lazy from sklearn import cluster, exceptions

from detector.classifiers.base import Array, Classifier, Options, present
from feeds.arrays import Bools, Floats, Ints


class KMeansOptions(Options):
    clusters: int = Field(default=2, ge=2, le=100)


def clusters(x: Floats, options: KMeansOptions, *, seed: int, starts: int) -> tuple[Floats, Ints]:
    """The centres, and each row's cluster."""
    with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
        found = cluster.KMeans(min(options.clusters, len(x)), n_init=starts, random_state=seed)
        found.fit(x)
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
        values, known = present(x)

        def nearness(centres: Floats) -> Floats:
            # Minus half the squared distance, less the part that all centres share.
            return np.asarray((centres @ values.T - centres**2 @ known.T / 2).max(axis=0))

        return nearness(self.risky) - nearness(self.calm)
