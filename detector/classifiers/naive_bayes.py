"""Gaussian naive Bayes."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field

from detector.classifiers.base import Array, Classifier, Options, classes, moments
from feeds.arrays import Bools, Floats, Ints


class NaiveBayesOptions(Options):
    regularisation: float = Field(default=0.05, ge=1e-9, le=1)


class NaiveBayes(Classifier):
    kind: Literal["naive_bayes"] = "naive_bayes"
    mean: Array  # [class, feature], controls first
    variance: Array

    @classmethod
    def fit(cls, x: Floats, crash: Bools, *, options: NaiveBayesOptions, seed: int) -> Self:
        _, mean, variance = moments(x, classes(crash))
        return cls(mean=mean, variance=variance + options.regularisation)

    def score(self, x: Floats) -> Floats:
        return np.asarray(self.evidence(x).sum(axis=-2))

    def evidence(self, x: Floats, kept: Ints | slice = slice(None)) -> Floats:
        """What each of the `kept` features adds to the score, by feature and row."""
        square, linear, constant = self._terms[..., kept, None]
        evidence: Floats = square * x.T
        evidence += linear
        evidence *= x.T
        evidence += constant
        np.copyto(evidence, 0, where=np.isnan(x.T))
        return evidence

    @cached_property
    def _terms(self) -> Floats:
        """The log of a ratio of two normal densities is a quadratic in each feature."""
        mean, variance = self.mean, self.variance
        terms = [-0.5 / variance, mean / variance, -(mean**2 / variance + np.log(variance)) / 2]
        return np.diff(terms, axis=-2)[..., 0, :]
