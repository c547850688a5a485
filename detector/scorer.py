"""From one corridor's grid to its features and scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from detector.classifiers.base import Classifier, Inputs
from detector.model import Model
from detector.risk.assessor import Assessment, Assessor
from detector.risk.day_one import queue_tails
from detector.windows import Frame, Windows
from feeds.arrays import Bools, Floats, Ints
from feeds.durable import Durable
from feeds.grid import Block
from feeds.stations import Corridor


@dataclass(frozen=True, eq=False)
class Scores:
    """Each model's array is by time and station."""

    times: Ints
    values: dict[str, Floats]  # NaN where a model abstains
    multiples: dict[str, Floats] = field(default_factory=dict)  # of normal, for each hazard
    gates: dict[str, Bools] = field(default_factory=dict)  # where a hazard's traffic may alarm
    grid: dict[str, Floats] = field(default_factory=dict)  # of a model with the full grid

    @property
    def columns(self) -> dict[str, Floats]:
        """What users are given of each sample."""
        risk = {"risk_multiple": self.multiples["risk"]} if "risk" in self.multiples else {}
        return self.values | risk | self.grid

    @cached_property
    def scored(self) -> Bools:
        return np.asarray(
            reduce(np.logical_or, (e == e for e in (self.values | self.grid).values()))
        )


@dataclass(frozen=True, eq=False)
class Traffic:
    """One block, as the models read it."""

    frame: Frame
    inputs: dict[str, Floats]  # each classifier's, standardised: [feature, time, station, lane]
    assessment: Assessment | None  # for the hazards


class Scorer(Durable):
    """Scores with the model frozen as it was saved."""

    _windows: Windows
    _assessor: Assessor | None

    def __init__(self, corridor: Corridor, model: Model, *, gates: bool = True) -> None:
        """Only alarms need the `gates`."""
        self._gates = gates
        self._corridor = corridor
        self._model = model
        lanes = any(each.level == "lane" for each in model.readers)
        self._windows = Windows(step=model.period, minutes=model.minutes_read, lanes=lanes)
        self._assessor = None
        if model.normals:
            self._assessor = Assessor(corridor, model.normals, model.period, model.timezone)
        self._bases = {n: h.base.table(corridor) for n, h in model.hazards.items() if h.base}

    def score(self, block: Block) -> Scores:
        return self.scores(self.read(block))

    def read(self, block: Block) -> Traffic:
        frame = self._windows.push(block)
        shared: dict[object, Floats] = {}
        inputs = {n: _inputs(frame, each, shared) for n, each in self._model.predictors.items()}
        return Traffic(frame, inputs, self._assessor.assess(frame) if self._assessor else None)

    def scores(self, traffic: Traffic, learned: Mapping[str, Floats] = frozendict()) -> Scores:
        """`learned` has the scores of any classifier that has moved on from the saved one."""
        model, scores = self._model, Scores(traffic.frame.times, {})
        for name, inputs in traffic.inputs.items():
            saved = model.predictors[name].classifier
            scores.values[name] = (
                learned[name] if name in learned else station_scores(saved, inputs)
            )
        for family in model.full_grid:
            x = _inputs(traffic.frame, family, {})
            lanes = family.scores(x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])
            scores.grid.update(zip(family.names, _riskiest(lanes), strict=True))
        if (assessment := traffic.assessment) is None:
            return scores
        for name, hazard in model.hazards.items():
            base = self._bases[name][assessment.slots] if hazard.base else 1.0
            scores.values[name] = hazard.score(base, assessment.multiplier(hazard.weights))
            scores.multiples[name] = assessment.multiple(hazard.weights)
            if not self._gates:
                continue
            scores.gates[name] = scores.multiples[name] >= model.alarms.min_multiple
            scores.gates[name] &= assessment.unusual(hazard.weights)
            if name == "incident":
                scores.gates[name] &= assessment.sudden
            if not model.trained:
                scores.gates[name] &= queue_tails(self._corridor, assessment.readings.speed)
        return scores


def _inputs(frame: Frame, predictor: Inputs, shared: dict[object, Floats]) -> Floats:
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
    doubtful = np.flatnonzero(np.isnan(x[0]))
    scores[doubtful[np.isnan(x[:, doubtful]).all(axis=0)]] = np.nan
    return _riskiest(scores.reshape(inputs.shape[1:]))


def _riskiest(lanes: Floats) -> Floats:
    if not lanes.shape[-1]:
        return np.full(lanes.shape[:-1], np.nan, lanes.dtype)
    return np.asarray(reduce(np.fmax, np.moveaxis(lanes, -1, 0)))
