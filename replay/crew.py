"""Who does the offline work: a thread for each core, or the workers of a Dask cluster."""

import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

from feeds.errors import BadInput

CONNECT_WAIT = 15  # seconds


class Crew(NamedTuple):
    """A task may be done twice, on a copy of its arguments, so it returns all that it changes."""

    executor: Executor
    size: int  # tasks that keep it busy


_cluster = ContextVar[Crew | None]("cluster", default=None)


@contextmanager
def crew() -> Iterator[Crew]:
    if chosen := _cluster.get():
        yield chosen
    else:
        with local_crew() as own:
            yield own


@contextmanager
def local_crew() -> Iterator[Crew]:
    """Threads will do, as NumPy and Arrow work outside the interpreter's lock."""
    threads = ThreadPoolExecutor(size := os.process_cpu_count() or 1)
    try:
        yield Crew(threads, size)
    finally:
        threads.shutdown(cancel_futures=True)


@contextmanager
def cluster(scheduler: str) -> Iterator[None]:
    """Within this, the work goes to that Dask scheduler. An empty address changes nothing."""
    if not scheduler:
        yield
        return
    try:
        import dask
        import distributed
    except ImportError:
        raise BadInput("--scheduler needs Dask: pip install '.[dask]' in the clone") from None
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_WAIT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"{scheduler}: no Dask scheduler answers there: {error}") from error
    # Tasks carry their records, so that workers need no shared disk.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}):
        try:
            client.wait_for_workers(1, CONNECT_WAIT)
            versions = set(client.run(_version).values())
        except (TimeoutError, ImportError) as error:
            raise BadInput(
                f"{scheduler}: it has no worker that can run crashcast: {error}"
            ) from error
        if versions != {_version()}:
            raise BadInput(f"{scheduler}: its workers must have crashcast {_version()}")
        # Twice as many, as each spends part of its time on the wire.
        size = 2 * sum(client.nthreads().values())
        with _cluster.set(Crew(_Sealed(client.get_executor(pure=False)), size)):
            try:
                yield
            except (distributed.KilledWorker, CancelledError) as error:
                raise BadInput(f"{scheduler}: the cluster gave up: {error}") from error


class _Sealed(Executor):
    """Dask would look into the arguments, and rebuild them as other types."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._executor.submit(_unseal, pickle.dumps(partial(fn, *args, **kwargs)))


def _unseal(task: bytes) -> Any:
    return pickle.loads(task)()


def _version() -> str:
    return version("crashcast")
