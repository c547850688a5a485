from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from detector.alarms import Change
from detector.desk import Desk
from feeds.arrays import HOUR
from tests.support import T0


def raised(minute, name, *, model="risk", score=1.0):
    time = T0 + minute * 60
    return Change("raised", name, model, time, time, "I-1", "N", ("s",), (0, 0), score, 0.5)


def shown(desk, *changes):
    return [event["alarm"] for event in desk.events(changes) if not event["shadow"]]


def test_the_last_place_goes_to_the_riskiest_and_shadow_models_take_none():
    changes = [raised(0, "q", model="qda"), raised(1, "i", model="incident")]
    changes += [raised(2, "mild"), raised(2, "grave", score=2.0), raised(60, "x"), raised(61, "y")]
    assert shown(Desk("risk", 2, simulated=False), *changes) == ["i", "grave", "y"]


def test_a_restarted_desk_remembers_the_hour():
    earlier = Desk("risk", 1, simulated=False).events([raised(0, "a")])
    desk = Desk("risk", 1, simulated=False, earlier=earlier)
    assert shown(desk, raised(30, "b")) + shown(desk, raised(0, "a")) == ["a"]


@given(minutes=st.lists(st.integers(0, 300), min_size=1, max_size=60), cap=st.integers(1, 6))
def test_no_hour_holds_more_than_the_cap_in_whatever_order_alarms_come(minutes, cap):
    desk = Desk("risk", cap, simulated=False)
    changes = (raised(minute, str(number)) for number, minute in enumerate(minutes))
    times = np.sort([change.time for change in changes if shown(desk, change)])
    assert len(times) >= min(cap, len(minutes))
    assert (times[cap:] - times[:-cap] >= HOUR).all()


def test_with_a_severity_model_the_last_place_goes_to_the_most_harm():
    likely = replace(raised(0, "likely", score=0.02), expected_harm=400)
    grave = replace(raised(0, "grave", score=0.01), expected_harm=900)
    assert shown(Desk("risk", 1, simulated=False), likely, grave) == ["grave"]
