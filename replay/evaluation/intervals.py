"""95% intervals, by drawing whole days or strata again: one wet day brings many crashes at once."""

from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from feeds.arrays import Ints

DRAWS = 2000
FEWEST_GROUPS = 3

type Numbers = NDArray[Any]


class Estimate(TypedDict):
    value: float | None
    interval: list[float] | None


def estimate(top: Numbers, bottom: Numbers | None, groups: Ints) -> Estimate:
    """The sum of `top` over that of `bottom`, or its mean."""
    index = np.unique(groups, return_inverse=True)[1]
    tops, bottoms = np.bincount(index, top), np.bincount(index, bottom)
    tops, bottoms = tops[bottoms > 0], bottoms[bottoms > 0]
    count = len(tops)
    value = float(tops.sum() / bottoms.sum()) if count else None
    if count < FEWEST_GROUPS:
        return Estimate(value=value, interval=None)
    drawn = np.random.default_rng(0).integers(count, size=(DRAWS, count), dtype=np.int32)
    # Plain percentiles are too narrow with few groups, as z is narrower than t.
    tail = special.ndtr(special.stdtrit(count - 1, 0.025) * np.sqrt(count / (count - 1)))
    ratios = tops[drawn].sum(axis=1) / bottoms[drawn].sum(axis=1)
    return Estimate(value=value, interval=np.quantile(ratios, [tail, 1 - tail]).tolist())


def share(hits: Numbers, trials: Numbers | None, groups: Ints) -> Estimate:
    """Never narrower than Wilson's interval: no redrawing of 0 in 30 finds anything but 0."""
    found = estimate(hits, trials, groups)
    if found["value"] is not None:
        total = len(hits) if trials is None else int(trials.sum())
        wilson = stats.binomtest(int(hits.sum()), total).proportion_ci(method="wilson")
        low, high = found["interval"] or wilson
        found["interval"] = [float(min(low, wilson.low)), float(max(high, wilson.high))]
    return found
