"""The pictures of a study's report."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from detector.combinations import Combination
from detector.full_grid import METHODS
from replay.pages import image, panels
from replay.study.cells import SETS
from replay.study.variables import FAMILIES

CRASH, CONTROL = "#b3261e", "#0b57d0"

type Figures = Mapping[str, Any]


def plots(summary: Figures) -> dict[str, Any]:
    return {"luck": image(_luck(summary)), "distributions": image(_distributions(summary))}


def heat_maps(summary: Figures) -> dict[str, dict[str, dict[tuple[str, int], list[Figures]]]]:
    """The cells, coloured, by hours, variables, and then classifier and interval."""
    # Wider than the errors met, so that black text can be read on every colour.
    colours, scale = matplotlib.colormaps["RdBu_r"], Normalize(0.2, 0.8)
    maps: dict[str, dict[str, dict[tuple[str, int], list[Figures]]]] = defaultdict(
        lambda: defaultdict(lambda: defaultdict(list))
    )

    def place(cell: Figures) -> tuple[int, ...]:
        period, interval = Combination.parse(cell["combination"])
        return (
            list(SETS).index(cell["variables"]),
            METHODS.index(cell["classifier"]),
            interval,
            period,
        )

    for cell in sorted(summary["cells"], key=place):
        *_, interval, period = place(cell)
        colour = to_hex(colours(scale(np.clip(cell["overall_error"], 0.3, 0.7))))
        row = maps[cell["hours"]][cell["variables"]][cell["classifier"], interval]
        row.append(cell | {"period": period, "colour": colour})
    return maps


def _luck(summary: Figures) -> Figure:
    figure, (axes,) = panels(1, height=2.6)
    axes.hist(summary["luck"]["best_errors"], 20, color="#9aa4b1", label="with shuffled labels")
    axes.axvline(
        summary["best"]["overall_error"], color=CRASH, lw=2.4, label="with the true labels"
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Error of the best cell", ylabel="Shuffles")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _distributions(summary: Figures) -> Figure:
    figure, row = panels(len(summary["distributions"]), height=2.8)
    shares = np.linspace(0, 1, len(next(iter(summary["distributions"].values()))["quantiles"][0]))
    for axes, (name, found) in zip(row, summary["distributions"].items(), strict=True):
        classes = zip(("crash", "control"), (CRASH, CONTROL), found["quantiles"], strict=True)
        for kind, colour, quantiles in classes:
            axes.plot(quantiles, shares, ".", color=colour, ms=4, label=kind)
            if fits := found[kind]:
                family, fit = min(fits.items(), key=lambda each: each[1]["distance"])
                line = np.linspace(0.005, 0.995)
                values = FAMILIES[family].ppf(line, fit["shape"], scale=fit["scale"])
                axes.plot(values, line, color=colour, lw=1)
        low, high = np.min(found["quantiles"]), np.max(np.array(found["quantiles"])[:, -2])
        axes.set(title=name.replace(" ", "\n"), xlim=(low, max(high, low + 1)), yticks=[0, 0.5, 1])
        axes.label_outer()
    row[0].set_ylabel("Share below")
    figure.legend(
        *row[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    return figure
