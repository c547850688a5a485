"""The one engine, live and offline: minutes and reports in, scores and alarm changes out.

It is deterministic, and knows no socket, file or wall clock. Corridors are independent, so each
has its own.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from detector.alarms import Alarms, Change
from detector.classifiers.online import Online
from detector.harm import circumstances
from detector.labels import Labels
from detector.learning import Learner
from detector.ledger import Ledger
from detector.model import Model, TrackRecord
from detector.reasons import Scene, leading_feature
from detector.risk.conditions import EARLIER
from detector.risk.day_one import LocalHistory
from detector.scorer import Scorer, Scores, Traffic
from detector.settings import LabelSettings
from feeds.arrays import FOREVER, MINUTE, NEVER, Ints
from feeds.crashes import Report
from feeds.durable import Durable, Parts
from feeds.grid import Block
from feeds.stations import Corridor


class Engine(Durable):
    now: int  # data time
    labels: Labels
    ledger: Ledger
    _scorer: Scorer
    _alarms: Parts[Alarms]
    _learners: Parts[Learner]
    _history: LocalHistory | None
    _grounds: dict[str, dict[str, Any]]  # of each open alarm
    _read_at: Ints  # when each station last gave a reading
    _paused: bool
    _heard_since: int

    def __init__(
        self,
        corridor: Corridor,
        model: Model,
        rules: LabelSettings,
        *,
        history: int = FOREVER,
        learn: bool = True,
    ) -> None:
        self.now = NEVER
        self.labels = Labels(corridor, rules)
        thresholds = {name: model.thresholds[name] for name in model.names}
        self.ledger = Ledger(thresholds, self.labels, history=history)
        self._corridor = corridor
        self._model = model
        self._familiar = model.knows(corridor)
        self._scorer = Scorer(corridor, model)
        self._alarms = Parts(
            (name, Alarms(name, corridor, levels, model.alarms, model.period))
            for name, levels in thresholds.items()
        )
        self._learners = Parts(
            (name, Learner(predictor.classifier, self.labels))
            for name, predictor in model.predictors.items()
            if learn and isinstance(predictor.classifier, Online)
        )
        self._history = None if model.trained else LocalHistory(self.labels, model.period)
        self._grounds = {}
        self._read_at = np.full(len(corridor), NEVER)
        # With no crash feed every crash would pass for a non-crash, so nothing settles or teaches.
        self._paused = True
        self._heard_since = FOREVER

    @property
    def crashes_learned(self) -> int:
        learners = (*self._learners.values(), self._history)
        return sum(learner.crashes_learned for learner in learners if learner)

    @property
    def open_alarms(self) -> set[str]:
        return set(self._grounds)

    def crash_feed(self, *, live: bool) -> None:
        self._paused = not live
        if live:
            self._heard_since = min(self._heard_since, self.now)
        self._settle()

    def report(self, report: Report) -> None:
        """Take a report. However early it comes, it teaches nothing before its `logged_at`."""
        self.ledger.report(report)

    def advance(self, block: Block) -> tuple[Scores, list[Change]]:
        """Take one or more steps, each newer than any before."""
        traffic = self._scorer.read(block)
        scores = self._score(traffic)
        changes = self._alarm(scores, block)
        self.ledger.enter(scores, changes)
        changes = [self._explained(change, traffic, scores) for change in changes]
        self.now = int(scores.times[-1])
        self._settle()
        return scores, changes

    def warm(self, block: Block) -> Scores:
        """Take steps that another engine has answered for. They raise and count nothing."""
        scores = self._scorer.score(block)
        self._alarm(scores, block)
        for alarms in self._alarms.values():
            alarms.drop()
        self.now = int(scores.times[-1])
        return scores

    def lose_sight(self) -> list[Change]:
        """The feed has fallen silent, so no alarm can be known to hold."""
        changes = [*alarms.drop() for alarms in self._alarms.values()]
        self.ledger.follow(changes)
        return [replace(change, **self._grounds.pop(change.alarm)) for change in changes]

    def _alarm(self, scores: Scores, block: Block) -> list[Change]:
        heard = np.where(block.usable[..., 0], block.times[:, None], self._read_at)
        heard = np.maximum.accumulate(heard)
        self._read_at = heard[-1].copy()
        changes = [
            *alarms.update(scores.times, scores.values[name], scores.gates.get(name), heard)
            for name, alarms in self._alarms.items()
        ]
        return sorted(changes, key=lambda change: change.time)

    def _score(self, traffic: Traffic) -> Scores:
        times, paused = traffic.frame.times, self._paused
        learned = {
            name: learner.score(times, traffic.inputs[name], paused=paused)
            for name, learner in self._learners.items()
        }
        scores = self._scorer.scores(traffic, learned)
        if self._history:
            risk = self._history.correct(times, scores.values["risk"], paused=paused)
            scores.values["risk"] = risk
        return scores

    def _explained(self, change: Change, traffic: Traffic, scores: Scores) -> Change:
        """All of an alarm's events say what its first did."""
        if change.kind == "raised":
            record = self._track_record(change.model, change.time)
            row = int(np.searchsorted(scores.times, change.time))
            stations = map(self._corridor.stations.index, change.stations)
            station = max(stations, key=lambda each: scores.values[change.model][row, each])
            self._grounds[change.alarm] = {
                **self._why(change, traffic, scores, row, station),
                **self._harm(change, traffic, row, station),
                "calibrated": self._model.calibrated(change.model, self._corridor),
                "precision": record.precision,
                "track_record": str(record),
            }
        take = self._grounds.pop if change.kind == "cleared" else self._grounds.__getitem__
        return replace(change, **take(change.alarm))

    def _why(
        self, change: Change, traffic: Traffic, scores: Scores, row: int, station: int
    ) -> dict[str, Any]:
        name = change.model
        if traffic.assessment and name in self._model.hazards:
            scene = Scene(self._corridor, traffic.assessment, row, station)
            weights = self._model.hazards[name].weights
            return {
                "why": scene.why(weights) if self._model.trained else scene.queue_tail(),
                "multiple": round(float(scores.multiples[name][row, station]), 1),
            }
        predictor, learner = self._model.predictors[name], self._learners.get(name)
        classifier = learner.as_of(change.time) if learner else predictor.classifier
        return {
            "why": leading_feature(predictor, classifier, traffic.inputs[name][:, row, station])
        }

    def _harm(self, change: Change, traffic: Traffic, row: int, station: int) -> dict[str, Any]:
        if not (model := self._model).harm:
            return {}
        # The queue behind a crash says nothing of the speed at which it happened.
        lag = EARLIER * (change.model == "incident")
        x = circumstances(traffic.frame.at(np.array([row])), model.timezone, lag=lag)[0, station]
        # A classifier's score is no chance.
        return model.harm.of(x, change.score if change.model in model.hazards else None)

    def _track_record(self, name: str, time: int) -> TrackRecord:
        """That of the training days, if they were on this road, and that made here since."""
        settled = (
            self.ledger.settled if self._paused else time - self.labels.settings.settle * MINUTE
        )
        here = self.ledger.track_record(name, self._heard_since, settled, known=time)
        trained = self._model.track_records.get(name)
        return trained + here if trained and self._familiar else here

    def _settle(self) -> None:
        if not self._paused:
            self.ledger.settle(self.now)
