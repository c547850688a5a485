"""The random-parameter logit: a multinomial one, in which some coefficients vary by crash."""

import re
from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from feeds.arrays import Floats, Ints
from feeds.errors import BadInput
from feeds.table import quoted
from severity import multinomial
from severity.draws import PRIMES, Distribution, halton, standard
from severity.equations import Equations, Grid
from severity.formula import Formula
from severity.multinomial import shares
from severity.newton import Likelihood, Peak, Slope, climb
from severity.options import Options
from severity.regression import Regression, Sample
from severity.rows import Rows

MAX_DRAWS = 2**30  # rows times draws times random coefficients, at four bytes each
CELLS = 2**15  # rows times draws at once, so that the work stays in the cache
EFFECT_ROWS = 5_000
MOST_CHOSEN, SIGNIFICANT = 2, 1.645  # of coefficients made random by the score test

type Random = dict[str, Distribution]  # by coefficient


class Mixed(Regression):
    model: Literal["mixed-logit"]
    random: Random = Field(min_length=1, max_length=len(PRIMES))
    draws: int = Field(ge=10, le=10_000)

    @model_validator(mode="after")
    def _spread(self) -> Self:
        named = {name for row in self.equations for name in row[1:]}
        if self.random.keys() - named or set(_spreads(self.random)) - self.coefficients.keys():
            raise ValueError("its random coefficients are not among its coefficients")
        return self

    def chances(self, x: Floats) -> Floats:
        """Every row has the same draws, so its place in the table changes nothing."""
        weights, (columns, enters) = self.weights, _places(self.equations, self.random)
        kinds = enumerate(self.random.values())
        half = np.array([standard(halton(n, 0, self.draws // 2), kind) for n, kind in kinds])
        spreads = np.array([self.coefficients[name] for name in _spreads(self.random)])
        draws = np.hstack([half, -half]) * spreads[:, None]
        fixed = weights[:, :1] + weights[:, 1:] @ x.T
        result = np.empty((len(x), len(self.levels)))
        for rows in _chunks(len(x), self.draws):
            varying = (enters.T[:, None] * x[rows, columns]) @ draws
            result[rows] = shares(fixed[:, rows, None] + varying).mean(axis=2).T
        return result

    def details(self) -> dict[str, Any]:
        return super().details() | {"random": self.random, "draws": self.draws}


def fit_mixed(model: str, formula: Formula, rows: Rows, options: Options) -> Mixed:
    sample = Sample.of(formula, rows, options, ordered=False)
    fixed, start = multinomial.estimate(sample)
    random = (
        _named(sample, fixed.grid, options) if options.random else _chosen(sample, fixed, start)
    )
    if len(random) > len(PRIMES) or len(rows) * options.draws * len(random) > MAX_DRAWS:
        raise BadInput(
            f"--random: over the limit of {len(PRIMES)} coefficients, "
            f"or of {MAX_DRAWS:,} for those times the rows times the draws"
        )
    x, spreads = sample.design.matrix(sample.design.read(rows), len(rows)), _spreads(random)
    # A spread is one more equation, with only a constant.
    equations = Equations(x, fixed.grid + [[name] + [None] * x.shape[1] for name in spreads])
    columns, enters = _places(fixed.grid, random)
    draws = _draws(x[:, columns], random, options.draws)
    theta = equations.scaled(fixed.estimates(start)[0])
    theta[-len(random) :] = 0.5 / np.sqrt((x[:, columns] ** 2).mean(axis=0))
    peak = climb(_likelihood(equations, sample.outcome.codes, draws, enters), theta)
    if not peak.converged or peak.restless.any():
        rows.fail(
            f"the fit did not converge: these rows do not settle {', '.join(spreads)}; "
            "make other coefficients --random, or fewer"
        )
    coefficients, errors = equations.estimates(peak)
    fitted = Mixed(
        **sample.facts(),
        model="mixed-logit",
        equations=fixed.grid,
        random=random,
        draws=options.draws,
        log_likelihood=peak.value,
        coefficients=coefficients | {name: abs(coefficients[name]) for name in spreads},
        standard_errors=errors,
    )
    if not options.random:
        fitted.notes.append(
            f"A score test on these rows chose {' and '.join(random)} to be random, "
            "which flatters any later test of their spread."
        )
    return fitted.with_effects(sample, EFFECT_ROWS)


def _draws(x: Floats, random: Random, count: int) -> Floats:
    """By coefficient, row and draw: its column times a draw. Each row takes the next `count`."""
    draws = np.empty((len(random), len(x), count), np.float32)
    for number, kind in enumerate(random.values()):
        for rows in _chunks(len(x), count, 4 * CELLS):
            points = halton(number, rows.start * count, rows.stop * count).reshape(-1, count)
            draws[number, rows] = standard(points, kind) * x[rows, number, None]
    return draws


def _likelihood(equations: Equations, y: Ints, draws: Floats, enters: Floats) -> Likelihood:
    """Simulated, with exact derivatives. A channel is an equation, or a random coefficient."""
    random, levels = enters.shape
    channels = np.vstack([np.eye(levels), enters])  # the equations that each moves
    own = np.hstack([np.zeros((len(channels), 1)), channels])[:, y]
    by = np.maximum(np.arange(len(channels)) - levels + 1, 0)  # what multiplies each: 1, or a draw
    overlap = channels[:, None] * channels
    # A row whose random columns are all zero is the same in every draw.
    varies = draws[..., :2].any(axis=(0, 2))
    groups = [(np.flatnonzero(varies), draws.shape[2]), (np.flatnonzero(~varies), 1)]
    parts = [(rows[part], count) for rows, count in groups for part in _chunks(len(rows), count)]

    def at(theta: Floats) -> Slope:
        fixed, spreads = equations.values(theta)[:levels], theta[-random:]
        value, first = 0.0, np.empty((len(y), len(channels)))
        second = np.empty((len(y), len(channels), len(channels)))
        for rows, count in parts:
            m = np.ones((1 + random, len(rows), count))
            m[1:] = draws[:, rows, :count]
            p = shares(fixed[:, rows, None] + np.tensordot(enters.T * spreads, m[1:], 1))
            chosen = p[y[rows], np.arange(len(rows))]
            total = chosen.sum(axis=1)
            value += float(np.log(total / count).sum())
            w = chosen / total[:, None]
            # Each draw's score is what it chose less what it expected. Their moments follow.
            entered = np.tensordot(enters, p[1:], 1)
            expected = np.concatenate([p[1:], m[1:] * entered])
            weighted, mw, a = expected * w, m * w, own[:, rows].T
            mm = _inner(mw, m)[:, by]
            mixed = a[..., None] * _inner(m, weighted)[:, by]
            first[rows] = g = a * mm[..., 0] - weighted.sum(axis=2).T
            each = _inner((m[:, None] * weighted[:levels]).reshape(-1, *w.shape), m)
            each = each.reshape(len(rows), 1 + random, levels, -1)[:, by][..., by]
            second[rows] = (
                g[..., None] * g[:, None]
                + np.einsum("ncjd,cdj->ncd", each, overlap)
                + mixed
                + mixed.mT
                - 2 * _inner(weighted, expected)
                - a[..., None] * a[:, None] * mm[..., by]
            )
        pairs = combinations_with_replacement(range(len(channels)), 2)
        seconds = {(one, other): second[:, one, other] for one, other in pairs}
        return value, *equations.slope(dict(enumerate(first.T)), seconds)

    return at


def _inner(one: Floats, other: Floats) -> Floats:
    """For each row, the sums over draws of each of one's arrays times each of the other's."""
    return np.asarray(one.transpose(1, 0, 2) @ other.transpose(1, 2, 0))


def _chunks(rows: int, draws: int, cells: int = CELLS) -> Iterator[slice]:
    size = max(cells // draws, 1)
    return (slice(first, min(first + size, rows)) for first in range(0, rows, size))


def _spreads(random: Random) -> list[str]:
    return [f"{'sd' if kind == 'normal' else 'spread'}.{name}" for name, kind in random.items()]


def _places(grid: Grid, names: Random | list[str]) -> tuple[list[int], Floats]:
    """Each coefficient's column, and whether it enters each equation."""
    columns = [next(row.index(name) - 1 for row in grid if name in row) for name in names]
    return columns, np.array([[name in row for row in grid] for name in names], float)


def _named(sample: Sample, grid: Grid, options: Options) -> Random:
    random: dict[str, Any] = {}
    for text in options.random:
        found = re.fullmatch(r"(.*)=(\w+)", text)
        term, kind = found.groups() if found else (text, "normal")
        if kind not in get_args(Distribution.__value__):
            raise BadInput(f"--random: {quoted(kind)} is neither normal nor uniform")
        names = [grid[row][column] for row, column in multinomial.cells(sample, term, "--random")]
        if not any(names):
            raise BadInput(f"--random: {quoted(term)} is left out by --omit")
        random |= dict.fromkeys(filter(None, names), kind)
    return random


def _chosen(sample: Sample, fixed: Equations, peak: Peak) -> Random:
    """Those whose spread would most raise the likelihood, by a score test."""
    p, root = shares(fixed.values(peak.at))[1:], np.sqrt(sample.weights)
    surprise = (sample.y == np.arange(1, len(p) + 1)[:, None]) - p
    names = [name for n, name in enumerate(fixed.names) if n not in fixed.constants]
    if not names:
        raise BadInput("formula: it has no term whose coefficient could be random")
    columns, enters = _places(fixed.grid, names)
    x, pulls, q = sample.x[:, columns].T, enters @ surprise, enters @ p
    # The score of each variance, less what the other coefficients could do as well.
    scores = (x**2 * (pulls**2 - q * (1 - q)) * root).T
    others = (np.vstack([surprise, x * pulls]) * root).T
    left = np.linalg.norm(scores - others @ np.linalg.lstsq(others, scores)[0], axis=0)
    z = root @ scores / np.maximum(left, 1e-3 * np.linalg.norm(scores, axis=0))
    best = np.argsort(-z)[: np.clip((z > SIGNIFICANT).sum(), 1, MOST_CHOSEN)]
    return {names[each]: "normal" for each in sorted(best.tolist())}
