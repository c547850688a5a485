"""Safe by default: who may connect, and who may act."""

import base64
import ssl
import subprocess

import httpx
import pytest
import zmq
import zmq.auth
from zmq.utils.monitor import recv_monitor_message

from detector.daemon import sockets
from detector.daemon.keys import Keys, make_keys
from detector.settings import DaemonSettings
from feeds.arrays import HOUR
from feeds.errors import BadInput
from replay.send import replay
from tests.support import crashcast, program

SILENCE = {"corridor": "SIM1-1 N", "mileposts": [0, 99], "minutes": 5}


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "[::]"])
def test_only_keys_allow_an_address_beyond_loopback(host, tmp_path):
    for name in ("ingest", "alarms", "scores"):
        free = {"ingest": "tcp://127.0.0.1:*", name: f"tcp://{host}:0"}
        with pytest.raises(BadInput, match="only on loopback"):
            sockets.Sockets(DaemonSettings(**free), None)
    with pytest.raises(BadInput, match="only on loopback"):
        sockets.bind_http(f"{host}:0", None)
    make_keys(tmp_path, clients=[], operators=[], readers=[])
    assert sockets.allowed(f"{host}:80", Keys.load(tmp_path), example="")[1] == 80


def test_an_ipc_endpoint_never_replaces_a_file(tmp_path):
    (tmp_path / "mine").write_text("kept")
    with pytest.raises(BadInput, match="a file is there"):
        sockets.Sockets(DaemonSettings(ingest=f"ipc://{tmp_path}/mine"), None)
    assert (tmp_path / "mine").read_text() == "kept"


def test_another_page_cannot_act_or_read(daemon):
    paths = ("/healthz", "/readyz", "/api/events?after=x", "/nowhere", "/iris/incidents")
    assert [daemon.get(path)[0] for path in paths] == [200, 200, 400, 404, 404]
    assert daemon.get("/metrics", Host="elsewhere.test")[0] == 400
    assert daemon.metrics()["info", "risk", "true"] == 1
    assert daemon.get("/api/reload")[0] == 405
    for headers, status in [
        ({"Origin": "http://elsewhere.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "same-site"}, 403),
        ({"content_type": "text/plain"}, 415),
    ]:
        assert daemon.post("/api/silences", SILENCE, **headers)[0] == status
    assert daemon.json("/api/actions") == []
    assert daemon.post("/api/silences", SILENCE, Origin=daemon.endpoints["http"])[0] == 200


def test_with_keys_only_their_holders_get_in(start_daemon, day, model_file, tmp_path):
    names = ("--client", "atms", "--client", "gone", "--operator", "desk", "--reader", "wall")
    assert crashcast("keys", "--out", "keys", *names, cwd=tmp_path).returncode == 0
    keys = tmp_path / "keys"
    secrets = [*keys.rglob("*.key_secret"), *keys.rglob("*.token")]
    before = {path: path.read_text() for path in secrets}
    make_keys(keys, clients=["atms"], operators=["desk"], readers=[])
    assert {path: path.read_text() for path in secrets} == before
    assert {path.stat().st_mode & 0o777 for path in secrets} == {0o600}
    desk, wall = before[keys / "operators/desk.token"], before[keys / "readers/wall.token"]
    daemon = start_daemon(day.folder / "stations.csv", model_file, config="daemon.keys = 'keys'")

    def basic(token):
        return "Basic " + base64.b64encode(f"anyone:{token}".encode()).decode()

    for path in ("/", "/metrics", "/api/alarms", "/console/console.js", "/readyz"):
        tries = ("", "Bearer wrong", "Basic é", basic(""), f"Bearer {wall}", basic(desk))
        statuses = [daemon.get(path, Authorization=each)[0] for each in tries]
        assert statuses == [401, 401, 401, 401, 200, 200]
    assert daemon.get("/healthz")[0] == 200
    polls = (f"/iris/incidents?token={wall}", f"/iris/incidents?token={desk}", f"/?token={wall}")
    assert [daemon.get(path)[0] for path in polls] == [404, 401, 401]
    assert daemon.post("/api/silences", SILENCE, Authorization=f"Bearer {wall}")[0] == 403
    daemon.headers = {"Authorization": f"Bearer {desk}"}
    assert daemon.post("/api/silences", SILENCE | {"operator": "other"})[1]["operator"] == "desk"

    def admitted(endpoint, kind, client):
        with zmq.Context() as context, context.socket(kind) as socket:
            socket.linger = 0
            if client:
                own = zmq.auth.load_certificate(keys / f"clients/{client}.key_secret")
                socket.curve_publickey, socket.curve_secretkey = own
                socket.curve_serverkey = zmq.auth.load_certificate(keys / "server.key")[0]
            events = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
            with socket.get_monitor_socket(events) as monitor:
                socket.connect(daemon.endpoints[endpoint])
                assert monitor.poll(30_000)
                return recv_monitor_message(monitor)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED

    assert admitted("ingest", zmq.REQ, "gone")
    (keys / "clients/gone.key").unlink()
    assert daemon.post("/api/reload")[0] == 200
    for endpoint, kind in (("ingest", zmq.REQ), ("alarms", zmq.SUB)):
        assert [admitted(endpoint, kind, c) for c in ("atms", "gone", None)] == [True, False, False]
    hour = day.between(day.start, day.start + HOUR)
    own = {"key": keys / "clients/atms.key_secret", "server_key": keys / "server.key"}
    assert replay(hour, daemon.ingest, **own).records["accepted"] == hour.size
    assert not any(secret in daemon.log.read_text() for secret in (desk, wall))


def test_a_certificate_gives_https(start_daemon, day, tmp_path):
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *make.split(), "-keyout", "-"]
    (tmp_path / "site.pem").write_bytes(subprocess.run(command, capture_output=True).stdout)
    config = "daemon.certificate = 'site.pem'"
    address = start_daemon(day.folder / "stations.csv", None, config=config).endpoints["http"]
    trust = ssl.create_default_context(cafile=tmp_path / "site.pem")
    assert address.startswith("https:")
    assert httpx.get(f"{address}/readyz", verify=trust, trust_env=False).text == "ready"
