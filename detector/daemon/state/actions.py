"""What operators did, and who and when. Acknowledgements, silences and verdicts follow from it."""

import json
import time
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

from detector.daemon.state.database import Database
from feeds.stamps import iso

type Action = dict[str, Any]
type Kind = Literal["acknowledge", "verdict", "silence", "end_silence", "crash", "reload"]


class Actions:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._read = partial(database.numbered, "actions")

    def add(self, kind: Kind, subject: str, details: Action) -> Action:
        """`subject` is what it will be looked up by: an alarm, a silence's end or its number."""
        body = {"kind": kind, "at": iso(int(time.time()))} | details
        with self._database.writing() as db:
            insert = "INSERT INTO actions VALUES (NULL, ?, ?, ?) RETURNING number"
            ((number,),) = db.execute(insert, (kind, subject, json.dumps(body)))
        return {"number": number} | body

    def history(self, *, before: int, limit: int) -> list[Action]:
        return self._read("number < ? ORDER BY number DESC LIMIT ?", before, limit)

    def latest(self, kind: Kind, alarms: Iterable[str]) -> dict[str, Action]:
        clause = "kind = ? AND subject IN (SELECT value FROM json_each(?)) ORDER BY number"
        return {each["alarm"]: each for each in self._read(clause, kind, json.dumps(list(alarms)))}

    def silences(self) -> list[Action]:
        """Those in force now."""
        ended = "SELECT CAST(subject AS INTEGER) FROM actions WHERE kind = 'end_silence'"
        clause = f"kind = 'silence' AND subject > ? AND number NOT IN ({ended}) ORDER BY number"
        return self._read(clause, iso(int(time.time())))
