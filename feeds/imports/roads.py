"""Road names as people type them."""

import re
from collections.abc import Iterable
from functools import lru_cache

from feeds.stations import direction_of

_WORD = r"(?:north|south|east|west)[\s-]*(?:bound)?|[nsew][./]?b\.?"
_AFTER = re.compile(rf"(.*?\d|.*?\S(?=[\s,/(_-]))[\s,/(_-]*({_WORD})\)?", re.I)
_BEFORE = re.compile(r"((?:north|south|east|west)[\s-]*bound|[nsew][./]?b\.?)[\s,/_-]+(.+)", re.I)
_LETTER = re.compile(r"(.*\d)[\s,/(_-]*([nsew])\)?", re.I)
_NUMBERED = re.compile(r"([A-Z]*?)(?:HWY|HIGHWAY|ROUTE|RTE?)?0*(\d+[A-Z]*)")
_SYSTEMS = (
    ("I", "I|IS|IH|INTERSTATE"),
    ("US", "US"),
    ("", "C[HORS]|[FR]M"),
    ("SR", "STATE|[A-Z]{2}"),
)


@lru_cache(2**12)
def road_and_direction(road: str, direction: str) -> tuple[str, str]:
    """A direction may be written with the road. It is empty if unknown, or given in two ways.

    >>> road_and_direction("I-66 EB", ""), road_and_direction("I-35W", "Northbound")
    (('I-66', 'E'), ('I-35W', 'N'))
    """
    given, road = direction_of(direction), " ".join(road[:200].split())
    if match := _BEFORE.fullmatch(road):
        name, own = match[2], match[1]
    elif match := _AFTER.fullmatch(road) or _LETTER.fullmatch(road):
        name, own = match[1], match[2]
    else:
        return road, given
    if _AFTER.fullmatch(name):
        return road, ""
    if not direction or given == direction_of(own):
        return name, direction_of(own)
    # I-35W and Beltway West may run north, but nothing runs both EB and WB.
    return road, "" if "b" in own.lower() and given in "NESW" else given


class Roads:
    """Finds which of the known roads a name means."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._numbered: dict[str, dict[str, str]] = {}
        for name in names:
            system, number = key = _key(name)
            self._numbered.setdefault(number, {})[system] = self._names.setdefault(key, name)

    def find(self, name: str) -> str | None:
        """A bare number is the one road that has it.

        >>> roads = Roads(["I-66", "US 29", "5"])
        >>> [roads.find(each) for each in ("Interstate 66", "29", "I-5", "I-29")]
        ['I-66', 'US 29', '5', None]
        """
        system, number = _key(name)
        alike = self._numbered.get(number, {})
        if not system and len(alike) == 1:
            return next(iter(alike.values()))
        return alike.get(system) or alike.get("")


@lru_cache(2**12)
def _key(name: str) -> tuple[str, str]:
    plain = re.sub(r"[^\w.]|_|(?<!\d)\.|\.(?!\d)", "", name.upper())
    if not (match := _NUMBERED.fullmatch(plain)):
        return "", plain or name
    system = next((own for own, spelled in _SYSTEMS if re.fullmatch(spelled, match[1])), "")
    return system or match[1], match[2]
