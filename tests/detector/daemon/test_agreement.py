"""The daemon gives what the offline commands give."""

import json

import numpy as np
import pandas as pd
import pytest
import zmq
from pandas.testing import assert_frame_equal

from detector.model import Model
from detector.settings import Settings
from feeds.arrays import HOUR
from feeds.records import Records
from replay.evaluation.evaluate import evaluate
from replay.score import write_scores
from replay.send import replay
from tests.daemon import assert_agrees


def test_a_replayed_day_gives_the_offline_alarms_and_error_rates(daemon, day, offline):
    subscriber = daemon.connect(zmq.SUB, "alarms")
    outcome = replay(day, daemon.ingest)
    assert (outcome.records["accepted"], outcome.records["late"]) == (day.size, 0)
    assert_agrees(daemon, offline)
    heard = [subscriber.recv_json() for _ in offline.changes]
    assert heard == daemon.events()
    assert [event["number"] for event in heard] == list(range(1, len(heard) + 1))
    assert {e["model"] for e in heard if not e["shadow"]} == {"risk", "incident"}
    metrics = daemon.metrics()
    assert (
        metrics["alarms_capped_total",]
        == sum(e["capped"] and e["kind"] == "raised" for e in heard)
        > 0
    )
    for rate, value in offline.counts["qda"].rates("balanced").items():
        assert metrics[f"{rate}_error_ratio", "qda", "balanced"] == value
    assert metrics["crashes_learned_total",] == offline.crashes_learned

    assert replay(day, daemon.ingest).records["duplicate"] == day.size
    assert_agrees(daemon, offline)


def test_with_no_model_it_warns_of_queue_tails_and_says_it_is_uncalibrated(start_daemon, road):
    days = road.between(road.span[0], road.span[0] + 48 * HOUR)
    daemon = start_daemon(road.folder / "stations.csv", None)
    replay(days, daemon.ingest)
    assert_agrees(daemon, evaluate(days, Model.day_one(Settings()), Settings()))
    assert daemon.events()
    assert all("closing on a queue" in e["why"] and not e["calibrated"] for e in daemon.events())
    assert daemon.json("/api/status")["calibrated"] is False
    assert daemon.metrics()["crashes_learned_total",] > 0
    assert "uncalibrated" in daemon.log.read_text()


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_repeated_and_recut_rows_give_the_offline_scores(
    start_daemon, day, model, model_file, tmp_path, seed
):
    config = f"[daemon]\nscores = 'tcp://127.0.0.1:*'\nworkers = {1 + seed % 2}"
    daemon = start_daemon(day.folder / "stations.csv", model_file, config=config)
    subscriber = daemon.connect(zmq.SUB, "scores")
    morning = day.between(day.start + 6 * HOUR, day.start + 10 * HOUR)
    send_in_disorder(daemon, morning, seed)
    write_scores(morning, model, tmp_path / "scores.parquet")
    expected = pd.read_parquet(tmp_path / "scores.parquet")
    rows = []
    while len(rows) < len(expected):
        rows += subscriber.recv_json()
    got = pd.DataFrame(rows).astype(expected.dtypes)
    got, expected = (each.set_index(["time", "station"]).sort_index() for each in (got, expected))
    assert_frame_equal(got, expected, check_exact=True)
    # With no crash feed, nothing may pass for a non-crash.
    assert not [key for key in daemon.metrics() if key[0].endswith("error_ratio")]


def test_disorder_changes_no_alarm_or_count_while_learning(start_daemon, day, model, model_file):
    # The cap's last place goes to whichever corridor's minute closes first.
    daemon = start_daemon(day.folder / "stations.csv", model_file, config="hourly_cap = 999")
    daemon.send("crashes", [report.to_row() for report in day.reports()] * 2)
    send_in_disorder(daemon, day, seed=9)
    assert_agrees(daemon, evaluate(day, model, Settings(hourly_cap=999)))


def send_in_disorder(daemon, dataset, seed):
    random = np.random.default_rng(seed)
    rows = Records.join([pages.read() for pages in dataset.records.values()])
    rows = Records.join([rows, rows[random.random(len(rows)) < 0.1]])
    rows = rows[np.argsort(rows.time + random.uniform(0, 120, len(rows)))]
    start = 0
    while start < len(rows):
        part = rows[start : (start := start + int(random.integers(1, 800)))]
        if random.random() < 0.5:
            reply = daemon.send_records(part, dataset.network)
        else:
            table = part.to_arrow(dataset.network.stations).to_pylist()
            reply = daemon.ask(b"records", json.dumps(table, default=str).encode())
        assert reply["accepted"] + reply["duplicate"] == len(part)
    daemon.send("end")
