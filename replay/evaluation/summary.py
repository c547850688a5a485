"""An evaluation's figures, as summary.json holds them."""

from dataclasses import asdict
from typing import Any

import numpy as np

from detector.counts import THRESHOLDS, Counts, Threshold
from detector.desk import shown_models
from feeds.arrays import HOUR
from feeds.stamps import iso
from replay.evaluation.alarm_skill import AlarmSkill
from replay.evaluation.baselines import RIVALS
from replay.evaluation.evaluate import Evaluation
from replay.evaluation.intervals import share
from replay.evaluation.ranking import Ranking
from replay.evaluation.verdict import verdict
from replay.training.harm import judge_harm

FORMAT_VERSION = 1

type Figures = dict[str, Any]


def summarise(result: Evaluation) -> Figures:
    dataset, model = result.dataset, result.model
    models = {name: _errors(result, name) for name in model.names}
    streams = [watch.streams for watch in result.watches.values()]
    baselines: dict[str, Figures] = {
        name: {"rival_of": rival or model.operator_model}
        for name, rival in RIVALS.items()
        if (rival is None or rival in models)
        and any(name in each and each[name].scored.any() for each in streams)
    }
    if result.basis != "none":
        _add_ranking(result, models, baselines)
    # Between the windows of a case-control sample there is no road to raise alarms on.
    if result.basis != "cases":
        _add_alarms(result, models, baselines)
    summary = {
        "format_version": FORMAT_VERSION,
        "dataset": dataset.folder.resolve().name,
        "simulated": result.simulated,
        "from": iso(dataset.extent[0], model.timezone),
        "until": iso(dataset.extent[1], model.timezone),
        "trained_until": iso(model.training.end, model.timezone) if model.trained else None,
        "labels": result.basis,
        "operator_model": model.operator_model,
        "budget": model.alarms.budget,
        "guard": result.settings.labels.guard,
        "detection": result.settings.labels.detection,
        "records": dataset.size,
        "impossible_readings": dict(result.faults),
        "reports_unplaced": result.reports_unplaced,
        "crashes_unsettled": result.crashes_unsettled,
        "crashes_learned": result.crashes_learned,
        "operators": None if result.basis == "cases" else _operators(result),
        "models": models,
        "baselines": baselines,
    }
    if model.harm:
        rules = result.settings.labels
        summary["severity"] = judge_harm(model.harm, dataset, model.period, model.timezone, rules)
    return {"verdict": verdict(summary)} | summary


def _errors(result: Evaluation, name: str) -> Figures:
    predictor = result.model.predictors.get(name)
    view = {"combination": predictor.combination, "level": predictor.level} if predictor else {}
    rates = {str(at): _rates(result, name, at) for at in THRESHOLDS}
    return view | {"counts": asdict(result.counts[name])} | rates


def _rates(result: Evaluation, name: str, threshold: Threshold) -> Figures:
    rates = result.counts[name].rates(threshold)
    row = result.model.names.index(name)
    groups = [Counts(*tally[row].tolist()).errors(threshold) for tally in result.tallies.values()]
    figures: Figures = {}
    for kind, rate in rates.items():
        wrong, counted = np.array([group[kind] for group in groups]).T
        interval = share(wrong, counted, np.arange(len(groups)))["interval"]
        figures |= {f"{kind}_error": rate, f"{kind}_error_interval": interval}
    if "noncrash" in rates:
        # Flagging as often at random would miss this share of the crashes.
        figures["chance_crash_error"] = 1 - rates["noncrash"]
    return figures


def _add_ranking(
    result: Evaluation, models: dict[str, Figures], baselines: dict[str, Figures]
) -> None:
    ranking = Ranking(result)
    for name, figures in (models | baselines).items():
        figures["ranking"] = ranking.figures(name)
    for name, figures in models.items():
        rivals = (rival for rival in baselines if RIVALS[rival] in (None, name))
        figures["gain_over"] = {r: gain for r in rivals if (gain := ranking.gain(name, r))}


def _add_alarms(
    result: Evaluation, models: dict[str, Figures], baselines: dict[str, Figures]
) -> None:
    for name, figures in (models | baselines).items():
        skill = AlarmSkill(result, name)
        rival = models[figures["rival_of"]] if name in baselines else None
        own = skill.figures(skill.as_many_as(rival["alarms"]) if rival else skill.raised())
        figures["alarms"] = own["alarms"]
        figures["alarms_per_mile_day"] = (
            own["alarms"] / skill.mile_days if skill.mile_days else None
        )
        figures["alarm_skill"] = own
        if figures.get("ranking"):
            figures["by_budget"] = skill.by_budget()


def _operators(result: Evaluation) -> Figures:
    """What reached the desk, after the hourly cap."""
    raised = [event for event in result.events if event["kind"] == "raised"]
    shown = {event["alarm"] for event in raised if not event["shadow"]}
    times = np.array([c.time for c in result.changes if c.kind == "raised" and c.alarm in shown])
    in_an_hour = np.searchsorted(times, times + HOUR) - np.arange(len(times))
    kinds = {}
    for name in (n for n in shown_models(result.model.operator_model) if n in result.model.names):
        skill = AlarmSkill(result, name)
        kept = {n: [c for c in each if c.alarm in shown] for n, each in skill.raised().items()}
        kinds[name] = skill.figures(kept)
    return {
        "hourly_cap": result.settings.hourly_cap,
        "capped": sum(event["capped"] for event in raised),
        "most_in_an_hour": int(in_an_hour.max(initial=0)),
        "shown": kinds,
    }
