"""What users stored must open in every later version. The files here are never regenerated."""

import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from crashcast import Model, Settings, read_dataset, write_scores
from tests.daemon import in_order
from tests.support import ROOT

every_format = pytest.mark.parametrize("stored", sorted((ROOT / "tests" / "stored").iterdir()))


@every_format
def test_a_stored_model_scores_a_stored_dataset_as_it_did(stored, tmp_path):
    dataset = read_dataset(stored, Settings().feed)
    write_scores(dataset, Model.load(stored / "model.json"), tmp_path / "s")
    expected = json.loads((stored / "expected.json").read_text())["last_scores"]
    last = pd.read_parquet(tmp_path / "s").iloc[-1]
    assert {name: last[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@every_format
def test_stored_state_keeps_its_rows_and_events(stored, start_daemon, tmp_path):
    (tmp_path / "state").mkdir()
    with closing(sqlite3.connect(tmp_path / "state" / "journal.sqlite")) as db:
        db.executescript((stored / "journal.sql").read_text())
    daemon = start_daemon(stored / "stations.csv", stored / "model.json")
    dataset = read_dataset(stored, Settings().feed)
    assert daemon.send_records(in_order(dataset), dataset.network)["duplicate"] == 12
    assert daemon.send("crashes", [each.to_row() for each in dataset.reports()])["duplicate"] == 1
    archive = read_dataset(tmp_path / "state" / "archive", Settings().feed)
    assert (archive.size, archive.reports()) == (12, dataset.reports())
    events = json.loads((stored / "expected.json").read_text())["events"]
    assert daemon.events()[: len(events)] == events != []


def test_a_model_with_only_classifiers_keeps_its_operators_model():
    model = Model.load(ROOT / "tests" / "stored" / "format-1" / "model.json")
    assert model.configured(Settings()).operator_model == "naive_bayes"
