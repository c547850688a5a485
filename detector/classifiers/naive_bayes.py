"""Gaussian naive Bayes."""

from typing import Literal, Self

import numpy as np
from pydantic import Field

from detector.classifiers.base import Array, Classifier, Options, moments, present
from feeds.arrays import Bools, Floats, Ints


class NaiveBayesOptions(Options):
    regularisation: float = Field(default=0.05, ge=1e-9, le=1)


class NaiveBayes(Classifier):
    kind: Literal["naive_bayes"] = "naive_bayes"
    mean: Array  # [class, feature], controls first
    variance: Array

    @classmethod
    def fit(cls, x: Floats, crash: Bools, *, options: NaiveBayesOptions, seed: int) -> Self:
        mean, variance = np.stack([moments(x[~crash]), moments(x[crash])], axis=1)
        return cls(mean=mean, variance=variance + options.regularisation)

    def score(self, x: Floats) -> Floats:
        values, known = present(x)
        square, linear, constant = self._terms()
        return np.asarray(values**2 @ square + values @ linear + known @ constant)

    def evidence(self, x: Floats, kept: Ints) -> Floats:
        """What each of the `kept` features adds to the score, by feature and row."""
        square, linear, constant = self._terms()[:, kept, None]
        return np.asarray((square * x.T + linear) * x.T + constant)

    def _terms(self) -> Floats:
        """The log of a ratio of two normal densities is a quadratic in each feature."""
        mean, variance = self.mean, self.variance
        terms = [-0.5 / variance, mean / variance, -(mean**2 / variance + np.log(variance)) / 2]
        return np.array([crash - control for control, crash in terms])
