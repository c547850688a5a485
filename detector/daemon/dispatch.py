"""From accepted rows to the workers' tasks. The same journal always gives the same tasks."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from detector.daemon.setup import Setup, digest
from detector.daemon.worker import CrashFeed, Save, Silence, Start, Task, Warm
from feeds.arrays import MINUTE, NEVER, Ints
from feeds.crashes import CrashLog, Report
from feeds.durable import Durable, Saved
from feeds.errors import BadInput
from feeds.grid import Site
from feeds.period import PeriodWatch, infer_period
from feeds.records import Records
from feeds.watermark import Gate

# Rows that may wait for their stamps to show the period.
MAX_UNTIMED = 5_000_000
# By which a corridor may trail the others, and still be given its recent records to warm up on.
TRAIL = 15 * MINUTE

log = logging.getLogger(__name__)


class Dispatcher(Durable):
    """A corridor whose setup has changed since the checkpoint starts anew, with warm windows."""

    _untimed: list[Records]

    def __init__(self, setup: Setup, give: Callable[[int, Task], None]) -> None:
        self.crash_log = CrashLog(setup.network)
        self.crash_feed_live = False
        self.inferred = 0  # the feed's period, if it was not declared
        self.silent: set[int] = set()
        self.refusal = ""  # why no record can be scored, if none can
        self.step = setup.model.period
        self._setup = setup
        self._network = setup.network
        self._give = give
        self._gates: list[Gate] = []
        self._untimed = []
        self._watch: PeriodWatch | None = None  # only if the period was inferred
        self._stamps: set[int] = set()
        self._complaints: set[str] = set()
        self._told: defaultdict[int, list[Report]] = defaultdict(list)
        self._warming: dict[int, list[Records]] = {}

    @property
    def now(self) -> int:
        """The end of the newest closed step."""
        return max((gate.closed for gate in self._gates), default=NEVER)

    def records(self, records: Records) -> tuple[int, list[str], list[int]]:
        """How many rows came too late, why others go unscored, and the corridors heard in time."""
        if not self._gates:
            heard = np.unique(self._network.corridor_of[records.station]).tolist()
            self.silent.difference_update(heard)
            self._untimed.append(records)
            known = len(self._stamps)
            self._stamps.update(np.unique(records.time).tolist())
            return 0, self._learn_period(final=False) if len(self._stamps) > known else [], heard
        late, heard = 0, []
        records, complaints = self._watch.sift(records) if self._watch else (records, [])
        for complaint in set(complaints) - self._complaints:
            log.warning("%s", complaint)
        self._complaints.update(complaints)
        for number, part in records.by_corridor(self._network):
            closed, missed = self._gates[number].admit(part)
            self._pass(number, closed)
            late += missed
            heard += [number] * (missed < len(part))
        self.silent.difference_update(heard)
        return late, complaints, heard

    def reports(self, reports: Iterable[Report]) -> None:
        for report in reports:
            for number, each in self.crash_log.add(report):
                self._told[number].append(each)
                if self._gates:
                    self._give(number, each)

    def crash_feed(self, *, live: bool) -> None:
        if live != self.crash_feed_live:
            self.crash_feed_live = live
            for number in range(len(self._gates)):
                self._give(number, CrashFeed(live))

    def silence(self, corridors: Iterable[int]) -> None:
        for number in corridors:
            self.silent.add(number)
            if self._gates:
                self._pass(number, self._gates[number].flush(everything=False))
                self._give(number, Silence())

    def end(self) -> None:
        if self._untimed:
            self._learn_period(final=True)
        for number, gate in enumerate(self._gates):
            self._pass(number, gate.flush(everything=True))

    def start_anew(self, number: int) -> None:
        self._give(number, Start(self._periods))
        for report in self._told[number]:
            self._give(number, report)
        self._give(number, CrashFeed(self.crash_feed_live))

    def checkpoint(self) -> tuple[Saved, int]:
        """Its own progress, and how many engines have been asked for theirs."""
        for number in range(len(self._gates)):
            self._give(number, Save())
        corridors = {
            corridor.name: {
                "fingerprint": self._setup.fingerprint(corridor),
                "silent": number in self.silent,
                "gate": self._gates[number].save() if self._gates else None,
            }
            for number, corridor in enumerate(self._network.corridors)
        }
        saved = {"corridors": corridors, "stations": digest(self._network.stations)}
        own = {"inferred": self.inferred, "crash_feed_live": self.crash_feed_live}
        watch = {"watch": self._watch and self._watch.save()}
        return saved | own | watch | self.save(), len(self._gates)

    def resume(
        self,
        saved: Saved | None,
        engines: Mapping[str, bytes],
        recall: Callable[[int], Iterable[Records]],
    ) -> set[str]:
        """Take up a checkpoint, once its reports are in. Gives the corridors that go on from it."""
        saved = saved or {"corridors": {}, "inferred": 0, "crash_feed_live": False, "stations": ""}
        self.inferred, self.crash_feed_live = saved["inferred"], saved["crash_feed_live"]
        corridors = self._network.corridors
        before = [saved["corridors"].get(corridor.name, {}) for corridor in corridors]
        self.silent = {number for number, old in enumerate(before) if old.get("silent")}
        self._warming = {
            number: []
            for number, old in enumerate(before)
            if old.get("fingerprint") != self._setup.fingerprint(corridors[number])
        }
        kept = {
            number: (old["gate"], engines[corridors[number].name])
            for number, old in enumerate(before)
            if old.get("gate") and number not in self._warming
        }
        if (periods := self._setup.periods(inferred=self.inferred)) is not None:
            self._open(periods, kept)
        if saved["stations"] == digest(self._network.stations):
            self.load(saved)
            if self._watch and saved["watch"]:
                self._watch.load(saved["watch"])
            untimed, self._untimed = self._untimed, []
            for records in untimed:
                self.records(records)
        if self._warming:
            reached = {n: c["gate"]["closed"] for n, c in saved["corridors"].items() if c["gate"]}
            self._warm_up(reached, recall)
        return {corridors[number].name for number in kept}

    def caught_up(self) -> None:
        """The journal has been read to its end, and what follows is news to every corridor."""
        for number, parts in self._warming.items():
            if parts:
                self._give(number, Warm(Records.join(parts)))
        self._warming = {}

    @property
    def _reach(self) -> int:
        """Seconds of records that fill the windows, and then an alarm's persistence."""
        model = self._setup.model.fitted_to(self._periods)
        return (model.minutes_read + model.alarms.persistence) * MINUTE + 2 * self.step

    def _warm_up(self, reached: dict[str, int], recall: Callable[[int], Iterable[Records]]) -> None:
        newest = max(reached.values(), default=NEVER)
        if not self._gates or newest == NEVER:
            return
        silent, wanted = set(self.silent), np.isin(self._network.corridor_of, list(self._warming))
        parts = [each[wanted[each.station]] for each in recall(newest - self._reach - TRAIL)]
        if any(map(len, parts)):
            self.records(Records.join(parts).in_order())
        for number in self._warming:
            closed = reached.get(self._network.corridors[number].name, NEVER)
            if closed > NEVER:
                self._pass(number, self._gates[number].close_until(closed))
        self.silent = silent

    def _pass(self, number: int, closed: Records | None) -> None:
        if closed and number in self._warming:
            start = self._gates[number].closed - self._reach
            parts = [each[each.time >= start] for each in (*self._warming[number], closed)]
            self._warming[number] = [part for part in parts if len(part)]
        elif closed:
            self._give(number, closed)

    def _learn_period(self, *, final: bool) -> list[str]:
        held = Records.join(self._untimed)
        self._untimed = [held]
        period = infer_period(held, grace=self._setup.settings.feed.grace, final=final)
        try:
            if (periods := self._setup.periods(inferred=period)) is not None:
                log.info("the feed's period is %d s", period)
                self.inferred, self._untimed = period, []
                self._open(periods)
                return self.records(held)[1]
            if len(held) > MAX_UNTIMED:
                raise BadInput("the feed's stamps show no regular period; set feed.period")
        except BadInput as error:
            self.refusal, self._untimed = str(error), []
            log.error("refusing all records: %s", error)
        return []

    def _open(self, periods: Ints, kept: Mapping[int, tuple[Saved, bytes]] = frozendict()) -> None:
        setup = self._setup
        self._periods, self.step = periods, setup.model.fitted_to(periods).period
        if setup.periods(inferred=0) is None:
            self._watch = PeriodWatch(self._network, self.inferred)
        for number, corridor in enumerate(self._network.corridors):
            self._gates.append(Gate(Site(corridor, periods, self.step, setup.settings.feed)))
            gate, engine = kept.get(number, (None, b""))
            if gate:
                self._gates[number].load(gate)
            if engine:
                self._give(number, Start(periods, engine))
            else:
                self.start_anew(number)
