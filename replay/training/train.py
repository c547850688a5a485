"""`train`: fit every model, then set its thresholds."""

import numpy as np

from detector.classifiers import CLASSIFIERS
from detector.classifiers.base import Options, standard_units
from detector.combinations import combinations
from detector.model import Model, Predictor, Thresholds, Training
from detector.settings import MODELS, Settings
from feeds.arrays import MINUTE, Floats
from feeds.dataset import Dataset
from feeds.errors import BadInput
from feeds.period import grid_step
from replay.history import check_lanes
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
    sample = draw(dataset, settings)
    gather(
        sample,
        dataset,
        step,
        {probe, *(v for v in views.values() if v.window.fits(step))},
        settings,
    )
    reach = _reach(dataset, sample, probe)
    for name, view in views.items():
        if not view.window.fits(step) or view.window.period > reach:
            grid = combinations(settings.windows.intervals, settings.windows.longest)
            usable = [str(each) for each in grid if each.fits(step) and each.period <= reach]
            raise BadInput(
                f"{dataset.folder}: cannot support {view.combination} for {name}: it has {step} s "
                f"steps, reaching {reach} minutes back from a case's guard time. "
                f"It supports {', '.join(usable) or 'no combination of the grid'}"
            )

    tables = {name: _table(dataset, sample, view) for name, view in views.items()}
    predictors = {
        name: _fit(name, views[name], options[name], *tables[name], seed=settings.training.seed)
        for name in options
    }
    crash = max((crash for _, crash in tables.values()), key=sum)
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
    return rehearse(draft, dataset, sample, settings)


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
    x = np.concatenate(rows)
    y = np.repeat(crash, list(map(len, rows)))
    # A feature that one class never shows cannot be compared.
    used = ~np.isnan(x[y]).all(axis=0) & ~np.isnan(x[~y]).all(axis=0)
    if not used.any():
        raise BadInput(f"{name}: the crashes and the controls have no feature in common")
    centre, scale = standard_units(x[:, used])
    classifier = CLASSIFIERS[name].fit((x[:, used] - centre) / scale, y, options=options, seed=seed)
    names = np.array([feature.name for feature in view.window.features(view.inputs)])
    fitted = {"columns": names[used].tolist(), "centre": centre, "scale": scale}
    return Predictor.model_validate(dict(view) | fitted | {"classifier": classifier})
