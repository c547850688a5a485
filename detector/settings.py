"""Every setting, with its default and range. config.toml says what each means."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    HttpUrl,
    IPvAnyNetwork,
    ValidationError,
    field_validator,
    model_validator,
)

from detector.classifiers import CLASSIFIERS, ModelSettings
from detector.combinations import LONGEST
from detector.harm import Costs
from detector.risk.hazard import PRIORS
from feeds.errors import BadInput, explain
from feeds.settings import FeedSettings, Section, Zone, read_toml
lazy from severity.rows import category_key

DEFAULT_FILE, DEFAULT_MODEL = Path("config.toml"), "model.json"
MODELS = (*CLASSIFIERS, *PRIORS)

type Minutes = Annotated[int, Field(ge=0, le=1440)]
type AnyPath = Annotated[Literal[""] | Path, Field(union_mode="left_to_right")]
type Hour = Annotated[int, Field(ge=0, le=24)]


class WindowSettings(Section):
    intervals: tuple[Annotated[int, Field(ge=1, le=LONGEST)], ...] = (1, 3, 5, 10, 15)
    longest: int = Field(default=45, ge=2, le=LONGEST)


class TrainingSettings(Section):
    controls: int = Field(default=4, ge=1, le=50)
    seed: int = Field(default=0, ge=0, lt=2**32)
    onset: bool = True
    full_grid: bool = False


class StudySettings(Section):
    daytime: tuple[Hour, Hour] = (6, 18)
    permutations: int = Field(default=199, ge=20, le=100_000)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.daytime[0] >= self.daytime[1]:
            raise ValueError("daytime must end after it starts")
        return self


class AlarmRules(Section):
    """What the thresholds were set for, and so saved with them."""

    budget: float = Field(default=0.2, gt=0)
    control_share: float = Field(default=0.01, gt=0, lt=1)
    persistence: Minutes = 3
    clearance: Minutes = 5
    reach: float = Field(default=1.0, ge=0)
    min_multiple: float = Field(default=2.0, gt=1)


class SeveritySettings(Section):
    costs: Costs = Field(
        default={"O": 7_400, "C": 44_900, "B": 79_000, "A": 216_600, "K": 4_008_900}, max_length=12
    )

    @field_validator("costs")
    @classmethod
    def _apart(cls, costs: dict[str, float]) -> dict[str, float]:
        names = {category_key(level) for level in costs if level.strip()}
        if min(len(names), len({*costs.values()})) < len(costs):
            raise ValueError(
                "each level needs a name and a cost of its own, which sets their order"
            )
        return costs


class LabelSettings(Section):
    radius: float = Field(default=1.0, gt=0)
    merge: Minutes = 15
    guard: Minutes = 5
    detection: Minutes = 5
    max_age: Minutes = 5
    before: Minutes = 30
    after: Minutes = 60
    settle: Minutes = 120

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.guard + self.max_age <= self.before <= self.settle:
            raise ValueError("guard + max_age must not exceed before, nor before exceed settle")
        if self.detection > min(self.after, self.settle):
            raise ValueError("detection must not exceed after or settle")
        return self

    def for_model(self, name: str) -> Self:
        """`incident` is judged after the report, and so its guard is negative."""
        return self.model_copy(update={"guard": -self.detection}) if name == "incident" else self


class DaemonSettings(Section):
    stations: Path = Path("stations.csv")
    model: AnyPath = ""
    state: Path = Path("state")
    ingest: str = "tcp://127.0.0.1:5555"
    alarms: str = ""
    scores: str = ""
    http: str = "127.0.0.1:9555"
    keys: AnyPath = ""
    certificate: AnyPath = ""
    worker_timeout: float = Field(default=30, ge=1)
    workers: int = Field(default=2, ge=1, le=256)
    corridor_silence: float = Field(default=0, ge=0)
    crash_silence: float = Field(default=60, gt=0)
    history: int = Field(default=30, ge=1, le=366)
    retention: int = Field(default=0, ge=0, le=36_500)
    checkpoint_minutes: float = Field(default=60, gt=0)
    checkpoint_records: int = Field(default=2_000_000, ge=1)

    @property
    def alarm_endpoint(self) -> str:
        """A second daemon, which has an ingest of its own, must not need the first one's port."""
        usual = self.ingest == DaemonSettings().ingest
        return self.alarms or f"tcp://127.0.0.1:{5556 if usual else '*'}"


class OutputSettings(Section):
    alertmanagers: tuple[HttpUrl, ...] = ()
    resend: float = Field(default=30, ge=0.1, le=3600)
    webhooks: tuple[HttpUrl, ...] = ()
    iris: bool = False
    historical_after: int = Field(default=15, ge=1, le=1440)
    send_historical: bool = False


class SourceSettings(Section):
    kind: str
    name: str = Field(default="", max_length=100)
    timezone: Zone = ""
    stale_after: float = Field(default=5, gt=0)


class IrisSource(SourceSettings):
    kind: Literal["iris"]
    url: HttpUrl
    poll: float = Field(default=10, ge=0.1, le=3600)


class PemsSource(SourceSettings):
    kind: Literal["pems"]
    listen: str
    senders: tuple[IPvAnyNetwork, ...] = ()


class FolderSource(SourceSettings):
    kind: Literal["folder"]
    path: Path
    format: str = ""
    mapping: AnyPath = ""
    poll: float = Field(default=2, ge=0.1, le=3600)


type AnySource = Annotated[IrisSource | PemsSource | FolderSource, Field(discriminator="kind")]


class Settings(Section):
    operator_model: str = ""
    hourly_cap: int = Field(default=6, ge=1)
    feed: FeedSettings = FeedSettings()
    windows: WindowSettings = WindowSettings()
    models: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    study: StudySettings = StudySettings()
    alarms: AlarmRules = AlarmRules()
    severity: SeveritySettings = SeveritySettings()
    labels: LabelSettings = LabelSettings()
    daemon: DaemonSettings = DaemonSettings()
    outputs: OutputSettings = OutputSettings()
    sources: tuple[AnySource, ...] = Field(default=(), max_length=100)

    @field_validator("sources")
    @classmethod
    def _named_apart(cls, sources: tuple[AnySource, ...]) -> tuple[AnySource, ...]:
        named = (each.name or f"{each.kind}-{number}" for number, each in enumerate(sources, 1))
        if len(set(names := list(named))) < len(sources):
            raise ValueError("two have the same name")
        pairs = zip(sources, names, strict=True)
        return tuple(each.model_copy(update={"name": name}) for each, name in pairs)

    @field_validator("operator_model")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in ("", *MODELS):
            raise ValueError(f"must be one of {', '.join(MODELS)}")
        return name

    def with_daemon(self, **changes: Any) -> Self:
        """A copy with these daemon settings. None changes nothing."""
        return self._with(daemon=vars(self.daemon) | _given(changes))

    def with_training(self, **changes: Any) -> Self:
        """A copy with these training settings. None changes nothing."""
        return self._with(training=vars(self.training) | _given(changes))

    def with_models(self, **changes: Any) -> Self:
        """A copy with these settings for every model. None changes nothing."""
        return self._with(models={name: dict(old) | _given(changes) for name, old in self.models})

    def _with(self, **sections: Any) -> Self:
        try:
            return self.model_validate(dict(self) | sections)
        except ValidationError as error:
            raise BadInput(explain(error, most=1)) from error


def load_settings(path: Path | None = None) -> Settings:
    """The given file, else config.toml in the current folder if there is one, else the defaults."""
    given = path is not None or DEFAULT_FILE.exists()
    path = path or DEFAULT_FILE
    settings = read_toml(path, Settings) if given else Settings()
    if not settings.daemon.model and (path.parent / DEFAULT_MODEL).exists():
        settings = settings.with_daemon(model=DEFAULT_MODEL)

    def beside[T: Section](section: T) -> T:
        paths = {k: path.parent / v.expanduser() for k, v in section if isinstance(v, Path)}
        return section.model_copy(update=paths)

    placed = {"daemon": beside(settings.daemon), "sources": tuple(map(beside, settings.sources))}
    return settings.model_copy(update=placed)


def _given(changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in changes.items() if value is not None}
