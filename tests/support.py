"""Small builders that many tests use."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from feeds.arrays import DAY
from feeds.crashes import Report
from feeds.grid import Site
from feeds.pages import Pages
from feeds.records import Records
from feeds.settings import FeedSettings
from feeds.stations import Corridor
from replay.simulate import START

ROOT = Path(__file__).parents[1]
SPLIT = START + 14 * DAY
T0 = START
NAN = float("nan")
SOAK = bool(os.environ.get("SOAK"))  # the long form of the tests of endurance
QUIET_CHROMIUM = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
QUIET_CHROMIUM += ["--disable-background-networking", "--disable-component-update"]


def real_data(name):
    folder = ROOT.parent / "shared" / "data" / name
    if not folder.is_dir():
        pytest.skip(f"the {name} dataset is not at {folder}")
    return folder


def sample(name, kind="formats"):
    """The one file that a pattern finds among the real samples."""
    folder = ROOT.parent / "shared" / kind
    if not folder.is_dir():
        pytest.skip(f"the real samples are not at {folder}")
    (path,) = folder.glob(name)
    return path


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def browse(page):
    """The document as Chromium holds it once it has loaded."""
    flags = ["--headless", *QUIET_CHROMIUM]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={page.parent}/profile"]
    command = [program("chromium"), *flags, "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout


def crashcast(*arguments, cwd=None):
    command = [sys.executable, "-m", "crashcast", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=200)


def at_random_times(dataset, folder, start, seed=0):
    """With its crashes where they were, but at times that owe nothing to the traffic."""
    places = pd.read_csv(dataset.folder / "crashes.csv", usecols=["road", "direction", "milepost"])
    times = np.random.default_rng(seed).integers(start, dataset.span[1], len(places))
    places.assign(time=pd.to_datetime(times, unit="s", utc=True)).to_csv(folder / "crashes.csv")
    return replace(dataset, folder=folder)


def changed(dataset, change):
    """With each corridor's records put through `change`."""
    parts = {number: change(pages.read()) for number, pages in dataset.records.items()}
    return replace(dataset, records={number: Pages.of(part) for number, part in parts.items()})


def corridor(mileposts=(0.0,), *, lanes=0, direction="N"):
    names = tuple(f"s{number}" for number in range(len(mileposts)))
    layout = (np.array(mileposts, float), np.full(len(names), lanes), 0, np.full(len(names), NAN))
    return Corridor("I-1", direction, names, *layout)


def site(stations=1, *, period=30, step=60, lanes=0):
    road = corridor(np.arange(stations) / 2, lanes=lanes)
    return Site(road, np.full(stations, period), step, FeedSettings())


def records(rows):
    """From (seconds after T0, station, lane, volume, occupancy, speed)."""
    time, station, lane, *values = np.array(rows, float).T
    keys = (time.astype(int) + T0, station.astype(np.int32), lane.astype(np.int8))
    return Records(*keys, *(each.astype(np.float32) for each in values))


def report(minute, milepost=0.0, *, logged=5, **more):
    time = T0 + int(minute * 60)
    return Report(time, "I-1", "N", milepost, time + logged * 60, **more)
