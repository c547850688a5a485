"""The SQLite file. The main loop alone writes to it, and any thread may read."""

import fcntl
import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from feeds.errors import BadInput

# Each leads from one format to the next.
_MIGRATIONS = (
    """
    CREATE TABLE log (position INTEGER PRIMARY KEY, kind TEXT NOT NULL, payload BLOB NOT NULL);
    CREATE INDEX runs ON log (position) WHERE kind = 'run';
    CREATE TABLE events (number INTEGER PRIMARY KEY, alarm, time, kind, body);
    """,
    """
    DROP INDEX runs;
    DELETE FROM log WHERE kind IN ('run', 'silence');
    ALTER TABLE events RENAME TO old;
    CREATE TABLE events (
        number INTEGER PRIMARY KEY, key TEXT UNIQUE, alarm TEXT NOT NULL, time TEXT NOT NULL,
        kind TEXT NOT NULL, body TEXT NOT NULL
    );
    INSERT INTO events SELECT number, NULL, alarm, time, kind, body FROM old;
    DROP TABLE old;
    CREATE INDEX events_by_alarm ON events (alarm);
    CREATE INDEX events_by_time ON events (time);
    CREATE INDEX announced ON events (alarm) WHERE body ->> 'announced';
    CREATE TABLE actions (
        number INTEGER PRIMARY KEY, kind TEXT NOT NULL, subject TEXT NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX actions_by_subject ON actions (kind, subject);
    CREATE TABLE engines (corridor TEXT PRIMARY KEY, state BLOB NOT NULL);
    CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
    CREATE TABLE notes (name TEXT PRIMARY KEY, body TEXT NOT NULL);
    """,
    # Only the engines' own progress has changed, and each migrates that as it loads.
    "SELECT 1;",
)
FORMAT_VERSION = len(_MIGRATIONS)


class CannotStore(Exception):
    """The disk is full, or failing. Nothing was changed, so it may be tried again."""


class Database:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / "journal.sqlite"
        self._lock = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._db = sqlite3.connect(self._path, isolation_level=None)
            self._migrate()
        except BlockingIOError:
            raise BadInput(f"{folder}: another daemon is using this state folder") from None
        except sqlite3.Error as error:
            raise BadInput(f"{self._path}: {error}") from error

    def close(self) -> None:
        self._db.close()
        self._lock.close()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All that is written in the outermost of these blocks is on disk at its end, or none."""
        if self._db.in_transaction:
            yield self._db
            return
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield self._db
        except sqlite3.OperationalError as error:
            raise CannotStore(f"{self._path}: {error}") from error

    def rows(self, query: str, *values: object) -> Iterator[Any]:
        with closing(sqlite3.connect(self._path)) as db:
            yield from db.execute(query, values)

    def numbered(self, table: str, clause: str, *values: object) -> list[dict[str, Any]]:
        """The JSON bodies of some rows, each with its number."""
        rows = self.rows(f"SELECT number, body FROM {table} WHERE {clause}", *values)
        return [{"number": number} | json.loads(body) for number, body in rows]

    def count(self, counts: Mapping[str, int]) -> None:
        add = (
            "INSERT INTO counters VALUES (?, ?) "
            "ON CONFLICT DO UPDATE SET value = value + excluded.value"
        )
        if rows := [(name, count) for name, count in counts.items() if count]:
            with self.writing() as db:
                db.executemany(add, rows)

    def counters(self) -> Counter[str]:
        return Counter(dict(self.rows("SELECT name, value FROM counters")))

    def note(self, name: str, body: object) -> None:
        with self.writing() as db:
            db.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(body)))

    def noted(self, name: str) -> Any:
        found = [*self.rows("SELECT body FROM notes WHERE name = ?", name)]
        return json.loads(found[0][0]) if found else None

    def drop_notes(self, pattern: str, *, keep: list[str]) -> None:
        kept = "SELECT value FROM json_each(?)"
        with self.writing() as db:
            query = f"DELETE FROM notes WHERE name GLOB ? AND name NOT IN ({kept})"
            db.execute(query, (pattern, json.dumps(keep)))

    def _migrate(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if not 0 <= version <= FORMAT_VERSION:
            raise BadInput(
                f"{self._path}: state of format {version}, "
                f"but this crashcast reads up to {FORMAT_VERSION}"
            )
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        if steps := "".join(_MIGRATIONS[version:]):
            self._db.executescript(f"BEGIN; {steps} PRAGMA user_version = {FORMAT_VERSION}; COMMIT")
