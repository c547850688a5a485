"""The one error that is the user's to fix."""

lazy from pydantic import ValidationError


class BadInput(Exception):
    """Input that cannot be used. The message names the source, the place and the cause."""


def explain(error: ValidationError, *, most: int = 3) -> str:
    """The first few of pydantic's findings, on one line."""
    causes = []
    for finding in error.errors()[:most]:
        cause = "unknown key" if finding["type"] == "extra_forbidden" else finding["msg"]
        place = ".".join(map(str, finding["loc"]))
        causes.append(f"{place}: " * bool(place) + cause.removeprefix("Value error, "))
    return "; ".join(causes)
