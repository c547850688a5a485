import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from detector.combinations import Combination
from detector.settings import Settings
from feeds.arrays import DAY, HOUR, NEVER
from feeds.dataset import read_dataset
from replay.check.check import check
from replay.features import write_features
from replay.score import write_scores
from tests.imports import Imported
from tests.support import SPLIT, browse, changed, crashcast, real_data, sample


def checked(dataset):
    return check(dataset, Settings()).summary


def spoiled(dataset, rows=lambda part: True, **values):
    def spoil(part):
        new = {
            k: np.where(rows(part), v(getattr(part, k)), getattr(part, k))
            for k, v in values.items()
        }
        return replace(part, **new)

    return changed(dataset, spoil)


@pytest.fixture(scope="module")
def nashville():
    return read_dataset(real_data("nashville"), Settings().feed)


def test_the_stuck_lanes_of_the_pems_sample_are_found(tmp_path):
    dataset = Imported(tmp_path)(sample("pems_station_raw/*")).out
    result = crashcast("check", dataset, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    summary = json.loads((tmp_path / "check-report" / "summary.json").read_text())
    stuck = {(f["station"], f["lane"]) for f in summary["faults"] if f["rule"] == "stuck_on"}
    assert stuck == {(station, lane) for station in ("500001", "500003") for lane in (1, 2)}
    records = Imported(tmp_path).records.groupby(["station", "lane"])
    silent = records.occupancy.max().pipe(lambda most: set(most.index[most == 0]))
    assert {(f["station"], f["lane"]) for f in summary["faults"] if f["rule"] == "dead"} == silent
    assert "500003 lane 2  stuck_on" in result.stdout
    page = browse(tmp_path / "check-report" / "report.html")
    assert ("500003, lane 2" in page, page.count("<img")) == (True, 2)


def test_real_jams_fail_nothing_and_raise_no_doubt(nashville):
    summary = checked(nashville)
    assert (nashville.records[0].read().speed < 10).sum() > 1000
    assert summary["failed_share"] < 0.001
    assert (summary["units"], summary["corridors"][0]["runs"]) == ([], "right")


def test_a_real_corridor_listed_backwards_is_noticed(nashville, tmp_path):
    shutil.copy(nashville.folder / "records.parquet", tmp_path)
    pd.read_csv(nashville.folder / "stations.csv").assign(direction="E").to_csv(
        tmp_path / "stations.csv"
    )
    verdict = checked(read_dataset(tmp_path, Settings().feed))["verdict"]
    assert any("I-24 E seems to run backwards" in line for line in verdict)


@pytest.mark.parametrize(
    ("measure", "factor", "unit"),
    [
        ("speed", 1.609, "km/h"),
        ("speed", 0.447, "m/s"),
        ("occupancy", 0.01, "fraction"),
        ("occupancy", 10, "per-mille"),
        ("volume", 120, "veh/h"),
    ],
)
def test_a_wrong_unit_in_real_data_is_noticed(nashville, measure, factor, unit):
    change = {measure: lambda values: values * factor}
    everywhere, *_ = checked(spoiled(nashville, **change))["units"]
    (once,) = checked(spoiled(nashville, lambda part: part.station == 7, **change))["units"]
    assert (everywhere["unit"], everywhere["stations"]) == (unit, [])
    assert (once["unit"], once["stations"]) == (unit, [nashville.network.stations[7]])


def test_it_counts_crashes_as_training_does(road, model, day):
    enough, few = (checked(each)["crashes"] for each in (road.between(NEVER, SPLIT), day))
    assert (enough["usable"], enough["enough"]) == (model.training.crashes, True)
    assert (few["usable"], few["enough"], enough["silence"]) == (0, False, None)


def test_a_crash_log_that_stops_early_is_noticed(road, tmp_path):
    pd.read_csv(road.folder / "crashes.csv").query("time < '2024-04-04'").to_csv(
        tmp_path / "crashes.csv"
    )
    silence = checked(replace(road.between(NEVER, SPLIT - 5 * DAY), folder=tmp_path))["crashes"][
        "silence"
    ]
    assert [each[:10] for each in silence] == ["2024-04-03", "2024-04-10"]


def test_features_mark_an_estimated_speed(day, tmp_path):
    loops = spoiled(
        day.between(day.start, day.start + 9 * HOUR),
        lambda p: p.station == 3,
        speed=lambda v: v * np.nan,
    )
    write_features(loops, Combination.parse("10_10"), tmp_path / "f")
    rows = pd.read_parquet(tmp_path / "f").dropna(subset="speed_mean_0")
    assert (rows.estimated_speed == (rows.station == day.network.stations[3])).all()
    assert checked(loops)["estimated_speed"] == [
        {"station": day.network.stations[3], "lane": lane} for lane in (1, 2, 3)
    ]


def test_a_score_knows_of_a_failure_from_before_its_start(day, model, tmp_path):
    def lane(part):
        return (part.station == 3) & (part.lane == 1)

    dead = spoiled(day, lane, **dict.fromkeys(("volume", "occupancy", "speed"), np.zeros_like))
    write_scores(dead, model, tmp_path / "all")
    write_scores(dead, model, tmp_path / "late", start=day.start + 22 * HOUR)
    late = pd.read_parquet(tmp_path / "late")
    whole = pd.read_parquet(tmp_path / "all").query("time >= @late.time.min()")
    assert late.equals(whole.reset_index(drop=True))
