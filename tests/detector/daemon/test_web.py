import json
import socket
import subprocess
from contextlib import suppress

import pytest

from detector.daemon import sockets
from feeds.errors import BadInput
from replay.send import replay
from tests.daemon import get, wait_for
from tests.support import program


def test_prometheus_scrapes_the_error_rates(daemon, day, tmp_path):
    replay(day, daemon.ingest)
    page = daemon.get("/metrics")[1]
    lint = subprocess.run(
        [program("promtool"), "check", "metrics"], input=page.encode(), capture_output=True
    )
    assert lint.returncode == 0, lint.stderr

    target = daemon.endpoints["http"].removeprefix("http://")
    job = {
        "job_name": "crashcast",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [target]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [program("prometheus"), f"--web.listen-address={address}"]
    command += [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/tsdb"]

    def query():
        with suppress(OSError, ValueError):
            url = f"http://{address}/api/v1/query?query=crashcast_overall_error_ratio"
            return json.loads(get(url)[1])["data"]["result"]

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as prometheus:
        try:
            series = wait_for(query, 60)
        finally:
            prometheus.terminate()
    own = daemon.metrics()
    assert len(series) == 12
    for each in series:
        labels = each["metric"]["model"], each["metric"]["threshold"]
        assert float(each["value"][1]) == own["overall_error_ratio", *labels]


def test_health_and_bad_queries(daemon):
    paths = ("/healthz", "/readyz", "/api/events?after=x", "/nowhere")
    assert [daemon.get(path)[0] for path in paths] == [200, 200, 400, 404]
    assert daemon.get("/metrics", Host="elsewhere.test")[0] == 400
    assert daemon.metrics()["info", "risk", "true"] == 1


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "[::]"])
def test_nothing_listens_beyond_loopback(host):
    for bind, address in (
        (sockets.bind_ingest, f"tcp://{host}:0"),
        (sockets.bind_http, f"{host}:0"),
    ):
        with pytest.raises(BadInput, match="only on loopback"):
            bind(address)


def test_an_ipc_endpoint_never_replaces_a_file(tmp_path):
    (tmp_path / "mine").write_text("kept")
    with pytest.raises(BadInput, match="a file is there"):
        sockets.bind_ingest(f"ipc://{tmp_path}/mine")
    assert (tmp_path / "mine").read_text() == "kept"
