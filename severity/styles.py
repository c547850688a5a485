"""Driving styles: trips grouped around medoids, by how alike a random forest finds them."""

from dataclasses import dataclass
from importlib.util import find_spec
from string import ascii_uppercase
from typing import Any, Literal

import numpy as np
import pyarrow as pa
lazy import kmedoids
lazy from scipy import sparse, spatial
lazy from sklearn import ensemble

from feeds.arrays import Floats
from feeds.errors import BadInput
from feeds.table import column_name
from severity.kinematics import COLUMNS, columns_of, trips_of
from severity.rows import Rows, Source, category_key

MAX_TRIPS = 20_000  # as every pair has a distance
TREES = 500

type Distance = Literal["forest", "euclidean"]


@dataclass(frozen=True)
class Styles:
    trips: pa.Table  # each one's name, driver if known, features and style
    summary: dict[str, Any]

    def join(self, table: Source) -> pa.Table:
        """A table of drivers, or of trips, with a `style`. One that drove no trip has a blank."""
        by_driver = "driver" in self.trips.column_names
        key, style = ("driver", "driver_style") if by_driver else ("trip", "style")
        rows = Rows.of(table, (), hints=COLUMNS[key])
        name = next(filter(rows.table.__contains__, COLUMNS[key]), "")
        if not name or "style" in rows.table:
            rows.fail(f"it needs a column {' or '.join(COLUMNS[key])}, and none named style")
        names, own = self.trips[key].to_pylist(), self.trips[style].to_pylist()
        known = dict(zip(map(category_key, names), own, strict=True))
        found = rows.categories(column_name(name))
        styles = pa.array([known.get(category_key(each)) for each in found.names], pa.string())
        return rows.as_given().append_column("style", styles.take(found.codes))


def styles(
    table: Source,
    *,
    clusters: int = 3,
    distance: Distance = "forest",
    seed: int = 0,
    drop_blank: bool = False,
    decimal: str = "",
) -> Styles:
    """From a table with a row for each moment of each trip. Style A is the fastest."""
    if not find_spec("kmedoids"):
        raise BadInput("driving styles need the styles extra: pip install '.[styles]'")
    rows = Rows.of(table, (), hints=[*names for names in COLUMNS.values()], decimal=decimal)
    columns = columns_of(rows)
    rows = rows.filled(columns.values(), drop=drop_blank)
    trips = trips_of(rows, columns)
    x = np.column_stack(list(trips.features.values()))
    different = len(np.unique(x, axis=0))
    if not 2 <= clusters <= min(len(ascii_uppercase), different - 1) or len(x) > MAX_TRIPS:
        rows.fail(
            f"{clusters} styles cannot be found in {different:,} different trips: it takes "
            f"2 to 26 styles, and more trips than styles, up to {MAX_TRIPS:,}"
        )
    apart = forest_distances(x, seed) if distance == "forest" else _euclidean(x)
    # The swaps of PAM itself, found in fewer steps.
    found = kmedoids.fastpam1(apart, clusters, init="build", max_iter=1000)
    labels = found.labels.astype(int)
    pace = np.bincount(labels, trips.features["speed_mean"]) / np.bincount(labels)
    letters = np.array(list(ascii_uppercase))[np.argsort(np.argsort(-pace))]
    style = letters[labels]
    named = {}
    for role in filter(columns.__contains__, ("trip", "driver")):
        own = trips.first.categories(columns[role])
        named[role] = np.array(own.names)[own.codes]
    result: dict[str, Any] = named | {"style": style}
    if "driver" in named:
        driven: dict[str, set[str]] = {}
        for driver, each in zip(named["driver"], style, strict=True):
            driven.setdefault(driver, set()).add(each)
        result["driver_style"] = ["".join(sorted(driven[driver])) for driver in named["driver"]]
    summary = {
        "trips": len(x),
        "trips_too_short": trips.too_short,
        "rows_left_out": len(rows.table) - len(rows),
        "total_distance": float(found.loss),
        "silhouette": float(kmedoids.silhouette(apart, found.labels)[0]),
        "styles": {
            str(letter): {
                "trips": int((style == letter).sum()),
                "medoid": str(named["trip"][medoid]),
            }
            | {name: float(each[style == letter].mean()) for name, each in trips.features.items()}
            for letter, medoid in sorted(zip(letters, found.medoids, strict=False))
        },
    }
    return Styles(pa.table(result | trips.features), summary)


def forest_distances(x: Floats, seed: int) -> Floats:
    """Breiman's: a forest tells real trips from shuffled ones, and like trips share its leaves."""
    both = np.vstack([x, np.random.default_rng(seed).permuted(x, axis=0)])
    forest = ensemble.RandomForestClassifier(TREES, random_state=seed, n_jobs=-1)
    leaves = forest.fit(both, np.arange(len(both)) < len(x)).apply(x)
    leaves += np.append(0, (leaves.max(axis=0) + 1).cumsum()[:-1])
    starts = np.arange(0, leaves.size + 1, TREES)
    members = sparse.csr_array((np.ones(leaves.size, np.float32), leaves.ravel(), starts))
    apart, others = np.empty((len(x), len(x)), np.float32), members.T.tocsr()
    for first in range(0, len(x), 1000):
        shared = (members[first : first + 1000] @ others).toarray()
        apart[first : first + 1000] = np.sqrt(1 - shared / TREES)
    return apart


def _euclidean(x: Floats) -> Floats:
    spread = x.std(axis=0, ddof=1)
    standard = x / np.where(spread > 0, spread, 1)
    return np.asarray(spatial.distance.cdist(standard, standard))
