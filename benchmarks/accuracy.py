"""The tables of docs/accuracy.md: every model and baseline, on forward splits of real data.

    python -m benchmarks.accuracy [FOLDER]

FOLDER holds the datasets, and is ../shared/data by default.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from crashcast import Model, Settings, boundary, evaluate, read_dataset, summarise, train
from feeds.arrays import FOREVER, NEVER
from feeds.period import grid_step
from replay.display import figure, percent, say
from replay.training.harm import fit_harm
from tests.support import changed

# The first day judged, and the day after the last. Training takes all the days before.
SPLITS = {
    "chattanooga": {
        "December": ("2020-12-01", "2021-01-01"),
        "January": ("2021-01-01", "2021-02-01"),
        "Test": ("2021-02-01", None),
    },
    "orange": {
        "12 to 14 January": ("2022-01-12", "2022-01-15"),
        "Test": ("2022-01-15", None),
        "Test, from the 18th": ("2022-01-18", None),
    },
}


def judged(learned, dataset, span, settings=None):
    """The summary of a model trained on `learned` before the span. With None, of day one."""
    settings = settings or Settings()
    start, end = (boundary(day, dataset.feed.timezone) if day else FOREVER for day in span)
    model = train(learned.between(NEVER, start), settings) if learned else Model.day_one(settings)
    return summarise(evaluate(dataset, model, settings, start=start, end=end))


def everyone(summary):
    return summary["models"] | summary["baselines"]


def show(title, headings, rows):
    say(f"\n{title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        say(f"| {' | '.join(map(str, row))} |")


def by_split(summaries, key):
    crashes = (summary["models"]["risk"]["ranking"]["crashes"] for summary in summaries.values())
    headings = [f"{split}, {n} crashes" for split, n in zip(summaries, crashes, strict=True)]
    rows = [
        [f"`{name}`", *(figure(everyone(s)[name]["ranking"][key]) for s in summaries.values())]
        for name in everyone(summaries["Test"])
    ]
    show(key, ["", *headings], rows)


def on_test_days(summary):
    rows, alarms = [], []
    for name, each in everyone(summary).items():
        ranking, rates = each["ranking"], each.get("balanced", {})
        errors = (percent(rates.get(f"{kind}_error")) for kind in ("crash", "noncrash", "overall"))
        top = figure(ranking["caught_in_top"]["10%"], ".0%")
        rows.append([f"`{name}`", figure(ranking["matched_auc"]), top, *errors])
        if skill := each.get("alarm_skill"):
            counts = (skill["alarms"], figure(each["alarms_per_mile_day"]), skill["followed"])
            luck = figure(skill["chance"]["caught"] * skill["crashes"], ".1f")
            spans = (figure(skill[f"median_{k}"], ".0f") for k in ("lead_minutes", "minutes_up"))
            alarms.append([f"`{name}`", *counts, skill["crashes_caught"], luck, *spans])
    errors = ("Crash error", "Non-crash error", "Overall error")
    show("Test days", ["", "Matched AUC", "Caught in the riskiest 10%", *errors], rows)
    if alarms:
        counts = ("Alarms", "Per mile and day", "Met a crash", "Crashes caught", "By chance")
        show("Alarms", ["", *counts, "Lead, minutes", "Minutes up"], alarms)
    say("\n" + "\n".join(summary["verdict"]))
    for name in sorted({"risk", "incident"} & summary["models"].keys()):
        bands = summary["models"][name]["ranking"]["calibration"]
        seen, foretold = (sum(band[key] for band in bands) for key in ("crashes", "foretold"))
        say(f"{name} foretold {foretold:.1f} crashes, and there were {seen}.")


def pooled(summaries, name, key):
    """Over several sets of crashes."""
    found = [everyone(summary)[name]["ranking"] for summary in summaries]
    found = [(each[key]["value"], each["crashes"]) for each in found if each]
    return np.average([value for value, _ in found], weights=[crashes for _, crashes in found])


def without(dataset, measure):
    def blanked(records):
        return replace(records, **{measure: getattr(records, measure) * np.nan})

    return changed(dataset, blanked)


def variations(dataset, spans, key):
    """On the validation days."""
    cases = {
        "As shipped": (dataset, None),
        "Reports not moved to their onset": (dataset, Settings(training={"onset": False})),
        "No speed": (without(dataset, "speed"), None),
        "No occupancy": (without(dataset, "occupancy"), None),
    }
    rows = []
    for title, (data, settings) in cases.items():
        summaries = [judged(data, data, span, settings) for span in spans]
        rows.append([title, *(f"{pooled(summaries, n, key):.3f}" for n in ("risk", "incident"))])
    show(f"Variations, {key}", ["", "`risk`", "`incident`"], rows)


def unseen_roads(dataset, span):
    """Each road in turn is judged by a model trained on the others."""
    roads = {number: dataset.network.corridors[number].road for number in dataset.records}
    summaries = []
    for road in sorted(set(roads.values())):
        own = {n: each for n, each in dataset.records.items() if roads[n] == road}
        rest = {n: each for n, each in dataset.records.items() if n not in own}
        summaries.append(judged(replace(dataset, records=rest), _only(dataset, own), span))
    rows = [[f"`{n}`", figure(pooled(summaries, n, "auc"))] for n in everyone(summaries[0])]
    show("Unseen roads", ["", "AUC"], rows)


def _only(dataset, records):
    """These corridors, without the others' crashes."""

    class Part(type(dataset)):
        def reports(self):
            corridor = dataset.network.corridor
            return [r for r in super().reports() if corridor(r.road, r.direction) in records]

    return Part(**vars(dataset) | {"records": records})


def severity(dataset, span):
    """The trial of a severity model on the days before the test, and then on all."""
    settings, step = Settings(), grid_step(dataset.periods)
    for end in (boundary(span[0], dataset.feed.timezone), FOREVER):
        days = dataset.between(NEVER, end)
        harm, trial = fit_harm(days, step, settings.labels, settings.severity.costs)
        if trial:
            say(f"\nSeverity, {'kept' if harm else 'not kept'}: {trial}")


def main(folder="../shared/data"):
    for name, splits in SPLITS.items():
        say(f"\n## {name}")
        dataset = read_dataset(Path(folder, name), Settings().feed)
        key = "auc" if dataset.cases() is None else "matched_auc"
        summaries = {split: judged(dataset, dataset, span) for split, span in splits.items()}
        by_split(summaries, key)
        on_test_days(summaries["Test"])
        variations(dataset, [span for span in splits.values() if span[1]], key)
        severity(dataset, splits["Test"])
        if key == "auc":
            unseen_roads(dataset, splits["Test"])
            say("\nDay one")
            on_test_days(judged(None, dataset, splits["Test"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
