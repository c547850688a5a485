"""The running detector under one setup: intake, workers, events and checkpoints."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

import zmq

from detector.counts import Counts
from detector.daemon.checkpoints import Checkpoints
from detector.daemon.dispatch import Dispatcher
from detector.daemon.intake import Intake
from detector.daemon.pool import Pool
from detector.daemon.publisher import Publisher, score_message
from detector.daemon.setup import Setup
from detector.daemon.sockets import Sockets
from detector.daemon.state.database import CannotStore
from detector.daemon.state.folder import State
from detector.daemon.worker import Result, Standing
from feeds.arrays import DAY, MINUTE
from feeds.memory import return_freed_memory

MAX_BACKLOG = 500_000  # records waiting for workers, past which senders are made to wait
TICK = 0.2  # seconds
REVIEW = 1  # seconds between looks at the open alarms' marks
RETRY = 2  # seconds before what has failed is tried again
CHECKPOINT = "a checkpoint"

log = logging.getLogger(__name__)


class Pipeline:
    def __init__(self, setup: Setup, state: State, sockets: Sockets) -> None:
        self.setup = setup
        self.pool = Pool(setup, lambda corridor: self.checkpoints.stored(corridor))
        self.dispatcher = Dispatcher(setup, self.pool.give)
        self.intake = Intake(setup, state, self.dispatcher)
        self.checkpoints = Checkpoints(setup, state, self.dispatcher, self.intake)
        head = self.checkpoints.head
        earlier = state.events.raised(after=head["last_event"], since=head["now"] - DAY)
        self.publisher = Publisher(sockets.alarms, setup, state, earlier)
        # These two are replaced whole and never changed, as other threads read them.
        self.standings: Mapping[int, Standing] = {}
        self.unstored: Mapping[str, str] = {}  # what could not be written, and why
        self._state = state
        self._scores = sockets.scores
        self._recovered = False
        self._reviewed = self._revived = -math.inf
        self._retry_at: dict[str, float] = {}
        self._failed: set[int] = set()  # corridors that wait for a new start

    def close(self) -> None:
        self.pool.close()

    @property
    def overloaded(self) -> bool:
        return self.pool.backlog > MAX_BACKLOG

    @property
    def totals(self) -> Counter[str]:
        totals = self._state.database.counters() + self.checkpoints.retired
        for standing in self.standings.values():
            totals.update(standing.totals)
        return totals

    @property
    def counts(self) -> dict[str, Counts]:
        standings = self.standings.values()
        return {
            model: sum((standing.counts[model] for standing in standings), Counts())
            for model in self.setup.model.names
        }

    def coverage(self, corridor: int) -> float:
        standing = self.standings.get(corridor)
        return standing.view.coverage if standing and corridor not in self.dispatcher.silent else 0

    def recover(self, stopped: Callable[[], bool]) -> None:
        """Bring the workers to where the journal ends."""
        self.checkpoints.resume()
        for entry in self._state.journal.entries(after=self.checkpoints.head["position"]):
            if stopped():
                return
            self.intake.recover(*entry)
            self._work(until=lambda: not self.overloaded or stopped())
        self.dispatcher.caught_up()
        # Until this is stored, a restart would take what follows for more warming up.
        self.checkpoints.begin()
        self._work(until=lambda: self.pool.idle or stopped())
        if not stopped():
            self._raise_unstored()
            self._recovered = True
            self.review()
            self.intake.listen()

    def turn(self, *, listening: bool) -> None:
        """Do what is due, without waiting. Only while `listening` is silence the feed's."""
        if listening:
            settings = self.setup.settings
            usual = self.dispatcher.step + settings.feed.grace
            records = settings.daemon.corridor_silence * MINUTE or usual
            crashes = settings.daemon.crash_silence * MINUTE
            notice = partial(self.intake.notice_silence, records=records, crashes=crashes)
            self.store("a silence", notice)
        if self.checkpoints.due(idle=self.pool.idle) or CHECKPOINT in self.unstored:
            self._begin_checkpoint()
        self._exchange()
        if time.monotonic() > self._reviewed + REVIEW:
            self.review()

    def review(self) -> None:
        self._reviewed = time.monotonic()
        self.store("marks", lambda: self.publisher.review(self.standings))

    def settle(self) -> bool:
        """Work towards having all scored and archived. Gives whether no more can be done."""
        if self.checkpoints.behind:
            self._begin_checkpoint()
        return self.pool.idle and (bool(self.unstored) or not self.checkpoints.behind)

    def drain(self, seconds: float, stopped: Callable[[], bool] = lambda: False) -> None:
        """Score what has closed, and make a checkpoint."""
        deadline = time.monotonic() + seconds
        self._retry_at.clear()
        self._work(until=lambda: self.settle() or time.monotonic() > deadline or stopped())
        if self.checkpoints.behind:
            self.checkpoints.archive(self._state.journal.position)
            self._raise_unstored()

    def store(self, what: str, write: Callable[[], object]) -> None:
        """Try something that writes to disk. On a full one, it is for the caller to try again."""
        if time.monotonic() < self._retry_at.get(what, 0):
            return
        try:
            write()
        except CannotStore as error:
            self.stored(what, error)
            self._retry_at[what] = time.monotonic() + RETRY
        else:
            self.stored(what)

    def stored(self, what: str, error: CannotStore | None = None) -> None:
        if error:
            if what not in self.unstored:
                log.error("cannot write %s: %s", what, error)
            self.unstored = {**self.unstored, what: str(error)}
        elif what in self.unstored:
            log.info("%s can be written again", what)
            self.unstored = {name: why for name, why in self.unstored.items() if name != what}

    def _raise_unstored(self) -> None:
        for cause in self.unstored.values():
            raise CannotStore(cause)

    def _begin_checkpoint(self) -> None:
        if not self.checkpoints.draft:
            self.store(CHECKPOINT, self.checkpoints.begin)
            self._exchange()

    def _work(self, *, until: Callable[[], bool]) -> None:
        self._exchange()
        while not until():
            zmq.select(self.pool.signals, [], [], TICK)
            self._exchange()

    def _exchange(self) -> None:
        """Trade jobs for results with the workers, and send out what comes of them."""
        results = self.pool.exchange()
        changes = [*result.changes for result in results]
        self.publisher.add(changes, until=self.pool.scored_until)
        for result in results:
            self._take(result)
        # Not too often, in case it is the start itself that fails.
        if self._failed and time.monotonic() > self._revived + RETRY:
            self._revived = time.monotonic()
            while self._failed:
                self.dispatcher.start_anew(self._failed.pop())
        if not self.publisher.stored():
            self.store("events", self.publisher.flush)
        if self.checkpoints.complete(self.publisher.stored):
            self.store(CHECKPOINT, self._commit)
        if self.pool.restarts:
            self.store("counts", self._count_restarts)

    def _commit(self) -> None:
        self.checkpoints.commit()
        self.pool.committed()
        return_freed_memory()

    def _take(self, result: Result) -> None:
        corridors = self.setup.network.corridors
        self.standings = {**self.standings, **result.standings}
        self.checkpoints.collect(result)
        for number, scores in result.scores:
            if self._scores and self._recovered:
                self._scores.send(score_message(corridors[number], scores))
        for number, trace in result.failures.items():
            name = corridors[number].name
            log.error("the engine of %s failed, and starts anew", name, extra={"trace": trace})
            self._failed.add(number)
            self.pool.restarts += 1

    def _count_restarts(self) -> None:
        self._state.database.count({"restarts": self.pool.restarts})
        self.pool.restarts = 0
