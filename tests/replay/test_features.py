from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from detector.combinations import Combination, combinations
from detector.settings import Settings
from detector.windows import Windows
from feeds.dataset import read_dataset
from feeds.errors import BadInput
from replay.features import write_features
from replay.walk import walk
from tests import pandas_features
from tests.support import real_data


@pytest.fixture(scope="module")
def nashville():
    folder = real_data("nashville")
    wide = pandas_features.minutes(pd.read_parquet(folder / "records.parquet"), period=30, lanes=4)
    return read_dataset(folder, Settings().feed), wide


@pytest.mark.parametrize("interval", Settings().windows.intervals)
def test_every_combination_equals_pandas_on_nashville(nashville, interval):
    dataset, wide = nashville
    columns = pd.MultiIndex.from_product(
        [pandas_features.MEASURES, dataset.network.stations, range(5)]
    )
    trailing = {
        statistic: frame.reindex(columns=columns).to_numpy().reshape(len(wide), 3, -1, 5)
        for statistic, frame in pandas_features.trailing(wide, interval).items()
    }
    padded = {
        name: np.pad(each, [(45, 0), (0, 0), (0, 0), (0, 0)], constant_values=np.nan)
        for name, each in trailing.items()
    }
    windows, compared = Windows(step=60, minutes=45), 0
    for run in walk(dataset, 60, "", lambda _: SimpleNamespace(take=lambda each: each)):
        for block in run:
            frame = windows.push(block)
            rows = 45 + (frame.times - int(wide.index[0].timestamp())) // 60
            for combination in combinations([interval], 45):
                features = combination.features("both")
                for feature, got in zip(
                    features, frame.features(features, interval, "all"), strict=True
                ):
                    series = padded[feature.statistic][
                        :, pandas_features.MEASURES.index(feature.measure)
                    ]
                    expected = series[rows - feature.slice * interval]
                    if feature.change:
                        expected = expected - series[rows - (feature.slice + 1) * interval]
                    assert np.allclose(got, expected, 1e-9, 1e-7, equal_nan=True), (
                        combination,
                        feature,
                    )
                    compared += np.isfinite(expected).sum()
    assert compared > 1e6


def test_the_file_has_a_row_for_each_lane_and_minute(nashville, tmp_path):
    dataset, wide = nashville
    rows, faults = write_features(dataset, Combination(30, 5), tmp_path / "f.parquet")
    table = pd.read_parquet(tmp_path / "f.parquet").set_index(["time", "station", "lane"])
    assert (len(table), table.index.is_unique, faults["negative"]) == (rows, True, 116)
    expected = pandas_features.trailing(wide.volume, 5)["var"].shift(25).stack(["station", "lane"])
    assert_allclose(table.volume_var_5, expected.reindex(table.index), atol=1e-7)
    assert wide.volume.stack(["station", "lane"]).dropna().index.isin(table.index).all()


def test_five_minute_data_is_never_split_into_minutes(tmp_path):
    orange = read_dataset(real_data("orange"), Settings().feed)
    with pytest.raises(BadInput, match="multiple of 5 minutes"):
        write_features(orange, Combination(9, 3), tmp_path / "f.parquet")
    write_features(orange, Combination(10, 5), tmp_path / "f.parquet")
    table = pd.read_parquet(tmp_path / "f.parquet")
    assert (table.time.dt.minute % 5 == 0).all()
    assert table.speed_var_0.isna().all()
