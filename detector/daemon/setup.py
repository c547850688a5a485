"""What a daemon runs with: settings, stations and model, checked against one another."""

import hashlib
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from detector.daemon.outputs import iris
from detector.model import Model
from detector.settings import Settings
from feeds.arrays import MINUTE, Ints
from feeds.dataset import Description
from feeds.errors import BadInput
from feeds.period import declared_periods
from feeds.stations import Corridor, Network, read_stations


@dataclass(frozen=True, eq=False)
class Setup:
    settings: Settings
    network: Network
    model: Model
    simulated_road: bool

    @classmethod
    def load(cls, settings: Settings) -> Self:
        own = settings.daemon
        network = read_stations(own.stations)
        model = Model.load(own.model) if own.model else Model.day_one(settings)
        description = Description.of(own.stations.parent)
        settings = settings.model_copy(update={"feed": description.applied_to(settings.feed)})
        model = model.configured(settings).on(settings.feed)
        setup = cls(settings, network, model, description.simulated)
        try:
            setup.periods(inferred=0)
            if settings.outputs.iris:
                iris.check(network)
        except BadInput as error:
            raise BadInput(f"{own.stations}: {error}") from error
        return setup

    @property
    def simulated(self) -> bool:
        return self.simulated_road or self.model.training.simulated

    @cached_property
    def calibrated(self) -> list[bool]:
        """By corridor."""
        return [self.model.calibrated(self.model.operator_model, c) for c in self.network.corridors]

    def historical(self, data_time: float) -> bool:
        """Whether that is too far behind the wall clock to be news."""
        return data_time < time.time() - self.settings.outputs.historical_after * MINUTE

    def periods(self, *, inferred: int) -> Ints | None:
        """Each station's, or None until the feed shows it. Refuses any too coarse for the model."""
        periods = declared_periods(self.network, self.settings.feed)
        if not periods.any():
            if not inferred:
                return None
            periods = np.full(len(periods), inferred)
        elif not periods.all():
            # Waiting to infer the rest would hold up every station for one that may never report.
            raise BadInput("give a period for every station or for none, or set feed.period")
        self.model.fitted_to(periods)
        return periods

    def fingerprint(self, corridor: Corridor) -> str:
        """All that decides what a corridor's engine makes of its records."""
        periods = self.network.periods[corridor.span]
        columns = (each.tolist() for each in (corridor.mileposts, corridor.lanes, periods))
        feet = {n: each for n, each in enumerate(corridor.field_lengths.tolist()) if each > 0}
        return digest(self._shared, corridor.stations, *columns, *feet.items())

    @cached_property
    def _shared(self) -> str:
        feed = {"period", "grace", "max_speed", "max_flow", "field_length", "health"}
        # An untrained model takes its step from the coarsest station.
        periods = [] if self.model.trained else np.unique(self.network.periods).tolist()
        return digest(
            # So that a field that a later version adds, with a default, changes nothing.
            self.model.model_dump_json(exclude={"operator_model", "harm"}, exclude_unset=True),
            self.settings.model_dump_json(
                include={"feed": feed, "labels": True}, exclude_defaults=True
            ),
            periods,
        )


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
