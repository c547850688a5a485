"""The cumulative family: P(level <= j) = F(cut_j - x'b_j), with a logit or probit F.

Ordered models share each coefficient between the cuts. Partial proportional odds frees some.
"""

from collections.abc import Callable, Collection
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
lazy from scipy import special

from feeds.arrays import Floats, Ints, runs
from severity.equations import Equations, Grid, check_peak
from severity.formula import Formula
from severity.newton import Likelihood, Peak, Slope, climb
from severity.options import Options
from severity.regression import Regression, Sample
from severity.rows import Rows

type LinkName = Literal["logit", "probit"]


class Link(NamedTuple):
    cumulative: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    density: Callable[[Floats], Floats]
    bend: Callable[[Floats], Floats]  # the slope of the density's logarithm


def link_of(name: LinkName) -> Link:
    if name == "logit":
        return Link(
            special.expit,
            special.logit,
            lambda t: 0.5 / (1 + np.cosh(t)),
            lambda t: -np.tanh(t / 2),
        )
    return Link(
        special.ndtr, special.ndtri, lambda t: np.exp(-t * t / 2) / np.sqrt(2 * np.pi), np.negative
    )


class Cumulative(Regression):
    model: Literal["ordered-probit", "ordered-logit", "partial-odds"]
    # By term, from the Wald test that its effect is the same at every cut.
    parallel_tests: dict[str, dict[str, float | int | None]] = {}  # noqa: RUF012

    def chances(self, x: Floats) -> Floats:
        return level_chances(self.weights, x, _link_name(self.model))

    def details(self) -> dict[str, Any]:
        tests = {"parallel_tests": self.parallel_tests} if self.model == "partial-odds" else {}
        return super().details() | tests


def level_chances(weights: Floats, x: Floats, link: LinkName) -> Floats:
    """Free coefficients let the cuts cross. Put back in order, they give no negative chance."""
    below = link_of(link).cumulative(np.sort(_cuts(weights, x), axis=1))
    return np.maximum(np.diff(below, axis=1, prepend=0, append=1), 0)


def likelihood(equations: Equations, y: Ints, weights: Floats, link: Link) -> Likelihood:
    """Rows are in order of level, and each level has only the cuts below and above it."""
    levels, cuts = list(runs(y)), len(equations.grid)

    def at(theta: Floats) -> Slope:
        value, gradient, information = 0.0, np.zeros(len(theta)), np.zeros((len(theta),) * 2)
        for level, rows in enumerate(levels):
            t, w = equations.values(theta, rows), weights[rows]
            edges = {j: sign for j, sign in ((level - 1, -1), (level, 1)) if 0 <= j < cuts}
            if len(edges) == 1:
                ((cut, sign),) = edges.items()
                chance = link.cumulative(sign * t[cut])
            else:
                # From the nearer tail, where no digits are lost.
                side = np.where(t[level] + t[level - 1] > 0, -1.0, 1.0)
                upper, lower = (link.cumulative(side * t[j]) for j in (level, level - 1))
                chance = side * (upper - lower)
            if not (chance > 0).all():
                return -np.inf, gradient, information
            pull = {j: sign * link.density(t[j]) / chance for j, sign in edges.items()}
            seconds = {(j, j): w * d * (d - link.bend(t[j])) for j, d in pull.items()}
            seconds |= {(j, k): w * pull[j] * pull[k] for j, k in pairwise(pull)}
            first, second = equations.slope({j: w * d for j, d in pull.items()}, seconds, rows)
            value += float(w @ np.log(chance))
            gradient += first
            information += second
        return value, gradient, information

    return at


def estimate(
    x: Floats, y: Ints, weights: Floats, grid: Grid, link: LinkName, *, ridge: float = 0
) -> tuple[Equations, Peak]:
    """`ridge` shrinks each slope, taken over its column's whole range, towards zero."""
    equations, own = Equations(-x, grid), link_of(link)
    start, penalty = np.zeros(len(equations.names)), np.full(len(equations.names), float(ridge))
    start[equations.constants] = own.inverse(np.bincount(y, weights).cumsum()[:-1] / weights.sum())
    penalty[equations.constants] = 0
    plain = likelihood(equations, y, weights, own)

    def shrunk(theta: Floats) -> Slope:
        value, gradient, information = plain(theta)
        pull = penalty * theta
        return value - float(pull @ theta) / 2, gradient - pull, information + np.diag(penalty)

    return equations, climb(shrunk, start)


def grid_of(levels: list[str], columns: list[str], free: Collection[int] = ()) -> Grid:
    return [
        [cut, *(f"{cut}:{name}" if n in free else name for n, name in enumerate(columns))]
        for cut in map("|".join, pairwise(levels))
    ]


def fit_ordered(model: str, formula: Formula, rows: Rows, options: Options) -> Cumulative:
    return fit_cumulative(model, Sample.of(formula, rows, options, ordered=True))


def fit_cumulative(model: Any, sample: Sample, free: Collection[int] = ()) -> Cumulative:
    grid = grid_of(sample.outcome.levels, sample.design.names, free)
    equations, peak = estimate(sample.x, sample.y, sample.weights, grid, _link_name(model))
    check_peak(peak, equations.names, equations.constants, sample.rows)
    coefficients, errors = equations.estimates(peak)
    order = [
        *(row[0] for row in grid),
        *(name for names in zip(*grid, strict=True) for name in names),
    ]
    fitted = Cumulative(
        **sample.facts(),
        model=model,
        equations=grid,
        log_likelihood=peak.value,
        coefficients={name: coefficients[name] for name in order if name},
        standard_errors=errors,
    )
    crossed = (np.diff(_cuts(fitted.weights, sample.x)) < 0).any(axis=1) @ sample.weights
    if crossed:
        fitted.notes.append(
            f"The cuts cross in {crossed:,.0f} rows, which flatters the log-likelihood. "
            "Predictions put them back in order, so no chance is negative. Free fewer terms."
        )
    return fitted.with_effects(sample)


def _cuts(weights: Floats, x: Floats) -> Floats:
    return np.asarray(weights[:, 0] - x @ weights[:, 1:].T)


def _link_name(model: str) -> LinkName:
    return "probit" if model == "ordered-probit" else "logit"
