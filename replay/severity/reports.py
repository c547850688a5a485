"""A fit or a comparison, as report.html and summary.json."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib

from replay.pages import image, write_pages
from replay.severity import plots, tables
from severity.cumulative import Cumulative
from severity.fitted import Fitted
from severity.network import Network
from severity.partial_odds import empirical_logits
from severity.rows import Rows, Source

TEMPLATE = "severity/report.html"


def write_fit(
    fitted: Fitted, table: Source, folder: str | PathLike[str], *, decimal: str = ""
) -> None:
    """`table` is the one that it was fitted to."""
    summary, pictures = fitted.summary(), {}
    with _plain_text():
        if isinstance(fitted, Network):
            caption = "The graph, with the arcs of the severity in red"
            pictures[caption] = image(plots.graph(summary["variables"], fitted.arcs))
        elif isinstance(fitted, Cumulative) and fitted.inputs:
            columns = [*fitted.outcomes, *fitted.inputs]
            rows = Rows.of(table, columns, decimal=decimal).filled(columns, drop=True)
            summary["empirical_logits"] = found = empirical_logits(fitted, rows)
            caption = "Empirical logits. Lines that are not parallel belie proportional odds"
            pictures[caption] = image(plots.empirical_logits(found))
    page = {"title": "A model of severity", "blocks": tables.fit_blocks(summary), "details": []}
    summary["verdict"] = tables.fit_lines(summary)
    write_pages(Path(folder), TEMPLATE, summary, page | {"pictures": pictures})


def write_comparison(summary: Mapping[str, Any], folder: str | PathLike[str]) -> None:
    models, names = summary["models"], summary["levels"] or summary["outcomes"]
    with _plain_text():
        pictures = {
            "Skill on the held-out rows": image(plots.skill(models)),
            "Each total on the held-out rows, from which comes the aggregate MAPE": image(
                plots.totals(models, names)
            ),
        }
    page = {
        "title": "Models of severity, compared",
        "blocks": tables.comparison_blocks(summary),
        "details": tables.comparison_details(summary),
        "pictures": pictures,
    }
    verdict = {"verdict": tables.comparison_lines(summary)}
    write_pages(Path(folder), TEMPLATE, verdict | dict(summary), page)


@contextmanager
def _plain_text() -> Iterator[None]:
    """A category with dollar signs is not mathematics, and the browser has the fonts."""
    with (
        matplotlib.rc_context({"text.parse_math": False}),
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        yield
