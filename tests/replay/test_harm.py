"""The severity model of the alarms, from training to the daemon."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from crashcast import BadInput, Model, Settings, evaluate, read_dataset, summarise, train
from detector.harm import Harm
from feeds.arrays import DAY, MINUTE, NEVER
from replay.send import replay
from replay.simulate import START
from replay.training.harm import crashes_seen, fit_harm
from tests.daemon import assert_agrees
from tests.support import SPLIT, changed, real_data

RULES, COSTS = Settings().labels, Settings().severity.costs


def logged(road, folder, severity, count=900):
    """The road with a crash log, whose severities are made from the hour and a random number."""
    random = np.random.default_rng(0)
    stations = pd.read_csv(road.folder / "stations.csv")[["road", "direction", "milepost"]]
    times = pd.to_datetime(random.integers(START, START + 21 * DAY, count), unit="s", utc=True)
    hours = times.tz_convert(road.feed.timezone).hour
    words = severity((hours >= 20) | (hours < 6), random.random(count))
    log = stations.sample(count, replace=True, random_state=0).assign(time=times, severity=words)
    log.to_csv(folder / "crashes.csv", index=False)
    return replace(road, folder=folder)


def worse_at_night(night, luck):
    return np.take(["No injury", "b", "K"], np.digitize(luck + 0.4 * night, [0.85, 1.3]))


@pytest.fixture(scope="module")
def dark(road, tmp_path_factory):
    return logged(road, tmp_path_factory.mktemp("dark"), worse_at_night)


@pytest.fixture(scope="module")
def trained(dark):
    return train(dark.between(NEVER, SPLIT), Settings(alarms={"budget": 1.0}))


def test_a_model_that_beats_the_shares_is_kept_and_judged_on_later_days(trained, dark, tmp_path):
    trained.save(tmp_path / "model.json")
    harm = Model.load(tmp_path / "model.json").harm
    assert harm.costs == {level: COSTS[level] for level in "OBK"}
    by_day, by_night = 1 - harm.chances(np.array([[np.nan, np.nan, 0], [np.nan, np.nan, 1]]))[:, 0]
    assert [by_day, by_night] == pytest.approx([0.15, 0.55], abs=0.08)
    summary = summarise(evaluate(dark, trained, Settings(), end=SPLIT + 4 * DAY))
    assert summary["severity"]["crashes"] > 100
    assert summary["verdict"][-1].startswith("The severity model is better than the plain shares")


def test_a_model_that_does_not_is_dropped(road, tmp_path):
    noise = logged(road, tmp_path, lambda night, luck: worse_at_night(False, luck))
    harm, trial = fit_harm(noise, MINUTE, RULES, COSTS)
    assert harm is None
    assert trial.held_out > 400


def test_on_chattanooga_traffic_says_no_more_than_the_shares():
    dataset = read_dataset(real_data("chattanooga"), Settings().feed)
    harm, trial = fit_harm(dataset, MINUTE, RULES, COSTS)
    assert (harm, trial.crashes, trial.injuries, trial.unknown) == (None, 227, 42, {})


def test_a_log_may_name_its_own_levels(road, tmp_path):
    own = logged(
        road, tmp_path, lambda night, luck: np.where(luck + 0.4 * night > 0.8, "2.0", "None")
    )
    harm, trial = fit_harm(own, MINUTE, RULES, COSTS)
    assert (harm, trial.crashes, set(trial.unknown)) == (None, 0, {"None", "2.0"})
    harm, trial = fit_harm(own, MINUTE, RULES, {"2": 50, "none": 1})
    assert (list(harm.costs), trial.unknown) == (["none", "2"], {})


def test_a_crash_is_read_at_its_guard_time_and_by_its_worst_report(road, tmp_path):
    time, corridor = START + DAY + 1000 * MINUTE, road.network.corridors[0]
    place = {"road": corridor.road, "direction": "N", "milepost": corridor.mileposts[3]}
    times = pd.to_datetime([time, time + 3 * MINUTE], unit="s", utc=True)
    pd.DataFrame(place | {"time": times, "severity": ["O", "A"]}).to_csv(tmp_path / "crashes.csv")

    def seen(until):
        def steady(records):
            inside = (records.time >= time - 15 * MINUTE) & (records.time < until)
            return replace(records, speed=np.where(inside, 42, 70).astype(np.float32))

        days = replace(road.between(START, START + 2 * DAY), folder=tmp_path)
        return crashes_seen(changed(days, steady), MINUTE, "UTC", RULES, COSTS)

    assert seen(time).levels == ["A"]
    assert seen(time - 5 * MINUTE).x[0, 0] == pytest.approx(42)
    assert seen(time - 6 * MINUTE).x[0, 0] > 43


def test_costs_change_without_training(trained):
    dearer = Settings(severity={"costs": {"o": 1, "b": 2, "k": 1000}})
    assert trained.configured(dearer).harm.costs == {"O": 1, "B": 2, "K": 1000}
    assert trained.configured(dearer).configured(Settings()).harm.costs["K"] == 1000
    with pytest.raises(BadInput, match="lacks the model's levels B, K"):
        trained.configured(Settings(severity={"costs": {"O": 1, "A": 2}}))


def test_expected_harm_is_the_chance_of_a_crash_times_its_cost():
    harm = Harm(
        costs={"O": 10, "K": 110}, shares=[0.5, 0.5], typical=[0] * 3, weights=[[0, 1, 0, 0]]
    )
    fields = harm.of(np.array([np.log(3), np.nan, 1]), 0.02)
    assert fields == {"injury_chance": 0.75, "crash_cost": 85, "expected_harm": 1.7}


def test_the_daemons_alarms_carry_what_the_offline_ones_do(start_daemon, trained, day, tmp_path):
    trained.save(tmp_path / "harm.json")
    daemon = start_daemon(day.folder / "stations.csv", tmp_path / "harm.json")
    replay(day, daemon.ingest)
    assert_agrees(daemon, evaluate(day, trained, Settings()))
    for pid in daemon.pids:
        assert not re.search("/pandas/|/pyagrum/", Path(f"/proc/{pid}/maps").read_text())
    raised = [event for event in daemon.events() if event["kind"] == "raised"]
    assert len({event["injury_chance"] for event in raised}) > 10
    for event in raised:
        hazard = event["model"] in ("risk", "incident")
        expected = pytest.approx(event["score"] * event["crash_cost"], rel=1e-3) if hazard else None
        assert event["expected_harm"] == expected
