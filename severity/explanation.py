"""The likeliest state of a whole network, by elimination. pyAgrum's own fails on some graphs."""

import math
from functools import reduce

import numpy as np

from feeds.arrays import Floats
from feeds.errors import BadInput

MAX_CELLS = 50_000_000

type Factor = tuple[list[int], Floats]  # some nodes, and a log chance by their states


def likeliest(factors: list[Factor], sizes: list[int]) -> tuple[list[int], float]:
    """Each node's state, and the log chance of them together."""

    def scope(node: int) -> list[int]:
        return sorted({*nodes for nodes, _ in factors if node in nodes})

    def cells(node: int) -> int:
        return math.prod(sizes[each] for each in scope(node))

    left, choices = set(range(len(sizes))), []
    while left:
        left.remove(node := min(left, key=cells))
        if cells(node) > MAX_CELLS:
            raise BadInput("the network is too tangled to be asked anything; use fewer variables")
        joined = scope(node)
        total = reduce(
            np.add,
            (
                table.transpose(np.argsort(nodes).tolist()).reshape(
                    [sizes[n] if n in nodes else 1 for n in joined]
                )
                for nodes, table in factors
                if node in nodes
            ),
        )
        rest, axis = [each for each in joined if each != node], joined.index(node)
        choices.append((node, rest, np.argmax(total, axis)))
        factors = [*(each for each in factors if node not in each[0]), (rest, np.max(total, axis))]
    states = [0] * len(sizes)
    for node, rest, best in reversed(choices):
        states[node] = int(best[tuple(states[each] for each in rest)])
    return states, float(sum(table for _, table in factors))
