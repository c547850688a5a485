"""Double, bivariate and diagonal-inflated Poisson regression, for two counts at each place."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from feeds.arrays import Floats, Ints
from feeds.errors import BadInput
from severity.design import CONSTANT, Design, check_rank
from severity.equations import check_peak
from severity.expressions import Expression
from severity.fitted import Fitted
from severity.formula import Formula
from severity.newton import climb
from severity.options import Inflation, Options
from severity.paired_counts import Diagonal, Pairs, Rate, converge
from severity.rows import Rows, distinct

MAX_COUNT = 100_000
MAX_WAYS = 20_000_000  # the sum over distinct rows of the lesser count


class Poisson(Fitted):
    model: Literal["double-poisson", "bivariate-poisson", "inflated-poisson"]
    design: Design
    covariance: Design | None  # of the shared count
    equations: list[list[str]]  # each rate's coefficients, with the constant first
    exposure: str
    inflation: Inflation
    diagonal: int = Field(ge=0, le=50)
    roots: list[float]  # the diagonal's own parameters
    bootstrap: int

    @model_validator(mode="after")
    def _whole(self) -> Self:
        widths = [len(design.columns) + 1 for design in self._designs]
        if (
            list(map(len, self.equations)) != widths
            or list(self.coefficients) != self._names + self._diagonal.names
            or (len(self.outcomes), len(self.roots)) != (2, len(self._diagonal.names))
        ):
            raise ValueError("its equations do not fit its columns and coefficients")
        return self

    @property
    def inputs(self) -> list[str]:
        exposure = [self.exposure] if self.exposure else []
        return [name for design in self._designs for name in design.inputs] + exposure

    @property
    def predicted(self) -> list[str]:
        return [f"expected_{name}" for name in self.outcomes]

    def observed(self, rows: Rows) -> Ints:
        """By count and row."""
        counts = np.array([rows.numbers(name) for name in self.outcomes])
        for name, each in zip(self.outcomes, counts, strict=True):
            wrong = (each < 0) | (each > MAX_COUNT) | (each != each.round())
            rows.refuse(wrong, f"{name} is not a whole number from 0 to {MAX_COUNT:,}")
        return counts.astype(int)

    def expect(self, rows: Rows) -> Floats:
        rates = np.exp(self.pairs(rows, np.zeros((2, len(rows)), int)).log_rates(self._theta))
        chance, mean = self._diagonal.mean(np.array(self.roots))
        return np.asarray((1 - chance) * (rates[:2] + rates[2:].sum(axis=0)).T + chance * mean)

    def log_chances(self, rows: Rows) -> Floats:
        return self.pairs(rows, self.observed(rows)).expect(self._theta)[0]

    def details(self) -> dict[str, Any]:
        return {"inflation": self.inflation or None, "bootstrap": self.bootstrap}

    def pairs(self, rows: Rows, counts: Ints) -> Pairs:
        if counts.min(axis=0).sum() > MAX_WAYS:
            rows.fail(f"the lesser counts add up to over the limit of {MAX_WAYS:,}")
        rates = [
            Rate(
                np.c_[np.ones(len(rows)), design.matrix(design.read(rows, side % 2), len(rows))],
                np.array(list(map(self._names.index, names))),
            )
            for side, (design, names) in enumerate(zip(self._designs, self.equations, strict=True))
        ]
        exposure = rows.numbers(self.exposure) if self.exposure else np.ones(len(rows))
        rows.refuse(exposure <= 0, f"{self.exposure}, the exposure, is not above 0")
        return Pairs(counts, rates, np.log(exposure), self._diagonal)

    @property
    def _designs(self) -> list[Design]:
        return [self.design, self.design, *filter(None, [self.covariance])]

    @property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.equations for name in names))

    @property
    def _diagonal(self) -> Diagonal:
        return Diagonal(self.inflation, self.diagonal)

    @property
    def _theta(self) -> Floats:
        return np.array([*map(self.coefficients.__getitem__, self._names), *self.roots])


def fit_poisson(model: Any, formula: Formula, rows: Rows, options: Options) -> Poisson:
    draft = _draft(model, formula, rows, options)
    counts, names = draft.observed(rows), draft._names
    for name in np.array(formula.outcomes)[~counts.any(axis=1)]:
        rows.fail(f"{name} is 0 in every row")
    whole = draft.pairs(rows, np.zeros_like(counts))
    first, weights = distinct(*counts, whole.offset, *(c for z, _ in whole.rates for c in z.T))
    pairs = draft.pairs(rows[first], counts[:, first])
    for rate, design in zip(pairs.rates, draft._designs, strict=True):
        check_rank(rate.z[:, 1:], design.names, rows)
    scale = np.zeros(len(names))
    for z, own in pairs.rates:
        np.maximum.at(scale, own, np.abs(z).max(axis=0))
    for z, own in pairs.rates:
        z /= scale[own]

    def reported(theta: Floats) -> Floats:
        return np.append(theta[: len(names)] / scale, pairs.diagonal.reported(theta[len(names) :]))

    def fitted(start: Floats, weights: Floats, tolerance: float) -> Floats | None:
        return converge(lambda theta: pairs.improve(theta, weights), start, tolerance)

    start = _start(pairs, weights, names, rows)
    if (theta := fitted(start, weights, 1e-7)) is None:
        rows.fail("the fit did not converge: try less --inflation, or a simpler --covariance")
    # From just inside, as EM never leaves a boundary.
    roots = np.abs(theta[len(names) :])
    inside = np.append(theta[: len(names)], roots.clip(0.03))
    vanished = len(pairs.rates) == 3 and np.exp(pairs.log_rates(theta)[2]).min() < 1e-6
    random = np.random.default_rng(options.seed)
    samples = (random.multinomial(len(rows), weights / len(rows)) for _ in range(options.bootstrap))
    again = [fitted(start if vanished else inside, each * 1.0, 1e-3) for each in samples]
    estimates = [reported(each) for each in again if each is not None]
    every = names + pairs.diagonal.names
    errors = np.std(estimates, axis=0, ddof=1).tolist() if estimates[1:] else [None] * len(every)
    notes = []
    if lost := len(again) - len(estimates):
        notes.append(f"{lost} resamples did not converge.")
    if vanished:
        notes.append(
            "The shared count is all but zero in some rows, where the counts have no positive "
            "covariance. Its coefficients and their errors mean no more than that."
        )
    found = {
        "log_likelihood": weights @ pairs.expect(theta)[0],
        "coefficients": dict(zip(every, reported(theta).tolist(), strict=True)),
        "standard_errors": dict(zip(every, errors, strict=True)),
        "roots": theta[len(names) :].tolist(),
        "notes": notes,
    }
    return Poisson.model_validate(dict(draft) | found)


def covariance_formula(options: Options) -> Formula:
    return Formula.parse(f"`(shared)` ~ {options.covariance}")


def _draft(model: Any, formula: Formula, rows: Rows, options: Options) -> Poisson:
    """All of the model but its estimates."""
    if len(formula.outcomes) != 2:
        raise BadInput(f"formula: {model} needs two counts, as in 'injury + damage ~ a + b'")
    design = Design.of(formula.terms, rows, pairs=True)
    shared = {
        each
        for term in options.shared
        for each in ([-1] if term in ("1", CONSTANT) else design.find(term, "--shared"))
    }
    shared |= {
        n for n, c in enumerate(design.columns) if any(Expression(v).paired for v in c.factors)
    }
    names = list(enumerate([CONSTANT, *design.names], -1))
    equations = [
        [f"{','.join(formula.outcomes) if n in shared else count}:{name}" for n, name in names]
        for count in formula.outcomes
    ]
    covariance = None
    if model != "double-poisson":
        covariance = Design.of(covariance_formula(options).terms, rows)
        equations.append([f"(shared):{name}" for name in (CONSTANT, *covariance.names)])
    return Poisson.model_construct(
        model=model,
        formula=formula.text,
        outcomes=formula.outcomes,
        rows=len(rows),
        design=design,
        covariance=covariance,
        equations=equations,
        exposure=options.exposure,
        inflation=options.inflation or ("discrete" if model == "inflated-poisson" else ""),
        diagonal=options.diagonal,
        bootstrap=options.bootstrap,
    )


def _start(pairs: Pairs, weights: Floats, names: list[str], rows: Rows) -> Floats:
    """Two plain regressions, with a little shared and a little inflated."""
    plain = Pairs(pairs.counts, pairs.rates[:2], pairs.offset, Diagonal("", 0))
    constants = [int(rate.coefficients[0]) for rate in pairs.rates]
    means = np.log(pairs.counts @ weights / (np.exp(pairs.offset) @ weights))
    theta = np.zeros(pairs.size)
    theta[constants] = [*means, means.min() - 2][: len(constants)]
    counts = pairs.counts.astype(float)
    peak = climb(lambda at: plain.poissons(at, counts, weights), theta[: plain.size])
    check_peak(peak, names, constants, rows)
    return np.concatenate([peak.at, theta[plain.size :], pairs.diagonal.start()])
