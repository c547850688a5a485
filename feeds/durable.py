"""Saving the progress of a running thing as plain data, and taking it up again."""

from annotationlib import get_annotations
from functools import cache
from typing import Any

from pydantic import TypeAdapter

type Saved = dict[str, Any]  # as JSON can hold it


class Durable:
    """The attributes annotated on the class are its progress; `__init__` builds the rest.

    Their names and types are part of the daemon's stored format.
    """

    def save(self) -> Saved:
        saved: Saved = {}
        for name, hint in _progress(self).items():
            if isinstance(value := getattr(self, name), Durable):
                saved[name] = value.save()
            elif value is not None:
                saved[name] = _adapter(hint).dump_python(value, mode="json")
        return saved

    def load(self, saved: Saved) -> None:
        """Into an object that was built as the saved one was. What was not saved stays as built."""
        for name, hint in _progress(self).items():
            if name not in saved:
                continue
            if isinstance(part := getattr(self, name), Durable):
                part.load(saved[name])
            else:
                setattr(self, name, _adapter(hint).validate_python(saved[name]))


class Parts[T: Durable](dict[str, T], Durable):
    """Durable things by name."""

    def save(self) -> Saved:
        return {name: part.save() for name, part in self.items()}

    def load(self, saved: Saved) -> None:
        for name, part in self.items():
            part.load(saved[name])


def _progress(thing: Durable) -> dict[str, Any]:
    return get_annotations(type(thing))


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)
