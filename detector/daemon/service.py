"""`run`: the daemon's life, from recovery through reloads to a drained stop."""

import logging
import queue
import signal
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress

import zmq

from detector.daemon import sockets
from detector.daemon.keys import Keys
from detector.daemon.orders import Order, Reload
from detector.daemon.outputs.courier import couriers
from detector.daemon.pipeline import TICK, Pipeline
from detector.daemon.setup import Setup
from detector.daemon.sources import sources
from detector.daemon.sources.pems import Listener
from detector.daemon.sources.source import Deliveries, Source
from detector.daemon.state.actions import Action
from detector.daemon.state.database import CannotStore
from detector.daemon.state.folder import State
from detector.daemon.status import Status
from detector.daemon.web.server import serving
from detector.settings import PemsSource, Settings
from feeds import wire
from feeds.errors import BadInput
from feeds.table import Table

DRAIN = 8  # seconds that a stop waits for the workers
# The settings under [daemon] that a reload cannot change.
FIXED = ("state", "ingest", "alarms", "scores", "http", "keys", "certificate")

log = logging.getLogger(__name__)


def run(read: Callable[[], Settings], on_ready: Callable[[dict[str, str]], None]) -> None:
    """Serve until SIGINT or SIGTERM. SIGHUP has the settings `read` again.

    `on_ready` is told the addresses that were bound.
    """
    stop, reload = threading.Event(), threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: stop.set())
    signal.signal(signal.SIGHUP, lambda *_: reload.set())
    setup = Setup.load(read())
    with ExitStack() as resources:
        try:
            daemon = Daemon(setup, read, resources, stop)
            if not stop.is_set():
                on_ready(daemon.status.endpoints)
                daemon.serve(reload)
        except CannotStore as error:
            raise BadInput(f"cannot write {error}") from error
        except sqlite3.Error as error:
            raise BadInput(f"{setup.settings.daemon.state}: the journal failed: {error}") from error


class Daemon:
    def __init__(
        self,
        setup: Setup,
        read: Callable[[], Settings],
        resources: ExitStack,
        stop: threading.Event,
    ) -> None:
        self._read, self._stop = read, stop
        self._orders = queue.SimpleQueue[tuple[Order, Future[Action]]]()
        self._deliveries: Deliveries = queue.SimpleQueue()
        self._finishing: list[list[bytes]] = []  # senders of `end`, answered once all is scored
        own, enter = setup.settings.daemon, resources.enter_context
        keys = Keys.load(own.keys) if own.keys else None
        listener = enter(sockets.bind_http(own.http, keys))
        # Its lock comes first, as binding an ipc path takes it away from a running daemon.
        self._state = enter(closing(State(own.state)))
        self._sockets = enter(closing(sockets.Sockets(own, keys)))
        self.status = Status(self._state, keys)
        address = enter(serving(listener, own.certificate, self.status, self._orders.put))
        self.status.endpoints = self._sockets.endpoints | {"http": address}
        self._listeners = {}
        for source in setup.settings.sources:
            if isinstance(source, PemsSource):
                self._listeners[source.listen] = udp = enter(closing(Listener(source)))
                self.status.endpoints[source.name] = f"udp://{udp.address}"
        self._running = enter(ExitStack())
        self._start(setup, self._sources(setup))

    def serve(self, reload: threading.Event) -> None:
        while not self._stop.is_set():
            self.status.turned = time.monotonic()
            if reload.is_set():
                reload.clear()
                self._orders.put((Reload(operator="SIGHUP"), Future()))
            self._turn()
            if not self._orders.empty():
                self._obey(*self._orders.get())
        # A stop in the middle of a reload leaves the journal for the next start.
        if not self.status.phase:
            self.status.phase = "stopping"
            self._take_deliveries()
            self._pipeline.drain(DRAIN)
        log.info("stopped")

    def _sources(self, setup: Setup) -> list[Source]:
        return sources(setup, self._state.database, self._deliveries, self._listeners)

    def _start(self, setup: Setup, sources: list[Source]) -> None:
        if not setup.model.trained:
            log.warning("no model, so alarms are uncalibrated queue-tail warnings")
        if setup.settings.outputs.send_historical:
            log.warning("outputs.send_historical is on, so a replay reaches the outputs")
        self._running.close()
        enter, status = self._running.enter_context, self.status
        self._pipeline = pipeline = enter(closing(Pipeline(setup, self._state, self._sockets)))
        # Before recovery, so that an output that is new is owed the alarms which that raises.
        status.couriers = couriers(setup.settings.outputs, self._state, pipeline.publisher)
        status.sources = sources
        self._state.database.drop_notes("source *", keep=[source.note for source in sources])
        try:
            pipeline.recover(self._stop.is_set)
        except BadInput as error:
            raise BadInput(f"{setup.settings.daemon.state}: {error}") from error
        if not self._stop.is_set():
            for errand in status.errands:
                enter(errand.running())
            status.running, status.phase, status.turned = pipeline, "", time.monotonic()
            log.info("ready", extra=status.endpoints)

    def _reload(self) -> None:
        """Requests wait in the socket meanwhile, so no minute is lost."""
        old, status = self._pipeline, self.status
        try:
            setup = Setup.load(self._read())
            setup.periods(inferred=old.dispatcher.inferred)
            own, before = setup.settings.daemon, old.setup.settings.daemon
            if changed := [name for name in FIXED if getattr(own, name) != getattr(before, name)]:
                raise BadInput(f"daemon.{changed[0]} changes only with a restart")
            if _listening(setup) != _listening(old.setup):
                raise BadInput("a pems source's listen and senders change only with a restart")
            keys = Keys.load(own.keys) if own.keys else None
            sources = self._sources(setup)
            old.drain(2 * before.worker_timeout, self._stop.is_set)
        except Exception as error:
            # Whatever is wrong with the new files, the old ones go on.
            status.reload_error = str(error)
            log.error("not reloaded: %s", error)
            raise BadInput(f"not reloaded: {error}") from error
        status.keys = self._sockets.keys = keys
        status.phase, status.reload_error = "reloading", ""
        self._start(setup, sources)

    def _obey(self, order: Order, outcome: Future[Action]) -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            if isinstance(order, Reload):
                self._reload()
            action = order.carry_out(self._pipeline, self._state)
        except Exception as error:
            if self.status.phase:
                raise
            outcome.set_exception(error)
        else:
            log.info("%s by %s", order.kind, action["operator"], extra={"action": action})
            if not self.status.phase:
                self._pipeline.review()
            outcome.set_result(action)

    def _turn(self) -> None:
        pipeline, ingest = self._pipeline, self._sockets.ingest
        listening = not pipeline.overloaded and not self._finishing
        waited_on = pipeline.pool.signals + [ingest] * listening
        idle = self._orders.empty() and (self._deliveries.empty() or not listening)
        if ingest in zmq.select(waited_on, [], [], TICK if idle else 0)[0]:
            self._request(*sockets.split_envelope(ingest.recv_multipart()))
        if listening:
            self._take_deliveries()
        # Only with no request waiting is silence the feed's, and not this loop's.
        pipeline.turn(listening=listening and not ingest.poll(0))
        for errand in self.status.errands:
            pipeline.store(f"the place of {errand.name}", errand.note_place)
        while self._finishing and pipeline.settle():
            errors = [pipeline.dispatcher.refusal] if pipeline.dispatcher.refusal else []
            ingest.send_multipart([*self._finishing.pop(), wire.Reply(errors=errors).encode()])

    def _request(self, sender: list[bytes], body: list[bytes]) -> None:
        reply = self._reply(lambda: wire.decode(body))
        if body[:1] == [wire.END.encode()] and not reply.errors:
            self._finishing.append(sender)
        else:
            self._sockets.ingest.send_multipart([*sender, reply.encode()])

    def _take_deliveries(self) -> None:
        for _ in range(self._deliveries.qsize()):
            table, answer = self._deliveries.get()
            answer.set_result(self._reply(lambda: table))  # noqa: B023

    def _reply(self, rows: Callable[[], Table]) -> wire.Reply:
        counts = {"bad_requests": 1}
        try:
            table = rows()
            reply = self._pipeline.intake.take(table)
        except BadInput as error:
            reply = wire.Reply(errors=[str(error)])
        except CannotStore as error:
            self._pipeline.stored("rows", error)
            reply = wire.Reply(errors=[f"not stored, so send it again: {error}"], retry=True)
            counts = {}
        except Exception as error:
            # One request that nobody foresaw must not stop the alarms.
            log.exception("a request could not be handled")
            reply = wire.Reply(errors=[f"could not be handled: {str(error)[:200]}"])
        else:
            if reply.accepted:
                self._pipeline.stored("rows")
            outcomes = ("duplicate", "rejected", "late")
            counts = {f"{table.source} {each}": getattr(reply, each) for each in outcomes}
        with suppress(CannotStore):
            self._state.database.count(counts)
        return reply


def _listening(setup: Setup) -> set[object]:
    return {(s.listen, s.senders) for s in setup.settings.sources if isinstance(s, PemsSource)}
