"""Times the daemon on a large network: live minutes, the API, a checkpoint, a reload, a restart."""

import json
import time
from contextlib import closing

import numpy as np

from detector.settings import Settings
from feeds.arrays import HOUR, MINUTE
from feeds.dataset import read_dataset
from replay.display import say, table
from replay.send import replay
from replay.simulate import START, simulate
from tests.daemon import Daemon, in_order

STATIONS = 2000
PATHS = ("/metrics", "/api/status", "/api/alarms", "/api/road?corridor=SIM1-1+N", "/api/detectors")


def seconds(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def minute(daemon, dataset, start):
    """From sending its JSON until all that closed is scored."""
    rows = in_order(dataset.between(start, start + MINUTE))
    message = json.dumps(rows.to_arrow(dataset.network.stations).to_pylist(), default=str).encode()
    began = time.perf_counter()
    assert daemon.ask(b"records", message)["accepted"] == len(rows)
    while daemon.json("/api/status")["backlog"]:
        time.sleep(0.01)
    return time.perf_counter() - began


def measure(folder, model, stations=STATIONS):
    simulate(folder / "live", stations=stations, days=1, seed=0)
    dataset = read_dataset(folder / "live", Settings().feed)
    setup = (folder, folder / "live" / "stations.csv", model)
    figures = {}
    with closing(Daemon(*setup)) as daemon:
        replay(dataset.between(START, START + 7 * HOUR), daemon.ingest)
        starts = range(START + 7 * HOUR, START + 10 * HOUR, MINUTE)
        waits = [minute(daemon, dataset, start) for start in starts[:120]]
        figures |= {"a minute, median": np.median(waits), "a minute, worst": max(waits)}
        figures |= {
            path: np.median([seconds(daemon.get, path) for _ in range(9)]) for path in PATHS
        }
        figures["a checkpoint of two hours"] = seconds(daemon.send, "end")
        figures["a reload"] = seconds(daemon.post, "/api/reload")
        for start in starts[120:]:
            minute(daemon, dataset, start)
        megabytes = daemon.resident()
        daemon.kill()
    began = time.perf_counter()
    with closing(Daemon(*setup)) as daemon:
        figures["a restart, an hour after a checkpoint"] = time.perf_counter() - began
        accepted = daemon.metrics()["records_total", "accepted"]
        figures["a stop"] = seconds(daemon.close)
    rows = table(f"live, {stations} stations", "seconds")
    for name, value in figures.items():
        rows.add_row(name, f"{value:.3f}")
    say(rows)
    archived = sum(path.stat().st_size for path in folder.glob("state/archive/records/*/*"))
    say(f"All processes hold {megabytes:.0f} MB. A record takes {archived / accepted:.1f} bytes.")
