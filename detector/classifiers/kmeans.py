"""K-means: cluster without the labels, then call the clusters rich in crashes the crash ones."""

import warnings
from typing import Literal, Self

import numpy as np
from pydantic import Field
lazy from sklearn import cluster, exceptions

from detector.classifiers.base import Array, Classifier, Options, present
from feeds.arrays import Bools, Floats


class KMeansOptions(Options):
    clusters: int = Field(default=2, ge=2, le=100)


class KMeans(Classifier):
    kind: Literal["kmeans"] = "kmeans"
    calm: Array  # centres, [cluster, feature]
    risky: Array

    @classmethod
    def fit(cls, x: Floats, crash: Bools, *, options: KMeansOptions, seed: int) -> Self:
        clusters = min(options.clusters, len(x))
        with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
            found = cluster.KMeans(clusters, n_init=10, random_state=seed).fit(present(x)[0])
        crashes, controls = (np.bincount(found.labels_[y], None, clusters) for y in (crash, ~crash))
        risky = crashes * controls.sum() > controls * crashes.sum()
        centres = found.cluster_centers_
        if not risky.any():
            return cls(calm=centres, risky=centres)
        return cls(calm=centres[~risky], risky=centres[risky])

    def score(self, x: Floats) -> Floats:
        values, known = present(x)

        def nearness(centres: Floats) -> Floats:
            # Minus half the squared distance, less the part that all centres share.
            return np.asarray((centres @ values.T - centres**2 @ known.T / 2).max(axis=0))

        return nearness(self.risky) - nearness(self.calm)
