import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import crashcast as package
from tests.daemon import get, wait_for
from tests.support import crashcast


def test_the_demo_shows_alarms_and_rates_and_ends_with_the_console_live(tmp_path):
    command = [sys.executable, "-m", "crashcast", "demo", "--stay"]
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as demo:
        try:
            shown = ""
            while "The console: " not in shown and (line := demo.stdout.readline()):
                shown += line
            assert all(t in shown for t in ("alarm raised", "non-crash error", "Simulated data"))
            address = shown.split()[-1]
            assert "<title>crashcast" in get(address)[1]
            first = json.loads(get(f"{address}api/status")[1])["data_time"]
            wait_for(lambda: json.loads(get(f"{address}api/status")[1])["data_time"] > first)
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("features nowhere --out f", "nowhere: not a folder"),
        ("features {road} --out f --combination 7_2", "not a combination"),
        ("features {road} --out .", "not a regular file"),
        ("train {road} --out m --until tuesday", "'tuesday' is not one moment"),
        ("train {road} --out m --level road", "'station' or 'lane'"),
        ("train {road} --out m --config none.toml", "none.toml: No such file"),
        ("score {road} --model {road}/stations.csv --out f", "not a crashcast model"),
        ("score {road} --model {model} --out f --from 2030-01-01", "no records then"),
        ("simulate --out {model}", "Not a directory"),
        ("run --model {model}", "stations.csv: No such file"),
        ("run --model {model} --stations {road}/stations.csv --http nonsense", "not an address"),
        ("run --stations {road}/stations.csv --http 0.0.0.0:0", "only on loopback"),
        ("keys --out k --client ../up", "a name is up to 40 letters"),
        ("replay {road} --to nonsense", "not an endpoint"),
        ("replay {road} --to nonsense --speed 0", "neither max nor a factor"),
    ],
)
def test_bad_input_gives_one_line_and_leaves_nothing(road, model_file, tmp_path, command, message):
    result = crashcast(*command.format(road=road.folder, model=model_file).split(), cwd=tmp_path)
    assert result.returncode == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_a_terminal_shows_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "crashcast", "simulate", "--out", tmp_path, "--days", "1"]
    shown = b""
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
    assert b"Simulating" in shown


def test_the_public_names_resolve():
    assert all(callable(getattr(package, name)) for name in package.__all__)
