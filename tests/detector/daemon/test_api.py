"""What operators do, through the documented API."""

import csv
import io
import re
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from feeds.arrays import HOUR
from feeds.stamps import iso
from replay.send import replay
from tests.daemon import get, wait_for
from tests.live import CORRIDOR, ROAD, Receiver, Road
from tests.support import ROOT


def test_an_acknowledgement_lasts_until_the_alarm_clears(start_daemon, tmp_path):
    road = Road(start_daemon, tmp_path, behind=20)
    daemon = road.daemon
    road.drive(6, jammed=True)
    first = road.alarm()["alarm"]
    daemon.post("/api/acknowledgements", {"alarm": first, "operator": "@desk"})
    daemon.post("/api/verdicts", {"alarm": first, "verdict": "false", "note": "=1+1\r=2"})
    road.drive(2, jammed=True)
    assert (road.alarm()["acknowledged"], road.alarm()["verdict"]) == ("@desk", "false")
    road.drive(10, jammed=False)
    assert daemon.post("/api/acknowledgements", {"alarm": first})[0] == 400
    road.drive(6, jammed=True)
    assert road.alarm()["acknowledged"] is None

    newer, older = csv.DictReader(io.StringIO(daemon.get("/api/history.csv")[1], newline=""))
    assert (newer["cleared_at"], older["reason"], older["verdict"]) == ("", "calm", "false")
    assert (older["road"], older["acknowledged"]) == (f"'{ROAD}", "'@desk")
    assert older["note"] == "'=1+1\r=2"
    assert [e["alarm"] for e in daemon.json(f"/api/history?before={newer['number']}")] == [first]
    assert [action["kind"] for action in daemon.json("/api/actions")] == ["verdict", "acknowledge"]
    assert daemon.metrics()["corridor_silent", CORRIDOR] == 0


def test_a_silenced_alarm_is_not_announced_and_takes_no_place_in_the_cap(start_daemon, tmp_path):
    with Receiver() as hook:
        config = f"hourly_cap = 1\noutputs.webhooks = ['{hook.url}']"
        road = Road(start_daemon, tmp_path, config=config, behind=14)
        zone = {"corridor": CORRIDOR, "mileposts": [0, 1], "minutes": 60}
        _, silence = road.daemon.post("/api/silences", zone)
        road.drive(5, jammed=True)
        assert (road.alarm()["silenced"], road.alarm()["firing"]) == (True, False)
        road.drive(9, jammed=False)
        assert road.daemon.post("/api/silences/end", {"silence": silence["number"]})[0] == 200
        road.drive(7, jammed=True)
        assert (road.alarm()["capped"], road.alarm()["firing"]) == (False, True)
        assert wait_for(lambda: hook.received)[0]["alarm"] == road.alarm()["alarm"]
        assert road.daemon.json("/api/silences") == []


def test_a_logged_crash_is_counted_corrected_and_withdrawn(daemon, day, tmp_path):
    crash = {"corridor": "sim1-1 northbound", "milepost": 1, "time": iso(day.start + 8 * HOUR)}
    _, logged = daemon.post("/api/crashes", crash)
    assert daemon.metrics()["crash_feed_live",] == 0
    (tmp_path / "crashes.csv").write_text("time,road,direction,milepost\n")
    replay(replace(day.between(day.start, day.start + 12 * HOUR), folder=tmp_path), daemon.ingest)
    counted = daemon.counts()
    assert counted["risk"].crashes == 1
    crash["id"] = logged["id"]
    for changes, crashes in [({"withdrawn": True}, 0), ({}, 1)] * 2:
        assert daemon.post("/api/crashes", crash | changes)[0] == 200
        daemon.send("end")
        assert daemon.counts()["risk"].crashes == crashes
    assert daemon.counts() == counted
    rates = {each["model"]: each["balanced"] for each in daemon.json("/api/error-rates")}
    assert rates["risk"] == counted["risk"].rates("balanced")


def test_bad_orders_get_their_cause_and_every_documented_path_answers(daemon, day):
    crash = {"corridor": "SIM1-1 N", "milepost": 1, "time": iso(day.start)}
    zone = {"corridor": "SIM1-1 N", "mileposts": [0, 9], "minutes": 5}
    for path, body, cause in [
        ("crashes", crash | {"corridor": "I-404 N"}, "no corridor is named 'I-404 N'"),
        ("crashes", crash | {"milepost": 500}, "stations only from milepost"),
        ("crashes", crash | {"time": "2099-01-01T00:00Z"}, "ahead of the daemon's clock"),
        ("crashes", crash | {"time": "teatime"}, "not a date and time"),
        ("crashes", crash | {"withdrawn": True}, "give the id"),
        ("crashes", crash | {"withdrawn": True, "id": "typo"}, "no report 'typo'"),
        ("silences", zone | {"minutes": 10**6}, "minutes"),
        ("silences", zone | {"mileposts": [400, 500]}, "no station from milepost"),
        ("silences", zone | {"note": "x" * 501}, "500 characters"),
        ("silences/end", {"silence": 10**30}, "no silence"),
        ("verdicts", {"alarm": "none", "verdict": "false"}, "no alarm 'none'"),
    ]:
        status, answer = daemon.post(f"/api/{path}", body)
        assert (status, cause in answer["error"]) == (400, True), answer
    url, kind = f"{daemon.endpoints['http']}/api/crashes", {"content_type": "application/json"}
    assert [get(url, body, **kind)[0] for body in (b"[" * 9999, b" " * 20_000)] == [400, 413]
    assert daemon.json("/api/actions") == []

    cells = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=9)

    @settings(max_examples=60)
    @given(st.sampled_from([("crashes", crash), ("silences", zone)]), st.data())
    def check(order, data):
        path, good = order
        changes = data.draw(st.dictionaries(st.sampled_from([*good, "operator", "note"]), cells))
        assert daemon.post(f"/api/{path}", good | changes)[0] in (200, 400)

    check()
    documented = re.findall(r"`GET (/[^`?]*)", (ROOT / "docs" / "api.md").read_text())
    assert len(documented) >= 10
    assert {daemon.get(f"{path}?corridor=SIM1-1+N")[0] for path in documented} == {200}
