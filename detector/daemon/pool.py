"""The worker processes, fed over ZeroMQ. One that dies or hangs is replaced while others go on."""

import logging
import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import zmq

from detector.daemon.setup import Setup
from detector.daemon.worker import Job, Result, Save, Start, Task, work
from feeds.arrays import FOREVER
from feeds.records import Records

# Seconds for which a worker that shows no progress may hold back the others' alarms.
PATIENCE = 5
SAVES = 32  # corridors in one job
START_TIMEOUT = 60  # seconds, at least, for a worker to load its libraries

_IN_THE_DATABASE = b"?"

type Stored = Callable[[int], bytes]  # a corridor's progress, from the newest checkpoint

log = logging.getLogger(__name__)


@dataclass
class _Load:
    job: Job = field(default_factory=dict)
    rows: int = 0
    oldest: int = FOREVER

    def add(self, corridor: int, task: Task) -> None:
        self.job.setdefault(corridor, []).append(task)
        if isinstance(task, Records):
            self.rows += len(task)
            self.oldest = min(self.oldest, int(task.time.min()))

    def split(self) -> tuple[_Load, _Load]:
        """For now, and for later. Saving every corridor at once would take much memory."""
        saving = [n for n, tasks in self.job.items() if any(isinstance(t, Save) for t in tasks)]
        if not (later := set(saving[SAVES:])):
            return self, _Load()
        loads = _Load(), _Load()
        for corridor, tasks in self.job.items():
            for task in tasks:
                loads[corridor in later].add(corridor, task)
        return loads


class _Worker:
    """Work that arrives while it is busy is joined into its next job."""

    _briefed: bool

    def __init__(self, setup: Setup, stored: Stored) -> None:
        self._stored = stored
        self.waiting, self.given = _Load(), _Load()
        self._setup = setup
        self._strikes = 0  # restarts since it last finished a job
        self._done: Job = {}  # since each corridor was last saved: what a new process must redo
        self._spawn()

    @property
    def quiet_for(self) -> float:
        return time.monotonic() - self._heard if self.busy else 0

    @property
    def failure(self) -> str:
        # Work that is only slow would otherwise be begun again for ever.
        timeout = self._setup.settings.daemon.worker_timeout * 2 ** min(self._strikes, 6)
        if not self.process.is_alive():
            return f"ended with {self.process.exitcode}"
        if self.quiet_for > (timeout if self._briefed else max(timeout, START_TIMEOUT)):
            return f"showed no progress for {self.quiet_for:.0f} s"
        return ""

    def collect(self) -> Result | None:
        while self.socket.poll(0):
            self._heard = time.monotonic()
            if isinstance(result := self.socket.recv_pyobj(), Result):
                self._remember(result)
                self._strikes = 0 if self.given.job else self._strikes
                self.busy, self.given = False, _Load()
                return result
        return None

    def hand_out(self) -> None:
        if self.waiting.job and not self.busy:
            briefing = None if self._briefed else (self._setup, self._to_redo())
            self.given, self.waiting = self.waiting.split()
            self.busy, self._briefed, self._heard = True, True, time.monotonic()
            try:
                self.socket.send_pyobj((briefing, self.given.job), zmq.NOBLOCK)
            except zmq.Again:
                self.process.kill()

    def committed(self) -> None:
        for tasks in self._done.values():
            if tasks and isinstance(start := tasks[0], Start) and start.saved:
                tasks[0] = replace(start, saved=_IN_THE_DATABASE)

    def _to_redo(self) -> Job:
        job = {corridor: tasks.copy() for corridor, tasks in self._done.items()}
        for corridor, tasks in job.items():
            if tasks and isinstance(start := tasks[0], Start) and start.saved == _IN_THE_DATABASE:
                tasks[0] = replace(start, saved=self._stored(corridor))
        return job

    def restart(self) -> None:
        self.close()
        self._strikes += 1
        for corridor, tasks in self.waiting.job.items():
            for task in tasks:
                self.given.add(corridor, task)
        self.waiting, self.given = self.given, _Load()
        self._spawn()

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.socket.close(linger=0)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _spawn(self) -> None:
        # Only this user can enter the folder, which makes it safe to send Python objects.
        self._folder = tempfile.mkdtemp(prefix="crashcast-")
        self.socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PAIR)
        self.socket.bind(f"ipc://{self._folder}/socket")
        spawner = multiprocessing.get_context("spawn")
        self.process = spawner.Process(target=work, args=(self._folder,), daemon=True)
        self.process.start()
        # Busy until it says that it has started.
        self.busy, self._briefed, self._heard = True, False, time.monotonic()

    def _remember(self, result: Result) -> None:
        for corridor, tasks in self.given.job.items():
            for task in tasks:
                done = self._done.setdefault(corridor, [])
                if isinstance(task, Start):
                    done[:] = [task]
                elif not isinstance(task, Save):
                    done.append(task)
                elif done and isinstance(start := done[0], Start):
                    done[:] = [replace(start, saved=result.saved[corridor][0])]
        for corridor in result.failures:
            self._done.pop(corridor, None)


class Pool:
    def __init__(self, setup: Setup, stored: Stored) -> None:
        self.restarts = 0  # not yet counted by the caller
        count = min(setup.settings.daemon.workers, len(setup.network.corridors))
        self._workers = [_Worker(setup, stored) for _ in range(count)]

    @property
    def pids(self) -> list[int | None]:
        return [worker.process.pid for worker in self._workers]

    @property
    def backlog(self) -> int:
        """Records whose step has closed, and which are not yet scored."""
        return sum(worker.waiting.rows + worker.given.rows for worker in self._workers)

    @property
    def scored_until(self) -> int:
        """No work in hand can raise an alarm at or before this time."""
        prompt = (worker for worker in self._workers if worker.quiet_for < PATIENCE)
        return min((min(w.waiting.oldest, w.given.oldest) for w in prompt), default=FOREVER)

    @property
    def idle(self) -> bool:
        return not any(worker.busy or worker.waiting.job for worker in self._workers)

    @property
    def signals(self) -> list[zmq.Socket[bytes] | int]:
        """What becomes readable when a worker answers or dies."""
        return [*(worker.socket, worker.process.sentinel) for worker in self._workers]

    def give(self, corridor: int, task: Task) -> None:
        self._workers[corridor % len(self._workers)].waiting.add(corridor, task)

    def committed(self) -> None:
        """The progress last saved is on disk now, and need not be held."""
        for worker in self._workers:
            worker.committed()

    def exchange(self) -> list[Result]:
        """Collect finished jobs and hand out new ones, without waiting."""
        results = []
        for worker in self._workers:
            if result := worker.collect():
                results.append(result)
            if failure := worker.failure:
                log.error("worker %s %s, and is replaced", worker.process.pid, failure)
                worker.restart()
                self.restarts += 1
            worker.hand_out()
        return results

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
