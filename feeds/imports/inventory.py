"""All that files have said of roads and crashes, from which the dataset's tables are derived.

It is kept beside them, so that files can come in any order, and again.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from pydantic import TypeAdapter, ValidationError

from feeds.arrays import Ints
from feeds.errors import BadInput, explain
from feeds.files import replacing
from feeds.stations import MAX_STATIONS, Network

FILE = "imported.json"
MAX_INCIDENTS = 2_000_000

type Point = tuple[float, float]  # latitude and longitude


@dataclass(frozen=True)
class Listing:
    """A station, as an agency lists it."""

    station: str
    road: str = ""
    direction: str = ""
    milepost: float | None = None
    point: Point | None = None
    lanes: int = 0
    period: int = 0
    segment: str = ""
    field_length: float | None = None
    detectors: dict[str, int] = field(default_factory=dict)  # the lane of each, by its own name
    excluded: str = ""  # why it is no station of ours, if so
    dated: str = ""  # the list's own date, as ISO 8601


@dataclass(frozen=True)
class Shape:
    """The line of a corridor that has no mileposts, in the direction of travel."""

    road: str
    direction: str
    points: list[Point]


@dataclass(frozen=True)
class Incident:
    """One entry in a crash log."""

    time: int
    road: str
    direction: str
    milepost: float | None = None
    point: Point | None = None
    id: str = ""
    logged_at: int | None = None
    lane: int = 0  # negative when counted from the right
    severity: str = ""
    withdrawn: bool = False
    replaces: str = ""
    crash: bool = True  # any other matters only as a link in a chain of replacements
    excluded: str = ""  # why it is no crash of ours, if so
    doubled: bool = False  # whether its log may also hold it under another id


@dataclass(frozen=True)
class Heard:
    """What a station's records show."""

    lanes: int
    period: int


@dataclass
class Inventory:
    format_version: Literal[1] = 1
    listings: dict[str, Listing] = field(default_factory=dict)
    shapes: dict[str, Shape] = field(default_factory=dict)
    heard: dict[str, Heard] = field(default_factory=dict)
    incidents: list[Incident] = field(default_factory=list)  # as saved; see `entries`

    def __post_init__(self) -> None:
        self._arrivals = dict.fromkeys(self.incidents)
        self._detectors: dict[str, tuple[str, int]] | None = None

    @classmethod
    def of(cls, folder: Path) -> Self:
        if not (path := folder / FILE).exists():
            return cls()
        try:
            return TypeAdapter(cls).validate_json(path.read_bytes())
        except ValidationError as error:
            raise BadInput(f"{path}: damaged, or of a newer format: {explain(error)}") from error

    @property
    def entries(self) -> list[Incident]:
        """Of crash logs, in order of arrival."""
        return list(self._arrivals)

    def save(self, folder: Path) -> None:
        self.incidents = self.entries
        with replacing(folder / FILE, synced=True) as scratch:
            scratch.write_bytes(TypeAdapter(type(self)).dump_json(self))

    def for_feed(self, network: Network, periods: Ints) -> Self:
        """What a live feed needs: these stations, with any detectors and shapes known for them."""
        listings = {
            name: replace(self.listings.get(name, Listing(name)), lanes=lanes, period=period)
            for name, lanes, period in zip(
                network.stations, network.lanes.tolist(), periods.tolist(), strict=True
            )
        }
        return type(self)(listings=self.listings | listings, shapes=self.shapes)

    @property
    def detectors(self) -> dict[str, tuple[str, int]]:
        """The station and lane of each, by the newest list that has it."""
        if self._detectors is None:
            self._detectors = {
                name: (listing.station, lane)
                for listing in sorted(self.listings.values(), key=lambda listing: listing.dated)
                for name, lane in listing.detectors.items()
            }
        return self._detectors

    def listing(self, station: str) -> Listing:
        return self.listings.get(station) or Listing(station)

    def add(self, found: Listing | Shape | Incident, outcomes: Counter[str]) -> None:
        match found:
            case Listing():
                old = self.listings.get(found.station)
                # A list with no date of its own is the user's correction.
                if not (old and "" < found.dated < old.dated):
                    self.listings[found.station], self._detectors = found, None
                    outcomes["changed"] += bool(old and replace(old, dated=found.dated) != found)
            case Shape():
                self.shapes[f"{found.road} {found.direction}"] = found
            case Incident():
                # Said again, it is the newest word on its crash.
                self._arrivals.pop(found, None)
                self._arrivals[found] = None
        if len(self.listings) > MAX_STATIONS or len(self._arrivals) > MAX_INCIDENTS:
            raise BadInput(
                f"more than the limit of {MAX_STATIONS:,} stations or {MAX_INCIDENTS:,} crashes"
            )

    def hear(self, source: str, station: str, lanes: int, period: int) -> None:
        old = self.heard.get(station, Heard(0, self.listing(station).period))
        if period and old.period not in (0, period):
            raise BadInput(
                f"{source}: station {station} reports every {period} s here, but every "
                f"{old.period} s in the dataset; keep each period in a dataset of its own"
            )
        self.heard[station] = Heard(max(lanes, old.lanes), period or old.period)
        if len(self.heard) > MAX_STATIONS:
            raise BadInput(f"{source}: more than the limit of {MAX_STATIONS:,} stations")

    def keep_incidents(self, since: int) -> None:
        self._arrivals = {each: None for each in self._arrivals if each.time >= since}
