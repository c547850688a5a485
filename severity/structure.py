"""A network's graph: its scores, and the search for a good one."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
lazy import pyagrum
lazy from scipy import special

from feeds.arrays import Floats, Ints
from severity.options import Options, Score

MAX_TABLE = 1_000_000  # cells, in a graph that a search may start from

type Parents = list[list[int]]  # by node


class Counted:
    """The distinct rows of states, by node, and how often each occurs."""

    def __init__(self, codes: list[Ints], weights: Floats) -> None:
        self.codes, self.weights = codes, weights
        self.sizes = [int(each.max()) + 1 for each in codes]

    def counts(self, node: int, parents: list[int]) -> Floats:
        """By the parents' states together, and the node's."""
        shape = [self.sizes[each] for each in (*parents, node)]
        cells = np.ravel_multi_index([self.codes[each] for each in (*parents, node)], shape)
        return np.bincount(cells, self.weights, math.prod(shape)).reshape(-1, shape[-1])

    def scores(self, parents: Parents) -> tuple[float, dict[Score, float]]:
        """The log-likelihood, and each score in natural logarithms, where higher is better."""
        likelihood, parameters, bde = 0.0, 0, 0.0
        for node, own in enumerate(parents):
            counts = self.counts(node, own)
            totals = counts.sum(axis=1)
            parameters += counts.size - totals.size
            for sign, each in ((1, counts), (-1, totals)):
                prior, seen = 1 / each.size, each[each > 0]
                likelihood += sign * float(seen @ np.log(seen))
                bde += sign * float((special.gammaln(seen + prior) - math.lgamma(prior)).sum())
        mdl = likelihood - parameters * math.log(self.weights.sum()) / 2
        return likelihood, {"bde": bde, "mdl": mdl, "aic": likelihood - parameters}


def search(data: Counted, options: Options) -> Parents:
    """From no arcs, and then again from the best graph so far with its arcs turned at random."""
    with tempfile.TemporaryDirectory() as folder:
        table = pa.table({f"v{number}": codes for number, codes in enumerate(data.codes)})
        pyarrow.csv.write_csv(table, path := Path(folder) / "rows.csv")
        learner = pyagrum.BNLearner(str(path), blank(data.sizes))
    # pyAgrum's AIC takes the parameters from a likelihood in bits, which this turns to nats.
    unit = math.log(2) if options.score == "aic" else 1
    for row, weight in enumerate((data.weights * unit).tolist()):
        learner.setRecordWeight(row, weight)
    use = {"bde": learner.useScoreBDeu, "mdl": learner.useScoreBIC, "aic": learner.useScoreAIC}
    use[options.score]()
    learner.useNoPrior()
    learner.useGreedyHillClimbing()
    learner.setNumberOfThreads(1)
    random, nodes = np.random.default_rng(options.seed), range(len(data.sizes))
    best: Parents = [[] for _ in nodes]
    top = -math.inf
    for _ in range(options.restarts + 1):
        start, rank = pyagrum.DAG(), random.permutation(len(nodes))
        start.addNodes(len(nodes))
        for arc in ([parent, node] for node in nodes for parent in best[node]):
            parent, node = sorted(arc, key=rank.__getitem__)
            if math.prod(data.sizes[e] for e in (node, parent, *start.parents(node))) <= MAX_TABLE:
                start.addArc(parent, node)
        learner.setInitialDAG(start)
        graph = learner.learnDAG()
        found = [sorted(graph.parents(node)) for node in nodes]
        if (score := data.scores(found)[1][options.score]) > top + 1e-6:
            best, top = found, score
    return best


def blank(sizes: list[int]) -> Any:
    """Users' names never reach pyAgrum, which would read some as syntax."""
    graph = pyagrum.BayesNet()
    for number, size in enumerate(sizes):
        graph.add(pyagrum.LabelizedVariable(f"v{number}", "", size))
    return graph
