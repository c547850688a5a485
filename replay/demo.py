"""`demo`: simulate, train, start the real daemon, and replay unseen days into it."""

import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from detector.counts import THRESHOLDS
from detector.daemon.publisher import describe
from detector.settings import Settings
from feeds.arrays import DAY, FOREVER, HOUR, MINUTE, NEVER
from feeds.dataset import Dataset, read_dataset
from feeds.errors import BadInput
from replay.display import SIMULATED, percent, say, show_replay, show_training, table
from replay.send import replay
from replay.simulate import START, simulate
from replay.training.train import train

STATIONS, TRAINING_DAYS, UNSEEN_DAYS = 16, 21, 7
LIVE_DAYS, LIVE_FROM, LIVE_SPEED = 1, 7 * HOUR + 30 * MINUTE, 12
ALARMS_SHOWN = 8


def demo(*, stay: bool) -> None:
    # So that these, like Ctrl-C, also stop the daemon and remove the folder.
    for each in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.default_int_handler)
    settings = Settings()
    with tempfile.TemporaryDirectory(prefix="crashcast-demo-") as scratch:
        folder = Path(scratch)
        days = TRAINING_DAYS + UNSEEN_DAYS + LIVE_DAYS
        say(f"1. Simulating {days} days of a freeway with {STATIONS} stations.")
        simulate(folder / "road", stations=STATIONS, days=days, seed=0)
        dataset = read_dataset(folder / "road", settings.feed)
        split = START + TRAINING_DAYS * DAY
        live = split + UNSEEN_DAYS * DAY + LIVE_FROM
        say(f"2. Training on the first {TRAINING_DAYS} days.")
        model = train(dataset.between(NEVER, split), settings)
        model.save(folder / "model.json")
        show_training(model)
        with _daemon(folder) as endpoints:
            say(f"3. Replaying {UNSEEN_DAYS} unseen days into a daemon at {endpoints['ingest']}.")
            show_replay(replay(dataset.between(split, live), endpoints["ingest"]))
            events = json.loads(_get(f"{endpoints['http']}/api/events"))
            say("4. The first of the operators' alarms:")
            shown = [e for e in events if not e["shadow"] and e["kind"] != "updated"]
            for event in shown[:ALARMS_SHOWN]:
                say(f"   {describe(event)}")
            say("5. Error rates, from the daemon's /metrics:")
            _show_metrics(_get(f"{endpoints['http']}/metrics"), model.names)
            say(SIMULATED)
            if stay:
                _stay(dataset.between(live, FOREVER), endpoints)


def _stay(rest: Dataset, endpoints: dict[str, str]) -> None:
    with suppress(KeyboardInterrupt):
        say(f"6. A morning peak is live, {LIVE_SPEED} times as fast as life. Ctrl-C ends it.")
        say(f"   The console: {endpoints['http']}/")
        replay(rest, endpoints["ingest"], speed=LIVE_SPEED)
        signal.pause()


@contextmanager
def _daemon(folder: Path) -> Iterator[dict[str, str]]:
    command = [sys.executable, "-m", "crashcast", "run", "--stations", "road/stations.csv"]
    command += ["--ingest", "tcp://127.0.0.1:*", "--http", "127.0.0.1:0"]
    log = folder / "daemon.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        try:
            if not (line := process.stdout and process.stdout.readline()):
                raise BadInput(f"the daemon did not start: {log.read_text().strip()}")
            yield json.loads(line)
        finally:
            process.terminate()


def _get(url: str) -> str:
    # A site's proxy cannot reach this machine's loopback.
    return httpx.get(url, timeout=30, trust_env=False).raise_for_status().text


def read_metrics(page: str) -> dict[tuple[str, ...], float]:
    """A /metrics page by name without the prefix, then label values."""
    return {
        (sample.name.removeprefix("crashcast_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }


def _show_metrics(page: str, models: list[str]) -> None:
    values = read_metrics(page)
    rates = table("model", "threshold", "crash error", "non-crash error", "overall error")
    for at in THRESHOLDS:
        for model in models:
            names = ("crash_error_ratio", "noncrash_error_ratio", "overall_error_ratio")
            figures = (values.get((name, model, at)) for name in names)
            rates.add_row(model, at, *map(percent, figures))
    say(rates)
    alarms = table("model", "alarms", "false alarms", "crashes caught", "crashes scored")
    for model in models:
        counted = ("alarms_total", "false_alarms", "crashes_caught", "crash_samples")
        alarms.add_row(model, *(f"{values[name, model]:.0f}" for name in counted))
    say(alarms)
