"""From a formula's terms to the columns of a regression, as plain data that can be saved."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Self

import numpy as np
from pydantic import model_validator

from feeds.arrays import Floats, Ints
from feeds.errors import BadInput
from feeds.settings import Section
from feeds.table import quoted
from severity.expressions import Expression, columns_read
from severity.formula import Term
from severity.rows import Rows, category_key

CONSTANT = "(Intercept)"
MAX_COLUMNS = 300
MAX_CELLS = 200_000_000  # distinct rows times columns
COLLINEAR = 1e-10  # the share of a column's variance that must be its own

type Values = dict[str, Floats | Ints]  # of each variable: its numbers, or its categories' places


class Column(Section):
    name: str
    term: str
    factors: dict[str, int | None]  # each variable, with the category that it must have


class Design(Section):
    variables: dict[str, list[str]]  # each one's categories, base first, or none for a number
    columns: list[Column]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if any(column.factors.keys() - self.variables.keys() for column in self.columns):
            raise ValueError("a column names an unknown variable")
        return self

    @classmethod
    def of(cls, terms: Sequence[Term], rows: Rows, *, pairs: bool = False) -> Self:
        expressions = {text: Expression(text) for term in terms for text in term}
        variables = {
            text: categories_of(each, rows, pairs=pairs) for text, each in expressions.items()
        }
        present = {frozenset[str](), *map(frozenset, terms)}
        columns: list[Column] = []
        for term in terms:
            # As in R, a base category is left out only where a simpler term stands for it.
            choices = [
                range(frozenset(term) - {each} in present, len(variables[each])) or [None]
                for each in term
            ]
            names = [expressions[each].name for each in term]
            if len(columns) + math.prod(map(len, choices)) > MAX_COLUMNS:
                rows.fail(f"{':'.join(names)} takes the model past {MAX_COLUMNS} columns")
            for chosen in product(*choices):
                factors = dict(zip(term, chosen, strict=True))
                parts = (
                    name if place is None else f"{name}[{variables[each][place]}]"
                    for name, (each, place) in zip(names, factors.items(), strict=True)
                )
                columns.append(Column(name=":".join(parts), term=":".join(names), factors=factors))
        return cls(variables=variables, columns=columns)

    @property
    def inputs(self) -> list[str]:
        return columns_read(self.variables)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def read(self, rows: Rows, side: int = 0) -> Values:
        values: Values = {}
        for text, known in self.variables.items():
            each = Expression(text)
            values[text] = (
                rows.coded(each.name, each.categories(rows, side), known)
                if known
                else each.numbers(rows, side)
            )
        return values

    def matrix(self, values: Values, size: int) -> Floats:
        """By row and column, with no constant."""
        if size * len(self.columns) > MAX_CELLS:
            raise BadInput(f"the rows times the model's columns are over {MAX_CELLS:,}")
        x = np.ones((len(self.columns), size))
        for own, column in zip(x, self.columns, strict=True):
            for variable, place in column.factors.items():
                own *= values[variable] if place is None else values[variable] == place
        return x.T

    def find(self, name: str, option: str) -> list[int]:
        """The columns of a term, or the one of that name."""
        found = [
            number
            for number, column in enumerate(self.columns)
            if _key(name) in map(_key, (column.name, column.term, ":".join(column.factors)))
        ]
        if not found:
            terms = ", ".join(dict.fromkeys(column.term for column in self.columns))
            raise BadInput(f"{option}: {quoted(name)} is not among the formula's terms: {terms}")
        return found


def categories_of(variable: Expression, rows: Rows, *, pairs: bool = False) -> list[str]:
    """Those that occur, with the base first. A number has none."""
    if variable.paired and not pairs:
        raise BadInput("formula: pair() is only for the models of two counts")
    for column, word in variable.sought:
        if category_key(word) not in map(category_key, rows.categories(column).names):
            rows.fail(f"{column} is never {quoted(word)}, which {variable.text} tests for")
    if not variable.is_categorical(rows):
        return []
    sides = [variable.categories(rows, side) for side in range(1 + variable.paired)]
    seen = {category_key(n := s.names[c]): n for s in sides for c in np.unique(s.codes).tolist()}
    if len(seen) < 2:
        rows.fail(f"{variable.name} never varies, so it can explain nothing; leave it out")
    base = category_key(variable.base) if variable.base else next(iter(seen))
    if base not in seen:
        rows.fail(f"{variable.name} is never {quoted(variable.base)}, which was to be its base")
    return [seen.pop(base), *seen.values()]


def taken(values: Values, rows: Ints | slice) -> Values:
    return {name: each[rows] for name, each in values.items()}


def check_rank(x: Floats, names: Iterable[str], rows: Rows) -> None:
    """Refuse a column that the constant and those before it already hold."""
    names = list(names)
    for number in np.flatnonzero(np.ptp(x, axis=0) == 0).tolist():
        rows.fail(f"{names[number]} never varies, so it is collinear with the constant")
    x = x - x.mean(axis=0)
    x /= np.abs(x).max(axis=0)
    gram = x.T @ x
    gram /= np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
    for last in range(1, len(gram)):
        weights = np.linalg.solve(gram[:last, :last], gram[:last, last])
        if 1 - weights @ gram[:last, last] < COLLINEAR:
            others = ", ".join(names[each] for each in np.flatnonzero(np.abs(weights) > 1e-4))
            rows.fail(f"{names[last]} is collinear with {others}; leave one of them out")


def _key(name: str) -> str:
    return re.sub(r"[\s_`]", "", name).replace('"', "'").casefold()
