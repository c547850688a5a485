"""Stations, ordered from upstream to downstream along their corridors."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa

from feeds.arrays import Floats, Ints, ranges
from feeds.errors import BadInput
from feeds.settings import PERIODS
from feeds.table import Table, quoted
from feeds.table_files import read_table

MAX_LANES = 15
MAX_STATIONS = 500_000
UNPLACED = "unplaced "  # and its name: the road of an imported station that no list has placed

_DIRECTIONS = frozendict(
    {
        spelling: point[0].upper()
        for point in ("north", "east", "south", "west")
        for spelling in (point, point[0], f"{point[0]}b", f"{point}bound")
    },
    increasing="increasing",
    decreasing="decreasing",
)


@dataclass(frozen=True, eq=False)
class Corridor:
    """One direction of one road."""

    road: str
    direction: str
    stations: tuple[str, ...]
    mileposts: Floats
    lanes: Ints  # 0 where not declared
    first: int  # the network's number for its first station
    field_lengths: Floats  # feet of a vehicle and a loop together; NaN where not declared

    def __len__(self) -> int:
        return len(self.stations)

    @property
    def name(self) -> str:
        return f"{self.road} {self.direction}"

    @property
    def placed(self) -> bool:
        return not self.road.startswith(UNPLACED)

    @property
    def span(self) -> slice:
        """Its part of an array over the network's stations."""
        return slice(self.first, self.first + len(self))

    def miles_past(self, milepost: float) -> Floats:
        """How far each station lies downstream of a place. Rounded, so that a mile is a mile."""
        return np.round((self.mileposts - milepost) * sign(self.direction), 6)

    def pairs(self, reach: float) -> tuple[Ints, Ints, Floats]:
        """Each station with each within `reach` miles, and how far downstream the second lies."""
        along = self.miles_past(self.mileposts[0])
        here, there = ranges(*np.searchsorted(along, (along - reach - 1e-7, along + reach + 1e-7)))
        return here, there, np.round(along[there] - along[here], 6)

    def station_at(self, milepost: float, radius: float) -> int | None:
        """The nearest station upstream within `radius`, else the nearest within it."""
        past = self.miles_past(milepost)
        near = np.flatnonzero(np.abs(past) <= radius)
        upstream = near[past[near] <= 0]
        return int(upstream[-1]) if len(upstream) else int(near[0]) if len(near) else None


class Network:
    """Every station, numbered corridor by corridor."""

    def __init__(
        self, corridors: list[Corridor], periods: Ints, segments: list[str], coordinates: Floats
    ) -> None:
        self.corridors = corridors
        self.periods = periods  # seconds; 0 where not declared
        self.segments = segments  # as written, in lower case; empty where not declared
        self.coordinates = coordinates  # [station, latitude and longitude]; NaN where unknown
        self.stations = [*corridor.stations for corridor in corridors]
        self.lanes = np.concatenate([corridor.lanes for corridor in corridors])
        self.corridor_of = np.repeat(np.arange(len(corridors)), list(map(len, corridors)))
        self._numbers = {name: number for number, name in enumerate(self.stations)}
        self._roads = {(c.road.casefold(), c.direction): n for n, c in enumerate(corridors)}

    def corridor(self, road: str, direction: str) -> int | None:
        return self._roads.get((road.casefold(), direction))

    def named(self, name: str) -> int:
        """The corridor with a name such as I-24 W."""
        road, _, direction = name.rpartition(" ")
        if (number := self.corridor(road, direction_of(direction))) is None:
            example = quoted(self.corridors[0].name)
            raise BadInput(f"no corridor is named {quoted(name)}; one is {example}")
        return number

    def number(self, station: str) -> int | None:
        return self._numbers.get(station)

    def to_arrow(self, periods: Ints) -> pa.Table:
        own = [self.corridors[number] for number in self.corridor_of.tolist()]
        feet = np.concatenate([corridor.field_lengths for corridor in self.corridors])
        return pa.table(
            {
                "station": self.stations,
                "road": [corridor.road for corridor in own],
                "direction": [corridor.direction for corridor in own],
                "milepost": np.concatenate([corridor.mileposts for corridor in self.corridors]),
                "lanes": self.lanes,
                "period": periods,
                "segment": self.segments,
                "latitude": pa.array(self.coordinates[:, 0], from_pandas=True),
                "longitude": pa.array(self.coordinates[:, 1], from_pandas=True),
                "field_length": pa.array(feet, from_pandas=True),
            }
        )

    def numbers(self, table: Table) -> Ints:
        """Each row's station number. A row at an unknown station is rejected."""
        words, index = table.words("station")
        numbers = np.array([self._numbers.get(word, -1) for word in words], np.int32).take(index)
        table.reject(numbers < 0, "station", "is not in the stations table")
        return numbers


def direction_of(word: str) -> str:
    """
    >>> direction_of("North-bound"), direction_of("W/B"), direction_of("up")
    ('N', 'W', '')
    """
    return _DIRECTIONS.get("".join(filter(str.isalnum, word.lower())), "")


def places(table: Table) -> tuple[list[str], list[str], Floats]:
    """The road, direction and milepost of each row."""
    roads, ways = table.texts("road", required=True), directions(table, "direction")
    mileposts = table.decimals("milepost")
    table.reject(~(np.abs(mileposts) < 1e5), "milepost", "is not a distance in miles")
    return roads, ways, mileposts


def directions(table: Table, name: str) -> list[str]:
    found = list(map(direction_of, table.texts(name)))
    unknown = np.array([not direction for direction in found], bool)
    table.reject(unknown, name, "is not N, E, S, W, increasing or decreasing")
    return found


def periods(table: Table) -> Ints:
    seconds = table.integers("period", most=PERIODS[-1])
    table.reject(~np.isin(seconds, (0, *PERIODS)), "period", f"is not one of {PERIODS} seconds")
    return seconds


def field_lengths(table: Table) -> Floats:
    feet = table.decimals("field_length")
    table.reject((feet <= 0) | (feet > 100), "field_length", "is not a length of up to 100 feet")
    return feet


def read_stations(path: Path) -> Network:
    return parse_stations(read_table(path, ("station", "road", "direction", "milepost")))


def parse_stations(table: Table) -> Network:
    if not 0 < len(table) <= MAX_STATIONS:
        table.check()
        needed = f"1 to {MAX_STATIONS:,}"
        raise BadInput(f"{table.source}: {len(table):,} stations, but it needs {needed}")
    names = table.texts("station", required=True)
    roads, ways, mileposts = places(table)
    lanes = table.integers("lanes", most=MAX_LANES)
    seconds, feet = periods(table), field_lengths(table)
    repeated = np.ones(len(table), bool)
    repeated[np.unique(names, return_index=True)[1]] = False
    table.reject(repeated, "station", "is listed twice")
    table.check()

    def road_of(row: int) -> tuple[str, str]:
        return roads[row].casefold(), ways[row]

    order = sorted(
        range(len(table)),
        key=lambda row: (road_of(row), mileposts[row] * sign(ways[row]), names[row]),
    )
    corridors = []
    first = 0
    for (_, direction), group in groupby(order, road_of):
        rows = list(group)
        stations = tuple(names[row] for row in rows)
        layout = (mileposts[rows], lanes[rows], first, feet[rows])
        corridors.append(Corridor(roads[rows[0]], direction, stations, *layout))
        first += len(rows)
    segments = table.texts("segment")
    # Past the check, as only an output that needs coordinates has cause to refuse bad ones.
    coordinates = np.stack([table.numbers("latitude"), table.numbers("longitude")], 1, dtype=float)
    coordinates[~(np.abs(coordinates) <= (90, 180)).all(axis=1)] = np.nan
    segments = [segments[row].lower() for row in order]
    return Network(corridors, seconds[order], segments, coordinates[order])


def sign(direction: str) -> int:
    """Whether mileposts grow or fall along it."""
    return 1 if direction in ("N", "E", "increasing") else -1
