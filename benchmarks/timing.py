"""Stopwatches, and a scratch folder that goes when the run ends."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_ROOT = tempfile.TemporaryDirectory(prefix="crashcast-benchmark-")


def scratch():
    return Path(tempfile.mkdtemp(dir=_ROOT.name))


def seconds(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def best(action, *arguments, runs=3):
    """The least seconds, and the result."""
    waits = [seconds(action, *arguments) for _ in range(runs - 1)]
    began, result = time.perf_counter(), action(*arguments)
    return min(time.perf_counter() - began, *waits, float("inf")), result


def process(module, *arguments, runs=1):
    """The least seconds, and the megabytes, of a whole process."""
    # By way of a small parent, as a child's peak memory starts from its parent's.
    timer = (
        "import os, subprocess, sys, time; began = time.perf_counter(); "
        "child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL); "
        "_, status, usage = os.wait4(child.pid, 0); "
        "print(time.perf_counter() - began, usage.ru_maxrss / 1024); sys.exit(bool(status))"
    )
    command = [sys.executable, "-c", timer, sys.executable, "-m", module, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    outputs = (subprocess.check_output(command, env=environment) for _ in range(runs))
    return min(tuple(map(float, output.split())) for output in outputs)
