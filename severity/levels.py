"""The levels of severity in a column, from the least severe to the most."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feeds.arrays import Ints
from feeds.crashes import KABCO, kabco
from feeds.table import quoted
from severity.rows import Rows, category_key

MAX_LEVELS = 12


class Outcome(NamedTuple):
    levels: list[str]
    codes: Ints
    notes: list[str]


def outcome(rows: Rows, name: str, given: Sequence[str], *, ordered: bool) -> Outcome:
    """In the `given` order, else by number or KABCO. Other words have none, unless so typed."""
    found = rows.categories(name)
    levels, skipped = list(given) or found.names, list[str]()
    if not (given or found.ordered):
        seen = [found.names[code] for code in np.unique(found.codes).tolist()]
        levels, skipped = _sorted(rows, name, seen, ordered)
    if not 2 <= len(set(map(category_key, levels))) == len(levels) <= MAX_LEVELS:
        rows.fail(f"{name} needs 2 to {MAX_LEVELS} different levels, and has {_listed(levels)}")
    codes = rows.coded(name, found, levels)
    for level in np.flatnonzero(np.bincount(codes, minlength=len(levels)) == 0).tolist():
        rows.fail(
            f"level {quoted(levels[level])} of {name} never occurs in the rows to fit; "
            "leave it out of --levels, or merge it with its neighbour"
        )
    notes = [f"Level {each} of {name} never occurs, and so gets no chance." for each in skipped]
    return Outcome(levels, codes, notes)


def _sorted(rows: Rows, name: str, levels: list[str], ordered: bool) -> tuple[list[str], list[str]]:
    """The levels in order, and those of their scale that are missing between them."""
    numbers, words = zip(*map(category_key, levels), strict=True)
    if not any(words):
        whole = all(n.is_integer() for n in numbers) and numbers[-1] - numbers[0] < MAX_LEVELS
        span = range(int(numbers[0]), int(numbers[-1])) if whole else ()
        return levels, [str(number) for number in span if number not in numbers]
    letters = {kabco(each) or "O" * (each.lower() == "none"): each for each in levels}
    # A, B and C alone may run either way.
    if "" not in letters and len(letters) == len(levels) and letters.keys() & {"O", "K"}:
        ranks = sorted(map(KABCO.index, letters))
        gaps = [each for each in KABCO[ranks[0] : ranks[-1]] if each not in letters]
        return [letters[KABCO[rank]] for rank in ranks], gaps * (max(map(len, levels)) == 1)
    if ordered:
        rows.fail(
            f"the order of {name}'s levels is unknown: give {_listed(levels)} "
            "with --levels, from the least severe to the most"
        )
    return levels, []


def _listed(levels: list[str]) -> str:
    return ", ".join(map(quoted, levels[: MAX_LEVELS + 1])) + ", ..." * (len(levels) > MAX_LEVELS)
