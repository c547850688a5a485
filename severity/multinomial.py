"""The multinomial logit: an equation for each level but the first, which is the base."""

from collections.abc import Iterator
from itertools import combinations_with_replacement, product
from typing import Literal

import numpy as np

from feeds.arrays import Floats
from feeds.errors import BadInput
from feeds.table import quoted
from severity.design import CONSTANT
from severity.equations import Equations, Grid, check_peak
from severity.formula import Formula
from severity.newton import Peak, Slope, climb
from severity.options import Options
from severity.regression import Regression, Sample
from severity.rows import Rows, category_key


class Multinomial(Regression):
    model: Literal["multinomial"]

    def chances(self, x: Floats) -> Floats:
        weights = self.weights
        return shares(weights[:, :1] + weights[:, 1:] @ x.T).T


def shares(utilities: Floats) -> Floats:
    """By level on the first axis, with the base added before the others."""
    top = utilities.max(axis=0, initial=0)
    result = np.empty((len(utilities) + 1, *top.shape))
    np.negative(top, out=result[0])
    np.subtract(utilities, top, out=result[1:])
    np.exp(result, out=result)
    result *= 1 / result.sum(axis=0)
    return result


def fit_multinomial(model: str, formula: Formula, rows: Rows, options: Options) -> Multinomial:
    sample = Sample.of(formula, rows, options, ordered=False)
    equations, peak = estimate(sample)
    coefficients, errors = equations.estimates(peak)
    return Multinomial(
        **sample.facts(),
        model="multinomial",
        equations=equations.grid,
        log_likelihood=peak.value,
        coefficients=coefficients,
        standard_errors=errors,
    ).with_effects(sample)


def estimate(sample: Sample) -> tuple[Equations, Peak]:
    equations, w = Equations(sample.x, _grid(sample)), sample.weights
    others = range(len(equations.grid))
    chosen = sample.y == np.arange(1, len(others) + 1)[:, None]

    def likelihood(theta: Floats) -> Slope:
        chances = shares(equations.values(theta))
        value, p = w @ np.log(chances[sample.y, np.arange(len(w))]), chances[1:]
        pairs = combinations_with_replacement(others, 2)
        seconds = {(j, k): w * p[j] * ((j == k) - p[k]) for j, k in pairs}
        return float(value), *equations.slope(dict(enumerate(w * (chosen - p))), seconds)

    start = np.zeros(len(equations.names))
    start[equations.constants] = np.log(sample.counts[1:] / sample.counts[0])
    check_peak(peak := climb(likelihood, start), equations.names, equations.constants, sample.rows)
    return equations, peak


def places(sample: Sample, text: str, option: str) -> tuple[list[int], list[int]]:
    """The equations and the grid's columns that `term` or `level,level:term` names."""
    levels = [category_key(level) for level in sample.outcome.levels]
    start, colon, term = text.partition(":")
    named = [category_key(each.strip()) for each in start.split(",")]
    if not (colon and set(named) <= set(levels)):
        named, term = levels[1:], text
    if levels[0] in named:
        raise BadInput(f"{option}: {quoted(text)} names the base level, which has no coefficients")
    columns = sample.design.find(term, option)
    return sorted({levels.index(each) - 1 for each in named}), [each + 1 for each in columns]


def cells(sample: Sample, text: str, option: str) -> Iterator[tuple[int, int]]:
    return product(*places(sample, text, option))


def _grid(sample: Sample) -> Grid:
    options = sample.options
    levels, names = sample.outcome.levels[1:], [CONSTANT, *sample.design.names]
    grid: Grid = [[f"{level}:{name}" for name in names] for level in levels]
    for equation, column in (c for text in options.omit for c in cells(sample, text, "--omit")):
        grid[equation][column] = None
    for text in options.shared:
        equations, columns = places(sample, text, "--shared")
        for column in columns:
            # Sharing with a level that already shares brings its partners in too.
            joined = {grid[each][column] for each in equations} - {None}
            own = [each for each, row in enumerate(grid) if row[column] in joined]
            for each in own:
                grid[each][column] = f"{','.join(levels[e] for e in own)}:{names[column]}"
    return grid
