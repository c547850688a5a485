"""Running a draft model over its training days, to calibrate it and set its thresholds."""

import numpy as np

from detector.alarm_log import AlarmLog
from detector.labels import Labels
from detector.model import Model, Thresholds, TrackRecord
from detector.scorer import Scorer
from detector.settings import AlarmRules, LabelSettings, Settings
from feeds.arrays import Floats
from feeds.dataset import Dataset
from feeds.errors import BadInput
from feeds.shelf import Shelf
from replay.history import progress
from replay.streams import Stream, ranked, shelve
from replay.training.calibration import Calibration
from replay.training.sample import Point, Sample
from replay.training.thresholds import balanced, by_budget, by_share
from replay.walk import walk


def rehearse(draft: Model, dataset: Dataset, sample: Sample, settings: Settings) -> Model:
    scored = _streams(draft, dataset)
    points = [sample.points[number] for number in dataset.records]
    labels = [sample.labels[number] for number in dataset.records if sample.labels]
    hazards, history, thresholds, records = dict(draft.hazards), None, {}, {}
    with progress("Setting thresholds", len(draft.names)) as advance:
        for name in draft.names:
            rules = settings.labels.for_model(name)
            streams = unseen = scored.pop(name)
            if not any(stream.scored.any() for stream in streams):
                # Counts alone give a hazard nothing to read.
                del hazards[name]
                continue
            if labels and name in hazards:
                calibration = Calibration(streams, labels, rules, draft.timezone)
                hazards[name], streams = calibration.calibrated(hazards[name])
                unseen = calibration.held_out()
            if labels and name == "risk":
                history, _ = Calibration(streams, labels, rules, draft.timezone, flat=True).fit()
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


class _Scoring(Scorer):
    take = Scorer.score


def _streams(draft: Model, dataset: Dataset) -> dict[str, list[Stream]]:
    corridors, shelf = dataset.network.corridors, Shelf()
    streams: dict[str, list[Stream]] = {name: [] for name in draft.names}
    task = "Scoring the training days"
    for run in walk(dataset, draft.period, task, lambda n: _Scoring(corridors[n], draft)):
        for name, stream in shelve(run, run.corridor, draft.period, shelf).items():
            streams[name].append(stream)
    return streams


def _classes(
    streams: list[Stream], points: list[list[Point]], labels: list[Labels], rules: LabelSettings
) -> tuple[Floats, Floats]:
    """The scores of the crashes, and the sorted scores of the non-crash samples."""
    crashes, controls = [], []
    for stream, own in zip(streams, points, strict=True):
        places = [(point.time, point.station, point.crash) for point in own]
        times, stations, crash = np.array(places, int).reshape(-1, 3).T
        _, scores = stream.at_guard(times, stations, rules)
        crashes.append(scores[(scores == scores) & (crash == 1)])
        controls.append(scores[(scores == scores) & (crash == 0)])
    if not labels:
        return np.concatenate(crashes), np.sort(np.concatenate(controls))
    return np.concatenate(crashes), ranked(streams, [each.disturbed for each in labels]).scores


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
