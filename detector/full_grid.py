"""Every combination at once, by k-means, naive Bayes and QDA. These scores raise no alarms.

A short period's features are the first of a long one's. So naive Bayes and QDA are fitted once for
each interval, and every period's score is a running sum of the features' evidence.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from detector.classifiers.base import Inputs, present
from detector.classifiers.kmeans import KMeans, Margins
from detector.classifiers.naive_bayes import NaiveBayes
from detector.classifiers.qda import QDA
from feeds.arrays import Floats

METHODS = ("kmeans", "naive_bayes", "qda")
ROWS = 512  # samples at a time, whose evidence stays in the cache


class Family(Inputs):
    """The combinations of one interval. Its own is the longest."""

    widths: dict[str, int]  # how many of the columns each combination reads
    kmeans: list[KMeans]  # for each, as clusters do not nest
    naive_bayes: NaiveBayes
    qda: QDA

    @property
    def names(self) -> list[str]:
        return [f"{method}_{combination}" for method in METHODS for combination in self.widths]

    def scores(self, x: Floats) -> Floats:
        """By name and sample, from standardised features by feature and sample."""
        scores = np.empty((len(METHODS), len(self.widths), x.shape[1]), np.float32)
        for at in range(0, x.shape[1], ROWS):
            rows = x[:, at : at + ROWS]
            for own, each in zip(scores, self._scores(rows.T), strict=True):
                own[:, at : at + ROWS] = each
            if np.isnan(rows[0]).any():
                blind = self._prefixes @ present(rows)[1] == 0
                scores[:, :, at : at + ROWS][:, blind] = np.nan
        return scores.reshape(-1, x.shape[1])

    def probe(self, x: Floats) -> Floats:
        return np.asarray(self.scores(x)[-1])

    def _scores(self, x: Floats) -> Iterator[Floats]:
        yield self._margins(x)
        for classifier in (self.naive_bayes, self.qda):
            yield self._prefixes @ classifier.evidence(x)

    @cached_property
    def _margins(self) -> Margins:
        return Margins(self.kmeans)

    @cached_property
    def _prefixes(self) -> Floats:
        return (np.arange(len(self.columns)) < np.array([*self.widths.values()])[:, None]).astype(
            float
        )
