import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from feeds.grid import Grid
from feeds.health.rules import RULES
from feeds.settings import FeedSettings
from tests.support import NAN, records, site

STATIONS, LANES = 5, 3
STANDING, EMPTY, CRAWLING = (0, 100, 0), (0, 0, 0), (2, 55, 5)


class Road:
    """Free traffic in 30 s records, which a test then spoils."""

    def __init__(self, minutes=150, stations=STATIONS):
        random = np.random.default_rng(0)
        shape = (2 * minutes, stations, LANES)
        volume = random.integers(7, 14, shape)
        parts = [volume, volume * random.uniform(0.7, 0.9, shape), random.normal(62, 2, shape)]
        self.values = np.stack(parts, axis=-1)

    def set(self, reading, start, stop, station=2, lane=1, every=1):
        lanes = slice(None) if lane is None else lane - 1
        self.values[2 * start : 2 * stop : every, station, lanes] = reading
        return self

    @property
    def records(self):
        period, station, lane = np.indices(self.values.shape[:3]).reshape(3, -1)
        return records(
            np.column_stack([period * 30, station, lane + 1, self.values.reshape(-1, 3)])
        )

    def grid(self, **health):
        own = site(self.values.shape[1], lanes=LANES)
        return Grid(replace(own, feed=FeedSettings(health=health)))

    def failures(self, **health):
        """The first and last minute of each detector's failure by each rule."""
        found = {}
        failed = self.grid(**health).place(self.records).failed
        for minute, station, lane in np.argwhere(failed).tolist():
            key = (station, lane, RULES[failed[minute, station, lane]])
            found[key] = (found.get(key, [minute])[0], minute)
        return found


@pytest.mark.parametrize(
    ("reading", "every", "rule", "minutes"),
    [
        (STANDING, 1, "stuck_on", (11, 73)),
        (EMPTY, 1, "dead", (39, 69)),
        ((9, 7, 60), 1, "flat", (40, 69)),
        ((40, 9, 60), 4, "chattering", (14, 97)),
        ((0, 9, 0), 4, "intermittent", (48, 97)),
        ((9, 0, 60), 1, "intermittent", (19, 98)),
    ],
)
def test_each_fault_is_named_and_the_lane_comes_back(reading, every, rule, minutes):
    road = Road().set(reading, 10, 70, every=every)
    assert road.failures() == {(2, 1, rule): minutes}
    assert road.failures(enabled=False) == {}
    block = road.grid().place(road.records)
    left_out = slice(minutes[0], minutes[1] + 1)
    assert np.isnan(block.values[:, left_out, 2, 1]).all()
    assert_allclose(block.values[:, left_out, 2, 0].mean(axis=1), (60, 8, 62), rtol=0.06)


def test_a_whole_station_is_judged_by_those_on_either_side():
    stuck, dead = (Road().set(each, 10, 70, lane=None).failures() for each in (STANDING, EMPTY))
    assert stuck == {(2, lane, "stuck_on"): (11, 73) for lane in (1, 2, 3)}
    assert dead == {(2, lane, "dead"): (39, 69) for lane in (1, 2, 3)}


@pytest.mark.parametrize(
    ("reading", "rule", "minute"),
    [(STANDING, "stuck_on", 59), (EMPTY, "dead", 239), ((9, 7, 60), "flat", 240)],
)
def test_with_no_witness_the_long_thresholds_decide(reading, rule, minute):
    road = Road(300, stations=1).set(reading, 0, 300, station=0, lane=None)
    assert road.failures()[0, 1, rule] == (minute, 299)
    shorter = dict.fromkeys(("stuck_alone_minutes", "dead_minutes", "flat_minutes"), 20)
    assert road.failures(**shorter)[0, 1, rule][0] in (19, 20)


def test_two_stuck_stations_do_not_vouch_for_each_other():
    failures = Road().set(STANDING, 0, 150, slice(1, 3), None).failures()
    assert failures == {(s, lane, "stuck_on"): (59, 149) for s in (1, 2) for lane in (1, 2, 3)}


def closure(road):
    """Traffic stands at one station at once, and later at each upstream. Beyond, it is empty."""
    road.set(EMPTY, 11, 140, slice(3, None), None)
    for station, minute in ((2, 10), (1, 30), (0, 50)):
        road.set(STANDING, minute, 140, station, None)
    return road


REAL = {
    "a closure": closure,
    "a closure at the first station": lambda road: road.set(
        EMPTY, 11, 140, slice(1, None), None
    ).set(STANDING, 10, 140, 0, None),
    "one lane standing in a jam": lambda road: road.set(
        CRAWLING + np.random.default_rng(1).random((260, 5, 3, 3)), 10, 140, slice(None), None
    ).set(STANDING, 20, 130),
    "a stall that others slow for": lambda road: road.set(STANDING, 10, 25).set(
        (7, 15, 35), 10, 25, lane=2
    ),
    "a car that slows and stops": lambda road: road.set((3, 40, 9), 9, 10).set(STANDING, 10, 50),
    "a closed lane": lambda road: road.set(EMPTY, 10, 140, slice(1, 4)),
    "a quiet night": lambda road: road.set((1, 1, 60), 0, 150, slice(None), None).set(
        EMPTY, 0, 150
    ),
}


@pytest.mark.parametrize("event", REAL)
def test_real_traffic_fails_no_detector(event):
    assert REAL[event](Road()).failures() == {}


@pytest.mark.parametrize(("written", "first"), [(NAN, 0), (0, 10), (-1, 10)])
def test_a_single_loop_gets_an_estimated_speed_until_it_measures_one(written, first):
    road = Road(30).set((10, 10, written), 0, 20).set((10, 10, written), 21, 30)
    block = road.grid().place(road.records)
    # 1,200 vehicles an hour, each 22 feet long, cover a tenth of the road at 50 mph.
    assert_allclose(block.values[2, first:20, 2, 1], 50)
    assert np.isnan(block.values[2, 21:, 2, 1]).all()
    marked = [[minute, 2, lane] for minute in range(first, 20) for lane in (0, 1)]
    assert np.argwhere(block.estimated).tolist() == marked


READINGS = [STANDING, EMPTY, CRAWLING, (9, 7, 60), (40, 9, 60), (0, 9, 0), (9, 0, 60), (9, 7, NAN)]
SPOILS = st.tuples(
    st.sampled_from([*READINGS, (NAN,) * 3]),
    st.integers(0, 30),
    st.integers(30, 90),
    st.integers(0, STATIONS - 1),
    st.sampled_from([1, 2, 3, None]),
    st.integers(1, 3),
)


@settings(max_examples=40)
@given(st.lists(SPOILS, min_size=2, max_size=8), st.integers(1, 40))
def test_neither_the_size_of_blocks_nor_a_restart_changes_a_verdict(spoils, minutes):
    road = Road(100)
    for spoil in spoils:
        road.set(*spoil)
    whole, grid, parts = road.grid(recovery=5).place(road.records), road.grid(recovery=5), []
    for rows in grid.site.blocks(road.records, minutes * STATIONS):
        parts.append(grid.place(rows))
        saved, grid = json.dumps(grid.save()), road.grid(recovery=5)
        grid.load(json.loads(saved))
    for name, axis in (("failed", 0), ("estimated", 0), ("values", 1)):
        joined = np.concatenate([getattr(part, name) for part in parts], axis)
        assert_array_equal(joined, getattr(whole, name))
