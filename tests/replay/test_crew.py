"""The offline commands give the same on one core, on all, and on a Dask cluster that loses one."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import pandas as pd
import pytest

from crashcast import BadInput, Settings, cluster, evaluate, study, train, write_scores
from feeds.arrays import NEVER
from replay import streams, walk
from replay.evaluation.summary import summarise
from tests.daemon import free_address, wait_for
from tests.support import SPLIT, crashcast

QUICK = Settings(windows={"intervals": [5], "longest": 10}, study={"permutations": 20})


@contextmanager
def dask(part, *arguments):
    command = [sys.executable, "-m", f"distributed.cli.dask_{part}", "--no-dashboard", *arguments]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_cluster_that_loses_a_worker_gives_the_same(
    road, model, model_file, day, offline, tmp_path
):
    distributed = pytest.importorskip("distributed")
    host, port = (address := free_address()).split(":")
    worker = (
        address,
        "--host",
        host,
        "--nthreads=1",
        "--no-nanny",
        "--dashboard-address",
        f"{host}:0",
    )
    with (
        dask("scheduler", "--host", host, "--port", port, "--dashboard-address", f"{host}:0"),
        dask("worker", *worker, "--name=victim") as victim,
        dask("worker", *worker),
        distributed.Client(address, timeout=60, set_as_default=False) as watcher,
    ):
        watcher.wait_for_workers(2, 60)
        (own,) = (
            k for k, v in watcher.scheduler_info()["workers"].items() if v["name"] == "victim"
        )

        def kill_at_work():
            wait_for(lambda: watcher.processing()[own])
            victim.kill()

        with cluster(address):
            (killer := threading.Thread(target=kill_at_work)).start()
            trained = train(road.between(NEVER, SPLIT), Settings(alarms={"budget": 1.0}))
            killer.join()
            judged, studied = evaluate(day, model, Settings()), study(road, QUICK)
        assert victim.poll() is not None
        span = ("--until", "2024-04-04", "--out", tmp_path / "far", "--scheduler", address)
        result = crashcast("score", road.folder, "--model", model_file, *span)
        assert (result.returncode, result.stderr) == (0, "")
    assert trained.model_dump_json() == model.model_dump_json()
    assert (judged.events, judged.counts) == (offline.events, offline.counts)
    assert studied == study(road, QUICK)
    write_scores(road, model, tmp_path / "near", end=road.span[0] + 3 * 86400)
    assert pd.read_parquet(tmp_path / "far").equals(pd.read_parquet(tmp_path / "near"))


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("replay.crew.CONNECT_WAIT", 0.2)
    with pytest.raises(BadInput, match="no Dask scheduler answers"), cluster(free_address()):
        pass


def test_cores_legs_and_pages_change_no_figure(day, model, offline, monkeypatch, tmp_path):
    usual = json.dumps(summarise(offline))
    write_scores(day, model, tmp_path / "usual")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 1)
    monkeypatch.setattr(walk, "LEG", 10_000)
    monkeypatch.setattr(streams, "PAGE", 3000)
    write_scores(day, model, tmp_path / "other")
    assert pd.read_parquet(tmp_path / "other").equals(pd.read_parquet(tmp_path / "usual"))
    assert json.dumps(summarise(evaluate(day, model, Settings()))) == usual


def test_a_sample_of_very_many_scores_ranks_as_all_do(offline, monkeypatch):
    own = [watch.streams["risk"] for watch in offline.watches.values()]
    whole = streams.ranked(own)
    monkeypatch.setattr(streams, "MOST_RANKED", 8000)
    some = streams.ranked(own)
    assert (whole.stride, len(some.scores) * some.stride) == (
        1,
        pytest.approx(len(whole.scores), rel=0.01),
    )
    for share in (0.5, 0.9, 0.99):
        level = some.scores[int(share * len(some.scores))]
        assert (whole.scores < level).mean() == pytest.approx(share, abs=0.01)
