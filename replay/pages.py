"""Reports: one HTML page that needs nothing else, beside its figures as JSON."""

import base64
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from feeds.files import replacing
from replay.display import figure, percent


def panels(count: int, *, height: float = 3.6) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page, with a row of plots."""
    whole = Figure((10, height), layout="constrained")
    return whole, list(whole.subplots(1, count, squeeze=False)[0])


def image(plot: Figure) -> str:
    """As a data address. The browser draws the text, so any script has a font."""
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "crashcast"}):
        plot.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def write_pages(
    folder: Path,
    template: str,
    summary: Mapping[str, Any],
    plots: Mapping[str, Any],
    others: Mapping[str, str] = frozendict(),
) -> None:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters.update(percent=percent, figure=figure, cell=_cell, count="{:,}".format)
    contents = {
        "summary.json": json.dumps(summary, indent=1, allow_nan=False) + "\n",
        "report.html": pages.get_template(template).render(summary=summary, plots=plots),
        **others,
    }
    for name, text in contents.items():
        with replacing(folder / name) as scratch:
            scratch.write_text(text, "utf-8")


def _cell(found: Mapping[str, Any] | None, spec: str = ".2f") -> Markup:
    """A figure over its interval."""
    value, _, interval = figure(found, spec).partition(" ")
    return Markup("{} <small>{}</small>").format(value, interval)
