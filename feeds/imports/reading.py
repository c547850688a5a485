"""One input through its format: its records into a spool, and the rest into the inventory."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from feeds.arrays import Ints
from feeds.errors import BadInput
from feeds.formats.base import Format, Job, Readings
from feeds.imports import clock_change
from feeds.imports.inventory import Incident, Listing, Shape
from feeds.imports.spool import Spool
from feeds.inputs import Input
from feeds.records import Records

MOST_CONFLICTS = 0.2  # share of a file's records that may contradict others of it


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
    account, incidents = job.account, []
    repeated: list[tuple[Records, Ints]] = []
    for found in form.read(file, job):
        match found:
            case Readings():
                account.leave_out(found.empty, "rows", "with no measurement")
                records, again = _wanted(file, found, job, spool, unwanted)
                if again.any():
                    if (settled := clock_change.by_arrival(records, again, job.received)) is None:
                        repeated.append((records[again > 0], again[again > 0]))
                    records = records[again == 0] if settled is None else settled
                _keep(file, records, job, spool)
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
        _keep(file, settled, job, spool)
        why = "in the hour that the clock repeats, with nothing to tell which pass they are of"
        account.leave_out(len(records) - len(settled), "records", why, file.name)
    job.end()
    account.files[form.name] += 1
    return incidents


def _wanted(
    file: Input, found: Readings, job: Job, spool: Spool, unwanted: Callable[[Listing], str]
) -> tuple[Records, Ints]:
    """With the spool's numbers for their stations."""
    records, again = found.records, found.again
    counts = np.bincount(records.station, minlength=len(found.stations))
    highest = np.zeros(len(found.stations), np.int8)
    np.maximum.at(highest, records.station, records.lane)
    periods = np.broadcast_to(found.period, len(counts)).tolist()
    wanted = counts > 0
    for number in np.flatnonzero(wanted).tolist():
        name = found.stations[number]
        if why := unwanted(job.inventory.listing(name)):
            job.account.leave_out(int(counts[number]), "records", f"from a station that is {why}")
            wanted[number] = False
        else:
            job.inventory.hear(file.name, name, int(highest[number]), periods[number])
    if counts[~wanted].any():
        rows = wanted.take(records.station)
        records, again = records[rows], again[rows]
    numbers = np.zeros(len(counts), np.int32)
    numbers[wanted] = spool.numbers([found.stations[each] for each in np.flatnonzero(wanted)])
    return replace(records, station=numbers.take(records.station)), again


def _keep(file: Input, records: Records, job: Job, spool: Spool) -> None:
    if not len(records):
        return
    some = records[:50_000]
    if (conflicts := some.conflicts()) > max(MOST_CONFLICTS * len(some), 3):
        raise BadInput(
            f"{file.name}: {conflicts:,} of {len(some):,} records repeat a station, lane and time "
            "with other values. Has a spreadsheet dropped the seconds, or does the mapping lack "
            "the column for lane or direction?"
        )
    account = job.account
    account.records["read"] += len(records)
    ends = [int(records.time.min()), int(records.time.max()), *(account.span or ())]
    account.span = min(ends), max(ends)
    spool.add(records)
