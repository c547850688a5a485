"""What is counted for a model, and the three error rates that follow from it."""

from dataclasses import astuple, dataclass
from typing import Literal, Self

type Threshold = Literal["alarm", "balanced"]

THRESHOLDS: tuple[Threshold, ...] = ("alarm", "balanced")


@dataclass(slots=True)
class Counts:
    crashes: int = 0  # with a score at the guard time
    crashes_flagged_alarm: int = 0
    crashes_flagged_balanced: int = 0
    crashes_unscored: int = 0
    crashes_caught: int = 0
    noncrash: int = 0
    noncrash_flagged_alarm: int = 0
    noncrash_flagged_balanced: int = 0
    false_alarms: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def flagged(self, threshold: Threshold) -> tuple[int, int]:
        """Crashes flagged, and non-crash samples flagged."""
        if threshold == "alarm":
            return self.crashes_flagged_alarm, self.noncrash_flagged_alarm
        return self.crashes_flagged_balanced, self.noncrash_flagged_balanced

    def errors(self, threshold: Threshold) -> dict[str, tuple[int, int]]:
        """Those misclassified and those counted, for each of the three rates."""
        hits, false = self.flagged(threshold)
        missed = self.crashes - hits
        return {
            "crash": (missed, self.crashes),
            "noncrash": (false, self.noncrash),
            "overall": (missed + false, self.crashes + self.noncrash),
        }

    def rates(self, threshold: Threshold) -> dict[str, float]:
        """A rate with nothing counted is absent.

        >>> Counts(noncrash=8, noncrash_flagged_alarm=2).rates("alarm")
        {'noncrash': 0.25, 'overall': 0.25}
        """
        return {
            name: wrong / all_ for name, (wrong, all_) in self.errors(threshold).items() if all_
        }
