"""Times the daemon on a large network: live minutes, the API, a checkpoint, a reload, a restart."""

import threading
import time
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import scratch, seconds
from feeds import wire
from feeds.arrays import HOUR, MINUTE
from feeds.records import Records
from feeds.stamps import iso
from replay.simulate import CORRIDOR_STATIONS, START
from tests.daemon import Daemon, in_order

PATHS = ("/metrics", "/api/status", "/api/alarms", "/api/road?corridor=R0+N", "/api/detectors")
BEGIN = START + 15 * 24 * HOUR + 7 * HOUR  # so that the timed minutes are in the evening peak


class State:
    """Corridors of 20 stations with four lanes: one simulated road, on each at another minute."""

    def __init__(self, road, stations):
        rows = in_order(road.between(BEGIN, BEGIN + 14 * HOUR))
        rows = rows[rows.station < CORRIDOR_STATIONS]
        third = rows[rows.lane == 3]
        rows = Records.join([rows, replace(third, lane=third.lane + 1)]).in_order()
        edges = np.searchsorted(rows.time, BEGIN + MINUTE * np.arange(14 * 60 + 1))
        self._minutes = [rows[first:stop] for first, stop in pairwise(edges)]
        self.names = [f"S{number}" for number in range(stations)]
        self.folder = scratch()
        roads, posts = np.divmod(np.arange(stations), CORRIDOR_STATIONS)
        table = {"station": self.names, "road": [f"R{n}" for n in roads], "milepost": posts / 2}
        pd.DataFrame(table).assign(direction="N", lanes=4, period=30).to_csv(self.folder / "s.csv")

    @property
    def crashes(self):
        """One on each corridor in its first hours, for `online` to learn from."""
        roads = range(len(self.names) // CORRIDOR_STATIONS)
        place = {"direction": "N", "milepost": 5}
        return [
            {"time": iso(BEGIN + (60 + n % 400) * MINUTE), "road": f"R{n}"} | place for n in roads
        ]

    def minute(self, number):
        parts = []
        for first in range(0, len(self.names), CORRIDOR_STATIONS):
            shift = first * 7 // CORRIDOR_STATIONS % 120
            own = self._minutes[number + shift]
            parts.append(replace(own, time=own.time - shift * MINUTE, station=own.station + first))
        return Records.join(parts).in_order()

    def request(self, records, kind):
        table = records.to_arrow(self.names)
        if kind == "records.arrow":
            return kind.encode(), wire.to_arrow(table)
        text = table.to_pandas().to_json(orient="records", date_format="iso", double_precision=1)
        return kind.encode(), text.encode()

    def daemon(self, model, config=""):
        return closing(Daemon(self.folder, self.folder / "s.csv", model, config=config))


def send(daemon, request):
    reply = daemon.ask(*request)
    assert reply["accepted"] and not reply["errors"], reply  # noqa: PT018


def scored(daemon):
    while daemon.json("/api/status")["backlog"]:
        time.sleep(0.04)


def rested(daemon):
    """Until its processes are idle, as they would be by the next period's records."""
    stats = [Path(f"/proc/{pid}/stat") for pid in daemon.pids]
    before, ticks = -2, 0
    while ticks > before + 1:
        time.sleep(0.05)
        before, ticks = ticks, sum(int(n) for s in stats for n in s.read_text().split()[13:15])


def minutes(daemon, state, numbers, kind="records.arrow"):
    """For each: the seconds from sending its second half until its alarms are out."""
    waits = []
    for number in numbers:
        records = state.minute(number)
        late = records.time % MINUTE > 0
        send(daemon, state.request(records[~late], kind))
        request = state.request(records[late], kind)
        rested(daemon)
        waits.append(seconds(lambda: (send(daemon, request), scored(daemon))))  # noqa: B023
    return np.array(waits)


def peak_memory(daemon, found, stop):
    while not stop.wait(0.1):
        found.append(daemon.resident())


def measure(road, model, stations, history=7 * 60, count=100):
    """Rows of what was timed, and the figure. `history` minutes go before the timed ones."""
    state, stop, memory = State(road, stations), threading.Event(), []
    end = history + count
    with state.daemon(model) as daemon:
        daemon.send("crashes", state.crashes)
        for first in range(0, history, 3):
            records = Records.join([state.minute(number) for number in range(first, first + 3)])
            send(daemon, state.request(records, "records.arrow"))
            scored(daemon)
        threading.Thread(target=peak_memory, args=(daemon, memory, stop), daemon=True).start()
        arrow = minutes(daemon, state, range(history, end))
        text = minutes(daemon, state, range(end, end + 20), "records")
        yield "From a minute's last records to its alarms, as Arrow", _spread(arrow)
        yield "The same as JSON", _spread(text)
        for path in PATHS:
            wait = np.median([seconds(daemon.get, path) for _ in range(9)])
            yield f"`{path.partition('?')[0]}`", f"{1000 * wait:.0f} ms"
        yield "A checkpoint", f"{seconds(daemon.send, 'end'):.1f} s"
        stop.set()
        yield (
            "Memory of all processes",
            f"{np.median(memory):.0f} MB, and {max(memory):.0f} at most",
        )
        yield "A reload", f"{seconds(daemon.post, '/api/reload'):.1f} s"
        for number in range(end + 20, end + 30):
            send(daemon, state.request(state.minute(number), "records.arrow"))
        daemon.kill()
    began = time.perf_counter()
    with state.daemon(model):
        yield "A restart after a kill", f"{time.perf_counter() - began:.1f} s"


def pace(road, model, stations, config="", warm=46, count=20):
    """Seconds to a minute's alarms, and megabytes, once `warm` minutes have filled the windows."""
    state = State(road, stations)
    with state.daemon(model, config) as daemon:
        for number in range(warm):
            send(daemon, state.request(state.minute(number), "records.arrow"))
            scored(daemon)
        waits = minutes(daemon, state, range(warm, warm + count))
        return f"{_spread(waits)}; {daemon.resident():.0f} MB"


def _spread(waits):
    median, high, worst = np.percentile(waits, (50, 99, 100))
    return f"{median:.2f} s; 99th percentile {high:.2f}, worst of {len(waits)} {worst:.2f}"
