"""How well scores rank crashes above other traffic, whatever the threshold.

A case with no score counts as a median score, so that abstaining gains nothing.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from detector.risk.hazard import HORIZON
from detector.risk.normals import slots
from feeds.arrays import DAY, MINUTE, Bools, Floats, Ints, ranges
from feeds.cases import Cases
from feeds.stamps import wall_clock
from replay.evaluation.evaluate import Evaluation
from replay.evaluation.intervals import Estimate, estimate, share

SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)  # of the riskiest station-time, or controls
GUARDS = (-10, -5, 0, 5, 10, 15, 20, 30)  # minutes before the report
BANDS = (0, 0.5, 0.8, 0.9, 0.97, 1)  # of scores, from the lowest
MATCHED_DAYS = 28  # either way


@dataclass(frozen=True, eq=False)
class Standing:
    """Where each crash stands."""

    scored: Bools
    beaten: Floats  # the share of all other scores below its own
    place: Floats  # the same, with half of the ties
    wins: Floats  # over its matched controls, with half of the ties


class Ranking:
    def __init__(self, result: Evaluation) -> None:
        self._result = result
        self._stream = result.cases is None
        self._cases = cases = result.cases or _matched(result)
        crashes, controls = np.flatnonzero(cases.crash), np.flatnonzero(~cases.crash)
        controls = controls[np.argsort(cases.stratum[controls], stable=True)]
        own = cases.stratum[crashes]
        self._crash, control = ranges(*np.searchsorted(cases.stratum[controls], (own, own + 1)))
        self._pairs = crashes[self._crash], controls[control]
        self._controls = np.bincount(self._crash, minlength=len(crashes))
        self._groups = result.day(cases.time[crashes]) if self._stream else own
        self._standings: dict[tuple[str, int], Standing] = {}  # by name and guard

    def figures(self, name: str) -> dict[str, Any]:
        """Empty where it scored nothing, or there was no crash."""
        rules = self._result.rules(name)
        scores = self._result.scores_at(self._cases, name, rules)
        rest = self._rest(name, scores)
        if not len(rest) or not len(self._groups):
            return {}
        own = self._standings[name, rules.guard] = self._standing(scores, rest)
        by_guard = []
        for guard in GUARDS:
            then = self._result.scores_at(
                self._cases, name, rules.model_copy(update={"guard": guard})
            )
            # Fragments of data may not reach that far.
            if 2 * np.count_nonzero((then == then)[self._cases.crash]) > own.scored.sum():
                others = rest if self._stream else self._rest(name, then)
                by_guard.append({"guard": guard} | self._aucs(self._standing(then, others)))
        return {
            "crashes": len(own.scored),
            "crashes_unscored": int((~own.scored).sum()),
            **self._aucs(own),
            "caught_in_top": {
                f"{top:.0%}": share(own.beaten >= 1 - top, None, self._groups) for top in SHARES
            },
            "by_guard": by_guard,
            "calibration": self._calibration(name, scores, rest),
        }

    def gain(self, name: str, over: str) -> dict[str, Any]:
        """At the model's guard time, and crash by crash, so that what both get right cancels."""
        rules = self._result.rules(name)
        if (one := self._standings.get((name, rules.guard))) is None:
            return {}
        if (over, rules.guard) not in self._standings:
            scores = self._result.scores_at(self._cases, over, rules)
            if not len(rest := self._rest(over, scores)):
                return {}
            self._standings[over, rules.guard] = self._standing(scores, rest)
        other = self._standings[over, rules.guard]
        gained = Standing(one.scored, one.beaten, one.place - other.place, one.wins - other.wins)
        return self._aucs(gained) | {"blind": int((one.scored & ~other.scored).sum())}

    def _aucs(self, standing: Standing) -> dict[str, Estimate]:
        return {
            "auc": estimate(standing.place, None, self._groups),
            "matched_auc": estimate(standing.wins, self._controls, self._groups),
        }

    def _rest(self, name: str, scores: Floats) -> Floats:
        """Sorted: all station-times, or the controls."""
        if self._stream:
            return self._result.ranked(name).scores
        rest = scores[~self._cases.crash]
        known = rest[rest == rest]
        return np.sort(np.where(rest == rest, rest, np.median(known))) if len(known) else known

    def _standing(self, scores: Floats, rest: Floats) -> Standing:
        crash = self._cases.crash
        median = rest[[(len(rest) - 1) // 2, len(rest) // 2]].mean() if len(rest) else 0
        filled = np.where(scores == scores, scores, median)
        beaten = np.searchsorted(rest, filled[crash]) / max(len(rest), 1)
        tied = np.searchsorted(rest, filled[crash], side="right") / max(len(rest), 1)
        # At a busy hour any score would beat the whole stream's median, so there a gap is a tie.
        paired = scores if self._stream else filled
        gaps = paired[self._pairs[0]] - paired[self._pairs[1]]
        signs = np.nan_to_num(np.sign(gaps))
        wins = np.bincount(self._crash, (signs + 1) / 2, len(beaten)).astype(float)
        return Standing((scores == scores)[crash], beaten, (beaten + tied) / 2, wins)

    def _calibration(self, name: str, scores: Floats, rest: Floats) -> list[dict[str, Any]]:
        """In each band of scores, the crashes seen and those that a hazard foretold."""
        cases, model = self._cases, self._result.model
        hazard, known = model.hazards.get(name), scores == scores
        if self._stream:
            samples = rest
            chances = hazard is not None and hazard.base is not None
            horizons = self._result.ranked(name).stride * model.period / HORIZON
            foretold = -np.log1p(-rest.clip(0, 0.999)) * horizons if chances else None
        else:
            # Within a stratum, the crashes are shared out by relative risk.
            samples, strata = scores[known], cases.stratum[known]
            total, crashes = (np.bincount(strata, x)[strata] for x in (samples, cases.crash[known]))
            foretold = samples / total * crashes if hazard else None
        cuts = np.unique(rest[(np.array(BANDS[1:-1]) * len(rest)).astype(int)])
        bands = []
        for low, high in pairwise([-np.inf, *cuts, np.inf]):
            if (inside := (samples >= low) & (samples < high)).any():
                band = {
                    "mean_score": float(samples[inside].mean(dtype=float)),
                    "share_of_samples": float(inside.mean()),
                    "crashes": int((cases.crash & (scores >= low) & (scores < high)).sum()),
                    "foretold": None if foretold is None else float(foretold[inside].sum()),
                }
                bands.append(band)
        return bands


def _matched(result: Evaluation) -> Cases:
    """Each crash, and its station at the same clock time on other weekdays, or weekend days."""
    zone, rules = result.model.timezone, result.settings.labels
    rows: list[Ints] = [np.empty((4, 0), int)]
    for number, crashes in result.crashes.items():
        watch, first = result.watches.get(number), result.dataset.network.corridors[number].first
        for crash in crashes:
            station, own = crash.station or 0, np.array([crash.time])
            others = own[:0]
            if watch:
                others = crash.time + DAY * np.arange(-MATCHED_DAYS, MATCHED_DAYS + 1)
                # Daylight saving moves the clock.
                others -= wall_clock(others, zone) - others - (wall_clock(own, zone) - own)
                guard = others - rules.guard * MINUTE
                disturbed = watch.labels.disturbed(guard) | watch.labels.disturbed(others)
                alike = slots(others, zone) == slots(own, zone)
                others = others[alike & ~disturbed[:, station]]
            times = np.append(own, others)
            columns = (times, first + station, times == crash.time, len(rows))
            rows.append(np.array(np.broadcast_arrays(*columns)))
    time, stations, crash_rows, strata = np.concatenate(rows, axis=1)
    cases = Cases(time, stations, crash_rows == 1, strata)
    scores = result.scores_at(cases, result.model.operator_model, rules)
    return cases[cases.crash | (scores == scores)]
