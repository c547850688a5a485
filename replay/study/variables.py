"""The six variables before any classifier: how they go together, and how they are distributed."""

import warnings
from typing import Any

import numpy as np
from scipy import stats

from feeds.arrays import Floats

FAMILIES = frozendict({"Weibull": stats.weibull_min, "log-logistic": stats.fisk})
FEWEST_VALUES = 5  # that differ, for a fit

type Variables = dict[str, Floats]  # rows alternate: a crash, then its control


def correlations(variables: Variables) -> dict[str, dict[str, float | None]]:
    with np.errstate(invalid="ignore", divide="ignore"):
        matrix = np.atleast_2d(np.corrcoef(list(variables.values())))
    return {
        name: {other: r if r == r else None for other, r in zip(variables, row, strict=True)}
        for name, row in zip(variables, matrix.tolist(), strict=True)
    }


def distributions(variables: Variables) -> dict[str, dict[str, Any]]:
    """Each class's fits, and the Kolmogorov-Smirnov test that the two classes are alike."""
    found = {}
    for name, values in variables.items():
        test = stats.ks_2samp(values[::2], values[1::2], method="asymp")
        found[name] = {
            "crash": _fits(values[::2]),
            "control": _fits(values[1::2]),
            "quantiles": np.quantile(
                values.reshape(-1, 2), np.linspace(0, 1, 21), axis=0
            ).T.tolist(),
            "distance": float(test.statistic),
            "p_value": float(test.pvalue),
        }
    return found


def _fits(values: Floats) -> dict[str, dict[str, float]]:
    """By maximum likelihood, on the values above zero."""
    values, fits = values[values > 0], {}
    for name, family in FAMILIES.items() if len(np.unique(values)) >= FEWEST_VALUES else ():
        # The search passes through parameters that overflow.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            shape, _, scale = family.fit(values, 2, floc=0, scale=np.median(values))
            distance = stats.kstest(values, family(shape, scale=scale).cdf).statistic
        fits[name] = {"shape": float(shape), "scale": float(scale), "distance": float(distance)}
    return fits
