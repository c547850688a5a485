"""An engine that is saved and loaded, at any moment, goes on as if it had not been."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.engine import Engine
from detector.model import Model
from detector.settings import Settings
from feeds.arrays import HOUR
from feeds.grid import Grid, Site


@pytest.mark.parametrize("kind", ["trained", "new stations", "day one"])
def test_saving_and_loading_change_nothing(road, day, model, kind):
    if kind == "day one":
        model = Model.day_one(Settings())
    elif kind == "new stations":
        strangers = [f"other {name}" for name in model.normals.stations]
        normals = type(model.normals)(**dict(model.normals) | {"stations": strangers})
        model = model.model_copy(update={"normals": normals})
    days = road.between(day.start - 8 * HOUR, day.end)
    corridor = road.network.corridors[0]
    grid = Grid(Site(corridor, road.periods, model.period, road.feed))
    blocks = list(
        map(grid.place, grid.site.blocks(days.records[0].read(), cells=len(corridor) * 97))
    )

    def run(breaks):
        engine, outcome = Engine(corridor, model, Settings().labels), []
        engine.crash_feed(live=True)
        for report in days.reports():
            if report.road == corridor.road:
                engine.report(report)
        for number, block in enumerate(blocks):
            if number in breaks:
                saved = json.dumps(engine.save(), allow_nan=False)
                engine = Engine(corridor, model, Settings().labels)
                engine.load(json.loads(saved))
            scores, changes = engine.advance(block)
            values = np.stack(list(scores.values.values())).tobytes()
            outcome.append((values, changes, engine.ledger.counts()))
        return outcome, engine.save()

    expected = run(())
    assert any(changes for _, changes, _ in expected[0])
    assert run(range(len(blocks))) == expected

    @settings(max_examples=3)
    @given(st.sets(st.integers(0, len(blocks) - 1), min_size=1, max_size=3))
    def check(breaks):
        assert run(breaks) == expected

    check()
