"""Work with the outside world, in a thread of its own, that is tried again until it succeeds."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

lazy import httpx

from detector.daemon.state.database import CannotStore, Database
from feeds.errors import BadInput

PATIENCE = 0.2  # seconds that a stop waits for the thread
TIMEOUT = 10  # seconds for an answer over HTTP
FIRST_WAIT, LONGEST_WAIT = 0.5, 30  # seconds before another try, doubling

log = logging.getLogger(__name__)


class Errand(ABC):
    def __init__(self, name: str, note: str, database: Database) -> None:
        self.name = name
        self.note = note  # under which its place is stored
        self.error = ""  # of the last try
        self.stop = threading.Event()
        self._database = database
        self._noted = database.noted(note)
        self.place: Any = self._noted  # how far it has come, as JSON; replaced and never changed

    def note_place(self) -> None:
        """For the main loop to call, as it alone writes."""
        if (place := self.place) != self._noted:
            self._database.note(self.note, place)
            self._noted = place

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self.run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self.stop.set()
            thread.join(PATIENCE)
            with suppress(CannotStore):
                self.note_place()

    def run(self) -> None:
        wait = FIRST_WAIT
        while not self.stop.is_set():
            try:
                pause, wait = self.turn(), FIRST_WAIT
            except Exception as error:
                pause, wait = wait, min(2 * wait, LONGEST_WAIT)
                if not self.stop.is_set():
                    self.failed(error)
            self.stop.wait(pause)

    @abstractmethod
    def turn(self) -> float:
        """Do what is due. Gives the seconds until the next turn."""

    def succeeded(self) -> None:
        if self.error:
            log.info("%s works again", self.name)
        self.error = ""

    def failed(self, error: Exception) -> None:
        # Not a library's own words, which may hold the URL.
        answered = isinstance(error, httpx.HTTPStatusError) and error.response.status_code
        cause = f"status {answered}" if answered else type(error).__name__
        cause = str(error) if isinstance(error, BadInput) else cause
        if cause != self.error:
            log.warning("%s failed with %s, and will be tried again", self.name, cause)
        self.error = cause


def http_client(url: str) -> httpx.Client:
    # A site's proxy cannot reach this machine's loopback.
    local = httpx.URL(url).host in ("localhost", "127.0.0.1", "::1")
    return httpx.Client(timeout=TIMEOUT, trust_env=not local)
