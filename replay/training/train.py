"""`train`: fit every model, then set its thresholds."""

from typing import Any

import numpy as np

from detector.classifiers import CLASSIFIERS
from detector.classifiers.base import Options, standard_units
from detector.classifiers.kmeans import KMeans
from detector.classifiers.naive_bayes import NaiveBayes
from detector.classifiers.qda import QDA
from detector.combinations import Combination, combinations
from detector.full_grid import Family
from detector.model import Model, Predictor, Thresholds, Training
from detector.settings import MODELS, Settings
from feeds.arrays import MINUTE, Bools, Floats
from feeds.dataset import Dataset
from feeds.errors import BadInput
from feeds.period import grid_step
from replay.history import check_lanes
from replay.training.harm import fit_harm
from replay.training.hazards import fit_hazards
from replay.training.rehearsal import rehearse
from replay.training.sample import Sample, draw, gather, slices_covered

MIN_CRASHES = 5


def train(dataset: Dataset, settings: Settings) -> Model:
    dataset, step = dataset.placed(), grid_step(dataset.periods)
    options = settings.models.options()
    check_lanes(dataset, [name for name, each in options.items() if each.level == "lane"])
    views = {
        name: Options(combination=each.combination, level=each.level, inputs=each.inputs)
        for name, each in options.items()
    }
    # Slices of one step show how far back the sample's data reaches.
    longest = max(settings.windows.longest, *(view.window.period for view in views.values()))
    minutes = step // MINUTE
    probe = Options(combination=f"{max(longest // minutes * minutes, minutes)}_{minutes}")
    grid = combinations(settings.windows.intervals, settings.windows.longest)
    longest_of = {each.interval: each for each in sorted(grid) if each.fits(step)}
    whole = [Options(combination=str(c), level=options["qda"].level) for c in longest_of.values()]
    whole *= settings.training.full_grid
    sample = draw(dataset, settings)
    fitting = (view for view in views.values() if view.window.fits(step))
    gather(sample, dataset, step, {probe, *fitting, *whole}, settings)
    reach = _reach(dataset, sample, probe)
    supported = [each for each in dict.fromkeys(grid) if each.fits(step) and each.period <= reach]
    for name, view in views.items():
        if not view.window.fits(step) or view.window.period > reach:
            raise BadInput(
                f"{dataset.folder}: cannot support {view.combination} for {name}: it has {step} s "
                f"steps, reaching {reach} minutes back from a case's guard time. "
                f"It supports {', '.join(map(str, supported)) or 'no combination of the grid'}"
            )

    tables = {name: _table(dataset, sample, view) for name, view in views.items()}
    predictors = {
        name: _fit(name, views[name], options[name], *tables[name], seed=settings.training.seed)
        for name in options
    }
    crash = max((crash for _, crash in tables.values()), key=sum)
    families = [
        _family(view, own, *_table(dataset, sample, view), settings)
        for view in whole
        if (own := [each for each in supported if each.interval == view.window.interval])
    ]
    normals, hazards = fit_hazards(dataset, sample, step, settings)
    first, last = dataset.extent
    draft = Model(
        period=step,
        timezone=dataset.feed.timezone,
        training=Training(
            start=first,
            end=min(last, dataset.end),
            stations=[*dataset.network.corridors[number].stations for number in dataset.records],
            crashes=sum(crash),
            controls=len(crash) - sum(crash),
            crashes_left_out=sample.crashes - sum(crash),
            simulated=dataset.simulated,
        ),
        alarms=settings.alarms,
        operator_model=settings.operator_model or "risk",
        predictors=predictors,
        normals=normals,
        hazards=hazards,
        thresholds=dict.fromkeys(MODELS, Thresholds(alarm=0, clear=0, balanced=0)),
    )
    harm, trial = fit_harm(dataset, step, settings.labels, settings.severity.costs)
    extras = {"full_grid": families, "harm": harm, "harm_trial": trial}
    return Model.model_validate(dict(rehearse(draft, dataset, sample, settings)) | extras)


def _table(dataset: Dataset, sample: Sample, view: Options) -> tuple[list[Floats], list[bool]]:
    rows, crash = sample.table(view)
    if min(sum(crash), len(crash) - sum(crash)) < MIN_CRASHES:
        raise BadInput(
            f"{dataset.folder}: too little to train on: {sum(crash)} of its {sample.crashes} "
            f"crashes have a station, data and a control, and {MIN_CRASHES} are needed. A control "
            "is the same weekday and clock time in another week, so train on two weeks or more"
        )
    return rows, crash


def _reach(dataset: Dataset, sample: Sample, probe: Options) -> int:
    """The minutes before the guard time in which most of the sample has data."""
    rows, _ = _table(dataset, sample, probe)
    slices = probe.window.period // probe.window.interval
    known = ~np.isnan(np.concatenate(rows)).reshape(len(rows), slices, -1)
    return slices_covered(known.any(axis=2)) * probe.window.interval


def _fit(
    name: str, view: Options, options: Options, rows: list[Floats], crash: list[bool], *, seed: int
) -> Predictor:
    inputs, x, y = _standardised(name, view, rows, crash)
    classifier = CLASSIFIERS[name].fit(x, y, options=options, seed=seed)
    return Predictor.model_validate(inputs | {"classifier": classifier})


def _family(
    view: Options,
    windows: list[Combination],
    rows: list[Floats],
    crash: list[bool],
    settings: Settings,
) -> Family:
    view, own, seed = (
        view.model_copy(update={"combination": str(windows[-1])}),
        settings.models,
        settings.training.seed,
    )
    inputs, x, y = _standardised(view.combination, view, rows, crash)
    names = ({feature.name for feature in window.features("values")} for window in windows)
    widths = {
        str(w): n
        for w, each in zip(windows, names, strict=True)
        if (n := len(each & {*inputs["columns"]}))
    }
    return Family(
        **inputs,
        widths=widths,
        kmeans=[KMeans.fit(x[:, :n], y, options=own.kmeans, seed=seed) for n in widths.values()],
        naive_bayes=NaiveBayes.fit(x, y, options=own.naive_bayes, seed=seed),
        qda=QDA.fit(x, y, options=own.qda, seed=seed),
    )


def _standardised(
    name: str, view: Options, rows: list[Floats], crash: list[bool]
) -> tuple[dict[str, Any], Floats, Bools]:
    """The fields of its `Inputs`, and the sample in those terms."""
    names = np.array([feature.name for feature in view.window.features(view.inputs)])
    x = np.concatenate(rows)[:, : len(names)]
    y = np.repeat(crash, list(map(len, rows)))
    # A feature that one class never shows cannot be compared.
    used = ~np.isnan(x[y]).all(axis=0) & ~np.isnan(x[~y]).all(axis=0)
    if not used.any():
        raise BadInput(f"{name}: the crashes and the controls have no feature in common")
    centre, scale = standard_units(x[:, used])
    fitted = {"columns": names[used].tolist(), "centre": centre, "scale": scale}
    return dict(view) | fitted, (x[:, used] - centre) / scale, y
