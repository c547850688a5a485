"""From one corridor's grid to its features and scores."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from detector.classifiers.base import Classifier
from detector.model import Predictor
from detector.windows import Frame, Windows
from feeds.arrays import Floats, Ints
from feeds.grid import Block


@dataclass(frozen=True, eq=False)
class Scores:
    times: Ints
    values: Floats  # [model, time, station]; NaN where a model abstains

    @classmethod
    def join(cls, parts: list[Scores]) -> Scores:
        times = np.concatenate([part.times for part in parts])
        return cls(times, np.concatenate([part.values for part in parts], axis=1))


class Scorer:
    """Scores with the model frozen as it was saved."""

    def __init__(self, step: int, predictors: Mapping[str, Predictor]) -> None:
        minutes = max(each.window.period for each in predictors.values())
        self._windows = Windows(step=step, minutes=minutes)
        self._predictors = predictors

    def score(self, block: Block) -> Scores:
        times, inputs = self.inputs(block)
        scores = [station_scores(p.classifier, inputs[n]) for n, p in self._predictors.items()]
        return Scores(times, np.stack(scores))

    def inputs(self, block: Block) -> tuple[Ints, dict[str, Floats]]:
        """Each model's standardised features, as feature by time by station by lane."""
        frame = self._windows.push(block)
        shared: dict[object, Floats] = {}
        inputs = {name: _inputs(frame, each, shared) for name, each in self._predictors.items()}
        return frame.times, inputs


def _inputs(frame: Frame, predictor: Predictor, shared: dict[object, Floats]) -> Floats:
    # Models that read the same features were standardised on the same sample.
    key = (predictor.combination, predictor.level, *predictor.columns, predictor.centre.tobytes())
    if key not in shared:
        features = frame.features(predictor.features, predictor.window.interval, predictor.level)
        shared[key] = predictor.standardise(features)
    return shared[key]


def station_scores(classifier: Classifier, inputs: Floats) -> Floats:
    """A station is as risky as its riskiest lane. With no feature at all there is no score."""
    x = inputs.reshape(len(inputs), -1)
    # Single precision hides the last bits, which vary with the size of a matrix product.
    scores = classifier.score(x.T).astype(np.float32)
    scores[np.isnan(x).all(axis=0)] = np.nan
    return np.asarray(np.fmax.reduce(scores.reshape(inputs.shape[1:]), axis=-1, initial=np.nan))
