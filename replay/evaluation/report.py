"""An evaluation, written out: report.html, summary.json, and the alarms as JSON lines and CSV."""

import json
from pathlib import Path
from typing import Any

from detector.alarm_log import AlarmLog
from detector.export import HARM_COLUMNS, alarm_row, spreadsheet
from replay.evaluation.evaluate import Evaluation
from replay.evaluation.plots import plots
from replay.pages import write_pages

COLUMNS = (
    *("alarm", "model", "raised_at", "cleared_at", "road", "direction", "stations"),
    *("first_milepost", "last_milepost", "score", "multiple", "calibrated", "precision", "why"),
    *("shadow", "capped", "simulated", "met_a_crash"),
    *HARM_COLUMNS,
)


def write_report(result: Evaluation, summary: dict[str, Any], folder: Path) -> None:
    events = (json.dumps({"number": n} | event) + "\n" for n, event in enumerate(result.events, 1))
    others = {"alarms.jsonl": "".join(events), "alarms.csv": _table(result)}
    write_pages(folder, "evaluation/report.html", summary, plots(result, summary), others)


def _table(result: Evaluation) -> str:
    """One row for each alarm, as it was when raised."""
    cleared = {e["alarm"]: e["time"] for e in result.events if e["kind"] == "cleared"}
    followed = _followed(result) if result.basis == "crashes" else {}
    rows = (
        event | {"cleared_at": cleared.get(alarm), "met_a_crash": followed.get(alarm)}
        for event in result.events
        if event["kind"] == "raised" and (alarm := event["alarm"])
    )
    return spreadsheet(COLUMNS, map(alarm_row, rows))


def _followed(result: Evaluation) -> dict[str, bool]:
    found: dict[str, bool] = {}
    for number, watch in result.watches.items():
        for name in result.model.names:
            own = [change for change in watch.changes if change.model == name]
            met = AlarmLog(watch.corridor, own).outcomes(result.crashes[number], result.rules(name))
            raised = (change.alarm for change in own if change.kind == "raised")
            found |= zip(raised, met.followed.tolist(), strict=True)
    return found
