"""Linear equations on one set of columns, whose coefficients may be shared or left out."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from feeds.arrays import Floats
from severity.newton import Peak
from severity.rows import Rows, listed

# By equation, the name of the constant and then of each column's coefficient, or None for none.
type Grid = list[list[str | None]]


class Equations:
    """Works on centred and scaled columns, and gives coefficients in the user's own units."""

    def __init__(self, x: Floats, grid: Grid) -> None:
        centre = x.mean(axis=0)
        scale = np.where((span := np.ptp(x, axis=0)) > 1e-9 * np.abs(centre), span, 1)
        self.z = np.empty((len(x), x.shape[1] + 1), order="F")
        self.z[:, 0], self.z[:, 1:] = 1, (x - centre) / scale
        self.grid = grid
        self.names = list(dict.fromkeys(filter(None, (name for row in grid for name in row))))
        self.constants = [self.names.index(row[0] or "") for row in grid]
        numbers = {name: number for number, name in enumerate(self.names)}
        # One more than there are stands for those left out.
        self._ties = np.array([[numbers.get(n or "", len(numbers)) for n in row] for row in grid])
        units = np.eye(len(numbers) + 1)
        for constant, *slopes in self._ties.tolist():
            units[slopes, slopes] = 1 / scale
            units[constant, slopes] = -centre / scale
        self._units = units[:-1, :-1]

    def values(self, theta: Floats, rows: slice = slice(None)) -> Floats:
        """By equation and row."""
        return np.asarray(np.append(theta, 0)[self._ties] @ self.z[rows].T)

    def slope(
        self,
        firsts: Mapping[int, Floats],
        seconds: Mapping[tuple[int, int], Floats],
        rows: slice = slice(None),
    ) -> tuple[Floats, Floats]:
        """From each row's derivatives by equation, and by pair once, to those by coefficient."""
        z, size = self.z[rows], len(self.names) + 1
        gradient, curvature = np.zeros(size), np.zeros((size, size))
        for equation, first in firsts.items():
            gradient[self._ties[equation]] += first @ z
        for (one, other), second in seconds.items():
            block = weighted_gram(z, second)
            curvature[np.ix_(self._ties[one], self._ties[other])] += block
            if one != other:
                curvature[np.ix_(self._ties[other], self._ties[one])] += block
        return gradient[:-1], curvature[:-1, :-1]

    def scaled(self, coefficients: Mapping[str, float]) -> Floats:
        """From the user's units. One that is not given is zero."""
        return np.linalg.solve(self._units, [coefficients.get(name, 0) for name in self.names])

    def estimates(self, peak: Peak) -> tuple[dict[str, float], dict[str, float | None]]:
        """The coefficients and their standard errors."""
        errors = np.sqrt(((self._units @ peak.covariance) * self._units).sum(axis=1))
        return (
            dict(zip(self.names, (self._units @ peak.at).tolist(), strict=True)),
            dict(zip(self.names, errors.tolist(), strict=True)),
        )


def weighted_gram(z: Floats, weights: Floats) -> Floats:
    """A few rows at a time, which stay in the cache."""
    gram = np.zeros((z.shape[1],) * 2)
    for first in range(0, len(z), 2048):
        part = z[first : first + 2048]
        gram += (part.T * weights[first : first + 2048]) @ part
    return gram


def weights_of(grid: Grid, coefficients: Mapping[str, float]) -> Floats:
    return np.array([[coefficients[name] if name else 0 for name in row] for row in grid], float)


def check_peak(peak: Peak, names: Sequence[str], constants: Collection[int], rows: Rows) -> None:
    moving = np.flatnonzero(peak.restless).tolist()
    named = [names[each] for each in moving if each not in constants] or [names[e] for e in moving]
    culprits = listed(named, 8)
    if not peak.converged:
        rows.fail(f"the fit did not converge: these rows do not settle {culprits}; simplify those")
    if moving:
        if sum("[" in name for name in named) > 1:
            culprits += " (or their base category)"
        rows.fail(
            f"perfect separation: some outcome never or always goes with {culprits}, which has "
            "no finite estimate; merge its rare categories or levels, or leave it out"
        )
