"""How bad a crash would be, from what is known when an alarm is raised."""

from collections.abc import Mapping
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from detector.risk.conditions import RECENT
from detector.windows import Frame
from feeds.arrays import DAY, HOUR, Floats
from feeds.crashes import kabco
from feeds.errors import BadInput
from feeds.settings import Section
from feeds.stamps import wall_clock
lazy from severity.cumulative import level_chances
lazy from severity.rows import category_key

CIRCUMSTANCES = ("speed", "congestion", "night")
DUSK, DAWN = 20, 6  # the hours at which night starts and ends

type Costs = Annotated[dict[str, Annotated[float, Field(ge=0, le=1e12)]], Field(min_length=2)]


def circumstances(frame: Frame, zone: str, *, lag: int = 0) -> Floats:
    """By time, station and circumstance, with the traffic of `lag` minutes before."""
    speed, occupancy = (frame.trailing(m, "mean", RECENT, lag=lag) for m in ("speed", "occupancy"))
    hour = wall_clock(frame.times - 1, zone)[:, None] % DAY // HOUR
    night = np.broadcast_to((hour >= DUSK) | (hour < DAWN), speed.shape)
    return np.stack([speed, np.log1p(occupancy), night], axis=-1)


def level_of(severity: str, costs: Mapping[str, float]) -> str:
    """The level that a log's word stands for: by its own name, or else by KABCO's."""
    named = {category_key(level): level for level in costs}
    return named.get(category_key(severity)) or named.get(category_key(kabco(severity)), "")


class Trial(Section):
    """Whether the circumstances told more than the plain shares, on crashes held out."""

    crashes: int  # with a level and traffic data
    injuries: int
    unknown: dict[str, int]  # the commonest words of the log that are no level
    held_out: int = 0
    gain: float | None = None  # in log-likelihood, for each crash
    error: float | None = None


class Harm(Section):
    """An ordered logit. The first level is no injury."""

    costs: Costs  # of each level that has occurred, from the least severe
    shares: list[Annotated[float, Field(gt=0)]]
    typical: list[float]  # of each circumstance, for one that is unknown
    weights: list[list[float]]  # by cut: itself, and each circumstance's coefficient

    @model_validator(mode="after")
    def _whole(self) -> Self:
        sizes = (len(self.shares), len(self.typical), *map(len, self.weights))
        levels, width = len(self.costs), len(CIRCUMSTANCES)
        if sizes != (levels, width, *[width + 1] * (levels - 1)):
            raise ValueError("its weights do not fit its levels")
        return self

    def costing(self, costs: Mapping[str, float]) -> Self:
        """At other costs, which need no new training."""
        if missing := [level for level in self.costs if not level_of(level, costs)]:
            raise BadInput(f"severity.costs lacks the model's levels {', '.join(missing)}")
        return self.model_copy(update={"costs": {e: costs[level_of(e, costs)] for e in self.costs}})

    def chances(self, x: Floats) -> Floats:
        """By row and level."""
        return level_chances(np.array(self.weights), np.where(x == x, x, self.typical), "logit")

    def of(self, x: Floats, chance: float | None) -> dict[str, float | None]:
        """An alarm's fields, from its circumstances and its chance of a crash."""
        (levels,) = self.chances(x[None])
        cost = float(levels @ list(self.costs.values()))
        return {
            "injury_chance": round(float(1 - levels[0]), 4),
            "crash_cost": float(f"{cost:.4g}"),
            "expected_harm": None if chance is None else float(f"{chance * cost:.4g}"),
        }
