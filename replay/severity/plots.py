"""The pictures of the severity reports."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from replay.pages import panels

ACROSS, MOST_PANELS = 4, 40

type Figures = Mapping[str, Any]


def empirical_logits(found: Figures) -> Figure:
    shown = list(found.items())[:MOST_PANELS]
    rows = -(-len(shown) // ACROSS)
    figure = Figure((10, 2.5 * rows + 0.4), layout="constrained")
    for number, (name, own) in enumerate(shown, 1):
        axes = figure.add_subplot(rows, min(ACROSS, len(shown)), number)
        for cut, logits in own["logits"].items():
            axes.plot(own["at"], logits, "o-", ms=4, label=f"cut {cut}")
        axes.set(title=name, ylabel="Log odds of worse" * (number % ACROSS == 1))
        if isinstance(own["at"][0], str):
            axes.tick_params("x", labelrotation=90, labelsize=8)
        elif len(own["at"]) == 2:
            axes.set_xticks(own["at"])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


def graph(variables: Sequence[str], arcs: Sequence[tuple[str, str]]) -> Figure:
    """Round a ring, where no arc can pass behind a node. The first variable is the severity."""
    parents = {name: [one for one, other in arcs if other == name] for name in variables}
    order = list(TopologicalSorter(parents).static_order())
    figure, (axes,) = panels(1, height=max(6, len(order) / 4))
    turns = np.pi / 2 - 2 * np.pi * np.arange(len(order)) / len(order)
    places = dict(zip(order, zip(np.cos(turns), np.sin(turns), strict=True), strict=True))
    boxes = {}
    for name, place in places.items():
        fill = "#fbe3e0" if name == variables[0] else "#eef3fb"
        box = {"boxstyle": "round,pad=0.5", "fc": fill, "ec": "#556070"}
        boxes[name] = axes.text(*place, name, ha="center", va="center", bbox=box).get_bbox_patch()
    for one, other in arcs:
        colour = "#b3261e" if variables[0] in (one, other) else "#556070"
        arrow = FancyArrowPatch(
            places[one],
            places[other],
            patchA=boxes[one],
            patchB=boxes[other],
            arrowstyle="-|>",
            mutation_scale=16,
            color=colour,
            zorder=4,
        )
        axes.add_patch(arrow)
    axes.set(xlim=(-1.25, 1.25), ylim=(-1.1, 1.1))
    axes.set_axis_off()
    return figure


def skill(models: Figures) -> Figure:
    """The gain of each model, beside the ROC curves if there are any."""
    curves = {name: each["roc_curve"] for name, each in models.items() if "roc_curve" in each}
    figure, (gains, *rest) = panels(1 + bool(curves), height=4.2)
    for number, (name, each) in enumerate(models.items()):
        gain, colour = each["gain"], f"C{number}"
        gains.errorbar(gain["value"], name, xerr=1.96 * (gain["error"] or 0), fmt="o", c=colour)
        if name in curves:
            rest[0].plot(np.linspace(0, 1, len(curves[name])), curves[name], c=colour, lw=1)
    gains.invert_yaxis()
    gains.set_xlabel("Held-out gain for each row, with its 95% interval")
    for axes in rest:
        axes.set(xlabel="1 - specificity", ylabel="Sensitivity", aspect=1)
    return figure


def totals(models: Figures, names: Sequence[str]) -> Figure:
    figure, (axes,) = panels(1, height=3)
    width = 0.8 / len(models)
    for number, (name, each) in enumerate(models.items()):
        actual, expected = (np.array(each["totals"][key], float) for key in ("actual", "expected"))
        error = 100 * (expected - actual) / np.where(actual > 0, actual, np.nan)
        axes.bar(np.arange(len(names)) - 0.4 + (number + 0.5) * width, error, width, label=name)
    axes.set_xticks(range(len(names)), names)
    axes.set_ylabel("Expected over actual, %")
    figure.legend(loc="outside right center", frameon=False)
    return figure
