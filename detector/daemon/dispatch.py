"""From accepted rows to the workers' tasks. The same journal always gives the same tasks."""

import logging
from collections.abc import Iterable

import numpy as np

from detector.daemon.workers import Pool
from detector.model import Model
from feeds.arrays import Ints
from feeds.crashes import CrashLog, Report
from feeds.errors import BadInput
from feeds.grid import Site
from feeds.period import PeriodWatch, declared_periods, infer_period
from feeds.records import Records
from feeds.settings import FeedSettings
from feeds.stations import Network
from feeds.watermark import Gate

# Rows that may wait for their stamps to show the period.
MAX_UNTIMED = 5_000_000

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, network: Network, feed: FeedSettings, model: Model, pool: Pool) -> None:
        self.crash_log = CrashLog(network)
        self.crash_feed_live = False
        self.refusal = ""  # why no record can be scored, if none can
        self.step = model.period
        self._network = network
        self._feed = feed
        self._model = model
        self._pool = pool
        self._gates: list[Gate] = []
        self._untimed: list[Records] = []
        self._stamps: set[int] = set()
        self._watch: PeriodWatch | None = None  # only if the period was inferred
        self._complaints: set[str] = set()
        declared = declared_periods(network, feed)
        if declared.all():
            self._open(declared)
        elif declared.any():
            # Waiting to infer the rest would hold up every station for one that may never report.
            raise BadInput("give a period for every station or for none, or set feed.period")

    def records(self, records: Records) -> tuple[int, list[str]]:
        """Gives how many rows came after their step had closed, and why others go unscored."""
        if not self._gates:
            self._untimed.append(records)
            if not self._stamps.issuperset(stamps := np.unique(records.time).tolist()):
                self._stamps.update(stamps)
                return 0, self._learn_period(final=False)
            return 0, []
        late = 0
        records, complaints = self._watch.sift(records) if self._watch else (records, [])
        for complaint in set(complaints) - self._complaints:
            log.warning("%s", complaint)
        self._complaints.update(complaints)
        for number, part in records.by_corridor(self._network):
            closed, missed = self._gates[number].admit(part)
            late += missed
            if closed:
                self._pool.give(number, closed)
        return late, complaints

    def reports(self, reports: Iterable[Report]) -> None:
        for report in reports:
            for number, each in self.crash_log.add(report):
                self._pool.give(number, each)

    def crash_feed(self, *, live: bool) -> None:
        if live != self.crash_feed_live:
            self.crash_feed_live = live
            for number in range(len(self._network.corridors)):
                self._pool.give(number, live)

    def silence(self, corridors: Iterable[int]) -> None:
        self._flush(corridors, everything=False)

    def end(self) -> None:
        self._flush(range(len(self._network.corridors)), everything=True)

    def _flush(self, corridors: Iterable[int], *, everything: bool) -> None:
        if self._untimed and everything:
            self._learn_period(final=True)
        for number in corridors if self._gates else ():
            if closed := self._gates[number].flush(everything=everything):
                self._pool.give(number, closed)

    def _learn_period(self, *, final: bool) -> list[str]:
        held = Records.join(self._untimed)
        self._untimed = [held]
        period = infer_period(held, grace=self._feed.grace, final=final)
        try:
            if period:
                self._open(np.full(len(self._network.stations), period))
                log.info("the feed's period is %d s", period)
                self._untimed = []
                self._watch = PeriodWatch(self._network, period)
                return self.records(held)[1]
            if len(held) > MAX_UNTIMED:
                raise BadInput("the feed's stamps show no regular period; set feed.period")
        except BadInput as error:
            self.refusal, self._untimed = str(error), []
            log.error("refusing all records: %s", error)
        return []

    def _open(self, periods: Ints) -> None:
        self.step = self._model.fitted_to(periods).period
        self._pool.periods = periods
        sites = (Site(each, periods, self.step, self._feed) for each in self._network.corridors)
        self._gates = [Gate(site) for site in sites]
