"""Which rows are held out: a later period, or each fold in turn."""

import re
from datetime import UTC, datetime

import numpy as np

from feeds.arrays import Bools
from feeds.errors import BadInput
from feeds.stamps import date_order, moment_of
from feeds.table import NUMBER, Unsettled, column_name, quoted
from severity.expressions import Expression
from severity.rows import Rows

MAX_FOLDS = 100


def later(rows: Rows, column: str, start: str) -> Bools:
    """The rows from `start` on, by a column of numbers, such as years, or of dates."""
    if not rows.is_numeric(column):
        held = _dated(rows, column_name(column), start)
    elif NUMBER.fullmatch(start) and "," not in start:
        held = rows.numbers(column) >= float(start)
    else:
        raise BadInput(f"--from: {quoted(start)} is not a number, as {column} is")
    if held.all() or not held.any():
        rows.fail(f"{'every' if held.any() else 'no'} row has {column} from {start} on")
    return held


def folds(rows: int, count: int, seed: int) -> list[Bools]:
    """Dealt at random. Were each level shared out evenly, any model would get the totals right."""
    if not 2 <= count <= min(MAX_FOLDS, rows):
        raise BadInput(f"--folds: must be from 2 to {MAX_FOLDS}, and no more than the rows")
    dealt = np.random.default_rng(seed).permutation(rows) % count
    return [dealt == fold for fold in range(count)]


def predictable(
    rows: Rows, variables: list[str], held: list[Bools]
) -> tuple[list[Bools], list[str]]:
    """The held-out rows less those with a category that no fitted row has, and notes of those."""
    tests, notes = [each.copy() for each in held], []
    for variable in map(Expression, variables):
        if variable.is_categorical(rows) and not variable.paired:
            names, codes, _ = variable.categories(rows)
            unseen = np.any([each & ~np.isin(codes, codes[~each]) for each in held], axis=0)
            tests = [each & ~unseen for each in tests]
            if not all(each.any() for each in tests):
                rows.fail(f"the held-out rows have only unseen categories of {variable.name}")
            if unseen.any():
                notes.append(
                    f"Held-out rows not judged, as their {variable.name} is unseen in the fitted "
                    f"rows, such as {quoted(names[codes[unseen.argmax()]])}: {unseen.sum():,}."
                )
    return tests, notes


def _dated(rows: Rows, column: str, start: str) -> Bools:
    """By each stamp's own clock, as a crash table's days are local."""
    try:
        first = datetime.fromisoformat(start).replace(tzinfo=UTC)
    except ValueError:
        raise BadInput(f"--from: {quoted(start)} is not a date such as 2024-01-01") from None
    table = rows.table.alone(column)
    order = date_order([table.words(column)[0]])

    def is_later(word: str) -> float:
        try:
            moment = moment_of(word if re.search(r"\d:\d\d", word) else f"{word} 00:00", order, "")
        except Unsettled:
            raise ValueError("could mean two times; write it as 2024-01-31") from None
        return moment.replace(tzinfo=UTC) >= first

    held = table.parsed(column, is_later)
    table.check()
    return np.equal(held[rows.index], 1)
