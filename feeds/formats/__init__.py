"""The formats that agencies' files come in. To add one, write its module and list it here."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from feeds import xml_files
from feeds.errors import BadInput
from feeds.formats import (
    iris_archive,
    iris_config,
    iris_incidents,
    iris_samples,
    pems_5min,
    pems_chp,
    pems_meta,
    pems_raw,
    pems_realtime,
    sumo,
    table_crashes,
    table_records,
    table_stations,
)
from feeds.formats.base import Format, Job
from feeds.formats.columns import headings_of
from feeds.inputs import Input, unpacked
from feeds.table import quoted

_XML = (iris_config.FORMAT, iris_samples.FORMAT, iris_incidents.FORMAT, *sumo.FORMATS)
_PEMS = (pems_meta, pems_raw, pems_5min, pems_chp, pems_realtime)
_TABLES = (table_records.FORMAT, table_stations.FORMAT, table_crashes.FORMAT)
FORMATS = (iris_archive.FORMAT, *_XML, *(module.FORMAT for module in _PEMS), *_TABLES)
_NEEDS = (
    "; records need a time, a station and a measure, and stations and crashes a milepost or "
    "coordinates: name those columns in a --mapping, or give its --format"
)


class Unrecognised(BadInput):
    """Not of any format."""


def inputs(paths: Sequence[Path], name: str, job: Job) -> Iterator[tuple[Input, Format]]:
    """All that the paths hold. In a folder, zip or workbook, what has no format is passed over."""
    for path in paths:
        strangers, found = [], False
        for file in unpacked(path, iris_archive.is_day):
            try:
                yield file, recognise(file, name, job, alone=file.path == path)
                found = True
            except Unrecognised as error:
                strangers.append(error)
        if not found:
            raise strangers[0] if strangers else BadInput(f"{path}: holds no file")
        for stranger in strangers:
            job.account.note(f"Passed over {stranger}.")


def named(name: str) -> list[Format]:
    """By a format's name, or a family's such as pems. No name is all of them."""
    start = f"{name.lower().replace('_', '-')}-" * bool(name)
    if not (found := [each for each in FORMATS if f"{each.name}-".startswith(start)]):
        names = ", ".join(each.name for each in FORMATS)
        raise BadInput(f"the format {quoted(name)} is not one of {names}")
    return found


def recognise(file: Input, name: str, job: Job, *, alone: bool = True) -> Format:
    """A file that was given `alone` is taken at the user's word, if that names one format."""
    candidates = named(name)
    try:
        if iris_archive.FORMAT.recognises(file, job):
            return iris_archive.FORMAT
        if not file.head.strip():
            raise BadInput(f"{file.name}: the file is empty")
        if xml := xml_files.is_xml(file):
            candidates = [each for each in candidates if each in _XML]
        elif file.head.startswith(b"PAR1"):
            candidates = [each for each in candidates if each in _TABLES]
        else:
            candidates = [each for each in candidates if each not in _XML]
        # An agency's own layout is more telling than headings that might be anyone's.
        if found := next((each for each in candidates if each.recognises(file, job)), None):
            return found
        if (
            len(candidates) == 1
            and name
            and alone
            and not xml
            and candidates[0] is not iris_archive.FORMAT
        ):
            return candidates[0]
        has = [xml_files.root(file).tag] if xml else headings_of(file, job)
    except BadInput as error:
        # A stray picture is no loss, but a damaged download would be.
        raise error if alone or file.head.startswith(b"\x1f\x8b") else Unrecognised(error) from None
    advice = "" if xml else _NEEDS
    raise Unrecognised(
        f"{file.name}: not recognised{f' as {name}' * bool(name)}, from "
        f"{', '.join(map(quoted, has[:12]))}{advice}"
    )
