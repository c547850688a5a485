"""Worker processes, fed over ZeroMQ. Each runs the engines of some corridors and stores nothing."""

import multiprocessing
import shutil
import signal
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import zmq

from detector.alarms import Change
from detector.counts import Counts
from detector.engine import Engine
from detector.model import Model
from detector.scorer import Scores
from detector.settings import Settings
from feeds.arrays import DAY, FOREVER, Ints
from feeds.crashes import Report
from feeds.grid import Grid, Site
from feeds.records import Records
from feeds.stations import Network

# Seconds for which one worker's job may hold back the others' alarms.
PATIENCE = 5

# The records of closed steps, a crash report, or whether the crash feed is live.
type Task = Records | Report | bool
type Job = dict[int, list[Task]]  # by corridor


@dataclass(frozen=True)
class Standing:
    """How one corridor stands."""

    now: int
    counts: dict[str, Counts]
    faults: Counter[str]
    samples: Counter[str]
    crashes_learned: int


@dataclass
class Result:
    changes: list[Change] = field(default_factory=list)
    scores: list[tuple[int, Scores]] = field(default_factory=list)
    standings: dict[int, Standing] = field(default_factory=dict)


class _Load(NamedTuple):
    rows: int = 0
    oldest: int = FOREVER


@dataclass(eq=False)
class _Worker:
    process: multiprocessing.context.SpawnProcess
    socket: zmq.Socket[bytes]
    waiting: Job = field(default_factory=dict)
    waiting_load: _Load = field(default_factory=_Load)
    busy_load: _Load = field(default_factory=_Load)
    busy_since: float = field(default_factory=time.monotonic)
    busy: bool = True  # until it says that it has started


class Pool:
    """Work that arrives while a worker is busy is joined into one job, so it catches up."""

    def __init__(self, network: Network, model: Model, settings: Settings) -> None:
        self.periods: Ints | None = None  # no work can start until these are known
        # Only this user can enter the folder, which makes it safe to send Python objects.
        self._folder = tempfile.mkdtemp(prefix="crashcast-")
        self._workers = []
        for number in range(min(settings.daemon.workers, len(network.corridors))):
            socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PAIR)
            socket.bind(f"ipc://{self._folder}/{number}")
            process = multiprocessing.get_context("spawn").Process(
                target=_work, args=(self._folder, number), daemon=True
            )
            process.start()
            self._workers.append(_Worker(process, socket))
        self._briefing = (network, model, settings)
        self._unbriefed = set(self._workers)

    @property
    def pids(self) -> list[int | None]:
        return [worker.process.pid for worker in self._workers]

    @property
    def backlog(self) -> int:
        """Records whose step has closed, and which are not yet scored."""
        return sum(worker.waiting_load.rows + worker.busy_load.rows for worker in self._workers)

    @property
    def scored_until(self) -> int:
        """No work in hand can raise an alarm at or before this time."""
        stalled = time.monotonic() - PATIENCE
        prompt = (w for w in self._workers if not w.busy or w.busy_since > stalled)
        return min(
            (min(w.waiting_load.oldest, w.busy_load.oldest) for w in prompt), default=FOREVER
        )

    @property
    def idle(self) -> bool:
        return not any(w.busy or (w.waiting and self.periods is not None) for w in self._workers)

    @property
    def signals(self) -> list[zmq.Socket[bytes] | int]:
        """What becomes readable when a worker answers or dies."""
        return [*(worker.socket, worker.process.sentinel) for worker in self._workers]

    def give(self, corridor: int, task: Task) -> None:
        worker = self._workers[corridor % len(self._workers)]
        worker.waiting.setdefault(corridor, []).append(task)
        if isinstance(task, Records):
            rows, oldest = worker.waiting_load
            worker.waiting_load = _Load(rows + len(task), min(oldest, int(task.time.min())))

    def exchange(self) -> list[Result]:
        """Collect finished jobs and hand out new ones, without waiting."""
        results = []
        for worker in self._workers:
            if not worker.process.is_alive():
                raise ChildProcessError(
                    f"worker {worker.process.pid} ended with {worker.process.exitcode}"
                )
            if worker.socket.poll(0):
                results.append(worker.socket.recv_pyobj())
                worker.busy, worker.busy_load = False, _Load()
            if worker.waiting and not worker.busy and self.periods is not None:
                briefing = (*self._briefing, self.periods) if worker in self._unbriefed else None
                try:
                    worker.socket.send_pyobj((briefing, worker.waiting), zmq.NOBLOCK)
                except zmq.Again:
                    raise ChildProcessError(f"worker {worker.process.pid} hung up") from None
                self._unbriefed.discard(worker)
                worker.busy, worker.busy_since = True, time.monotonic()
                worker.busy_load = worker.waiting_load
                worker.waiting, worker.waiting_load = {}, _Load()
        return results

    def close(self) -> None:
        for worker in self._workers:
            worker.process.kill()
            worker.process.join()
            worker.socket.close(linger=0)
        shutil.rmtree(self._folder, ignore_errors=True)


class _Engines:
    """One worker's share of the corridors."""

    def __init__(self, network: Network, model: Model, settings: Settings, periods: Ints) -> None:
        model = model.fitted_to(periods)
        self._grids = [
            Grid(Site(c, periods, model.period, settings.feed)) for c in network.corridors
        ]
        self._model = model
        self._settings = settings
        self._engines: dict[int, Engine] = {}

    def do(self, job: Job) -> Result:
        result = Result()
        daemon = self._settings.daemon
        for number, tasks in job.items():
            grid = self._grids[number]
            if number not in self._engines:
                rules, history = self._settings.labels, daemon.history * DAY
                self._engines[number] = Engine(
                    grid.site.corridor, self._model, rules, history=history
                )
            engine = self._engines[number]
            for _, group in groupby(tasks, type):
                records = []
                for task in group:
                    match task:
                        case Records():
                            records.append(task)
                        case Report():
                            engine.report(task)
                        case live:
                            engine.crash_feed(live=live)
                for block in grid.site.blocks(Records.join(records)) if records else ():
                    scores, changes = engine.advance(grid.place(block))
                    result.changes += changes
                    result.scores += [(number, scores)] if daemon.scores else []
            result.standings[number] = Standing(
                engine.now,
                engine.ledger.counts(),
                grid.faults,
                engine.samples,
                engine.crashes_learned,
            )
        return result


def _work(folder: str, number: int) -> None:
    # The daemon decides when to stop, once its work is done.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent
    socket = zmq.Context().socket(zmq.PAIR)
    socket.linger = 0
    socket.connect(f"ipc://{folder}/{number}")
    socket.send_pyobj(Result())
    # A dead parent shows as an error on its sentinel, which wakes the wait with nothing to read.
    while zmq.select([socket, parent.sentinel], [], [])[0] == [socket]:
        briefing, job = socket.recv_pyobj()
        if briefing:
            engines = _Engines(*briefing)
        socket.send_pyobj(engines.do(job))
    shutil.rmtree(folder, ignore_errors=True)
