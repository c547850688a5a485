"""The variables of a formula. They are read as syntax and worked out here, and never run."""

import ast
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from feeds.arrays import Floats
from feeds.errors import BadInput
from feeds.table import quoted
from severity.rows import Categories, Rows, category_key

MAX_EXPRESSION = 300  # characters, which also bounds its depth

_FUNCTIONS: frozendict[str, Callable[..., Any]] = frozendict(
    log=np.log, log1p=np.log1p, exp=np.exp, sqrt=np.sqrt, abs=np.abs, I=np.copy
)
_OPERATORS: frozendict[type, Callable[..., Any]] = frozendict(
    {
        ast.USub: np.negative,
        ast.Add: np.add,
        ast.Sub: np.subtract,
        ast.Mult: np.multiply,
        ast.Div: np.divide,
        ast.Pow: np.power,
        ast.And: np.logical_and,
        ast.BitAnd: np.logical_and,
        ast.Or: np.logical_or,
        ast.BitOr: np.logical_or,
        ast.Eq: np.equal,
        ast.NotEq: np.not_equal,
        ast.Lt: np.less,
        ast.LtE: np.less_equal,
        ast.Gt: np.greater,
        ast.GtE: np.greater_equal,
    }
)

GRAMMAR = (
    "A formula runs no code: it takes columns, `any heading`, C(column), + - * / **, "
    f"comparisons, & and |, and {', '.join(_FUNCTIONS)}"
)

type _Reader = Callable[[Rows], Any]


class Expression:
    """A column, `C(column)`, arithmetic on columns, or `pair(one, other)` of those.

    >>> Expression("I(`Train Speed` ** 2 / lanes)").columns
    ['Train Speed', 'lanes']
    """

    def __init__(self, text: str) -> None:
        self.text = self.name = text
        self.columns: list[str] = []
        self.base = ""  # the category against which the others are measured
        self.sought: list[
            tuple[str, str]
        ] = []  # each column and the category that it is tested for
        self._categorical = False
        self._names: dict[str, str] = {}
        if len(text) > MAX_EXPRESSION:
            raise BadInput(f"formula: {quoted(text)} is over {MAX_EXPRESSION} characters")
        try:
            tree = ast.parse(re.sub(r"`([^`]*)`", self._stand_in, text), mode="eval").body
        except SyntaxError, ValueError:
            raise self._unknown() from None
        match tree:
            case ast.Call(ast.Name("C"), [inner, *base], []) if len(base) < 2:
                self._categorical, self.name = True, self._column(inner) or text
                self.base = self._constant(base[0]) if base else ""
                tree = inner
        match tree:
            case ast.Call(ast.Name("pair"), [one, other], []):
                sides = [one, other]
            case _:
                sides = [tree]
        self.paired = len(sides) == 2
        self._plain = [self._column(side) for side in sides]
        self._readers = [self._reader(side) for side in sides]
        self.name = self._column(tree) or self.name
        if not self.columns or (self._categorical and not all(self._plain)):
            raise self._unknown()

    def is_categorical(self, rows: Rows) -> bool:
        return self._categorical or (all(self._plain) and not rows.is_numeric(self._plain[0]))

    def categories(self, rows: Rows, side: int = 0) -> Categories:
        return rows.categories(self._plain[side * self.paired])

    def numbers(self, rows: Rows, side: int = 0) -> Floats:
        with np.errstate(all="ignore"):
            values = np.asarray(self._readers[side * self.paired](rows), float)
        rows.refuse(~np.isfinite(values), f"{self.text} has no finite value")
        return values

    def _stand_in(self, match: re.Match[str]) -> str:
        self._names[name := f"_quoted_{len(self._names)}"] = match[1]
        return name

    def _column(self, node: ast.expr) -> str:
        match node:
            case ast.Name(name):
                return self._names.get(name, name)
            case ast.Attribute(value, name) if start := self._column(value):
                return f"{start}.{name}"
        return ""

    def _constant(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Constant):
            raise self._unknown()
        return str(node.value)

    def _reader(self, node: ast.expr) -> _Reader:
        if name := self._column(node):
            self.columns.append(name)
            return lambda rows: rows.numbers(name)
        match node:
            case ast.Constant(int() | float() as number) if abs(number) < 1e300:
                return lambda _: float(number)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as test], [ast.Constant(str(word))]):
                return self._test(left, word, isinstance(test, ast.Eq))
            case ast.Compare(one, _, [other, *_]) if _joins(one) or _joins(other):
                raise BadInput(f"formula: in {quoted(self.text)}, put each comparison in brackets")
            case ast.Call(function, [operand], []):
                return self._apply(
                    _FUNCTIONS.get(self._column(function).removeprefix("np.")), operand
                )
            case ast.UnaryOp(operator, operand):
                return self._apply(_OPERATORS.get(type(operator)), operand)
            case (
                ast.BinOp(one, sign, other)
                | ast.Compare(one, [sign], [other])
                | ast.BoolOp(sign, [one, other])
            ):
                return self._apply(_OPERATORS.get(type(sign)), one, other)
        raise self._unknown()

    def _apply(self, function: Callable[..., Any] | None, *operands: ast.expr) -> _Reader:
        if function is None:
            raise self._unknown()
        readers = list(map(self._reader, operands))
        return lambda rows: function(*(np.asarray(read(rows), float) for read in readers))

    def _test(self, column: ast.expr, word: str, equal: bool) -> _Reader:
        if not (name := self._column(column)):
            raise self._unknown()
        self.columns.append(name)
        self.sought.append((name, word))

        def read(rows: Rows) -> Any:
            names, codes, _ = rows.categories(name)
            return np.array([category_key(n) == category_key(word) for n in names])[codes] == equal

        return read

    def _unknown(self) -> BadInput:
        return BadInput(f"formula: {quoted(self.text)} is not understood. {GRAMMAR}")


def columns_read(expressions: Iterable[str]) -> list[str]:
    return [name for each in expressions for name in Expression(each).columns]


def _joins(node: ast.expr) -> bool:
    """`a > 1 & b` would be read as `a > (1 & b)`."""
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)
