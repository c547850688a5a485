"""`severity ~ speed + truck * night`, taken apart into outcomes and terms."""

import re
from dataclasses import dataclass
from typing import Any, Self

lazy from formulaic import Formula as Parsed
lazy from formulaic.parser import DefaultFormulaParser

from feeds.errors import BadInput
from feeds.table import column_name, quoted
from severity.expressions import GRAMMAR, Expression, columns_read

MAX_FORMULA = 10_000  # characters
MAX_TERMS = 10_000  # before repeats are removed

type Term = tuple[str, ...]  # the variables that are multiplied together


@dataclass(frozen=True)
class Formula:
    text: str
    outcomes: list[str]
    terms: list[Term]

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > MAX_FORMULA:
            raise BadInput(f"formula: over the limit of {MAX_FORMULA:,} characters")
        if re.search(r"[~+]\s*\.\s*($|[+-])", text):
            raise BadInput("formula: name the columns, in place of the dot")
        try:
            if _size(DefaultFormulaParser().get_ast(text)) > MAX_TERMS:
                raise BadInput(f"it expands to over the limit of {MAX_TERMS:,} terms")
            parsed: Any = Parsed(text)
            left, right = ([_term(each) for each in side] for side in (parsed.lhs, parsed.rhs))
        except AttributeError:
            raise BadInput(f"formula: {quoted(text)} is not like 'severity ~ a + b'") from None
        except SyntaxError:
            raise BadInput(f"formula: {quoted(text)} is not understood. {GRAMMAR}") from None
        except Exception as error:  # formulaic lets Python's own errors through
            raise BadInput(f"formula: {str(error).splitlines()[0]}") from error
        if () not in right:
            raise BadInput("formula: every model has its constants, so leave out the '- 1' or '0'")
        outcomes = [Expression(each) for term in left for each in term]
        if len(outcomes) != len(left) or any([e.name] != e.columns for e in outcomes):
            raise BadInput("formula: before the ~ goes a column, or two counts as 'one + other'")
        formula = cls(text, [each.name for each in outcomes], [term for term in right if term])
        for name in formula.outcomes:
            if column_name(name) in map(column_name, formula.inputs):
                raise BadInput(f"formula: {name} is on both sides")
        return formula

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(each for term in self.terms for each in term))

    @property
    def inputs(self) -> list[str]:
        return columns_read(self.variables)


def _term(term: Any) -> Term:
    if str(term) == "1":
        return ()
    quote = {"lookup": "`{}`"}
    return tuple(quote.get(f.eval_method.value, "{}").format(f.expr) for f in term.factors)


def _size(node: Any) -> float:
    """The most terms that it can make, found before any is made."""
    sizes = [_size(each) for each in getattr(node, "args", ())]
    match getattr(getattr(node, "operator", None), "symbol", ""), sizes:
        case "*", [one, other]:
            return one + other + one * other
        case ":", [one, other]:
            return one * other
        case "**" | "^", [terms, _]:
            power = str(node.args[1])
            return float(max(terms, 2) ** min(int(power), 20) if power.isdecimal() else terms)
    return sum(sizes) or 1
