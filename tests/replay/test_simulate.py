import numpy as np
import pytest

from feeds.errors import BadInput
from replay.simulate import simulate
from replay.traffic import CAPACITY, FREE_SPEED, JAM, run_days


def test_a_seed_fixes_the_dataset(tmp_path):
    def written(name, seed):
        simulate(tmp_path / name, stations=3, days=1, seed=seed)
        return [path.read_bytes() for path in sorted((tmp_path / name).iterdir())]

    assert written("a", 1) == written("b", 1) != written("c", 2)


def test_it_never_overwrites_real_data(tmp_path):
    (tmp_path / "stations.csv").write_text("mine")
    with pytest.raises(BadInput, match="already holds"):
        simulate(tmp_path, stations=3, days=1, seed=0)
    assert (tmp_path / "stations.csv").read_text() == "mine"


def test_vehicles_are_conserved_and_queues_form_in_the_rush_hours():
    traffic = run_days(np.zeros(10, int), 12, np.random.default_rng(0))
    assert 0 <= traffic.flow.min() <= traffic.flow.max() <= CAPACITY
    assert np.abs(np.diff(traffic.flow.cumsum(axis=0), axis=2)).max() <= JAM
    hourly = traffic.speed.reshape(24, -1).mean(axis=1)
    assert hourly[3] == pytest.approx(FREE_SPEED)
    assert max(hourly[8], hourly[17]) < FREE_SPEED - 5
    assert all(
        traffic.flow[c.step + 1 : c.step + c.steps, c.day, c.link].max() < 0.6 * CAPACITY
        for c in traffic.collisions
    )
    assert traffic.collisions


def test_the_dataset_is_labelled_and_its_crashes_are_reported_late(road):
    assert road.simulated
    assert all(report.logged_at > report.time for report in road.reports())
