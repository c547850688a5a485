"""Results on the terminal."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from feeds.table import quoted
lazy from detector.counts import THRESHOLDS
lazy from detector.harm import Trial
lazy from detector.model import Model
lazy from feeds.dataset import Dataset
lazy from feeds.stamps import iso
lazy from replay.send import Outcome

SIMULATED = "Simulated data: this says nothing about accuracy on a real road."


def say(text: str | Table) -> None:
    """Print without markup, so that a user's own text stays as it is."""
    text = printable(text) if isinstance(text, str) else text
    Console(markup=False, highlight=False, emoji=False, soft_wrap=isinstance(text, str)).print(text)


def printable(text: str) -> str:
    """A user's control codes must not work the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def table(*headings: str) -> Table:
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in headings:
        words = heading in ("model", "threshold", "detector", "rule")
        result.add_column(heading, justify="left" if words else "right", no_wrap=words)
    return result


def percent(rate: object) -> str:
    """
    >>> percent(0.5), percent(0.00123), percent(None)
    ('50.0%', '0.12%', '-')
    """
    return f"{rate:.{2 if 0 < rate < 0.01 else 1}%}" if isinstance(rate, float) else "-"


def figure(found: Mapping[str, Any] | float | None, spec: str = ".2f") -> str:
    """
    >>> figure({"value": 0.6, "interval": [0.55, 0.651]}), figure(0.5, ".0%"), figure(None)
    ('0.60 (0.55 to 0.65)', '50%', '-')
    """
    if not isinstance(found, Mapping):
        return "-" if found is None else format(found, spec)
    bounds = " to ".join(format(bound, spec) for bound in found["interval"] or ())
    return figure(found["value"], spec) + f" ({bounds})" * bool(bounds)


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def some(names: Sequence[str], most: int = 10) -> str:
    """
    >>> some("abc", 2)
    'a, b and 1 more'
    """
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def show_input(dataset: Dataset, faults: Mapping[str, int]) -> None:
    if faults:
        say(f"Impossible readings, treated as missing: {listed(faults)}.")
    if dataset.duplicates:
        say(f"Records that repeat a station, lane and time, ignored: {dataset.duplicates:,}.")
    if dataset.simulated:
        say(SIMULATED)


def show_training(model: Model) -> None:
    training = model.training
    start, end = (iso(time, model.timezone) for time in (training.start, training.end))
    say(f"The classifiers learned {training.crashes:,} crashes and {training.controls:,} controls.")
    say(f"The records run from {start} to {end}.")
    if left_out := training.crashes_left_out:
        say(f"Crashes left out, with no station near, no data or no control: {left_out:,}.")
    if "risk" not in model.hazards:
        say("With no speed or occupancy there is no risk or incident model.")
    elif model.hazards["risk"].base is None:
        say("Cases give no base rate, so risk and incident are relative risks, not chances.")
    if model.harm_trial:
        say(_harm_trial(model.harm_trial, kept=bool(model.harm)))
    say(f"Operators will see the warnings of {model.operator_model}.")


def _harm_trial(trial: Trial, *, kept: bool) -> str:
    text = f"Crashes with a severity and data: {trial.crashes:,}, {trial.injuries:,} with injury."
    if trial.unknown:
        words = ", ".join(f"{quoted(word)} ({count:,})" for word, count in trial.unknown.items())
        text += f" Left out, as severity.costs has no such level: {words}."
    if trial.gain is None:
        return f"{text} That is too few for a model, so alarms carry no chance of injury."
    text += (
        f" On {trial.held_out:,} held out, a severity model gains {trial.gain:.4f} each in "
        f"log-likelihood over the plain shares, with a standard error of {trial.error:.4f}. "
    )
    if kept:
        return f"{text}It is kept, so alarms are ordered by expected harm."
    return f"{text}That is not clearly better, so alarms carry no chance of injury."


def show_summary(summary: Mapping[str, Any]) -> None:
    say(f"Evaluated {summary['dataset']} from {summary['from']} to {summary['until']}.")
    models = summary["models"]
    for line in summary["verdict"]:
        say(line)
    if summary["labels"] != "none":
        ranks = table("model", "AUC", "matched AUC", "in riskiest 10%")
        for name, each in (models | summary["baselines"]).items():
            if own := each["ranking"]:
                top = figure(own["caught_in_top"]["10%"], ".0%")
                ranks.add_row(name, figure(own["auc"]), figure(own["matched_auc"]), top)
        say(ranks)
        rates = table(
            "model",
            "threshold",
            "crashes",
            "crash error",
            "by chance",
            "non-crash error",
            "overall error",
        )
        keys = ("crash_error", "chance_crash_error", "noncrash_error", "overall_error")
        for at in THRESHOLDS:
            for name, each in models.items():
                figures = (percent(each[at].get(key)) for key in keys)
                rates.add_row(name, at, str(each["counts"]["crashes"]), *figures)
        say(rates)
    if summary["labels"] != "cases":
        say(f"Alarms raised: {listed({name: each['alarms'] for name, each in models.items()})}.")
    if summary["reports_unplaced"]:
        say(f"Crash reports with no station near, left out: {summary['reports_unplaced']:,}.")


def show_study(summary: Mapping[str, Any]) -> None:
    for line in summary["verdict"]:
        say(line)
    for cause, count in summary["lost"].items():
        say(f"{count:7,} lost: {cause}")


def show_replay(outcome: Outcome) -> None:
    say(f"Records: {listed(outcome.records)}. Crash reports: {listed(outcome.crashes)}.")
    if "crashes" in outcome.errors:
        say(f"The first report rejected: {outcome.errors['crashes']}")
    if outcome.records["late"] or not outcome.records["accepted"] + outcome.records["rejected"]:
        say("Late and duplicate records are not scored. To score them, use a new --state folder.")
