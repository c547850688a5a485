"""A new model or station list is taken up with no minute lost, and a bad one changes nothing."""

import shutil
import signal

import pandas as pd
import pytest
import zmq
from pandas.testing import assert_frame_equal

from detector.settings import Settings
from feeds.arrays import HOUR, MINUTE
from feeds.dataset import read_dataset
from replay.score import write_scores
from tests.daemon import assert_agrees, halves, wait_for


@pytest.fixture
def daemon(start_daemon, day, model_file, tmp_path):
    for path in (day.folder / "stations.csv", day.folder / "dataset.toml", model_file):
        shutil.copy(path, tmp_path)
    return start_daemon("stations.csv", "model.json", config="daemon.scores = 'tcp://127.0.0.1:*'")


def test_bad_files_leave_the_old_running_and_other_corridors_do_not_notice_a_new_one(
    daemon, day, offline, tmp_path
):
    rest = halves(daemon, day)
    for name, text, cause in [
        ("model.json", "{", "not a crashcast model"),
        ("stations.csv", "station,road\n", "no column direction"),
        ("stations.csv", "station,road,direction,milepost,period\na,I,N,1,300", "every 300 s"),
        ("config.toml", "daemon.state = 'other'", "only with a restart"),
        ("config.toml", "hourly_cap = 0", "hourly_cap"),
    ]:
        good = (tmp_path / name).read_text()
        (tmp_path / name).write_text(text)
        status, answer = daemon.post("/api/reload")
        assert (status, cause in answer["error"]) == (400, True)
        (tmp_path / name).write_text(good)
    assert daemon.metrics()["reload_failed",] == 1

    # It sorts first, so every other station is renumbered.
    stations = pd.read_csv(tmp_path / "stations.csv")
    added = stations.iloc[:1].assign(station="new", road="A-1")
    pd.concat([stations, added]).to_csv(tmp_path / "stations.csv", index=False)
    daemon.process.send_signal(signal.SIGHUP)
    assert daemon.send_records(rest, day.network)["duplicate"] == 100
    wait_for(lambda: len(daemon.json("/api/status")["corridors"]) == 3)
    daemon.send("end")
    assert_agrees(daemon, offline)
    assert daemon.metrics()["reload_failed",] == 0
    assert daemon.json("/api/actions")[0]["operator"] == "SIGHUP"


@pytest.mark.parametrize("how", ["reload", "kill"])
def test_a_new_model_scores_the_very_next_minute_with_warm_windows(
    start_daemon, daemon, day, model, model_file, tmp_path, how
):
    rest = halves(daemon, day)
    daemon.catch_up()
    before, totals = daemon.json("/api/alarms"), daemon.metrics()
    risk = model.hazards["risk"].model_copy(update={"rate": 2 * model.hazards["risk"].rate})
    newer = model.model_copy(update={"hazards": model.hazards | {"risk": risk}})
    newer.save(tmp_path / "model.json")
    if how == "reload":
        assert daemon.post("/api/reload")[0] == 200
        assert daemon.metrics()["samples_total", "risk"] == totals["samples_total", "risk"]
    else:
        daemon.kill()
        config = (tmp_path / "config.toml").read_text()
        daemon = start_daemon("stations.csv", "model.json", config=config)
    cleared = daemon.events()[-len(before) :]
    assert {(e["alarm"], e["reason"]) for e in cleared} == {
        (e["alarm"], "reconfigured") for e in before
    }
    assert before != daemon.json("/api/alarms") == []

    subscriber = daemon.connect(zmq.SUB, "scores")
    start = day.start + 17 * HOUR
    daemon.send_records(rest[rest.time < start + HOUR], day.network)
    daemon.send("end")
    write_scores(day, newer, tmp_path / "scores.parquet", end=start + HOUR)
    expected = pd.read_parquet(tmp_path / "scores.parquet")
    expected = expected[expected.time > pd.Timestamp(start, unit="s", tz="UTC")]
    rows = []
    while len(rows) < len(expected):
        rows += subscriber.recv_json()
    got = pd.DataFrame(rows).astype(expected.dtypes)
    got, expected = (
        each.set_index(["time", "station"]).sort_index().drop(columns="online")
        for each in (got, expected)
    )
    assert_frame_equal(got, expected, check_exact=True)
    # An alarm that still holds is back at once, and does not wait out its persistence again.
    assert daemon.events()[cleared[-1]["number"]]["time"].endswith("17:01:00Z")


def test_day_one_takes_a_model_and_a_shorter_list_on_a_feed_of_inferred_period(
    start_daemon, day, model_file, tmp_path
):
    stations = pd.read_csv(day.folder / "stations.csv").drop(columns="period")
    stations.to_csv(tmp_path / "stations.csv", index=False)
    daemon = start_daemon("stations.csv", None)
    rest = halves(daemon, day)
    shutil.copy(model_file, tmp_path / "model.json")
    stations[1:].to_csv(tmp_path / "stations.csv", index=False)
    assert daemon.post("/api/reload")[0] == 200

    rows = rest[100:][rest[100:].time < day.start + 17 * HOUR + 5 * MINUTE]
    reply = daemon.send_records(rows, day.network)
    assert (reply["rejected"], "late" in reply) == ((rows.station == 0).sum(), False)
    daemon.send("end")
    assert daemon.metrics()["samples_total", "qda"] == 5 * len(stations[1:])
    archive = read_dataset(tmp_path / "state" / "archive", Settings().feed)
    assert archive.network.stations == day.network.stations
    assert archive.size == daemon.metrics()["records_total", "accepted"]
