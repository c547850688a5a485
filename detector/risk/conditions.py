"""The few traffic conditions that raise the risk of a crash, read along a corridor.

Speeds count as shares of each station's free speed, so a detector that always reads low is not a
queue. Neighbours are weighed by distance, so a dead one only passes its weight to the others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy import sparse

from detector.windows import Frame
from feeds.arrays import MINUTE, Bools, Floats, ratio, steps_in
from feeds.stations import Corridor

# Each condition's typical value and spread, which make it 0 in typical traffic and put all of
# them on one scale. More is riskier, always.
_SCALES = frozendict(
    slow=(1.0, 0.8),  # speed here is below the free speed
    uneven=(-2.8, 0.6),  # speeds differ along the stretch
    tail=(0.2, 0.45),  # traffic behind is faster
    closing=(0.2, 0.45),  # traffic ahead is slower
    swing=(-3.5, 0.45),  # speeds swing from minute to minute
    change=(0.7, 0.5),  # speeds are not what they were
    dense=(1.9, 0.65),  # occupancy is high
)
CONDITIONS = tuple(_SCALES)

NOW, RECENT, EARLIER = 3, 10, 5  # minutes: two windows, and how far back the second is repeated
NEAR, WIDE = 0.5, 1.5  # miles in which a neighbour's weight falls by e
REACH = 3  # times those miles, past which it has none
STAND_IN = 1.0  # miles within which a live detector watches for a dead one


def minutes_read(step: int) -> int:
    """How far back the conditions look."""
    return (steps_in(RECENT, step) + steps_in(EARLIER, step)) * step // MINUTE


@dataclass(frozen=True, eq=False)
class Readings:
    """What the conditions are made of, by time and station."""

    speed: Floats
    earlier_speed: Floats
    speed_deviation: Floats
    occupancy: Floats

    @classmethod
    def of(cls, frame: Frame) -> Self:
        return cls(
            frame.trailing("speed", "mean", NOW),
            frame.trailing("speed", "mean", RECENT, lag=EARLIER),
            np.sqrt(frame.trailing("speed", "var", RECENT)),
            frame.trailing("occupancy", "mean", RECENT),
        )

    def __getitem__(self, rows: slice | int) -> Self:
        return type(self)(*(each[rows] for each in vars(self).values()))


class Neighbours:
    """Means along one corridor, of arrays by time and station."""

    def __init__(self, corridor: Corridor) -> None:
        here, there, miles = corridor.pairs(REACH * WIDE)

        def weights(scale: float, kept: Bools | bool = True) -> sparse.csr_array:
            kept = kept & (np.abs(miles) <= REACH * scale)
            values = np.exp(-np.abs(miles[kept]) / scale)
            return sparse.csr_array((values, (here[kept], there[kept])), (len(corridor),) * 2)

        self._near, self._wide = weights(NEAR), weights(WIDE)
        self._behind, self._ahead = weights(NEAR, miles < 0), weights(NEAR, miles > 0)
        self._stand_ins = weights(NEAR, np.abs(miles) <= STAND_IN)

    def watched(self, readings: Readings) -> Bools:
        live = ~(np.isnan(readings.speed) & np.isnan(readings.occupancy))
        return np.asarray(self._stand_ins @ live.T > 0).T

    def conditions(self, readings: Readings, free_speed: Floats) -> Floats:
        """An array of condition by time by station, with NaN for what cannot be known."""
        pace = readings.speed / free_speed
        shift = np.abs(readings.earlier_speed / free_speed - pace)
        variance = _mean(self._wide, pace**2) - _mean(self._wide, pace) ** 2
        raw = {
            "slow": _mean(self._near, _soft(1 - pace, 0.05)),
            "uneven": np.log(variance + 0.03**2) / 2,
            "tail": _soft(np.maximum(_mean(self._behind, pace) - pace, 0), 0.05),
            "closing": _soft(np.maximum(pace - _mean(self._ahead, pace), 0), 0.05),
            "swing": _mean(self._wide, np.log(readings.speed_deviation / free_speed + 0.01)),
            "change": _mean(self._wide, _soft(shift, 0.03)),
            "dense": _mean(self._wide, np.log1p(readings.occupancy)),
        }
        scaled = [(raw[name] - typical) / spread for name, (typical, spread) in _SCALES.items()]
        return np.stack(scaled, dtype=np.float32)


def _mean(weights: sparse.csr_array, values: Floats) -> Floats:
    # A sparse product adds in a fixed order, so the size of a block changes no bit.
    known = values.T == values.T
    return ratio(weights @ np.where(known, values.T, 0), weights @ known).T


def _soft(values: Floats, knee: float) -> Floats:
    """Linear up to the knee and logarithmic past it: rain and a standstill both register."""
    return np.arcsinh(values / knee)
