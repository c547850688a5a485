"""The plots of an evaluation's report."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy import stats

from detector.desk import shown_models
from feeds.arrays import DAY, HOUR
from feeds.stamps import wall_clock
from replay.evaluation.evaluate import Evaluation
from replay.pages import image, panels

_COLOURS = frozendict(
    risk="#0b57d0",
    incident="#b0249b",
    kmeans="#c9a227",
    naive_bayes="#4c9f70",
    qda="#e07b39",
    online="#5fb4c9",
    history="#222222",
    occupancy="#777777",
    california7="#8c564b",
)

type Figures = Mapping[str, Any]


def plots(result: Evaluation, summary: Figures) -> dict[str, str]:
    drawn = {} if result.basis == "cases" else {"day": _day(result)}
    if summary["models"][summary["operator_model"]].get("ranking"):
        drawn |= {"guard": _guard(summary), "budget": _budget(summary)}
        if any(band["foretold"] for _, bands in _calibrated(summary) for band in bands):
            drawn["calibration"] = _calibration(summary)
    return {name: image(figure) for name, figure in drawn.items()}


def _lines(summary: Figures) -> Iterator[tuple[Figures, dict[str, Any]]]:
    """The figures and line style of each model and baseline."""
    for name, figures in (summary["models"] | summary["baselines"]).items():
        if figures["ranking"]:
            width = 2.4 if name in shown_models(summary["operator_model"]) else 1.1
            dashes = "--" if name in summary["baselines"] else "-"
            yield figures, {"label": name, "color": _COLOURS[name], "lw": width, "ls": dashes}


def _legend(figure: Figure, axes: Axes) -> Figure:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _guard(summary: Figures) -> Figure:
    titles = {"auc": "Against all station-time", "matched_auc": "At the same place and time of day"}
    if summary["labels"] == "cases":
        titles = {"matched_auc": "Within strata"}
    figure, row = panels(len(titles))
    for axes, (key, title) in zip(row, titles.items(), strict=True):
        for figures, style in _lines(summary):
            curve = figures["ranking"]["by_guard"]
            guards = [point["guard"] for point in curve]
            axes.plot(guards, np.array([point[key]["value"] for point in curve], float), **style)
            if style["label"] == summary["operator_model"]:
                bounds = [point[key]["interval"] or [np.nan] * 2 for point in curve]
                axes.fill_between(guards, *np.reshape(bounds, (-1, 2)).T, alpha=0.12, lw=0)
        axes.axhline(0.5, color="#bbb", lw=0.8)
        axes.axvline(summary["guard"], color="#bbb", lw=0.8)
        axes.invert_xaxis()
        axes.set(title=title, xlabel="Guard: minutes before the report", ylabel="AUC")
    return _legend(figure, row[0])


def _budget(summary: Figures) -> Figure:
    on_cases = summary["labels"] == "cases"
    figure, row = panels(2 - on_cases)
    for figures, style in _lines(summary):
        tops = figures["ranking"]["caught_in_top"]
        shares = [float(top.removesuffix("%")) / 100 for top in tops]
        row[0].plot([0, *shares], [0, *(each["value"] for each in tops.values())], **style)
        if not on_cases:
            curve = [(each["alarms_per_mile_day"], each["caught"]) for each in figures["by_budget"]]
            row[1].plot(*np.transpose(curve), **style)
            fixed = figures["alarms_per_mile_day"], figures["alarm_skill"]["caught"]["value"]
            row[1].plot(*fixed, "o", color=style["color"])
    row[0].plot([0, 0.5], [0, 0.5], ":", color="#999", label="a coin")
    row[0].set(xlabel=f"Riskiest share of {'controls' if on_cases else 'station-time'}")
    row[0].xaxis.set_major_formatter(PercentFormatter(1, 0))
    if not on_cases:
        row[1].set(xlabel="Alarms per mile and day", xlim=(0, 4 * summary["budget"]))
    for axes in row:
        axes.set(ylabel="Crashes caught", ylim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return _legend(figure, row[0])


def _calibrated(summary: Figures) -> list[tuple[str, list[Figures]]]:
    bands = {n: each["ranking"].get("calibration") for n, each in summary["models"].items()}
    return [(name, own) for name, own in bands.items() if own and own[0]["foretold"] is not None]


def _calibration(summary: Figures) -> Figure:
    models = _calibrated(summary)
    figure, row = panels(len(models))
    for axes, (name, bands) in zip(row, models, strict=True):
        seen = np.array([band["crashes"] for band in bands])
        low = np.nan_to_num(stats.gamma.ppf(0.025, seen))
        errors = [seen - low, stats.gamma.ppf(0.975, seen + 1) - seen]
        edges = np.cumsum([0, *(band["share_of_samples"] for band in bands)]) * 100
        names = [f"{a:.0f}\N{EN DASH}{b:.0f}%" for a, b in pairwise(edges)]
        places = np.arange(len(bands))
        axes.bar(places, [band["foretold"] for band in bands], color="#c5d5ee", label="foretold")
        axes.errorbar(places, seen, errors, fmt="o", color="#222", capsize=3, label="seen")
        axes.set_xticks(places, names, fontsize=8)
        axes.set(title=name, xlabel="Band of scores, from the lowest", ylabel="Crashes")
    return _legend(figure, row[0])


def _day(result: Evaluation) -> Figure:
    """The corridor and day with most crashes, or else most alarms: not those that look best."""
    zone, step = result.model.timezone, result.model.period
    shown = {event["alarm"] for event in result.events if not event["shadow"]}
    crashes, alarms = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
    days = []
    for number, watch in result.watches.items():
        raised = [c.time for c in watch.changes if c.kind == "raised" and c.alarm in shown]
        for tally, when in ((crashes, [c.time for c in result.crashes[number]]), (alarms, raised)):
            tally.update((number, day) for day in result.day(np.array(when, int)).tolist())
        days += [(number, day) for day in np.unique(result.day(watch.speed.times - 1)).tolist()]
    number, day = max(days, key=lambda each: (crashes[each], alarms[each]))
    watch = result.watches[number]
    corridor, pages = watch.corridor, ((p, result.day(p.times - 1) == day) for p in watch.speed)
    parts = [(page.times[rows], page.scores[rows]) for page, rows in pages if rows.any()]
    seen, speeds = map(np.concatenate, zip(*parts, strict=True))
    times = np.arange(seen[0], seen[-1] + 1, step)
    speed = np.full((len(times), len(corridor)), np.nan)
    speed[(seen - times[0]) // step] = speeds
    midnight = int(times[0] - (wall_clock(times[:1], zone)[0] - day * DAY))
    hours = (np.append(times[0] - step, times) - midnight) / HOUR
    posts = corridor.mileposts
    ahead = -0.25 if posts[0] > posts[-1] else 0.25
    edges = np.concatenate([posts[:1] - ahead, (posts[1:] + posts[:-1]) / 2, posts[-1:] + ahead])

    figure, (axes,) = panels(1, height=4.6)
    mesh = axes.pcolormesh(hours, edges, speed.T, cmap="YlOrRd_r", vmin=0, vmax=75, rasterized=True)
    figure.colorbar(mesh, label="Speed, mph", pad=0.01)
    newest: dict[str, Any] = {}
    for change in (change for change in watch.changes if change.alarm in shown):
        if (old := newest.pop(change.alarm, None)) is not None:
            _box(axes, old, change.time, midnight, edges, corridor.stations)
        if change.kind != "cleared":
            newest[change.alarm] = change
    for change in newest.values():
        _box(axes, change, int(watch.speed.times[-1]), midnight, edges, corridor.stations)
    for name in shown_models(result.model.operator_model):
        if name in result.model.names:
            axes.fill([], [], label=f"{name} alarm", **_box_style(name))
    places = [((c.time - midnight) / HOUR, c.milepost) for c in result.crashes[number]]
    axes.plot(*np.reshape(places, (-1, 2)).T, "X", color="k", mec="w", ms=11, label="crash report")
    date = datetime.fromtimestamp(day * DAY, UTC)
    axes.set_title(f"{corridor.name}, {date:%A %Y-%m-%d}", parse_math=False)
    axes.set(xlabel="Hour", ylabel="Milepost; traffic moves up")
    axes.set(xlim=hours[[0, -1]], ylim=edges[[0, -1]])
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def _box(
    axes: Axes, change: Any, until: int, midnight: int, edges: Any, stations: tuple[str, ...]
) -> None:
    if until >= midnight and change.time <= midnight + DAY:
        first, last = (stations.index(change.stations[end]) for end in (0, -1))
        hours = (np.array([change.time, until]) - midnight) / HOUR
        axes.fill_between(hours, edges[first], edges[last + 1], **_box_style(change.model))


def _box_style(name: str) -> dict[str, Any]:
    colour = _COLOURS["incident" if name == "incident" else "risk"]
    return {"facecolor": (colour, 0.25), "edgecolor": colour, "lw": 1.2}
