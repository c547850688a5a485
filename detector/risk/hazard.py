"""A hazard: the base rate times a traffic multiplier that is log-linear in the conditions."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator
lazy from scipy import optimize

from detector.risk.base_rate import BaseRate
from detector.risk.conditions import CONDITIONS
from feeds.arrays import MINUTE, Floats, Ints
from feeds.settings import Section

HORIZON = 15 * MINUTE  # the span of report times whose chance a score gives

# The weights believed before any crash is seen. A model uses only the conditions listed for it.
PRIORS = frozendict(
    risk=frozendict(slow=0.15, uneven=0.2, tail=0.15, closing=0.1, swing=0.05, dense=0.15),
    incident=frozendict(slow=0.2, uneven=0.2, tail=0.15, swing=0.15, change=0.15, dense=0.1),
)
PRIOR_CRASHES = 50  # about what that belief is worth

type Weights = dict[str, Annotated[float, Field(ge=0, le=3)]]


class Hazard(Section):
    weights: Weights
    rate: float = Field(gt=0)  # crashes in the horizon, where every factor is 1
    base: BaseRate | None  # None for a relative risk, which is all that cases can give

    @model_validator(mode="after")
    def _known(self) -> Self:
        if not self.weights or not set(self.weights) <= set(CONDITIONS):
            raise ValueError(f"its weights must be for some of {', '.join(CONDITIONS)}")
        return self

    def score(self, base: Floats | float, multiplier: Floats) -> Floats:
        """The chance of a report within the horizon, or the relative risk."""
        expected = self.rate * base * multiplier
        return self.chance(expected) if self.base else expected.astype(np.float32)

    @staticmethod
    def chance(expected: Floats) -> Floats:
        """Of at least one crash, where this many are expected."""
        return np.asarray(-np.expm1(-expected), np.float32)


def multiplier(weights: Weights, conditions: Floats) -> Floats:
    """From an array with conditions on its first axis."""
    total = np.zeros(conditions.shape[1:])
    for name, weight in weights.items():
        total += weight * conditions[CONDITIONS.index(name)]
    return np.exp(total)


def fit_weights(name: str, x: Floats, crashes: Floats, exposure: Floats, strata: Ints) -> Weights:
    """The weights that best pick out the crashes from the exposure of their own strata.

    `x` is condition by row. With matched controls this is conditional logistic regression, and
    with one stratum, Poisson regression. No weight may be negative.
    """
    names, prior = list(PRIORS[name]), np.array(list(PRIORS[name].values()))
    x = x[[CONDITIONS.index(each) for each in names]].astype(float)
    strata = np.unique(strata, return_inverse=True)[1]
    seen = np.bincount(strata, crashes)

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_risk, doubt = weights @ x, weights - prior
        risk = exposure * np.exp(log_risk)
        total = np.bincount(strata, risk)
        value = seen @ np.log(total) - crashes @ log_risk + PRIOR_CRASHES * doubt @ doubt / 2
        return value, x @ (risk * (seen / total)[strata] - crashes) + PRIOR_CRASHES * doubt

    found = optimize.minimize(loss, prior, jac=True, bounds=[(0, 3)] * len(names))
    return dict(zip(names, found.x.round(4).tolist(), strict=True))
