"""A real daemon process, and a client that knows only its public protocol."""

import json
import os
import socket
import subprocess
import sys
import time
from functools import cached_property
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
import zmq

from detector.counts import Counts
from detector.daemon.publisher import MARKS
from feeds import wire
from feeds.arrays import HOUR
from feeds.records import Records
from replay.demo import read_metrics


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail("gave up waiting")
        time.sleep(0.05)
    return result


def get(url, body=None, **headers):
    """A POST, if there is a body."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    request = Request(url, data=body, headers=headers)
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=30) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


class Daemon:
    def __init__(self, folder, stations, model, *, config=""):
        self.folder = folder
        self.headers = {}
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

    @cached_property
    def _client(self):
        return self.connect(zmq.REQ)

    def kill(self):
        self.process.kill()
        # The workers share its output, which ends only when they have exited too.
        self.process.communicate(timeout=30)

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
        return self.ask(b"records.arrow", wire.to_arrow(records.to_arrow(network.stations)))

    def get(self, path, **headers):
        return get(self.endpoints["http"] + path, **self.headers | headers)

    def post(self, path, body=None, **headers):
        headers = self.headers | {"content_type": "application/json"} | headers
        status, text = get(
            self.endpoints["http"] + path, json.dumps(body or {}).encode(), **headers
        )
        return status, json.loads(text)

    def catch_up(self):
        """Until all that has closed is scored, and the main loop has come round since."""
        wait_for(lambda: self.metrics()["backlog_records",] == 0)
        self.send("records")

    @cached_property
    def pids(self):
        return [self.process.pid, *self.json("/api/status")["workers"]]

    def resident(self):
        """Megabytes, with its first workers."""
        pages = (int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in self.pids)
        return sum(pages) * os.sysconf("SC_PAGE_SIZE") / 2**20

    def logged(self):
        return list(map(json.loads, self.log.read_text().splitlines()))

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
    """Events without the daemon's marks, or the numbers that depend on which worker was first."""
    left_out = ("number", *MARKS)
    events = [{k: v for k, v in event.items() if k not in left_out} for event in events]
    return sorted(json.loads(json.dumps(events)), key=lambda e: json.dumps(e, sort_keys=True))


def assert_agrees(daemon, offline):
    assert alarms_of(daemon.events()) == alarms_of(offline.events)
    assert daemon.counts() == offline.counts


def in_order(dataset):
    return Records.join([pages.read() for pages in dataset.records.values()]).in_order()


def halves(daemon, day):
    """Sends the day until a rush-hour minute is half done, and gives the rest, overlapping."""
    rows = in_order(day)
    cut = np.searchsorted(rows.time, day.start + 17 * HOUR) + 40
    daemon.send("crashes", [report.to_row() for report in day.reports()])
    daemon.send_records(rows[:cut], day.network)
    return rows[cut - 100 :]
