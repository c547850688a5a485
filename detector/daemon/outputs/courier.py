"""Carrying stored events to one output, from a thread of its own, until they arrive."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from pydantic import HttpUrl
lazy import httpx

from detector.daemon.outputs.alertmanager import Alertmanager
from detector.daemon.outputs.webhook import Webhook
from detector.daemon.publisher import Publisher
from detector.daemon.setup import digest
from detector.daemon.state.database import CannotStore
from detector.daemon.state.folder import State
from detector.desk import Event
from detector.settings import OutputSettings

POLL = 0.2  # seconds
TIMEOUT = 10  # seconds for an answer
FIRST_WAIT, LONGEST_WAIT = 0.5, 30  # seconds before another try, doubling
# These say that the message itself is at fault, and so would block all others for good.
HOPELESS = (400, 413, 422)

log = logging.getLogger(__name__)


class Output(Protocol):
    def messages(self, events: list[Event]) -> Iterator[tuple[int, object]]:
        """What to post of these events, each with the number up to which it accounts for them."""


class Courier:
    """Delivers in order and at least once. A new output starts from the next event."""

    def __init__(
        self, name: str, url: str, output: Output, state: State, *, historical: bool
    ) -> None:
        self.name = name
        self.error = ""  # of the last try
        self.refusals = 0
        self._url = url
        self._output = output
        self._state = state
        self._historical = historical
        self.note = f"output {digest(url)}"
        self._noted = state.database.noted(self.note)
        self.place: int = state.events.last if self._noted is None else self._noted
        self.note_place()

    def note_place(self) -> None:
        """For the main loop to call, as it alone writes."""
        if (place := self.place) != self._noted:
            self._state.database.note(self.note, place)
            self._noted = place

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._run, args=(stop,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(POLL)
            with suppress(CannotStore):
                self.note_place()

    def _run(self, stop: threading.Event) -> None:
        wait = FIRST_WAIT
        # A site's proxy cannot reach this machine's loopback.
        local = httpx.URL(self._url).host in ("localhost", "127.0.0.1", "::1")
        with httpx.Client(timeout=TIMEOUT, trust_env=not local) as client:
            while not stop.is_set():
                try:
                    more = self._deliver(client, stop)
                except Exception as error:
                    self._failed(error)
                    stop.wait(wait)
                    wait = min(2 * wait, LONGEST_WAIT)
                else:
                    wait = FIRST_WAIT
                    stop.wait(0 if more else POLL)

    def _deliver(self, client: httpx.Client, stop: threading.Event) -> bool:
        page = self._state.events.after(self.place)
        events = [each for each in page if each.get("announced")]
        events = [each for each in events if self._historical or not each["historical"]]
        for number, body in self._output.messages(events):
            if stop.is_set():
                return False
            # The answer's body is never read, however long it is.
            with client.stream("POST", self._url, json=body) as response:
                if response.status_code in HOPELESS:
                    self.refusals += 1
                    log.error("%s refused a message with %d", self.name, response.status_code)
                else:
                    response.raise_for_status()
            if self.error:
                log.info("%s answers again", self.name)
            self.error, self.place = "", max(self.place, number)
        self.place = page[-1]["number"] if page else self.place
        return bool(page)

    def _failed(self, error: Exception) -> None:
        # Not the error's own words, which may hold the URL.
        answered = isinstance(error, httpx.HTTPStatusError) and error.response.status_code
        cause = f"status {answered}" if answered else type(error).__name__
        if cause != self.error:
            log.warning("%s failed with %s, and will be tried again", self.name, cause)
        self.error = cause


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
