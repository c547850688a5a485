import pytest

from detector.settings import Settings
from feeds.arrays import DAY, NEVER
from feeds.dataset import read_dataset
from replay.evaluation.evaluate import evaluate
from replay.simulate import START, simulate
from replay.training.train import train
from tests.daemon import Daemon
from tests.support import SPLIT


@pytest.fixture(scope="session")
def road(tmp_path_factory):
    """A simulated dataset of two corridors."""
    folder = tmp_path_factory.mktemp("road")
    simulate(folder, stations=22, days=21, seed=1)
    return read_dataset(folder, Settings().feed)


@pytest.fixture(scope="session")
def model(road):
    # A generous budget, so that a day holds many alarms to compare.
    return train(road.between(NEVER, SPLIT), Settings(alarms={"budget": 1.0}))


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.json"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def day(road):
    """An unseen weekday."""
    return road.between(START + 15 * DAY, START + 16 * DAY)


@pytest.fixture(scope="session")
def offline(day, model):
    """What an undisturbed run makes of that day."""
    result = evaluate(day, model, Settings())
    assert len(result.changes) > 50
    assert result.crashes_learned > 1
    return result


@pytest.fixture
def start_daemon(tmp_path):
    """Starts real daemons that share one state folder, and stops them after the test."""
    started = []

    def start(stations, model, **options):
        started.append(Daemon(tmp_path, stations, model, **options))
        return started[-1]

    yield start
    for daemon in started:
        daemon.close()


@pytest.fixture
def daemon(start_daemon, road, model_file):
    return start_daemon(road.folder / "stations.csv", model_file)
