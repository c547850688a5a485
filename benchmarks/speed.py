"""Times crashcast beside what a user would write instead, and each command by itself."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import control_room, study
from detector.model import Model
from detector.settings import Settings
from replay.display import say, table
from tests.daemon import Daemon

SIZES = {"small": (8, 1), "medium": (40, 21), "large": (200, 21)}  # stations, days


def timed(module, *arguments, runs=1):
    """The best seconds, and the megabytes, of a whole process."""
    results = []
    for _ in range(runs):
        start = time.perf_counter()
        command = [sys.executable, "-m", module, *map(str, arguments)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        results.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    return min(results)


def check_agreement(ours, theirs):
    """The peers take short cuts around gaps and faults, so the typical score is compared."""
    both = pd.read_parquet(ours).merge(pd.read_parquet(theirs), on=["time", "station"])
    for model in Settings().models.options():
        assert np.median(np.abs(both[f"{model}_x"] - both[f"{model}_y"])) < 1e-3, model


def against_peers(folder, model):
    """The peers have only the classifiers, so the ratio is to a model with only those."""
    whole, model = model, folder / "classifiers.json"
    full = Model.load(whole)
    thresholds = {name: full.thresholds[name] for name in full.predictors}
    parts = {"normals": None, "hazards": {}, "operator_model": "qda", "thresholds": thresholds}
    full.model_copy(update=parts).save(model)
    rows = table("size", "all models", "classifiers", "pandas", "ratio", "Polars", "ratio")
    for size in SIZES:
        ours, theirs = folder / "ours.parquet", folder / "theirs.parquet"
        everything, own = (
            timed("crashcast", "score", folder / size, "--model", each, "--out", ours, runs=2)[0]
            for each in (whole, model)
        )
        cells = []
        for library in ("pandas", "polars"):
            other, _ = timed("benchmarks.peer", library, folder / size, model, theirs, runs=2)
            if size != "large":
                check_agreement(ours, theirs)
            cells += [f"{other:.1f} s", f"{other / own:.1f}x"]
        rows.add_row(size, f"{everything:.1f} s", f"{own:.1f} s", *cells)
    say(rows)


def commands(folder, dataset):
    model = folder / "own.json"
    rows = table("command", "seconds", "MB")

    def row(*arguments):
        seconds, memory = timed("crashcast", *arguments)
        rows.add_row(arguments[0], f"{seconds:.1f}", f"{memory:.0f}")

    row("train", dataset, "--until", "2024-04-15", "--out", model)
    row("evaluate", dataset, "--model", model, "--out", folder / "report")
    row("study", dataset, "--out", folder / "study")
    row("features", dataset, "--out", folder / "features.parquet")
    with closing(
        Daemon(Path(tempfile.mkdtemp(dir=folder)), dataset / "stations.csv", model)
    ) as daemon:
        row("replay", dataset, "--to", daemon.ingest)
    say(rows)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for size, (stations, days) in SIZES.items():
            shape = ("--stations", stations, "--days", days, "--seed", stations)
            timed("crashcast", "simulate", "--out", folder / size, *shape)
        model = folder / "model.json"
        timed("crashcast", "train", folder / "medium", "--out", model)
        # First, as a child's peak memory starts from its parent's.
        commands(folder, folder / "medium")
        against_peers(folder, model)
        control_room.measure(folder, model)
        study.compare(folder / "medium")


if __name__ == "__main__":
    main()
