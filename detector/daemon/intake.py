"""What becomes of a request: each row is rejected, a duplicate, or journalled and passed on."""

import json
import logging
import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from detector.daemon.dispatch import Dispatcher
from detector.daemon.duplicates import Seen
from detector.daemon.outputs import iris
from detector.daemon.setup import Setup
from detector.daemon.state.folder import State
from detector.daemon.state.journal import Kind, pack, unpack
from feeds import wire
from feeds.arrays import FOREVER, MINUTE, Ints
from feeds.crashes import Report, parse_reports
from feeds.errors import BadInput
from feeds.records import Records, parse_records
from feeds.stamps import iso, stamps
from feeds.table import MAX_ERRORS, Table
from feeds.wire import Reply

MAX_TEXT = 1000

log = logging.getLogger(__name__)


class Intake:
    """Journals first and acts second, so that recovery repeats exactly what was acted on."""

    def __init__(self, setup: Setup, state: State, dispatcher: Dispatcher) -> None:
        self.seen = Seen(self.recall)
        self.rows = 0  # of records journalled
        self._network = setup.network
        self._feed = setup.settings.feed
        self._state = state
        self._dispatcher = dispatcher
        self.listen()

    def listen(self) -> None:
        """Silence counts from now, by the monotonic clock."""
        self._corridors_heard = np.full(len(self._network.corridors), time.monotonic())
        self._crashes_heard = time.monotonic()

    def take(self, table: Table) -> Reply:
        try:
            match table.source:
                case wire.REPLAY:
                    return self._replay(table)
                case wire.END:
                    self._state.journal.append("end")
                    self._dispatcher.end()
                    return Reply()
                case "crashes":
                    return self._crashes(table)
            return self._records(table)
        except BadInput as error:
            return Reply(rejected=len(table), errors=[str(error)])

    def notice_silence(self, *, records: float, crashes: float) -> None:
        """Act on feeds that have been silent for longer than these seconds."""
        now, dispatcher, journal = time.monotonic(), self._dispatcher, self._state.journal
        quiet = np.flatnonzero(self._corridors_heard < now - records).tolist()
        if silent := [number for number in quiet if number not in dispatcher.silent]:
            places = [self._network.corridors[number] for number in silent]
            journal.append("silence", json.dumps([(c.road, c.direction) for c in places]).encode())
            dispatcher.silence(silent)
            names = [corridor.name for corridor in places]
            message = "no records for %.0f s, so alarms clear unresolved on %s"
            log.warning(message, records, ", ".join(names), extra={"corridors": names})
        if dispatcher.crash_feed_live and self._crashes_heard < now - crashes:
            journal.append("crash_silence")
            log.warning("the crash feed is silent, so settling and learning pause")
            dispatcher.crash_feed(live=False)

    def recover(self, position: int, kind: Kind, payload: bytes) -> None:
        """Act again on a journal entry."""
        dispatcher = self._dispatcher
        match kind:
            case "records":
                if records := self._known(wire.from_arrow(payload)):
                    self.seen.add(records, position)
                    dispatcher.records(records)
            case "crashes":
                dispatcher.crash_feed(live=True)
                dispatcher.reports(unpack(payload))
            case "reports":
                dispatcher.reports(unpack(payload))
            case "crash_silence":
                dispatcher.crash_feed(live=False)
            case "silence":
                numbers = (self._network.corridor(*place) for place in json.loads(payload))
                dispatcher.silence(number for number in numbers if number is not None)
            case "end":
                dispatcher.end()

    def recall(self, start: int, end: int = FOREVER) -> Iterator[Records]:
        return map(self._known, filter(len, self._state.archive.read(start, end)))

    def reports(self, table: Table) -> list[Report]:
        """Those of the table's good rows, each once."""
        reports = parse_reports(table, self._feed) if len(table) else []
        for name in ("id", "road", "severity"):
            long = np.array([len(getattr(report, name)) > MAX_TEXT for report in reports], bool)
            table.reject(long, name, f"is longer than the limit of {MAX_TEXT:,} characters")
        self._reject_future(table, np.array([report.time for report in reports], int))
        iris.reject_echoes(table, self._state.events.announced)
        known = self._dispatcher.crash_log
        keys = set()
        stray = np.zeros(len(table), bool)
        for row, report in enumerate(reports):
            # A correction may move a known crash off the network.
            if self._network.corridor(report.road, report.direction) is None:
                stray[row] = report.key not in keys and not known.has_key(report.key)
            elif not table.bad[row]:
                keys.add(report.key)
        table.reject(stray, "road", "has no stations in that direction")
        pairs = zip(reports, table.bad, strict=True)
        return list(dict.fromkeys(report for report, bad in pairs if not bad))

    def _known(self, stored: pa.Table) -> Records:
        """Less the rows of stations and lanes that have since left the list."""
        table = Table("records", stored)
        return parse_records(table, self._network, self._feed)[~table.bad]

    def _records(self, table: Table) -> Reply:
        if not len(table):
            return Reply()
        if self._dispatcher.refusal:
            raise BadInput(f"records: {self._dispatcher.refusal}")
        records = parse_records(table, self._network, self._feed)
        self._reject_future(table, records.time)
        fresh = self.seen.fresh(records[~table.bad] if table.bad.any() else records)
        reply = _reply(table, accepted=len(fresh))
        if len(fresh):
            payload = wire.to_arrow(fresh.to_arrow(self._network.stations), compression="lz4")
            self.seen.add(fresh, self._journal("records", payload, len(fresh)))
            self.rows += len(fresh)
            reply.late, complaints, heard = self._dispatcher.records(fresh)
            self._corridors_heard[heard] = time.monotonic()
            reply.errors = (reply.errors + complaints)[:MAX_ERRORS]
        return reply

    def _crashes(self, table: Table) -> Reply:
        good = self.reports(table)
        fresh = [report for report in good if report not in self._dispatcher.crash_log]
        # A feed whose every row is rejected is no more use than a silent one.
        if good or not len(table):
            if fresh or not self._dispatcher.crash_feed_live:
                self._journal("crashes", pack(fresh), len(fresh))
            self._crashes_heard = time.monotonic()
            self._dispatcher.crash_feed(live=True)
            self._dispatcher.reports(fresh)
        return _reply(table, accepted=len(fresh))

    def _replay(self, table: Table) -> Reply:
        """Refuse history that the daemon is past, unless that same replay took it there."""
        table.require(("id", "from", "until"))
        ids = table.texts("id", required=True)
        starts, ends = (stamps(table, name, self._feed).tolist() for name in ("from", "until"))
        table.check()
        if len(table) != 1:
            raise BadInput("replay: send one row")
        database, now = self._state.database, self._dispatcher.now
        reached = now - self._dispatcher.step
        begun = database.noted("replay") or {}
        if begun.get("id") != ids[0] or starts[0] < begun["from"] or reached > ends[0]:
            if reached > starts[0]:
                raise BadInput(
                    f"the daemon is at {iso(now)}, past this replay's start at {iso(starts[0])}; "
                    "give the replay a daemon with a state folder of its own"
                )
            database.note("replay", {"id": ids[0], "from": starts[0]})
        return Reply()

    def _journal(self, kind: Kind, payload: bytes, rows: int) -> int:
        with self._state.database.writing():
            self._state.database.count({f"{kind} accepted": rows})
            return self._state.journal.append(kind, payload)

    def _reject_future(self, table: Table, times: Ints) -> None:
        ahead = self._feed.max_ahead
        cause = f"is more than {ahead / MINUTE:g} minutes ahead of the daemon's clock"
        table.reject(times > time.time() + ahead, "time", cause)


def _reply(table: Table, *, accepted: int) -> Reply:
    rejected = int(table.bad.sum())
    return Reply(accepted, len(table) - rejected - accepted, rejected, table.errors())
