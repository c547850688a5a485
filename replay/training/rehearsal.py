"""Running a draft model over its training days, to calibrate it and set its thresholds."""

from dataclasses import replace

import numpy as np

from detector.alarm_log import AlarmLog
from detector.labels import Labels
from detector.model import Model, Thresholds, TrackRecord
from detector.scorer import Scorer, Scores
from detector.settings import AlarmRules, LabelSettings, Settings
from feeds.arrays import Floats
from feeds.dataset import Dataset
from feeds.errors import BadInput
from replay.history import progress, walk
from replay.streams import Stream
from replay.training.calibration import Calibration
from replay.training.sample import Point, Sample
from replay.training.thresholds import balanced, by_budget, by_share


def rehearse(draft: Model, dataset: Dataset, sample: Sample, settings: Settings) -> Model:
    scored = {
        grid.site.corridor: Scores.join([*map(Scorer(grid.site.corridor, draft).score, blocks)])
        for _, grid, blocks in walk(dataset, draft.period, "Scoring the training days")
    }
    points = [sample.points[number] for number in dataset.records]
    labels = [sample.labels[number] for number in dataset.records if sample.labels]
    hazards, history, thresholds, records = dict(draft.hazards), None, {}, {}
    with progress("Setting thresholds", len(draft.names)) as advance:
        for name in draft.names:
            rules = settings.labels.for_model(name)
            streams = unseen = [
                Stream(corridor, draft.period, s.times, s.values[name], s.gates.get(name))
                for corridor, s in scored.items()
            ]
            if not any(stream.scored.any() for stream in streams):
                # Counts alone give a hazard nothing to read.
                del hazards[name]
                continue
            if labels and name in hazards:
                calibration = Calibration(streams, labels, rules, draft.timezone)
                hazards[name], streams = calibration.calibrated(hazards[name])
                unseen = calibration.held_out()
            if labels and name == "risk":
                flat = [replace(s, scores=s.scored.astype(np.float32)) for s in streams]
                history, _ = Calibration(flat, labels, rules, draft.timezone).fit()
            crashes, others = _classes(streams, points, labels, rules)
            if not len(crashes) or not len(others):
                raise BadInput(f"{dataset.folder}: {name} has no data at the crashes or controls")
            level = balanced(crashes, others)
            if labels:
                thresholds[name] = by_budget(streams, others, level, draft.alarms)
                records[name] = _track_record(unseen, labels, thresholds[name], draft.alarms, rules)
            else:
                thresholds[name] = by_share(others, draft.alarms.control_share, level)
            advance(1)
    operator = draft.operator_model if draft.operator_model in thresholds else "naive_bayes"
    found = {"hazards": hazards, "history": history, "operator_model": operator}
    alarming = {"thresholds": thresholds, "track_records": records}
    return Model.model_validate(dict(draft) | found | alarming)


def _classes(
    streams: list[Stream], points: list[list[Point]], labels: list[Labels], rules: LabelSettings
) -> tuple[Floats, Floats]:
    """The scores of the crashes, and the sorted scores of the non-crash samples."""
    crashes, others = [], []
    for number, stream in enumerate(streams):
        own = [(point.time, point.station, point.crash) for point in points[number]]
        times, stations, crash = np.array(own, int).reshape(-1, 3).T
        rows = stream.guard_rows(times, stations, rules)
        scores = stream.scores[rows, stations]
        crashes.append(scores[(rows >= 0) & (crash == 1)])
        if labels:
            others.append(stream.scores[stream.scored & ~labels[number].disturbed(stream.times)])
        else:
            others.append(scores[(rows >= 0) & (crash == 0)])
    return np.concatenate(crashes), np.sort(np.concatenate(others))


def _track_record(
    streams: list[Stream],
    labels: list[Labels],
    thresholds: Thresholds,
    alarms: AlarmRules,
    rules: LabelSettings,
) -> TrackRecord:
    followed = np.concatenate(
        [
            AlarmLog(stream.corridor, stream.alarms(thresholds, alarms))
            .outcomes(known.crashes(), rules)
            .followed
            for stream, known in zip(streams, labels, strict=True)
        ]
    )
    return TrackRecord(alarms=len(followed), followed=int(followed.sum()))
