"""Settings of what comes in, and the reader of every settings file. config.toml describes each."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from feeds.errors import BadInput, explain
from feeds.files import read_text

# Each divides a minute, or is whole minutes that divide an hour, so that it fits the grid.
PERIODS = (5, 10, 15, 20, 30, 60, 120, 180, 300, 600, 900, 1800, 3600)


class Section(BaseModel):
    """Plain, checked data in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def known_zone(name: str) -> str:
    try:
        return name and ZoneInfo(name).key
    except KeyError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone name such as America/Chicago") from None


def _known_period(seconds: int) -> int:
    if seconds and seconds not in PERIODS:
        raise ValueError(f"must be 0 or one of {PERIODS} seconds")
    return seconds


type Zone = Annotated[str, AfterValidator(known_zone)]
type Period = Annotated[int, AfterValidator(_known_period)]


type _Span = Annotated[int, Field(ge=1, le=100_000)]  # minutes


class HealthSettings(Section):
    enabled: bool = True
    stuck_occupancy: float = Field(default=95, gt=50, le=100)
    stuck_minutes: _Span = 2
    stuck_alone_minutes: _Span = 60
    stuck_recovery: _Span = 5
    dead_minutes: _Span = 240
    flat_minutes: _Span = 240
    belied_minutes: _Span = 30
    uncounted_share: float = Field(default=0.02, ge=0, le=1)
    unseen_share: float = Field(default=0.5, ge=0, le=1)
    intermittent_minutes: _Span = 10
    recovery: _Span = 30


class FeedSettings(Section):
    timezone: Zone = ""
    date_order: Literal["", "month-first", "day-first"] = ""
    period: Period = 0
    grace: int = Field(default=120, ge=0, le=3600)
    max_ahead: int = Field(default=600, ge=0)
    max_speed: float = Field(default=120, gt=0)
    max_flow: float = Field(default=4500, gt=0)
    field_length: float = Field(default=22, ge=0, le=100)
    health: HealthSettings = HealthSettings()


def read_toml[T: Section](path: Path, shape: type[T]) -> T:
    try:
        text = "\n".join(read_text(path, limit=2**20).splitlines())
        # By way of JSON, whose strict rules take a string for a path, but not true for a number.
        return shape.model_validate_json(json.dumps(tomllib.loads(text), default=str), strict=True)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path}: not valid TOML: {error}") from error
    except ValidationError as error:
        raise BadInput(f"{path}: {explain(error)}") from error
