"""What every classifier is: plain data that scores rows of standardised features."""

from abc import abstractmethod
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    AfterValidator,
    Field,
    GetPydanticSchema,
    PlainSerializer,
    model_validator,
)
from pydantic_core import core_schema

from detector import combinations
from detector.combinations import Combination, Feature, Level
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
    inputs: combinations.Inputs = "values"

    @property
    def window(self) -> Combination:
        return Combination.parse(self.combination)

    @model_validator(mode="after")
    def _has_features(self) -> Self:
        if not self.window.features(self.inputs):
            raise ValueError(f"{self.combination} has one slice, and so no changes")
        return self


class Inputs(Options):
    """The features that something reads, and how they are standardised."""

    columns: list[str] = Field(min_length=1)
    centre: Array
    scale: Array

    @cached_property
    def features(self) -> list[Feature]:
        named = {feature.name: feature for feature in self.window.features(self.inputs)}
        return [named[column] for column in self.columns]

    def standardise(self, features: Floats) -> Floats:
        """In place, of an array with features on its first axis."""
        shape = (-1,) + (1,) * (features.ndim - 1)
        features -= self.centre.reshape(shape)
        features *= 1 / self.scale.reshape(shape)
        return features

    @abstractmethod
    def probe(self, x: Floats) -> Floats:
        """A score for each sample, from standardised features by feature and sample."""

    @model_validator(mode="after")
    def _works(self) -> Self:
        try:
            with np.errstate(all="raise", under="ignore"):
                sound = self.probe(self.standardise(np.ones((len(self.features), 3)))).shape == (3,)
        except KeyError, ValueError, IndexError, ArithmeticError:
            sound = False
        if not sound or not self.centre.shape == self.scale.shape == (len(self.columns),):
            raise ValueError("its parameters do not fit its columns")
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


def classes(crash: Bools) -> Floats:
    """By class and row, controls first: 1 for a member. `crash` may be many labellings."""
    return np.stack([~crash, crash], axis=-2).astype(float)


def moments(x: Floats, members: Floats) -> tuple[Floats, Floats, Floats]:
    """Each feature's count, mean and variance, among each set of rows that `members` marks.

    One never present gets the standardised 0 and 1.
    """
    values, known = present(x)
    count = members @ known
    # From near the mean, so that the squares lose nothing.
    origin = values.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    mean, square = (
        members @ ((values - origin) * known) ** n / np.maximum(count, 1) for n in (1, 2)
    )
    seen = count > 0
    return count, (mean + origin) * seen, np.where(seen, np.maximum(square - mean**2, 0), 1)


def standard_units(x: Floats) -> tuple[Floats, Floats]:
    """Each feature's centre and scale. One that never varies is left at its own scale."""
    _, centre, variance = moments(x, np.ones(len(x)))
    return centre, np.where(variance > 1e-12, np.sqrt(variance), 1)
