"""Anyone's detector records: a row for each lane, or a column for each."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from feeds.arrays import HOUR, Ints
from feeds.errors import BadInput
from feeds.formats.base import METRES_PER_MILE, Format, Job, Readings, station_names
from feeds.formats.clock import Clock
from feeds.formats.columns import Sheet, plain
from feeds.health.units import doubts
from feeds.imports.inventory import Heard, Listing
from feeds.inputs import Input
from feeds.period import check_periods, infer_period
from feeds.records import MEASURES, Records
from feeds.stations import MAX_LANES
from feeds.table import Table, quoted

# Ours first, and then what each is worth in ours. Vehicles an hour also depend on the period.
UNITS = frozendict[str, dict[str, float]](
    volume={"count": 1, "veh/h": 1},
    occupancy={"percent": 1, "fraction": 100, "per-mille": 0.1},
    speed={"mph": 1, "km/h": 1000 / METRES_PER_MILE, "m/s": HOUR / METRES_PER_MILE},
)
_LOOKALIKES = frozendict(volume="vol|flow", occupancy="occ", speed="speed(?!_?lim)|spd|mph|kph")
SURVEYED = 20_000  # records by which a file's units are judged


def recognises(file: Input, job: Job) -> bool:
    own = Sheet(file, job, "records").columns
    measures = sum(measure in own for measure in MEASURES)
    named = "station" in own or "detector" in own
    # A crash log may have a speed, a number of vehicles and a police station, but no occupancy.
    doubtful = own.tells_of_crashes or Sheet(file, job, "crashes").columns.claimed
    if doubtful and not own.claimed and "occupancy" not in own:
        return False
    return ("time" in own or "date" in own) and measures >= (1 if named else 2)


class _Reader:
    def __init__(self, file: Input, job: Job) -> None:
        self._file, self._job = file, job
        self._sheet = sheet = Sheet(file, job, "records")
        self._columns, self._mapping = columns, mapping = sheet.columns, sheet.mapping
        columns.require("station", "detector", "milepost")
        columns.require(*MEASURES)
        wide = {measure: columns.by_lane(measure) for measure in MEASURES}
        self._lanes = sorted({*lanes for lanes in wide.values()})
        self._more = {f"{m}_{lane}": h for m in MEASURES for lane, h in wide[m].items()}
        self._units = {}
        for measure in MEASURES:
            heading = next(iter(wide[measure].values()), None) or columns.heading(measure)
            if self._lanes and heading and not wide[measure]:
                raise BadInput(
                    f"{file.name}: {quoted(heading)} is not by lane, as the other measures are; "
                    + columns.setting(measure, '"" or such as "lane{lane}_' + measure + '"')
                )
            if not heading and getattr(mapping, measure) is None:
                self._refuse_lookalike(measure)
            if len(set(map(columns.unit, wide[measure].values()))) > 1:
                raise BadInput(f"{file.name}: its lanes' {measure} columns are in different units")
            own = columns.unit(heading) if columns.unit(heading) in UNITS[measure] else ""
            self._units[measure] = getattr(mapping, f"{measure}_unit") or own
        if 0 in self._lanes and mapping.first_lane is None:
            raise self._lane_zero()
        self._clock = Clock(sheet, job, self._more)
        self._ends = mapping.stamp == "end" or (self._clock.ends and not mapping.stamp)
        self._period = mapping.period or job.feed.period
        self._surveyed = 0

    def read(self) -> Iterator[Readings | Listing]:
        for table in self._sheet.pieces(self._more):
            stamps = self._clock.stamps(table)
            if self._lanes:
                lanes = np.array([self._lanes], np.int8) + (self._mapping.first_lane == 0)
            else:
                lanes = self._sheet.lanes(table)[:, None]
            stations, own_lanes = self._stations(table)
            names = [[f"{m}_{lane}" for lane in self._lanes] or [m] for m in MEASURES]
            self._sheet.codes(table)
            measures = [
                np.stack([table.numbers(name, count=measure == "volume") for name in own], axis=1)
                for measure, own in zip(MEASURES, names, strict=True)
            ]
            yield from self._listings(table, stations)
            lanes = self._from_left(table, stations, lanes) if own_lanes is None else own_lanes
            self._job.tally(table)
            found = Readings.of(stations, stamps, lanes, measures, period=0, bad=table.bad)
            yield self._converted(found) if len(found.records) else found

    def _stations(self, table: Table) -> tuple[tuple[list[str], Ints], Ints | None]:
        """Each row's station, and its lane if a list of detectors gives that."""
        if "station" not in table and "detector" not in table:
            places = self._sheet.places(table)
            named = [
                " ".join(filter(None, (*p[:2], f"{p[2]:.10g}"))) if p[2] is not None else ""
                for p in places
            ]
            table.put("station", named)
        known = self._job.inventory.detectors
        if "detector" in table and "lane" not in table and not self._lanes:
            words, index = station_names(table, "detector")
            listed = np.array([word in known for word in words]).take(index)
            if listed.any():
                self._job.skip(table, ~listed, "rows", "from a detector that no list has")
                stations, lanes = zip(*(known.get(word, ("", 0)) for word in words), strict=True)
                return (list(stations), index), np.array(lanes)[index, None]
        return self._sheet.stations(table, "station" if "station" in table else "detector"), None

    def _listings(self, table: Table, stations: tuple[list[str], Ints]) -> Iterator[Listing]:
        """Where rows say where their station is, and no list does."""
        if "road" not in table or not ("milepost" in table or "latitude" in table):
            return
        rows = np.flatnonzero(~table.bad)
        rows = rows[np.unique(stations[1][rows], return_index=True)[1]]
        firsts = self._sheet.codes(Table(table.source, table.data.take(rows)))
        places, lanes = (
            self._sheet.places(firsts),
            firsts.integers("lanes", most=MAX_LANES).tolist(),
        )
        for row, place, count, bad in zip(rows, places, lanes, firsts.bad, strict=True):
            name = stations[0][stations[1][row]]
            if all(place[:2]) and not bad and not self._job.inventory.listing(name).road:
                yield Listing(name, *place, count)

    def _from_left(self, table: Table, stations: tuple[list[str], Ints], lanes: Ints) -> Ints:
        if self._mapping.lane_side == "left":
            return lanes
        listed = np.array([self._job.inventory.listing(name).lanes for name in stations[0]])
        own = table.integers("lanes", most=MAX_LANES)
        counts = np.where(own > 0, own, listed.take(stations[1]))
        for row in np.flatnonzero((counts == 0) & lanes.any(axis=1) & ~table.bad)[:1].tolist():
            raise BadInput(
                f"{table.place(row)}: lanes from the right need the station's number of lanes; "
                f"import a station list that has it, or {self._columns.setting('lanes')}"
            )
        turned = np.where(lanes > 0, counts[:, None] + 1 - lanes, 0)
        return np.asarray(np.where((turned <= 0) & (lanes > 0), -1, turned))

    def _converted(self, found: Readings) -> Readings:
        if (beyond := found.records.lane < 0).any():
            why = "in a lane beyond the station's number of lanes"
            self._job.account.leave_out(int(beyond.sum()), "records", why, self._file.name)
            found = replace(found, records=found.records[~beyond], again=found.again[~beyond])
        records, periods = found.records, self._periods(found)
        period = periods.take(records.station)
        hourly = self._units["volume"] == "veh/h"
        if (hourly or self._ends) and not period.all():
            setting = self._columns.setting("period")
            raise BadInput(f"{self._file.name}: its stamps show no regular period; {setting}")
        values = {m: getattr(records, m) * UNITS[m].get(unit, 1) for m, unit in self._units.items()}
        if hourly:
            values["volume"] = (values["volume"] * period / HOUR).astype(np.float32)
        records = replace(records, time=records.time - period * self._ends, **values)
        if self._surveyed < SURVEYED:
            self._surveyed += int(np.count_nonzero(np.fmax(records.volume, records.speed) > 0))
            self._survey(records, period, found.stations)
        return replace(found, records=records, period=periods)

    def _periods(self, found: Readings) -> Ints:
        """By station: the mapping's, else the list's, else the configuration's or the stamps'."""
        inventory, some = self._job.inventory, found.records[: 10 * SURVEYED].in_order()
        listed = (inventory.listing(name).period for name in found.stations)
        declared = np.array(
            [self._mapping.period or each or self._job.feed.period for each in listed]
        )
        if not self._period and not declared[some.station].all():
            self._period = infer_period(some[declared[some.station] == 0], grace=0, final=True)
        heard = np.array([inventory.heard.get(name, Heard(0, 0)).period for name in found.stations])
        periods = np.where(declared > 0, declared, self._period or heard)
        try:
            # At a station that has shown this period before, longer gaps are missing records.
            known = np.where(heard == periods, periods, declared)
            check_periods(some[periods[some.station] > 0], found.stations, periods, known)
        except BadInput as error:
            setting = self._columns.setting("period")
            raise BadInput(f"{self._file.name}: {error}, or {setting}") from error
        return periods

    def _survey(self, records: Records, period: Ints, stations: list[str]) -> None:
        """Refuse what seems to be in other terms than ours, unless the mapping says which."""
        lanes = np.array([self._job.inventory.listing(name).lanes for name in stations])
        for measure, doubt in doubts(records, period, lanes.take(records.station)).items():
            if not self._units[measure]:
                choice = f'"{doubt.unit}" or "{next(iter(UNITS[measure]))}"'
                raise BadInput(
                    f"{self._file.name}: {measure} seems to be in {doubt.unit}, as {doubt.why}; "
                    + self._columns.setting(f"{measure}_unit", choice)
                )
        if self._mapping.first_lane is None and (whole := records.lane == 0).any():
            # Where a station has both, its own count is the sum of its lanes'.
            volume, size = np.nan_to_num(records.volume), len(stations)
            own, parts = (np.bincount(records.station, volume * r, size) for r in (whole, ~whole))
            if own[parts > 0].any() and abs(own[parts > 0].sum() / parts[own > 0].sum() - 1) > 0.1:
                raise self._lane_zero()

    def _lane_zero(self) -> BadInput:
        setting = self._columns.setting("first_lane", "0 or 1")
        return BadInput(f"{self._file.name}: lane 0 may be a lane, or the whole station; {setting}")

    def _refuse_lookalike(self, measure: str) -> None:
        """Other columns are ignored, which must not swallow a measure under another name."""
        for heading in self._columns.headings:
            if re.search(rf"(?<![a-z])({_LOOKALIKES[measure]})", plain(heading)):
                setting = self._columns.setting(measure, f'"{heading[:60]}" or ""')
                raise BadInput(
                    f"{self._file.name}: {quoted(heading)} may be its {measure}; {setting}"
                )


FORMAT = Format("table-records", recognises, lambda file, job: _Reader(file, job).read())
