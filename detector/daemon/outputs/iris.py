"""IRIS's incident feed: a page that IRIS polls, with a line for each alarm."""

import base64
import hashlib
from collections.abc import Callable, Iterable

import numpy as np

from detector.desk import Event
from feeds.errors import BadInput
from feeds.imports.incidents import OURS
from feeds.stations import Network
from feeds.table import Table

_BOUNDS = frozendict(N="NB", E="EB", S="SB", W="WB")


def check(network: Network) -> None:
    for corridor in network.corridors:
        if corridor.direction not in _BOUNDS:
            raise BadInput(f"outputs.iris needs N, E, S or W as the direction of {corridor.name}")
    for number in np.flatnonzero(np.isnan(network.coordinates).any(axis=1)).tolist():
        station = network.stations[number]
        raise BadInput(f"outputs.iris needs a latitude and longitude for station {station}")


def incident_id(alarm: str) -> str:
    """IRIS has 16 characters for the link's name and this, and cannot quote a comma."""
    return "cc-" + base64.b32encode(hashlib.sha256(alarm.encode()).digest())[:6].decode().lower()


def page(alarms: Iterable[Event], network: Network) -> str:
    """Always a HAZARD, as no alarm is a known crash. It stays put, or IRIS would make another."""
    lines = []
    for event in alarms:
        origin = network.number(event["alarm"].partition("/")[2].rpartition("/")[0])
        if event["firing"] and origin is not None:
            latitude, longitude = network.coordinates[origin]
            name, bound = incident_id(event["alarm"]), _BOUNDS[event["direction"]]
            lines.append(f"{name},HAZARD,,{latitude:.6f},{longitude:.6f},,{bound}\n")
    return "".join(lines)


def reject_echoes(reports: Table, announced: Callable[[], list[str]]) -> None:
    """What IRIS is given comes back in its own incidents, where it would prove its alarm right."""
    for column in ("id", "replaces"):
        ids = [match and match[1].lower() for match in map(OURS.fullmatch, reports.texts(column))]
        if any(ids):
            ours = set(map(incident_id, announced()))
            echoes = np.array([each in ours for each in ids])
            reports.reject(echoes, column, "is one of crashcast's own alarms, and not a crash")
