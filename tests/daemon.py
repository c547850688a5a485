"""A real daemon process, and a client that knows only its public protocol."""

import json
import subprocess
import sys
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import zmq

from detector.counts import Counts
from feeds import wire
from replay.demo import read_metrics


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail("gave up waiting")
        time.sleep(0.05)
    return result


def get(url, **headers):
    try:
        with build_opener(ProxyHandler({})).open(
            Request(url, headers=headers), timeout=10
        ) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


class Daemon:
    def __init__(self, folder, stations, model, *, config=""):
        (folder / "config.toml").write_text(config)
        self.log = folder / "daemon.log"
        self.arguments = ["run", "--stations", str(stations)]
        self.arguments += ["--model", str(model)] if model else []
        self.arguments += ["--ingest", "tcp://127.0.0.1:*", "--http", "127.0.0.1:0"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "crashcast", *self.arguments],
                cwd=folder,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        line = self.process.stdout.readline()
        assert line, self.log.read_text()
        self.endpoints = json.loads(line)
        self.ingest = self.endpoints["ingest"]
        self._context = zmq.Context()
        self._sockets = []
        self._client = self.connect(zmq.REQ)

    def close(self):
        self._context.destroy(linger=0)
        self.process.terminate()
        self.process.communicate(timeout=30)

    def connect(self, kind, endpoint="ingest"):
        socket = self._context.socket(kind)
        self._sockets.append(socket)
        socket.rcvtimeo, socket.rcvhwm = 60_000, 0
        if kind == zmq.SUB:
            socket.subscribe(b"")
        monitor = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED)
        self._sockets.append(monitor)
        socket.connect(self.endpoints[endpoint])
        assert monitor.poll(30_000)
        return socket

    def ask(self, *frames):
        self._client.send_multipart(frames)
        return self._client.recv_json()

    def send(self, kind, rows=()):
        return self.ask(kind.encode(), json.dumps(list(rows)).encode())

    def send_records(self, records, network):
        return self.ask(b"records.arrow", wire.to_arrow(records.to_arrow(network)))

    def get(self, path, **headers):
        return get(self.endpoints["http"] + path, **headers)

    def json(self, path):
        return json.loads(self.get(path)[1])

    def events(self):
        events = []
        while page := self.json(f"/api/events?after={len(events)}"):
            events += page
        return events

    def metrics(self):
        return read_metrics(self.get("/metrics")[1])

    def counts(self):
        values = self.metrics()
        return {
            model: Counts(
                values["crash_samples", model],
                values["crash_samples_flagged", model, "alarm"],
                values["crash_samples_flagged", model, "balanced"],
                values["crashes_unscored", model],
                values["crashes_caught", model],
                values["noncrash_samples", model],
                values["noncrash_samples_flagged", model, "alarm"],
                values["noncrash_samples_flagged", model, "balanced"],
                values["false_alarms", model],
            )
            for name, model in (key for key in values if key[0] == "crash_samples")
        }


def alarms_of(events):
    """Events without their numbers, which depend on which worker answered first."""
    events = json.loads(json.dumps([event | {"number": 0} for event in events]))
    return sorted(events, key=lambda event: json.dumps(event, sort_keys=True))
