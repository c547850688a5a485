from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from detector.classifiers import CLASSIFIERS
from detector.classifiers.base import standard_units
from detector.combinations import Combination
from detector.settings import Settings
from feeds.arrays import DAY
from feeds.errors import BadInput
from feeds.pages import Pages
from feeds.stations import read_stations
from replay.study import cells
from replay.study.pairs import CAUSES, match
from replay.study.study import study, write_study
from tests.support import NAN, T0, at_random_times, browse, changed

QUICK = Settings(windows={"intervals": [1, 5], "longest": 10}, study={"permutations": 39})
GRID = [Combination(10, 5)]


@pytest.fixture(scope="module")
def summary(road):
    return study(road, QUICK)


def test_a_real_precursor_beats_luck_and_every_crash_is_accounted_for(summary, road):
    assert summary["verdict"][0].startswith("The best cell beats luck")
    assert summary["pairs"]["all day"] + sum(summary["lost"].values()) == summary["crashes"]
    assert 0.8 * len(road.reports()) < summary["crashes"] <= len(road.reports())
    assert summary["correlations"]["speed mean"]["occupancy mean"] < -0.5


def test_each_set_has_the_cells_that_its_variables_allow(summary):
    table = pd.DataFrame(summary["cells"])
    assert len(table.groupby(["hours", "classifier"]).size().unique()) == 1
    found = table.groupby("variables").combination.agg(set)
    every = {f"{period}_1" for period in range(2, 11)} | {"5_5", "10_5"}
    assert found["all variables"] == found["speed mean"] == every
    assert found["speed variance"] == found["volume mean and speed variance"] == {"5_5", "10_5"}
    assert found["changes of all variables"] == every - {"5_5"}


def test_the_report_shows_every_cell_in_a_browser(summary, tmp_path):
    write_study(summary | {"dataset": "<script>x</script>"}, tmp_path)
    page = browse(tmp_path / "report.html")
    assert page.count(": crash ") == len(summary["cells"])
    assert page.count('class="best"') == 1
    assert "<script" not in page
    assert "http" not in page


@pytest.mark.parametrize("inputs", ["values", "changes"])
def test_a_cell_is_its_classifier_fitted_to_that_combination_alone(inputs):
    random = np.random.default_rng(0)
    crash, folds = np.arange(120) % 2 == 0, np.arange(120) // 2 % 7
    series = random.gamma(4, 1 + crash / 5, (3, 12, 120))
    longest = cells.Slices.cut(series, 60, Combination(12, 3), inputs)
    parts = [
        cells.errors(longest, folds >= 0, folds == n, crash[None], Settings()) for n in set(folds)
    ]
    found = {cell: sum(part[cell] for part in parts) for cell in parts[0]}
    found = {cell: wrong for cell, wrong in found.items() if cell[2] != "kmeans"}
    assert found
    for (title, window, name), wrong in found.items():
        own, needed = (
            cells.Slices.cut(series, 60, Combination.parse(window), inputs),
            cells.SETS[title][1],
        )
        x = own.x[:, [not needed or cells.variable(each) in needed for each in own.features]]
        flagged = np.zeros(120, bool)
        for held in folds == np.arange(7)[:, None]:
            centre, scale = standard_units(x[~held])
            z, options = (x - centre) / scale, Settings().models.options()[name]
            fitted = CLASSIFIERS[name].fit(z[~held], crash[~held], options=options, seed=0)
            flagged[held] = fitted.score(z[held]) > 0
        assert wrong[:, 0].tolist() == [(crash & ~flagged).sum(), (~crash & flagged).sum()]


def test_crashes_at_random_times_look_good_in_the_best_cell_but_seldom_beat_luck(road, tmp_path):
    settings = Settings(windows={"intervals": [5], "longest": 10}, study={"permutations": 39})
    studies = [study(at_random_times(road, tmp_path, T0, seed), settings) for seed in range(5)]
    assert np.median([each["best"]["overall_error"] for each in studies]) < 0.45
    assert sum("does not beat luck" in each["verdict"][0] for each in studies) >= 4


NOON = T0 + 8 * DAY + 12 * 3600


@pytest.fixture
def one_crash(road, tmp_path):
    """In lane 2 of the third station, with records that are sound until a test spoils them."""
    corridor, rows = road.network.corridors[0], road.records[0].read()
    rows, random = rows[rows.station == 2], np.random.default_rng(0)
    rows = replace(
        rows, **{m: random.uniform(5, 30, len(rows)) for m in ("volume", "occupancy", "speed")}
    )
    place = f"{corridor.road},{corridor.direction},{corridor.mileposts[2]}"
    stamp = pd.Timestamp(NOON, unit="s", tz="UTC").isoformat()
    (tmp_path / "crashes.csv").write_text(f"road,direction,milepost,time,lane\n{place},{stamp},2")
    return replace(road, folder=tmp_path, records={0: Pages.of(rows)})


def causes(dataset):
    pairs, _ = match(dataset, 60, GRID, Settings())
    return [cause for cause, words in CAUSES.items() if pairs.lost[words]]


@pytest.mark.parametrize(
    ("spoilt", "minutes", "lane", "expected"),
    [
        ({"volume": 0, "speed": 0}, (7, 6), 2, ["two_zero"]),
        ({"occupancy": 0}, (7, 6), 2, ["one_zero"]),
        ({"occupancy": 101}, (7, 6), 2, ["over_100"]),
        ({"speed": -1}, (7, 6), 2, ["negative"]),
        ({"speed": NAN}, (15, 14), 2, ["incomplete"]),
        ({"occupancy": 9}, (15, 5), 2, ["flat"]),
        ({"volume": NAN, "occupancy": NAN, "speed": NAN}, (15, 5), 2, ["silent"]),
        ({"speed": -1}, (7, 6), 1, []),
        ({"speed": -1}, (5, 0), 2, []),
        ({"speed": -1}, (30, 15), 2, []),
    ],
)
def test_each_filter_counts_its_own_losses(one_crash, spoilt, minutes, lane, expected):
    rows = one_crash.records[0].read()
    before = (NOON - rows.time) / 60
    for measure, value in spoilt.items():
        getattr(rows, measure)[
            (before <= minutes[0]) & (before > minutes[1]) & (rows.lane == lane)
        ] = value
    assert causes(changed(one_crash, lambda _: rows)) == expected


def test_a_crash_needs_a_sound_control(one_crash):
    rows = one_crash.records[0].read()
    rows.occupancy[abs(rows.time - NOON) > DAY] = 101
    assert causes(changed(one_crash, lambda _: rows)) == ["unmatched"]


def test_ramps_are_left_out_and_an_unknown_segment_is_refused(one_crash, road, tmp_path):
    def on(segment):
        stations = pd.read_csv(road.folder / "stations.csv").assign(segment=segment)
        stations.to_csv(tmp_path / "stations.csv")
        return replace(one_crash, network=read_stations(tmp_path / "stations.csv"))

    assert (causes(on("Basic")), causes(on("RAMP"))) == ([], ["ramp"])
    with pytest.raises(BadInput, match="segment 'weave'"):
        causes(on("weave"))
    with pytest.raises(BadInput, match=r"too little to study.*not on a basic segment: 1"):
        study(on("ramp"), QUICK)
