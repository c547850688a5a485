"""One input through its format: its records into a spool, and the rest into the inventory."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from feeds.arrays import Ints
from feeds.formats.base import Format, Job, Readings
from feeds.imports import clock_change
from feeds.imports.inventory import Incident, Listing, Shape
from feeds.imports.spool import Spool
from feeds.inputs import Input
from feeds.records import Records


def read(
    file: Input,
    form: Format,
    job: Job,
    spool: Spool,
    *,
    unwanted: Callable[[Listing], str] = lambda listing: listing.excluded,
    tick: Callable[[], None] = lambda: None,
) -> list[Incident]:
    """Gives the incidents read. `unwanted` says why a station's records are left out, if so."""
    job = job.begin(form)
    account, incidents, stations = job.account, [], _Stations(file, job, spool, unwanted)
    repeated: list[tuple[Records, Ints]] = []
    for found in form.read(file, job):
        match found:
            case Readings():
                account.leave_out(found.empty, "rows", "with no measurement")
                records, again = stations.wanted(found)
                if again.any():
                    if (settled := clock_change.by_arrival(records, again, job.received)) is None:
                        repeated.append((records[again > 0], again[again > 0]))
                    records = records[again == 0] if settled is None else settled
                _keep(records, job, spool)
                tick()
            case Listing() if found.excluded:
                job.inventory.add(found, account.stations)
                account.leave_out(1, "stations", found.excluded)
            case Listing() | Shape():
                job.inventory.add(found, account.stations)
                account.stations["read"] += isinstance(found, Listing)
            case Incident():
                job.inventory.add(found, account.crashes)
                account.crashes["read"] += found.crash
                incidents.append(found)
    if repeated:
        records = Records.join([part for part, _ in repeated])
        settled = clock_change.by_order(records, np.concatenate([again for _, again in repeated]))
        _keep(settled, job, spool)
        why = "in the hour that the clock repeats, with nothing to tell which pass they are of"
        account.leave_out(len(records) - len(settled), "records", why, file.name)
    job.end()
    account.files[form.name] += 1
    return incidents


class _Stations:
    """One file's stations: which are wanted, and the spool's number for each."""

    def __init__(
        self, file: Input, job: Job, spool: Spool, unwanted: Callable[[Listing], str]
    ) -> None:
        self._file, self._job, self._spool, self._unwanted = file, job, spool, unwanted
        self._met: dict[tuple[str, int, int], int] = {}
        self._causes: list[str] = []  # for those numbered -1, -2 and so on

    def wanted(self, found: Readings) -> tuple[Records, Ints]:
        records, again = found.records, found.again
        highest = np.full(len(found.stations), -1, np.int8)
        np.maximum.at(highest, records.station, records.lane)
        periods = np.broadcast_to(found.period, len(highest)).tolist()
        keys = zip(found.stations, highest.tolist(), periods, strict=True)
        numbers = [self._met[key] if key in self._met else self._meet(*key) for key in keys]
        records = replace(records, station=np.array(numbers, np.int32).take(records.station))
        if (kept := records.station >= 0).all():
            return records, again
        for cause, count in enumerate(np.bincount(-1 - records.station[~kept]).tolist()):
            why = f"from a station that is {self._causes[cause]}"
            self._job.account.leave_out(count, "records", why)
        return records[kept], again[kept]

    def _meet(self, name: str, lanes: int, period: int) -> int:
        if lanes < 0:
            return 0
        if why := self._unwanted(self._job.inventory.listing(name)):
            self._causes += [why] * (why not in self._causes)
            number = -1 - self._causes.index(why)
        else:
            self._job.inventory.hear(self._file.name, name, lanes, period)
            number = int(self._spool.numbers([name])[0])
        return self._met.setdefault((name, lanes, period), number)


def _keep(records: Records, job: Job, spool: Spool) -> None:
    if not len(records):
        return
    account = job.account
    account.records["read"] += len(records)
    ends = [int(records.time.min()), int(records.time.max()), *(account.span or ())]
    account.span = min(ends), max(ends)
    spool.add(records)
