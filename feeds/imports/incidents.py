"""From the entries of crash logs to one report for each crash."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from feeds.arrays import DAY, HOUR, MINUTE
from feeds.crashes import KABCO, LOGGING_DELAY, Report, kabco, logged_in_turn
from feeds.imports.atlas import Atlas, Unplaced
from feeds.imports.inventory import Incident
from feeds.stamps import iso

# The id of an alarm that was handed to IRIS, which puts its link's name and an underscore in front.
OURS = re.compile(r"(?:.*_)?(cc-[a-z2-7]{6})", re.IGNORECASE)


@dataclass(frozen=True)
class Outcome:
    """What became of one crash."""

    entries: list[Incident]  # as they were read, the newest last
    reports: list[Report]  # its versions, if it has a place
    trouble: str = ""  # why it matches no station
    merged: bool = False  # into an earlier crash


def outcomes(
    incidents: list[Incident], atlas: Atlas, *, radius: float, merge: int
) -> list[Outcome]:
    """In order of time. `radius` is in miles, and `merge` in minutes."""
    found = [_outcome(*crash, atlas, radius) for crash in _crashes(incidents)]
    found.sort(key=lambda each: each.reports[-1].time if each.reports else each.entries[-1].time)
    recent: defaultdict[object, deque[int]] = defaultdict(deque)  # the crashes kept, by corridor
    seen = set()
    for number, each in enumerate(found):
        for report in each.reports[-1:]:
            kept = recent[report.road, report.direction]
            while kept and found[kept[0]].reports[-1].time < report.time - merge * MINUTE:
                kept.popleft()
            miles = (abs(found[other].reports[-1].milepost - report.milepost) for other in kept)
            near = [
                other for other, far in zip(kept, miles, strict=True) if round(far, 6) <= radius
            ]
            if near and each.entries[-1].doubled:
                first = found[near[0]].reports
                worst = max(
                    first[-1].severity, report.severity, key=lambda s: KABCO.find(kabco(s) or "?")
                )
                first[-1] = replace(first[-1], severity=worst)
            elif report.key not in seen:
                seen.add(report.key)
                kept.extend([number] * (not report.withdrawn))
                continue
            found[number] = Outcome(each.entries, [], merged=True)
    return found


def described(crash: Incident, zone: str) -> str:
    """
    >>> described(Incident(0, "I-5", "N", 2.5, id="a"), "")
    'a 1970-01-01T00:00:00Z I-5 N 2.5'
    """
    place = crash.point if crash.milepost is None else crash.milepost
    parts = (crash.id, iso(crash.time, zone), crash.road, crash.direction, place)
    return " ".join(str(part) for part in parts if part not in ("", None))


def _crashes(incidents: list[Incident]) -> Iterator[tuple[str, list[Incident]]]:
    """The id and the entries of each. A chain of replacements goes by its first id."""
    parents = {each.id: each.replaces for each in incidents if each.replaces}
    groups: defaultdict[str, list[Incident]] = defaultdict(list)
    for each in incidents:
        first, passed = each.id, list[str]()
        while first in parents and len(passed) <= len(parents):
            passed.append(first)
            first = parents[first]
        parents |= dict.fromkeys((name for name in passed if name != first), first)
        if first:
            groups[first].append(each)
        elif each.crash:
            yield "", [each]
    for name, group in groups.items():
        if not any(each.crash for each in group):
            continue
        if any(each.replaces for each in group):
            yield name, sorted(group, key=lambda each: (each.time, bool(each.replaces)))
            continue
        apart: list[list[Incident]] = []
        for each in group:
            if same := next((other for other in apart if _corrects(each, other[-1])), None):
                same.append(each)
            else:
                apart.append([each])
        for number, entries in enumerate(sorted(apart, key=lambda own: min(e.time for e in own))):
            yield f"{name}#{number + 1}" if number else name, entries


def _corrects(new: Incident, old: Incident) -> bool:
    """Of two with one id. Report numbers start again, and agencies share them."""
    places = [(each.road, each.direction, each.milepost, each.point) for each in (new, old)]
    meant = places[0] == places[1] or new.withdrawn or new.logged_at is not None
    return abs(new.time - old.time) < (DAY if meant else HOUR)


def _outcome(name: str, entries: list[Incident], atlas: Atlas, radius: float) -> Outcome:
    if OURS.fullmatch(name):
        return Outcome(entries, [], "it began as one of crashcast's own alarms")
    versions = list({each.logged_at: each for each in entries}.values())
    if any(each.replaces for each in entries):
        last = entries[-1]
        gone = not last.crash or bool(last.excluded)
        versions = [replace(last, time=entries[0].time, withdrawn=gone)]
    reports, trouble = [], ""
    for each in versions:
        try:
            report, trouble = _report(name, each, atlas, radius)
            reports.append(report)
        except Unplaced as error:
            trouble = str(error)
    if excluded := entries[-1].excluded:
        return Outcome(entries, [each for each in reports if each.withdrawn], excluded)
    return Outcome(entries, logged_in_turn(reports), trouble)


def _report(name: str, crash: Incident, atlas: Atlas, radius: float) -> tuple[Report, str]:
    road, direction, milepost = atlas.place(crash)
    network, lanes, trouble = atlas.network, 0, ""
    if network is None or (number := network.corridor(road, direction)) is None:
        trouble = "no station is on that road, in that direction"
    elif (station := network.corridors[number].station_at(milepost, radius)) is None:
        trouble = f"no station is within {radius:g} mi"
    else:
        lanes = int(network.corridors[number].lanes[station])
    lane = crash.lane if crash.lane >= 0 else max(lanes + 1 + crash.lane, 0)
    logged_at = crash.time + LOGGING_DELAY if crash.logged_at is None else crash.logged_at
    details = (name, lane, crash.severity, crash.withdrawn)
    return Report(crash.time, road, direction, milepost, logged_at, *details), trouble
