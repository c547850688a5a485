"""The levels of severity in a column, from the least severe to the most."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from feeds.arrays import Ints
from feeds.crashes import KABCO, kabco
from feeds.table import quoted
from severity.rows import Rows, category_key, listed

MAX_LEVELS = 12


class Outcome(NamedTuple):
    levels: list[str]
    codes: Ints
    notes: list[str]


def outcome(rows: Rows, name: str, given: Sequence[str], *, ordered: bool) -> Outcome:
    """In the `given` order, else the column's own if it is so typed, else by number or KABCO."""
    found = rows.categories(name)
    seen = [found.names[code] for code in np.unique(found.codes).tolist()]
    levels = list(given) or (found.names if found.ordered else seen)
    some = listed(map(quoted, levels), MAX_LEVELS + 1)
    if not 2 <= len(set(map(category_key, levels))) == len(levels) <= MAX_LEVELS:
        rows.fail(f"{name} needs 2 to {MAX_LEVELS} different levels, and has {some}")
    notes = []
    if not given:
        worded, known = any(category_key(each).word for each in levels), _by_kabco(levels)
        if found.ordered and known and known != levels:
            rows.fail(f"{name} is typed as ordered, but against KABCO; give the order in --levels")
        if ordered and worded and not (known or found.ordered):
            rows.fail(
                f"the order of {name}'s levels is unknown: put {some} "
                "in order with --levels, from the least severe to the most"
            )
        levels = known or levels
        notes = [] if found.ordered else list(_gaps(name, levels))
    codes = rows.coded(name, found, levels)
    for level in np.flatnonzero(np.bincount(codes, minlength=len(levels)) == 0).tolist():
        rows.fail(
            f"level {quoted(levels[level])} of {name} never occurs in the rows to fit; "
            "leave it out of --levels, or merge it with its neighbour"
        )
    return Outcome(levels, codes, notes)


def _by_kabco(levels: list[str]) -> list[str]:
    """In order, or none if that is in any doubt."""
    letters = {kabco(each) or "O" * (each.lower() == "none"): each for each in levels}
    # A, B and C alone may run either way, and a plain injury may be worse than a minor one.
    bare = max(map(len, levels)) == 1 and not letters.keys() & {"O", "K"}
    vague = "B" in letters and letters.get("C", "").lower().startswith("injur")
    if "" in letters or len(letters) < len(levels) or bare or vague:
        return []
    return [letters[letter] for letter in KABCO if letter in letters]


def _gaps(name: str, levels: list[str]) -> Iterator[str]:
    for low, high in pairwise(levels):
        lettered = {low.upper(), high.upper()} <= set(KABCO)
        if lettered and KABCO.index(high.upper()) - KABCO.index(low.upper()) > 1:
            yield f"No level of {name} between {low} and {high} occurs, so none gets a chance."
        elif 1 < category_key(high).number - category_key(low).number < np.inf:
            yield (
                f"No level of {name} between {low} and {high} occurs, so none gets a chance. "
                "If either is a code for unknown, remove its rows."
            )
