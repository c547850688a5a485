"""Checkpoints: the engines' progress is saved, and the journal's records move to the archive."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa

from detector.daemon.dispatch import Dispatcher
from detector.daemon.intake import Intake
from detector.daemon.setup import Setup
from detector.daemon.state.database import CannotStore
from detector.daemon.state.folder import State
from detector.daemon.worker import Result
from feeds.arrays import DAY, MINUTE, NEVER
from feeds.crashes import Report
from feeds.durable import Saved

OVERDUE = 1.25


@dataclass
class _Draft:
    """One position in the journal. Each engine is saved when its worker gets there."""

    position: int
    now: int
    last_event: int
    dispatcher: Saved
    awaited: int
    engines: dict[int, tuple[bytes, Counter[str]]] = field(default_factory=dict)


class Checkpoints:
    def __init__(self, setup: Setup, state: State, dispatcher: Dispatcher, intake: Intake) -> None:
        self.head: Saved = state.database.noted("checkpoint") or {
            "position": 0,
            "now": NEVER,
            "last_event": 0,
            "dispatcher": None,
            "totals": {},
            "retired": {},
        }
        self.retired = Counter[str](self.head["retired"])  # the totals of engines that are gone
        self.draft: _Draft | None = None
        self._setup = setup
        self._state = state
        self._dispatcher = dispatcher
        self._intake = intake
        self._begun, self._rows = time.monotonic(), 0
        self._archived_reports: list[Report] | None = None

    def resume(self) -> None:
        head, state = self.head, self._state
        self._dispatcher.reports(state.journal.reports(until=head["position"]) or ())
        engines = dict(state.database.rows("SELECT corridor, state FROM engines"))
        kept = self._dispatcher.resume(head["dispatcher"], engines, self._intake.recall)
        for name in head["totals"].keys() - kept:
            self.retired.update(head["totals"][name])

    @property
    def behind(self) -> bool:
        """Whether the journal holds anything newer than the checkpoint."""
        return bool(self._state.journal.position > self.head["position"])

    def due(self, *, idle: bool) -> bool:
        """It would hold up the alarms of a step that is being scored, so it waits a while."""
        own, rows = self._setup.settings.daemon, self._intake.rows - self._rows
        age = (time.monotonic() - self._begun) / (own.checkpoint_minutes * MINUTE)
        return self.behind and max(age, rows / own.checkpoint_records) >= (1 if idle else OVERDUE)

    def complete(self, events_stored: Callable[[int], bool]) -> bool:
        """Whether a draft has every engine, and the events that led up to it are stored."""
        draft = self.draft
        return (
            draft is not None and len(draft.engines) == draft.awaited and events_stored(draft.now)
        )

    def stored(self, corridor: int) -> bytes:
        name = self._setup.network.corridors[corridor].name
        ((saved,),) = self._state.database.rows(
            "SELECT state FROM engines WHERE corridor = ?", name
        )
        return bytes(saved)

    def begin(self) -> None:
        position, now = self._state.journal.append("checkpoint"), self._dispatcher.now
        self.draft = _Draft(position, now, self._state.events.last, *self._dispatcher.checkpoint())
        self._begun, self._rows = time.monotonic(), self._intake.rows

    def collect(self, result: Result) -> None:
        if self.draft:
            self.draft.engines |= result.saved

    def commit(self) -> None:
        draft, state = self.draft, self._state
        assert draft
        days = self._setup.settings.daemon.retention
        expired = (draft.now - days * DAY) // DAY * DAY if days else NEVER
        self.archive(draft.position, expired)
        names = {number: self._setup.network.corridors[number].name for number in draft.engines}
        head = {name: getattr(draft, name) for name in ("position", "now", "last_event")} | {
            "dispatcher": draft.dispatcher,
            "totals": {names[number]: totals for number, (_, totals) in draft.engines.items()},
            "retired": self.retired,
        }
        with state.database.writing() as db:
            db.execute("DELETE FROM engines")
            rows = ((names[number], saved) for number, (saved, _) in draft.engines.items())
            db.executemany("INSERT INTO engines VALUES (?, ?)", rows)
            state.database.note("checkpoint", head)
            state.journal.trim(before=draft.position, reports_before=expired)
        self.head, self.draft = head, None
        self._intake.seen.archived(draft.position)
        pa.default_memory_pool().release_unused()

    def archive(self, position: int, expired: int = NEVER) -> None:
        setup, archive, journal = self._setup, self._state.archive, self._state.journal
        periods = setup.periods(inferred=self._dispatcher.inferred)
        stations = setup.network.to_arrow(setup.network.periods if periods is None else periods)
        try:
            archive.describe(stations, zone=setup.model.timezone, simulated=setup.simulated_road)
            archive.add(journal.records(until=position))
            archive.delete(before=expired)
            if (reports := journal.reports(until=position)) is not None:
                reports = [report for report in reports if report.time >= expired]
                if reports != self._archived_reports:
                    archive.set_reports(reports)
                    self._archived_reports = reports
        except OSError as error:
            raise CannotStore(f"{archive.folder}: {error.strerror or error}") from error
