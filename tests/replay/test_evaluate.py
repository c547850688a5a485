import json
import os
import subprocess
from dataclasses import replace

import pandas as pd
import pytest

from detector.settings import Settings
from feeds.arrays import DAY
from feeds.errors import BadInput
from replay.evaluation.evaluate import evaluate
from replay.evaluation.report import write_report
from replay.evaluation.summary import summarise
from tests.support import SPLIT, program


def test_training_days_are_refused_and_left_out_by_default(road, model):
    with pytest.raises(BadInput, match="only later days can judge it"):
        evaluate(road, model, Settings(), start=SPLIT - DAY)
    assert evaluate(road, model, Settings(), end=SPLIT + DAY).dataset.span[0] == SPLIT


def test_no_crash_log_means_alarms_but_no_rates(day, model, tmp_path):
    summary = summarise(evaluate(replace(day, folder=tmp_path), model, Settings()))
    assert summary["models"]["qda"]["alarms"] > 0
    assert summary["models"]["qda"]["balanced"] == {}


def test_reports_on_an_unknown_road_are_counted_not_lost(day, model, tmp_path):
    crashes = pd.read_csv(day.folder / "crashes.csv")
    crashes.assign(road="I-404").to_csv(tmp_path / "crashes.csv")
    result = evaluate(replace(day, folder=tmp_path), model, Settings())
    assert result.reports_unplaced == crashes.time.str.startswith("2024-04-16").sum() > 0


def test_the_report_shows_the_figures_in_a_browser_and_text_stays_text(day, model, tmp_path):
    result = evaluate(day, model, Settings())
    name = "<img src=x onerror=document.body.remove()>"
    write_report(result, summarise(result) | {"dataset": name}, tmp_path)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path}/profile"]
    command = [program("chromium"), *flags, "--dump-dom", (tmp_path / "report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    rates = json.loads((tmp_path / "summary.json").read_text())["models"]["qda"]["balanced"]
    assert rates["noncrash_error"] == result.counts["qda"].rates("balanced")["noncrash"]
    assert f"{rates['noncrash_error']:.1%}" in page
    assert "Simulated data" in page
    assert "<img src=x" not in page
    assert "http" not in page
