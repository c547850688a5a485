"""The numbered alarm events. None is ever changed or deleted."""

import json
from collections import Counter
from collections.abc import Iterable
from functools import partial

from detector.daemon.state.database import Database
from detector.desk import Event
from feeds.stamps import iso

PAGE = 1000

_NEWEST = "SELECT max(number) FROM events GROUP BY alarm"
_SHOWN = "NOT body ->> 'shadow'"


def key(event: Event) -> str:
    """The same each time that recovery comes upon an engine's event."""
    return f"{event['alarm']} {event['time']} {event['kind']}"


class Events:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._read = partial(database.numbered, "events")

    def add(self, events: Iterable[tuple[str | None, Event]]) -> list[Event]:
        """Store and number events, each with its key if an engine gave it."""
        insert = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?) RETURNING number"
        numbered, counts = [], Counter[str]()
        with self._database.writing() as db:
            for own_key, event in events:
                body = {name: value for name, value in event.items() if name != "number"}
                row = (own_key, event["alarm"], event["time"], event["kind"], json.dumps(body))
                ((number,),) = db.execute(insert, row)
                numbered.append({"number": number} | body)
                if event["kind"] == "raised":
                    counts.update({f"alarms {event['model']}": 1, "capped": event["capped"]})
            self._database.count(counts)
        return numbered

    def known(self, keys: Iterable[str]) -> set[str]:
        query = "SELECT key FROM events WHERE key IN (SELECT value FROM json_each(?))"
        return {each for (each,) in self._database.rows(query, json.dumps(list(keys)))}

    @property
    def last(self) -> int:
        ((number,),) = self._database.rows("SELECT max(number) FROM events")
        return number or 0

    def after(self, number: int) -> list[Event]:
        return self._read("number > ? ORDER BY number LIMIT ?", number, PAGE)

    def open(self) -> list[Event]:
        """The newest event of each alarm that has not cleared."""
        return self._read(f"number IN ({_NEWEST}) AND kind != 'cleared' ORDER BY number")

    def newest(self, alarms: Iterable[str]) -> dict[str, Event]:
        newest = "SELECT (SELECT max(number) FROM events WHERE alarm = value) FROM json_each(?)"
        found = self._read(f"number IN ({newest})", json.dumps(list(alarms)))
        return {event["alarm"]: event for event in found}

    def raised(self, *, after: int, since: int) -> list[Event]:
        """The first events of the alarms that were active after a number, or since a time."""
        active = "SELECT alarm FROM events WHERE number > ? UNION "
        active += "SELECT alarm FROM events WHERE time >= ?"
        return self._read(f"kind = 'raised' AND alarm IN ({active})", after, iso(max(since, 0)))

    def history(self, *, before: int, limit: int) -> list[Event]:
        """The first event of each of the operators' alarms, newest first."""
        clause = f"kind = 'raised' AND {_SHOWN} AND number < ? ORDER BY number DESC LIMIT ?"
        return self._read(clause, before, limit)

    def lives(self, start: int, end: int, still_open: Iterable[str]) -> list[Event]:
        """Every event of the operators' alarms that are open, or that cleared in this span."""
        alarms = "SELECT alarm FROM events WHERE time BETWEEN ? AND ? AND kind = 'cleared' "
        alarms += "UNION SELECT value FROM json_each(?)"
        clause = f"alarm IN ({alarms}) AND {_SHOWN} ORDER BY number"
        return self._read(clause, iso(start), iso(end), json.dumps(list(still_open)))

    def announced(self) -> list[str]:
        """Every alarm that the outputs were told of."""
        query = "SELECT DISTINCT alarm FROM events WHERE body ->> 'announced'"
        return [alarm for (alarm,) in self._database.rows(query)]
