"""Nothing that was acknowledged is lost, whenever the daemon dies."""

import json
import random
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import zmq

from detector.daemon.state.database import Database
from detector.settings import Settings
from feeds import wire
from feeds.arrays import DAY, HOUR
from feeds.dataset import read_dataset
from feeds.errors import BadInput
from replay.evaluation.evaluate import evaluate
from replay.send import replay
from tests.daemon import assert_agrees, halves, in_order
from tests.support import SOAK, crashcast


def assert_archived(folder, dataset):
    """Each row once, and no other."""
    archive = read_dataset(folder / "state" / "archive", Settings().feed)
    assert archive.duplicates == 0
    for ours, theirs in zip(*(vars(in_order(d)).values() for d in (archive, dataset)), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert archive.reports() == dataset.reports()
    return archive


def test_kills_at_random_moments_lose_nothing(start_daemon, road, day, model, model_file, tmp_path):
    kills, days = (50, 5) if SOAK else (4, 1)
    dataset = road.between(day.start, day.start + days * DAY)
    rows, chance = in_order(dataset), random.Random(0)
    requests = [(b"crashes", json.dumps([r.to_row() for r in dataset.reports()]).encode())]
    for start in range(0, len(rows), 1500):
        requests.append(
            (
                b"records.arrow",
                wire.to_arrow(rows[start : start + 1500].to_arrow(road.network.stations)),
            )
        )
    config = "daemon.checkpoint_records = 9000"
    sent, events = 0, []
    for left in range(kills, -1, -1):
        daemon = start_daemon(road.folder / "stations.csv", model_file, config=config)
        assert daemon.events()[: len(events)] == events
        client, listener = daemon.connect(zmq.REQ), daemon.connect(zmq.SUB, "alarms")
        events = daemon.events()
        # The kill comes by the clock, from a request picked at random, and so lands anywhere.
        fuse = sent + chance.randrange(max((len(requests) - sent) // (left + 1), 1))
        killer = threading.Timer(chance.uniform(0, 0.1), daemon.process.kill)
        # One request is held back for each kill to come, however fast the machine.
        while sent < len(requests) - left and daemon.process.poll() is None:
            if left and sent == fuse:
                killer.start()
            client.send_multipart(requests[sent])
            while not client.poll(20) and daemon.process.poll() is None:
                pass
            if client.poll(0):
                assert client.recv_json()["rejected"] == 0
                sent += 1
        if left:
            daemon.kill()
            while listener.poll(0) and (event := listener.recv_json())["number"] == len(events) + 1:
                events.append(event)
    daemon.send("end")
    offline = evaluate(dataset, model, Settings())
    assert_agrees(daemon, offline)
    metrics = daemon.metrics()
    assert metrics["records_total", "accepted"] == len(rows)
    assert metrics["crashes_learned_total",] == offline.crashes_learned
    raised = [e for e in offline.events if e["kind"] == "raised" and e["model"] == "risk"]
    assert metrics["alarms_total", "risk"] == len(raised)
    assert_archived(tmp_path, dataset)


def test_a_restart_has_the_same_alarms_counters_and_actions(start_daemon, daemon, day, model_file):
    def picture(daemon):
        metrics = {key: value for key, value in daemon.metrics().items() if key[0] != "lag_seconds"}
        paths = ("alarms", "silences", "actions", "history", "road?corridor=SIM1-1+N")
        return metrics, [daemon.json(f"/api/{path}") for path in paths]

    rest = halves(daemon, day)
    daemon.send_records(rest[:100], day.network)
    daemon.send("records", [{"time": "soon", "station": "?", "speed": 1}])
    daemon.ask(b"nonsense")
    daemon.catch_up()
    alarm = daemon.json("/api/alarms")[0]
    daemon.post("/api/acknowledgements", {"alarm": alarm["alarm"], "operator": "night desk"})
    daemon.post("/api/silences", {"corridor": "SIM1-2 N", "mileposts": [0, 99], "minutes": 60})
    before = picture(daemon)
    assert before[0]["records_total", "duplicate"] == 100
    daemon.kill()
    assert picture(start_daemon(day.folder / "stations.csv", model_file)) == before


def test_sigterm_leaves_an_archive_to_train_on_and_replay(
    start_daemon, road, day, model, model_file, offline, tmp_path
):
    daemon = start_daemon(road.folder / "stations.csv", model_file)
    rest = halves(daemon, day)
    daemon.send_records(rest, day.network)
    began = time.monotonic()
    daemon.close()
    assert (daemon.process.returncode, time.monotonic() - began < 20) == (0, True)
    assert all({"time", "level", "message"} <= line.keys() for line in daemon.logged())
    archive = assert_archived(tmp_path, day)
    assert archive.simulated
    assert evaluate(archive, model, Settings()).counts == offline.counts
    with closing(sqlite3.connect(tmp_path / "state" / "journal.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM log WHERE kind = 'records'").fetchone() == (0,)


def test_a_new_database_overwrites_nothing_in_the_archive(start_daemon, road, day, tmp_path):
    for hour in (0, 1):
        daemon = start_daemon(road.folder / "stations.csv", None)
        replay(day.between(day.start + hour * HOUR, day.start + (hour + 1) * HOUR), daemon.ingest)
        daemon.close()
        (tmp_path / "state" / "journal.sqlite").unlink()
    assert_archived(tmp_path, day.between(day.start, day.start + 2 * HOUR))


def test_retention_deletes_whole_old_days_and_their_reports(start_daemon, road, day, tmp_path):
    daemon = start_daemon(road.folder / "stations.csv", None, config="daemon.retention = 1")
    days = road.between(day.start - 2 * DAY, day.end + HOUR)
    replay(days, daemon.ingest)
    archive = read_dataset(tmp_path / "state" / "archive", Settings().feed)
    assert archive.span == (day.start, days.span[1])
    kept = [report for report in days.reports() if report.time >= day.start]
    assert archive.reports() == kept != days.reports()


def test_a_replay_is_refused_by_a_daemon_that_is_past_it_unless_it_resumes(daemon, road, day):
    def hours(start, end):
        return road.between(day.start + start * HOUR, day.start + end * HOUR)

    replay(hours(1, 2), daemon.ingest)
    resumed = replay(hours(1, 3), daemon.ingest).records
    assert (resumed["duplicate"], resumed["accepted"]) == (hours(1, 2).size, hours(2, 3).size)
    before = daemon.metrics()["records_total", "accepted"]
    for other in (hours(0, 4), hours(1, 2), replace(hours(2, 4), identity="another")):
        with pytest.raises(BadInput, match="past this replay's start"):
            replay(other, daemon.ingest)
    assert daemon.metrics()["records_total", "accepted"] == before
    assert replay(replace(hours(3, 4), identity="next"), daemon.ingest).records["late"] == 0


def test_a_state_folder_has_one_daemon_and_a_format_version(daemon, tmp_path):
    assert "another daemon" in crashcast(*daemon.arguments, cwd=tmp_path).stderr
    daemon.close()
    with closing(sqlite3.connect(tmp_path / "state" / "journal.sqlite")) as db:
        db.execute("PRAGMA user_version = 9")
    with pytest.raises(BadInput, match="format 9"):
        Database(tmp_path / "state")


def test_memory_is_flat_over_a_month(start_daemon, road, day, model_file, record_property):
    # A day's records make a checkpoint here, as a few hours' do on a real network.
    config = f"daemon.checkpoint_records = {day.size}"
    daemon = start_daemon(road.folder / "stations.csv", model_file, config=config)
    rows, sizes = in_order(day), []
    for number in range(90 if SOAK else 30):
        shifted = [
            replace(r, time=r.time + number * DAY, logged_at=r.logged_at + number * DAY, id="")
            for r in day.reports()
        ]
        daemon.send("crashes", [report.to_row() for report in shifted])
        daemon.send_records(replace(rows, time=rows.time + number * DAY), day.network)
        daemon.send("end")
        sizes.append(daemon.resident())
    record_property("megabytes", np.round(sizes).tolist())
    assert np.median(sizes[-7:]) - np.median(sizes[7:14]) < 0.05 * sizes[7]
