"""What may be asked of a fit, beyond its formula. docs/severity.md says what each means."""

import csv
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from feeds.settings import Section


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str) else getattr(given, "tolist", lambda: given)()


def _split(given: Any) -> Any:
    """As a line of CSV, so that a level with a comma can be quoted."""
    if isinstance(given, str):
        return [each.strip() for each in next(csv.reader([given], skipinitialspace=True))]
    return given


type Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
type Score = Literal["bde", "mdl", "aic"]
type Inflation = Literal["", "discrete", "poisson", "geometric"]


class Options(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    levels: Annotated[Names, BeforeValidator(_split)] = ()
    free: Names = ()
    alpha: float = Field(default=0.05, gt=0, lt=1)
    shared: Names = ()
    omit: Names = ()
    random: Names = ()
    draws: int = Field(default=200, ge=10, le=10_000)
    score: Score = "mdl"
    restarts: int = Field(default=20, ge=0, le=10_000)
    covariance: str = "1"
    exposure: str = ""
    inflation: Inflation = ""
    diagonal: int = Field(default=3, ge=0, le=50)
    bootstrap: int = Field(default=200, ge=0, le=100_000)
    effects: bool = True  # marginal ones. No user sets this: a comparison turns it off
    seed: int = Field(default=0, ge=0, lt=2**32)
