import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.alarms import Alarms
from detector.counts import Counts
from detector.labels import Labels
from detector.ledger import Ledger
from detector.model import Thresholds
from detector.scorer import Scores
from detector.settings import AlarmRules, LabelSettings
from feeds.arrays import DAY
from tests.support import NAN, T0, corridor, report

LEVELS = Thresholds(alarm=2, clear=1.5, balanced=1)
ROAD = corridor([0, 1, 5])


class Books:
    """A ledger for one model, with its alarms."""

    def __init__(self, *reports, **options):
        labels = Labels(ROAD, LabelSettings(), reports)
        self.ledger = Ledger({"qda": LEVELS}, labels, **options)
        self.alarms = Alarms("qda", ROAD, LEVELS, AlarmRules(), 60)

    def enter(self, minutes, scores):
        times, scores = T0 + np.asarray(minutes) * 60, np.asarray(scores, np.float32)
        changes = self.alarms.update(times, scores)
        self.ledger.enter(Scores(times, {"qda": scores}), changes)
        self.ledger.settle(int(times[-1]))
        return self.counts()

    def counts(self):
        return self.ledger.counts()["qda"]


def counts_for(marked, *reports):
    """Ten hours of calm scores, with other scores at the given minutes of the first station."""
    scores = np.zeros((600, 3))
    for minute, score in marked.items():
        scores[minute, 0] = score
    return Books(*reports).enter(range(600), scores)


def test_only_a_score_known_by_the_guard_time_counts():
    assert counts_for({195: 3}, report(200)).flagged("alarm") == (1, 0)
    assert counts_for({196: 3, 194: 3}, report(200)).flagged("alarm") == (0, 0)
    assert counts_for({195: 1}, report(200)).flagged("balanced") == (1, 0)


def test_a_crash_with_no_fresh_score_is_counted_apart():
    gap = dict.fromkeys(range(191, 196), NAN)
    assert counts_for(gap | {190: 3}, report(200)).crashes_flagged_alarm == 1
    counts = counts_for(gap | {190: NAN, 189: 3}, report(200))
    assert (counts.crashes, counts.crashes_unscored) == (0, 1)
    assert "crash" not in counts.rates("alarm")


def test_samples_near_a_crash_or_not_yet_settled_are_not_counted():
    assert counts_for({}).noncrash == 3 * 480
    assert counts_for({}, report(200)).noncrash == 3 * 480 - 2 * 91
    assert counts_for({}, report(480)).crashes == 0


def test_reports_within_a_mile_and_fifteen_minutes_are_one_crash():
    reports = [report(215, 0.1), report(200, 1.1), report(231, 0.1), report(201, 5)]
    crashes = Labels(ROAD, LabelSettings(), reports).crashes()
    assert [((c.time - T0) // 60, c.station) for c in crashes] == [(200, 1), (201, 2), (231, 0)]


def test_an_alarm_catches_a_crash_only_ahead_of_the_guard_and_is_false_only_with_none_near():
    def outcome(start):
        counts = counts_for(dict.fromkeys(range(start, start + 3), 3), report(200, 0.5))
        return counts.crashes_caught, counts.false_alarms

    assert [outcome(start) for start in (100, 193, 194, 300)] == [(0, 1), (1, 0), (0, 0), (0, 1)]


def test_late_corrected_and_withdrawn_reports_correct_the_counts():
    books = Books()
    before = books.enter(range(600), np.zeros((600, 3)))
    books.ledger.report(first := report(200, id="a"))
    assert books.counts() == counts_for({}, first) != before
    books.ledger.report(moved := report(100, 5, id="a"))
    assert books.counts() == counts_for({}, moved)
    books.ledger.report(replace(moved, withdrawn=True))
    assert books.counts() == before


def test_the_counts_trail_and_memory_is_bounded():
    books, sizes = Books(report(200), history=2 * DAY), []
    for day in range(12):
        counts = books.enter(day * 1440 + np.arange(1440), np.zeros((1440, 3)))
        sizes.append(len(pickle.dumps(books.ledger)))
    assert counts == Counts(noncrash=3 * (2 * 1440 + 60))
    assert sizes[-1] <= sizes[6] * 1.01


@settings(max_examples=30)
@given(seed=st.integers(0, 2**32))
def test_counts_kept_up_along_the_way_equal_a_plain_count_at_the_end(seed):
    random = np.random.default_rng(seed)
    minutes = np.cumsum(random.choice([1, 3, 200], 500, p=[0.9, 0.09, 0.01]))
    scores = random.choice([NAN, 0, 1, 2], (500, 3), p=[0.4, 0.2, 0.2, 0.2])
    reports = [report(m, random.choice([0.4, 5, 9])) for m in random.integers(0, minutes[-1], 8)]
    books, unsent = Books(), list(reports)
    for a, b in pairwise(np.unique([0, *random.integers(0, 500, 12), 500])):
        books.enter(minutes[a:b], scores[a:b])
        if unsent:
            books.ledger.report(unsent.pop())
    assert not unsent
    got = books.counts()
    assert got == Books(*reports).enter(minutes, scores)

    crashes = [((c.time - T0) // 60, c) for c in Labels(ROAD, LabelSettings(), reports).crashes()]
    samples = [(m, s, scores[r, s]) for r, m in enumerate(minutes) for s in range(3)]
    samples = [each for each in samples if not np.isnan(each[2])]
    settled = minutes[-1] - 120
    calm = [
        score
        for m, s, score in samples
        if m <= settled
        and not any(
            -30 <= m - t <= 60 and abs(ROAD.mileposts[s] - c.milepost) <= 1 for t, c in crashes
        )
    ]
    seen = [
        [score for m, s, score in samples if s == c.station and t - 10 <= m <= t - 5]
        for t, c in crashes
        if minutes[0] <= t <= settled and c.station is not None
    ]
    assert (got.noncrash, got.crashes_unscored) == (len(calm), seen.count([]))
    for threshold, level in (("alarm", 2), ("balanced", 1)):
        hits = sum(each[-1] >= level for each in seen if each)
        assert got.flagged(threshold) == (hits, sum(score >= level for score in calm))
