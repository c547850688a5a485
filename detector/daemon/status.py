"""What the daemon shows of itself. Its main loop writes here, and the web server reads."""

import time
from dataclasses import dataclass, field

from detector.daemon.errand import Errand
from detector.daemon.keys import Keys
from detector.daemon.outputs.courier import Courier
from detector.daemon.pipeline import Pipeline
from detector.daemon.sources.source import Source
from detector.daemon.state.folder import State


class NotReady(Exception):
    """The daemon cannot answer that now."""


@dataclass
class Status:
    state: State
    keys: Keys | None
    endpoints: dict[str, str] = field(default_factory=dict)
    phase: str = "recovering"  # empty while it serves
    running: Pipeline | None = None  # the newest to have recovered
    couriers: list[Courier] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    reload_error: str = ""
    turned: float = field(default_factory=time.monotonic)  # when the main loop last came round

    @property
    def errands(self) -> list[Errand]:
        return [*self.couriers, *self.sources]

    @property
    def pipeline(self) -> Pipeline:
        if not self.running:
            raise NotReady(self.phase)
        return self.running

    @property
    def trouble(self) -> str:
        """Why it cannot take data, if it cannot."""
        if self.phase:
            return self.phase
        for cause in self.pipeline.unstored.values():
            return f"cannot write its state: {cause}"
        return self.pipeline.dispatcher.refusal
