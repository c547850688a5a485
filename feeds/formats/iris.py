"""What the files of IRIS, Minnesota's ATMS, share."""

import email.utils
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import pyarrow as pa

from feeds import xml_files
from feeds.arrays import Ints
from feeds.errors import BadInput
from feeds.formats.base import Job
from feeds.inputs import Input
from feeds.stamps import local_stamps, moment_of
from feeds.table import Table

NOT_A_LANE = (
    "from a detector that is not in a travel lane of an active station in the configuration"
)


def rooted(tag: str) -> Callable[[Input, Job], bool]:
    return lambda file, _: xml_files.root(file).tag == tag


def times(table: Table, name: str, job: Job) -> Ints:
    """Java's dates. The zone may know an abbreviation, and else it is North America's."""

    def read(word: str) -> datetime:
        try:
            return moment_of(word, "", job.feed.timezone)
        except ValueError:
            with suppress(ValueError):
                if (moment := email.utils.parsedate_to_datetime(word)).tzinfo:
                    return moment
            raise

    return local_stamps(table, name, job.feed, read=read)[0]


def written(file: Input, job: Job) -> int:
    """The time on a file's root element."""
    root = xml_files.root(file)
    stamp = pa.array([root.attributes.get("time_stamp")], pa.string())
    table = Table(
        file.name, pa.table({"time_stamp": stamp}), lines=pa.array([root.line]).to_numpy()
    )
    time = times(table, "time_stamp", job)
    table.check()
    return int(time[0])


def need_configuration(file: Input, job: Job) -> None:
    if not job.inventory.detectors:
        raise BadInput(
            f"{file.name}: only IRIS's configuration, such as metro_config.xml.gz, says where "
            "these detectors are; import it too"
        )
