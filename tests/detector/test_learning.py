import numpy as np
import pytest

from detector.classifiers.online import Online
from detector.labels import Labels
from detector.learning import Learner
from detector.settings import LabelSettings
from tests.support import T0, corridor, report

MINUTES = np.arange(1, 1440)


def learn(*reports, paused=False):
    """A day in which the one feature is high only at minute 395. Gives the learner and scores."""
    blank = Online(weights=[0], intercept=0, learning_rate=0.1, l2=0)
    learner = Learner(blank, Labels(corridor(), LabelSettings(), reports))
    inputs = np.where(MINUTES == 395, 3.0, -1.0).reshape(1, -1, 1, 1)
    return learner, learner.score(T0 + MINUTES * 60, inputs, paused=paused)[:, 0]


@pytest.mark.parametrize(("logged", "first_change"), [(5, 541), (140, 541), (141, 601), (250, 661)])
def test_a_crash_teaches_on_the_first_hour_when_it_is_both_settled_and_logged(logged, first_change):
    learner, scores = learn(report(400, logged=logged))
    assert MINUTES[np.flatnonzero(scores)[0]] == first_change
    assert learner.crashes_learned == 1
    assert learner.classifier.weights[0] > 0.15


def test_nothing_is_learned_while_the_crash_feed_is_silent():
    assert not learn(report(400), paused=True)[1].any()


def test_a_report_withdrawn_in_time_teaches_nothing_and_a_corrected_one_teaches_once():
    first = report(400, id="a")
    assert learn(first, report(400, id="a", logged=60, withdrawn=True))[0].crashes_learned == 0
    assert learn(first, report(403, id="a", logged=200))[0].crashes_learned == 1
