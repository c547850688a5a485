from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crashcast import BadInput
from crashcast.severity import fit
from severity.network import Network, Node
from severity.structure import Counted
from tests.severity.tables import SETS, crashes, real, reference

THEIRS = {"mdl": "bic", "aic": "aic", "bde": "bdeu_iss1"}


@pytest.mark.parametrize("name", SETS)
def test_a_graph_scores_as_it_does_elsewhere(name):
    known = reference(f"bayes_net_{name}")
    variables = known["variables"]
    codes = [np.unique(real(name)[each], return_inverse=True)[1] for each in variables]
    data = Counted(codes, np.ones(known["n"]))
    for found in known["fits"]:
        parents = [[variables.index(a) for a, b in found["arcs"] if b == v] for v in variables]
        expected = {own: found["scores"][theirs] for own, theirs in THEIRS.items()}
        assert data.scores(parents)[1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("score", THEIRS)
@pytest.mark.parametrize("name", SETS)
def test_the_search_gets_as_high_as_two_of_three_other_tools(name, score):
    known = reference(f"bayes_net_{name}")
    formula = "severity ~ " + " + ".join(known["variables"][1:])
    model = f"bn_{score.replace('mdl', 'bic')}"
    _, middle, _ = sorted(each["score"] for each in known["fits"] if each["model"] == model)
    assert fit(real(name), formula, "bayes-net", score=score).summary()["score"] >= middle


def random_network(random):
    sizes = random.integers(2, 4, random.integers(2, 6)).tolist()
    rank, nodes = random.permutation(len(sizes)), []
    for number, size in enumerate(sizes):
        parents = [n for n in range(len(sizes)) if rank[n] < rank[number] and random.random() < 0.5]
        table = random.dirichlet(np.ones(size), int(np.prod([sizes[n] for n in parents])))
        states = list("abc")[:size]
        nodes.append(
            Node(
                variable=f"x{number}", states=states, cuts=[], parents=parents, table=table.ravel()
            )
        )
    return Network.model_construct(nodes=nodes, levels=nodes[0].states)


@given(st.integers(0, 2**32))
def test_every_answer_is_that_of_counting_all_the_states(seed):
    network = random_network(random := np.random.default_rng(seed))
    nodes = network.nodes
    joint = np.ones([len(node.states) for node in nodes])
    for cell, (number, node) in product(np.ndindex(joint.shape), enumerate(nodes)):
        family = [*node.parents, number]
        table = np.reshape(node.table, [joint.shape[each] for each in family])
        joint[cell] *= table[tuple(cell[each] for each in family)]
    row = {node.name: [node.states[1]] for node in nodes}
    alone = joint[:, *[1] * (len(nodes) - 1)]
    assert network.predict(row)[0] == pytest.approx(alone / alone.sum())

    evidence = {node.name: "b" for node in nodes if random.random() < 0.4}
    for number, node in enumerate(nodes):
        if node.name in evidence:
            np.moveaxis(joint, number, 0)[np.arange(len(node.states)) != 1] = 0
    joint /= joint.sum()
    for number, chances in enumerate(network.infer(evidence).values()):
        expected = np.moveaxis(joint, number, 0).reshape(len(chances), -1).sum(axis=1)
        assert list(chances.values()) == pytest.approx(expected)
    best = np.unravel_index(joint.argmax(), joint.shape)
    assert network.explain(evidence) == {
        "states": {node.name: node.states[n] for node, n in zip(nodes, best, strict=True)},
        "chance": pytest.approx(joint.max()),
    }


def test_a_number_is_cut_into_quarters_and_evidence_finds_its_bin():
    network = fit(table := crashes(), "severity ~ speed + weather", "bayes-net")
    assert network.nodes[1].cuts == pytest.approx(np.percentile(table.speed, [25, 50, 75]), abs=0.2)
    slow, fast = (network.infer({"Speed": each})["severity"]["2"] for each in (0, 500))
    assert fast > 2 * slow
    with pytest.raises(BadInput, match="weather 'hail' is unseen: it may be clear, fog, rain"):
        network.infer({"weather": "hail"})
