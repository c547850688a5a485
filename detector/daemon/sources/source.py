"""What every source does with an input: read it as `import` would, and hand it to the ingest."""

import logging
import queue
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa

from detector.daemon.errand import PATIENCE, Errand
from detector.daemon.setup import Setup, digest
from detector.daemon.state.database import Database
from detector.settings import SourceSettings
from feeds.arrays import DAY, MINUTE
from feeds.crashes import reports_table
from feeds.errors import BadInput
from feeds.formats.base import Format, Job
from feeds.imports import incidents, reading
from feeds.imports.account import Account
from feeds.imports.atlas import Atlas
from feeds.imports.inventory import Incident, Inventory, Listing
from feeds.imports.spool import Spool
from feeds.inputs import Input
from feeds.period import declared_periods
from feeds.table import Table
from feeds.wire import Reply

BATCH_ROWS = 100_000
BATCH_REPORTS = 1000
MEMORY = 2 * DAY  # for which an incident is kept, in case another replaces it
MOST_LOGGED = 10_000  # different complaints that are remembered, so as to log each once

type Deliveries = queue.SimpleQueue[tuple[Table, Future[Reply]]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Surroundings:
    setup: Setup
    inventory: Inventory  # that `import` left beside the stations table
    database: Database
    deliveries: Deliveries  # to the main loop


class Source(Errand):
    def __init__(self, own: SourceSettings, address: str, around: Surroundings) -> None:
        super().__init__(own.name, f"source {digest(own.kind, address)}", around.database)
        setup, feed = around.setup, around.setup.settings.feed
        self.left_out = 0  # rows
        self.heard = time.monotonic()  # when it last brought news
        periods = declared_periods(setup.network, feed)
        self.job = Job(
            feed, own.timezone, inventory=around.inventory.for_feed(setup.network, periods)
        )
        self._stale_after = own.stale_after * MINUTE
        self._atlas = Atlas(setup.network, around.inventory)
        self._setup = setup
        self._deliveries = around.deliveries
        self._logged: set[object] = set()

    @property
    def age(self) -> float:
        return time.monotonic() - self.heard

    @property
    def stale(self) -> bool:
        return self.age > self._stale_after

    def take(self, file: Input, form: Format) -> None:
        """Returns once the daemon has stored all that it will of an input."""
        if form.holds == "stations":
            raise BadInput(f"{file.name}: a station list; import it, and reload the daemon")
        job = replace(self.job, account=Account(), received=time.time())
        spool = Spool(self._setup.settings.daemon.state)
        read = reading.read(file, form, job, spool, unwanted=self._unwanted)
        self._log(job.account)
        spool.refuse_conflicts(file.name)
        for start in spool.hours:
            records = spool.take(start).in_order()
            for at in range(0, len(records), BATCH_ROWS):
                self._deliver("records", records[at : at + BATCH_ROWS].to_arrow(spool.stations))
        if form.holds == "crashes":
            self._report(set(read))
        elif not job.account.records["read"]:
            causes = (f"{what} {why}" for (what, why), _ in job.account.left_out.most_common(1))
            raise BadInput("; it has ".join([f"{file.name}: no record of use", *causes]))

    def _unwanted(self, listing: Listing) -> str:
        return "not in the stations table" * (self._setup.network.number(listing.station) is None)

    def _report(self, read: set[Incident]) -> None:
        inventory, rules, network = (
            self.job.inventory,
            self._setup.settings.labels,
            self._setup.network,
        )
        reports = []
        known = inventory.entries
        for each in incidents.outcomes(known, self._atlas, radius=rules.radius, merge=rules.merge):
            if not read.isdisjoint(each.entries):
                reports += [
                    r for r in each.reports if network.corridor(r.road, r.direction) is not None
                ]
                if each.trouble:
                    crash = incidents.described(each.entries[-1], self.job.feed.timezone)
                    self.left_out += self._once(crash, f"crash {crash}, as {each.trouble}")
        # With no report this is the heartbeat.
        for at in range(0, len(reports) or 1, BATCH_REPORTS):
            self._deliver("crashes", reports_table(reports[at : at + BATCH_REPORTS]))
        self.heard = time.monotonic()
        inventory.keep_incidents(max((each.time for each in known), default=0) - MEMORY)

    def _deliver(self, kind: str, rows: pa.Table) -> None:
        while (reply := self._ask(Table(kind, rows))).retry:
            self.stop.wait(1)
        if reply.errors and not reply.accepted + reply.duplicate:
            raise BadInput(reply.errors[0])
        if reply.rejected:
            self._once(kind, f"rows that the ingest rejected, such as {reply.errors[0]}")
        if reply.accepted > reply.late:
            self.heard = time.monotonic()

    def _ask(self, table: Table) -> Reply:
        """Once handed over, the rows are taken even if this source is stopped."""
        self._deliveries.put((table, answer := Future[Reply]()))
        while not self.stop.is_set():
            with suppress(TimeoutError):
                return answer.result(PATIENCE / 2)
        raise InterruptedError

    def _log(self, account: Account) -> None:
        for (what, why), count in account.left_out.items():
            self.left_out += count
            example = account.examples[what, why]
            self._once((what, why), f"{what} {why}" + f", such as {example}" * bool(example))

    def _once(self, key: object, complaint: str) -> bool:
        if new := key not in self._logged:
            self._logged = {key} if len(self._logged) > MOST_LOGGED else self._logged
            self._logged.add(key)
            log.warning("%s leaves out %s", self.name, complaint)
        return new
