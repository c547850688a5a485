"""A mapping: what a table's headings and figures mean, where they do not say so themselves."""

from typing import Literal

from pydantic import Field

from feeds.settings import Period, Section, Zone

type Cell = int | float | str


class Constant(Section):
    value: Cell


type Column = str | Constant | None  # a heading, or "" for none. By default it is looked for.


class TableMapping(Section):
    road: Column = None
    direction: Column = None
    milepost: Column = None
    latitude: Column = None
    longitude: Column = None
    lane: Column = None
    milepost_unit: Literal["", "mile", "km"] = ""
    lane_side: Literal["left", "right"] = "left"  # from which lanes are counted
    first_lane: Literal[0, 1] | None = None
    by_direction: bool = False  # whether a station's name needs its direction to be unique
    decimal: Literal["", ".", ","] = ""
    missing: tuple[Cell, ...] = ()
    only: dict[str, tuple[Cell, ...]] = Field(default={})  # the values to keep, by heading


class TimedMapping(TableMapping):
    time: Column = None
    date: Column = None
    am_pm: Column = None
    time_format: str = ""  # "unix", "excel", or as for strptime
    timezone: Zone = ""
    date_order: Literal["", "month-first", "day-first"] = ""


class RecordsMapping(TimedMapping):
    station: Column = None
    detector: Column = None
    lanes: Column = None
    volume: str | None = None
    occupancy: str | None = None
    speed: str | None = None
    volume_unit: Literal["", "count", "veh/h"] = ""
    occupancy_unit: Literal["", "percent", "fraction", "per-mille"] = ""
    speed_unit: Literal["", "mph", "km/h", "m/s"] = ""
    stamp: Literal["", "start", "end"] = ""
    period: Period = 0


class StationsMapping(TableMapping):
    station: Column = None
    detector: Column = None
    lanes: Column = None
    period: Column = None
    segment: Column = None
    field_length: Column = None


class CrashesMapping(TimedMapping):
    id: Column = None
    severity: Column = None
    logged_at: Column = None
    withdrawn: Column = None


class Mapping(Section):
    records: RecordsMapping = RecordsMapping()
    stations: StationsMapping = StationsMapping()
    crashes: CrashesMapping = CrashesMapping()
