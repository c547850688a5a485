"""Polls one of the XML files that IRIS rewrites every 30 s: its samples, or its incidents."""

import time
from collections import Counter

from pydantic import TypeAdapter

from detector.daemon.errand import http_client
from detector.daemon.sources.source import Source, Surroundings
from detector.settings import IrisSource
from feeds import formats
from feeds.errors import BadInput
from feeds.imports.inventory import Incident
from feeds.inputs import Input

MAX_BYTES = 64 * 2**20
MAX_SECONDS = 60  # for the whole of a download


class Iris(Source):
    """Its place is the recent incidents, so that a chain of replacements outlasts a restart."""

    def __init__(self, own: IrisSource, around: Surroundings) -> None:
        super().__init__(own, str(own.url), around)
        self._own = own
        self._taken = b""
        self._incidents = TypeAdapter(list[Incident])
        for each in self._incidents.validate_python(self.place or []):
            self.job.inventory.add(each, Counter())

    def run(self) -> None:
        with http_client(str(self._own.url)) as self._client:
            super().run()

    def turn(self) -> float:
        # A file that has stopped changing is no news, and no sign of life from the crash feed.
        if (content := self._download()) != self._taken or not content:
            file = Input.held(self.name, content)
            self.take(file, formats.recognise(file, "iris", self.job))
            self._taken = content
            self.place = self._incidents.dump_python(self.job.inventory.entries, mode="json")
        self.succeeded()
        return self._own.poll

    def _download(self) -> bytes:
        content, deadline = bytearray(), time.monotonic() + MAX_SECONDS
        # As sent, since what is gzipped is unpacked later, and within limits.
        headers = {"accept-encoding": "gzip"}
        with self._client.stream("GET", str(self._own.url), headers=headers) as response:
            for part in response.raise_for_status().iter_raw():
                content += part
                if len(content) > MAX_BYTES or time.monotonic() > deadline:
                    limits = f"{MAX_BYTES >> 20} MiB or {MAX_SECONDS} s"
                    raise BadInput(f"{self.name}: its download is over the limit of {limits}")
        return bytes(content)
