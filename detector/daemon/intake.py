"""What becomes of a request: each row is rejected, a duplicate, or journalled and passed on."""

import json
import logging
import time

import numpy as np

from detector.daemon.dispatch import Dispatcher
from detector.daemon.duplicates import Seen
from detector.daemon.journal import Journal, Kind
from feeds import wire
from feeds.arrays import FOREVER, MINUTE, Ints
from feeds.crashes import Report, parse_reports
from feeds.errors import BadInput
from feeds.records import parse_records
from feeds.settings import FeedSettings
from feeds.stations import Network
from feeds.table import MAX_ERRORS, Table
from feeds.wire import Reply

log = logging.getLogger(__name__)


class Intake:
    """Journals first and acts second, so that recovery repeats exactly what was acted on."""

    def __init__(
        self, network: Network, feed: FeedSettings, journal: Journal, dispatcher: Dispatcher
    ) -> None:
        self._network = network
        self._feed = feed
        self._journal = journal
        self._dispatcher = dispatcher
        self._seen = Seen()
        # When each was last heard from, by the monotonic clock; FOREVER once it is called silent.
        self._corridors_heard = np.full(len(network.corridors), time.monotonic())
        self._crashes_heard = time.monotonic()

    @property
    def stale_corridors(self) -> int:
        return int((self._corridors_heard == FOREVER).sum())

    def take(self, table: Table) -> Reply:
        try:
            if table.source == wire.END:
                self._journal.append("end")
                self._dispatcher.end()
                return Reply()
            return self._crashes(table) if table.source == "crashes" else self._records(table)
        except BadInput as error:
            return Reply(rejected=len(table), errors=[str(error)])

    def notice_silence(self, *, records: float, crashes: float) -> None:
        """Act on feeds that have been silent for longer than these seconds."""
        now = time.monotonic()
        if silent := np.flatnonzero(self._corridors_heard < now - records).tolist():
            self._journal.append("silence", json.dumps(silent).encode())
            self._corridors_heard[silent] = FOREVER
            self._dispatcher.silence(silent)
            names = ", ".join(self._network.corridors[number].name for number in silent)
            log.warning("no records for %.0f s from %s", records, names)
        if self._dispatcher.crash_feed_live and self._crashes_heard < now - crashes:
            self._journal.append("crash_silence")
            log.warning("the crash feed is silent, so settling and learning pause")
            self._dispatcher.crash_feed(live=False)

    def recover(self, kind: Kind, payload: bytes, *, current: bool) -> None:
        """Act again on a journal entry. Of earlier runs, only keys and crash reports matter."""
        match kind:
            case "records":
                table = Table(kind, wire.from_arrow(payload))
                records = parse_records(table, self._network, self._feed)[~table.bad]
                self._seen.add(records)
                if current and len(records):
                    self._dispatcher.records(records)
            case "crashes":
                self._dispatcher.crash_feed(live=True)
                self._dispatcher.reports(Report(**row) for row in json.loads(payload))
            case "crash_silence":
                self._dispatcher.crash_feed(live=False)
            case "silence" if current:
                self._dispatcher.silence(json.loads(payload))
            case "end" if current:
                self._dispatcher.end()

    def _records(self, table: Table) -> Reply:
        if not len(table):
            return Reply()
        if self._dispatcher.refusal:
            raise BadInput(f"records: {self._dispatcher.refusal}")
        records = parse_records(table, self._network, self._feed)
        self._reject_future(table, records.time)
        fresh = self._seen.fresh(records[~table.bad] if table.bad.any() else records)
        reply = _reply(table, accepted=len(fresh))
        if len(fresh):
            payload = wire.to_arrow(fresh.to_arrow(self._network), compression="lz4")
            self._journal.append("records", payload)
            self._seen.add(fresh)
            self._corridors_heard[self._network.corridor_of[fresh.station]] = time.monotonic()
            reply.late, complaints = self._dispatcher.records(fresh)
            reply.errors = (reply.errors + complaints)[:MAX_ERRORS]
        return reply

    def _crashes(self, table: Table) -> Reply:
        reports = parse_reports(table, self._feed) if len(table) else []
        self._reject_future(table, np.array([report.time for report in reports], int))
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
        good = dict.fromkeys(each for each, bad in zip(reports, table.bad, strict=True) if not bad)
        fresh = [report for report in good if report not in known]
        # A feed whose every row is rejected is no more use than a silent one.
        if good or not len(table):
            if fresh or not self._dispatcher.crash_feed_live:
                self._journal.append("crashes", json.dumps(list(map(vars, fresh))).encode())
            self._crashes_heard = time.monotonic()
            self._dispatcher.crash_feed(live=True)
            self._dispatcher.reports(fresh)
        return _reply(table, accepted=len(fresh))

    def _reject_future(self, table: Table, times: Ints) -> None:
        ahead = self._feed.max_ahead
        cause = f"is more than {ahead / MINUTE:g} minutes ahead of the daemon's clock"
        table.reject(times > time.time() + ahead, "time", cause)


def _reply(table: Table, *, accepted: int) -> Reply:
    rejected = int(table.bad.sum())
    return Reply(accepted, len(table) - rejected - accepted, rejected, table.errors())
