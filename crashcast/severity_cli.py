"""`crashcast severity`: its commands."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Context, Option

from feeds.errors import BadInput
lazy from replay.display import say
lazy from replay.history import progress
lazy from replay.severity import tables
lazy from replay.severity.files import with_predictions, write_table
lazy from replay.severity.reports import write_comparison, write_fit
lazy from severity import models
lazy from severity.compare import compare as run_comparison
lazy from severity.network import Network
lazy from severity.options import Options
lazy from severity.styles import styles as find_styles

app = typer.Typer(help="Models of how bad a crash is.", no_args_is_help=True, rich_markup_mode=None)

_MODELS = (
    "ordered-probit, ordered-logit, partial-odds, multinomial, mixed-logit, bayes-net, "
    "double-poisson, bivariate-poisson or inflated-poisson."
)

Table = Annotated[Path, Argument(metavar="TABLE", help="A CSV, Parquet or Excel file.")]
Saved = Annotated[Path, Argument(metavar="MODEL", help="A file from fit --out.")]
Formula = Annotated[str, Option(help="Such as 'severity ~ speed + truck * night'.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
DropBlank = Annotated[bool, Option("--drop-blank", help="Leave out rows with a blank cell.")]
Decimal = Annotated[str, Option(metavar="MARK", help="The decimal mark, where 1,234 is unclear.")]
Out = Annotated[Path, Option(help="The CSV or Parquet file to write.")]

Levels = Annotated[str | None, Option(help="From the least severe, such as O,C,B,A,K.")]
Free = Annotated[
    list[str] | None, Option(metavar="TERM", help="partial-odds: one to free, or all.")
]
Alpha = Annotated[float | None, Option(help="partial-odds: else those with p below this. [0.05]")]
Shared = Annotated[
    list[str] | None, Option(metavar="[LEVELS:]TERM", help="One coefficient for several equations.")
]
Omit = Annotated[list[str] | None, Option(metavar="LEVEL:TERM", help="A coefficient to leave out.")]
Random = Annotated[
    list[str] | None,
    Option(metavar="LEVEL:TERM[=uniform]", help="mixed-logit: one that varies. [by a score test]"),
]
Draws = Annotated[int | None, Option(help="mixed-logit: Halton draws. [200]")]
Score = Annotated[str | None, Option(help="bayes-net: bde, mdl or aic. [mdl]")]
Restarts = Annotated[int | None, Option(help="bayes-net: further climbs. [20]")]
Covariance = Annotated[str | None, Option(metavar="TERMS", help="Poisson: of the shared count.")]
Exposure = Annotated[str | None, Option(metavar="COLUMN", help="Poisson: what scales the counts.")]
Inflation = Annotated[str | None, Option(help="Poisson: discrete, poisson or geometric.")]
Diagonal = Annotated[int | None, Option(help="Poisson: the highest count inflated. [3]")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1)]


@app.command()
def fit(
    context: Context,
    table: Table,
    model: Annotated[str, Option(metavar="NAME", help=_MODELS)],
    formula: Formula,
    as_json: AsJson = False,
    out: Annotated[Path | None, Option(help="A file to save the model in.")] = None,
    report: Annotated[Path | None, Option(help="A folder for a report with plots.")] = None,
    drop_blank: DropBlank = False,
    decimal: Decimal = "",
    levels: Levels = None,
    free: Free = None,
    alpha: Alpha = None,
    shared: Shared = None,
    omit: Omit = None,
    random: Random = None,
    draws: Draws = None,
    score: Score = None,
    restarts: Restarts = None,
    covariance: Covariance = None,
    exposure: Exposure = None,
    inflation: Inflation = None,
    diagonal: Diagonal = None,
    bootstrap: Annotated[int | None, Option(help="Poisson: resamples for errors. [200]")] = None,
    seed: Seed = 0,
) -> None:
    """Fit one model, and print its summary."""
    _apart(out, table)
    fitted = models.fit(table, formula, model, **_options(context))
    if out:
        fitted.save(out)
    if report:
        write_fit(fitted, table, report, decimal=decimal)
    _summarise(fitted.summary(), as_json)


@app.command()
def summary(model: Saved, as_json: AsJson = False) -> None:
    """Print the summary of a saved model."""
    _summarise(models.load(model).summary(), as_json)


@app.command()
def predict(
    table: Table,
    model: Annotated[Path, Option(help="A file from fit --out.")],
    out: Out,
    drop_blank: DropBlank = False,
    decimal: Decimal = "",
) -> None:
    """Write a table again, with each level's chance or each expected count."""
    _apart(out, table)
    found = with_predictions(models.load(model), table, drop_blank=drop_blank, decimal=decimal)
    write_table(found, out)
    blank = found.columns[-1].null_count
    say(f"Wrote {len(found):,} rows to {out}." + f" {blank:,} have no prediction." * bool(blank))


@app.command()
def infer(
    model: Saved,
    given: Annotated[list[str] | None, Option(metavar="NAME=STATE", help="Evidence.")] = None,
    as_json: AsJson = False,
) -> None:
    """Ask a Bayesian network for every chance, and the most probable explanation."""
    if not isinstance(network := models.load(model), Network):
        raise BadInput(f"{model}: it is {network.model}, and only a bayes-net takes evidence")
    evidence = {name: state for name, _, state in (each.rpartition("=") for each in given or ())}
    if "" in evidence or len(evidence) < len(given or ()):
        raise BadInput("--given: name each variable once, as in --given weather=rain")
    explanation, chances = network.explain(evidence), network.infer(evidence)
    blocks = (tables.beliefs(chances), tables.explanation(explanation))
    _print({"chances": chances, "explanation": explanation}, as_json, [], blocks)


@app.command()
def compare(
    context: Context,
    table: Table,
    formula: Formula,
    model: Annotated[list[str] | None, Option(metavar="NAME", help="[all that apply]")] = None,
    out: Annotated[Path, Option(help="The folder for the report.")] = Path("severity-report"),
    period: Annotated[str, Option(metavar="COLUMN", help="Of years or dates.")] = "",
    since: Annotated[str, Option("--from", help="Hold out its rows from this on.")] = "",
    folds: Annotated[int | None, Option(help="Else cross-validate with so many. [5]")] = None,
    severe: Annotated[str, Option(metavar="LEVEL", help="The least that is. [the second]")] = "",
    as_json: AsJson = False,
    drop_blank: DropBlank = False,
    decimal: Decimal = "",
    levels: Levels = None,
    free: Free = None,
    alpha: Alpha = None,
    shared: Shared = None,
    omit: Omit = None,
    random: Random = None,
    draws: Draws = None,
    score: Score = None,
    restarts: Restarts = None,
    covariance: Covariance = None,
    exposure: Exposure = None,
    inflation: Inflation = None,
    diagonal: Diagonal = None,
    seed: Seed = 0,
) -> None:
    """Set models side by side, on a held-out period or by cross-validation."""
    split: dict[str, Any] = {"period": period, "since": since, "folds": folds, "severe": severe}
    with progress("Comparing", 1) as advance:
        found = run_comparison(
            table, formula, model or (), advance=advance, **split | _options(context)
        )
    write_comparison(found, out)
    lines = [*tables.comparison_lines(found), f"Wrote report.html and summary.json to {out}."]
    _print(found, as_json, lines, tables.comparison_blocks(found))


@app.command()
def styles(
    table: Table,
    out: Out,
    join: Annotated[
        Path | None, Option(help="A table of drivers or trips, to write with its styles instead.")
    ] = None,
    clusters: int = 3,
    distance: Literal["forest", "euclidean"] = "forest",
    as_json: AsJson = False,
    drop_blank: DropBlank = False,
    decimal: Decimal = "",
    seed: Seed = 0,
) -> None:
    """Group trips into driving styles, from their speeds and accelerations."""
    _apart(out, table)
    found = find_styles(
        table,
        clusters=clusters,
        distance=distance,
        seed=seed,
        drop_blank=drop_blank,
        decimal=decimal,
    )
    write_table(written := found.join(join) if join else found.trips, out)
    blank = written["style"].null_count
    wrote = f"Wrote {len(written):,} rows to {out}." + f" {blank:,} match no trip." * bool(blank)
    lines = [*tables.styles_lines(found.summary), wrote]
    _print(found.summary, as_json, lines, [tables.styles_block(found.summary)])


def _options(context: Context) -> dict[str, Any]:
    names = {*Options.model_fields, "drop_blank", "decimal"}
    return {name: each for name, each in context.params.items() if name in names and each != ()}


def _apart(out: Path | None, table: Path) -> None:
    if out and out.resolve() == table.resolve():
        raise BadInput(f"--out: {out} is the table itself, which would be lost")


def _summarise(found: dict[str, Any], as_json: bool) -> None:
    _print(found, as_json, tables.fit_lines(found), tables.fit_blocks(found))


def _print(found: object, as_json: bool, lines: list[str], blocks: Iterable[tables.Block]) -> None:
    if as_json:
        typer.echo(json.dumps(found, indent=1, allow_nan=False))
    else:
        tables.show(lines, blocks)
