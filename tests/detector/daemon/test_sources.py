"""Real daemons fed by their sources, from servers on loopback."""

import gzip
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

from detector.settings import Settings
from feeds.arrays import HOUR
from feeds.dataset import read_dataset
from replay.evaluation.evaluate import evaluate
from tests.daemon import alarms_of, in_order, wait_for
from tests.imports import IRIS_CONFIG, Imported, iris_incidents
from tests.replay.test_check import spoiled
from tests.support import crashcast, sample


class Agency(ThreadingHTTPServer):
    """Serves `files` by name, and answers 503 for any other."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.requests = {}, 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def source(self, name):
        url = f"http://user:secret@127.0.0.1:{self.server_port}/{name}"
        return f"[[sources]]\nkind='iris'\nname='{name}'\nurl='{url}'\npoll=0.1\nstale_after=0.02\n"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        content = self.server.files.get(self.path[1:])
        self.send_response(200 if content else 503)
        self.end_headers()
        self.wfile.write(content or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def agency():
    with Agency() as server:
        yield server
        server.shutdown()


def sources(daemon):
    return {each["name"]: each for each in daemon.json("/api/status")["sources"]}


def accepted(daemon, what="records"):
    return daemon.metrics()[f"{what}_total", "accepted"]


def test_iris_is_polled_through_an_outage_and_goes_stale(start_daemon, agency, tmp_path):
    samples, incidents = sample("iris_det_sample/*"), sample("iris_incident/*")
    offline = Imported(tmp_path)(sample("iris_config/*"), samples, incidents)
    config = agency.source("samples") + agency.source("incidents")
    daemon = start_daemon(offline.out / "stations.parquet", None, config=config)
    wait_for(lambda: sources(daemon)["samples"]["error"] == "status 503")
    agency.files["samples"] = samples.read_bytes()[:9000]
    wait_for(lambda: "cannot be read as XML" in sources(daemon)["samples"]["error"])
    assert (daemon.metrics()["source_up", "samples"], accepted(daemon)) == (0, 0)
    assert agency.requests < 20

    agency.files = {
        "samples": gzip.compress(samples.read_bytes()),
        "incidents": incidents.read_bytes(),
    }
    wait_for(lambda: not any(each["error"] for each in sources(daemon).values()))
    assert daemon.json("/api/status")["crash_feed_live"]
    daemon.send("end")
    live, theirs = (
        read_dataset(each, Settings().feed) for each in (tmp_path / "state/archive", offline.out)
    )
    np.testing.assert_equal(vars(in_order(live)), vars(in_order(theirs)))
    assert live.reports() == theirs.reports() != []
    # The files are served on, but never change.
    wait_for(lambda: daemon.metrics()["source_stale", "incidents"])
    wait_for(lambda: sources(daemon)["samples"]["stale"])
    assert "secret" not in daemon.log.read_text() + daemon.get("/api/status")[1]


def test_a_chain_of_replacements_outlasts_a_restart(start_daemon, agency, tmp_path):
    stations = Imported(tmp_path)(files={"c.xml": IRIS_CONFIG}).out / "stations.parquet"
    daemon = start_daemon(stations, None, config=agency.source("incidents"))
    chain = [("a", "", "CRASH", "17:00:00", 45.02), ("b", "a", "CRASH", "17:05:00", 45.01)]
    for count, row in enumerate([*chain, ("c", "b", "STALL", "17:09:00", 45.01)], 1):
        if count == 3:
            daemon.close()
            daemon = start_daemon(stations, None, config=agency.source("incidents"))
        agency.files["incidents"] = iris_incidents(row).encode()
        wait_for(lambda: accepted(daemon, "crash_reports") == count)  # noqa: B023
        daemon.send("end")
    crashes = pd.read_parquet(tmp_path / "state/archive/crashes.parquet")
    assert set(zip(crashes.id, crashes.time, strict=True)) == {("a", "2018-10-11T22:00:00Z")}
    assert crashes.withdrawn.tolist() == [False, False, True]


def test_pems_datagrams_reach_the_ingest_even_during_a_reload(start_daemon, tmp_path):
    line = sample("pems_realtime_csv/*").read_bytes()
    (tmp_path / "s.csv").write_text("station,road,direction,milepost,period\n1018510,5,N,1,30")
    config = "[[sources]]\nkind = 'pems'\nlisten = '127.0.0.1:0'\nsenders = ['127.0.0.1']"
    daemon = start_daemon(tmp_path / "s.csv", None, config=config)
    address = ("127.0.0.1", int(daemon.endpoints["pems-1"].rpartition(":")[2]))
    with (
        socket.socket(type=socket.SOCK_DGRAM) as ours,
        socket.socket(type=socket.SOCK_DGRAM) as other,
    ):
        other.bind(("127.0.0.2", 0))
        other.sendto(line.replace(b":43", b":13"), address)
        ours.sendto(b"\xff\xfe not a line", address)
        wait_for(lambda: "do not fit" in sources(daemon)["pems-1"]["error"])
        reload = threading.Thread(target=daemon.post, args=("/api/reload",))
        reload.start()
        for minute in range(10, 40):
            ours.sendto(line.strip().replace(b":06:", b":%d:" % minute), address)
            ours.sendto(line.replace(b"1018510", b"7"), address)
            reload.join(0.03)
        reload.join()
    wait_for(lambda: accepted(daemon) == 90)
    daemon.send("end")
    first = pd.read_parquet(tmp_path / "state/archive/records").iloc[0]
    assert [str(first.time), *first[2:]] == [
        "2010-12-10 17:10:43+00:00",
        1,
        15,
        pytest.approx(0.3),
        60,
    ]


def test_udp_beyond_loopback_needs_its_senders(tmp_path):
    (tmp_path / "stations.csv").write_text("station,road,direction,milepost\na,5,N,1")
    (tmp_path / "config.toml").write_text("[[sources]]\nkind = 'pems'\nlisten = '0.0.0.0:0'")
    result = crashcast(
        "run", "--ingest", "tcp://127.0.0.1:*", "--http", "127.0.0.1:0", cwd=tmp_path
    )
    assert (result.returncode, "needs senders" in result.stderr) == (1, True)


FOLDER = "[[sources]]\nkind = 'folder'\npath = 'in'\npoll = 0.1\n"


def test_a_folder_takes_each_file_once_and_tries_a_bad_one_again(start_daemon, tmp_path):
    raw = sample("pems_station_raw/*")
    stations = Imported(tmp_path)(raw).out / "stations.parquet"
    daemon = start_daemon(stations, None, config=FOLDER)
    wait_for(lambda: "No such file" in sources(daemon)["folder-1"]["error"])
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "later.csv.part").write_text("time,stat")
    (tmp_path / "in" / raw.name).write_bytes(raw.read_bytes())
    (tmp_path / "in" / "table.csv").write_text("time,station,volume\n02/01/2012 09:00,500004,5")
    wait_for(lambda: "date_order" in sources(daemon)["folder-1"]["error"])
    assert accepted(daemon) == 65_941
    daemon.catch_up()
    faults = {
        (each["station"], each["lane"]): each["fault"] for each in daemon.json("/api/detectors")
    }
    assert (faults["500001", 2], faults["500005", 1], len(faults)) == ("stuck_on", "dead", 14)
    assert daemon.metrics()["detectors_failed", "stuck_on"] == 4
    daemon.close()
    daemon = start_daemon(stations, None, config=FOLDER + "[feed]\ndate_order = 'month-first'")
    wait_for(lambda: accepted(daemon) == 65_942)
    assert daemon.metrics()["records_total", "duplicate"] == 0


def test_a_shuffled_file_with_failing_lanes_gives_the_offline_alarms(
    start_daemon, day, model, model_file, tmp_path
):
    def lanes(part):
        return (part.station % 4 == 1) & (part.lane == 2) & (part.time % (4 * HOUR) < 2 * HOUR)

    hours = day.between(day.start + 5 * HOUR, day.start + 11 * HOUR)
    hours = spoiled(hours, lanes, volume=np.zeros_like, occupancy=lambda _: np.float32(100))
    hours = spoiled(hours, lambda part: part.station == 2, speed=lambda speed: speed * np.nan)
    rows = in_order(hours)
    (tmp_path / "in").mkdir()
    table = rows[np.random.default_rng(0).permutation(len(rows))].to_arrow(day.network.stations)
    table.to_pandas().to_csv(tmp_path / "in" / "hours.csv")
    daemon = start_daemon(day.folder / "stations.csv", model_file, config=FOLDER)
    wait_for(lambda: accepted(daemon) == len(rows))
    daemon.send("end")
    offline = evaluate(replace(hours, folder=tmp_path), model, Settings())
    assert alarms_of(daemon.events()) == alarms_of(offline.events) != []
    road = daemon.json(f"/api/road?corridor={day.network.corridors[0].name.replace(' ', '+')}")
    assert road["estimated_speed"] == [day.network.stations[2]]
