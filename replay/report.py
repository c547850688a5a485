"""An evaluation, written out: summary.json, report.html and alarms.jsonl."""

import json
from collections import Counter
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from scipy.stats import binomtest

from detector.counts import THRESHOLDS, Counts, Threshold
from feeds.files import replacing
from feeds.stamps import iso
from replay.display import percent
from replay.evaluate import Evaluation

FORMAT_VERSION = 1


def summarise(result: Evaluation, operator_model: str) -> dict[str, Any]:
    dataset, model = result.dataset, result.model
    zone = dataset.feed.timezone or model.timezone
    raised = Counter(change.model for change in result.changes if change.kind == "raised")
    models: dict[str, dict[str, Any]] = {}
    for name, counts in result.counts.items():
        predictor, exposure = model.predictors[name], result.mile_days[name]
        models[name] = {
            "combination": predictor.combination,
            "level": predictor.level,
            "counts": asdict(counts),
        } | {str(at): _rates(counts, at) for at in THRESHOLDS}
        # Between the windows of a case-control sample there is no road to raise alarms on.
        if result.basis != "cases":
            per_mile = raised[name] / exposure if exposure else None
            models[name] |= {"alarms": raised[name], "alarms_per_mile_day": per_mile}
    return {
        "format_version": FORMAT_VERSION,
        "dataset": dataset.folder.resolve().name,
        "simulated": dataset.simulated or model.training.simulated,
        "from": iso(dataset.span[0], zone),
        "until": iso(dataset.span[1] + int(dataset.periods.max()), zone),
        "trained_until": iso(model.training.end, zone),
        "labels": result.basis,
        "operator_model": operator_model,
        "budget": model.alarms.budget,
        "records": dataset.size,
        "impossible_readings": dict(result.faults),
        "reports_unplaced": result.reports_unplaced,
        "crashes_unsettled": result.crashes_unsettled,
        "crashes_learned": result.crashes_learned,
        "models": models,
    }


def write_report(result: Evaluation, summary: dict[str, Any], folder: Path) -> None:
    template = files("replay").joinpath("report.html").read_text()
    pages = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters["percent"] = percent
    tags = {name: summary[name] for name in ("operator_model", "simulated")}
    alarms = [] if result.basis == "cases" else result.changes
    events = ({"number": n} | change.to_event(**tags) for n, change in enumerate(alarms, 1))
    contents = {
        "summary.json": json.dumps(summary, indent=1) + "\n",
        "report.html": pages.from_string(template).render(summary=summary),
        "alarms.jsonl": "".join(json.dumps(event) + "\n" for event in events),
    }
    for name, text in contents.items():
        with replacing(folder / name) as scratch:
            scratch.write_text(text)


def _rates(counts: Counts, threshold: Threshold) -> dict[str, Any]:
    rates = counts.rates(threshold)
    result: dict[str, Any] = {f"{name}_error": rate for name, rate in rates.items()}
    if "crash" in rates:
        # Wilson's interval holds up with few crashes.
        interval = binomtest(*counts.errors(threshold)["crash"]).proportion_ci(method="wilson")
        result["crash_error_interval"] = list(map(float, interval))
    if "noncrash" in rates:
        # Flagging as often at random would miss this share of the crashes.
        result["chance_crash_error"] = 1 - rates["noncrash"]
    return result
