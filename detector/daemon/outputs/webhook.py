"""A plain webhook: each event is one POST of its JSON."""

from collections.abc import Iterator

from detector.daemon.publisher import describe
from detector.desk import Event


class Webhook:
    def messages(self, events: list[Event]) -> Iterator[tuple[int, object]]:
        return ((event["number"], event | {"summary": describe(event)}) for event in events)
