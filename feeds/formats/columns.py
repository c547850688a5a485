"""Which column of anyone's table is which: as the mapping says, else as its heading does."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from feeds.arrays import Ints
from feeds.errors import BadInput
from feeds.formats.base import METRES_PER_MILE, Job, mileposts, points, station_names
from feeds.formats.mapping import Cell, Constant, TableMapping
from feeds.imports.inventory import Point
from feeds.imports.roads import road_and_direction
from feeds.inputs import Input
from feeds.records import MEASURES
from feeds.stations import MAX_LANES
from feeds.table import Table, column_name, quoted
from feeds.table_files import Layout, csv_pieces, header, parquet_pieces

_NUMBER = r"(_?(id|no|nr|num|number|name))?"
_EVENT = r"((crash|accident|incident|collision|reported|report|start|end|local)_?)?(military_)?"
_OF = r"(_of_(crash|accident|day)|_occurred|_military)?"
_MEAN = r"((avg|average|mean|total)_?)?"
# Plain headings, as `plain` makes them, less any unit at the end.
_HEADINGS = frozendict(
    time=rf"{_EVENT}(time(_?stamp)?|date_?(and_)?time){_OF}|.*(unix|epoch).*"
    r"|((interval|period)_)?(start|end|begin)",
    am_pm=r"am_?pm",
    date=rf"{_EVENT}date{_OF}",
    station=rf"(station|site|vds|sensor){_NUMBER}",
    detector=rf"(detector|det|loop){_NUMBER}",
    lane=rf"lane{_NUMBER}",
    lanes=r"((num|number|no|n)_?(of_)?)?lanes|lane_count",
    volume=rf"{_MEAN}(volume|vol|flow|count|vehicles|veh(icle)?_count)",
    occupancy=rf"{_MEAN}(occupancy|occ)",
    speed=rf"{_MEAN}(speed|spd)",
    road=rf"(road|roadway|route|rte|highway|hwy|freeway|fwy){_NUMBER}",
    direction=r"(travel_)?dir(ection)?(_of_travel)?",
    milepost=r"mile_?(post|marker|point)|mp|mm|(abs_)?post_?mile|km_?post|km|kilomet(er|re)",
    latitude=r"lat(itude)?",
    longitude=r"lon(g|gitude)?|lng",
    id=r"id|(crash|accident|incident|collision|report|case|document)_?(id|no|nr|num|number)",
    severity=r"((crash|injury)_)?severity|kabco",
)
_OF_CRASHES = re.compile(r"crash|accident|collision|incident|severity|injur|(report|case)_?(n|id)")
_UNITS = frozendict(
    {
        "count": "veh|vehicles|count",
        "veh/h": "vph|veh_?(per_)?h(r|our)?|(vehicles_)?per_hour",
        "percent": "pct|percent",
        "fraction": "fraction|frac",
        "mph": "mph|mi_h",
        "km/h": "km_?h|km_hr|km_?ph|kph",
        "m/s": "m_s|mps",
        "km": "km",
        "mile": "mi|miles",
        "UTC": "utc|gmt",
    }
)
_UNIT = re.compile(f"(.+?)_(?:in_)?({'|'.join(_UNITS.values())})")
# A lane's number before or after a measure, with or without a word for lane.
_BY_LANE = (r"(?:lane|ln|l)_?(?P<n>\d\d?)_?(?P<m>.+)", r"(?P<m>.+?)_?(?:lane|ln|l)_?(?P<n>\d\d?)")
_BY_NUMBER = (r"(?P<m>.+?)_?(?P<n>\d\d?)",)


def plain(heading: str) -> str:
    """
    >>> plain(" Occ. (%)"), plain("CrashDate"), plain("Lane #")
    ('occ_pct', 'crashdate', 'lane')
    """
    return "_".join(re.findall(r"[^\W_]+", heading[:200].lower().replace("%", " pct ")))


def ends(heading: str) -> bool:
    return bool(re.search(r"(^|_)end", plain(heading)))


@dataclass(frozen=True, eq=False)
class Columns:
    """One table's headings, read by one section of the mapping."""

    source: str
    headings: Sequence[str]
    mapping: TableMapping
    section: str

    def __contains__(self, field: str) -> bool:
        """Whether it seems to be there."""
        if field in MEASURES and self.by_lane(field):
            return True
        return isinstance(getattr(self.mapping, field, None), Constant) or bool(self._found(field))

    @property
    def tells_of_crashes(self) -> bool:
        return any(_OF_CRASHES.search(name) for _, (name, _) in self._plain)

    @property
    def claimed(self) -> bool:
        """Whether the mapping names some of its columns, and no others."""
        named = [
            f for f in self.fields if (given := getattr(self.mapping, f)) and isinstance(given, str)
        ]
        return bool(named) and all(field in self for field in named)

    def heading(self, field: str) -> str | None:
        found, given = self._found(field), getattr(self.mapping, field, None)
        if given and isinstance(given, str) and not found:
            raise self.lacks(f"{quoted(given)}, which the mapping names for {field}")
        if len(set(found)) < len(found):
            raise BadInput(
                f"{self.source}: more than one column is named {quoted(found[0])}; give each a "
                "heading of its own in one row, such as lane1_volume"
            )
        if len(found) > 1:
            choice = " or ".join(map(quoted, found))
            raise BadInput(f"{self.source}: {field} may be {choice}; {self.setting(field)}")
        return found[0] if found else None

    def require(self, *fields: str) -> None:
        """Any one of them."""
        if not any(field in self or self.heading(field) for field in fields):
            raise self.lacks(f"for {' or '.join(fields)}", f"; {self.setting(fields[0])}")

    def lacks(self, what: str, advice: str = "") -> BadInput:
        has = ", ".join(map(quoted, self.headings[:20]))
        return BadInput(f"{self.source}: no column {what}; it has {has}{advice}")

    def setting(self, name: str, value: str = "") -> str:
        return f"set {name}{f' = {value}' * bool(value)} under [{self.section}] in a --mapping"

    def unit(self, heading: str | None) -> str:
        """The one that ends a heading, if any."""
        return _split(plain(heading or ""))[1]

    def by_lane(self, measure: str) -> dict[int, str]:
        """The heading for each lane's number, in a table that has a column for each."""
        if (given := getattr(self.mapping, measure, None)) is not None:
            pattern = re.escape(column_name(given)).replace(r"\{lane\}", r"(\d\d?)")
            matches = {h: re.fullmatch(pattern, column_name(h)) for h in self.headings}
            return {int(m[1]): h for h, m in matches.items() if m and "{lane}" in given}
        # Bare numbers beside a plain column, or a lane column, are more likely classes or bins.
        bare = not any(self._found(field) for field in ("lane", *MEASURES))
        found: dict[int, str] = {}
        for pattern in _BY_LANE + _BY_NUMBER * bare:
            for heading, (name, _) in self._plain:
                match = re.fullmatch(pattern, name)
                if match and re.fullmatch(_HEADINGS[measure], _split(match["m"])[0]):
                    found.setdefault(int(match["n"]), heading)
        return {lane: heading for lane, heading in found.items() if lane <= MAX_LANES}

    @cached_property
    def fields(self) -> list[str]:
        """Those that are columns, and not settings."""
        hints = type(self.mapping).model_fields
        return [f for f in hints if f in MEASURES or "Column" in str(hints[f].annotation)]

    @cached_property
    def _plain(self) -> list[tuple[str, tuple[str, str]]]:
        return [(heading, _split(plain(heading))) for heading in self.headings]

    def _found(self, field: str) -> list[str]:
        if (given := getattr(self.mapping, field, None)) is not None:
            wanted = column_name(given) if isinstance(given, str) else ""
            return [each for each in self.headings if wanted and column_name(each) == wanted]
        exact = [heading for heading, (name, _) in self._plain if name == field]
        pattern = _HEADINGS.get(field, field)
        found = [heading for heading, (name, _) in self._plain if re.fullmatch(pattern, name)]
        starts = [
            each for each in found if field == "time" and re.match("start|begin", plain(each))
        ]
        if self.section == "crashes":
            return exact or [each for each in found if not ends(each)]
        return exact or starts or found


def _split(name: str) -> tuple[str, str]:
    """A plain heading without its unit, and that unit."""
    if not (match := _UNIT.fullmatch(name)) or re.fullmatch(_HEADINGS["volume"], name):
        return name, "km" * name.startswith(("km", "kilom"))
    return match[1], next(unit for unit, each in _UNITS.items() if re.fullmatch(each, match[2]))


class Sheet:
    """Anyone's table, in pieces whose columns have our names."""

    def __init__(self, file: Input, job: Job, section: str) -> None:
        self._file, self._job = file, job
        self.mapping = getattr(job.mapping, section)
        self._layout = _layout(file, job)
        self.columns = Columns(file.name, self._layout.headings, self.mapping, section)

    def pieces(self, more: dict[str, str] | None = None, *, count: bool = True) -> Iterator[Table]:
        """`more` has the headings for names beyond the mapping's own."""
        columns, mapping = self.columns, self.mapping
        wide = {name.partition("_")[0] for name in more or ()}
        named = {f: columns.heading(f) for f in columns.fields if f not in wide} | (more or {})
        for heading in mapping.only:
            if column_name(heading) not in map(column_name, columns.headings):
                raise columns.lacks(f"{quoted(heading)}, which the mapping names under only")
        if count:
            self._note(named)
        layout, file = self._layout, self._file
        for table in csv_pieces(file, layout) if layout.separator else parquet_pieces(file):
            for heading, values in mapping.only.items():
                kept = table.matching(column_name(heading), _any_of(values))
                if count:
                    self._job.skip(
                        table, ~kept, "rows", f"whose {heading} the mapping does not keep"
                    )
                table.bad |= ~kept
            data = {name: table.column(column_name(h)) for name, h in named.items() if h}
            for name, given in mapping:
                if isinstance(given, Constant):
                    zeros = np.zeros(len(table), np.int32)
                    data[name] = pa.DictionaryArray.from_arrays(zeros, [str(given.value)])
            table.data, table.decimal = pa.table(data), mapping.decimal
            yield table

    def codes(self, table: Table) -> Table:
        """From here on, the mapping's codes for a missing value read as blank cells."""
        table.missing = frozenset(
            c.lower() if isinstance(c, str) else c for c in self.mapping.missing
        )
        return table

    def places(self, table: Table) -> list[tuple[str, str, float | None, Point | None]]:
        """The road, direction, milepost and point of each row, as far as it has them."""
        unit = self.mapping.milepost_unit or self.columns.unit(self.columns.heading("milepost"))
        if pa.types.is_dictionary(table.column("milepost").type):
            table.reword("milepost", lambda word: re.sub(r"(?i)^(m[mp]|mile)[.\s]*", "", word))
        miles = mileposts(table, "milepost", METRES_PER_MILE / 1000 if unit == "km" else 1)
        roads = map(road_and_direction, table.texts("road"), table.texts("direction"), strict=True)
        rows = zip(roads, miles, points(table, "latitude", "longitude", miles), strict=True)
        return [(*road, milepost, point) for road, milepost, point in rows]

    def stations(self, table: Table, name: str = "station") -> tuple[list[str], Ints]:
        """The names, and each row's place among them. One name must not be on both carriageways."""
        names, index = station_names(table, name)
        if "direction" not in table and "road" not in table:
            return names, index
        (roads, road), (ways, way) = table.words("road"), table.words("direction")
        sizes = (len(names), len(roads), len(ways))
        kinds, index = np.unique(
            np.ravel_multi_index((index, road, way), sizes), return_inverse=True
        )
        used, found = np.bincount(index, ~table.bad, len(kinds)), []
        for count, (one, two, three) in zip(
            used, np.transpose(np.unravel_index(kinds, sizes)), strict=True
        ):
            station, (_, direction) = names[one], road_and_direction(roads[two], ways[three])
            found.append(f"{station} {direction}".strip() if self.mapping.by_direction else station)
            if (
                count
                and direction
                and self._job.directions.setdefault(found[-1], direction) != direction
            ):
                setting = self.columns.setting("by_direction", "true")
                raise BadInput(
                    f"{table.source}: {quoted(station)} is in both directions; {setting}"
                )
        first = {word: number for number, word in reversed(list(enumerate(found)))}
        return found, np.array([first[word] for word in found], np.int32).take(index)

    def lanes(self, table: Table, *, strict: bool = True) -> Ints:
        """From 1 on the mapping's side. A blank is 0, and unless `strict` so is any other word."""
        shift = self.mapping.first_lane == 0

        def parse(word: str) -> float:
            match = re.fullmatch(r"(?:lane|ln|l)?[\s#_-]*(\d\d?)(?:[.,]0+)?", word, re.I)
            if match and int(match[1]) + shift <= MAX_LANES:
                return int(match[1]) + int(shift)
            if strict:
                raise ValueError(f"is not a lane from 1 to {MAX_LANES}")
            return 0

        return np.asarray(np.nan_to_num(table.parsed("lane", parse)), np.int8)

    def _note(self, named: dict[str, str | None]) -> None:
        # One lane shows how the others were read.
        shown = {re.sub(r"_\d+$", "", name): heading for name, heading in reversed(named.items())}
        renamed = [f"{h} as {n}" for n, h in reversed(shown.items()) if h and column_name(h) != n]
        used = {column_name(each or "") for each in (*named.values(), *self.mapping.only)}
        unused = [each for each in self.columns.headings if column_name(each) not in used]
        for verb, names in (("read", renamed), ("ignored", unused)):
            if names := [name.strip() for name in names if name.strip()]:
                listed = ", ".join(names[:30]) + ", ..." * (len(names) > 30)
                self._job.account.note(f"Columns of {self.columns.section} {verb}: {listed}.")


def headings_of(file: Input, job: Job) -> Sequence[str]:
    return _layout(file, job).headings


def _layout(file: Input, job: Job) -> Layout:
    """A Parquet file's has no separator."""
    if file.head.startswith(b"PAR1"):
        return Layout(0, "", next(parquet_pieces(file)).data.column_names)
    given = {
        re.sub(r"\d+|\{lane\}", "", column_name(value))
        for _, section in job.mapping
        for _, value in section
        if value and isinstance(value, str)
    }
    known = re.compile("|".join(f"(?:{each})" for each in _HEADINGS.values()))

    def likeness(fields: list[str]) -> int:
        names = {name for each in fields[:200] if (name := _split(plain(each))[0])}
        lanes = {re.sub(r"_?(lane|ln|l)?_?\d+_?", "", name) for name in names}
        mapped = {re.sub(r"\d+", "", column_name(each)) for each in fields[:200]} & given
        return 1000 * (sum(map(bool, map(known.fullmatch, names | lanes))) + len(mapped)) + min(
            len(fields), 2
        )

    return header(file, likeness)


def _any_of(values: Sequence[Cell]) -> str:
    return "|".join(re.escape(str(each)) + r"(\.0+)?" * isinstance(each, int) for each in values)
