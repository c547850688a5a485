"""Carrying stored events to one output, from a thread of its own, until they arrive."""

import logging
from collections.abc import Iterator
from typing import Protocol

from pydantic import HttpUrl

from detector.daemon.errand import Errand, http_client
from detector.daemon.outputs.alertmanager import Alertmanager
from detector.daemon.outputs.webhook import Webhook
from detector.daemon.publisher import Publisher
from detector.daemon.setup import digest
from detector.daemon.state.folder import State
from detector.desk import Event
from detector.settings import OutputSettings

POLL = 0.2  # seconds
# These say that the message itself is at fault, and so would block all others for good.
HOPELESS = (400, 413, 422)

log = logging.getLogger(__name__)


class Output(Protocol):
    def messages(self, events: list[Event]) -> Iterator[tuple[int, object]]:
        """What to post of these events, each with the number up to which it accounts for them."""


class Courier(Errand):
    """Delivers in order and at least once. A new output starts from the next event."""

    def __init__(
        self, name: str, url: str, output: Output, state: State, *, historical: bool
    ) -> None:
        super().__init__(name, f"output {digest(url)}", state.database)
        self.refusals = 0
        self._url = url
        self._output = output
        self._state = state
        self._historical = historical
        self.place = state.events.last if self.place is None else self.place
        self.note_place()

    def run(self) -> None:
        with http_client(self._url) as self._client:
            super().run()

    def turn(self) -> float:
        page = self._state.events.after(self.place)
        events = [each for each in page if each.get("announced")]
        events = [each for each in events if self._historical or not each["historical"]]
        for number, body in self._output.messages(events):
            if self.stop.is_set():
                return 0
            # The answer's body is never read, however long it is.
            with self._client.stream("POST", self._url, json=body) as response:
                if response.status_code in HOPELESS:
                    self.refusals += 1
                    log.error("%s refused a message with %d", self.name, response.status_code)
                else:
                    response.raise_for_status()
            self.succeeded()
            self.place = max(self.place, number)
        self.place = page[-1]["number"] if page else self.place
        return 0 if page else POLL


def couriers(settings: OutputSettings, state: State, publisher: Publisher) -> list[Courier]:
    def each(kind: str, urls: tuple[HttpUrl, ...]) -> Iterator[tuple[str, str]]:
        return ((f"{kind}-{number}", str(url)) for number, url in enumerate(urls, 1))

    outputs: list[tuple[str, str, Output]] = [
        (name, url, Webhook()) for name, url in each("webhook", settings.webhooks)
    ]
    outputs += [
        (name, f"{url.rstrip('/')}/api/v2/alerts", Alertmanager(publisher, settings.resend))
        for name, url in each("alertmanager", settings.alertmanagers)
    ]
    made = [Courier(*output, state, historical=settings.send_historical) for output in outputs]
    # An output that is put back after months is not owed those months.
    state.database.drop_notes("output *", keep=[courier.note for courier in made])
    return made
