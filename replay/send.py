"""`replay`: send a dataset to a running daemon, as its feeds would have."""

import json
import math
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import zmq

from detector.daemon.keys import public_key, secret_key
from feeds import wire
from feeds.arrays import FOREVER, NEVER
from feeds.dataset import Dataset
from feeds.errors import BadInput
from feeds.pages import cuts
from feeds.records import Records
from feeds.stamps import iso
from replay.history import progress

BATCH_ROWS = 100_000
HELD = 2**20  # records
BATCH_REPORTS = 1000
HEARTBEAT = 10  # seconds
CONNECT_WAIT = 15  # seconds
REPLY_WAIT = 20  # seconds, for each of
TRIES = 15


@dataclass
class Outcome:
    """The daemon's replies, added up."""

    records: Counter[str] = field(default_factory=Counter)
    crashes: Counter[str] = field(default_factory=Counter)
    errors: dict[str, str] = field(default_factory=dict)  # the first for each table


class Client:
    """Waits for each reply, which is the back-pressure. Sending again is harmless."""

    def __init__(self, endpoint: str, key: Path | None, server_key: Path | None) -> None:
        if bool(key) != bool(server_key):
            raise BadInput("give both --key and --server-key, or neither")
        self.outcome = Outcome()
        self._endpoint = endpoint
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REQ)
        self._socket = socket
        socket.linger, socket.sndtimeo = 0, CONNECT_WAIT * 1000
        socket.immediate = socket.req_relaxed = socket.req_correlate = True
        socket.ipv6 = "[" in endpoint
        if key and server_key:
            socket.curve_secretkey, socket.curve_publickey = secret_key(key), public_key(key)
            socket.curve_serverkey = public_key(server_key)
        try:
            socket.connect(endpoint)
        except zmq.ZMQError:
            self.close()
            raise BadInput(f"{endpoint}: not an endpoint such as tcp://127.0.0.1:5555") from None

    def close(self) -> None:
        self._socket.close()

    def send(self, kind: str, payload: bytes) -> None:
        trouble = "no reply"
        for _ in range(TRIES):
            try:
                self._socket.send_multipart([kind.encode(), payload])
            except zmq.Again:
                raise BadInput(
                    f"{self._endpoint}: no daemon is listening there, or it wants other keys"
                ) from None
            if not self._socket.poll(REPLY_WAIT * 1000):
                continue
            reply = json.loads(self._socket.recv())
            if reply.pop("retry", False):
                trouble = reply["errors"][0]
                time.sleep(1)
                continue
            if kind == wire.REPLAY and reply["errors"]:
                raise BadInput(f"{self._endpoint}: {reply['errors'][0]}")
            table = "crashes" if kind == "crashes" else "records"
            for error in reply.pop("errors"):
                self.outcome.errors.setdefault(table, error)
            getattr(self.outcome, table).update(reply)
            return
        raise BadInput(f"{self._endpoint}: gave up after {TRIES} tries: {trouble}")


def replay(
    dataset: Dataset,
    endpoint: str,
    *,
    speed: float = math.inf,
    key: Path | None = None,
    server_key: Path | None = None,
) -> Outcome:
    """Send records in order of time, and each report when it was logged. Returns once scored."""
    reports = dataset.reports()
    unsent = deque(reports or ())
    client = Client(endpoint, key, server_key)
    last_beat = -math.inf

    def send_reports(until: int) -> None:
        nonlocal last_beat
        # A dataset with no log sends no heartbeat, so the daemon counts nothing as a non-crash.
        if reports is not None and time.monotonic() > last_beat + HEARTBEAT:
            client.send("crashes", b"[]")
            last_beat = time.monotonic()
        while unsent and unsent[0].logged_at <= until:
            rows: list[dict[str, object]] = []
            while unsent and unsent[0].logged_at <= until and len(rows) < BATCH_REPORTS:
                rows.append(unsent.popleft().to_row())
            client.send("crashes", json.dumps(rows).encode())

    try:
        start, end = map(iso, dataset.extent)
        span = {"id": dataset.identity, "from": start, "until": end}
        client.send(wire.REPLAY, json.dumps([span]).encode())
        with progress("Replaying", dataset.size) as advance:
            for batch in _batches(dataset, speed):
                send_reports(int(batch.time.max()) + int(dataset.periods.max()))
                for at in range(0, len(batch), wire.MAX_ROWS):
                    part = batch[at : at + wire.MAX_ROWS]
                    client.send(
                        "records.arrow", wire.to_arrow(part.to_arrow(dataset.network.stations))
                    )
                advance(len(batch))
            send_reports(FOREVER)
            client.send(wire.END, b"[]")
    finally:
        client.close()
    return client.outcome


def _batches(dataset: Dataset, speed: float) -> Iterator[Records]:
    """Whole stamps, each no sooner than it is due. Gaps in the data are not waited out."""
    parts, longest = dataset.records.values(), dataset.periods.max()
    began, waited, before = time.monotonic(), 0, dataset.span[0]
    spans = pairwise([NEVER, *cuts([*part.pages for part in parts], HELD), FOREVER])
    for records in (Records.join([part.read(*span) for part in parts]) for span in spans):
        if not len(records):
            continue
        records = records[np.argsort(records.time, kind="stable")]
        starts = np.append(np.flatnonzero(np.diff(records.time, prepend=NEVER)), len(records))
        stamps = records.time[starts[:-1]]
        waits = waited + np.cumsum(np.minimum(np.diff(stamps, prepend=before), longest))
        due, waited, before = began + waits / speed, waits[-1], stamps[-1]
        first = 0
        while first < len(stamps):
            time.sleep(max(0, due[first] - time.monotonic()))
            ripe = np.searchsorted(due, time.monotonic(), side="right")
            fitting = np.searchsorted(starts, starts[first] + BATCH_ROWS)
            stop = max(first + 1, int(min(ripe, fitting)))
            yield records[starts[first] : starts[stop]]
            first = stop
