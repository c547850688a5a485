"""The command line. Imports are lazy, so a command loads only what it uses."""

import io
import json
import logging
import math
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from crashcast import severity_cli
from feeds.errors import BadInput
lazy from detector.combinations import Combination
lazy from detector.daemon import service
lazy from detector.daemon.keys import make_keys
lazy from detector.daemon.logs import log_as_json
lazy from detector.model import Model
lazy from detector.settings import load_settings
lazy from feeds.arrays import FOREVER, NEVER
lazy from feeds.dataset import read_dataset
lazy from feeds.memory import do_without_pandas
lazy from feeds.stamps import boundary
lazy from replay import display
lazy from replay.check.check import check as run_check
lazy from replay.check.report import show_check, write_check
lazy from replay.crew import cluster
lazy from replay.demo import demo as run_demo
lazy from replay.evaluation.evaluate import evaluate as run_evaluation
lazy from replay.evaluation.report import write_report
lazy from replay.evaluation.summary import summarise
lazy from replay.features import write_features
lazy from replay.imports import import_files, show_import
lazy from replay.score import write_scores
lazy from replay.send import replay as send_dataset
lazy from replay.simulate import simulate as write_simulation
lazy from replay.study.study import study as run_study
lazy from replay.study.study import write_study
lazy from replay.training.train import train as train_model

app = typer.Typer(
    help="A freeway crash-precursor detector.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(severity_cli.app, name="severity")

Folder = Annotated[Path, Argument(metavar="DATASET", help="A folder with records and stations.")]
ModelFile = Annotated[Path, Option("--model", help="A model file from train.")]
AnyModel = Annotated[
    Path | None, Option("--model", help="A model file from train. Without one, day-one rules.")
]
Report = Annotated[Path, Option(help="The folder for the report.")]
Parquet = Annotated[Path, Option(help="The Parquet file to write.")]
Config = Annotated[Path | None, Option(help="Settings. Default: ./config.toml, if there is one.")]
Scheduler = Annotated[
    str,
    Option(metavar="ADDRESS", help="A Dask scheduler to do the work. Default: all local cores."),
]
From = Annotated[str | None, Option("--from", metavar="DATE", help="Start at this date or time.")]
Until = Annotated[str | None, Option(metavar="DATE", help="Stop before this date or time.")]


@app.command()
def demo(
    stay: Annotated[
        bool | None, Option(help="Keep the console live until Ctrl-C. Default: on a terminal.")
    ] = None,
) -> None:
    """Simulate, train, start the daemon and replay unseen days into it."""
    run_demo(stay=sys.stdout.isatty() if stay is None else stay)


@app.command()
def simulate(
    out: Annotated[Path, Option(help="The dataset folder to write.")],
    stations: Annotated[int, Option(min=1, max=100_000)] = 16,
    days: Annotated[int, Option(min=1, max=730)] = 28,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Write a simulated freeway as a dataset."""
    records, crashes = write_simulation(out, stations=stations, days=days, seed=seed)
    display.say(f"Wrote {records:,} simulated records and {crashes:,} crashes to {out}.")


@app.command("import")
def import_(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Files, zips or folders.")],
    out: Annotated[Path, Option(help="The dataset folder to make or add to.")],
    form: Annotated[
        str, Option("--format", metavar="NAME", help="Such as pems-raw. Default: recognised.")
    ] = "",
    timezone: Annotated[
        str, Option(metavar="ZONE", help="Of stamps with no offset, such as America/Chicago.")
    ] = "",
    mapping: Annotated[Path | None, Option(help="What a table's columns mean, in TOML.")] = None,
    road: Annotated[list[str] | None, Option(help="Keep only the records of this road.")] = None,
    start: Annotated[str, Option(metavar="DATE", help="When a simulation begins.")] = "2000-01-01",
    config: Config = None,
) -> None:
    """Turn PeMS, IRIS or SUMO files, or any other tables, into a dataset."""
    account = import_files(
        files,
        out,
        load_settings(config),
        form=form,
        timezone=timezone,
        mapping=mapping,
        roads=road or (),
        start=start,
    )
    show_import(account, out)


@app.command()
def check(folder: Folder, out: Report = Path("check-report"), config: Config = None) -> None:
    """Say what a dataset covers, which detectors have failed, and whether it can be trained on."""
    settings = load_settings(config)
    result = run_check(read_dataset(folder, settings.feed), settings)
    show_check(result.summary)
    write_check(result, out)
    display.say(f"Wrote report.html and summary.json to {out}.")


@app.command()
def features(
    folder: Folder,
    out: Parquet,
    combination: Annotated[str, Option(help="Period and interval in minutes.")] = "10_10",
    config: Config = None,
) -> None:
    """Write one combination's features for every lane and station."""
    try:
        window = Combination.parse(combination)
    except ValueError as error:
        raise BadInput(f"--combination: {error}") from error
    dataset = read_dataset(folder, load_settings(config).feed)
    rows, faults = write_features(dataset, window, out)
    display.say(f"Wrote {rows:,} rows to {out}.")
    display.show_input(dataset, faults)


@app.command()
def train(
    folder: Folder,
    out: Annotated[Path, Option(help="The model file to write.")],
    until: Until = None,
    combination: Annotated[str | None, Option(help="For every classifier, such as 30_5.")] = None,
    level: Annotated[str | None, Option(help="For every classifier: station or lane.")] = None,
    full_grid: Annotated[bool | None, Option(help="Also score every combination.")] = None,
    scheduler: Scheduler = "",
    config: Config = None,
) -> None:
    """Fit the models and set their thresholds."""
    settings = load_settings(config).with_models(combination=combination, level=level)
    with cluster(scheduler):
        dataset = read_dataset(folder, settings.feed)
        dataset = dataset.between(*_span(None, until, dataset.feed.timezone))
        model = train_model(dataset, settings.with_training(full_grid=full_grid))
    model.save(out)
    display.show_training(model)
    display.show_input(dataset, {})
    display.say(f"Wrote {out}.")


@app.command()
def score(
    folder: Folder,
    model_file: ModelFile,
    out: Parquet,
    since: From = None,
    until: Until = None,
    scheduler: Scheduler = "",
    config: Config = None,
) -> None:
    """Write every station's scores, from the model as it was saved."""
    model = Model.load(model_file)
    with cluster(scheduler):
        dataset = read_dataset(folder, load_settings(config).feed)
        start, end = _span(since, until, dataset.feed.timezone or model.timezone)
        rows, faults = write_scores(dataset, model, out, start=start, end=end)
    display.say(f"Wrote {rows:,} rows to {out}.")
    display.show_input(dataset, faults)


@app.command()
def evaluate(
    folder: Folder,
    out: Report,
    model_file: AnyModel = None,
    since: From = None,
    until: Until = None,
    scheduler: Scheduler = "",
    config: Config = None,
) -> None:
    """Measure each model against the baselines, on days after the training."""
    settings = load_settings(config)
    model = Model.load(model_file) if model_file else Model.day_one(settings)
    with cluster(scheduler):
        dataset = read_dataset(folder, settings.feed)
        start, end = _span(since, until, dataset.feed.timezone or model.timezone)
        result = run_evaluation(dataset, model, settings, start=start if since else None, end=end)
    summary = summarise(result)
    write_report(result, summary, out)
    display.show_summary(summary)
    display.show_input(dataset, result.faults)
    display.say(f"Wrote report.html, summary.json, alarms.csv and alarms.jsonl to {out}.")


@app.command()
def study(
    folder: Folder,
    out: Report,
    since: From = None,
    until: Until = None,
    scheduler: Scheduler = "",
    config: Config = None,
) -> None:
    """Repeat Luo and Garber's experiment: every combination, classifier and set of variables."""
    settings = load_settings(config)
    with cluster(scheduler):
        dataset = read_dataset(folder, settings.feed)
        summary = run_study(dataset.between(*_span(since, until, dataset.feed.timezone)), settings)
    write_study(summary, out)
    display.show_study(summary)
    display.show_input(dataset, {})
    display.say(f"Wrote report.html and summary.json to {out}.")


@app.command()
def run(
    config: Config = None,
    stations: Annotated[Path | None, Option(help="The stations table.")] = None,
    model: AnyModel = None,
    state: Annotated[
        Path | None, Option(help="The folder for the database and the archive.")
    ] = None,
    ingest: Annotated[str | None, Option(metavar="ENDPOINT", help="Where rows come in.")] = None,
    alarms: Annotated[str | None, Option(metavar="ENDPOINT", help="Where alarms go out.")] = None,
    http: Annotated[str | None, Option(metavar="HOST:PORT", help="Where the console is.")] = None,
) -> None:
    """Run the daemon. Once ready, it prints its addresses as one line of JSON."""
    do_without_pandas()
    log_as_json()
    service.run(
        lambda: load_settings(config).with_daemon(
            stations=stations, model=model, state=state, ingest=ingest, alarms=alarms, http=http
        ),
        on_ready=lambda endpoints: typer.echo(json.dumps(endpoints)),
    )


@app.command()
def keys(
    out: Annotated[Path, Option(help="The folder of keys, to make or add to.")],
    client: Annotated[list[str] | None, Option(help="A feed or subscriber, by name.")] = None,
    operator: Annotated[list[str] | None, Option(help="Someone who may act over HTTP.")] = None,
    reader: Annotated[list[str] | None, Option(help="Something that may only read.")] = None,
) -> None:
    """Make the keys and tokens that a daemon needs to listen beyond loopback."""
    files = make_keys(out, clients=client or [], operators=operator or [], readers=reader or [])
    display.say(
        "\n".join(["Give each client the first file, and each holder its own:", *map(str, files)])
    )


@app.command()
def replay(
    folder: Folder,
    to: Annotated[str, Option(metavar="ENDPOINT", help="The daemon's ingest.")],
    speed: Annotated[str, Option(metavar="FACTOR|max", help="1 is real time.")] = "max",
    since: From = None,
    until: Until = None,
    key: Annotated[Path | None, Option(help="This client's .key_secret file.")] = None,
    server_key: Annotated[Path | None, Option(help="The daemon's server.key file.")] = None,
    config: Config = None,
) -> None:
    """Send a dataset to a running daemon, and wait until it is scored."""
    factor = _factor(speed)
    dataset = read_dataset(folder, load_settings(config).feed)
    dataset = dataset.between(*_span(since, until, dataset.feed.timezone))
    outcome = send_dataset(dataset, to, speed=factor, key=key, server_key=server_key)
    display.show_replay(outcome)
    if "records" in outcome.errors:
        raise BadInput(f"{to} refused records of {folder}: {outcome.errors['records']}")


def _span(since: str | None, until: str | None, zone: str) -> tuple[int, int]:
    return boundary(since, zone) if since else NEVER, boundary(until, zone) if until else FOREVER


def _factor(speed: str) -> float:
    try:
        if (factor := math.inf if speed == "max" else float(speed)) >= 0.001:
            return factor
    except ValueError:
        pass
    raise BadInput(f"--speed: {speed!r} is neither max nor a factor of 0.001 or more")


def main() -> None:
    # The matrices are small, and threads cost more than they save.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="crashcast: %(message)s")
    try:
        app(prog_name="crashcast")
    except BadInput as error:
        sys.exit(f"crashcast: {error}")
    except OSError as error:
        sys.exit(
            f"crashcast: {error.filename}: {error.strerror}"
            if error.filename
            else f"crashcast: {error}"
        )
