"""The law of two counts, after Karlis and Ntzoufras, and its fit by EM.

Each count is a Poisson of its own plus one that they share. With some chance the pair is instead
drawn from the diagonal, where both are equal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy import special

from feeds.arrays import Floats, Ints, ranges
from severity.equations import weighted_gram
from severity.newton import Slope, solve
from severity.options import Inflation

MAX_CYCLES = 2_000


class Rate(NamedTuple):
    """One Poisson's columns, and which coefficient each has."""

    z: Floats
    coefficients: Ints


@dataclass(frozen=True)
class Diagonal:
    """Its parameters are square roots, so that any step leaves them in range.

    Discrete: the odds of each count, against no inflation. Otherwise: the odds, and the mean.
    """

    kind: Inflation
    highest: int

    @property
    def names(self) -> list[str]:
        rest = [f"theta{count}" for count in range(1, self.highest + 1)]
        return ["p", *(rest if self.kind == "discrete" else ["theta"])] if self.kind else []

    def start(self) -> Floats:
        size = len(self.names)
        return np.array([0.3, 1]) if "theta" in self.names else np.full(size, 0.3 / (size or 1))

    def odds(self, roots: Floats, counts: Ints) -> tuple[float, Floats]:
        """Of inflation at all, and at each of these counts."""
        own = roots**2
        if "theta" not in self.names:
            return float(own.sum()), np.append(own, 0)[np.minimum(counts, len(own))]
        odds, mean = own
        tail = special.gammaln(counts + 1) + mean
        tail = tail if self.kind == "poisson" else (counts + 1) * np.log1p(mean)
        return float(odds), odds * np.exp(special.xlogy(counts, mean) - tail)

    def best(self, counts: Ints, inflated: Floats, rest: float) -> Floats:
        """The M step, from the weight of each row that is inflated and of all that is not."""
        if "theta" not in self.names:
            return np.sqrt(np.bincount(counts, inflated, len(self.names))[: len(self.names)] / rest)
        total = inflated.sum() + 1e-300
        return np.asarray(np.sqrt([total / rest, inflated @ counts / total]))

    def reported(self, roots: Floats) -> Floats:
        own = roots**2
        if "theta" in self.names:
            theta = own[1] if self.kind == "poisson" else 1 / (1 + own[1])
            return np.array([own[0] / (1 + own[0]), theta])
        total = own.sum() + 1e-300
        return np.append(total / (1 + total), own[1:] / total)[: len(own)]

    def mean(self, roots: Floats) -> tuple[float, float]:
        """The chance of inflation, and the mean count if so."""
        if not self.kind:
            return 0, 0
        chance, *thetas = self.reported(roots)
        mean = roots[1] ** 2 if "theta" in self.names else np.arange(1, len(roots)) @ thetas
        return float(chance), float(mean)


class Pairs:
    """Rows of two counts. The parameters are the rates' coefficients, and then the diagonal's."""

    def __init__(self, counts: Ints, rates: list[Rate], offset: Floats, diagonal: Diagonal) -> None:
        self.counts, self.rates, self.offset, self.diagonal = counts, rates, offset, diagonal
        self.size = 1 + max(int(rate.coefficients.max()) for rate in rates)
        # Every way in which each row could be made: how many of its crashes are shared.
        ways = counts.min(axis=0) + 1 if len(rates) == 3 else np.ones(len(offset), int)
        self._row, self._shared = ranges(np.zeros_like(ways), ways)
        self._starts = ways.cumsum() - ways
        parts = np.vstack([counts[:, self._row] - self._shared, self._shared])
        self._orderings = -special.gammaln(parts + 1).sum(axis=0)
        self._equal = np.flatnonzero(counts[0] == counts[1])

    def log_rates(self, theta: Floats) -> Floats:
        return np.array([z @ theta[own] for z, own in self.rates]) + self.offset

    def expect(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """The E step. By row: its log chance, its shared count, and the chance it is inflated."""
        t, equal = self.log_rates(theta), self._equal
        terms = self._orderings + self._shared * (t[-1] - t[0] - t[1])[self._row]
        top = np.maximum.reduceat(terms, self._starts)
        terms = np.exp(terms - top[self._row])
        total = np.add.reduceat(terms, self._starts)
        shared = np.add.reduceat(terms * self._shared, self._starts) / total
        log_chance = (self.counts * t[:2]).sum(axis=0) - np.exp(t).sum(axis=0) + top + np.log(total)
        odds, each = self.diagonal.odds(theta[self.size :], self.counts[0, equal])
        inflated, plain = np.zeros(len(total)), log_chance[equal]
        with np.errstate(divide="ignore"):
            log_chance[equal] = np.logaddexp(plain, np.log(each))
        inflated[equal] = -np.expm1(plain - log_chance[equal])
        return log_chance - np.log1p(odds), shared, inflated

    def poissons(self, theta: Floats, counts: Floats, weights: Floats) -> Slope:
        """The likelihood, but for a constant, if each Poisson's count were known."""
        t = self.log_rates(theta)
        means, gradient, information = np.exp(t), np.zeros(self.size), np.zeros((self.size,) * 2)
        for (z, own), count, mean in zip(self.rates, counts, means, strict=False):
            gradient[own] += (weights * (count - mean)) @ z
            information[np.ix_(own, own)] += weighted_gram(z, weights * mean)
        return float((counts[: len(t)] * t - means).sum(axis=0) @ weights), gradient, information

    def improve(self, theta: Floats, weights: Floats) -> tuple[float, Floats]:
        """The log-likelihood here, and where one E step and one M step lead."""
        log_chance, shared, inflated = self.expect(theta)
        plain = weights * (1 - inflated)
        _, gradient, information = self.poissons(
            theta, np.vstack([self.counts - shared, shared]), plain
        )
        value = float(weights @ log_chance)
        if not np.isfinite([value, information.sum()]).all():
            return -np.inf, theta
        step = solve(information, gradient)
        # One Newton step does for the M step, as long as it is short.
        step /= max(1, *(np.abs(z @ step[own]).max() for z, own in self.rates))
        roots = self.diagonal.best(self.counts[0], weights * inflated, float(plain.sum()))
        return value, np.append(theta[: self.size] + step, roots)


def converge(
    improve: Callable[[Floats], tuple[float, Floats]], theta: Floats, tolerance: float
) -> Floats | None:
    """EM, which creeps, hurried by Varadhan and Roland's squared extrapolation."""
    last, longest = -np.inf, 4.0
    with np.errstate(all="ignore"):
        for _ in range(MAX_CYCLES):
            value, once = improve(theta)
            if value - last < tolerance:
                return once
            better, twice = improve(once)
            step, bend = once - theta, twice - 2 * once + theta
            reach = np.clip(np.sqrt(step @ step / (bend @ bend + 1e-300)), 1, longest)
            far, onward = improve(theta + 2 * reach * step + reach**2 * bend)
            longest = max(
                4, longest * (4 if reach == longest else 1) if far >= better else reach / 4
            )
            theta, last = onward if far >= better else twice, value
    return None
