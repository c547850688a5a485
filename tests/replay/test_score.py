import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from detector.scorer import Scorer
from detector.settings import Settings
from feeds.arrays import HOUR
from feeds.dataset import read_dataset
from feeds.errors import BadInput
from feeds.grid import Grid, Site
from feeds.records import Records
from replay.evaluation.evaluate import evaluate
from replay.score import write_scores


@pytest.fixture(scope="module")
def scored(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("scores") / "scores.parquet"

    def scored(dataset, **span):
        write_scores(dataset, model, path, **span)
        return pd.read_parquet(path).sort_values(["time", "station"], ignore_index=True)

    return scored


@pytest.fixture(scope="module")
def whole(scored, day):
    return scored(day)


def seconds(table):
    return table.time.astype("int64") // 10**6


@settings(max_examples=10)
@given(minute=st.integers(6, 1439))
def test_removing_later_data_changes_no_score(scored, day, whole, minute):
    cut = day.start + minute * 60
    assert_frame_equal(
        scored(day.between(day.start, cut)), whole[seconds(whole) <= cut], check_exact=True
    )


def test_starting_later_changes_no_score(scored, day, whole):
    start = day.start + 9 * HOUR
    expected = whole[seconds(whole) >= start].reset_index(drop=True)
    assert_frame_equal(scored(day, start=start), expected, check_exact=True)


@settings(max_examples=3)
@given(seed=st.integers(0, 2**32))
def test_shuffled_and_repeated_rows_change_no_score(scored, day, whole, tmp_path_factory, seed):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("shuffled")
    rows = Records.join([pages.read() for pages in day.records.values()])
    rows = rows[random.permutation(np.append(np.arange(len(rows)), random.choice(len(rows), 9999)))]
    pyarrow.parquet.write_table(rows.to_arrow(day.network.stations), folder / "records.parquet")
    shutil.copy(day.folder / "stations.csv", folder)
    # Neither is opened.
    (folder / "crashes.csv").write_bytes(b"\0")
    (folder / "cases.csv").write_bytes(b"\0")
    assert_frame_equal(scored(read_dataset(folder, Settings().feed)), whole, check_exact=True)


@settings(max_examples=5)
@given(cells=st.integers(1, 3000))
def test_the_block_size_changes_no_score(day, model, cells):
    def scores(cells):
        morning, parts = day.between(day.start + 6 * HOUR, day.start + 12 * HOUR), []
        site = Site(day.network.corridors[0], day.periods, 60, day.feed)
        grid, scorer = Grid(site), Scorer(site.corridor, model)
        for records in site.blocks(morning.records[0].read(), cells):
            parts.append(list(scorer.score(grid.place(records)).columns.values()))
        return np.concatenate(parts, axis=1)

    assert_array_equal(scores(cells), scores(10**6))


@pytest.mark.parametrize("cells", [1, 777])
def test_the_block_size_changes_no_alarm_count_or_lesson(day, model, cells):
    span = {"start": day.start + 4 * HOUR, "end": day.start + 14 * HOUR}
    usual, other = (evaluate(day, model, Settings(), cells=c, **span) for c in (10**6, cells))
    assert usual.changes
    assert usual.crashes_learned
    assert (other.changes, other.counts) == (usual.changes, usual.counts)


def test_data_coarser_than_the_model_is_refused_and_finer_is_combined(day, model, tmp_path):
    with pytest.raises(BadInput, match="every 300 s"):
        write_scores(replace(day, periods=day.periods * 10), model, tmp_path / "s")
    write_scores(day, model.model_copy(update={"period": 300}), tmp_path / "s")
    assert set(seconds(pd.read_parquet(tmp_path / "s")) % 300) == {0}
