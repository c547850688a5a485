import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from detector.combinations import Combination, combinations
from detector.windows import Windows
from feeds.grid import Steps


def push(windows, minutes, series, combination):
    """The features, by name, of one detector whose three measures are all `series`."""
    values = np.broadcast_to(np.asarray(series, float)[:, None, None], (3, len(series), 1, 1))
    frame = windows.push(Steps(np.asarray(minutes) * 60, values))
    features = combination.features("both")
    table = frame.features(features, combination.interval, "station")[:, :, 0, 0]
    return pd.DataFrame(table.T, columns=[feature.name for feature in features])


@given(seed=st.integers(0, 2**32), combination=st.sampled_from(combinations([1, 3, 5, 10, 15], 45)))
def test_any_blocks_with_any_gaps_give_what_pandas_does(seed, combination):
    random = np.random.default_rng(seed)
    minutes = np.cumsum(random.choice([1, 2, 7, 44, 45, 500], 90, p=[0.8] + [0.04] * 5))
    series = np.where(random.random(90) < 0.2, np.nan, random.uniform(0, 80, 90))
    whole = push(Windows(step=60, minutes=combination.period), minutes, series, combination)

    windows = Windows(step=60, minutes=combination.period)
    cuts = np.unique([0, *random.integers(0, 90, 8), 90])
    parts = [push(windows, minutes[a:b], series[a:b], combination) for a, b in pairwise(cuts)]
    assert_array_equal(pd.concat(parts), whole)

    period, interval = combination
    dense = pd.Series(series, minutes).reindex(range(minutes[-1] + 1))
    rolling = dense.rolling(interval, min_periods=-(-interval // 2))
    last = period // interval - 1
    assert_allclose(whole[f"speed_mean_{last}"], rolling.mean().shift(last * interval)[minutes])
    if interval > 1:
        assert_allclose(whole.speed_var_0, rolling.var()[minutes], atol=1e-8)


def test_a_year_of_minutes_leaves_no_drift_and_no_more_state():
    random, combination = np.random.default_rng(0), Combination(15, 15)
    windows, sizes = Windows(step=60, minutes=15), set()
    for day in range(365):
        series = random.choice([0.1, 119.9], 1440) + random.normal(0, 1e-7, 1440)
        table = push(windows, 10**7 + day * 1440 + np.arange(1440), series, combination)
        assert not (table.speed_var_0 < 0).any()
        sizes.add(len(pickle.dumps(windows)))
    assert len(sizes) == 1
    minutes, series = 10**7 + 365 * 1440 + np.arange(30), [65.1] * 15 + list(range(15))
    aged = push(windows, minutes, series, combination)
    assert aged.speed_var_0[14] == 0
    assert aged.speed_var_0[29] == 20
    assert_array_equal(
        aged[14:], push(Windows(step=60, minutes=15), minutes, series, combination)[14:]
    )


@pytest.mark.parametrize("text", ["1_1", "10_3", "10", "0_0", "5_10", "300_5", "a_b"])
def test_a_bad_combination_is_refused(text):
    with pytest.raises(ValueError, match="not a combination"):
        Combination.parse(text)
