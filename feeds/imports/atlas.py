"""The stations table that an inventory gives, and the place of a crash on it."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa

from feeds.imports.geometry import Line, in_travel_order
from feeds.imports.inventory import Heard, Incident, Inventory, Listing, Point
from feeds.imports.roads import Roads
from feeds.stations import UNPLACED, Network, parse_stations
from feeds.table import Table

OFF_ROAD = 0.5  # miles from a road's line, which may cut the curves between its stations
OFF_UNNAMED = 0.1  # the same when the log names no road

type Place = tuple[str, str, float]  # road, direction and milepost


class Unplaced(Exception):
    """Why a crash has no place."""


def chart(inventory: Inventory) -> Network | None:
    """The stations. One with records but no place is a corridor of its own."""
    corridors, lines = _corridors(inventory), _own_lines(inventory)
    places: dict[str, Place] = {}
    for key, listings in corridors.items():
        line = lines.get(key) or _line([(e.point, e.milepost) for e in listings])
        for each in listings:
            if each.milepost is not None and key not in lines:
                places[each.station] = (*key, each.milepost)
            elif line and each.point and (found := line.locate(each.point))[1] <= OFF_ROAD:
                places[each.station] = (*key, found[0])
    # The daemon wants a period for every station or none, so one never heard takes the usual one.
    periods = Counter(heard.period for heard in inventory.heard.values())
    usual = Heard(0, 0 if not periods or periods[0] else periods.most_common(1)[0][0])
    rows = []
    for station in places | inventory.heard:
        listing, heard = inventory.listing(station), inventory.heard.get(station, usual)
        road, direction, milepost = places.get(station, (UNPLACED + station, "increasing", 0.0))
        latitude, longitude = listing.point or (None, None)
        period = listing.period if heard is usual else heard.period
        rows.append(
            {"station": station, "road": road, "direction": direction, "milepost": milepost}
            | {"lanes": max(listing.lanes, heard.lanes), "period": period or heard.period}
            | {"segment": listing.segment, "latitude": latitude, "longitude": longitude}
            | {"field_length": listing.field_length}
        )
    return parse_stations(Table("stations", pa.Table.from_pylist(rows))) if rows else None


class Atlas:
    def __init__(self, network: Network | None, inventory: Inventory) -> None:
        self.network = network
        corridors = [each for each in network.corridors if each.placed] if network else []
        self._roads = Roads(corridor.road for corridor in corridors)
        self._own = _own_lines(inventory)
        self._lines: dict[tuple[str, str], Line | None] = {}
        for corridor in corridors:
            assert network
            key, points = (corridor.road, corridor.direction), network.coordinates[corridor.span]
            known = [(None if np.isnan(p).any() else tuple(p)) for p in points]
            marks = list(zip(known, corridor.mileposts.tolist(), strict=True))
            self._lines[key] = self._own.get(key) or _line(marks)

    def place(self, crash: Incident) -> Place:
        if not crash.direction:
            raise Unplaced("it has no direction")
        road = self._roads.find(crash.road) or crash.road
        key = (road, crash.direction)
        if road and crash.milepost is not None and key not in self._own:
            return (*key, crash.milepost)
        if road and key not in self._lines:
            raise Unplaced("no station is on that road, in that direction")
        if crash.point is None:
            raise Unplaced(
                "it needs coordinates, as its road's stations came without mileposts"
                if key in self._own
                else "it has neither a road and milepost nor coordinates"
            )
        keys = [key] if road else [each for each in self._lines if each[1] == crash.direction]
        found = [(*line.locate(crash.point), k) for k in keys if (line := self._lines[k])]
        if not found:
            raise Unplaced("it has only coordinates, and the stations have none")
        near = [each for each in found if each[1] <= (OFF_ROAD if road else OFF_UNNAMED)]
        if len(near) != 1:
            why = "several roads, and it names none" if near else "no stretch that has stations"
            raise Unplaced(f"its coordinates are on {why}")
        return (*near[0][2], near[0][0])


def _corridors(inventory: Inventory) -> dict[tuple[str, str], list[Listing]]:
    """Under the first spelling of each road."""
    listings = [each for each in inventory.listings.values() if each.road and not each.excluded]
    roads = Roads([*(each.road for each in inventory.shapes.values()), *(e.road for e in listings)])
    corridors = defaultdict(list)
    for each in listings:
        road = roads.find(each.road) or each.road
        corridors[road, each.direction].append(replace(each, road=road))
    return corridors


def _own_lines(inventory: Inventory) -> dict[tuple[str, str], Line]:
    """Those of the corridors whose mileposts are measured here, and so are not the agency's."""
    shapes = {(each.road, each.direction): each.points for each in inventory.shapes.values()}
    lines = {}
    for key, listings in _corridors(inventory).items():
        # One station of IRIS's that a list has since given a milepost does not outvote the rest.
        unmarked = [each.point for each in listings if each.point and each.milepost is None]
        if len(unmarked) > (len(listings) / 2 if key in shapes else len(listings) - 2):
            points = [each.point for each in listings if each.point]
            if unmarked:
                lines[key] = Line.measured(
                    shapes.get(key) or in_travel_order(points, key[1]), key[1]
                )
    return lines


def _line(marks: list[tuple[Point | None, float | None]]) -> Line | None:
    known = sorted(
        (milepost, *point) for point, milepost in marks if point and milepost is not None
    )
    return Line(np.array(known)[:, 1:], np.array(known)[:, 0]) if known else None
