"""`run`: the daemon's life, from recovery to a drained stop."""

import hashlib
import logging
import signal
import sqlite3
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from importlib.metadata import version

import zmq

from detector.daemon import sockets, web
from detector.daemon.dispatch import Dispatcher
from detector.daemon.intake import Intake
from detector.daemon.journal import Journal
from detector.daemon.publisher import Publisher, score_message
from detector.daemon.status import Status
from detector.daemon.workers import Pool
from detector.model import Model
from detector.settings import Settings
from feeds import wire
from feeds.arrays import MINUTE
from feeds.dataset import Description
from feeds.errors import BadInput
from feeds.stations import read_stations

MAX_BACKLOG = 500_000  # records waiting for workers, past which senders are made to wait
TICK = 0.2  # seconds

log = logging.getLogger(__name__)


def run(settings: Settings, on_ready: Callable[[dict[str, str]], None]) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` is told the addresses that were bound."""
    stop = threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: stop.set())
    with ExitStack() as resources:
        try:
            daemon = Daemon(settings, resources, stop)
            daemon.recover()
            if not stop.is_set():
                on_ready(daemon.status.endpoints)
                daemon.serve()
        except sqlite3.Error as error:
            raise BadInput(f"{settings.daemon.state}: the journal failed: {error}") from error


class Daemon:
    def __init__(self, settings: Settings, resources: ExitStack, stop: threading.Event) -> None:
        own = settings.daemon
        self._network = network = read_stations(own.stations)
        model = Model.load(own.model) if own.model else Model.day_one(settings)
        description = Description.of(own.stations.parent)
        self._settings = settings.model_copy(update={"feed": description.applied_to(settings.feed)})
        self._model = model = model.configured(settings).on(self._settings.feed)
        self._stop = stop
        self.status = Status(
            model.names,
            model.operator_model,
            simulated=description.simulated or model.training.simulated,
            calibrated=all(model.calibrated(model.operator_model, c) for c in network.corridors),
        )
        if not model.trained:
            log.warning("no model, so alarms are uncalibrated queue-tail warnings")

        enter = resources.enter_context
        listener = enter(sockets.bind_http(own.http))
        # Its lock comes first, as binding an ipc path takes it away from a running daemon.
        self._journal = enter(closing(Journal(own.state)))
        self._ingest = enter(sockets.bind_ingest(own.ingest))
        alarms = enter(sockets.bind_publisher(own.alarm_endpoint))
        self._scores = enter(sockets.bind_publisher(own.scores)) if own.scores else None
        self._publisher = Publisher(alarms, self._journal, self.status, settings.hourly_cap)
        bound = {"ingest": self._ingest, "alarms": alarms, "scores": self._scores}
        self.status.endpoints = {
            name: each.getsockopt_string(zmq.LAST_ENDPOINT) for name, each in bound.items() if each
        } | {"http": enter(web.serving(listener, self.status, self._journal))}
        self._workers = enter(ExitStack())
        self._storing = True
        self._finishing: list[list[bytes]] = []  # senders of `end`, answered once all is scored

    def recover(self) -> None:
        """Start the workers, and bring them to where the journal ends."""
        self.status.trouble = "recovering"
        self._workers.close()
        network, feed = self._network, self._settings.feed
        self._pool = self._workers.enter_context(
            closing(Pool(network, self._model, self._settings))
        )
        try:
            self._dispatcher = Dispatcher(network, feed, self._model, self._pool)
        except BadInput as error:
            raise BadInput(f"{self._settings.daemon.stations}: {error}") from error
        self._intake = Intake(network, feed, self._journal, self._dispatcher)
        if self._journal.run()[1] != (fingerprint := self._fingerprint()):
            self._publisher.clear_all("reconfigured")
            self._publisher.flush()
            self._journal.append("run", fingerprint)
        run, _ = self._journal.run()
        self._publisher.rewind()
        for position, kind, payload in self._journal.entries():
            if self._stop.is_set():
                return
            self._intake.recover(kind, payload, current=position > run)
            self._work(until=lambda: not self._overloaded, publish_scores=False)
        self._work(until=lambda: self._pool.idle, publish_scores=False)
        self.status.workers = self._pool.pids
        self._show()

    def serve(self) -> None:
        while not self._stop.is_set():
            try:
                self._turn()
            except ChildProcessError as death:
                log.error("%s; rebuilding from the journal", death)
                self.status.worker_restarts += 1
                self.recover()
        self.status.trouble = "stopping"
        self._work(until=lambda: self._pool.idle)

    @property
    def _overloaded(self) -> bool:
        return self._pool.backlog > MAX_BACKLOG

    def _turn(self) -> None:
        listening = not self._overloaded and not self._finishing
        waited_on = self._pool.signals + [self._ingest] * listening
        if self._ingest in zmq.select(waited_on, [], [], TICK)[0]:
            self._request(*sockets.split_envelope(self._ingest.recv_multipart()))
        if listening and not self._ingest.poll(0):
            # Only with no request waiting is silence the feed's, and not this loop's.
            records = self._dispatcher.step + self._settings.feed.grace
            crashes = self._settings.daemon.crash_silence * MINUTE
            self._store(lambda: self._intake.notice_silence(records=records, crashes=crashes))
        self._work(until=lambda: True)
        self._show()
        while self._finishing and self._pool.idle:
            errors = [self._dispatcher.refusal] if self._dispatcher.refusal else []
            self._ingest.send_multipart(
                [*self._finishing.pop(), wire.Reply(errors=errors).encode()]
            )

    def _request(self, sender: list[bytes], body: list[bytes]) -> None:
        try:
            table = wire.decode(body)
            reply = self._intake.take(table)
        except BadInput as error:
            self.status.bad_requests += 1
            reply = wire.Reply(errors=[str(error)])
        except sqlite3.OperationalError as error:
            self._cannot_store(error)
            reply = wire.Reply(errors=[f"not stored, so send it again: {error}"], retry=True)
        except Exception as error:
            # One request that nobody foresaw must not stop the alarms.
            log.exception("a request could not be handled")
            self.status.bad_requests += 1
            reply = wire.Reply(errors=[f"could not be handled: {str(error)[:200]}"])
        else:
            self._storing |= reply.accepted > 0
            if table.source == wire.END:
                self._finishing.append(sender)
                return
            for outcome in ("accepted", "duplicate", "rejected"):
                self.status.rows[table.source, outcome] += getattr(reply, outcome)
            self.status.late_records += reply.late
        self._show()
        self._ingest.send_multipart([*sender, reply.encode()])

    def _work(self, *, until: Callable[[], bool], publish_scores: bool = True) -> None:
        """Trade jobs for results with the workers, and send out what comes of them."""
        while True:
            results = self._pool.exchange()
            changes = [*result.changes for result in results]
            self._publisher.add(changes, until=self._pool.scored_until)
            for result in results:
                self.status.standings.update(result.standings)
                for number, scores in result.scores:
                    if self._scores and publish_scores:
                        corridor = self._network.corridors[number]
                        self._scores.send(score_message(corridor, scores))
            self._store(self._publisher.flush)
            if until():
                return
            zmq.select(self._pool.signals, [], [], TICK)

    def _store(self, action: Callable[[], None]) -> None:
        """Try something that writes to disk. On a full one, the next turn tries again."""
        try:
            action()
        except sqlite3.OperationalError as error:
            self._cannot_store(error)

    def _cannot_store(self, error: sqlite3.OperationalError) -> None:
        if self._storing:
            log.error("cannot write to %s: %s", self._settings.daemon.state, error)
        self._storing = False

    def _show(self) -> None:
        status = self.status
        status.backlog = self._pool.backlog
        status.stale_corridors = self._intake.stale_corridors
        status.crash_feed_live = self._dispatcher.crash_feed_live
        status.trouble = self._dispatcher.refusal if self._storing else "cannot write its state"

    def _fingerprint(self) -> bytes:
        """All that decides which alarms a journal gives."""
        network = self._network
        parts = (
            version("crashcast"),
            self._model.model_dump_json(exclude={"operator_model"}),
            self._settings.model_dump_json(include={"feed", "labels"}),
            [(c.name, c.stations, c.mileposts.tolist()) for c in network.corridors],
            network.lanes.tolist(),
            network.periods.tolist(),
        )
        return hashlib.sha256(repr(parts).encode()).digest()
