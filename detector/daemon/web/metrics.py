"""The Prometheus metrics. A count that a corrected report can lower is a gauge."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from detector.counts import THRESHOLDS
from detector.daemon.status import Status
from detector.view import FAULTS, LAYERS
from feeds.arrays import NEVER

type Series = Mapping[Any, float]  # by a tuple of label values

PERCENTILES = (50, 90, 99)

_RATES = frozendict(
    crash="Crashes not flagged, over crashes",
    noncrash="Non-crash samples flagged, over non-crash samples",
    overall="Samples misclassified, over all samples",
)
_COUNTS = frozendict(
    crashes=("crash_samples", "Settled crashes with a score at the guard time"),
    noncrash=("noncrash_samples", "Settled non-crash samples"),
    crashes_unscored=("crashes_unscored", "Settled crashes with no score at the guard time"),
    crashes_caught=("crashes_caught", "Settled crashes with an alarm nearby before the guard time"),
    false_alarms=("false_alarms", "Settled alarms with no crash near"),
)


class Metrics(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status
        self._pipeline = status.pipeline
        self._models = self._pipeline.setup.model.names
        self._totals = self._pipeline.totals

    def collect(self) -> Iterator[Metric]:
        yield from self._accuracy()
        yield from self._scoring()
        yield from self._ingest()
        yield from self._sources()
        yield from self._corridors()
        yield from self._upkeep()

    def _accuracy(self) -> Iterator[Metric]:
        counts = self._pipeline.counts
        pairs = [(model, threshold) for model in counts for threshold in THRESHOLDS]
        rates = {(model, threshold): counts[model].rates(threshold) for model, threshold in pairs}
        for rate, meaning in _RATES.items():
            known = {pair: each[rate] for pair, each in rates.items() if rate in each}
            yield _gauge(f"{rate}_error_ratio", meaning, "model threshold", known)
        for index, name in enumerate(("crash_samples", "noncrash_samples")):
            flagged = {(model, at): counts[model].flagged(at)[index] for model, at in pairs}
            meaning = f"Those of crashcast_{name} that were flagged"
            yield _gauge(f"{name}_flagged", meaning, "model threshold", flagged)
        for field, (name, meaning) in _COUNTS.items():
            values = {(model,): getattr(each, field) for model, each in counts.items()}
            yield _gauge(name, meaning, "model", values)

    def _scoring(self) -> Iterator[Metric]:
        setup, models = self._pipeline.setup, self._models
        info = {(setup.model.operator_model, str(setup.simulated).lower()): 1}
        yield _gauge("info", "Facts about this daemon", "operator_model simulated", info)
        calibrated = all(setup.calibrated)
        meaning = "1 if the operators' risk is a chance fitted to these roads"
        yield _gauge("calibrated", meaning, "", {(): calibrated})
        yield self._total("samples", "Station-periods scored", "samples", model=models)
        meaning = "Station-periods whose score reached a threshold"
        yield self._total("samples_flagged", meaning, "flagged", model=models, threshold=THRESHOLDS)
        yield self._total("alarms", "Alarms raised", "alarms", model=models)
        yield self._total("alarms_capped", "Alarms withheld by the hourly cap", "capped")
        up = Counter(alarm["model"] for alarm in self._pipeline.publisher.open.values())
        yield _gauge(
            "alarms_open", "Alarms not yet cleared", "model", {(m,): up[m] for m in models}
        )
        yield self._total("crashes_learned", "Crashes learned from while running", "learned")
        views = (standing.view for standing in self._pipeline.standings.values())
        scores = np.concatenate(
            [[], *(v.layers[LAYERS.index("score"), -1:].ravel() for v in views)]
        )
        known = scores[scores == scores]
        ranks = {(str(p),): np.percentile(known, p) for p in PERCENTILES if len(known)}
        yield _gauge("score", "The operators' model's newest scores", "percentile", ranks)

    def _ingest(self) -> Iterator[Metric]:
        outcomes = ("accepted", "duplicate", "rejected")
        for table, name in (("records", "records"), ("crashes", "crash_reports")):
            yield self._total(name, f"Rows of {table} received", table, outcome=outcomes)
        yield self._total("late_records", "Records too late to score", "records late")
        yield self._total("bad_requests", "Requests that were unreadable", "bad_requests")
        causes = [name.split()[1] for name in self._totals if name.startswith("impossible ")]
        yield self._total(
            "impossible_readings", "Readings made missing", "impossible", cause=causes
        )
        live = self._pipeline.dispatcher.crash_feed_live
        yield _gauge("crash_feed_live", "0 while settling pauses", "", {(): live})

    def _sources(self) -> Iterator[Metric]:
        sources = {(each.name,): each for each in self._status.sources}
        up = {name: not each.error for name, each in sources.items()}
        yield _gauge("source_up", "1 unless its last try failed", "source", up)
        stale = {name: each.stale for name, each in sources.items()}
        yield _gauge("source_stale", "1 if it has long brought no news", "source", stale)
        ages = {name: each.age for name, each in sources.items()}
        yield _gauge("source_age_seconds", "Since it last brought news", "source", ages)
        left_out = {name: each.left_out for name, each in sources.items()}
        yield _counter("source_left_out", "Rows not handed to the ingest", "source", left_out)

    def _corridors(self) -> Iterator[Metric]:
        pipeline = self._pipeline
        names = [(corridor.name,) for corridor in pipeline.setup.network.corridors]
        silent = {name: number in pipeline.dispatcher.silent for number, name in enumerate(names)}
        yield _gauge("stale_corridors", "Corridors fallen silent", "", {(): sum(silent.values())})
        yield _gauge("corridor_silent", "1 if its records have stopped", "corridor", silent)
        coverage = {name: pipeline.coverage(number) for number, name in enumerate(names)}
        yield _gauge("coverage_ratio", "Stations with a recent reading", "corridor", coverage)
        reached = {names[n]: each.now for n, each in pipeline.standings.items() if each.now > NEVER}
        newest = {(): max(reached.values())} if reached else {}
        yield _gauge("data_time_seconds", "The newest step scored", "", newest)
        lags = {name: time.time() - now for name, now in reached.items()}
        yield _gauge("lag_seconds", "The age of its newest step scored", "corridor", lags)
        failed = Counter(f.fault for s in pipeline.standings.values() for f in s.view.failures)
        faults = {(fault,): failed[fault] for fault in FAULTS}
        yield _gauge("detectors_failed", "Detectors that are silent or left out", "fault", faults)

    def _upkeep(self) -> Iterator[Metric]:
        status, pipeline = self._status, self._pipeline
        yield _gauge("ready", "1 while it can take data", "", {(): not status.trouble})
        meaning = "1 if the last reload was refused"
        yield _gauge("reload_failed", meaning, "", {(): bool(status.reload_error)})
        backlog = pipeline.pool.backlog
        yield _gauge("backlog_records", "Records waiting for a worker", "", {(): backlog})
        yield self._total("worker_restarts", "Times a worker died, hung or failed", "restarts")
        outputs, last = {(c.name,): c for c in status.couriers}, status.state.events.last
        up = {name: not each.error for name, each in outputs.items()}
        yield _gauge("output_up", "1 unless the last delivery failed", "output", up)
        owed = {name: max(last - each.place, 0) for name, each in outputs.items()}
        yield _gauge("output_backlog_events", "Events not yet dealt with", "output", owed)
        refusals = {name: each.refusals for name, each in outputs.items()}
        yield _counter("output_refusals", "Messages refused for good", "output", refusals)

    def _total(self, name: str, meaning: str, total: str, **labels: Sequence[str]) -> Metric:
        """A counter from the totals, whose names are `total` and then the labels' values."""
        series = {
            each: self._totals[" ".join((total, *each))] for each in product(*labels.values())
        }
        return _counter(name, meaning, " ".join(labels), series)


def _gauge(name: str, meaning: str, labels: str, series: Series) -> Metric:
    return _filled(GaugeMetricFamily(f"crashcast_{name}", meaning, labels=labels.split()), series)


def _counter(name: str, meaning: str, labels: str, series: Series) -> Metric:
    return _filled(CounterMetricFamily(f"crashcast_{name}", meaning, labels=labels.split()), series)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, series: Series) -> Metric:
    for labels, value in series.items():
        family.add_metric(labels, value)
    return family
