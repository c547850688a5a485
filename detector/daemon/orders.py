"""What an operator may ask. The main loop carries each out, and records it."""

import time
import uuid
from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import pyarrow as pa
from pydantic import ConfigDict, Field, StringConstraints, model_validator

from detector.daemon.pipeline import Pipeline
from detector.daemon.state.actions import Action, Kind
from detector.daemon.state.folder import State
from detector.daemon.state.journal import pack
from feeds.arrays import DAY, MINUTE
from feeds.errors import BadInput
from feeds.settings import Section
from feeds.stamps import iso
from feeds.stations import MAX_LANES, Corridor
from feeds.table import Table, quoted

LONGEST_SILENCE = 31 * DAY // MINUTE
OFF_ROAD = 5  # miles from the nearest station, past which a milepost is taken for a slip

type Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=500)]
type Name = Annotated[str, StringConstraints(min_length=1, max_length=500)]


class Order(Section):
    model_config = ConfigDict(strict=True)

    kind: ClassVar[Kind]
    operator: Annotated[Text, Field(max_length=60)] = ""

    @abstractmethod
    def carry_out(self, pipeline: Pipeline, state: State) -> Action:
        """Raises BadInput, and changes nothing, if it makes no sense."""

    def record(self, state: State, subject: str = "", **more: Any) -> Action:
        details = self.model_dump(mode="json") | {"operator": self.operator or "unnamed"} | more
        return state.actions.add(self.kind, subject, details)


class Acknowledge(Order):
    kind = "acknowledge"
    alarm: Name

    def carry_out(self, pipeline: Pipeline, state: State) -> Action:
        if self.alarm not in pipeline.publisher.open:
            raise BadInput(f"no alarm {quoted(self.alarm)} is open")
        return self.record(state, self.alarm)


class Verdict(Order):
    kind = "verdict"
    alarm: Name
    verdict: Literal["crash", "hazard", "false", "unsure"]
    note: Text = ""

    def carry_out(self, pipeline: Pipeline, state: State) -> Action:
        if not state.events.newest([self.alarm]):
            raise BadInput(f"there has been no alarm {quoted(self.alarm)}")
        return self.record(state, self.alarm)


class Silence(Order):
    kind = "silence"
    corridor: Name
    mileposts: tuple[float, float]
    minutes: float = Field(gt=0, le=LONGEST_SILENCE)
    note: Text = ""

    def carry_out(self, pipeline: Pipeline, state: State) -> Action:
        corridor, (low, high) = _corridor(pipeline, self.corridor), sorted(self.mileposts)
        if not ((low <= corridor.mileposts) & (corridor.mileposts <= high)).any():
            raise BadInput(f"{corridor.name} has no station from milepost {low:g} to {high:g}")
        until = iso(int(time.time() + self.minutes * MINUTE) + 1)
        return self.record(state, until, corridor=corridor.name, mileposts=[low, high], until=until)


class EndSilence(Order):
    kind = "end_silence"
    silence: int

    def carry_out(self, pipeline: Pipeline, state: State) -> Action:
        if self.silence not in [each["number"] for each in state.actions.silences()]:
            raise BadInput(f"no silence {self.silence} is in force")
        return self.record(state, str(self.silence))


class LogCrash(Order):
    """Unlike a report from the crash feed, it does not show that feed to be alive."""

    kind = "crash"
    corridor: Name
    milepost: float
    time: Name
    id: Text = ""
    lane: int = Field(default=0, ge=0, le=MAX_LANES)
    severity: Text = ""
    withdrawn: bool = False
    note: Text = ""

    @model_validator(mode="after")
    def _withdraws_one(self) -> Self:
        if self.withdrawn and not self.id:
            raise ValueError("give the id of the report to withdraw")
        return self

    def carry_out(self, pipeline: Pipeline, state: State) -> Action:
        corridor = _corridor(pipeline, self.corridor)
        if abs(corridor.miles_past(self.milepost)).min() > OFF_ROAD and not self.withdrawn:
            low, high = corridor.mileposts.min(), corridor.mileposts.max()
            raise BadInput(f"{corridor.name} has stations only from milepost {low:g} to {high:g}")
        row = self.model_dump(exclude={"operator", "corridor", "note"})
        row |= {"road": corridor.road, "direction": corridor.direction}
        row["id"] = self.id or f"console-{uuid.uuid4().hex[:12]}"
        table = Table("crash", pa.Table.from_pylist([row]))
        crash_log, now = pipeline.dispatcher.crash_log, pipeline.dispatcher.now
        if self.withdrawn and not crash_log.has_key(self.id):
            raise BadInput(f"there is no report {quoted(self.id)} to withdraw")
        reports = pipeline.intake.reports(table)
        table.check()
        # It was known now, by the road's clock, and not five minutes after the crash.
        report = replace(reports[0], logged_at=max(reports[0].time, now))
        # Going back to an earlier version is a correction too, and not a duplicate.
        while report in crash_log:
            report = replace(report, logged_at=report.logged_at + 1)
        with state.database.writing():
            state.journal.append("reports", pack([report]))
            action = self.record(state, id=row["id"])
        pipeline.dispatcher.reports([report])
        return action


class Reload(Order):
    """The daemon does the reloading itself, first."""

    kind = "reload"

    def carry_out(self, pipeline: Pipeline, state: State) -> Action:
        return self.record(state)


def _corridor(pipeline: Pipeline, name: str) -> Corridor:
    network = pipeline.setup.network
    return network.corridors[network.named(name)]
