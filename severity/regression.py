"""What the regressions of severity share: their sample, their predictions and marginal effects."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from feeds.arrays import Floats, Ints
from feeds.errors import BadInput
from feeds.table import column_name
from severity.design import Design, Values, check_rank, taken
from severity.equations import Grid, weights_of
from severity.expressions import Expression
from severity.fitted import Classifier
from severity.formula import Formula
from severity.levels import Outcome, outcome
from severity.options import Options
from severity.rows import Rows, distinct

EFFECT_ROWS = 10_000  # distinct ones, past which effects are averaged over a sample

# A name, the rows at two values of a variable, and how far apart those are.
type _Contrast = tuple[str, Values, Values, float]


@dataclass(frozen=True, eq=False)
class Sample:
    """The distinct rows, in order of level, each with how often it occurs."""

    formula: Formula
    options: Options
    rows: Rows
    outcome: Outcome
    design: Design
    first: Ints
    weights: Floats
    x: Floats
    y: Ints

    @classmethod
    def of(cls, formula: Formula, rows: Rows, options: Options, *, ordered: bool) -> Self:
        found = outcome(rows, formula.outcomes[0], options.levels, ordered=ordered)
        design = Design.of(formula.terms, rows)
        values = design.read(rows)
        first, weights = distinct(found.codes, *values.values())
        order = np.argsort(found.codes[first], stable=True)
        first, weights = first[order], weights[order]
        x = design.matrix(taken(values, first), len(first))
        check_rank(x, design.names, rows)
        return cls(formula, options, rows, found, design, first, weights, x, found.codes[first])

    @property
    def counts(self) -> Ints:
        return np.bincount(self.outcome.codes)

    def facts(self) -> dict[str, Any]:
        """The fields of a regression that its sample decides."""
        return {
            "formula": self.formula.text,
            "outcomes": self.formula.outcomes,
            "rows": len(self.rows),
            "levels": self.outcome.levels,
            "counts": self.counts.tolist(),
            "design": self.design,
            "notes": self.outcome.notes,
        }


class Regression(Classifier):
    design: Design
    equations: Grid
    marginal_effects: dict[str, list[float]] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _whole(self) -> Self:
        named = {name for row in self.equations for name in row if name}
        widths = [len(self.design.columns) + 1] * (len(self.levels) - 1)
        if list(map(len, self.equations)) != widths or named - self.coefficients.keys():
            raise ValueError("its equations do not fit its columns, levels and coefficients")
        return self

    @property
    def inputs(self) -> list[str]:
        return self.design.inputs

    @property
    def weights(self) -> Floats:
        """By equation: the constant, and then each column's coefficient."""
        return weights_of(self.equations, self.coefficients)

    @abstractmethod
    def chances(self, x: Floats) -> Floats:
        """By row and level."""

    def expect(self, rows: Rows) -> Floats:
        return self.chances(self.design.matrix(self.design.read(rows), len(rows)))

    def details(self) -> dict[str, Any]:
        constants = float(self.counts @ np.log(np.divide(self.counts, self.rows)))
        return super().details() | {
            "constants_log_likelihood": constants,
            "marginal_effects": self.marginal_effects,
        }

    def with_effects(self, sample: Sample, most: int = EFFECT_ROWS) -> Self:
        """The average change in each level's chance: for a unit more, or against the base."""
        if not sample.options.effects:
            return self
        rows, weights = sample.rows[sample.first], sample.weights
        if len(rows) > most:
            drawn = np.random.default_rng(0).choice(len(sample.rows), most, replace=False)
            rows, weights = sample.rows[drawn], np.ones(most)

        def mean(values: Values) -> Floats:
            return np.asarray(
                np.average(self.chances(self.design.matrix(values, len(rows))), 0, weights)
            )

        effects = {
            name: ((mean(high) - mean(low)) / width).tolist()
            for name, low, high, width in _contrasts(self.design, rows, sample.rows[sample.first])
        }
        return self.model_copy(update={"marginal_effects": effects})


def _contrasts(design: Design, rows: Rows, whole: Rows) -> Iterator[_Contrast]:
    values = design.read(rows)
    smooth: dict[str, list[Expression]] = {}
    for text, known in design.variables.items():
        each, low = Expression(text), values | {text: np.zeros(len(rows))}
        if known or np.isin(each.numbers(whole), (0, 1)).all():
            for place, category in enumerate([f"[{name}]" for name in known[1:]] or [""], 1):
                yield each.name + category, low, values | {text: np.full(len(rows), place)}, 1
        else:
            tested = {name for name, _ in each.sought}
            for name in sorted(set(each.columns) - tested):
                smooth.setdefault(column_name(name), []).append(each)
    for name, own in smooth.items():
        with suppress(BadInput):  # no higher value is allowed, so it has no effect to give
            yield _slope(name, own, rows, values)


def _slope(name: str, variables: list[Expression], rows: Rows, values: Values) -> _Contrast:
    """A column moves in all its terms at once, as age does with its square."""

    def moved(by: float) -> Values:
        shifted = replace(rows, shifts={name: by})
        return {each.text: each.numbers(shifted) for each in variables}

    nudge = 1e-6 * float(rows.numbers(name).std() or 1)
    near, far = moved(nudge), moved(10 * nudge)
    for text in near:
        rise, further = (float(np.abs(each[text] - values[text]).sum()) for each in (near, far))
        # At a step, or a root of zero, there is no derivative.
        if not math.isclose(10 * rise, further, rel_tol=0.01):
            return f"{name} + 1", values, values | moved(1), 1
    return name, values, values | near, nudge
