"""The operators' desk: which alarms they are shown, within the whole centre's hourly cap."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

from detector.alarms import Change
from feeds.arrays import HOUR
from feeds.stamps import iso

type Event = dict[str, Any]


def shown_models(operator_model: str) -> list[str]:
    """Whose alarms are the operators'."""
    return list(dict.fromkeys([operator_model, "incident"]))


def by_harm(event: Mapping[str, Any]) -> tuple[float, ...]:
    """Sorts the most harmful first. Without a severity model, all are alike."""
    return tuple(-(event.get(name) or 0) for name in ("expected_harm", "crash_cost"))


class Desk:
    """Turns changes into events. `earlier` are raised events that are about to be replayed."""

    def __init__(
        self, operator_model: str, cap: int, *, simulated: bool, earlier: Iterable[Event] = ()
    ) -> None:
        self._models = shown_models(operator_model)
        self._cap = cap
        self._simulated = simulated
        self._shown: list[int] = []  # when, in order
        self._capped: dict[str, bool] = {}  # by alarm, until it clears
        for event in earlier:
            if event["model"] in self._models:
                time = int(datetime.fromisoformat(event["time"]).timestamp())
                self._capped[event["alarm"]] = capped = event.get("capped", False)
                if not capped and not event.get("silenced"):
                    insort(self._shown, time)

    def events(
        self, changes: Iterable[Change], silenced: Callable[[Event], bool] = lambda _: False
    ) -> list[Event]:
        """In order of time. Of alarms raised together, the gravest take the cap's last places.

        A silenced alarm takes none, or one work zone could crowd out the rest of the centre.
        """
        changes = sorted(changes, key=lambda change: change.time)
        raised = (c for c in changes if c.kind == "raised" and c.model in self._models)
        for change in sorted(raised, key=lambda c: (c.time, *by_harm(vars(c)), -(c.score or 0))):
            if change.alarm not in self._capped:
                counts = not silenced(vars(change))
                self._capped[change.alarm] = capped = counts and self._full(change.time)
                if counts and not capped:
                    insort(self._shown, change.time)
        return list(map(self._event, changes))

    def _full(self, time: int) -> bool:
        """Whether any hour that holds this time is full. Corridors need not arrive in order."""
        shown = self._shown
        starts = [*shown[bisect_right(shown, time - HOUR) : bisect_left(shown, time)], time]
        return any(
            bisect_left(shown, start + HOUR) - bisect_left(shown, start) >= self._cap
            for start in starts
        )

    def _event(self, change: Change) -> Event:
        capped = self._capped.get(change.alarm, False)
        if change.kind == "cleared":
            self._capped.pop(change.alarm, None)
        return vars(change) | {
            "time": iso(change.time),
            "raised_at": iso(change.raised_at),
            "shadow": capped or change.model not in self._models,
            "capped": capped,
            "simulated": self._simulated,
        }
