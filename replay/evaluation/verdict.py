"""The plain words that open a report. A difference counts only if its whole interval does."""

from collections.abc import Mapping
from typing import Any

from detector.desk import shown_models
from replay.display import figure
from replay.evaluation.intervals import FEWEST_GROUPS, Estimate

FEWEST_CRASHES = 10
BLIND_SHARE = 0.1  # of crashes that only the model could see, past which a comparison is unfair

_NAMES = frozendict(
    history="history alone", occupancy="occupancy alone", california7="California algorithm 7"
)

type Figures = Mapping[str, Any]


def verdict(summary: Figures) -> list[str]:
    name, models = summary["operator_model"], summary["models"]
    ranking, shown = models[name].get("ranking"), (summary["operators"] or {}).get("shown", {})
    lines = []
    if summary["labels"] == "none":
        lines.append("There is no crash log, so nothing here says whether the alarms are right.")
    elif not ranking or (scored := ranking["crashes"] - ranking["crashes_unscored"]) == 0:
        lines.append("No crash in these days had usable data, so there is no verdict.")
    elif scored < FEWEST_CRASHES or ranking["auc"]["interval"] is None:
        lines.append(
            f"There is no verdict: {scored} crashes had usable data, and it takes "
            f"{FEWEST_CRASHES} or more, on at least {FEWEST_GROUPS} days."
        )
    else:
        for each in shown_models(name):
            if models.get(each, {}).get("ranking"):
                lines += _skill(summary, each)
    lines += [_alarms(each, figures) for each, figures in shown.items()]
    return lines + ([_severity(summary["severity"])] if "severity" in summary else [])


def _severity(found: Figures) -> str:
    if found["crashes"] < FEWEST_CRASHES:
        return f"The severity model cannot be judged on {found['crashes']} crashes with a level."
    gain, margin = found["gain"]["value"], 1.96 * found["gain"]["error"]
    how = "better than" if gain > margin else "worse than" if gain < -margin else "no clear gain on"
    return (
        f"The severity model is {how} the plain shares: it gains {gain:.3f} ({gain - margin:.3f} "
        f"to {gain + margin:.3f}) in log-likelihood on each of {found['crashes']:,} crashes. It "
        f"expected {found['injuries_expected']:.0f} with injury, and {found['injuries']:,} were."
    )


def _skill(summary: Figures, name: str) -> list[str]:
    own = summary["models"][name]
    on_cases = summary["labels"] == "cases"
    key, title = ("matched_auc", "within-stratum AUC") if on_cases else ("auc", "AUC")
    rivals = [
        _against(name, rival, own["ranking"], gain, key, title)
        for rival, gain in own["gain_over"].items()
        if gain[key]["value"] is not None
    ]
    matched = own["ranking"]["matched_auc"]
    if matched["value"] is None:
        return rivals
    # At one place and hour, history has nothing to tell cases apart by.
    coin = (
        f"At the same place and time of day, {name} is {_compared(matched, 0.5)} history alone, "
        f"which is a coin there: {title if on_cases else 'matched AUC'} {figure(matched)}."
    )
    return [coin, *rivals] if on_cases else [*rivals, coin]


def _against(name: str, rival: str, ranking: Figures, gain: Figures, key: str, title: str) -> str:
    value = ranking[key]["value"]
    line = (
        f"{name} is {_compared(gain[key], 0)} {_NAMES[rival]}: {title} {value:.2f} against "
        f"{value - gain[key]['value']:.2f}, a gain of {figure(gain[key], '+.2f')}."
    )
    if gain["blind"] > BLIND_SHARE * ranking["crashes"]:
        line += f" But that baseline had no data for {gain['blind']} of the crashes."
    return line


def _alarms(name: str, skill: Figures) -> str:
    if not skill["alarms"]:
        return f"Operators would have seen no {name} alarm."
    line = f"Operators would have seen {skill['alarms_per_day']['value']:.1f} {name} alarms a day."
    if not skill.get("crashes"):
        return line
    line += (
        f" {skill['followed']} of the {skill['alarms']} met a crash in time, and they caught "
        f"{skill['crashes_caught']} of {skill['crashes']} crashes"
    )
    if not (chance := skill["chance"]):
        return f"{line}."
    by_luck = chance["caught"] * skill["crashes"]
    return f"{line}: {_compared(chance['gain'], 0)} chance, which catches {by_luck:.1f}."


def _compared(found: Estimate, par: float) -> str:
    low, high = found["interval"] or (par, par)
    return "better than" if low > par else "worse than" if high < par else "no better than"
