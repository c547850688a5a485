"""What goes out over ZeroMQ: numbered alarm events and, if asked for, scores."""

import logging

import numpy as np
import zmq
from pydantic_core import to_json

from detector.alarms import Change
from detector.daemon.journal import Journal
from detector.daemon.status import Status
from detector.desk import Desk, Event
from detector.scorer import Scores
from feeds.stamps import iso
from feeds.stations import Corridor

log = logging.getLogger(__name__)


class Publisher:
    """An event is stored before it is sent, so its number survives a restart."""

    def __init__(
        self, socket: zmq.Socket[bytes], journal: Journal, status: Status, cap: int
    ) -> None:
        self._cap = cap
        self._socket = socket
        self._journal = journal
        self._status = status
        self._unsent: list[Event] = []
        status.open_alarms = {event["alarm"]: event for event in journal.open_alarms()}

    def rewind(self) -> None:
        """Before the journal is replayed, so that the cap decides each alarm as it did."""
        status = self._status
        self._early: list[Change] = []
        self._desk = Desk(
            status.operator_model,
            self._cap,
            simulated=status.simulated,
            earlier=self._journal.raised(),
        )

    def add(self, changes: list[Change], *, until: int) -> None:
        """Later changes wait, so that the cap does not favour the fastest worker's corridors."""
        changes = self._early + changes
        self._early = [change for change in changes if change.time > until]
        self._unsent += self._desk.events(change for change in changes if change.time <= until)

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
            if event["kind"] == "raised":
                self._status.alarms_raised[event["model"]] += 1
                self._status.alarms_capped += event["capped"]
            if event["kind"] == "cleared":
                self._status.open_alarms.pop(event["alarm"], None)
            else:
                self._status.open_alarms[event["alarm"]] = event
            if not event["shadow"] and event["kind"] != "updated":
                log.info(describe(event))


def describe(event: Event) -> str:
    """An event on one line, for people."""
    place = " to ".join(f"{milepost:g}" for milepost in dict.fromkeys(event["mileposts"]))
    text = (
        f"{event['time']} {event['model']} alarm {event['kind']}: "
        f"{event['road']} {event['direction']}, milepost {place}"
    ) + " (simulated)" * bool(event["simulated"])
    if event["kind"] != "raised":
        return text
    notes = [f"{event['multiple']:g} times normal"] if event["multiple"] else []
    notes += ["uncalibrated"] * (not event["calibrated"]) + [event["track_record"]]
    return f"{text}: {event['why']} ({'; '.join(notes)})"


def score_message(corridor: Corridor, scores: Scores) -> bytes:
    """A JSON array with the rows that `crashcast score` would write."""
    rows, stations = np.nonzero(scores.scored)
    values = np.stack([column[rows, stations] for column in scores.columns.values()], axis=1)
    names = list(scores.columns)
    times = [iso(time) for time in scores.times.tolist()]
    cells = zip(rows.tolist(), stations.tolist(), values.tolist(), strict=True)
    table = [
        {"time": times[row], "station": corridor.stations[station]}
        | dict(zip(names, sample, strict=True))
        for row, station, sample in cells
    ]
    return to_json(table, inf_nan_mode="null")
