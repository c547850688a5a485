"""A trained model: plain data, saved as JSON with a format version."""

import logging
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator
from pydantic_core import from_json

from detector.classifiers import CLASSIFIERS, AnyClassifier
from detector.classifiers.base import Array, Options
from detector.combinations import Feature
from detector.settings import AlarmRules, Settings
from feeds.arrays import MINUTE, Floats
from feeds.errors import BadInput, explain
from feeds.files import read_text, replacing
from feeds.settings import Section, Zone

FORMAT_VERSION = 1

log = logging.getLogger(__name__)


class Thresholds(Section):
    alarm: float
    clear: float
    balanced: float


class Predictor(Options):
    """One classifier, with the features that it reads and how they are standardised."""

    columns: list[str] = Field(min_length=1)
    centre: Array
    scale: Array
    classifier: AnyClassifier

    @cached_property
    def features(self) -> list[Feature]:
        named = {feature.name: feature for feature in self.window.features(self.inputs)}
        return [named[column] for column in self.columns]

    def standardise(self, features: Floats) -> Floats:
        """From an array with features on its first axis."""
        shape = (-1,) + (1,) * (features.ndim - 1)
        return (features - self.centre.reshape(shape)) / self.scale.reshape(shape)

    @model_validator(mode="after")
    def _works(self) -> Self:
        try:
            with np.errstate(all="raise", under="ignore"):
                probe = self.standardise(np.ones((len(self.features), 3)))
                sound = self.classifier.score(probe.T).shape == (3,)
        except KeyError, ValueError, IndexError, ArithmeticError:
            sound = False
        if not sound or not self.centre.shape == self.scale.shape == (len(self.columns),):
            raise ValueError("its parameters do not fit its columns")
        return self


class Training(Section):
    """What the model learned from."""

    start: int
    end: int
    stations: list[str]
    crashes: int
    controls: int
    crashes_left_out: int
    simulated: bool


class Model(Section):
    format_version: Literal[1] = 1
    period: int = Field(ge=MINUTE, multiple_of=MINUTE)  # seconds in a step of its grid
    timezone: Zone
    training: Training
    alarms: AlarmRules
    predictors: dict[str, Predictor]
    thresholds: dict[str, Thresholds]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not self.predictors.keys() == self.thresholds.keys() <= CLASSIFIERS.keys():
            raise ValueError("its predictors and thresholds do not name the same known models")
        if not all(each.window.fits(self.period) for each in self.predictors.values()):
            raise ValueError("its combinations do not fit its period")
        return self

    def check_settings(self, settings: Settings) -> None:
        if settings.operator_model not in self.predictors:
            raise BadInput(f"the model file has no {settings.operator_model}, the operator_model")
        if settings.alarms not in (self.alarms, AlarmRules()):
            log.warning(
                "the model keeps the [alarms] it was trained with; train again to change them"
            )

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            scratch.write_text(self.model_dump_json(indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            data: Any = from_json(read_text(path, limit=2**28))
        except ValueError as error:
            raise BadInput(f"{path}: not a crashcast model, which is JSON: {error}") from error
        version = data.get("format_version") if isinstance(data, dict) else None
        if version is None:
            raise BadInput(f"{path}: not a crashcast model, as it has no format_version")
        if version != FORMAT_VERSION:
            raise BadInput(
                f"{path}: a model of format {version}, but this crashcast reads {FORMAT_VERSION}"
            )
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise BadInput(f"{path}: a damaged model: {explain(error)}") from error
