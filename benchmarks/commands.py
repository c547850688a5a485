"""Whole commands: beside their peers, alone, and as their input grows."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from benchmarks.timing import process, scratch
from detector.model import Model
from detector.settings import Settings
from tests.daemon import Daemon

REAL = Path(__file__).parents[2] / "shared" / "data"
DISTRICT = 2400  # stations


def crashcast(*arguments, runs=1):
    return process("crashcast", *arguments, runs=runs)


def simulated(stations, days):
    folder = scratch()
    crashcast(
        "simulate", "--out", folder, "--stations", stations, "--days", days, "--seed", stations
    )
    return folder


def score(datasets, whole):
    """The peers have only the classifiers, and so has the model that is timed beside them."""
    full, folder = Model.load(whole), scratch()
    thresholds = {name: full.thresholds[name] for name in full.predictors}
    parts = {"normals": None, "hazards": {}, "operator_model": "qda", "thresholds": thresholds}
    full.model_copy(update=parts).save(model := folder / "classifiers.json")
    for size, dataset in datasets.items():
        own, _ = crashcast("score", dataset, "--model", model, "--out", folder / "ours", runs=3)
        for library, target in (("pandas", "10x"), ("Polars", "3x")):
            arguments = (library.lower(), dataset, model, folder / "theirs")
            other, _ = process("benchmarks.peer_score", *arguments, runs=2)
            # The peers take short cuts around gaps and faults, so the typical score is compared.
            ours, theirs = (pd.read_parquet(folder / name) for name in ("ours", "theirs"))
            both = ours[::7].merge(theirs, on=["time", "station"])
            for name in Settings().models.options():
                assert np.median(np.abs(both[f"{name}_x"] - both[f"{name}_y"])) < 1e-3, name
            yield f"`score`, {size}", own, f"{library} and scikit-learn", other, target


def district_day(path):
    random, station = np.random.default_rng(0), np.tile(np.arange(DISTRICT), 120)
    lanes = random.choice([1, 1, 2, 3, 4, 4, 5, 6], DISTRICT)[station]
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with gzip.open(path, "wb", 4) as file:
        for hour in range(24):
            second = np.repeat(np.arange(0, 3600, 30), DISTRICT) + station * 7 % 30
            stamps = pa.array(f"01/23/2012 {hour:02}:{n // 60:02}:{n % 60:02}" for n in range(3600))
            columns = [stamps.take(second), pa.array(station + 1_200_000)]
            for lane in range(8):
                volume = random.poisson(7, len(station))
                speed = random.normal(62, 6, len(station)).astype(int)
                occupancy = (volume / speed * random.uniform(0.4, 0.6, len(station))).round(4)
                values = (volume, occupancy, speed * (volume > 0))
                columns += [pa.array(each, mask=lanes <= lane) for each in values]
            table = pa.table(columns, names=list(map(str, range(26))))
            pyarrow.csv.write_csv(table.take(np.argsort(second, stable=True)), file, options)
    return path


def import_day():
    day, theirs = district_day(scratch() / "d12_text_station_raw.txt.gz"), scratch() / "theirs"
    own, _ = min(crashcast("import", day, "--out", ours := scratch()) for _ in range(2))
    other, _ = process("benchmarks.peer_import", day, theirs, runs=2)
    sums = [
        pd.read_parquet(path)
        .astype({"lane": int, "volume": float, "speed": float, "occupancy": float})
        .groupby("lane")[["volume", "occupancy", "speed"]]
        .agg(["count", "sum"])
        for path in (ours / "records", theirs)
    ]
    np.testing.assert_allclose(*sums, rtol=1e-6)
    yield f"`import`, a PeMS day of {DISTRICT:,} stations", own, "pandas", other, "2x"


def each_command(dataset, until):
    """Seconds and megabytes, by command."""
    out = scratch()
    model = out / "model.json"
    figures = {
        "train": crashcast("train", dataset, "--until", until, "--out", model),
        "score": crashcast("score", dataset, "--model", model, "--out", out / "s"),
        "evaluate": crashcast("evaluate", dataset, "--model", model, "--out", out),
        "study": crashcast("study", dataset, "--out", out),
        "features": crashcast("features", dataset, "--out", out / "f"),
        "check": crashcast("check", dataset, "--out", out),
        "import": crashcast("import", dataset, "--out", out / "again"),
    }
    daemon = Daemon(scratch(), dataset / "stations.csv", model)
    try:
        return figures | {"replay": crashcast("replay", dataset, "--to", daemon.ingest)}
    finally:
        daemon.close()


def growth(model):
    """`score`'s seconds and megabytes, by stations and days."""
    for stations, days in ((20, 30), (200, 30), (20, 300)):
        dataset = simulated(stations, days)
        yield (
            (stations, days),
            crashcast("score", dataset, "--model", model, "--out", dataset / "s", runs=2),
        )


def a_year(month):
    """Of 680 three-lane stations: a dataset of 200 for 30 days, repeated along and in time."""
    folder, stations = scratch(), pd.read_csv(month / "stations.csv")
    copies = [stations[:size] for size in (200, 200, 200, 80)]
    renamed = (
        c.assign(station=c.station + f"-{n}", road=c.road + f"-{n}") for n, c in enumerate(copies)
    )
    pd.concat(renamed).to_csv(folder / "stations.csv")
    (folder / "records").mkdir()
    source = pyarrow.parquet.read_table(month / "records.parquet", read_dictionary=["station"])
    source = source.unify_dictionaries().combine_chunks()

    def write(copy, turn):
        names = source["station"].chunk(0)
        own = pa.array(f"{name}-{copy}" for name in names.dictionary.to_pylist())
        table = source.set_column(1, "station", pa.DictionaryArray.from_arrays(names.indices, own))
        later = pc.add(table["time"], pa.scalar(timedelta(days=30 * turn), pa.duration("ms")))
        rows = pc.is_in(names.dictionary, pa.array(copies[copy].station)).take(names.indices)
        table = table.set_column(0, "time", later)[: pc.sum(rows).as_py()]
        path = folder / "records" / f"{copy}-{turn:02}.parquet"
        pyarrow.parquet.write_table(table, path, write_statistics=False)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(write, *np.indices((len(copies), 12)).reshape(2, -1).tolist()))
    return folder
