"""`score` as an analyst would write it: pandas or Polars for the features, then scikit-learn.

    python -m benchmarks.peer_score pandas|polars DATASET MODEL OUT

It takes the parameters of a default crashcast model, so that the scores can be compared, and
lane-level records of 30 s. It checks no input, and scores only rows with every feature.
"""

import json
import sys
from pathlib import Path

import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.naive_bayes import GaussianNB
lazy import pandas as pd
lazy import polars as pl

MEASURES = ["volume", "occupancy", "speed"]
COLUMNS = [f"{measure}_{statistic}_0" for measure in MEASURES for statistic in ("mean", "var")]


def with_pandas(folder, predictors, out):
    r = pd.read_parquet(folder / "records.parquet", read_dictionary=["station"])
    lanes = pd.read_csv(folder / "stations.csv", index_col="station").lanes
    r["volume"] = r.volume.where(r.volume.between(0, 37.5))
    r["occupancy"] = r.occupancy.where(r.occupancy.between(0, 100))
    r["speed"] = r.speed.where((r.speed > 0) & (r.speed <= 120) & (r.volume != 0))
    r["time"] = r.time.dt.floor("min") + pd.Timedelta(minutes=1)
    r["weighted"], r["weight"] = r.volume * r.speed, r.volume.where(r.speed.notna())
    means = r.groupby(["time", "station"])[["volume", "occupancy", "weighted", "weight"]].mean()
    wide = means.unstack().asfreq("min")
    series = [
        wide.volume * 2 * lanes[wide.volume.columns],
        wide.occupancy,
        wide.weighted / wide.weight,
    ]
    windows = [each.rolling(10, min_periods=5) for each in series]
    features = [each.stack() for window in windows for each in (window.mean(), window.var())]
    table = pd.concat(features, axis=1).dropna()
    pd.DataFrame(classify(table.to_numpy(), predictors), table.index).reset_index().to_parquet(out)


def with_polars(folder, predictors, out):
    volume, occupancy, speed = map(pl.col, MEASURES)
    lanes = pl.scan_csv(folder / "stations.csv").select("station", "lanes")
    table = (
        pl.scan_parquet(folder / "records.parquet")
        .with_columns(
            pl.col("time").dt.truncate("1m") + pl.duration(minutes=1),
            pl.when(volume.is_between(0, 37.5)).then(volume),
            pl.when(occupancy.is_between(0, 100)).then(occupancy),
            pl.when((speed > 0) & (speed <= 120) & volume.ne_missing(0)).then(speed),
        )
        .with_columns(weighted=volume * speed, weight=pl.when(speed.is_not_null()).then(volume))
        .group_by("station", "time")
        .agg(volume.mean(), occupancy.mean(), pl.col("weighted", "weight").sum())
        .join(lanes, "station")
        .with_columns(
            volume * 2 * pl.col("lanes"),
            speed=(pl.col("weighted") / pl.col("weight")).fill_nan(None),
        )
        .sort("station", "time")
        .select(
            "time",
            "station",
            pl.col(MEASURES).rolling_mean(10, min_samples=5).over("station").name.suffix("_mean_0"),
            pl.col(MEASURES).rolling_var(10, min_samples=5).over("station").name.suffix("_var_0"),
        )
        .drop_nulls()
        .collect()
    )
    scores = classify(table.select(COLUMNS).to_numpy(), predictors)
    table.select("time", "station").with_columns(**scores).write_parquet(out)


def classify(features, predictors):
    x = (features - predictors["qda"]["centre"]) / predictors["qda"]["scale"]
    kmeans, bayes, qda, online = (
        {key: np.array(value) for key, value in each["classifier"].items()}
        for each in predictors.values()
    )
    naive, quadratic = GaussianNB(), QuadraticDiscriminantAnalysis()
    naive.classes_ = quadratic.classes_ = np.array([0, 1])
    naive.class_prior_ = quadratic.priors_ = np.array([0.5, 0.5])
    naive.theta_, naive.var_, quadratic.means_ = bayes["mean"], bayes["variance"], qda["mean"]
    quadratic.scalings_, quadratic.rotations_ = np.linalg.eigh(qda["covariance"])
    squared = euclidean_distances(x, np.vstack([kmeans["risky"], kmeans["calm"]]), squared=True)
    scores = {
        "kmeans": np.diff(squared)[:, 0] / 2,
        "naive_bayes": np.diff(naive.predict_joint_log_proba(x))[:, 0],
        "qda": quadratic.decision_function(x),
        "online": x.clip(-4, 4) @ online["weights"] + online["intercept"],
    }
    return {name: values.astype(np.float32) for name, values in scores.items()}


if __name__ == "__main__":
    library, folder, model, out = sys.argv[1:]
    run = {"pandas": with_pandas, "polars": with_polars}[library]
    run(Path(folder), json.loads(Path(model).read_text())["predictors"], out)
