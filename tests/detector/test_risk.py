import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.engine import Engine
from detector.model import Model, Thresholds, TrackRecord
from detector.risk.base_rate import BaseRate
from detector.risk.conditions import CONDITIONS
from detector.risk.hazard import PRIORS, Hazard, fit_weights
from detector.risk.normals import SLOTS
from detector.scorer import Scorer
from detector.settings import LabelSettings, Settings
from feeds.arrays import DAY
from feeds.grid import Block
from tests.support import NAN, T0, corridor, report

ROAD = corridor(np.arange(9) / 2)
DAY_ONE = Model.day_one(Settings())


def traffic(speeds, *, start=0):
    """From speeds by minute and station."""
    speeds = np.asarray(speeds, float)
    values = np.stack([speeds * 0 + 60, 500 / speeds, speeds])[..., None]
    times = T0 + start + 60 * np.arange(1, len(speeds) + 1)
    return Block(times, values, values[0] == values[0], None, None)


def queue(minutes=40, *, since=20, until=None):
    speeds = np.full((minutes, len(ROAD)), 62.0)
    speeds[since:until, 5:] = 18
    return speeds


def trained(*, places=None):
    """Any score is high enough for it, so only traffic decides what alarms."""
    base = BaseRate(places=places or {})
    return DAY_ONE.model_copy(
        update={
            "training": DAY_ONE.training.model_copy(
                update={"crashes": 1, "stations": list(ROAD.stations)}
            ),
            "hazards": {
                n: Hazard(weights=dict(w), rate=1e-3, base=base) for n, w in PRIORS.items()
            },
            "thresholds": dict.fromkeys(PRIORS, Thresholds(alarm=1e-9, clear=1e-9, balanced=0)),
            "track_records": {"risk": TrackRecord(alarms=50, followed=2)},
        }
    )


def alarms(model, block, name="risk"):
    _, changes = Engine(ROAD, model, LabelSettings()).advance(block)
    return [change for change in changes if change.model == name and change.kind == "raised"]


def test_on_day_one_a_queues_tail_is_named_in_an_operators_words():
    (alarm,) = alarms(DAY_ONE, traffic(queue()))
    assert alarm.why == "traffic at 62 mph is closing on a queue at 18 mph half a mile ahead"
    assert (alarm.calibrated, alarm.precision) == (False, None)
    assert "unknown" in alarm.track_record
    assert max(alarm.mileposts) < 2.5


@pytest.mark.parametrize("mph", [62, 15])
def test_on_day_one_neither_free_flow_nor_a_jam_with_no_tail_alarms(mph):
    assert not alarms(DAY_ONE, traffic(np.full((40, len(ROAD)), mph)))


def test_on_day_one_reports_raise_the_risk_where_they_were_and_only_once_logged():
    def risk(*reports):
        engine = Engine(ROAD, DAY_ONE, LabelSettings())
        engine.crash_feed(live=True)
        for each in reports:
            engine.report(each)
        return engine.advance(traffic(queue(1500, since=1500)))[0].values["risk"]

    gain = risk(report(100, 1.1), report(700, 1.1)) / risk()
    assert (gain[10:1440] == 1).all()
    assert gain[-1, 2] > 1.5 * gain[-1, 8]


def test_a_dangerous_place_never_alarms_in_normal_traffic():
    model, calm = trained(places={"s4": 1000}), traffic(queue(since=40))
    risk = Scorer(ROAD, model).score(calm).values["risk"]
    assert risk[-1, 4] > 100 * risk[-1, 3]
    assert not alarms(model, calm)


def test_an_alarm_gives_its_multiple_of_normal_and_its_track_record():
    alarm, *_ = alarms(trained(), traffic(queue()))
    assert alarm.multiple >= 2
    assert (alarm.calibrated, alarm.precision) == (True, 0.04)
    assert alarm.track_record == "2 of 50 such alarms were followed by a crash"


def test_a_queue_that_forms_every_day_stops_alarming_but_not_at_a_new_hour():
    days = np.tile(queue(1440, since=500, until=530), (5, 1))
    days[-1440 + 900 : -1440 + 930, 5:] = 18
    raised = {divmod((a.time - T0) // 3600, 24) for a in alarms(trained(), traffic(days))}
    assert (0, 8) in raised
    assert {hour for day, hour in raised if day == 4} == {15}


def test_a_sudden_queue_is_an_incident_and_a_slow_one_is_not():
    alarm, *_ = alarms(trained(), traffic(queue()), "incident")
    assert "has fallen from 62 to" in alarm.why
    gradual = queue(200)
    gradual[:, 5:] = np.linspace(62, 18, 200)[:, None]
    assert alarms(trained(), traffic(gradual))
    assert not alarms(trained(), traffic(gradual), "incident")


def test_a_dead_station_is_watched_by_its_neighbours_but_a_dead_stretch_abstains():
    speeds, model = queue(), trained()
    whole = Scorer(ROAD, model).score(traffic(speeds)).values["risk"][-1]
    speeds[:, 3] = NAN
    one_dead = Scorer(ROAD, model).score(traffic(speeds)).values["risk"][-1]
    assert one_dead == pytest.approx(whole, rel=0.5)
    speeds[:, :4] = NAN
    blind = np.isnan(Scorer(ROAD, model).score(traffic(speeds)).values["risk"][-1])
    assert blind.tolist() == [True] * 2 + [False] * 7


def test_a_detector_that_always_reads_low_is_not_a_queue():
    speeds = queue(2880, since=2880)
    speeds[:, 5] = 28
    assert all(alarm.time <= T0 + DAY for alarm in alarms(trained(), traffic(speeds)))


@given(seed=st.integers(0, 2**32), missing=st.floats(0, 0.95))
def test_whatever_is_missing_a_risk_is_a_chance_and_each_reason_has_its_numbers(seed, missing):
    random = np.random.default_rng(seed)
    block = traffic(np.repeat(random.uniform(3, 80, (6, len(ROAD))), 8, axis=0))
    block.values[np.repeat(random.random((3, 6, len(ROAD), 1)) < missing, 8, axis=1)] = NAN
    scores, changes = Engine(ROAD, trained(), LabelSettings()).advance(block)
    assert not any(((each <= 0) | (each >= 1)).any() for each in scores.values.values())
    assert all(change.why and "nan" not in change.why for change in changes)


def test_the_weights_find_the_true_cause_and_never_go_below_zero():
    random = np.random.default_rng(0)
    x = random.normal(size=(len(CONDITIONS), 50_000))
    rates = 0.05 * np.exp(0.8 * x[CONDITIONS.index("tail")] - 0.5 * x[CONDITIONS.index("slow")])
    crashes, ones = random.poisson(rates).astype(float), np.ones(len(rates))
    weights = fit_weights("risk", x, crashes, ones, ones.astype(int))
    assert weights == pytest.approx(dict.fromkeys(weights, 0) | {"tail": 0.8}, abs=0.05)
    assert weights["slow"] == 0


def test_a_base_rate_lends_a_places_crashes_to_its_neighbours_and_never_reaches_zero():
    road, seen = corridor([0, 0.1, 5, 10]), np.zeros((SLOTS, 4))
    seen[17, 0] = 12
    base = BaseRate.fit([road], seen, np.ones_like(seen))
    assert base.places["s0"] > base.places["s1"] > 1 > base.places["s2"] > 0
    assert base.hours[17] > base.hours[16] > 1 > base.hours[4] > 0
