"""The commands as an analyst runs them, on real roads."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from detector.counts import Counts
from tests.daemon import alarms_of
from tests.support import crashcast, real_data


def succeed(*arguments):
    result = crashcast(*arguments)
    assert result.returncode == 0, result.stderr


def evaluated(dataset, model, out, *span):
    succeed("evaluate", dataset, "--model", model, "--out", out, *span)
    events = map(json.loads, (out / "alarms.jsonl").read_text().splitlines())
    return json.loads((out / "summary.json").read_text()), alarms_of(events)


@pytest.fixture(scope="module")
def chattanooga_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("chattanooga") / "model.json"
    succeed("train", real_data("chattanooga"), "--until", "2021-02-01", "--out", path)
    return path


def assert_the_judge_agrees(summary, scores, dataset, utc):
    """The judge uses none of this project's code."""
    judge = [sys.executable, dataset.parents[1] / "tools" / "judge.py", scores, dataset]
    for column, guard in (("risk", 5), ("incident", -5), ("qda", 5)):
        options = ["--from", utc, "--column", column, f"--guard={guard}"]
        theirs = json.loads(subprocess.check_output([*judge, *options]))
        ours = summary["models"][column]["ranking"]
        assert ours["crashes"] == theirs["crashes"]
        assert ours["auc"]["value"] == pytest.approx(theirs["auc"], abs=0.001)
        top = ours["caught_in_top"]["10%"]["value"]
        assert top == pytest.approx(theirs["caught_at_10pct"], abs=0.001)
        if summary["labels"] == "cases":
            within = theirs["auc_within_stratum"]
            assert ours["matched_auc"]["value"] == pytest.approx(within, abs=0.001)


def test_chattanooga_is_judged_on_its_cases_and_shows_no_leak(chattanooga_model, tmp_path):
    dataset = real_data("chattanooga")
    summary, _ = evaluated(dataset, chattanooga_model, tmp_path)
    span = ("--from", "2021-02-01")
    succeed("score", dataset, "--model", chattanooga_model, "--out", tmp_path / "s", *span)
    assert_the_judge_agrees(summary, tmp_path / "s", dataset, "2021-02-01T05:00")
    scores = pd.read_parquet(tmp_path / "s").sort_values("time")
    cases = pd.read_csv(dataset / "cases.csv").query("time >= '2021-02-01'")
    guard = pd.to_datetime(cases.time, utc=True) - pd.Timedelta(minutes=5)
    cases = cases.assign(time=guard.astype(scores.time.dtype)).sort_values("time")
    judged = pd.merge_asof(
        cases, scores, "time", by="station", tolerance=pd.Timedelta(minutes=5)
    ).dropna()
    blind = summary["models"]["risk"]["gain_over"]["occupancy"]["blind"]
    assert blind == summary["baselines"]["occupancy"]["ranking"]["crashes_unscored"] > 40
    assert f"no data for {blind} of the crashes" in summary["verdict"][1]
    thresholds = json.loads(chattanooga_model.read_text())["thresholds"]
    for name in ("kmeans", "naive_bayes", "qda", "online"):
        figures = summary["models"][name]
        assert 0.45 < roc_auc_score(judged.crash, judged[name]) < 0.6
        wrong = (judged[name] >= thresholds[name]["balanced"]) != judged.crash
        assert figures["balanced"]["overall_error"] == pytest.approx(wrong.mean())
        assert figures["balanced"]["crash_error"] == pytest.approx(wrong[judged.crash == 1].mean())


@pytest.mark.parametrize(
    ("name", "combination", "supported"),
    [
        ("chattanooga", "30_5", "10_1, 3_3, 6_3, 9_3, 5_5, 10_5, 10_10\n"),
        ("orange", "9_3", "supports 5_5, 10_5"),
    ],
)
def test_train_names_the_combinations_that_the_data_supports(
    name, combination, supported, tmp_path
):
    result = crashcast(
        "train", real_data(name), "--combination", combination, "--out", tmp_path / "m"
    )
    assert f"cannot support {combination}" in result.stderr
    assert supported in result.stderr


def test_cases_give_a_relative_risk_and_teach_nothing_of_place(chattanooga_model):
    model = json.loads(chattanooga_model.read_text())
    assert [hazard["base"] for hazard in model["hazards"].values()] == [None, None]
    assert model["history"] is model["normals"]["profiles"] is None


def test_the_study_of_chattanooga_names_what_its_short_windows_cannot_support(tmp_path):
    (tmp_path / "c.toml").write_text("[study]\npermutations = 20")
    succeed("study", real_data("chattanooga"), "--out", tmp_path, "--config", tmp_path / "c.toml")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["pairs"]["all day"] + sum(summary["lost"].values()) == 250
    assert (summary["window"], len(summary["unsupported"])) == (10, 60)
    assert "only 10 minutes" in summary["unsupported"]["30_5"]


def test_oranges_third_week_through_the_daemon(start_daemon, tmp_path):
    dataset, model = real_data("orange"), tmp_path / "model.json"
    succeed("train", dataset, "--until", "2022-01-15", "--out", model)
    summary, alarms = evaluated(dataset, model, tmp_path / "report")
    succeed("score", dataset, "--model", model, "--from", "2022-01-15", "--out", tmp_path / "s")
    assert_the_judge_agrees(summary, tmp_path / "s", dataset, "2022-01-15T08:00")
    daemon = start_daemon(dataset / "stations.csv", model)
    succeed("replay", dataset, "--to", daemon.ingest, "--from", "2022-01-15")
    assert daemon.counts() == {name: Counts(**m["counts"]) for name, m in summary["models"].items()}
    assert daemon.counts()["qda"].crashes == 28
    assert alarms_of(daemon.events()) == alarms != []


def test_a_nashville_morning_through_the_daemon(start_daemon, chattanooga_model, tmp_path):
    dataset, morning = real_data("nashville"), ("--from", "2024-07-09", "--until", "2024-07-10")
    _, alarms = evaluated(dataset, chattanooga_model, tmp_path / "report", *morning)
    zone = "[feed]\ntimezone = 'America/Chicago'"
    daemon = start_daemon(dataset / "stations.csv", chattanooga_model, config=zone)
    succeed("replay", dataset, "--to", daemon.ingest, "--speed", "5000", *morning)
    assert alarms_of(daemon.events()) == alarms != []
    assert daemon.metrics()["impossible_readings_total", "negative"] > 0
