import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from detector.settings import Settings
from feeds.arrays import DAY
from feeds.errors import BadInput
from feeds.stations import Network
from replay.evaluation.evaluate import evaluate
from replay.evaluation.intervals import estimate
from replay.evaluation.report import write_report
from replay.evaluation.summary import summarise
from tests.support import SPLIT, at_random_times, browse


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
    page = browse(tmp_path / "report.html")
    rates = json.loads((tmp_path / "summary.json").read_text())["models"]["qda"]["balanced"]
    assert rates["noncrash_error"] == result.counts["qda"].rates("balanced")["noncrash"]
    assert f"<td>{rates['noncrash_error']:.1%}" in page
    assert "Simulated data" in page
    assert page.count("<img") == page.count('<img src="data:image/svg+xml;base64,') > 0
    assert "http" not in page


@pytest.fixture(scope="module")
def week(road, model):
    return summarise(evaluate(road, model, Settings()))


def test_a_real_precursor_shows_where_history_cannot_and_beats_chance(week):
    risk = week["models"]["risk"]
    assert risk["ranking"]["matched_auc"]["value"] > 0.6
    assert "incident is better than history alone" in " ".join(week["verdict"])
    assert risk["alarm_skill"]["caught"]["value"] > risk["alarm_skill"]["chance"]["caught"]
    assert week["baselines"]["history"]["ranking"]["matched_auc"]["value"] == 0.5
    assert list(risk["gain_over"]) == ["history", "occupancy"]
    assert list(week["models"]["incident"]["gain_over"]) == ["history", "occupancy", "california7"]
    assert 0 < week["baselines"]["occupancy"]["alarms"] <= risk["alarms"]


@pytest.mark.parametrize("name", ["risk", "incident"])
def test_the_chances_add_up_to_about_the_crashes_seen(week, name):
    bands = week["models"][name]["ranking"]["calibration"]
    seen, foretold = (sum(band[key] for band in bands) for key in ("crashes", "foretold"))
    assert abs(seen - foretold) < 3 * foretold**0.5


def test_crashes_that_have_nothing_to_do_with_traffic_get_a_plain_no(road, model, tmp_path):
    summary = summarise(evaluate(at_random_times(road, tmp_path, SPLIT), model, Settings()))
    assert "history alone" in summary["verdict"][0]
    assert "is better than history" not in " ".join(summary["verdict"])
    assert summary["models"]["risk"]["ranking"]["auc"]["value"] == pytest.approx(0.5, abs=0.08)


def test_intervals_over_days_cover_the_truth_where_crashes_come_in_bunches():
    random, days, covered = np.random.default_rng(0), np.repeat(np.arange(8), 5), []
    for _ in range(200):
        values = random.normal(size=8)[days] + random.normal(size=len(days))
        low, high = estimate(values, None, days)["interval"]
        covered.append(low < 0 < high)
    assert 0.9 < np.mean(covered) < 0.99


def test_the_csv_has_each_alarm_once_and_no_formula(day, model, tmp_path):
    corridors = [replace(each, road="=1+1") for each in day.network.corridors]
    network = Network(corridors, day.network.periods, day.network.segments, day.network.coordinates)
    result = evaluate(replace(day, network=network, folder=tmp_path), model, Settings())
    write_report(result, summarise(result), tmp_path)
    alarms = pd.read_csv(tmp_path / "alarms.csv")
    assert list(alarms.alarm) == [e["alarm"] for e in result.events if e["kind"] == "raised"] != []
    assert set(alarms.road) == {"'=1+1"}
    assert alarms.why.notna().all()
