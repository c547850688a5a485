"""Halton draws, which cover a distribution more evenly than random ones do."""

import math
from typing import Literal

import numpy as np
lazy from scipy import special

from feeds.arrays import Floats

PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)
SKIPPED = 100  # the first points of different primes move together

type Distribution = Literal["normal", "uniform"]


def halton(dimension: int, first: int, stop: int) -> Floats:
    """Those points of a sequence, between 0 and 1.

    >>> halton(0, -99, -95).tolist()
    [0.5, 0.25, 0.75, 0.125]
    """
    base, first, stop = PRIMES[dimension], first + SKIPPED, stop + SKIPPED
    # A point is its number's digits in reverse, so a table of half the digits gives all.
    table = np.zeros(1)
    while len(table) <= math.isqrt(stop):
        table = ((np.arange(base) + table[:, None]) / base).ravel()
    size = len(table)
    points = table[first // size : -(-stop // size), None] / size + table
    return points.ravel()[first % size :][: stop - first]


def standard(points: Floats, distribution: Distribution) -> Floats:
    """With a standard deviation of 1, or from -1 to 1."""
    return np.asarray(special.ndtri(points)) if distribution == "normal" else 2 * points - 1
