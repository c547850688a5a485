"""Real tables with other tools' results on them, and made-up tables with known answers."""

import json
from functools import cache

import numpy as np
import pandas as pd

from tests.support import sample

SETS = {"fra": "fra_crossings", "nass": "nass_cds", "brazil200k": "brazil_divided_highways"}
FORMULA = "severity ~ speed + truck + weather"


def real_file(name):
    return sample(f"data/{SETS.get(name, name)}.csv.gz", "severity")


def reference(name):
    return json.loads(sample(f"reference/{name}.json", "severity").read_text())


@cache
def real(name):
    table = pd.read_csv(real_file(name))
    if name != "brazil200k":
        return table
    kinds = ("rear_end", "run_off", "head_on", "pedestrian", "overturn")
    flags = {kind: table.crash_type == kind for kind in kinds} | {
        "night": table.light == "night",
        "rain": table.weather == "rain",
        "curve": table.alignment == "curve",
        "single_vehicle": table.vehicles == "one",
    }
    return table.assign(**{key: each * 1 for key, each in flags.items()})[table.in_200k == 1]


def crashes(rows=1500, seed=0):
    """By an ordered logit."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "speed": random.uniform(10, 80, rows).round(1),
            "truck": random.integers(0, 2, rows),
            "weather": random.choice(["clear", "rain", "fog"], rows),
            "year": random.integers(2020, 2025, rows),
        }
    )
    harm = 0.04 * table.speed + 0.5 * table.truck - 0.6 * (table.weather == "rain")
    return table.assign(severity=np.digitize(harm + random.logistic(size=rows), [2, 3.5]))


def segments(rows=1500, seed=0):
    """Two counts that share 0.3 crashes a mile."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"urban": random.integers(0, 2, rows), "miles": random.uniform(1, 2, rows)}
    )
    shared = random.poisson(0.3 * table.miles)
    return table.assign(
        injury=shared + random.poisson(table.miles * np.exp(-1 + 0.5 * table.urban)),
        damage=shared + random.poisson(table.miles * np.exp(0.2 - 0.3 * table.urban)),
        year=random.integers(2020, 2025, rows),
    )
