"""What the commands that go through a dataset share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress

from detector.model import Model
from detector.settings import LabelSettings
from feeds.crashes import CrashLog, Report
from feeds.dataset import Dataset
from feeds.errors import BadInput
from feeds.stations import Network


@contextmanager
def progress(task: str, total: int) -> Iterator[Callable[[float], None]]:
    """A bar on standard error, shown only on a terminal. Call the value to advance it."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    with Progress(console=Console(stderr=True), transient=True) as bars:
        bar = bars.add_task(task, total=total)
        yield lambda done: bars.advance(bar, done)


def fitted(model: Model, dataset: Dataset) -> Model:
    """The model as it reads this dataset. Refuses data that it cannot read."""
    check_lanes(dataset, [name for name, p in model.predictors.items() if p.level == "lane"])
    try:
        return model.fitted_to(dataset.periods).on(dataset.feed)
    except BadInput as error:
        raise BadInput(f"{dataset.folder}: {error}") from error


def check_lanes(dataset: Dataset, lane_models: list[str]) -> None:
    if lane_models and not dataset.by_lane.any():
        raise BadInput(
            f"{dataset.folder}: its records are for whole stations, "
            f"but lanes are needed by {', '.join(lane_models)}"
        )


def by_corridor(reports: list[Report], network: Network) -> list[list[Report]]:
    """Each corridor's reports, routed as the daemon routes them."""
    log = CrashLog(network)
    routed: list[list[Report]] = [[] for _ in network.corridors]
    for report in reports:
        for number, each in log.add(report):
            routed[number].append(each)
    return routed


def unplaced(reports: list[Report], dataset: Dataset, rules: LabelSettings) -> int:
    """Reports in these days with no station near: often a road that is spelled another way."""
    network, (first, last) = dataset.network, dataset.span
    count = 0
    for report in {report.key: report for report in reports}.values():
        if first <= report.time <= last and not report.withdrawn:
            number = network.corridor(report.road, report.direction)
            corridor = None if number is None else network.corridors[number]
            count += corridor is None or corridor.station_at(report.milepost, rules.radius) is None
    return count
