"""A trained model: plain data, saved as JSON with a format version."""

import logging
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from detector.classifiers import CLASSIFIERS, AnyClassifier
from detector.classifiers.base import Inputs
from detector.full_grid import Family
from detector.harm import Harm, Trial
from detector.risk import conditions, day_one
from detector.risk.base_rate import BaseRate
from detector.risk.hazard import PRIORS, Hazard
from detector.risk.normals import Normals
from detector.settings import AlarmRules, Settings
from feeds.arrays import MINUTE, Floats, Ints
from feeds.errors import BadInput, explain
from feeds.files import read_versioned, replacing
from feeds.period import check_step, grid_step
from feeds.settings import FeedSettings, Section, Zone
from feeds.stations import Corridor

FORMAT_VERSION = 2
FEWEST_ALARMS = 20  # from which a precision is quoted

log = logging.getLogger(__name__)


class Thresholds(Section):
    alarm: float
    clear: float
    balanced: float


class TrackRecord(Section):
    """How many of a model's alarms were followed by a crash."""

    alarms: int = Field(default=0, ge=0)
    followed: int = Field(default=0, ge=0)

    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: count + getattr(other, name) for name, count in self})

    def __str__(self) -> str:
        if self.precision is None:
            so_far = f" ({self.followed} of {self.alarms} so far)" * (self.alarms > 0)
            return f"how often such alarms are followed by a crash is unknown{so_far}"
        return f"{self.followed} of {self.alarms} such alarms were followed by a crash"

    @property
    def precision(self) -> float | None:
        return round(self.followed / self.alarms, 4) if self.alarms >= FEWEST_ALARMS else None


class Predictor(Inputs):
    """One classifier, with the features that it reads."""

    classifier: AnyClassifier

    def probe(self, x: Floats) -> Floats:
        return self.classifier.score(x.T)


class Training(Section):
    """What the model learned from."""

    start: int
    end: int
    stations: list[str]
    crashes: int
    controls: int
    crashes_left_out: int
    simulated: bool


class Model(Section):
    format_version: Literal[2] = 2
    period: int = Field(ge=MINUTE, multiple_of=MINUTE)  # seconds in a step of its grid
    timezone: Zone
    training: Training
    alarms: AlarmRules
    operator_model: str = "risk"
    predictors: dict[str, Predictor]
    full_grid: list[Family] = Field(default=[], exclude_if=lambda families: not families)
    normals: Normals | None = None
    hazards: dict[str, Hazard] = Field(default={})
    history: BaseRate | None = None  # crash history with no traffic, to be judged against
    thresholds: dict[str, Thresholds]
    track_records: dict[str, TrackRecord] = Field(default={})
    harm: Harm | None = Field(default=None, exclude_if=lambda harm: not harm)
    harm_trial: Trial | None = Field(default=None, exclude_if=lambda trial: not trial)

    @classmethod
    def day_one(cls, settings: Settings) -> Self:
        """For a road with no crash history: `risk` as it is believed before any training."""
        level = day_one.THRESHOLD
        return cls(
            period=MINUTE,
            timezone="",
            training=Training(
                start=0,
                end=0,
                stations=[],
                crashes=0,
                controls=0,
                crashes_left_out=0,
                simulated=False,
            ),
            alarms=settings.alarms,
            predictors={},
            normals=Normals.blank(),
            hazards={"risk": day_one.HAZARD},
            thresholds={"risk": Thresholds(alarm=level, clear=level, balanced=day_one.HAZARD.rate)},
        )

    @property
    def trained(self) -> bool:
        return self.training.crashes > 0

    @property
    def names(self) -> list[str]:
        return [*self.predictors, *self.hazards]

    @property
    def columns(self) -> list[str]:
        """What users are given of each sample."""
        grid = [*family.names for family in self.full_grid]
        return self.names + ["risk_multiple"] * ("risk" in self.hazards) + grid

    @property
    def readers(self) -> list[Inputs]:
        return [*self.predictors.values(), *self.full_grid]

    @property
    def minutes_read(self) -> int:
        """How far back its windows reach."""
        periods = (each.window.period for each in self.readers)
        return max([*periods, conditions.minutes_read(self.period)])

    @model_validator(mode="after")
    def _whole(self) -> Self:
        known = self.predictors.keys() <= CLASSIFIERS.keys() and self.hazards.keys() <= set(PRIORS)
        if not (known and self.operator_model in set(self.names) == self.thresholds.keys()):
            raise ValueError("its parts and thresholds do not name the same known models")
        if self.hazards and not self.normals:
            raise ValueError("it has hazards but no normals")
        if not all(each.window.fits(self.period) for each in self.readers):
            raise ValueError("its combinations do not fit its period")
        return self

    def knows(self, corridor: Corridor) -> bool:
        return not set(corridor.stations).isdisjoint(self.training.stations)

    def calibrated(self, name: str, corridor: Corridor) -> bool:
        """Whether that model's score is a chance, fitted to this road's own crashes."""
        return name in self.hazards and self.hazards[name].base is not None and self.knows(corridor)

    def fitted_to(self, periods: Ints) -> Self:
        """A trained model keeps its step, and refuses coarser data. On day one any will do."""
        if not self.trained:
            return self.model_copy(update={"period": grid_step(periods)})
        check_step(periods, self.period)
        return self

    def on(self, feed: FeedSettings) -> Self:
        """As it reads this feed: by the feed's clock, if that has a zone."""
        return self.model_copy(update={"timezone": feed.timezone or self.timezone})

    def configured(self, settings: Settings) -> Self:
        """With the operators' model and the costs that the settings choose, if they do."""
        chosen = settings.operator_model or self.operator_model
        if chosen not in self.names:
            raise BadInput(f"the model has no {chosen}, the operator_model; train one")
        if settings.alarms not in (self.alarms, AlarmRules()):
            log.warning(
                "the model keeps the [alarms] it was trained with; train again to change them"
            )
        harm = self.harm
        if harm and "costs" in settings.severity.model_fields_set:
            harm = harm.costing(settings.severity.costs)
        return self.model_copy(update={"operator_model": chosen, "harm": harm})

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            scratch.write_text(self.model_dump_json() + "\n", "utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        data = read_versioned(path, "model", FORMAT_VERSION, mark="period")
        if data["format_version"] == 1:
            # It holds only the classifiers.
            data |= {"format_version": 2, "operator_model": "naive_bayes"}
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise BadInput(f"{path}: a damaged model: {explain(error)}") from error
