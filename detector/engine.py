"""The one engine, live and offline: minutes and reports in, scores and alarm changes out.

It is deterministic, and knows no socket, file or wall clock. Corridors are independent, so each
has its own.
"""

from collections import Counter

import numpy as np

from detector.alarms import Alarms, Change
from detector.classifiers.online import Online
from detector.counts import Counts
from detector.labels import Labels
from detector.learning import Learner
from detector.ledger import Ledger
from detector.model import Model
from detector.scorer import Scorer, Scores, station_scores
from detector.settings import LabelSettings
from feeds.arrays import FOREVER, NEVER
from feeds.crashes import Report
from feeds.grid import Block
from feeds.stations import Corridor


class Engine:
    def __init__(
        self,
        corridor: Corridor,
        model: Model,
        rules: LabelSettings,
        *,
        history: int = FOREVER,
        learn: bool = True,
    ) -> None:
        self.now = NEVER  # data time
        self._model = model
        self._scorer = Scorer(model.period, model.predictors)
        self.samples: Counter[str] = Counter()  # scored, by model
        labels = Labels(corridor, rules)
        thresholds = {name: model.thresholds[name] for name in model.predictors}
        self._ledger = Ledger(thresholds, labels, history=history)
        self._alarms = [
            Alarms(name, corridor, levels, model.alarms, model.period)
            for name, levels in thresholds.items()
        ]
        self._learners = {
            name: Learner(predictor.classifier, labels)
            for name, predictor in model.predictors.items()
            if learn and isinstance(predictor.classifier, Online)
        }
        # With no crash feed every crash would pass for a non-crash, so nothing settles or teaches.
        self._paused = True

    @property
    def crashes_learned(self) -> int:
        return sum(learner.crashes_learned for learner in self._learners.values())

    def crash_feed(self, *, live: bool) -> None:
        self._paused = not live
        self._settle()

    def report(self, report: Report) -> None:
        """Take a report. However early it comes, it teaches nothing before its `logged_at`."""
        self._ledger.report(report)

    def advance(self, block: Block) -> tuple[Scores, list[Change]]:
        """Take one or more steps, each newer than any before."""
        times, inputs = self._scorer.inputs(block)
        values = [
            self._learners[name].score(times, inputs[name], paused=self._paused)
            if name in self._learners
            else station_scores(predictor.classifier, inputs[name])
            for name, predictor in self._model.predictors.items()
        ]
        updates = [alarms.update(times, v) for alarms, v in zip(self._alarms, values, strict=True)]
        changes = sorted([*changes for changes, _ in updates], key=lambda change: change.time)
        scores = Scores(times, np.stack(values))
        self._ledger.enter(scores, np.stack([under for _, under in updates]), changes)
        scored = np.count_nonzero(scores.values == scores.values, axis=(1, 2))
        self.samples.update(dict(zip(self._model.predictors, scored.tolist(), strict=True)))
        self.now = int(times[-1])
        self._settle()
        return scores, changes

    def counts(self) -> dict[str, Counts]:
        return self._ledger.counts()

    def _settle(self) -> None:
        if not self._paused:
            self._ledger.settle(self.now)
