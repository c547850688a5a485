"""Quadratic discriminant analysis: one multivariate normal for each class."""

from typing import Literal, Self

import numpy as np
from pydantic import Field

from detector.classifiers.base import Array, Classifier, Options, moments, present
from feeds.arrays import Bools, Floats, Ints


class QDAOptions(Options):
    regularisation: float = Field(default=0.05, ge=1e-9, le=1)


class QDA(Classifier):
    kind: Literal["qda"] = "qda"
    mean: Array  # [class, feature], controls first
    covariance: Array  # [class, feature, feature]

    @classmethod
    def fit(cls, x: Floats, crash: Bools, *, options: QDAOptions, seed: int) -> Self:
        means, covariances = [], []
        for rows in (x[~crash], x[crash]):
            mean, variance = moments(rows)
            centred, known = present(rows - mean)
            # Scaling by each feature's own count keeps the matrix positive with gaps in the data.
            centred /= np.sqrt(np.maximum(known.sum(axis=0), 1))
            covariance = centred.T @ centred
            np.fill_diagonal(covariance, variance)
            shrink = options.regularisation
            means.append(mean)
            covariances.append((1 - shrink) * covariance + shrink * np.eye(len(mean)))
        return cls(mean=np.array(means), covariance=np.array(covariances))

    def score(self, x: Floats) -> Floats:
        known = x == x
        scores = self.evidence(x, np.arange(x.shape[1])).sum(axis=0)
        gappy = np.flatnonzero(np.isnan(scores))
        if len(gappy):
            # A normal's marginal is its rows and columns for the features present.
            patterns = np.packbits(known[gappy], axis=1)
            order = np.lexsort(patterns.T)
            changes = np.flatnonzero(np.diff(patterns[order], axis=0).any(axis=1)) + 1
            for rows in np.split(gappy[order], changes):
                kept = np.flatnonzero(known[rows[0]])
                scores[rows] = self.evidence(x[rows][:, kept], kept).sum(axis=0)
        return scores

    def evidence(self, x: Floats, kept: Ints) -> Floats:
        """What each of the `kept` features adds to those before it, by feature and row."""
        root = np.linalg.cholesky(self.covariance[:, kept[:, None], kept])
        white = np.linalg.inv(root) @ (x.T - self.mean[:, kept, None])
        control, crash = np.square(white, out=white)
        spread = np.log(np.diagonal(root, axis1=1, axis2=2))[..., None]
        return np.asarray((control - crash) / 2 + (spread[0] - spread[1]))
