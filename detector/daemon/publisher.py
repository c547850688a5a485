"""What goes out over ZeroMQ: numbered alarm events and, if asked for, scores."""

import logging

import numpy as np
import zmq
from pydantic_core import to_json

from detector.alarms import Change
from detector.daemon.journal import Event, Journal
from detector.daemon.status import Status
from detector.scorer import Scores
from feeds.stamps import iso
from feeds.stations import Corridor

log = logging.getLogger(__name__)


class Publisher:
    """An event is stored before it is sent, so its number survives a restart."""

    def __init__(self, socket: zmq.Socket[bytes], journal: Journal, status: Status) -> None:
        self._socket = socket
        self._journal = journal
        self._status = status
        self._unsent: list[Event] = []
        status.open_alarms = {event["alarm"]: event for event in journal.open_alarms()}

    def add(self, changes: list[Change]) -> None:
        operator_model, simulated = self._status.operator_model, self._status.simulated
        self._unsent += [
            change.to_event(operator_model=operator_model, simulated=simulated)
            for change in changes
        ]

    def clear_all(self, reason: str) -> None:
        for event in self._status.open_alarms.values():
            cleared = event | {"kind": "cleared", "reason": reason, "score": None}
            del cleared["number"]
            self._unsent.append(cleared)

    def flush(self) -> None:
        """Store and send what is waiting. If storing fails, it goes on waiting."""
        if not self._unsent:
            return
        events, self._unsent = self._journal.number(self._unsent), []
        for event in events:
            self._socket.send(to_json(event))
            self._status.alarms_raised[event["model"]] += event["kind"] == "raised"
            if event["kind"] == "cleared":
                self._status.open_alarms.pop(event["alarm"], None)
            else:
                self._status.open_alarms[event["alarm"]] = event
            if not event["shadow"] and event["kind"] != "updated":
                log.info(describe(event))


def describe(event: Event) -> str:
    """An event on one line, for people."""
    place = " to ".join(f"{milepost:g}" for milepost in dict.fromkeys(event["mileposts"]))
    return (
        f"{event['time']} {event['model']} alarm {event['kind']}: "
        f"{event['road']} {event['direction']}, milepost {place}"
    ) + " (simulated)" * bool(event["simulated"])


def score_message(corridor: Corridor, scores: Scores, models: list[str]) -> bytes:
    """A JSON array with the rows that `crashcast score` would write."""
    rows, stations = np.nonzero(~np.isnan(scores.values).all(axis=0))
    times = [iso(time) for time in scores.times.tolist()]
    cells = zip(
        rows.tolist(), stations.tolist(), scores.values[:, rows, stations].T.tolist(), strict=True
    )
    table = [
        {"time": times[row], "station": corridor.stations[station]}
        | dict(zip(models, values, strict=True))
        for row, station, values in cells
    ]
    return to_json(table, inf_nan_mode="null")
