"""Bayesian networks: their tables, and what can be asked of them."""

import math
from collections.abc import Mapping
from graphlib import TopologicalSorter
from itertools import pairwise, product
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator
lazy import pyagrum

from feeds.arrays import Floats, Ints
from feeds.errors import BadInput
from feeds.settings import Section
from feeds.table import column_name, quoted
from severity.design import categories_of
from severity.explanation import Factor, likeliest
from severity.expressions import Expression, columns_read
from severity.fitted import Classifier
from severity.formula import Formula
from severity.levels import outcome
from severity.options import Options, Score
from severity.rows import Categories, Rows, category_key, distinct
from severity.structure import Counted, blank, search

MAX_NODES, MAX_STATES = 60, 60
FEW, BINS = 12, 4  # a number with more than a few values is cut into quarters
PRIOR = 0.5  # crashes added to each cell, so that nothing is impossible


class Node(Section):
    variable: str
    states: list[str] = Field(min_length=2)
    cuts: list[float]  # the top of each bin but the last, if it is a number in bins
    parents: list[int]
    table: list[Annotated[float, Field(gt=0, le=1)]]  # by each parent's state, and last its own

    @property
    def name(self) -> str:
        return Expression(self.variable).name


class Network(Classifier):
    """The first node is the severity."""

    model: Literal["bayes-net"]
    nodes: list[Node] = Field(min_length=2, max_length=MAX_NODES)
    metric: Score
    scores: dict[Score, float]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        for number, node in enumerate(self.nodes):
            known = len(set(node.parents) & set(range(len(self.nodes)))) == len(node.parents)
            if not known or len(node.table) != math.prod(self._shape(number)):
                raise ValueError("a node's table does not fit its parents")
        TopologicalSorter({n: node.parents for n, node in enumerate(self.nodes)}).prepare()
        return self

    @property
    def inputs(self) -> list[str]:
        return columns_read(node.variable for node in self.nodes[1:])

    @property
    def parameters(self) -> int:
        return sum(len(n.table) - len(n.table) // len(n.states) for n in self.nodes)

    @property
    def arcs(self) -> list[tuple[str, str]]:
        return [(self.nodes[each].name, node.name) for node in self.nodes for each in node.parents]

    def expect(self, rows: Rows) -> Floats:
        """With all else known, only the tables that hold the severity bear on it."""
        codes = [_coded(node.variable, node.states, node.cuts, rows) for node in self.nodes[1:]]
        states = [np.arange(len(self.levels)), *(each[:, None] for each in codes)]
        chances = np.ones((len(rows), len(self.levels)))
        for number, node in enumerate(self.nodes):
            if 0 in (family := [*node.parents, number]):
                table = np.reshape(node.table, self._shape(number))
                chances *= table[tuple(states[each] for each in family)]
                chances /= chances.sum(axis=1, keepdims=True)
        return chances

    def infer(self, evidence: Mapping[str, object] = frozendict()) -> dict[str, dict[str, float]]:
        """The chance of each state of each variable, given some."""
        engine = self._engine(evidence)
        return {
            node.name: dict(zip(node.states, engine.posterior(n).tolist(), strict=True))
            for n, node in enumerate(self.nodes)
        }

    def explain(self, evidence: Mapping[str, object] = frozendict()) -> dict[str, Any]:
        """The most probable explanation: the likeliest state of everything at once."""
        sizes = [len(node.states) for node in self.nodes]
        factors: list[Factor] = [
            ([*node.parents, number], np.log(node.table).reshape(self._shape(number)))
            for number, node in enumerate(self.nodes)
        ]
        for node, state in self._known(evidence).items():
            factors.append(([node], np.where(np.arange(sizes[node]) == state, 0, -np.inf)))
        found, log_chance = likeliest(factors, sizes)
        given = self._engine(evidence).evidenceProbability() if evidence else 1
        states = {node.name: node.states[n] for node, n in zip(self.nodes, found, strict=True)}
        return {"states": states, "chance": math.exp(log_chance) / given}

    def details(self) -> dict[str, Any]:
        explanation, engine, given = self.explain(), self._engine({}), {}
        for number, node in enumerate(self.nodes[1:], 1):
            for place, state in enumerate(node.states):
                engine.setEvidence({number: place})
                given[f"{node.name}[{state}]"] = engine.posterior(0).tolist()
        return super().details() | {
            "metric": self.metric,
            "score": self.scores[self.metric],
            "scores": self.scores,
            "variables": [node.name for node in self.nodes],
            "arcs": self.arcs,
            "explanation": explanation,
            "given": given,
        }

    def _shape(self, number: int) -> list[int]:
        return [len(self.nodes[each].states) for each in (*self.nodes[number].parents, number)]

    def _engine(self, evidence: Mapping[str, object]) -> Any:
        graph = blank([len(node.states) for node in self.nodes])
        for number, node in enumerate(self.nodes):
            # Its tables run fastest through the parent that was added first.
            for parent in reversed(node.parents):
                graph.addArc(parent, number)
            graph.cpt(number).fillWith(node.table)
        engine = pyagrum.LazyPropagation(graph)
        engine.setEvidence(self._known(evidence))
        return engine

    def _known(self, evidence: Mapping[str, object]) -> dict[int, int]:
        return dict(self._state(name, str(each)) for name, each in evidence.items())

    def _state(self, name: str, value: str) -> tuple[int, int]:
        names = [node.name for node in self.nodes]
        if column_name(name) not in (keys := list(map(column_name, names))):
            raise BadInput(f"evidence: {quoted(name)} is none of {', '.join(names)}")
        node, key = self.nodes[number := keys.index(column_name(name))], category_key(value)
        if node.cuts and not key.word:
            return number, int(np.searchsorted(node.cuts, key.number))
        if key not in (states := list(map(category_key, node.states))):
            known = ", ".join(node.states)
            raise BadInput(f"evidence: {name} {quoted(value)} is unseen: it may be {known}")
        return number, states.index(key)


def fit_network(model: str, formula: Formula, rows: Rows, options: Options) -> Network:
    if not 0 < len(formula.terms) < MAX_NODES or max(map(len, formula.terms)) > 1:
        raise BadInput(
            f"formula: a network takes 1 to {MAX_NODES - 1} variables, joined by +, "
            "and finds their interactions itself"
        )
    found = outcome(rows, formula.outcomes[0], options.levels, ordered=False)
    variables = {each: _states(Expression(each), rows) for each in formula.variables}
    codes = [found.codes, *(_coded(name, *each, rows) for name, each in variables.items())]
    variables = {f"`{formula.outcomes[0]}`": (found.levels, [])} | variables
    first, weights = distinct(*codes)
    data = Counted([each[first] for each in codes], weights)
    parents, nodes = search(data, options), []
    for number, (variable, (states, cuts)) in enumerate(variables.items()):
        counts = data.counts(number, parents[number]) + PRIOR
        table = (counts / counts.sum(axis=1, keepdims=True)).ravel().tolist()
        nodes.append(
            Node(variable=variable, states=states, cuts=cuts, parents=parents[number], table=table)
        )
    family = [nodes[each] for each in (*parents[0], 0)]
    cells = product(*([f"{node.name}[{state}]" for state in node.states] for node in family))
    names = (" | ".join(filter(None, [own, ", ".join(given)])) for *given, own in cells)
    log_likelihood, scores = data.scores(parents)
    return Network(
        model="bayes-net",
        formula=formula.text,
        outcomes=formula.outcomes,
        rows=len(rows),
        levels=found.levels,
        counts=np.bincount(found.codes).tolist(),
        nodes=nodes,
        metric=options.score,
        scores=scores,
        log_likelihood=log_likelihood,
        coefficients=dict(zip(names, nodes[0].table, strict=True)),
        standard_errors={},
        notes=[
            *found.notes,
            "The log-likelihood is of all the variables together, so neither it nor its AIC and "
            "BIC can be set beside a regression's. An arc does not show a cause.",
        ],
    )


def _states(variable: Expression, rows: Rows) -> tuple[list[str], list[float]]:
    if states := categories_of(variable, rows):
        if len(states) > MAX_STATES:
            rows.fail(f"{variable.name} has over the limit of {MAX_STATES} categories")
        return states, []
    if len(seen := np.unique(values := variable.numbers(rows))) < 2:
        rows.fail(f"{variable.name} never varies, so it can explain nothing; leave it out")
    if len(seen) <= FEW:
        return [f"{value:.15g}" for value in seen], []
    quarters = np.quantile(values, np.arange(1, BINS) / BINS, method="lower")
    cuts = np.unique(np.minimum(quarters, seen[-2])).tolist()
    inner = (f"{low:.10g} to {high:.10g}" for low, high in pairwise(cuts))
    return [f"up to {cuts[0]:.10g}", *inner, f"over {cuts[-1]:.10g}"], cuts


def _coded(variable: str, states: list[str], cuts: list[float], rows: Rows) -> Ints:
    each = Expression(variable)
    if cuts:
        return np.searchsorted(cuts, each.numbers(rows))
    if each.is_categorical(rows):
        return rows.coded(each.name, each.categories(rows), states)
    seen, codes = np.unique(each.numbers(rows), return_inverse=True)
    return rows.coded(each.name, Categories([f"{value:.15g}" for value in seen], codes), states)
