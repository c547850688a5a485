"""Thresholds, set on the training data from the operator's budget."""

from collections.abc import Callable
from itertools import chain

import numpy as np

from detector.model import Thresholds
from detector.settings import AlarmRules
from feeds.arrays import Floats
from replay.streams import Stream, alarms

# An alarm clears below the score that this many times as many samples reach.
HYSTERESIS = 2
# Past this share of all samples, alarms grow few only because they never clear.
MOST_FLAGGED = 0.05


def balanced(crashes: Floats, others: Floats) -> float:
    """Where the share of crashes missed equals the share of the sorted `others` flagged."""
    levels = np.unique(np.concatenate([crashes, others[:: max(1, len(others) // 10_000)]]))
    missed = np.searchsorted(np.sort(crashes), levels) / len(crashes)
    flagged = 1 - np.searchsorted(others, levels) / len(others)
    return float(levels[np.argmin(np.abs(missed - flagged))])


def by_share(others: Floats, share: float, balanced: float) -> Thresholds:
    """Thresholds at which no more than `share` of the sorted `others` are flagged."""

    def level(share: float) -> float:
        unflagged = others[max(len(others) - 1 - int(share * len(others)), 0)]
        return float(np.nextafter(np.float32(unflagged), np.float32(np.inf)))

    return Thresholds(alarm=level(share), clear=level(HYSTERESIS * share), balanced=balanced)


def by_budget(
    streams: list[Stream], others: Floats, balanced: float, rules: AlarmRules
) -> Thresholds:
    """The lowest thresholds whose alarms, after persistence and merging, keep to the budget."""
    allowed = rules.budget * sum(each.mile_days for each in streams)

    def affordable(share: float) -> bool:
        thresholds = by_share(others, share, balanced)
        changes = chain.from_iterable(alarms(streams, thresholds, rules))
        return sum(change.kind == "raised" for change in changes) <= allowed

    return by_share(others, _largest(affordable), balanced)


def _largest(affordable: Callable[[float], bool]) -> float:
    """Search up from rare flags, as the count of alarms rises with the share only at first."""
    low, high = 0.0, MOST_FLAGGED / 2**8
    while affordable(high):
        if high >= MOST_FLAGGED:
            return high
        low, high = high, 2 * high
    for _ in range(5):
        middle = (low + high) / 2
        low, high = (middle, high) if affordable(middle) else (low, middle)
    return low
