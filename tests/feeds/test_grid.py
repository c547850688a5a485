import numpy as np
import pytest
from numpy.testing import assert_allclose

from feeds.grid import Grid
from tests.support import NAN, T0, corridor, records, site


def place(rows, **layout):
    grid = Grid(site(**layout))
    block = grid.place(records(rows))
    return block.values[:, :, 0].transpose(1, 2, 0), (block.times - T0).tolist(), grid.faults


@pytest.mark.parametrize(
    ("period", "rows", "expected"),
    [
        (30, [(0, 10, 4, 60), (30, 30, 8, 40)], (40, 6, 45)),
        (20, [(0, 5, 3, 60), (20, 5, 3, 60), (40, 10, 9, 30)], (20, 5, 45)),
        (60, [(0, 20, 5, 55)], (20, 5, 55)),
        (30, [(1, 10, 4, 60), (31, 30, 8, 40)], (40, 6, 45)),
        (30, [(30, 10, 4, 60)], (20, 4, 60)),
        (30, [(0, NAN, 4, 60), (30, 30, 8, 40)], (60, 6, 50)),
        (30, [(0, 0, 0, 0), (30, 10, 8, 40)], (10, 4, 40)),
    ],
)
def test_parts_combine_into_a_minute(period, rows, expected):
    values, times, _ = place([(t, 0, 0, *rest) for t, *rest in rows], period=period)
    assert times == [60]
    assert_allclose(values[0, 0], expected)


def test_coarse_data_keeps_its_period_and_gives_vehicles_a_minute():
    values, times, _ = place([(0, 0, 0, 100, 5, 60), (600, 0, 0, 50, 5, 60)], period=300, step=300)
    assert times == [300, 900]
    assert values[:, 0, 0].tolist() == [20, 10]


def test_a_missing_lane_is_not_less_traffic():
    values, _, _ = place([(0, 0, 1, 10, 4, 60), (0, 0, 2, 30, 8, 40)], period=60, lanes=3)
    assert_allclose(values[0, 0], (60, 6, 45))


def test_a_lane_first_seen_later_does_not_change_earlier_minutes():
    rows = [(0, 0, 1, 10, 4, 60), (60, 0, 2, 10, 4, 60), (120, 0, 1, 10, 4, 60)]
    assert place(rows, period=60)[0][:, 0, 0].tolist() == [10, 20, 20]


def test_a_reading_for_the_whole_station_is_not_added_to_its_lanes():
    values, _, _ = place([(0, 0, 0, 25, 5, 50), (0, 0, 1, 10, 4, 60)], period=60)
    assert values[0].tolist() == [[25, 5, 50], [10, 4, 60]]


@pytest.mark.parametrize(
    ("reading", "kept", "cause"),
    [
        ((-1, 5, 50), (NAN, 5, 50), "negative"),
        ((5, 5, -np.inf), (5, 5, NAN), "negative"),
        ((255, 5, 50), (NAN, 5, 50), "volume_too_high"),
        ((5, 101, 50), (5, NAN, 50), "occupancy_above_100"),
        ((5, 5, np.inf), (5, 5, NAN), "speed_too_high"),
        ((5, 5, 0), (5, 5, NAN), "vehicles_with_zero_speed"),
        ((0, 0, 65), (0, 0, NAN), "speed_without_vehicles"),
        ((30, 0, 50), (30, NAN, 50), "vehicles_with_zero_occupancy"),
        ((0, 100, 0), (0, 100, NAN), None),  # a standstill
        ((0, 0, 0), (0, 0, NAN), None),  # an empty road
        ((1, 0, 70), (1, 0, 70), None),
    ],
)
def test_impossible_readings_become_missing_and_are_counted(reading, kept, cause):
    values, _, faults = place([(0, 0, 1, *reading)], period=60)
    assert_allclose(values[0, 1], kept)
    assert faults == ({cause: 1} if cause else {})


@pytest.mark.parametrize(
    ("direction", "milepost", "station"),
    [("N", 2.1, 1), ("N", 0.2, 0), ("N", 3.2, 2), ("N", 3.3, None), ("S", 1.3, 0), ("S", 2.5, 0)],
)
def test_a_crash_belongs_to_the_nearest_station_upstream_else_the_nearest(
    direction, milepost, station
):
    mileposts = [0.7, 1.2, 2.2][:: 1 if direction == "N" else -1]
    assert corridor(mileposts, direction=direction).station_at(milepost, 1.0) == station


def test_a_detector_that_reports_faster_than_its_period_loses_its_volume():
    values, _, faults = place([(second, 0, 0, 5, 4, 60) for second in (0, 10, 20)], period=30)
    assert_allclose(values[0, 0], (NAN, 4, 60))
    assert faults == {"volume_period_too_short": 1}
