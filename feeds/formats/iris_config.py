"""IRIS's configuration: each corridor's nodes in the order of travel, and their detectors."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import fmean

from feeds import xml_files
from feeds.formats import iris
from feeds.formats.base import Format, Job, good, points
from feeds.imports.inventory import Listing, Shape
from feeds.inputs import Input
from feeds.stamps import iso
from feeds.stations import MAX_LANES, direction_of
from feeds.xml_files import Element

# Mainline, auxiliary, HOV and toll lanes. Of two detectors in one lane, the earlier kind counts.
TRAVEL_LANES = ("", "A", "H", "T", "HT")
FIELD_LENGTH = 22.0  # feet, where a detector has none


@dataclass
class _Corridor:
    road: str
    direction: str
    nodes: list[Element] = field(default_factory=list)
    detectors: list[tuple[int, Element]] = field(default_factory=list)  # with its node's number


def read(file: Input, job: Job) -> Iterator[Listing | Shape]:
    job.account.note("IRIS has no mileposts, so they are miles along each corridor's nodes.")
    dated = iso(iris.written(file, job))[:10]
    for corridor in _corridors(file):
        lanes: dict[int, list[tuple[int, str, float]]] = {}
        for number, *detector in _detectors(file, corridor, job):
            lanes.setdefault(number, []).append(tuple(detector))  # type: ignore[arg-type]
        names = ("station_id", "lat", "lon", "lanes", "active", "abandoned", "n_type")
        for table in xml_files.tables(file, corridor.nodes, names, piece=len(corridor.nodes)):
            stations, places = table.texts("station_id"), points(table, "lat", "lon")
            declared = table.integers("lanes", most=MAX_LANES).tolist()
            idle = table.matching("active", "f|false") | table.matching("abandoned", "t|true")
            ramp = ~table.matching("n_type", "Station|")
            job.tally(table)
            if corridor.direction and (line := [*filter(None, good(table, places))]):
                yield Shape(corridor.road, corridor.direction, line)
            for row in good(table, range(len(table))):
                if stations[row]:
                    place = Listing(
                        stations[row], corridor.road, corridor.direction, None, places[row]
                    )
                    excluded = (
                        "out of use" * bool(idle[row])
                        or "not on the mainline" * bool(ramp[row])
                        or "on a road with no direction of travel" * (not corridor.direction)
                    )
                    listing = _with_lanes(place, declared[row], lanes.get(row, []))
                    yield replace(listing, excluded=excluded, dated=dated)


def _corridors(file: Input) -> list[_Corridor]:
    corridors: list[_Corridor] = []
    for each in xml_files.elements(file):
        if each.tag == "corridor":
            road, direction = (each.attributes.get(name, "") for name in ("route", "dir"))
            corridors.append(_Corridor(road, direction_of(direction)))
        elif each.tag == "r_node" and corridors:
            corridors[-1].nodes.append(each)
        elif each.tag == "detector" and corridors:
            corridors[-1].detectors.append((len(corridors[-1].nodes) - 1, each))
    return [corridor for corridor in corridors if corridor.nodes]


def _detectors(file: Input, corridor: _Corridor, job: Job) -> Iterator[tuple[int, int, str, float]]:
    """The node, lane from the right, name and field length of each that is in a travel lane."""

    def rank(each: tuple[int, Element]) -> int:
        return (*TRAVEL_LANES, category := each[1].attributes.get("category", "")).index(category)

    ranked = [
        each for each in sorted(corridor.detectors, key=rank) if rank(each) < len(TRAVEL_LANES)
    ]
    names = ("name", "lane", "field", "abandoned")
    for table in xml_files.tables(
        file, (each for _, each in ranked), names, piece=len(ranked) or 1
    ):
        lanes, feet = table.integers("lane", most=MAX_LANES), table.decimals("field").tolist()
        detectors = table.texts("name", required=True)
        job.tally(table)
        table.bad |= (lanes == 0) | table.matching("abandoned", "t|true")
        for row in good(table, range(len(table))):
            length = feet[row] if 0 < feet[row] <= 100 else FIELD_LENGTH
            yield ranked[row][0], int(lanes[row]), detectors[row], length


def _with_lanes(
    listing: Listing, declared: int, detectors: list[tuple[int, str, float]]
) -> Listing:
    """Lane 1 is the right-hand lane there, and the left-hand one here."""
    first = {lane: (name, feet) for lane, name, feet in reversed(detectors)}
    lanes = max([declared, *first])
    return replace(
        listing,
        lanes=lanes,
        detectors={name: lanes + 1 - lane for lane, (name, _) in first.items()},
        field_length=round(fmean(feet for _, feet in first.values()), 1) if first else None,
    )


FORMAT = Format("iris-config", iris.rooted("tms_config"), read, holds="stations")
