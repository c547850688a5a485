"""Why an alarm was raised, in an operator's words. Each names what weighed most in its score."""

import numpy as np

from detector.classifiers.base import Classifier
from detector.model import Predictor
from detector.risk.assessor import Assessment
from detector.risk.conditions import CONDITIONS, NEAR, REACH, RECENT, WIDE
from detector.risk.day_one import QUEUED
from detector.risk.hazard import Weights
from feeds.arrays import Bools, Floats
from feeds.stations import Corridor

# A second cause is named if it weighs this share of the first.
SECOND_CAUSE = 0.5

_UNITS = frozendict(volume=" vehicles a minute", occupancy="%", speed=" mph")


class Scene:
    """The traffic around one station at one moment."""

    def __init__(self, corridor: Corridor, traffic: Assessment, row: int, station: int) -> None:
        self._station = station
        self._miles = corridor.miles_past(float(corridor.mileposts[station]))
        self._near = np.abs(self._miles) <= REACH * NEAR
        self._readings = traffic.readings[row]
        self._speed = self._readings.speed
        self._free_speed = traffic.free_speed[row]
        self._pace = self._speed / self._free_speed
        self._excess = dict(zip(CONDITIONS, traffic.excess[:, row, station].tolist(), strict=True))

    def why(self, weights: Weights) -> str:
        """The conditions that add most to the multiple of normal."""
        added = {name: weight * self._excess[name] for name, weight in weights.items()}
        causes = sorted((name for name in added if added[name] > 0), key=lambda n: -added[n])
        named = [name for name in causes[:2] if added[name] >= SECOND_CAUSE * added[causes[0]]]
        if "change" in causes:
            # Only a sudden change lets `incident` alarm, so that is said first.
            named = list(dict.fromkeys(["change", *named]))[:2]
        return "; ".join(getattr(self, name)() for name in named)

    def queue_tail(self) -> str:
        queue = np.flatnonzero(self._near & (self._miles > 0) & (self._speed <= QUEUED))[0]
        return self._closing(self._station, int(queue))

    def closing(self) -> str:
        return self._closing(self._station, _top(-self._pace, self._near & (self._miles > 0)))

    def tail(self) -> str:
        return self._closing(_top(self._pace, self._near & (self._miles < 0)), self._station)

    def slow(self) -> str:
        worst = self._weightiest(1 - self._pace, NEAR)
        speed, free = self._speed[worst], self._free_speed[worst]
        return f"speed is {speed:.0f} mph {self._at(worst)}, where free flow is {free:.0f}"

    def uneven(self) -> str:
        lead = self._pace - np.nanmean(self._pace[np.abs(self._miles) <= REACH * WIDE])
        fast, slow = (self._weightiest(sign * lead, WIDE) for sign in (1, -1))
        one, other = (f"{self._speed[s]:.0f} mph {self._at(s)}" for s in sorted((fast, slow)))
        return f"speed goes from {one} to {other}"

    def swing(self) -> str:
        deviation = self._readings.speed_deviation
        worst = self._weightiest(deviation, WIDE)
        swing = f"{deviation[worst]:.0f} mph either way"
        return f"speed {self._at(worst)} has swung by {swing} in {RECENT} minutes"

    def change(self) -> str:
        earlier = self._readings.earlier_speed
        worst = self._weightiest(np.abs(earlier - self._speed), WIDE)
        was, now = earlier[worst], self._speed[worst]
        verb = "fallen" if now < was else "risen"
        return f"speed {self._at(worst)} has {verb} from {was:.0f} to {now:.0f} mph"

    def dense(self) -> str:
        worst = self._weightiest(self._readings.occupancy, WIDE)
        occupancy = f"{self._readings.occupancy[worst]:.0f}% occupancy {self._at(worst)}"
        return f"traffic is denser than usual, with {occupancy}"

    def _weightiest(self, values: Floats, scale: float) -> int:
        """The station that adds most to a condition, which weighs them by distance."""
        miles = np.abs(self._miles)
        return _top(values * np.exp(-miles / scale), miles <= REACH * scale)

    def _closing(self, fast: int, slow: int) -> str:
        obstacle = "a queue" if self._speed[slow] <= QUEUED else "slower traffic"
        return (
            f"traffic at {self._speed[fast]:.0f} mph is closing on {obstacle} at "
            f"{self._speed[slow]:.0f} mph {distance(self._miles[slow] - self._miles[fast])} ahead"
        )

    def _at(self, station: int) -> str:
        miles = self._miles[station]
        return f"{distance(abs(miles))} {'ahead' if miles > 0 else 'back'}" if miles else "here"


def distance(miles: float) -> str:
    """
    >>> [distance(miles) for miles in (0.02, 0.52, 1, 1.26)]
    ['0.1 miles', 'half a mile', 'a mile', '1.3 miles']
    """
    miles = max(round(float(miles), 1), 0.1)
    return {0.5: "half a mile", 1.0: "a mile"}.get(miles, f"{miles:g} miles")


def leading_feature(predictor: Predictor, classifier: Classifier, sample: Floats) -> str:
    """The feature whose absence would lower a classifier's score most. `sample` is by lane."""
    lane = _top(classifier.score(sample.T), ~np.isnan(sample).all(axis=0))
    x = sample[:, lane]
    without = np.where(np.eye(len(x), dtype=bool), np.nan, x)
    column = _top(-classifier.score(without), x == x)
    feature, minutes = predictor.features[column], predictor.window.interval
    value = x[column] * predictor.scale[column] + predictor.centre[column]
    mean = feature.statistic == "mean"
    subject = "the change in " * feature.change + ("mean " if mean else "the variance of ")
    place = f" in lane {lane + 1}" * (predictor.level == "lane")
    when = f"{minutes} minutes that ended {feature.slice * minutes} minutes ago"
    return (
        f"{subject}{feature.measure}{place} over the "
        f"{when if feature.slice else f'last {minutes} minutes'} is "
        f"{'high' if x[column] > 0 else 'low'}, at {value:.1f}{_UNITS[feature.measure] * mean}"
    )


def _top(values: Floats, among: Bools) -> int:
    return int(np.argmax(np.where(among & (values == values), values, -np.inf)))
