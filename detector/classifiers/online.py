"""River's logistic regression, which goes on learning one sample at a time."""

from typing import Literal, Self

import numpy as np
from pydantic import Field
lazy from river import linear_model, optim

from detector.classifiers.base import Array, Classifier, Options, present
from feeds.arrays import Bools, Floats

# Standard deviations. Variances have long tails, and one outlier would undo many steps.
CLIP = 4.0
# Training passes over a small sample until it has seen about this many crashes.
CRASH_STEPS = 1000


class OnlineOptions(Options):
    learning_rate: float = Field(default=0.005, gt=0, le=1)
    l2: float = Field(default=0.001, ge=0, le=1)


class Online(Classifier):
    kind: Literal["online"] = "online"
    weights: Array
    intercept: float
    learning_rate: float
    l2: float

    @classmethod
    def fit(cls, x: Floats, crash: Bools, *, options: OnlineOptions, seed: int) -> Self:
        blank = cls(
            weights=np.zeros(x.shape[1]),
            intercept=0,
            learning_rate=options.learning_rate,
            l2=options.l2,
        )
        random = np.random.default_rng(seed)
        passes = min(-(-CRASH_STEPS // int(crash.sum())), 50)
        order = np.concatenate([random.permutation(len(x)) for _ in range(passes)])
        return blank.learn(x[order], crash[order])

    def learn(self, x: Floats, crash: Bools) -> Self:
        """The model after one step on each row. The controls together weigh as the crashes do."""
        river = linear_model.LogisticRegression(
            optim.SGD(self.learning_rate),
            l2=self.l2,
            intercept_init=self.intercept,
            intercept_lr=self.learning_rate,
        )
        # River offers no public way to start from given weights, other than a pickle.
        river._weights.update(dict(enumerate(self.weights.tolist())))
        control_weight = float(crash.sum() / (~crash).sum())
        for row, label in zip(np.clip(x, -CLIP, CLIP).tolist(), crash.tolist(), strict=True):
            known = {column: value for column, value in enumerate(row) if value == value}
            river.learn_one(known, label, w=1.0 if label else control_weight)  # type: ignore[arg-type]
        learned = river.weights
        weights = np.array([learned[column] for column in range(len(self.weights))])
        return self.model_copy(update={"weights": weights, "intercept": float(river.intercept)})

    def score(self, x: Floats) -> Floats:
        return np.asarray(np.clip(present(x)[0], -CLIP, CLIP) @ self.weights + self.intercept)
