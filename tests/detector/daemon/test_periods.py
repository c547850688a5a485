import pytest

from feeds.stamps import iso
from tests.support import T0


@pytest.fixture
def feed(start_daemon, model_file, tmp_path):
    """Sends the given seconds' rows of a 30 s station `a`, and of `b` where it has one."""
    stations = tmp_path / "stations.csv"
    stations.write_text("station,road,direction,milepost\na,I,N,1\nb,I,N,2")
    daemon = start_daemon(stations, model_file)

    def send(seconds, *, every):
        rows = [(t, "a") for t in seconds] + [(t, "b") for t in seconds if t % every == 0]
        reading = {"volume": 9, "occupancy": 5.5, "speed": 61}
        return daemon.send(
            "records", [{"time": iso(T0 + t), "station": s} | reading for t, s in rows]
        )

    return daemon, send


@pytest.mark.parametrize("every", [60, 90, 300])
def test_a_slower_station_is_named_and_not_scored(feed, every):
    daemon, send = feed
    reply = send(range(0, 7200, 30), every=every)
    assert reply["rejected"] == 0
    assert reply["errors"][0].startswith("station b does not report every 30 s")
    daemon.send("end")
    assert 0 < daemon.metrics()["samples_total", "naive_bayes"] <= 120  # a's minutes alone
    assert daemon.log.read_text().count("station b") == 1


def test_a_station_that_was_only_dropping_records_comes_back(feed):
    _, send = feed
    named = [t for t in range(0, 720, 30) if send([t], every=60)["errors"]]
    assert named == [600, 660]
    assert send([720], every=30)["errors"]
    assert send([750], every=30)["errors"] == []
