"""Alarms reach the control room whatever its outages, and a replay's never do."""

import re

import pytest
import zmq

from detector.daemon.setup import Setup
from detector.settings import Settings
from feeds.errors import BadInput
from feeds.stamps import iso
from tests.daemon import wait_for
from tests.live import CORRIDOR, ROAD, Receiver, Road


def settled(daemon):
    return wait_for(lambda: daemon.metrics()["output_backlog_events", "webhook-1"] == 0)


def test_a_webhook_gets_each_event_in_order_through_outages_and_a_kill(start_daemon, tmp_path):
    with Receiver(503) as down, Receiver(None) as stuck, Receiver(400) as choosy, Receiver() as up:
        config = f"outputs.webhooks = {[each.url for each in (down, stuck, choosy, up)]}"
        road = Road(start_daemon, tmp_path, config=config)
        road.daemon.connect(zmq.SUB, "alarms")  # and never reads
        road.drive(6, jammed=True)
        wait_for(lambda: down.tries and stuck.tries and up.received)
        road.drive(9, jammed=False)
        events = road.daemon.events()
        wait_for(lambda: len(up.received) == choosy.tries == len(events))
        wait_for(lambda: road.daemon.metrics()["output_refusals_total", "webhook-3"] == len(events))
        assert road.daemon.json("/api/status")["outputs"][0]["error"] == "status 503"

        road.daemon.kill()
        down.status = 200
        road.restart(config)
        settled(road.daemon)
    assert [each["number"] for each in down.received] == [each["number"] for each in events]
    assert (events[0]["kind"], events[-1]["reason"]) == ("raised", "calm")
    assert "closing on a queue at 12 mph" in down.received[0]["summary"]
    assert "secret-path" not in road.daemon.log.read_text()


def test_a_historical_alarm_stays_in_until_the_feed_catches_up(start_daemon, tmp_path):
    with Receiver() as hook, Receiver() as manager:
        config = f"[outputs]\niris = true\nresend = 0.1\nwebhooks = ['{hook.url}']"
        config += f"\nalertmanagers = ['{manager.url}']"
        road = Road(start_daemon, tmp_path, config=config, behind=90)
        road.drive(6, jammed=True)
        road.drive(20, jammed=False)
        road.drive(6, jammed=True)
        assert all(event["historical"] for event in road.daemon.events())
        assert road.alarm()["firing"] is False
        settled(road.daemon)
        sent = manager.tries
        wait_for(lambda: manager.tries > sent + 1)
        assert (hook.received, any(manager.received)) == ([], False)
        assert road.daemon.get("/iris/incidents") == (200, "")

        road.drive(58, jammed=True)
        wait_for(lambda: hook.received and any(manager.received))
    assert {event["alarm"] for event in hook.received} == {road.alarm()["alarm"]}
    assert road.alarm()["historical"] is False


def test_iris_is_given_open_alarms_and_they_never_come_back_as_crashes(start_daemon, tmp_path):
    road = Road(start_daemon, tmp_path, config="outputs.iris = true")
    daemon = road.daemon
    road.drive(6, jammed=True)
    page = daemon.get("/iris/incidents")[1]
    name = re.fullmatch(r"(cc-\w{6}),HAZARD,,44\.[01]00000,-93\.200000,,NB\n", page)[1]

    crash = {"time": iso(road.time), "road": ROAD, "direction": "N", "milepost": 0.5}
    echoes = [crash | {"id": f"L1_{name}"}, crash | {"id": "2026", "replaces": f"L1_{name}"}]
    reply = daemon.send("crashes", [*echoes, crash | {"id": "L1_cc-aaaaaa"}])
    assert (reply["accepted"], reply["rejected"]) == (1, 2)
    assert "one of crashcast's own alarms" in reply["errors"][0]

    zone = {"corridor": CORRIDOR, "mileposts": [1.5, 0], "minutes": 0.02}
    assert daemon.post("/api/silences", zone)[0] == 200
    assert daemon.get("/iris/incidents")[1] == ""
    wait_for(lambda: daemon.get("/iris/incidents")[1] == page)
    road.drive(9, jammed=False)
    assert daemon.get("/iris/incidents")[1] == ""


@pytest.mark.parametrize(
    ("row", "cause"),
    [("N,44,", "latitude and longitude for station a"), ("increasing,44,-93", "N, E, S or W")],
)
def test_iris_needs_a_place_and_a_bound(tmp_path, row, cause):
    stations = tmp_path / "stations.csv"
    stations.write_text(f"station,road,milepost,direction,latitude,longitude\na,I,1,{row}")
    Setup.load(Settings(daemon={"stations": stations}))
    with pytest.raises(BadInput, match=cause):
        Setup.load(Settings(daemon={"stations": stations}, outputs={"iris": True}))
