"""Each fault stays small."""

import os
import resource
import signal
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from feeds.arrays import HOUR, MINUTE
from feeds.records import MEASURES
from replay.send import replay
from tests.daemon import assert_agrees, halves, in_order, wait_for


def test_a_worker_that_dies_or_hangs_is_replaced_while_the_other_goes_on(
    start_daemon, day, model_file, offline
):
    config = "[daemon]\nworker_timeout = 7\ncheckpoint_records = 50000"
    daemon = start_daemon(day.folder / "stations.csv", model_file, config=config)
    rest = halves(daemon, day)
    first, second = daemon.json("/api/status")["workers"]
    os.kill(second, signal.SIGKILL)
    wait_for(lambda: (m := daemon.metrics())["worker_restarts_total",] > m["backlog_records",])

    # A few minutes, as the cap does not wait long for a worker that is stuck.
    os.kill(first, signal.SIGSTOP)
    cut = np.searchsorted(rest.time, day.start + 17 * HOUR + 2 * MINUTE)
    daemon.send_records(rest[:cut], day.network)

    def ahead():
        status = daemon.json("/api/status")
        stuck, going = (corridor["data_time"] for corridor in status["corridors"])
        return going > stuck and first in status["workers"]

    wait_for(ahead)
    daemon.send("end")
    daemon.send_records(rest[cut:], day.network)
    daemon.send("end")
    assert_agrees(daemon, offline)
    assert daemon.metrics()["worker_restarts_total",] == 2
    assert "showed no progress" in daemon.log.read_text()


def test_an_engine_that_fails_starts_anew_and_harms_no_other(
    start_daemon, daemon, day, model_file, tmp_path
):
    rest = halves(daemon, day)
    daemon.close()
    with closing(sqlite3.connect(tmp_path / "state" / "journal.sqlite")) as db, db:
        db.execute("UPDATE engines SET state = x'00' WHERE corridor = 'SIM1-1 N'")
    daemon = start_daemon(day.folder / "stations.csv", model_file)
    wait_for(lambda: daemon.metrics()["worker_restarts_total",] == 1)
    daemon.send_records(rest, day.network)
    daemon.send("end")
    corridors = daemon.json("/api/status")["corridors"]
    assert corridors[0]["data_time"] == corridors[1]["data_time"]
    assert "the engine of SIM1-1 N failed" in daemon.log.read_text()


def test_a_full_disk_refuses_rows_clearly_and_recovers(daemon, day, offline):
    def limit_files(size):
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    rest = halves(daemon, day)
    limit_files(100_000)
    reply = daemon.send_records(rest, day.network)
    assert (reply["retry"], reply["accepted"], daemon.get("/readyz")[0]) == (True, 0, 503)
    assert "send it again" in reply["errors"][0]
    assert daemon.metrics()["ready",] == 0
    silence = {"corridor": "SIM1-1 N", "mileposts": [0, 99], "minutes": 5}
    assert daemon.post("/api/silences", silence)[0] == 507
    assert daemon.post("/api/reload")[0] == 400
    limit_files(resource.RLIM_INFINITY)
    assert daemon.send_records(rest, day.network)["accepted"] == len(rest) - 100
    wait_for(lambda: daemon.get("/readyz")[0] == 200)
    daemon.send("end")
    assert_agrees(daemon, offline)


def test_an_archive_that_cannot_be_written_keeps_its_rows_in_the_journal(daemon, day, tmp_path):
    (obstacle := tmp_path / "state" / "archive" / "records").touch()
    replay(day.between(day.start, day.start + HOUR), daemon.ingest)
    assert "archive" in daemon.get("/readyz")[1]
    obstacle.unlink()
    wait_for(lambda: daemon.get("/readyz")[0] == 200)
    assert len(list(obstacle.rglob("*.parquet"))) == 1


@pytest.fixture
def brisk(start_daemon, day, model_file):
    """Starts a daemon that calls a corridor silent after two seconds."""

    def start():
        stations = day.folder / "stations.csv"
        return start_daemon(stations, model_file, config="daemon.corridor_silence = 0.03")

    return start


def test_a_silent_corridor_is_reported_and_its_alarms_clear_as_unknown(brisk, day):
    daemon = brisk()
    halves(daemon, day)
    wait_for(lambda: daemon.metrics()["stale_corridors",] == 2)
    wait_for(lambda: daemon.json("/api/alarms") == [])
    events, metrics = daemon.events(), daemon.metrics()
    assert (events[-1]["kind"], events[-1]["reason"]) == ("cleared", "no_data")
    # The half-filled step was closed too.
    assert metrics["data_time_seconds",] == day.start + 17 * HOUR + MINUTE
    assert (metrics["corridor_silent", "SIM1-1 N"], metrics["coverage_ratio", "SIM1-1 N"]) == (1, 0)
    assert any(line.get("corridors") for line in daemon.logged())

    daemon.kill()
    daemon = brisk()
    assert (daemon.events(), daemon.metrics()["stale_corridors",]) == (events, 2)
    later = day.between(day.start + 17 * HOUR + MINUTE, day.start + 17 * HOUR + 5 * MINUTE)
    daemon.send_records(in_order(later), day.network)
    assert daemon.metrics()["stale_corridors",] == 0
    wait_for(lambda: daemon.events()[len(events) :])


def test_a_silent_detector_is_named_and_its_alarm_does_not_clear_as_calm(daemon, day, offline):
    alarm = next(c for c in offline.changes if c.model == "risk" and c.kind == "raised")
    rows = in_order(day.between(day.start, alarm.time + 30 * MINUTE))
    dead = np.isin(rows.station, [day.network.number(name) for name in alarm.stations])
    garbled = (rows.station == len(day.network.stations) - 1) & (rows.lane == 2)
    rows = replace(rows, **{m: np.where(garbled, -1, getattr(rows, m)) for m in MEASURES})
    daemon.send_records(rows[~(dead & (rows.time >= alarm.time))], day.network)
    daemon.send("end")
    assert [e["reason"] for e in daemon.events() if e["alarm"] == alarm.alarm][-1] == "no_data"
    failed = {
        (each["station"], each["lane"], each["fault"]) for each in daemon.json("/api/detectors")
    }
    assert failed >= {(station, lane, "silent") for station in alarm.stations for lane in (1, 2, 3)}
    assert (day.network.stations[-1], 2, "unusable") in failed
    assert daemon.metrics()["detectors_failed", "silent"] >= 3


def test_sigterm_is_prompt_even_with_a_worker_stuck(daemon, day, tmp_path):
    os.kill(daemon.json("/api/status")["workers"][0], signal.SIGSTOP)
    halves(daemon, day)
    daemon.close()
    assert daemon.process.returncode == 0
    assert list((tmp_path / "state" / "archive" / "records").rglob("*.parquet"))
