import json
import random
import re
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pyarrow as pa
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.settings import Settings
from feeds import wire
from feeds.arrays import HOUR
from feeds.stamps import iso
from replay.evaluation.evaluate import evaluate
from replay.send import replay
from tests.daemon import assert_agrees, in_order, wait_for
from tests.support import ROOT, SOAK, T0, crashcast


def row(second=0, **changes):
    reading = {"lane": 1, "volume": 9, "occupancy": 5.5, "speed": 61}
    return {"time": iso(T0 + second), "station": "SIM1-1-00"} | reading | changes


def crash(**changes):
    return {"time": iso(T0), "road": "SIM1-1", "direction": "N", "milepost": 1} | changes


def outcome(reply):
    return reply["accepted"], reply["duplicate"], reply["rejected"]


def test_each_row_has_one_outcome(daemon):
    assert daemon.send("records", [row()]) == {
        "accepted": 1,
        "duplicate": 0,
        "rejected": 0,
        "errors": [],
    }
    rows = [row(speed=1), row(30), row(30), row(station="ghost"), row(speed="fast"), 7, row(lane=9)]
    rows += [
        row(time=iso(int(time.time()) + HOUR)),
        row(60, speed=-5),
        row(90, volume="9"),
        row(lane=True),
    ]
    reply = daemon.send("records", rows)
    assert outcome(reply) == (3, 2, 6)
    assert reply["errors"][:3] == [
        "records, row 4: station 'ghost' is not in the stations table",
        "records, row 5: speed 'fast' is not a plain number",
        "records, row 6: time is empty",
    ]
    assert "ahead of the daemon's clock" in reply["errors"][4]
    metrics = daemon.metrics()
    assert [metrics["records_total", o] for o in ("accepted", "duplicate", "rejected")] == [4, 2, 6]


def test_a_crash_is_keyed_by_its_id_else_its_time_and_place(daemon):
    assert outcome(daemon.send("crashes", [crash(), crash(), crash(id=7)])) == (2, 1, 0)
    assert outcome(daemon.send("crashes", [crash(id="7"), crash(id="7", milepost=2)])) == (1, 1, 0)
    reply = daemon.send("crashes", [crash(road="I-404"), crash(id="7", road="I-404")])
    assert outcome(reply) == (1, 0, 1)
    assert "road 'I-404' has no stations" in reply["errors"][0]


def test_a_late_report_settles_the_counts_and_moving_it_away_restores_them(
    daemon, day, model, tmp_path
):
    (tmp_path / "crashes.csv").write_text("time,road,direction,milepost\n")
    replay(replace(day, folder=tmp_path), daemon.ingest)
    before = daemon.counts()
    for road, crashes in (("SIM1-1", 1), ("SIM1-2", 1), ("I-404", 0)):
        daemon.send("crashes", [crash(id="a", road=road, time=iso(day.start + 8 * HOUR))])
        daemon.send("end")
        assert daemon.counts()["qda"].crashes == crashes
    assert (
        daemon.counts()
        == before
        == evaluate(replace(day, folder=tmp_path), model, Settings()).counts
    )


def test_a_malformed_request_gets_its_cause_and_harms_nothing(daemon):
    odd = pa.table({"time": [[1]], "station": [{"a": 1}], "speed": [b"\xff"]})
    bomb = pa.table({"time": np.zeros(wire.MAX_UNPACKED + 1, np.int8)})
    coded = pa.table({"time": pa.DictionaryArray.from_arrays([0], bomb["time"].chunk(0))})
    for frames, cause in [
        ([b"records"], "two frames"),
        ([b""], "two frames"),
        ([b"records", b"[]", b"[]"], "two frames"),
        ([b"\xffweather", b"[]"], "unknown kind"),
        ([b"records", b"[{"], "not valid JSON"),
        ([b"records", b"[" * 100_000], "not valid JSON"),
        ([b"records", b"{}"], "JSON array"),
        ([b"records", b'[{"station": "a"}]'], "no column time"),
        ([b"records", json.dumps([{"time": 1, "station": 1, "speed_mph": 1}]).encode()], "rename"),
        ([b"records", b"[" + b"0," * wire.MAX_ROWS + b"0]"], "limit"),
        ([b"records", b" " * (wire.MAX_BYTES + 1)], "limit"),
        ([b"records.arrow", wire.to_arrow(bomb, compression="zstd")], "once unpacked"),
        ([b"records.arrow", wire.to_arrow(coded, compression="lz4")], "once unpacked"),
        ([b"crashes", json.dumps([crash(id="x" * 1001)]).encode()], "longer than the limit"),
        ([b"records.arrow", wire.to_arrow(odd) * 2], "bytes follow the end"),
        ([b"replay", b"[]"], "no column id"),
        ([b"records.arrow", b"[]"], "not an Arrow IPC stream"),
        ([b"records.arrow", wire.to_arrow(odd)], "column time holds"),
        ([b"crashes.arrow", wire.to_arrow(odd)[:-30]], "crashes.arrow"),
    ]:
        reply = daemon.ask(*frames)
        assert reply["accepted"] == 0
        assert cause in reply["errors"][0]
    assert outcome(daemon.send("records", [row()])) == (1, 0, 0)


CELLS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=12)
    | st.sampled_from(
        ["9999-12-31T23:59:59-23:00", "0001-01-01T00:00+10:00", "1/1/1 1:11", "1e999"]
    ),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=2,
)


def test_generated_rows_are_each_answered(daemon):
    keys = st.sampled_from([*row(), *crash(), "id", "logged_at", "withdrawn", "severity", "Time"])

    @settings(max_examples=400)
    @given(st.lists(st.dictionaries(keys, CELLS, max_size=3), max_size=4))
    def check(changes):
        for kind, good in (("records", row()), ("crashes", crash())):
            reply = daemon.send(kind, [good | each for each in changes])
            assert sum(outcome(reply)) == len(changes)
            assert bool(reply["errors"]) == bool(reply["rejected"])

    check()
    assert daemon.send("end")["errors"] == []
    assert daemon.metrics()["worker_restarts_total",] == 0
    assert "Traceback" not in daemon.log.read_text()


def bad_messages(chance, good):
    """Each is past mending, so that none can change a score."""
    kind, payload = good
    cut = chance.randrange(1, len(payload) // 2, 2)  # a stream may end after any whole message
    junk = chance.randbytes(chance.randrange(2, 60))
    cell = chance.choice([junk.hex() + "?", [junk.hex()], {"a": None}, True])
    field = chance.choice(["time", "station", "lane", "speed"])
    mangled = bytearray(
        wire.to_arrow(pa.table({"when": [1, 2], "where": ["a", "b"]}), compression="lz4")
    )
    mangled[chance.randrange(len(mangled))] = chance.randrange(256)
    return [
        [junk],
        [junk, b"[]"],
        [kind, junk, junk],
        [kind, payload[:cut]],
        [kind, bytes(mangled)],
        [b"records", b"\xff" + junk],
        [b"records", json.dumps([row()]).encode()[: -1 - cut % 50]],
        [b"records", json.dumps([row(**{field: cell})]).encode()],
        [b"records", json.dumps([row(time=iso(int(time.time()) + cut * HOUR))]).encode()],
        [b"crashes", json.dumps([crash(**{chance.choice([*crash()]): cell})]).encode()],
    ]


def test_thousands_of_bad_messages_are_each_refused_while_good_ones_are_scored(
    daemon, day, offline
):
    chance, rows, refused = random.Random(0), in_order(day), 0
    daemon.send("crashes", [report.to_row() for report in day.reports()])
    for start in range(0, len(rows), 3000):
        good = (
            b"records.arrow",
            wire.to_arrow(rows[start : start + 3000].to_arrow(day.network.stations)),
        )
        for frames in (*bad_messages(chance, good) for _ in range(40 if SOAK else 4)):
            reply = daemon.ask(*frames)
            assert (reply["accepted"], reply["duplicate"], bool(reply["errors"])) == (0, 0, True)
            refused += 1
        assert daemon.ask(*good)["errors"] == []
    daemon.send("end")
    assert_agrees(daemon, offline)
    metrics = daemon.metrics()
    rejected = (metrics[name, "rejected"] for name in ("records_total", "crash_reports_total"))
    assert metrics["bad_requests_total",] + sum(rejected) >= refused > 2000
    assert "Traceback" not in daemon.log.read_text()


def test_the_manuals_feed_client_feeds_the_daemon(daemon, day, tmp_path):
    (client,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "daemon.md").read_text(), re.S)
    assert len([line for line in client.splitlines() if line]) <= 10
    rows = in_order(day)[:500].to_arrow(day.network.stations).to_pandas().to_csv(index=False)
    command = [sys.executable, "-c", client, daemon.ingest]
    result = subprocess.run(command, input=rows, capture_output=True, text=True, timeout=60)
    assert "'accepted': 500" in result.stdout, result.stderr


def test_a_dealer_can_pipeline_with_or_without_a_delimiter(daemon):
    dealer = daemon.connect(zmq.DEALER)
    for number in range(60):
        dealer.send_multipart(
            [b""] * (number % 2) + [b"records", json.dumps([row(30 * number)]).encode()]
        )
    replies = [dealer.recv_multipart() for _ in range(60)]
    assert [len(frames) for frames in replies] == [1, 2] * 30
    assert all(json.loads(frames[-1])["accepted"] == 1 for frames in replies)


def test_late_rows_are_accepted_and_counted(daemon, day):
    replay(day.between(day.start, day.start + HOUR), daemon.ingest)
    assert daemon.send("records", [row()]) | {"errors": 0} == {
        "accepted": 1, "duplicate": 0, "rejected": 0, "errors": 0, "late": 1,
    }  # fmt: skip


def test_settling_pauses_while_the_crash_feed_is_silent(start_daemon, day, model_file):
    daemon = start_daemon(
        day.folder / "stations.csv", model_file, config="daemon.crash_silence = 0.005"
    )
    daemon.send("crashes")
    wait_for(lambda: daemon.metrics()["crash_feed_live",] == 0)
    daemon.send_records(day.records[0].read(), day.network)
    daemon.send("end")
    assert daemon.counts()["qda"].noncrash == 0
    daemon.send("crashes")
    daemon.send("end")
    assert daemon.counts()["qda"].noncrash > 10_000


def test_a_feed_coarser_than_the_model_is_refused_once_that_shows(
    start_daemon, model_file, tmp_path
):
    (tmp_path / "s.csv").write_text("station,road,direction,milepost\nSIM1-1-00,I,N,1\n")
    daemon = start_daemon(tmp_path / "s.csv", model_file)
    daemon.send("records", [row(300 * number) for number in range(5)])
    assert "comes every 300 s" in daemon.send("records", [row(1500)])["errors"][0]
    assert daemon.get("/readyz")[0] == 503


def test_periods_for_only_some_stations_are_refused_at_the_start(model_file, tmp_path):
    (tmp_path / "stations.csv").write_text(
        "station,road,direction,milepost,period\na,I,N,1,30\nb,I,N,2,"
    )
    free = ("--ingest", "tcp://127.0.0.1:*", "--http", "127.0.0.1:0")
    result = crashcast("run", "--model", model_file, *free, cwd=tmp_path)
    assert "stations.csv: give a period for every station" in result.stderr
