"""What users stored must open in every later version. The files here are never regenerated."""

import json
import shutil
import sqlite3
from compression import zstd
from contextlib import closing

import pandas as pd
import pytest

from crashcast import Model, Settings, read_dataset, write_scores
from tests.daemon import in_order
from tests.support import ROOT

STORED = ROOT / "tests" / "stored"

every_format = pytest.mark.parametrize("stored", sorted(STORED.glob("format-*")))


def restore(stored, state):
    state.mkdir(exist_ok=True)
    with closing(sqlite3.connect(state / "journal.sqlite")) as db:
        db.executescript((stored / "journal.sql").read_text())


def within(new, old):
    """Less the parts that a later version has added."""
    if isinstance(old, tuple):
        return tuple(map(within, new, old, strict=True))
    return {key: within(new[key], old[key]) for key in old} if isinstance(old, dict) else new


@every_format
def test_a_stored_model_scores_a_stored_dataset_as_it_did(stored, tmp_path):
    dataset = read_dataset(stored, Settings().feed)
    write_scores(dataset, Model.load(stored / "model.json"), tmp_path / "s")
    expected = json.loads((stored / "expected.json").read_text())["last_scores"]
    last = pd.read_parquet(tmp_path / "s").iloc[-1]
    assert {name: last[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@every_format
def test_stored_state_keeps_its_rows_and_events(stored, start_daemon, tmp_path):
    restore(stored, tmp_path / "state")
    daemon = start_daemon(stored / "stations.csv", stored / "model.json")
    dataset = read_dataset(stored, Settings().feed)
    assert daemon.send_records(in_order(dataset), dataset.network)["duplicate"] == 12
    assert daemon.send("crashes", [each.to_row() for each in dataset.reports()])["duplicate"] == 1
    archive = read_dataset(tmp_path / "state" / "archive", Settings().feed)
    assert (archive.size, archive.reports()) == (12, dataset.reports())
    events = json.loads((stored / "expected.json").read_text())["events"]
    assert daemon.events()[: len(events)] == events != []


@pytest.mark.parametrize("stored", sorted(STORED.glob("state-*/*")), ids=lambda path: path.name)
def test_a_stored_checkpoint_is_taken_up_whole(stored, start_daemon, tmp_path):
    def progress():
        with closing(sqlite3.connect(tmp_path / "state" / "journal.sqlite")) as db:
            ((engine,),) = db.execute("SELECT state FROM engines")
            ((head,),) = db.execute("SELECT body FROM notes WHERE name = 'checkpoint'")
        engine = json.loads(zstd.decompress(engine))
        ledger = engine["engine"]["ledger"]
        # Format 2's counts are made again from its marks.
        if "_pages" in ledger:
            ledger["_marks"] = {"_shape": ledger.pop("_shape"), "_hours": ledger.pop("_pages")}
            del ledger["_tallies"], ledger["_stale"]
        return engine, json.loads(head) | {"position": 0}

    shutil.copytree(stored / "archive", tmp_path / "state" / "archive")
    restore(stored, tmp_path / "state")
    before, road = progress(), STORED / "format-2"
    model = road / "model.json" if stored.name == "trained" else None
    daemon = start_daemon(road / "stations.csv", model)
    assert within(progress(), before) == before
    for path, expected in json.loads((stored / "expected.json").read_text()).items():
        assert daemon.json(f"/api/{path}") == expected
    archive = read_dataset(stored / "archive", Settings().feed)
    assert daemon.send_records(in_order(archive), archive.network)["duplicate"] == 12


def test_a_model_with_only_classifiers_keeps_its_operators_model():
    model = Model.load(STORED / "format-1" / "model.json")
    assert model.configured(Settings()).operator_model == "naive_bayes"
