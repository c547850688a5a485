"""Partial proportional odds: which terms to free, by a Wald test and by eye."""

from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np
lazy from scipy import special

from feeds.arrays import Floats
from severity.cumulative import Cumulative, estimate, fit_cumulative, grid_of
from severity.equations import weighted_gram
from severity.expressions import Expression
from severity.formula import Formula
from severity.options import Options
from severity.regression import Regression, Sample
from severity.rows import Rows

BINS = 8  # of a number, in the plot of empirical logits

type Test = dict[str, float | int | None]


def fit_partial_odds(model: str, formula: Formula, rows: Rows, options: Options) -> Cumulative:
    sample = Sample.of(formula, rows, options, ordered=True)
    tests = parallel_tests(sample)
    chosen = options.free or [
        term for term, test in tests.items() if test["p"] is not None and test["p"] < options.alpha
    ]
    if list(chosen) == ["all"]:
        chosen = sample.design.names
    free = {column for term in chosen for column in sample.design.find(term, "--free")}
    fitted = fit_cumulative(model, sample, free)
    if not free:
        fitted.notes.append("No term fails the Wald test, so this is the ordered logit.")
    if untested := [term for term, test in tests.items() if test["p"] is None]:
        fitted.notes.append(f"Not tested, for separation at some cut: {', '.join(untested)}.")
    return fitted.model_copy(update={"parallel_tests": tests})


def parallel_tests(sample: Sample) -> dict[str, Test]:
    """Brant's: a binary logit at each cut, and whether a term's coefficients differ among them."""
    cuts, design = range(len(sample.outcome.levels) - 1), sample.design
    if len(cuts) < 2:
        return {}
    grid = grid_of(["below", "above"], design.names)
    fits = [estimate(sample.x, (sample.y > j) * 1, sample.weights, grid, "logit") for j in cuts]
    z, peaks = fits[0][0].z, [peak for _, peak in fits]
    below = [special.expit(z @ peak.at) for peak in peaks]
    covariance = np.empty((len(cuts), z.shape[1]) * 2)
    for j, k in combinations_with_replacement(cuts, 2):
        shared = weighted_gram(z, sample.weights * below[j] * (1 - below[k]))
        block = peaks[j].covariance @ shared @ peaks[k].covariance
        covariance[j, :, k], covariance[k, :, j] = block, block.T
    slopes = np.array([peak.at for peak in peaks])
    restless = np.any([peak.restless for peak in peaks], axis=0)
    tests: dict[str, Test] = {}
    for term in dict.fromkeys(column.term for column in design.columns):
        own = [n for n, column in enumerate(design.columns, 1) if column.term == term]
        contrast = np.kron(np.diff(np.eye(len(cuts)), axis=0), np.eye(len(own)))
        gaps = contrast @ slopes[:, own].ravel()
        spread = covariance[:, own][..., own].reshape(contrast.shape[1], -1)
        tests[term] = {"chi_square": None, "df": len(gaps), "p": None}
        if not restless[own].any():
            wald = float(gaps @ np.linalg.pinv(contrast @ spread @ contrast.T) @ gaps)
            tests[term] |= {"chi_square": wald, "p": float(special.chdtrc(len(gaps), max(wald, 0)))}
    return tests


def empirical_logits(fitted: Regression, rows: Rows) -> dict[str, dict[str, Any]]:
    """For each variable, the log odds of being above each cut, in each of its groups."""
    design = fitted.design
    y, levels, found = fitted.observed(rows), len(fitted.levels), {}
    for text, values in design.read(rows).items():
        inner = np.unique(values)[:-1]
        if not design.variables[text] and len(inner) >= BINS:
            inner = np.unique(np.quantile(values, np.arange(1, BINS) / BINS, method="lower"))
        group = np.unique(np.searchsorted(inner, values), return_inverse=True)[1]
        counts = np.bincount(group * levels + y, minlength=(group.max() + 1) * levels)
        below = counts.reshape(-1, levels).cumsum(axis=1)
        # Half a crash keeps an empty cell finite.
        logits: Floats = np.log((below[:, -1:] - below[:, :-1] + 0.5) / (below[:, :-1] + 0.5))
        found[Expression(text).name] = {
            "at": design.variables[text] or (np.bincount(group, values) / below[:, -1]).tolist(),
            "logits": dict(
                zip(map("|".join, pairwise(fitted.levels)), logits.T.tolist(), strict=True)
            ),
        }
    return found
