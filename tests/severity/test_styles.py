import numpy as np
import pandas as pd
import pytest

from crashcast import BadInput
from crashcast.severity import fit, styles
from tests.severity.tables import real_file, reference


def trips(count=90):
    """Three ways of driving, in turn. Each driver makes two trips, 45 apart, of the same kind."""
    random = np.random.default_rng(0)
    trip = np.repeat(np.arange(count), 40)
    pace, jerk = np.array([[30, 0.2], [22, 0.8], [12, 2.5]])[trip % 3].T
    return pd.DataFrame(
        {
            "trip": trip,
            "driver": trip % 45,
            "time": np.tile(np.arange(40) / 10, count),
            "speed": pace + random.normal(0, jerk / 10),
            "lateral": random.normal(0, jerk),
        }
    )


def test_real_trips_have_the_features_and_medoids_that_r_finds():
    known = reference("pam_ngsim")
    found, theirs = styles(real_file("ngsim_us101_sample"), distance="euclidean"), known["fits"][0]
    for own, expected in zip(found.trips.to_pylist(), known["features"], strict=True):
        assert own["trip"] == str(expected.pop("vehicle"))
        assert {name: own[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    medoids = {int(each["medoid"]) for each in found.summary["styles"].values()}
    assert medoids == set(theirs["medoid_vehicles"])
    assert found.summary["total_distance"] == pytest.approx(theirs["total_distance"])
    assert found.summary["silhouette"] == pytest.approx(theirs["mean_silhouette"])


def test_the_forest_finds_known_styles_which_then_serve_as_a_covariate():
    found = styles(trips().sample(frac=1, random_state=0))
    assert "".join(found.trips["style"].to_pylist()) == "ABC" * 30
    drivers = np.arange(46)
    counts = {"Driver ID": drivers, "crashes": 1 + 3 * (drivers % 3 == 2), "near": drivers % 2}
    joined = found.join(counts)
    assert joined["style"].to_pylist() == [*"ABC" * 15, None]
    fitted = fit(joined, "crashes + near ~ style", "double-poisson", drop_blank=True, bootstrap=0)
    assert fitted.coefficients["crashes:style[C]"] == pytest.approx(np.log(4))


def test_a_driver_has_every_style_of_their_trips():
    table = trips(12)
    found = styles(table.assign(driver=table.trip // 2), distance="euclidean").trips
    assert found["driver_style"].to_pylist()[:6:2] == ["AB", "AC", "BC"]


def test_a_compass_may_pass_north_in_a_right_turn():
    table = trips(12).drop(columns="lateral")
    found = styles(table.assign(heading_deg=(358 + table.time) % 360), distance="euclidean").trips
    assert found["lat_max"][0].as_py() == pytest.approx(30 * np.pi / 180, rel=0.01)
    assert found["lat_min"][0].as_py() > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="lateral"), "no column for the lateral"),
        (lambda t: t.assign(time=t.time.round()), "its trip has this time twice"),
        (lambda t: t.assign(driver=t.index), "its trip has two drivers"),
        (lambda t: t[t.trip < 3], "3 styles cannot be found in 3 different trips"),
    ],
)
def test_trips_that_cannot_be_used_are_explained(change, message):
    with pytest.raises(BadInput, match=message):
        styles(change(trips(12)))
