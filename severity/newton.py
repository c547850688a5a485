"""The top of a log-likelihood, by Newton's method, and why there is sometimes none."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from feeds.arrays import Bools, Floats

MAX_STEPS = 200
FLAT = 1e-6  # the rise still expected, below which the climb is over
STRIDE = 0.01  # a step longer than this, on flat ground, leads to infinity

type Slope = tuple[float, Floats, Floats]  # the value, its gradient, and minus its Hessian
type Likelihood = Callable[[Floats], Slope]


class Peak(NamedTuple):
    at: Floats
    value: float
    information: Floats
    converged: bool
    restless: Bools  # the parameters that were still on the move at the end

    @property
    def covariance(self) -> Floats:
        return solve(self.information, np.eye(len(self.at)))


def climb(likelihood: Likelihood, start: Floats) -> Peak:
    """Parameters should be on a scale where 1 is a large effect."""
    with np.errstate(all="ignore"):
        at, (value, gradient, information), flat = start, likelihood(start), 0
        for _ in range(MAX_STEPS):
            step = solve(information, gradient)
            flat = flat + 1 if gradient @ step < FLAT else 0
            if flat == 2 or np.abs(step).max() < 1e-9:
                runaway = (np.abs(step) > STRIDE) & (step * at > 0) & (np.abs(at) > 2)
                return Peak(at, value, information, True, runaway & _chief(step))
            for share in 0.5 ** np.arange(40):
                trial = likelihood(at + share * step)
                # Rounding alone can lower a sum of this size.
                if trial[0] >= value - 1e-12 * abs(value) and np.isfinite(trial[2]).all():
                    break
            else:
                break
            at, (value, gradient, information) = at + share * step, trial
    return Peak(at, value, information, False, _chief(step))


def solve(information: Floats, gradient: Floats) -> Floats:
    """As if every curvature were downward, so that a step from a saddle still climbs."""
    scale = 1 / np.sqrt(np.abs(information.diagonal()) + 1e-300)
    values, vectors = np.linalg.eigh(scale[:, None] * information * scale)
    vectors = scale[:, None] * vectors
    return np.asarray(vectors / np.maximum(np.abs(values), 1e-14) @ (vectors.T @ gradient))


def _chief(step: Floats) -> Bools:
    return np.asarray(np.abs(step) >= 0.1 * np.abs(step).max())
