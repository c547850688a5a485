"""What alarms were worth on an unbroken stream: how many, how often right, and how early."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from detector.alarm_log import AlarmLog, Outcomes
from detector.alarms import Change
from detector.labels import Crash
from detector.model import Thresholds
from feeds.arrays import DAY, FOREVER, MINUTE, NEVER, Bools, Floats, Ints
from replay.evaluation.evaluate import Evaluation
from replay.evaluation.intervals import estimate, share
from replay.streams import alarms
from replay.training.thresholds import by_budget, by_share

SHIFTS = 13  # at most
FLAGGED = (0.001, 0.003, 0.008, 0.02, 0.05)  # the shares of samples that trace the budget curve

type Changes = Mapping[int, list[Change]]  # by corridor


class AlarmSkill:
    """The alarms of one model or baseline."""

    def __init__(self, result: Evaluation, name: str) -> None:
        self._result = result
        self._name = name
        self._rules = result.rules(name)
        self._streams = {number: watch.streams[name] for number, watch in result.watches.items()}
        self.mile_days = sum(stream.mile_days for stream in self._streams.values())
        self._times = np.array([*(c.time for c in each) for each in result.crashes.values()], int)

    def raised(self) -> Changes:
        """By the engine, at the thresholds fixed in training."""
        watches = self._result.watches.items()
        return {n: [c for c in watch.changes if c.model == self._name] for n, watch in watches}

    def as_many_as(self, count: int) -> Changes:
        """A baseline gets its threshold from these days' traffic, but not from their crashes."""
        budget = (count + 0.5) / self.mile_days
        rules = self._result.model.alarms.model_copy(update={"budget": budget})
        return self._at(
            by_budget(
                list(self._streams.values()), self._result.ranked(self._name).scores, 0, rules
            )
        )

    def figures(self, changes: Changes) -> dict[str, Any]:
        result, logs = self._result, self._logs(changes)
        outcomes = self._outcomes(logs, result.crashes)
        # A day counts for the part of it that has records.
        steps = result.steps - 1
        counted = np.repeat([1, 0], [len(outcomes.raised), len(steps)])
        days = result.day(np.append(outcomes.raised - 1, steps))
        per_day = estimate(counted, (1 - counted) * result.model.period / DAY, days)
        minutes_up = (
            np.minimum(outcomes.cleared, result.dataset.extent[1]) - outcomes.raised
        ) / MINUTE
        found = {
            "alarms": len(outcomes.raised),
            "alarms_per_day": per_day,
            "median_minutes_up": _median(minutes_up),
        }
        if result.basis != "crashes":
            return found
        caught, crash_days = outcomes.warned_at < FOREVER, result.day(self._times)
        return found | {
            "followed": int(outcomes.followed.sum()),
            "precision": share(outcomes.followed, None, result.day(outcomes.raised)),
            "crashes": len(caught),
            "crashes_caught": int(caught.sum()),
            "caught": share(caught, None, crash_days),
            "median_lead_minutes": _median((self._times - outcomes.warned_at)[caught] / MINUTE),
            "chance": self._chance(logs, caught, crash_days),
        }

    def by_budget(self) -> list[dict[str, float]]:
        """What other thresholds would have caught."""
        scores, curve = self._result.ranked(self._name).scores, []
        for flagged in FLAGGED:
            logs = self._logs(self._at(by_share(scores, flagged, 0)))
            outcomes = self._outcomes(logs, self._result.crashes)
            point = {
                "share_flagged": flagged,
                "alarms_per_mile_day": len(outcomes.raised) / self.mile_days,
                "caught": float(np.mean(outcomes.warned_at < FOREVER)),
            }
            curve.append(point)
        return curve

    def _chance(
        self, logs: dict[int, AlarmLog], caught: Bools, days: Ints
    ) -> dict[str, Any] | None:
        """The same alarms at the same places and clock times, on the wrong days.

        Moving the crashes back is the same as moving the alarms on, and the last days wrap round.
        """
        first, last = self._result.dataset.extent
        unit = 7 * DAY if last - first >= 21 * DAY else DAY
        turns = -((first - last) // unit)
        hits, tries, followed = np.zeros(len(caught)), np.zeros(len(caught)), []
        for turn in range(1, min(turns, SHIFTS + 1)):
            moved = {
                n: [
                    c._replace(time=first + (c.time - first - turn * unit) % (turns * unit))
                    for c in cs
                ]
                for n, cs in self._result.crashes.items()
            }
            outcomes, seen = self._outcomes(logs, moved), self._watched(moved)
            hits += (outcomes.warned_at < FOREVER) & seen
            tries += seen
            followed.append(outcomes.followed)
        if not tries.any():
            return None
        # A crash that is moved into a gap in the data is no trial.
        watched = self._watched(self._result.crashes) | caught
        chance = watched * np.where(
            tries > 0, hits / np.maximum(tries, 1), hits.sum() / tries.sum()
        )
        scale = watched.sum() * len(followed) / tries.sum()
        return {
            "caught": float(chance.mean()),
            "precision": float(np.mean(followed) * scale) if np.size(followed) else None,
            "gain": estimate(caught - chance, None, days),
        }

    def _at(self, thresholds: Thresholds) -> Changes:
        rules = self._result.model.alarms
        return dict(
            zip(self._streams, alarms(self._streams.values(), thresholds, rules), strict=True)
        )

    def _logs(self, changes: Changes) -> dict[int, AlarmLog]:
        corridors = enumerate(self._result.dataset.network.corridors)
        return {n: AlarmLog(corridor, changes.get(n, ())) for n, corridor in corridors}

    def _outcomes(self, logs: dict[int, AlarmLog], crashes: dict[int, list[Crash]]) -> Outcomes:
        parts = []
        for number, log in logs.items():
            order = np.argsort([crash.time for crash in crashes[number]], stable=True)
            outcomes = log.outcomes([crashes[number][each] for each in order], self._rules)
            parts.append(outcomes._replace(warned_at=outcomes.warned_at[np.argsort(order)]))
        return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))

    def _watched(self, crashes: dict[int, list[Crash]]) -> Bools:
        parts = []
        for number, own in crashes.items():
            found = np.full(len(own), NEVER)
            if stream := self._streams.get(number):
                times, stations = np.array([(c.time, c.station) for c in own], int).reshape(-1, 2).T
                found, _ = stream.at_guard(times, stations, self._rules)
            parts.append(found > NEVER)
        return np.concatenate(parts)


def _median(values: Floats) -> float | None:
    return float(np.median(values)) if len(values) else None
