import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal

from feeds import pages
from feeds.grid import Site
from feeds.records import Records
from feeds.settings import FeedSettings
from feeds.shelf import Shelf
from tests.support import T0, corridor, records

PERIODS = np.array([30, 60, 20])
ROWS = st.tuples(st.integers(0, 2000), st.integers(0, 2), st.integers(0, 2), st.integers(0, 9))


@settings(max_examples=60)
@given(st.lists(st.lists(ROWS, min_size=1), min_size=1), st.booleans(), st.integers(0, 2000))
def test_pieces_in_any_order_read_back_as_if_sorted_at_once(pieces, ordered, second):
    pieces = [records([(*row, 0, 0) for row in (sorted(p) if ordered else p)]) for p in pieces]
    whole = Records.join(pieces).in_order()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "PAGE", 8)
        patch.setattr(pages, "STRIDE", 3)
        binder = pages.Binder(Shelf())
        for piece in pieces:
            binder.add(piece)
        bound, cut = binder.bound(), T0 + second
        assert_equal(vars(bound.read()), vars(whole))
        assert_equal(vars(bound.head(5)), vars(whole[:5]))
        assert_equal(vars(bound.read(cut)), vars(whole[whole.time >= cut]))
        complete = whole.time + PERIODS[whole.station] <= cut
        assert_equal(vars(bound.between(T0, cut, PERIODS).read()), vars(whole[complete]))
        for periods in (PERIODS, PERIODS * 0 + 30):
            site = Site(corridor([0, 1, 2]), periods, 60, FeedSettings())
            legs = list(site.legs(bound, 7))
            assert sum(map(len, legs)) == len(whole)
            ends = [*sorted(set(site.ends(leg).tolist())) for leg in legs]
            assert ends == sorted(set(site.ends(whole).tolist()))
