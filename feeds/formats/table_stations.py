"""Anyone's station list, with a row for each station or for each of its detectors."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from feeds.formats.base import Format, Job, good, identifiers
from feeds.formats.columns import Sheet
from feeds.imports.inventory import Listing
from feeds.inputs import Input
from feeds.stations import MAX_LANES, field_lengths, periods
from feeds.table import Table


def recognises(file: Input, job: Job) -> bool:
    own, crashes = Sheet(file, job, "stations").columns, Sheet(file, job, "crashes").columns
    named = "station" in own or "detector" in own or "id" in own
    placed = "milepost" in own or "latitude" in own
    if "time" in crashes or "date" in crashes:
        # It may say when each was installed.
        listed = own.claimed or "lanes" in own or ("station" in own and "time" not in crashes)
        return named and placed and listed and not (own.tells_of_crashes or crashes.claimed)
    return named and placed and not own.tells_of_crashes


def read(file: Input, job: Job) -> Iterator[Listing]:
    sheet = Sheet(file, job, "stations")
    columns, found = sheet.columns, dict[str, Listing]()
    columns.require("station", "detector", "id")
    columns.require("road")
    columns.require("milepost", "latitude")
    other = None if "station" in columns else columns.heading("detector") or columns.heading("id")
    by_detector = not other and "detector" in columns and "lane" in columns
    for table in sheet.pieces({"station": other} if other else None):
        (words, index), lanes = sheet.stations(table), sheet.lanes(table, strict=by_detector)
        names = [words[each] for each in index.tolist()]
        detectors = identifiers(table, "detector", required=by_detector)
        rows = list(enumerate(listings(sheet, table, names)))
        conflicts = np.zeros(len(table), bool)
        for row, listing in good(table, rows):
            first = found.setdefault(listing.station, listing)
            if by_detector and lanes[row]:
                first.detectors[detectors[row]] = int(lanes[row])
            conflicts[row] = replace(first, detectors={}) != replace(listing, detectors={})
        table.reject(conflicts, "station", "is listed twice, with other values")
        job.tally(table)
    for listing in found.values():
        lanes_there = max([listing.lanes, *listing.detectors.values()])
        if sheet.mapping.lane_side == "right":
            listing.detectors.update({n: lanes_there + 1 - k for n, k in listing.detectors.items()})
        yield replace(listing, lanes=lanes_there)


def listings(sheet: Sheet, table: Table, names: list[str]) -> list[Listing]:
    """One for every row, including those that it marks as bad."""
    places = sheet.places(sheet.codes(table))
    table.reject(np.array([not place[0] for place in places], bool), "road", "is not a name")
    lost = np.array([not place[1] for place in places], bool)
    column = "direction" if "direction" in table else "road"
    table.reject(lost, column, "does not give one direction, such as N, EB or Westbound")
    nowhere = np.array([place[2:] == (None, None) for place in places], bool)
    table.reject(nowhere, "milepost", "is not a distance, and there are no coordinates")
    details = zip(
        table.integers("lanes", most=MAX_LANES).tolist(),
        periods(table).tolist(),
        map(str.lower, table.texts("segment")),
        [feet if feet > 0 else None for feet in field_lengths(table).tolist()],
        strict=True,
    )
    rows = zip(names, places, details, strict=True)
    return [Listing(name, *place, *detail) for name, place, detail in rows]


FORMAT = Format("table-stations", recognises, read, holds="stations")
