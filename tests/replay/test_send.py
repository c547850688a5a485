import json
import threading
import time

import pytest
import zmq

from feeds import wire
from feeds.errors import BadInput
from replay import send


@pytest.fixture
def listener():
    with zmq.Context() as context, context.socket(zmq.REP) as socket:
        socket.rcvtimeo, socket.linger = 20_000, 0
        socket.bind("tcp://127.0.0.1:*")
        yield socket


def test_replay_keeps_pace_waits_for_replies_and_sends_again_when_told(listener, day):
    heard = []

    def serve():
        while not heard or heard[-1][0] != b"end":
            heard.append(listener.recv_multipart())
            listener.send(
                wire.Reply(errors=["full"], retry=True).encode()
                if len(heard) == 1
                else wire.Reply().encode()
            )

    server = threading.Thread(target=serve)
    server.start()
    logged = day.reports()[-2].logged_at
    minutes = day.between(logged - 600, logged + 600)
    started = time.monotonic()
    send.replay(minutes, listener.last_endpoint.decode(), speed=500)
    server.join()
    assert time.monotonic() - started >= 1170 / 500
    assert heard[0] == heard[1]
    assert (heard[1][0], heard[2]) == (b"replay", [b"crashes", b"[]"])
    sent = [wire.from_arrow(body) for kind, body in heard if kind == b"records.arrow"]
    times = [*table["time"].unique().sort().to_pylist() for table in sent]
    assert times == sorted(set(times))
    assert sum(map(len, sent)) == minutes.size
    reports = [*json.loads(body) for kind, body in heard if kind == b"crashes"]
    assert reports == [report.to_row() for report in minutes.reports()]


def test_replay_says_when_no_daemon_is_there(day, tmp_path, monkeypatch):
    monkeypatch.setattr(send, "CONNECT_WAIT", 0)
    with pytest.raises(BadInput, match="no daemon is listening"):
        send.replay(day, f"ipc://{tmp_path}/none")
