"""Watches a folder, and takes each file in it once. No file is moved or changed."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from detector.daemon.sources.source import Source, Surroundings
from detector.settings import FolderSource
from feeds import formats
from feeds.errors import BadInput
from feeds.formats.mapping import Mapping
from feeds.imports.account import Account
from feeds.inputs import hidden
from feeds.settings import read_toml

type Version = tuple[int, int]  # when a file last changed or arrived, in nanoseconds, and its size

log = logging.getLogger(__name__)


class Folder(Source):
    """Its place is the newest change that it has taken, and the files that it could not read.

    Those are tried again when they change, and at each start or reload, which may mend a mapping.
    """

    def __init__(self, own: FolderSource, around: Surroundings) -> None:
        super().__init__(own, str(own.path.absolute()), around)
        formats.named(own.format)
        if own.mapping:
            self.job.mapping = read_toml(own.mapping, Mapping)
        self.place = self.place or {"changed": 0, "failed": []}
        self._own = own
        self._seen: dict[str, Version] = {}
        self._done: dict[str, Version] | None = None
        self._failures: dict[str, str] = {}

    def turn(self) -> float:
        now = self._scan()
        if self._done is None:
            changed, failed = self.place["changed"], set(self.place["failed"])
            self._done = {n: v for n, v in now.items() if v[0] <= changed and n not in failed}
        self._done = {name: each for name, each in self._done.items() if now.get(name) == each}
        self._failures = {name: why for name, why in self._failures.items() if name in now}
        new = now.keys() - self._done.keys()
        # One that has changed since the last look may still be being written.
        ready, self._seen = sorted(name for name in new if self._seen.get(name) == now[name]), now
        for name in ready:
            self._take(name)
            self._done[name] = now[name]
        if ready:
            newest = max(self.place["changed"], *(now[name][0] for name in ready))
            behind = [name for name in new - set(ready) if now[name][0] <= newest]
            self.place = {"changed": newest, "failed": sorted({*self._failures, *behind})}
        if self._failures:
            self.error = list(self._failures.values())[-1]
        else:
            self.succeeded()
        return self._own.poll

    def _scan(self) -> dict[str, Version]:
        try:
            with os.scandir(self._own.path) as entries:
                files = {e.name: e.stat() for e in entries if not hidden(e.name) and e.is_file()}
        except OSError as error:
            raise BadInput(f"{error.filename}: {error.strerror}") from error
        return {name: (each.st_ctime_ns, each.st_size) for name, each in files.items()}

    def _take(self, name: str) -> None:
        self._failures.pop(name, None)
        job = replace(self.job, account=Account())
        try:
            for file, form in formats.inputs([Path(self._own.path, name)], self._own.format, job):
                self.take(file, form)
        except OSError:
            # The disk is full or the source is stopping, and the file is not at fault.
            raise
        except Exception as error:
            self._failures[name] = (
                str(error) if isinstance(error, BadInput) else f"{name}: {error!r}"
            )
            log.error("%s cannot take %s", self.name, self._failures[name])
