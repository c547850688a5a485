"""Alarm events: marked for the control room, numbered and stored, and then sent over ZeroMQ."""

import logging
from collections.abc import Mapping
from datetime import datetime

import numpy as np
import zmq
from pydantic_core import to_json

from detector.alarms import Change
from detector.daemon.setup import Setup
from detector.daemon.state.actions import Action
from detector.daemon.state.events import key
from detector.daemon.state.folder import State
from detector.daemon.worker import Standing
from detector.desk import Desk, Event
from detector.scorer import Scores
from feeds.arrays import FOREVER
from feeds.stamps import iso
from feeds.stations import Corridor

MARKS = ("historical", "silenced", "acknowledged", "firing", "announced")

_ENDINGS = frozendict(
    no_data=": its data stopped, so the road is not known to be safe",
    reconfigured=": scoring began anew, so the road is not known to be safe",
    merged=": it is now part of another alarm",
)

log = logging.getLogger(__name__)


class Publisher:
    """An event is stored before it is sent, so its number survives a restart.

    `earlier` are the first events of recent alarms, so that the cap decides each as it did.
    """

    def __init__(
        self, socket: zmq.Socket[bytes], setup: Setup, state: State, earlier: list[Event]
    ) -> None:
        # Replaced whole and never changed, as other threads read it.
        self.open: Mapping[str, Event] = {event["alarm"]: event for event in state.events.open()}
        self._socket = socket
        self._setup = setup
        self._state = state
        self._early: list[Change] = []
        self._unsent: list[Event] = []
        still_open = (event | {"time": event["raised_at"]} for event in self.open.values())
        self._desk = Desk(
            setup.model.operator_model,
            setup.settings.hourly_cap,
            simulated=setup.simulated,
            earlier={event["alarm"]: event for event in (*still_open, *earlier)}.values(),
        )

    def stored(self, until: int = FOREVER) -> bool:
        """Whether every change up to this time has become a stored event."""
        return not self._unsent and all(change.time > until for change in self._early)

    def add(self, changes: list[Change], *, until: int) -> None:
        """Later changes wait, so that the cap does not favour the fastest worker's corridors."""
        changes = self._early + changes
        self._early = [change for change in changes if change.time > until]
        if due := [change for change in changes if change.time <= until]:
            silences = self._state.actions.silences()
            self._unsent += self._desk.events(due, lambda event: _silenced(event, silences))

    def flush(self) -> None:
        """Store and send what is waiting. If storing fails, it goes on waiting."""
        if self._unsent:
            known = self._state.events.known(map(key, self._unsent))
            new = {key(event): event for event in self._unsent if key(event) not in known}
            self._send(list(zip(new, self._marked(list(new.values())), strict=True)))
            self._unsent = []

    def review(self, standings: Mapping[int, Standing]) -> None:
        """Tell of open alarms whose marks have changed, and clear those that no engine holds."""
        if not self.stored():
            return
        drafts = []
        for event in self.open.values():
            number = self._setup.network.corridor(event["road"], event["direction"])
            standing = None if number is None else standings.get(number)
            if not standing or event["alarm"] not in standing.open_alarms:
                drafts.append(event | {"kind": "cleared", "reason": "reconfigured", "score": None})
            elif not event["shadow"]:
                drafts.append(event | {"kind": "updated", "time": iso(standing.now)})
        self._send(
            [
                (None, event)
                for event in self._marked(drafts)
                if event["kind"] == "cleared"
                or any(event[mark] != self.open[event["alarm"]][mark] for mark in MARKS)
            ]
        )

    def _marked(self, events: list[Event]) -> list[Event]:
        if not events:
            return []
        outputs, actions = self._setup.settings.outputs, self._state.actions
        silences = actions.silences()
        acknowledged = actions.latest("acknowledge", {event["alarm"] for event in events})
        newest, marked = dict(self.open), []
        for event in events:
            alarm, cleared = event["alarm"], event["kind"] == "cleared"
            before = newest.get(alarm, {})
            # A new operator_model must not hide the end of an alarm from those who saw it begin.
            event = event | {"shadow": before.get("shadow", event["shadow"])}
            # Once live, always live: whoever was told of an alarm must hear how it ended.
            behind = self._setup.historical(datetime.fromisoformat(event["time"]).timestamp())
            historical = before.get("historical", True) and (behind or cleared)
            silenced = _silenced(event, silences)
            hidden = event["shadow"] or silenced or (historical and not outputs.send_historical)
            newest[alarm] = event | {
                "historical": historical,
                "silenced": silenced,
                "acknowledged": acknowledged.get(alarm, {}).get("operator"),
                "firing": not (hidden or cleared),
                "announced": not (hidden or cleared) or before.get("announced", False),
            }
            marked.append(newest[alarm])
        return marked

    def _send(self, keyed: list[tuple[str | None, Event]]) -> None:
        if not keyed:
            return
        events = self._state.events.add(keyed)
        newest = {**self.open, **{event["alarm"]: event for event in events}}
        self.open = {alarm: event for alarm, event in newest.items() if event["kind"] != "cleared"}
        for event in events:
            self._socket.send(to_json(event))
            if not event["shadow"] and event["kind"] != "updated":
                fields = ("number", "kind", "alarm", "reason", "historical")
                log.info("%s", describe(event), extra={name: event[name] for name in fields})


def _silenced(event: Event, silences: list[Action]) -> bool:
    """A queue that has grown out of its work zone is news again."""
    return any(
        silence["corridor"].casefold() == f"{event['road']} {event['direction']}".casefold()
        and silence["mileposts"][0] <= min(event["mileposts"])
        and max(event["mileposts"]) <= silence["mileposts"][1]
        for silence in silences
    )


def place(event: Event) -> str:
    mileposts = " to ".join(f"{milepost:g}" for milepost in dict.fromkeys(event["mileposts"]))
    simulated = " (simulated)" * bool(event["simulated"])
    return f"{event['road']} {event['direction']}, milepost {mileposts}{simulated}"


def describe(event: Event) -> str:
    """An event on one line, for people."""
    text = f"{event['time']} {event['model']} alarm {event['kind']}: {place(event)}"
    if event["kind"] != "raised":
        return text + _ENDINGS.get(event["reason"], "")
    notes = [f"{event['multiple']:g} times normal"] if event["multiple"] else []
    notes += ["uncalibrated"] * (not event["calibrated"]) + [event["track_record"]]
    if (injury := event.get("injury_chance")) is not None:
        notes.append(f"a crash would have a {injury:.0%} chance of injury")
    return f"{text}: {event['why']} ({'; '.join(notes)})"


def score_message(corridor: Corridor, scores: Scores) -> bytes:
    """A JSON array with the rows that `crashcast score` would write."""
    rows, stations = np.nonzero(scores.scored)
    columns = scores.columns
    values = np.array(list(columns.values()))[:, rows, stations].T
    names = ["time", "station", *columns]
    times = [iso(time) for time in scores.times.tolist()]
    cells = zip(rows.tolist(), stations.tolist(), values.tolist(), strict=True)
    table = [
        dict(zip(names, (times[row], corridor.stations[station], *sample), strict=True))
        for row, station, sample in cells
    ]
    return to_json(table, inf_nan_mode="null")
