import shutil
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from detector.risk.conditions import CONDITIONS
from detector.risk.hazard import PRIORS
from detector.settings import Settings
from feeds.arrays import DAY, NEVER
from feeds.errors import BadInput
from feeds.pages import Pages
from replay.evaluation.evaluate import evaluate
from replay.evaluation.ranking import Ranking
from replay.score import write_scores
from replay.training.hazards import Rows, onsets
from replay.training.sample import draw
from replay.training.train import train
from tests.support import SPLIT, T0, changed


def test_controls_match_station_weekday_and_clock_in_another_week_with_no_crash_near(road):
    # This zone's clocks change in the first simulated week.
    zone = ZoneInfo("Australia/Sydney")
    sample = draw(
        replace(road, feed=road.feed.model_copy(update={"timezone": zone.key})), Settings()
    )
    pairs = [(n, p, c) for n, points in sample.points.items() for p in points for c in p.candidates]
    assert len(pairs) > 50
    for number, crash, control in pairs:
        one, other = (datetime.fromtimestamp(each.time, zone) for each in (crash, control))
        assert (one.weekday(), one.time(), crash.station) == (
            other.weekday(),
            other.time(),
            control.station,
        )
        assert one.date() != other.date()
        milepost = road.network.corridors[number].mileposts[control.station]
        near = sample.labels[number].crashes(control.time - 3600, control.time + 1500)
        assert all(abs(each.milepost - milepost) > 1 for each in near)


def test_nothing_after_the_training_days_reaches_the_model(road, model, tmp_path):
    crashes = pd.read_csv(road.folder / "crashes.csv", parse_dates=["logged_at"])
    known = crashes[crashes.logged_at < pd.Timestamp(SPLIT, unit="s", tz="UTC")]
    late = known.assign(
        id=known.id + "x", milepost=2, logged_at=pd.Timestamp("2024-05-01", tz="UTC")
    )
    pd.concat([known, late]).to_csv(tmp_path / "crashes.csv")
    early = replace(road, folder=tmp_path).between(NEVER, SPLIT)
    assert train(early, Settings(alarms=model.alarms)).model_dump() == model.model_dump()


def test_thresholds_spend_the_budget_on_the_training_days(road, model):
    stranger = model.model_copy(
        update={"training": model.training.model_copy(update={"stations": []})}
    )
    result = evaluate(road, stranger, Settings(), end=SPLIT)
    for name in ("kmeans", "naive_bayes", "qda", "risk", "incident"):
        raised = sum(c.model == name and c.kind == "raised" for c in result.changes)
        mile_days = sum(watch.streams[name].mile_days for watch in result.watches.values())
        assert mile_days == pytest.approx(11 * 14, rel=0.02)
        assert 0.5 <= raised / mile_days <= 1.0
        rates = result.counts[name].rates("balanced")
        assert rates["crash"] == pytest.approx(rates["noncrash"], abs=0.05)


def auc(model, dataset, cases, path):
    write_scores(dataset, model, path, start=SPLIT)
    cases = cases[cases.time >= pd.Timestamp(SPLIT + 600, unit="s", tz="UTC")]
    at_guard = cases.assign(time=cases.time - pd.Timedelta(minutes=5)).merge(pd.read_parquet(path))
    return np.array([roc_auc_score(at_guard.crash, at_guard[name]) for name in model.predictors])


@pytest.fixture(scope="module")
def cases(road):
    """Every crash with its matched controls, so that only traffic tells them apart."""
    rows = [
        (each.time, road.network.corridors[number].stations[each.station], int(each.crash))
        for number, points in draw(road, Settings()).points.items()
        for point in points
        for each in (point, *point.candidates)
    ]
    table = pd.DataFrame(rows, columns=["time", "station", "crash"])
    return table.assign(time=pd.to_datetime(table.time, unit="s", utc=True))


def test_the_simulated_hazard_shows_against_matched_controls(road, model, cases, tmp_path):
    # K-means never sees a label, and its two clusters need not split along the hazard.
    _, *supervised = auc(model, road, cases, tmp_path / "s")
    assert min(supervised) > 0.65


@pytest.fixture(scope="module")
def planted(road):
    """Random daytime cases, where traffic surges and stalls in the quarter hour before a crash."""
    random, rows = np.random.default_rng(0), road.records[0].read()
    times = T0 + DAY * np.arange(21)[:, None] + 3600 * np.arange(9, 17)
    times = np.repeat(times.ravel(), 3)
    stations, crash = np.tile([1, 4, 7], len(times) // 3), random.random(len(times)) < 0.4
    speed, occupancy = rows.speed.copy(), rows.occupancy.copy()
    for time, station in zip(times[crash], stations[crash], strict=True):
        near = slice(*np.searchsorted(rows.time, (time - 900, time)))
        stalled = (rows.station[near] == station) & (rows.time[near] // 120 % 2 == 0)
        speed[near][stalled] /= 3
        occupancy[near][stalled] *= 3
    table = {
        "time": pd.to_datetime(times, unit="s", utc=True),
        "station": np.array(road.network.stations)[stations],
        "crash": crash.astype(int),
    }
    records = {0: Pages.of(replace(rows, speed=speed, occupancy=occupancy))}
    return replace(road, records=records), pd.DataFrame(table)


def trained_on(dataset, cases, folder):
    cases.to_csv(folder / "cases.csv")
    return train(replace(dataset, folder=folder).between(NEVER, SPLIT), Settings())


def test_every_model_finds_a_planted_precursor(planted, tmp_path):
    assert auc(trained_on(*planted, tmp_path), *planted, tmp_path / "s").min() > 0.9


def test_with_shuffled_labels_the_models_do_no_better_than_chance(planted, tmp_path):
    (dataset, cases), areas = planted, []
    for seed in range(4):
        shuffled = cases.assign(crash=np.random.default_rng(seed).permutation(cases.crash))
        areas.append(
            auc(trained_on(dataset, shuffled, tmp_path), dataset, shuffled, tmp_path / "s")
        )
    assert np.abs(np.mean(areas, axis=0) - 0.5).max() < 0.06


def test_each_model_takes_its_own_combination_level_and_inputs(road, day):
    models = {
        "kmeans": {"combination": "6_1"},
        "naive_bayes": {"combination": "30_5", "level": "lane"},
        "qda": {"combination": "9_3", "inputs": "both"},
        "online": {"combination": "10_5", "level": "lane", "inputs": "changes"},
    }
    model = train(road.between(NEVER, T0 + 11 * DAY), Settings(models=models))
    assert [len(each.columns) for each in model.predictors.values()] == [18, 36, 30, 6]
    result = evaluate(day, model, Settings())
    assert result.crashes_learned
    assert all(counts.crashes and counts.noncrash > 20_000 for counts in result.counts.values())
    with pytest.raises(BadInput, match="lanes are needed by naive_bayes, online"):
        evaluate(replace(day, by_lane=day.by_lane & False), model, Settings())


def test_too_little_to_learn_from_is_refused(road, tmp_path):
    with pytest.raises(BadInput, match="two weeks or more"):
        train(road.between(NEVER, T0 + 6 * DAY), Settings())
    shutil.copy(road.folder / "stations.csv", tmp_path)
    with pytest.raises(BadInput, match="no crashes or cases table"):
        train(replace(road, folder=tmp_path), Settings())


def blanked(dataset, *measures):
    def blank(rows):
        return replace(rows, **{measure: getattr(rows, measure) * np.nan for measure in measures})

    return changed(dataset, blank)


@pytest.mark.parametrize("measure", ["speed", "occupancy"])
def test_risk_is_still_worth_something_without_a_measure(road, measure):
    dataset = blanked(road, measure)
    model = train(dataset.between(NEVER, SPLIT), Settings())
    ranking = Ranking(evaluate(dataset, model, Settings()))
    assert ranking.figures("risk")["matched_auc"]["value"] > 0.6
    assert model.track_records["risk"].alarms > 0 < model.track_records["incident"].alarms


def test_counts_alone_train_only_the_classifiers(road):
    model = train(blanked(road, "speed", "occupancy").between(NEVER, SPLIT), Settings())
    assert (model.hazards, model.operator_model) == ({}, "naive_bayes")


def test_a_late_report_is_moved_back_to_its_onset_and_a_quiet_one_stays():
    times = np.tile(np.arange(0, 31) * 60, 2)
    conditions = np.zeros((len(CONDITIONS), len(times)))
    conditions[:, 22:31] = 3
    nothing = np.zeros(len(times), int)
    rows = Rows(conditions, nothing, nothing, times, np.repeat([0, 1], 31), nothing)
    assert onsets(rows, np.array([1800, 1800]), PRIORS["incident"], 2).tolist() == [1320, 1800]
