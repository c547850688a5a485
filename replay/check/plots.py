"""The pictures of a check."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, MaxNLocator

from feeds.arrays import DAY, HOUR, Floats
from replay.check.check import Check
from replay.check.survey import Axis, Survey
from replay.pages import image, panels

MOST_MAPS = 8  # corridors whose speeds are drawn
MOST_ROWS = 600  # in a picture of stations


def plots(result: Check) -> dict[str, object]:
    zone = ZoneInfo(result.summary["timezone"] or "UTC")
    backwards = {c["name"] for c in result.summary["corridors"] if c["runs"] == "backwards"}
    long = [each for each in result.surveys if len(each.corridor) > 1]
    long.sort(key=lambda each: (each.corridor.name not in backwards, -each.usable[:, 0].sum()))
    return {
        "coverage": _coverage(result.surveys, zone),
        "measures": _measures(result),
        "speeds": {s.corridor.name: _speeds(s, result, zone) for s in long[:MOST_MAPS]},
    }


def _coverage(surveys: list[Survey], zone: ZoneInfo) -> str:
    names = [*survey.corridor.stations for survey in surveys]
    usable, failed = (np.hstack([each.pictures[n] for each in surveys]).T for n in (0, 1))
    starts = np.arange(0, len(names), stride := -(-len(names) // MOST_ROWS))
    sizes = np.diff(starts, append=len(names))[:, None]
    usable, failed = (np.add.reduceat(each, starts) / sizes for each in (usable, failed))
    figure, (axes,) = panels(1, height=min(2.5 + len(names) / 25, 7))
    shown = _draw(axes, usable, surveys[0].axis, zone, names[::stride], cmap="Blues", vmax=1)
    faults = np.where(failed > 0, 1.0, np.nan)
    _draw(axes, faults, surveys[0].axis, zone, names[::stride], cmap=ListedColormap(["#e66100"]))
    figure.colorbar(shown, format="{x:.0%}", label="Steps with a reading")
    return image(figure)


def _speeds(survey: Survey, result: Check, zone: ZoneInfo) -> str:
    corridor = survey.corridor
    figure, (axes,) = panels(1, height=3)
    marks = [f"{milepost:.1f}" for milepost in corridor.mileposts]
    shown = _draw(axes, survey.pictures[2].T, survey.axis, zone, marks, cmap="magma", vmax=75)
    axes.invert_yaxis()
    axes.set(ylabel="Milepost, traffic upwards", facecolor="#c9ced6")
    for time, milepost in result.crashes.get(corridor.name, [])[:2000]:
        if (station := corridor.station_at(milepost, 1.0)) is not None:
            axes.plot(_day(time, zone), station, "x", color="#00b0d0", markeredgewidth=2)
    figure.colorbar(shown, label="mph")
    return image(figure)


def _measures(result: Check) -> str:
    sample, dataset = result.sample, result.dataset
    lanes = np.where(sample.lane > 0, 1, dataset.network.lanes[sample.station])
    flow = sample.volume * HOUR / dataset.periods[sample.station] / np.maximum(lanes, 1)
    titles = ("Vehicles an hour" + " in a lane" * bool(lanes.all()), "Speed, mph")
    figure, plots = panels(2)
    for axes, values, title in zip(plots, (flow, sample.speed), titles, strict=True):
        known = np.isfinite(values + sample.occupancy) & (values >= 0) & (sample.occupancy >= 0)
        axes.set(xlabel="Occupancy, %", ylabel=title)
        if known.any():
            x, y = sample.occupancy[known], values[known]
            span = [(0, max(np.quantile(each, 0.999), 1e-3)) for each in (x, y)]
            # Few enough that whole-number readings leave no stripes.
            bins = [
                min(len(np.unique(v[v <= top])), 50)
                for v, (_, top) in zip((x, y), span, strict=True)
            ]
            axes.hist2d(
                x,
                y,
                bins=bins,
                range=np.array(span),
                cmap="viridis",
                norm=LogNorm(1),
                rasterized=True,
            )
        else:
            axes.text(0.5, 0.5, "No readings", ha="center", transform=axes.transAxes)
    return image(figure)


def _draw(
    axes: Axes, values: Floats, axis: Axis, zone: ZoneInfo, names: list[str], **colours: Any
) -> AxesImage:
    start = _day(axis.first - axis.step, zone)
    extent = (start, start + axis.size * axis.width / DAY, len(values) - 0.5, -0.5)
    shown = axes.imshow(
        values, aspect="auto", interpolation="none", extent=extent, vmin=0, **colours
    )
    axes.xaxis.set_major_locator(ticks := dates.AutoDateLocator(tz=zone))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks, tz=zone))  # type: ignore[no-untyped-call]
    axes.yaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    # A dollar sign would start a formula.
    labels = {row: name[:24].replace("$", r"\$") for row, name in enumerate(names)}
    axes.yaxis.set_major_formatter(FuncFormatter(lambda row, _: labels.get(row, "")))
    return shown


def _day(time: int, zone: ZoneInfo) -> float:
    return float(dates.date2num(datetime.fromtimestamp(time, zone)))  # type: ignore[no-untyped-call]
