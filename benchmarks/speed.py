"""Prints the tables of docs/speed.md. Name some parts to run only those.

python -m benchmarks.speed [peers] [commands] [scale] [live] [severity] [limits]
"""

import os
import sys
from functools import cache

# Arithmetic is compared core for core. The processes that are timed get their cores back.
os.environ["POLARS_MAX_THREADS"] = "1"

from benchmarks import arithmetic, commands, control_room, ingest, severity, study
from benchmarks.commands import REAL, crashcast, simulated
from benchmarks.timing import best, scratch
from crashcast import Model, Settings, read_dataset, write_scores

del os.environ["POLARS_MAX_THREADS"]

BESIDE = ("Work", "crashcast", "Peer", "Its time", "Ratio", "Target")


@cache
def medium():
    return simulated(40, 21)


@cache
def large():
    return simulated(200, 30)


@cache
def road():
    return read_dataset(medium(), Settings().feed)


@cache
def model(*options):
    crashcast("train", medium(), "--out", path := scratch() / "model.json", *options)
    return path


def show(*cells):
    sys.stdout.write(f"| {' | '.join(cells)} |\n")
    sys.stdout.flush()


def heading(*cells):
    sys.stdout.write("\n")
    show(*cells)
    sys.stdout.write("|---" * len(cells) + "|\n")


def cost(seconds, megabytes):
    return f"{seconds:.1f} s, {megabytes:.0f} MB"


def beside(rows):
    for work, own, peer, theirs, target in rows:
        show(work, f"{own:.3g} s", peer, f"{theirs:.3g} s", f"{theirs / own:.1f}x", target)


def peers():
    heading(*BESIDE)
    sizes = {"8 stations for a day": simulated(8, 1), "200 stations for 30 days": large()}

    def everything():
        own, _ = crashcast("score", large(), "--model", model(), "--out", scratch() / "s", runs=2)
        theirs = arithmetic.rolling_alone(200, 30, road())
        yield "The same with all six models", own, "pandas' rolling step alone", theirs, "3x"

    for rows in (
        arithmetic.windows(road()),
        arithmetic.full_grid(road(), Model.load(model("--full-grid"))),
        commands.score(sizes, model()),
        everything(),
        ingest.compare(road(), model()),
        commands.import_day(),
        study.compare(medium()),
    ):
        beside(rows)


def each_command():
    datasets = {
        "40 stations, 21 days": (medium(), "2024-04-15"),
        "200 stations, 30 days": (large(), "2024-04-22"),
    }
    if REAL.is_dir():
        datasets["Orange"] = (REAL / "orange", "2022-01-15")
        datasets["Chattanooga"] = (REAL / "chattanooga", "2021-02-01")
    figures = [commands.each_command(*each) for each in datasets.values()]
    heading("Command", *datasets)
    for name in figures[0]:
        show(f"`{name}`", *(cost(*each[name]) for each in figures))


def scale():
    heading("Work", "Figure")
    show("`crashcast --help`", f"{crashcast('--help', runs=5)[0]:.2f} s")
    size = ("--stations", 200, "--days", 30)
    show(
        "`simulate`, 200 stations for 30 days",
        cost(*crashcast("simulate", "--out", own := scratch(), *size)),
    )
    show("`train` on all of them", cost(*crashcast("train", own, "--out", own / "model.json")))
    for (stations, days), figure in commands.growth(model()):
        show(f"`score`, {stations} stations for {days} days", cost(*figure))
    loaded, out = Model.load(model()), scratch() / "s"
    reading, _ = best(read_dataset, medium(), Settings().feed)
    scoring, _ = best(write_scores, road(), loaded, out)
    show(
        "Python, 40 stations for 21 days",
        f"`read_dataset` {reading:.1f} s, `write_scores` {scoring:.1f} s",
    )


def live():
    heading("10,000 stations, 40,000 lanes", "Figure")
    for row in control_room.measure(road(), model(), 10_000):
        show(*row)
    grid = model("--full-grid")
    show("A minute with the full grid", control_room.pace(road(), grid, 10_000))
    published = "daemon.scores = 'tcp://127.0.0.1:*'"
    show("The same, published as JSON", control_room.pace(road(), grid, 10_000, published))
    show("A minute at 20,000 stations", control_room.pace(road(), model(), 20_000))


def severities():
    if not REAL.is_dir():
        return
    heading(*BESIDE)
    for rows in (severity.regressions(), severity.mixed(), severity.network()):
        beside(rows)
    heading("Command", "Figure")
    for name, figure in severity.commands():
        show(name, cost(*figure))


def limits():
    """Not run unless named: it needs 24 GB of memory, 55 GB of disk and a quarter of an hour."""
    heading("Work", "Figure")
    show("A minute at 100,000 stations", control_room.pace(road(), model(), 100_000, "", 4, 3))
    year = commands.a_year(large())
    figure = crashcast("score", year, "--model", model(), "--out", year / "scores")
    show("`score`, 2,040 lanes for 360 days", cost(*figure))


PARTS = {
    "peers": peers,
    "commands": each_command,
    "scale": scale,
    "live": live,
    "severity": severities,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        (PARTS | {"limits": limits})[part]()
