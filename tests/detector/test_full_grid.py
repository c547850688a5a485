import json

import numpy as np
import pandas as pd
import pytest
import zmq
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from crashcast import Model, Settings, train, write_scores
from feeds.arrays import DAY, HOUR
from tests.daemon import in_order
from tests.support import T0


@pytest.fixture(scope="module")
def whole(road, tmp_path_factory):
    path = tmp_path_factory.mktemp("grid") / "model.json"
    train(road.between(T0, T0 + 11 * DAY), Settings(training={"full_grid": True})).save(path)
    return path


def test_every_combination_is_scored_on_the_features_present(whole):
    families = Model.load(whole).full_grid
    assert sum(len(family.widths) for family in families) == 75
    random = np.random.default_rng(0)
    for family in families:
        x = random.normal(size=(len(family.columns), 4))
        x[:, 1:][random.random(x[:, 1:].shape) < 0.2] = np.nan
        x[:9, 3] = np.nan
        scores = dict(zip(family.names, family.scores(x), strict=True))
        for (name, width), kmeans in list(zip(family.widths.items(), family.kmeans, strict=True))[
            ::4
        ]:
            for row, sample in enumerate(x[:width].T):
                found = [
                    scores[f"{method}_{name}"][row] for method in ("kmeans", "naive_bayes", "qda")
                ]
                if not len(kept := np.flatnonzero(sample == sample)):
                    assert np.isnan(found).all()
                    continue
                own, bayes, qda = sample[kept], family.naive_bayes, family.qda
                far = [
                    ((side[:, kept] - own) ** 2).sum(axis=1).min()
                    for side in (kmeans.calm, kmeans.risky)
                ]
                naive = [
                    multivariate_normal.logpdf(own, m[kept], v[kept])
                    for m, v in zip(bayes.mean, bayes.variance, strict=True)
                ]
                full = [
                    multivariate_normal.logpdf(own, m[kept], c[np.ix_(kept, kept)])
                    for m, c in zip(qda.mean, qda.covariance, strict=True)
                ]
                assert_allclose(
                    found,
                    [(far[0] - far[1]) / 2, naive[1] - naive[0], full[1] - full[0]],
                    1e-5,
                    1e-5,
                )


def test_the_daemon_publishes_what_score_writes(whole, day, start_daemon, tmp_path):
    hour = day.between(day.start + 7 * HOUR, day.start + 8 * HOUR)
    write_scores(hour, Model.load(whole), tmp_path / "s")
    written = pd.read_parquet(tmp_path / "s").set_index(["time", "station"]).sort_index()
    assert len(written.columns) == 7 + 225
    assert_allclose(written.qda_10_10, written.qda, atol=1e-4)
    daemon = start_daemon(
        day.folder / "stations.csv", whole, config="daemon.scores = 'tcp://127.0.0.1:*'"
    )
    socket, rows = daemon.connect(zmq.SUB, "scores"), []
    daemon.send_records(in_order(hour), day.network)
    daemon.send("end")
    while len(rows) < len(written):
        rows += json.loads(socket.recv())
    live = pd.DataFrame(rows).astype({"time": "datetime64[us, UTC]"}).set_index(["time", "station"])
    assert_allclose(live.sort_index()[written.columns].astype(float), written, rtol=1e-5, atol=1e-5)
