"""A worker process: it runs the engines of some corridors, and stores nothing."""

import multiprocessing
import shutil
import signal
import time
import traceback
from collections import Counter
from collections.abc import Callable
from compression import zstd
from dataclasses import dataclass, field
from itertools import groupby

import zmq
from pydantic_core import from_json, to_json

from detector.alarms import Change
from detector.counts import THRESHOLDS, Counts
from detector.daemon.setup import Setup
from detector.engine import Engine
from detector.scorer import Scores
from detector.view import SPAN, View
from feeds.arrays import DAY, Ints
from feeds.crashes import Report
from feeds.durable import Durable
from feeds.grid import Grid, Site
from feeds.memory import return_freed_memory
from feeds.records import Records

PULSE = 0.25  # seconds between signs of life, during a long job


@dataclass(frozen=True)
class Start:
    """A corridor's first task."""

    periods: Ints
    saved: bytes | None = None


@dataclass(frozen=True)
class Warm:
    """Records that an earlier engine has answered for."""

    records: Records


@dataclass(frozen=True)
class CrashFeed:
    live: bool


class Silence:
    """The corridor's feed has stopped."""


class Save:
    """Give the corridor's progress, for a checkpoint."""


type Task = Start | Warm | Records | Report | CrashFeed | Silence | Save
type Job = dict[int, list[Task]]  # by corridor


@dataclass(frozen=True)
class Standing:
    """How one corridor stands."""

    now: int
    counts: dict[str, Counts]
    totals: Counter[str]
    open_alarms: set[str]
    view: View
    reports: list[Report]  # in the view


@dataclass
class Result:
    changes: list[Change] = field(default_factory=list)
    scores: list[tuple[int, Scores]] = field(default_factory=list)
    standings: dict[int, Standing] = field(default_factory=dict)
    saved: dict[int, tuple[bytes, Counter[str]]] = field(default_factory=dict)  # and the totals
    failures: dict[int, str] = field(default_factory=dict)  # tracebacks


class Post(Durable):
    """All that a worker holds of one corridor."""

    grid: Grid
    engine: Engine
    view: View

    def __init__(self, setup: Setup, number: int, start: Start) -> None:
        settings, corridor = setup.settings, setup.network.corridors[number]
        self._number = number
        self._model = model = setup.model.fitted_to(start.periods)
        self._publishes_scores = bool(settings.daemon.scores)
        self.grid = Grid(Site(corridor, start.periods, model.period, settings.feed))
        history = settings.daemon.history * DAY
        self.engine = Engine(corridor, model, settings.labels, history=history)
        self.view = View(corridor, model.period)
        if start.saved:
            self.load(from_json(zstd.decompress(start.saved)))

    def do(self, task: Task, result: Result, pulse: Callable[[], None]) -> None:
        engine, grid = self.engine, self.grid
        match task:
            case Records():
                for block in map(grid.place, grid.site.blocks(task)):
                    scores, changes = engine.advance(block)
                    self.view.add(block, scores, self._model.operator_model)
                    result.changes += changes
                    result.scores += [(self._number, scores)] * self._publishes_scores
                    pulse()
            case Warm(records):
                for block in map(grid.place, grid.site.blocks(records)):
                    self.view.add(block, engine.warm(block), self._model.operator_model)
                grid.faults.clear()
            case Report():
                engine.report(task)
            case CrashFeed(live):
                engine.crash_feed(live=live)
            case Silence():
                result.changes += engine.lose_sight()
            case Save():
                result.saved[self._number] = zstd.compress(to_json(self.save()), 1), self._totals()
        pulse()

    def standing(self) -> Standing:
        engine = self.engine
        reports = engine.labels.reports(engine.now - SPAN)
        counts = engine.ledger.counts()
        return Standing(engine.now, counts, self._totals(), engine.open_alarms, self.view, reports)

    def _totals(self) -> Counter[str]:
        totals = Counter({f"impossible {cause}": n for cause, n in self.grid.faults.items()})
        totals["learned"] = self.engine.crashes_learned
        seen = self.engine.ledger.seen.tolist()
        for model, (scored, *flagged) in zip(self._model.names, seen, strict=True):
            totals[f"samples {model}"] = scored
            for threshold, count in zip(THRESHOLDS, flagged, strict=True):
                totals[f"flagged {model} {threshold}"] = count
        return totals


class _Shift:
    """One worker's share of the corridors."""

    def __init__(self, setup: Setup, socket: zmq.Socket[bytes]) -> None:
        self._setup = setup
        self._socket = socket
        self._posts: dict[int, Post] = {}
        self._pulsed = time.monotonic()

    def do(self, job: Job) -> Result:
        result = Result()
        for number, tasks in job.items():
            try:
                for task in _joined(tasks):
                    if isinstance(task, Start):
                        self._posts[number] = Post(self._setup, number, task)
                    elif number in self._posts:
                        self._posts[number].do(task, result, self._pulse)
                if number in self._posts:
                    result.standings[number] = self._posts[number].standing()
            except Exception:
                # Doing it again would fail again, so the corridor waits for a new start.
                self._posts.pop(number, None)
                result.failures[number] = traceback.format_exc()
            if any(isinstance(task, Save) for task in tasks):
                result.saved.setdefault(number, (b"", Counter()))
        return result

    def _pulse(self) -> None:
        if time.monotonic() > self._pulsed + PULSE:
            self._socket.send_pyobj(None)
            self._pulsed = time.monotonic()


def _joined(tasks: list[Task]) -> list[Task]:
    """Steps that follow one another are scored together, which is how a worker catches up."""
    joined: list[Task] = []
    for _, group in groupby(tasks, type):
        alike = list(group)
        records = [task for task in alike if isinstance(task, Records)]
        joined += [Records.join(records)] if records else alike
    return joined


def work(folder: str) -> None:
    # The daemon decides when to stop, once its work is done.
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent
    socket = zmq.Context().socket(zmq.PAIR)
    socket.linger = 0
    socket.connect(f"ipc://{folder}/socket")
    socket.send_pyobj(Result())
    # A dead parent shows as an error on its sentinel, which wakes the wait with nothing to read.
    while zmq.select([socket, parent.sentinel], [], [])[0] == [socket]:
        briefing, job = socket.recv_pyobj()
        if briefing:
            shift = _Shift(briefing[0], socket)
        # What fails as it is redone is reported with the job, so that the corridor starts anew.
        failures = shift.do(briefing[1]).failures if briefing else {}
        result = shift.do(job)
        result.failures |= failures
        socket.send_pyobj(result)
        if result.saved or briefing:
            del briefing, job, result
            return_freed_memory()
    shutil.rmtree(folder, ignore_errors=True)
