"""What every classifier is: plain data that scores rows of standardised features."""

from abc import abstractmethod
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    AfterValidator,
    GetPydanticSchema,
    PlainSerializer,
    model_validator,
)
from pydantic_core import core_schema

from detector.combinations import Combination, Inputs, Level
from feeds.arrays import Bools, Floats
from feeds.settings import Section


def _array(value: Any) -> Floats:
    try:
        array = np.array(value, float)
    except TypeError as error:
        raise ValueError("is not an array of numbers") from error
    if not np.isfinite(array).all():
        raise ValueError("holds a number that is not finite")
    return array


type Array = Annotated[
    Floats,
    GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(_array)),
    PlainSerializer(lambda array: array.tolist()),
]


class Options(Section):
    """What a classifier looks at. Each adds its own settings."""

    combination: Annotated[str, AfterValidator(lambda s: str(Combination.parse(s)))] = "10_10"
    level: Level = "station"
    inputs: Inputs = "values"

    @property
    def window(self) -> Combination:
        return Combination.parse(self.combination)

    @model_validator(mode="after")
    def _has_features(self) -> Self:
        if not self.window.features(self.inputs):
            raise ValueError(f"{self.combination} has one slice, and so no changes")
        return self


class Classifier(Section):
    """In `x`, a row is a sample and NaN is a missing feature; `crash` is each row's label."""

    @classmethod
    @abstractmethod
    def fit(cls, x: Floats, crash: Bools, *, options: Any, seed: int) -> Self:
        """Learn from a sample that holds both classes, weighing the two equally."""

    @abstractmethod
    def score(self, x: Floats) -> Floats:
        """Evidence for a crash, from the features present. Above 0 favours one."""


def present(x: Floats) -> tuple[Floats, Floats]:
    """The features with 0 for the missing, and a matrix of 1 where each is present."""
    known = x == x
    return np.where(known, x, 0), known.astype(float)


def moments(x: Floats) -> tuple[Floats, Floats]:
    """Each feature's mean and variance. One never present gets the standardised 0 and 1."""
    values, known = present(x)
    count = known.sum(axis=0)
    mean = values.sum(axis=0) / np.maximum(count, 1)
    squares = (((values - mean) * known) ** 2).sum(axis=0)
    return mean, np.where(count > 0, squares / np.maximum(count, 1), 1)


def standard_units(x: Floats) -> tuple[Floats, Floats]:
    """Each feature's centre and scale. One that never varies is left at its own scale."""
    centre, variance = moments(x)
    return centre, np.where(variance > 1e-12, np.sqrt(variance), 1)
