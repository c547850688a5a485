"""One model's scores on one corridor, kept on a shelf, and the alarms that they raise."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np

from detector.alarms import Alarms, Change
from detector.labels import guard_rows
from detector.model import Thresholds
from detector.scorer import Scores
from detector.settings import AlarmRules, LabelSettings
from feeds.arrays import DAY, MINUTE, NEVER, Bools, Floats, Ints
from feeds.shelf import Shelf, Ticket
from feeds.stations import Corridor
from replay.crew import local_crew

# A station watches halfway to its neighbours, but no more than this many miles each way.
WATCH = 1.0
PAGE = 2**18  # scores
MOST_RANKED = 2**22  # scores that stand for all of a model's


class Page(NamedTuple):
    times: Ints
    scores: Floats  # [time, station]
    gate: Bools | None = None  # where a score may alarm


class Stream:
    def __init__(self, corridor: Corridor, step: int, shelf: Shelf) -> None:
        self.corridor = corridor
        self.step = step
        self.scored = np.zeros(len(corridor), int)  # steps, by station
        self._shelf = shelf
        self._loose: list[Page] = []
        self._pages: list[tuple[int, int, list[Ticket]]] = []  # after their first and last times

    def add(self, page: Page) -> None:
        """Later than any before. Call `close` after the last."""
        self._loose.append(page)
        self.scored += np.count_nonzero(page.scores == page.scores, axis=0)
        if sum(each.scores.size for each in self._loose) >= PAGE:
            self.close()

    def close(self) -> None:
        if self._loose:
            parts = (each for each in zip(*self._loose, strict=True) if each[0] is not None)
            times, *_ = arrays = [np.concatenate(each) for each in parts]
            self._pages.append((int(times[0]), int(times[-1]), [*map(self._shelf.put, arrays)]))
            self._loose = []

    def __iter__(self) -> Iterator[Page]:
        return (Page(*map(Ticket.get, tickets)) for _, _, tickets in self._pages)

    @property
    def times(self) -> Ints:
        return np.concatenate([tickets[0].get() for _, _, tickets in self._pages])

    @property
    def mile_days(self) -> float:
        """How much road was watched, for how long. Only a scored station watches."""
        gaps = np.minimum(np.abs(np.diff(self.corridor.mileposts)) / 2, WATCH)
        # Each end watches as far outwards as inwards.
        sides = np.pad(gaps, 1, "edge") if len(gaps) else np.full(2, WATCH / 2)
        return float(self.scored @ (sides[:-1] + sides[1:])) * self.step / DAY

    def rescored(self, scores: Callable[[Page], Floats], shelf: Shelf) -> Self:
        stream = type(self)(self.corridor, self.step, shelf)
        for page in self:
            stream.add(page._replace(scores=scores(page)))
        stream.close()
        return stream

    def at_guard(self, reported: Ints, stations: Ints, rules: LabelSettings) -> tuple[Ints, Floats]:
        """For each report, the newest sample at its station by the guard time, or NEVER and NaN."""
        times, found = np.full(len(reported), NEVER), np.full(len(reported), np.nan, np.float32)
        guard = reported - rules.guard * MINUTE
        for first, last, (own_times, own_scores, *_) in self._pages:
            if len(
                near := np.flatnonzero((guard >= first) & (guard - rules.max_age * MINUTE <= last))
            ):
                page = Page(own_times.get(), own_scores.get())
                scored = page.scores == page.scores
                rows = guard_rows(page.times, scored, reported[near], stations[near], rules)
                near, rows = near[rows >= 0], rows[rows >= 0]
                times[near], found[near] = page.times[rows], page.scores[rows, stations[near]]
        return times, found

    def alarms(self, thresholds: Thresholds, rules: AlarmRules) -> list[Change]:
        alarms = Alarms("", self.corridor, thresholds, rules, self.step)
        return [*alarms.update(*page) for page in self]


def shelve(
    parts: Iterable[Scores], corridor: Corridor, step: int, shelf: Shelf
) -> dict[str, Stream]:
    """A stream for each name in them."""
    streams: defaultdict[str, Stream] = defaultdict(lambda: Stream(corridor, step, shelf))
    for scores in parts:
        for name, values in scores.values.items():
            streams[name].add(Page(scores.times, values, scores.gates.get(name)))
    for stream in streams.values():
        stream.close()
    return dict(streams)


def alarms(
    streams: Iterable[Stream], thresholds: Thresholds, rules: AlarmRules
) -> list[list[Change]]:
    with local_crew() as hands:
        return list(hands.executor.map(lambda stream: stream.alarms(thresholds, rules), streams))


class Ranked(NamedTuple):
    scores: Floats  # sorted
    stride: int  # how many each stands for


def ranked(streams: Sequence[Stream], left_out: Sequence[Callable[[Ints], Bools]] = ()) -> Ranked:
    """Their scores, or an even sample of very many. `left_out` has a mask for each, by time."""
    stride = max(-(-sum(int(each.scored.sum()) for each in streams) // MOST_RANKED), 1)
    random = np.random.default_rng(0)
    parts: list[Floats] = [np.empty(0, np.float32)]
    for stream, unwanted in zip_longest(streams, left_out):
        for times, scores, _ in stream:
            own = scores[(scores == scores) & ~unwanted(times) if unwanted else scores == scores]
            # One at random from each run, as a fixed stride could keep to a few stations.
            rows = np.arange(0, len(own), stride)
            rows += random.integers(stride, size=len(rows))
            parts.append(own[rows[rows < len(own)]])
    return Ranked(np.sort(np.concatenate(parts)), stride)
