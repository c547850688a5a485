"""An IRIS day archive: a zip or folder with one array for each detector and measure."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from itertools import batched
from pathlib import PurePath
from zoneinfo import ZoneInfo

import numpy as np

from feeds.arrays import DAY, Bools, Floats, Ints
from feeds.errors import BadInput
from feeds.formats import iris
from feeds.formats.base import Format, Job, Readings
from feeds.inputs import Input, zip_members

PERIODS = (30, 20, 15, 10, 5)  # by preference, where a detector is stored in several
SCANS = 60  # a second

_MEMBER = re.compile(r"(.+)\.(?:[vcs](\d\d?)|vlog|vlg)")
_TYPES = frozendict(v="i1", c=">i2", s="i1")  # vehicles, scans and mph


def is_day(names: list[str]) -> bool:
    return 2 * sum(bool(_MEMBER.fullmatch(name)) for name in names) > len(names)


def recognises(file: Input, _: Job) -> bool:
    """Any other folder or zip has been unpacked by now."""
    return bool(file.path and (file.path.is_dir() or file.head.startswith(b"PK\x03\x04")))


def read(file: Input, job: Job) -> Iterator[Readings]:
    assert file.path
    iris.need_configuration(file, job)
    detectors = job.inventory.detectors
    with ExitStack() as stack:
        if file.path.is_dir():
            members = {path.name: path for path in file.path.iterdir() if path.is_file()}
        else:
            zip_members(file.path)
            archive = stack.enter_context(zipfile.ZipFile(file.path))
            members = {PurePath(n).name: zipfile.Path(archive, n) for n in archive.namelist()}  # type: ignore[misc]

        def content(name: str, size: int) -> bytes | None:
            if name not in members:
                return None
            try:
                with members[name].open("rb") as member:
                    return member.read(size + 1)
            except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError) as error:
                raise BadInput(f"{file.name}: {name}: {error}") from error

        stored: dict[str, set[str | None]] = {}
        for match in filter(None, map(_MEMBER.fullmatch, sorted(members))):
            stored.setdefault(match[1], set()).add(match[2])
        job.account.leave_out(len(stored.keys() - detectors.keys()), "arrays", iris.NOT_A_LANE)
        unread = [name for name in stored if name in detectors]
        total = len(unread)
        for period in PERIODS:
            names = [name for name in unread if str(period) in stored[name]]
            unread = [name for name in unread if str(period) not in stored[name]]
            times, skipped = _slots(file, job, period) if names else (np.empty(0, int),) * 2
            for some in batched(names, 200, strict=False):
                measures = [
                    np.array([_values(n, kind, period, content, job) for n in some]).reshape(-1, 1)
                    for kind in _TYPES
                ]
                stations, lanes = zip(*(detectors[name] for name in some), strict=True)
                index = np.repeat(np.arange(len(some)), len(times))
                file.progress += len(some) / total
                yield Readings.of(
                    (list(stations), index),
                    (np.tile(times, len(some)), np.zeros(len(index), np.int8)),
                    np.array(lanes)[index, None],
                    measures,
                    period=period,
                    bad=np.tile(skipped, len(some)),
                )
        why = "stored vehicle by vehicle, or every 6 s; have IRIS bin them at 30 s"
        job.account.leave_out(len(unread), "detectors", why, file.name)


def _slots(file: Input, job: Job, period: int) -> tuple[Ints, Bools]:
    """The time of each, and whether the clock skips it. A repeated hour overwrites itself."""
    if not job.feed.timezone:
        raise BadInput(f"{file.name}: its slots go by the local clock; import it with --timezone")
    try:
        date = re.findall(r"\d{8}", PurePath(file.name).name)[-1]
        midnight = datetime.strptime(date, "%Y%m%d").replace(tzinfo=ZoneInfo(job.feed.timezone))
    except IndexError, ValueError:
        raise BadInput(
            f"{file.name}: only its name gives its day, as in 20181007.traffic"
        ) from None
    clock = [midnight + timedelta(seconds=second) for second in range(0, DAY, period)]
    first, last = (np.array([each.replace(fold=n).timestamp() for each in clock]) for n in (0, 1))
    return last.astype(np.int64), last < first


def _values(
    detector: str, kind: str, period: int, content: Callable[[str, int], bytes | None], job: Job
) -> Floats:
    """Vehicles, percent or mph. The day that is still being written ends early."""
    name, dtype = f"{detector}.{kind}{period}", np.dtype(_TYPES[kind])
    values = np.full(DAY // period, np.nan, np.float32)
    data = content(name, size := len(values) * dtype.itemsize) or b""
    if len(data) > size or len(data) % dtype.itemsize:
        job.account.leave_out(1, "arrays", "that are not the size of a day", name)
        return values
    values[: len(data) // dtype.itemsize] = np.frombuffer(data, dtype)
    values[(values < 0) | (values > (SCANS * period if kind == "c" else 127))] = np.nan
    return values * 100 / (SCANS * period) if kind == "c" else values


FORMAT = Format("iris-archive", recognises, read)
