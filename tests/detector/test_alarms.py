from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from detector.alarms import Alarms
from detector.model import Thresholds
from detector.settings import AlarmRules
from tests.support import NAN, corridor

LEVELS = {"#": 3.0, "+": 1.5, ".": 0.0, " ": NAN}


def new(mileposts, step=60):
    thresholds = Thresholds(alarm=2, clear=1, balanced=0)
    return Alarms("qda", corridor(mileposts), thresholds, AlarmRules(), step)


def story(*stations, mileposts=None, step=60):
    """Each station's scores are a string: # is above the threshold, + only above the lower one."""
    scores = np.array([[LEVELS[mark] for mark in marks] for marks in stations], np.float32).T
    alarms = new(mileposts or np.arange(len(stations)) / 2, step)
    changes = alarms.update((1 + np.arange(len(scores))) * step, scores)
    return [(c.time // 60, c.reason or c.kind, "".join(s[1] for s in c.stations)) for c in changes]


def test_a_brief_spike_raises_nothing():
    assert story("##.##+##") == []


def test_an_alarm_holds_between_the_thresholds_and_through_a_brief_calm():
    assert story("###+++++++....+.....") == [(3, "raised", "0"), (20, "calm", "0")]


def test_persistence_rounds_up_to_whole_periods():
    assert story(".#.", step=300) == [(10, "raised", "0"), (15, "calm", "0")]


def test_an_alarm_that_loses_its_data_says_so():
    assert story("###     ") == [(3, "raised", "0"), (8, "no_data", "0")]


def test_a_gap_in_time_breaks_persistence_and_clears_on_time():
    alarms = new([0])
    assert alarms.update(np.array([1, 2, 4, 5]) * 60, np.full((4, 1), 3.0)) == []
    changes = alarms.update(np.array([6, 900]) * 60, np.full((2, 1), 3.0))
    assert [(c.time // 60, c.reason) for c in changes] == [(6, None), (11, "no_data")]


def test_neighbours_share_one_alarm_which_follows_the_queue():
    assert story("..###########", "####.........") == [
        (3, "raised", "1"),
        (5, "updated", "01"),
        (9, "updated", "0"),
    ]


def test_distant_stations_have_their_own_until_the_road_between_joins_them():
    assert story("#######", "....###", ".######", mileposts=[0, 1, 2]) == [
        (3, "raised", "0"),
        (4, "raised", "2"),
        (7, "merged", "2"),
        (7, "updated", "012"),
    ]


def test_adjacent_stations_far_apart_are_not_a_stretch():
    assert story("###", "###", "###", mileposts=[0, 2.5, 9]) == [
        (3, "raised", "01"),
        (3, "raised", "2"),
    ]


@given(seed=st.integers(0, 2**32))
def test_blocks_change_nothing_and_every_alarm_is_raised_once_and_cleared_once(seed):
    random = np.random.default_rng(seed)
    times = np.cumsum(random.choice([1, 2, 30], 200, p=[0.94, 0.03, 0.03])) * 60
    times[-1] += 6000
    scores = np.repeat(random.choice(list(LEVELS.values()), (50, 8)), 4, axis=0)
    mileposts = np.cumsum(random.uniform(0.2, 1.5, 8))
    whole = new(mileposts).update(times, scores)

    alarms, cuts = new(mileposts), np.unique([0, *random.integers(0, 200, 30), 200])
    parts = [alarms.update(times[a:b], scores[a:b]) for a, b in pairwise(cuts)]
    assert [*changes for changes in parts] == whole
    for alarm in {change.alarm for change in whole}:
        first, *middle, last = (change.kind for change in whole if change.alarm == alarm)
        assert (first, last) == ("raised", "cleared")
        assert set(middle) <= {"updated"}
