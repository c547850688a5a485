from hypothesis import given
from hypothesis import strategies as st

from detector.daemon.duplicates import Seen
from feeds.arrays import HOUR
from tests.support import records

KEYS = st.tuples(st.integers(0, 60).map(lambda half: half * HOUR // 2), st.integers(0, 1))


@given(st.lists(st.tuples(st.lists(KEYS, min_size=1, max_size=4), st.booleans()), max_size=30))
def test_a_key_is_fresh_once_whatever_has_been_archived_and_forgotten(requests):
    journal, archive, known = [], [], set()
    seen = Seen(lambda start, end: [r[(start <= r.time) & (r.time < end)] for r in archive])
    for position, (keys, checkpoint) in enumerate(requests):
        fresh = seen.fresh(records([(*key, 0, 1, 1, 1) for key in keys]))
        assert len(fresh) == len(set(keys) - known)
        known.update(keys)
        seen.add(fresh, position)
        journal.append(fresh)
        if checkpoint:
            archive += journal
            journal.clear()
            seen.archived(position)
