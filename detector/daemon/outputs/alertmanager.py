"""Alertmanager's v2 API. It forgets an alert that is not sent again, as it should if we die."""

import math
import time
from collections.abc import Iterator

from detector.daemon.publisher import Publisher, place
from detector.desk import Event
from detector.export import HARM_COLUMNS
from feeds.stamps import iso

# Times the wait between sendings, for which an alert outlives the last. Prometheus does the same.
LIFETIME = 4


class Alertmanager:
    def __init__(self, publisher: Publisher, resend: float) -> None:
        self._publisher = publisher
        self._resend = resend
        self._sent = -math.inf

    def messages(self, events: list[Event]) -> Iterator[tuple[int, object]]:
        if not events and time.monotonic() < self._sent + self._resend:
            return
        firing = [event for event in self._publisher.open.values() if event["firing"]]
        newest = {e["alarm"]: e for e in sorted(events + firing, key=lambda e: e["number"])}
        # Even with nothing to say, so that an outage is known before it matters.
        yield events[-1]["number"] if events else 0, list(map(self._alert, newest.values()))
        self._sent = time.monotonic()

    def _alert(self, event: Event) -> object:
        now = int(time.time())
        incident = event["model"] == "incident"
        labels = {name: event[name] for name in ("alarm", "model", "road", "direction")}
        notes = ("why", "track_record", "acknowledged", "reason", *HARM_COLUMNS)
        return {
            "labels": labels
            | {
                "alertname": "PossibleCrash" if incident else "CrashRisk",
                "severity": "critical" if incident else "warning",
                "simulated": str(event["simulated"]).lower(),
            },
            "annotations": {"summary": place(event), "calibrated": str(event["calibrated"]).lower()}
            | {name: str(event[name]) for name in notes if event.get(name)},
            "startsAt": min(event["raised_at"], iso(now - 1)),
            "endsAt": iso(now + math.ceil(LIFETIME * self._resend) + 1 if event["firing"] else now),
        }
