"""The state folder: a synced log of everything accepted, and the numbered alarm events."""

import fcntl
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal

from detector.desk import Event
from feeds.errors import BadInput

FORMAT_VERSION = 1

# A run is a stretch of the log under one model, station list and settings.
type Kind = Literal["run", "records", "crashes", "crash_silence", "silence", "end"]

_SCHEMA = f"""
BEGIN;
CREATE TABLE log (position INTEGER PRIMARY KEY, kind TEXT NOT NULL, payload BLOB NOT NULL);
CREATE INDEX runs ON log (position) WHERE kind = 'run';
CREATE TABLE events (
    number INTEGER PRIMARY KEY, run INTEGER NOT NULL, alarm TEXT NOT NULL, time TEXT NOT NULL,
    kind TEXT NOT NULL, body TEXT NOT NULL, UNIQUE (run, alarm, time, kind)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Journal:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / "journal.sqlite"
        self._lock = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._db = sqlite3.connect(self._path)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version not in (0, FORMAT_VERSION):
                raise BadInput(
                    f"{self._path}: state of format {version}, "
                    f"but this crashcast reads {FORMAT_VERSION}"
                )
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            if not version:
                self._db.executescript(_SCHEMA)
        except BlockingIOError:
            raise BadInput(f"{folder}: another daemon is using this state folder") from None
        except sqlite3.Error as error:
            raise BadInput(f"{self._path}: {error}") from error

    def close(self) -> None:
        self._db.close()
        self._lock.close()

    def append(self, kind: Kind, payload: bytes = b"") -> None:
        """On return the entry is on disk."""
        with self._db:
            self._db.execute("INSERT INTO log (kind, payload) VALUES (?, ?)", (kind, payload))

    def entries(self) -> Iterator[tuple[int, Kind, bytes]]:
        return self._db.execute("SELECT position, kind, payload FROM log ORDER BY position")

    def run(self) -> tuple[int, bytes]:
        """Where the current run began, and its fingerprint."""
        query = "SELECT position, payload FROM log WHERE kind = 'run' ORDER BY position DESC"
        return self._db.execute(query).fetchone() or (0, b"")

    def number(self, events: list[Event]) -> list[Event]:
        """Store and number the events that are new. Recovery finds the old ones again."""
        run, _ = self.run()
        insert = "INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?, ?, ?) RETURNING number"
        new = []
        with self._db:
            for event in events:
                row = (run, event["alarm"], event["time"], event["kind"], json.dumps(event))
                new += [{"number": number} | event for (number,) in self._db.execute(insert, row)]
        return new

    def events(self, after: int, limit: int) -> list[Event]:
        return self._read("WHERE number > ? ORDER BY number LIMIT ?", after, limit)

    def raised(self) -> list[Event]:
        """The first event of each alarm in the current run."""
        return self._read("WHERE run = ? AND kind = 'raised'", self.run()[0])

    def open_alarms(self) -> list[Event]:
        """The newest event of each alarm that has not cleared."""
        newest = "SELECT max(number) FROM events GROUP BY run, alarm"
        return self._read(f"WHERE number IN ({newest}) AND kind != 'cleared' ORDER BY number")

    def _read(self, clause: str, *values: int) -> list[Event]:
        # A connection of its own, as the web server asks from other threads.
        with closing(sqlite3.connect(self._path)) as db:
            rows = db.execute(f"SELECT number, body FROM events {clause}", values)
            return [{"number": number} | json.loads(body) for number, body in rows]
