"""Quadratic discriminant analysis: one multivariate normal for each class."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field

from detector.classifiers.base import Array, Classifier, Options, classes, moments, present
from feeds.arrays import Bools, Floats, Ints

BATCH = 2**20  # cells of the matrices that are factored at once
VAST = 1e100


class QDAOptions(Options):
    regularisation: float = Field(default=0.05, ge=1e-9, le=1)


class QDA(Classifier):
    kind: Literal["qda"] = "qda"
    mean: Array  # [class, feature], controls first
    covariance: Array  # [class, feature, feature]

    @classmethod
    def fit(cls, x: Floats, crash: Bools, *, options: QDAOptions, seed: int) -> Self:
        count, mean, variance = moments(x, members := classes(crash))
        values, known = present(x)
        # Scaling by each feature's own count keeps the matrix positive with gaps in the data.
        weights = np.sqrt((1 - options.regularisation) / np.maximum(count, 1))[..., None, :]
        # Only a class's own rows, and as many others as make both the same size.
        rows = np.argsort(-members, stable=True)[..., : int(members.sum(axis=-1).max())]
        own = known[rows] * np.take_along_axis(members, rows, -1)[..., None]
        centred = (values[rows] - mean[..., None, :]) * own * weights
        covariance = centred.mT @ centred
        diagonal = np.arange(x.shape[1])
        covariance[..., diagonal, diagonal] = variance + options.regularisation * (1 - variance)
        return cls.model_construct(mean=mean, covariance=covariance)

    def score(self, x: Floats) -> Floats:
        return np.asarray(self.evidence(x).sum(axis=-2))

    def evidence(self, x: Floats, kept: Ints | None = None) -> Floats:
        """What each feature adds to those before it, by feature and row. A missing one adds 0.

        `kept` names the features of a few whole rows, for a fit to many labellings at once.
        """
        if kept is not None:
            covariance = self.covariance.take(kept, -1).take(kept, -2)
            return _evidence(*_whitened(covariance, x - self.mean[..., None, kept]))
        whitening, offset, spread = self._whitening
        white = whitening @ x.T
        white -= offset
        evidence = _evidence(white, spread)
        gappy = np.flatnonzero(np.isnan(evidence[-1]))
        for rows in np.array_split(gappy, 1 + len(gappy) * self.covariance.size // BATCH):
            # A normal's marginal is its rows and columns for the features present.
            residuals, known = present(x[rows, None, None] - self.mean[:, None])
            if (some := known.any(axis=(1, 2, 3))).any():
                residuals, known = residuals[some], known[some, :1]
                covariance = self.covariance * (known * known.mT) + np.eye(x.shape[1]) * (1 - known)
                evidence[:, rows[some]] = _evidence(*_whitened(covariance, residuals))[..., 0].T
            evidence[:, rows[~some]] = 0
        return evidence

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats, Floats]:
        inverse = np.linalg.inv(root := np.linalg.cholesky(self.covariance))
        return inverse, inverse @ self.mean[..., None], np.diagonal(root, axis1=-2, axis2=-1)


def _whitened(covariance: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """Residuals by row and feature, as independent ones by feature and row; and their spreads.

    They are the extra rows in the Cholesky factor of the matrix that they border.
    """
    rows, size = residuals.shape[-2:]
    bordered = np.zeros((*covariance.shape[:-2], size + rows, size + rows))
    bordered[..., :size, :size], bordered[..., size:, :size] = covariance, residuals
    bordered[..., size:, size:] = VAST * np.eye(rows)
    root = np.linalg.cholesky(bordered)
    return root[..., size:, :size].mT, np.diagonal(root, axis1=-2, axis2=-1)[..., :size]


def _evidence(white: Floats, spread: Floats) -> Floats:
    np.square(white, out=white)
    evidence: Floats = white[..., 0, :, :] - white[..., 1, :, :]
    evidence *= 0.5
    evidence += np.log(spread[..., 0, :] / spread[..., 1, :])[..., None]
    return evidence
