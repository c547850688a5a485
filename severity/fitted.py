"""What every fitted model can do. It is plain data, saved as JSON with a format version."""

import math
from abc import abstractmethod
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from feeds.arrays import Floats, Ints
from feeds.files import replacing
from feeds.settings import Section
from severity.rows import Rows, Source

FORMAT_VERSION = 1


class Fitted(Section):
    format_version: Literal[1] = 1
    model: str
    formula: str
    outcomes: list[str]
    rows: int = Field(ge=1)
    rows_left_out: int = 0  # for a blank cell
    log_likelihood: float
    coefficients: dict[str, float]
    standard_errors: dict[str, float | None]
    notes: list[str]

    @model_validator(mode="after")
    def _named(self) -> Self:
        if self.standard_errors and self.standard_errors.keys() != self.coefficients.keys():
            raise ValueError("its errors are not of its coefficients")
        return self

    @property
    @abstractmethod
    def inputs(self) -> list[str]:
        """The columns that a prediction needs."""

    @property
    @abstractmethod
    def predicted(self) -> list[str]:
        """A name for each column of a prediction."""

    @abstractmethod
    def expect(self, rows: Rows) -> Floats: ...

    @abstractmethod
    def observed(self, rows: Rows) -> Ints: ...

    @abstractmethod
    def log_chances(self, rows: Rows) -> Floats:
        """Of each row's own outcome."""

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """What only its kind has in a summary."""

    @property
    def parameters(self) -> int:
        return len(self.coefficients)

    def predict(self, table: Source, *, decimal: str = "") -> Floats:
        """By row: the chance of each level, or each expected count."""
        return self.expect(Rows.of(table, self.inputs, decimal=decimal))

    def summary(self) -> dict[str, Any]:
        head = self.model_dump(include=set(Fitted.model_fields))
        tests = {
            name: math.erfc(abs(self.coefficients[name]) / error / math.sqrt(2)) if error else None
            for name, error in self.standard_errors.items()
        }
        fit = criteria(self.log_likelihood, self.parameters, self.rows)
        return head | fit | {"p_values": tests} | self.details()

    def save(self, path: str | PathLike[str]) -> None:
        with replacing(Path(path)) as scratch:
            scratch.write_text(self.model_dump_json(indent=1) + "\n", "utf-8")


class Classifier(Fitted):
    """A model of the level of each crash."""

    levels: list[str] = Field(min_length=2)
    counts: list[int]  # of each level, in the rows that it was fitted to

    @model_validator(mode="after")
    def _counted(self) -> Self:
        if len(self.counts) != len(self.levels) or min(self.counts) < 1:
            raise ValueError("its counts do not fit its levels")
        return self

    @property
    def predicted(self) -> list[str]:
        return [f"chance_{level}" for level in self.levels]

    def observed(self, rows: Rows) -> Ints:
        return rows.coded(name := self.outcomes[0], rows.categories(name), self.levels)

    def log_chances(self, rows: Rows) -> Floats:
        return log_chances(self.expect(rows), self.observed(rows))

    def details(self) -> dict[str, Any]:
        return {"levels": self.levels, "counts": self.counts}


def log_chances(chances: Floats, observed: Ints) -> Floats:
    return np.log(np.maximum(chances[np.arange(len(observed)), observed], 1e-300))


def criteria(log_likelihood: float, parameters: int, rows: int) -> dict[str, Any]:
    aic, spare = 2 * parameters - 2 * log_likelihood, rows - parameters - 1
    return {
        "log_likelihood": log_likelihood,
        "parameters": parameters,
        "aic": aic,
        "aicc": aic + 2 * parameters * (parameters + 1) / spare if spare > 0 else None,
        "bic": parameters * math.log(rows) - 2 * log_likelihood,
    }
