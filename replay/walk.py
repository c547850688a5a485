"""Taking each corridor through its history, a leg at a time, on as many cores as there are.

A corridor's legs follow one another, so whatever it learns keeps the order of time. What comes
of them is given corridor by corridor, and so does not depend on who did the work.
"""

import pickle
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Protocol

import numpy as np

from feeds.dataset import Dataset
from feeds.grid import BLOCK_CELLS, Block, Grid, Site
from feeds.records import Records
from feeds.shelf import Shelf, Ticket
from replay.crew import Crew, crew
from replay.history import progress

LEG = 2**19  # records
AHEAD = 4  # times the crew's size: corridors that may be begun while an earlier one is unfinished


class Walker[T](Protocol):
    """What one corridor's blocks are given to. It must pickle, and must change only itself."""

    def take(self, block: Block) -> T: ...


class Run[W: Walker[Any]]:
    """One corridor. Iterating gives what its walker made of each block."""

    def __init__(self, number: int, grid: Grid, walker: W, legs: Iterator[Records]) -> None:
        self.number, self.corridor = number, grid.site.corridor
        self.grid, self.walker = grid, walker
        self.legs = legs
        self.future: Future[tuple[Grid, W, list[Any]]] | None = None
        self.waiting: deque[list[Any] | Ticket] = deque()
        self.turn: Callable[[bool], None] = lambda block: None

    def __iter__(self) -> Iterator[Any]:
        while self.waiting or self.future:
            self.turn(not self.waiting)
            if self.waiting:
                made = self.waiting.popleft()
                yield from pickle.loads(made.get().data) if isinstance(made, Ticket) else made

    def finish(self) -> W:
        """The walker, as the last block left it."""
        deque(self, 0)
        return self.walker

    @property
    def faults(self) -> Counter[str]:
        return self.grid.faults


def walk[W: Walker[Any]](
    dataset: Dataset, step: int, task: str, begin: Callable[[int], W], cells: int = BLOCK_CELLS
) -> Iterator[Run[W]]:
    """Each corridor that has records. `begin` makes the walker for a corridor's number."""

    def runs() -> Iterator[Run[W]]:
        for number, pages in dataset.records.items():
            site = Site(dataset.network.corridors[number], dataset.periods, step, dataset.feed)
            yield Run(number, Grid(site), begin(number), site.legs(pages, LEG))

    with progress(task, dataset.size) as advance, crew() as hands:
        foreman = _Foreman(runs(), hands, cells, advance)
        foreman.turn(block=False)
        while foreman.begun:
            yield (run := foreman.begun[0])
            run.finish()
            foreman.begun.popleft()
            foreman.turn(block=False)


class _Foreman[W: Walker[Any]]:
    def __init__(
        self, runs: Iterator[Run[W]], hands: Crew, cells: int, advance: Callable[[float], None]
    ) -> None:
        self.begun: deque[Run[W]] = deque()
        self._runs, self._hands, self._cells, self._advance = runs, hands, cells, advance
        self._shelf = Shelf()

    def turn(self, block: bool) -> None:
        """Collect finished legs, waiting for one if `block`, and hand out more."""
        if block:
            wait([run.future for run in self.begun if run.future], return_when=FIRST_COMPLETED)
        for run in self.begun:
            if run.future and run.future.done():
                run.grid, run.walker, made = run.future.result()
                self._hand_out(run)
                prompt = (run is self.begun[0] and len(run.waiting) < AHEAD) or not made
                run.waiting.append(made if prompt else self._put_by(made))
        # One more than the crew, so that a leg is ready when a core comes free.
        size = self._hands.size
        while (
            sum(bool(run.future) for run in self.begun) <= size and len(self.begun) < AHEAD * size
        ):
            if (fresh := next(self._runs, None)) is None:
                break
            fresh.turn = self.turn
            self.begun.append(fresh)
            self._hand_out(fresh)

    def _hand_out(self, run: Run[W]) -> None:
        run.future = None
        if (records := next(run.legs, None)) is not None:
            run.future = self._hands.executor.submit(
                _leg, run.grid, run.walker, records, self._cells
            )
            self._advance(len(records))

    def _put_by(self, made: list[Any]) -> Ticket:
        return self._shelf.put(np.frombuffer(pickle.dumps(made), np.uint8))


def _leg[W: Walker[Any]](
    grid: Grid, walker: W, records: Records, cells: int
) -> tuple[Grid, W, list[Any]]:
    made = (walker.take(grid.place(part)) for part in grid.site.blocks(records, cells))
    return grid, walker, [each for each in made if each is not None]
