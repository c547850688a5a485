"""The files in deploy/, against the real Prometheus and Alertmanager."""

import json
import math
import re
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from urllib.parse import urlencode

import pandas as pd
import pytest
import yaml

from detector.settings import load_settings
from feeds.arrays import HOUR
from feeds.stamps import iso
from replay.send import replay
from tests.daemon import Daemon, alarms_of, free_address, get, wait_for
from tests.support import ROOT, program

DEPLOY = ROOT / "deploy"


@contextmanager
def server(name, address, *flags):
    """Gives a function that asks it, and gives None until it answers."""

    def ask(path, **query):
        with suppress(OSError, ValueError):
            return json.loads(get(f"http://{address}{path}?{urlencode(query)}")[1])

    command = [program(name), f"--web.listen-address={address}", *flags]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield ask
        finally:
            process.kill()


def passes(*command, text=None):
    result = subprocess.run(
        [program(command[0]), *command[1:]], input=text, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_files_are_valid_and_fit_together():
    passes("promtool", "check", "config", DEPLOY / "prometheus.yml")
    passes("amtool", "check-config", DEPLOY / "alertmanager.yml")
    route = ("config", "routes", "test", f"--config.file={DEPLOY}/alertmanager.yml")
    passes("amtool", *route, "--verify.receivers=control-room", "alertname=PossibleCrash")
    assert load_settings(DEPLOY / "crashcast.toml").outputs.alertmanagers
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    mounts = [volume.partition(":")[0] for service in services for volume in service["volumes"]]
    assert all((DEPLOY / mount).is_file() for mount in mounts if mount.startswith("./"))


def test_a_replay_fills_the_dashboard_and_its_alarms_fire_and_resolve(
    start_daemon, day, model_file, offline, tmp_path
):
    manager = free_address()
    (tmp_path / "incoming").mkdir()
    config = "[[sources]]\nkind = 'folder'\npath = 'incoming'\n"
    config += f"[outputs]\nalertmanagers = ['http://{manager}']\nsend_historical = true\nresend = 1"
    daemon = start_daemon(day.folder / "stations.csv", model_file, config=config)
    settings = (DEPLOY / "prometheus.yml").read_text().replace("15s", "500ms")
    settings = settings.replace("127.0.0.1:9555", daemon.endpoints["http"].removeprefix("http://"))
    (tmp_path / "prometheus.yml").write_text(settings.replace("127.0.0.1:9093", manager))
    shutil.copy(DEPLOY / "rules.yml", tmp_path)
    flags = (f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/tsdb")
    manager_flags = (f"--config.file={DEPLOY}/alertmanager.yml", f"--storage.path={tmp_path}/am")
    first = next(event for event in offline.events if not event["shadow"])
    raised = next(change.time for change in offline.changes if change.alarm == first["alarm"])

    with server("prometheus", free_address(), *flags) as prometheus:

        def query(expression):
            answer = prometheus("/api/v1/query", query=expression) or {}
            return answer.get("data", {}).get("result")

        # The alarm is raised while Alertmanager is down.
        replay(day.between(day.start, raised), daemon.ingest)
        wait_for(lambda: daemon.metrics()["output_up", "alertmanager-1"] == 0)
        with server(
            "prometheus-alertmanager", manager, *manager_flags, "--cluster.listen-address="
        ) as alertmanager:

            def alerts():
                return alertmanager("/api/v2/alerts", filter=f'alarm="{first["alarm"]}"')

            (alert,) = wait_for(alerts)
            assert alert["annotations"]["why"] == first["why"]
            assert alert["receivers"] == [{"name": "control-room"}]
            wait_for(lambda: alerts()[0]["endsAt"] > alert["endsAt"])
            wait_for(lambda: query("crashcast_ready"), 60)

            # So long a life that only being told can resolve it.
            (tmp_path / "config.toml").write_text(config + "000")
            assert daemon.post("/api/reload")[0] == 200
            wait_for(lambda: alerts()[0]["endsAt"] > iso(int(time.time()) + HOUR))
            replay(day.between(raised, day.end), daemon.ingest)
            wait_for(lambda: alerts() == [])

        page = daemon.get("/metrics")[1]
        passes("promtool", "check", "metrics", text=page)
        own, now = daemon.metrics(), time.time()
        wait_for(lambda: query(f"timestamp(crashcast_ready) > {now}"))
        for panel in json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())["panels"]:
            for target in panel["targets"]:
                series = query(target["expr"])
                assert series, target["expr"]
                assert all(math.isfinite(float(each["value"][1])) for each in series)
                labels = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
                assert labels <= series[0]["metric"].keys()
        rates = query("crashcast_overall_error_ratio")
        assert len(rates) == 12
        for each in rates:
            labels = each["metric"]["model"], each["metric"]["threshold"]
            assert float(each["value"][1]) == own["overall_error_ratio", *labels]

        wait_for(lambda: query('ALERTS{alertname="CrashcastLagging"}'))
        (group,) = prometheus("/api/v1/rules")["data"]["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}
        for name in set(re.findall(r"crashcast_\w+", (DEPLOY / "rules.yml").read_text())):
            assert query(name), name


def test_two_daemons_give_what_one_does_and_prometheus_adds_them_up(
    day, model_file, offline, tmp_path
):
    stations, daemons = pd.read_csv(day.folder / "stations.csv"), []
    with ExitStack() as running:
        for number, corridor in enumerate(day.network.corridors):
            (folder := tmp_path / corridor.road).mkdir()
            stations[stations.road == corridor.road].to_csv(folder / "stations.csv")
            shutil.copy(day.folder / "dataset.toml", folder)
            daemons.append(Daemon(folder, folder / "stations.csv", model_file))
            running.callback(daemons[-1].close)
            replay(replace(day, records={number: day.records[number]}), daemons[-1].ingest)
        # Each has its own hourly cap.
        capped = {"shadow": None, "capped": None}
        events = [event | capped for daemon in daemons for event in daemon.events()]
        assert alarms_of(events) == alarms_of([event | capped for event in offline.events])
        targets = [daemon.endpoints["http"].removeprefix("http://") for daemon in daemons]
        settings = yaml.safe_load((DEPLOY / "prometheus.yml").read_text().replace("15s", "500ms"))
        settings["scrape_configs"][0]["static_configs"][0]["targets"] = targets
        settings |= {"alerting": {}, "rule_files": [str(DEPLOY / "totals.yml")]}
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(settings))
        flags = (f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/tsdb")
        prometheus = running.enter_context(server("prometheus", free_address(), *flags))
        expected = {
            (f"model:crashcast_{kind}_error:ratio", model, at): rate
            for model, counts in offline.counts.items()
            for at in ("alarm", "balanced")
            for kind, rate in counts.rates(at).items()
        }

        def recorded():
            answer = prometheus("/api/v1/query", query='{__name__=~"model:.*"}') or {}
            series = answer.get("data", {}).get("result", [])
            return {tuple(each["metric"].values()): float(each["value"][1]) for each in series}

        assert len(expected) == 36
        wait_for(lambda: recorded() == pytest.approx(expected), 60)
