"""The papers' measures of a prediction, and their tests of one model against another."""

import math
from typing import Any

import numpy as np
lazy from scipy import special
lazy from sklearn import metrics

from feeds.arrays import Bools, Floats, Ints

CURVE_POINTS = 101

type Figures = dict[str, Any]


def success(chances: Floats, observed: Ints) -> Figures:
    """The table is by actual level, and then by the level given the highest chance."""
    size = chances.shape[1]
    cells = np.bincount(observed * size + chances.argmax(axis=1), minlength=size**2)
    table = cells.reshape(size, size)
    return {"success_table": table.tolist(), "accuracy": float(table.trace() / len(observed))}


def aggregate_mape(expected: Floats, actual: Floats | Ints) -> float | None:
    """How far the total of each level is off, on average. One that never occurs is left out.

    >>> aggregate_mape(np.array([55.0, 35.0, 10.0]), np.array([50, 50, 0]))
    0.2
    """
    seen = actual > 0
    return float((np.abs(expected - actual)[seen] / actual[seen]).mean()) if seen.any() else None


def detection(called: Bools, severe: Bools) -> Figures:
    """Sensitivity is of the severe crashes, and specificity of the rest."""
    found, spared = float(called[severe].mean()), float(1 - called[~severe].mean())
    harmonic = 2 * found * spared / (found + spared) if found + spared else 0.0
    return {"sensitivity": found, "specificity": spared, "hmss": harmonic}


def roc(scores: Floats, severe: Bools) -> Figures:
    false, true, _ = metrics.roc_curve(severe, scores)
    curve = np.interp(np.linspace(0, 1, CURVE_POINTS), false, true)
    return {"roc_area": float(metrics.auc(false, true)), "roc_curve": curve.round(4).tolist()}


def two_proportions(one: float, other: float, rows: int) -> Figures:
    """Whether two accuracies on as many rows differ.

    >>> round(two_proportions(802 / 1233, 709 / 1233, 1233)["z"], 2)
    3.84
    """
    pooled = (one + other) / 2
    z = (one - other) / math.sqrt(2 * pooled * (1 - pooled) / rows) if one != other else 0.0
    return {"z": z, "p": math.erfc(abs(z) / math.sqrt(2))}


def likelihood_ratio(gain: float, degrees: int) -> Figures:
    """
    >>> round(likelihood_ratio(4007.084 - 4004.478, 2)["p"], 3)
    0.074
    """
    statistic = max(2 * gain, 0)
    return {"chi_square": statistic, "df": degrees, "p": float(special.chdtrc(degrees, statistic))}


def mean_gain(gains: Floats) -> Figures:
    """Of one model's log chance over another's, row by row, with its standard error."""
    error = float(gains.std(ddof=1) / math.sqrt(len(gains))) if len(gains) > 1 else None
    return {"value": float(gains.mean()), "error": error}
