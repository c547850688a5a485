"""The findings in words, the same in the terminal and on the page."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from replay.display import listed, percent, some

# The standard error of an AUC near 0.6, with one crash and many controls.
AUC_ERROR = 0.3


def verdict(summary: Mapping[str, Any]) -> list[str]:
    parts = (_training, _units, _directions, _faults, _coverage)
    return [*part(summary) for part in parts]


def detector(each: Mapping[str, Any]) -> str:
    return f"{each['station']}" + f" lane {each['lane']}" * bool(each["lane"])


def _training(summary: Mapping[str, Any]) -> Iterator[str]:
    if not (crashes := summary["crashes"]):
        yield "Not enough to train on: there is no crash log. The day-one rules need none."
        return
    usable = crashes["usable"]
    count = f"{usable:,} of {crashes['crashes']:,} crashes have a station, data and a control"
    if crashes["enough"]:
        margin = min(1.96 * AUC_ERROR / (usable / 3) ** 0.5, 0.5)
        worth = "enough to train on" if margin <= 0.15 else "enough to train on, but only just"
        yield (
            f"{worth.capitalize()}: {count}. Judged on the last third of them, an AUC would be "
            f"known to about ±{margin:.2f}."
        )
    else:
        yield (
            f"Not enough to train on: {count}, and {crashes['needed']} are needed. A control is "
            f"the same time in another week, and the records span {crashes['weeks']:g} weeks."
        )
    if crashes["reports_unplaced"]:
        yield f"Crash reports with no station near, left out: {crashes['reports_unplaced']:,}."
    if silence := crashes["silence"]:
        yield (
            f"The crash log has nothing from {silence[0][:10]} to {silence[1][:10]}. If it does "
            "not cover those days, they would pass for days without crashes."
        )


def _units(summary: Mapping[str, Any]) -> Iterator[str]:
    if not summary["units"]:
        yield "No measure seems to be in a wrong unit."
    for each in summary["units"]:
        names = each["stations"]
        where = f" at {some(names)}" if names else ""
        at = "at the first " * (len(names) > 1)
        yield (
            f"Suspected wrong unit: {each['measure']} seems to be in {each['unit']}{where}, as "
            f"{at}{each['why']}."
        )


def _directions(summary: Mapping[str, Any]) -> Iterator[str]:
    runs = Counter(each["runs"] for each in summary["corridors"])
    if runs and not runs["backwards"]:
        unknown = f", though too few queues show it on {runs['unknown']:,} of {runs.total():,}"
        yield f"No corridor seems to run against its direction{unknown * bool(runs['unknown'])}."
    for each in summary["corridors"]:
        if each["runs"] == "backwards":
            yield (
                f"{each['name']} seems to run backwards: {each['evidence']}. Look at its direction "
                "and mileposts."
            )


def _faults(summary: Mapping[str, Any]) -> Iterator[str]:
    faults: Sequence[Mapping[str, Any]] = summary["faults"]
    if faults:
        rules = listed(dict(Counter(each["rule"] for each in faults).most_common()))
        yield (
            f"{len(set(map(detector, faults))):,} of {summary['detectors']:,} detectors failed "
            f"({rules}), which leaves out {percent(summary['failed_share'])} of the readings."
        )
    else:
        yield f"None of the {summary['detectors']:,} detectors failed."
    if summary["impossible_readings"]:
        yield f"Impossible readings, treated as missing: {listed(summary['impossible_readings'])}."
    if loops := summary["estimated_speed"]:
        yield f"Speed is estimated, not measured, at {some(list(map(detector, loops)))}."


def _coverage(summary: Mapping[str, Any]) -> Iterator[str]:
    empty = summary["days_without_records"]
    yield (
        f"{summary['records']:,} records cover {percent(summary['coverage'])} of the time from "
        f"{summary['from']} to {summary['until']}, at the stations that have any."
        + f" Days with no record: {empty:,}."
        * bool(empty)
    )
    for names, what in (
        (
            list(map(detector, summary["sparse_detectors"])),
            "Detectors with under 60% of their readings",
        ),
        (summary["stations_without_records"], "Stations with no records"),
        (summary["stations_unplaced"], "Stations with no place, and so not trained on"),
    ):
        if names:
            yield f"{what}: {some(names)}."
    if not summary["timezone"]:
        yield "It has no time zone, so the time of day is UTC's. Set timezone in dataset.toml."
