import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from feeds.period import infer_period
from feeds.records import Records
from feeds.watermark import Gate
from tests.support import T0, records, site


def stamp(second, stations=range(3), lanes=(1, 2)):
    return records([(second, station, lane, 5, 5, 50) for station in stations for lane in lanes])


def running(until=600):
    gate = Gate(site(3))
    for second in range(0, until, 30):
        gate.admit(stamp(second))
    return gate


def test_a_step_closes_as_soon_as_every_live_detector_has_reported_it():
    gate = running()
    gate.admit(stamp(600))
    gate.admit(stamp(630, stations=(0, 1)))
    gate.admit(stamp(630, stations=(2,), lanes=(1,)))
    assert gate.closed - T0 == 600
    closed, _ = gate.admit(stamp(630, stations=(2,), lanes=(2,)))
    assert (gate.closed - T0, len(closed)) == (660, 12)


def test_an_incomplete_step_waits_out_the_grace_and_then_rows_are_late():
    gate = running()
    for second in range(600, 780, 30):
        gate.admit(stamp(second, stations=(0, 1)))
    assert gate.closed - T0 == 600
    gate.admit(stamp(780, stations=(0, 1)))
    assert gate.closed - T0 == 660
    assert gate.admit(stamp(600, stations=(2,))) == (None, 2)


def test_a_lone_survivor_is_followed_in_the_end():
    gate = running()
    for second in range(600, 3600, 30):
        gate.admit(stamp(second, stations=(0,)))
    assert gate.closed - T0 == 3600


def test_one_wrong_clock_moves_nothing():
    gate = running()
    for second in range(0, 900, 30):
        gate.admit(stamp(86400 + second, stations=(2,)))
    assert gate.flush(everything=False) is None
    assert gate.closed - T0 == 600
    assert [gate.admit(stamp(second))[1] for second in range(600, 1200, 30)] == [0] * 20
    assert 1020 <= gate.closed - T0 <= 1200


def test_silence_closes_only_steps_that_hold_rows():
    gate = running()
    assert gate.flush(everything=False) is None
    gate.admit(stamp(600, stations=(0,)))
    assert len(gate.flush(everything=False)) == 2
    assert gate.closed - T0 == 660


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32), size=st.integers(1, 60))
def test_rows_shuffled_within_the_grace_all_pass_in_whole_steps(seed, size):
    random = np.random.default_rng(seed)
    rows = Records.join([stamp(second) for second in range(0, 1200, 30)])
    rows = rows[random.random(len(rows)) > 0.1]
    rows = rows[np.argsort(rows.time + random.uniform(0, 120, len(rows)))]
    where = site(3)
    gate = Gate(where)
    results = [gate.admit(rows[start : start + size]) for start in range(0, len(rows), size)]
    passed = [
        each for each in [*(closed for closed, _ in results), gate.flush(everything=True)] if each
    ]
    assert sum(map(len, passed)) == len(rows)
    steps = np.concatenate([np.unique(where.ends(each)) for each in passed])
    assert (np.diff(steps) > 0).all()


def test_the_period_is_inferred_through_missing_stamps_but_not_too_soon():
    rows = Records.join([stamp(second) for second in (0, 40, 60, 120, 140, 200, 260)])
    assert infer_period(rows[:24], grace=120, final=False) == 0
    assert infer_period(rows, grace=120, final=False) == 20
