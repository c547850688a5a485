"""Agencies' files into a dataset. Until every file has been read, nothing changes."""

import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from feeds import formats
from feeds.arrays import DAY, HOUR
from feeds.crashes import reports_table
from feeds.dataset import Description
from feeds.errors import BadInput
from feeds.files import replacing
from feeds.formats.base import Job
from feeds.imports import incidents, inventory, reading
from feeds.imports.account import Account
from feeds.imports.atlas import Atlas, chart
from feeds.imports.inventory import Incident, Inventory, Listing
from feeds.imports.roads import Roads
from feeds.imports.spool import Spool
from feeds.records import MEASURES, STORED_TIME, Records
from feeds.stamps import iso
from feeds.stations import Network
from feeds.table import quoted
from feeds.table_files import PIECE_ROWS

READING = 0.7  # its share of the time

_STORAGE = frozendict(compression="zstd", write_statistics=["time"])
_SCHEMA = pa.schema(
    {"time": STORED_TIME, "station": pa.dictionary(pa.int32(), pa.string()), "lane": pa.int8()}
    | dict.fromkeys(MEASURES, pa.float32())
)


def update_dataset(
    paths: Sequence[Path],
    out: Path,
    job: Job,
    form: str,
    roads: Sequence[str],
    on_progress: Callable[[float], None],
    *,
    radius: float,
    merge: int,
) -> Account:
    """`roads` keeps only their records. `radius` and `merge` say which reports are one crash."""
    with _claimed(out):
        spool = Spool(out)
        description = Description.of(out)
        job.inventory, job.feed = Inventory.of(out), description.applied_to(job.feed)
        account, read = job.account, []
        # Station lists first, as they say what the others' names mean.
        files = sorted(
            formats.inputs(paths, form, job), key=lambda each: each[1].holds != "stations"
        )
        total, done = sum(file.size for file, _ in files) / READING + 1, 0
        for file, own in files:
            read += reading.read(
                file,
                own,
                job,
                spool,
                unwanted=_unwanted(roads),
                tick=lambda: on_progress((done + file.size * file.progress) / total),  # noqa: B023
            )
            done += file.size
        listed = Roads(each.road for each in job.inventory.listings.values())
        for road in (road for road in roads if not listed.find(road)):
            raise BadInput(f"--road: no station list has the road {quoted(road)}")
        if not (account.records["read"] or account.stations["read"] or read):
            causes = [f"{n:,} {what} {why}" for (what, why), n in account.left_out.most_common(3)]
            raise BadInput(f"{paths[0]}: nothing to import" + "; left out: ".join(["", *causes]))
        spool.refuse_conflicts(str(paths[0]) + " and the others" * (len(paths) > 1))
        zones = (description.timezone, job.zone, *(own.zone for _, own in files), *job.zones)
        account.zone = next(filter(None, zones), job.feed.timezone)
        simulated = description.simulated or any(own.simulated for _, own in files)
        network = chart(job.inventory)
        # In this order, an import that is cut short leaves a dataset that opens.
        job.inventory.save(out)
        Description(timezone=account.zone, simulated=simulated).save(out)
        _write_stations(out, network, job)
        _write_crashes(out, Atlas(network, job.inventory), set(read), job, radius, merge)
        hours = len(spool.hours)
        for _ in _write_records(out, spool, account):
            on_progress(1 - (1 - READING) * len(spool.hours) / hours)
    return account


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    new = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(out, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for path in () if (out / inventory.FILE).exists() else sorted(out.iterdir()):
            if path.name.lower().split(".")[0] in ("records", "stations", "crashes"):
                raise BadInput(
                    f"{path}: import did not write this, and will not change it; "
                    "give it as one of the files, and choose another folder"
                )
        yield
    except BlockingIOError:
        raise BadInput(f"{out}: another import is writing there") from None
    finally:
        os.close(descriptor)
        if new:
            with suppress(OSError):
                out.rmdir()


def _unwanted(roads: Sequence[str]) -> Callable[[Listing], str]:
    find = cache(Roads(roads).find)
    return lambda each: each.excluded or "not on a --road" * bool(roads and not find(each.road))


def _write_stations(out: Path, network: Network | None, job: Job) -> None:
    if network is None:
        (out / "stations.parquet").unlink(missing_ok=True)
        return
    _write(network.to_arrow(network.periods), out / "stations.parquet")
    job.account.unplaced = [*each.stations for each in network.corridors if not each.placed]
    job.account.stations["placed"] = len(network.stations) - len(job.account.unplaced)
    for name, listing in job.inventory.listings.items():
        if not listing.excluded and network.number(name) is None:
            why = "with no milepost, nor coordinates on their road"
            job.account.leave_out(1, "stations", why, name)


def _write_crashes(
    out: Path, atlas: Atlas, read: set[Incident], job: Job, radius: float, merge: int
) -> None:
    account = job.account
    found = incidents.outcomes(job.inventory.entries, atlas, radius=radius, merge=merge)
    # A table with no rows would say that there were no crashes.
    if reports := [*each.reports for each in found]:
        _write(reports_table(reports), out / "crashes.parquet")
    else:
        (out / "crashes.parquet").unlink(missing_ok=True)
    for each in found:
        stands = bool(each.reports) and not each.reports[-1].withdrawn
        account.crashes["matched"] += stands and not each.trouble
        account.crashes["unmatched"] += bool(each.trouble)
        if new := len(read.intersection(each.entries)):
            why = "of a crash that another entry reports, and merged with it"
            account.leave_out(new - (not each.merged), "entries", why)
            if each.trouble:
                crash = incidents.described(each.entries[-1], account.zone)
                account.unmatched.append((crash, each.trouble))


def _write_records(out: Path, spool: Spool, account: Account) -> Iterator[None]:
    """A file for each UTC day, an hour at a time. What was there before wins."""
    for day, group in groupby(spool.hours, lambda start: start // DAY * DAY):
        path, new = out / "records" / f"{iso(day)[:10]}.parquet", set(group)
        with (
            replacing(path, synced=True) as scratch,
            pyarrow.parquet.ParquetWriter(scratch, _SCHEMA, **_STORAGE) as writer,
            ThreadPoolExecutor(1) as thread,
        ):
            tables = _day(path, day, new, spool, account)
            for _ in thread.map(writer.write_table, tables, buffersize=1):
                yield


def _day(path: Path, day: int, new: set[int], spool: Spool, account: Account) -> Iterator[pa.Table]:
    waiting: list[Records] = []
    for start in range(day, day + DAY, HOUR) if path.exists() else sorted(new):
        old = [_stored(path, start, spool)] if path.exists() else []
        both = Records.join([*old, spool.take(start)])
        waiting.append(records := both.in_order())
        account.records["added"] += len(records) - sum(map(len, old))
        account.records["conflicting"] += len(records) < len(both) and both.conflicts()
        if sum(map(len, waiting)) >= PIECE_ROWS:
            yield _table(waiting, spool)
            waiting = []
    if any(map(len, waiting)):
        yield _table(waiting, spool)


def _stored(path: Path, start: int, spool: Spool) -> Records:
    first, stop = (pa.scalar(time * 1000, STORED_TIME) for time in (start, start + HOUR))
    try:
        span = [("time", ">=", first), ("time", "<", stop)]
        table = pyarrow.parquet.read_table(path, filters=span, schema=_SCHEMA).unify_dictionaries()
    except (OSError, pa.ArrowException) as error:
        raise BadInput(f"{path}: cannot be read: {error}") from error
    station = table["station"].combine_chunks()
    return Records(
        table["time"].cast(pa.int64()).to_numpy() // 1000,
        spool.numbers(station.dictionary.to_pylist()).take(station.indices.to_numpy()),
        *(np.asarray(table[name]) for name in ("lane", *MEASURES)),
    )


def _table(parts: list[Records], spool: Spool) -> pa.Table:
    records = Records.join(parts)
    return records.to_arrow(spool.stations).set_column(
        0, "time", pa.array(records.time * 1000, STORED_TIME)
    )


def _write(table: pa.Table, path: Path) -> None:
    with replacing(path, synced=True) as scratch:
        pyarrow.parquet.write_table(table, scratch)
