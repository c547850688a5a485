"""The Prometheus metrics. A count that a corrected report can lower is a gauge."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from detector.counts import THRESHOLDS, Counts
from detector.daemon.status import Status
from feeds.arrays import NEVER

type Series = Mapping[Any, float]  # by a tuple of label values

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

    def collect(self) -> Iterator[Metric]:
        yield from self._accuracy()
        yield from self._scoring()
        yield from self._ingest()

    def _accuracy(self) -> Iterator[Metric]:
        standings = list(self._status.standings.values())
        counts = {m: sum((s.counts[m] for s in standings), Counts()) for m in self._status.models}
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
        status = self._status
        standings = list(status.standings.values())

        def by_model(counts: Counter[str]) -> Series:
            return {(model,): counts[model] for model in status.models}

        info = {(status.operator_model, str(status.simulated).lower()): 1}
        yield _gauge("info", "Facts about this daemon", "operator_model simulated", info)
        meaning = "1 if the operators' risk is a chance fitted to these roads"
        yield _gauge("calibrated", meaning, "", {(): status.calibrated})
        scored = sum((each.samples for each in standings), Counter[str]())
        yield _counter("samples", "Station-periods scored", "model", by_model(scored))
        yield _counter("alarms", "Alarms raised", "model", by_model(status.alarms_raised))
        meaning = "Alarms kept from the operators by the hourly cap"
        yield _counter("alarms_capped", meaning, "", {(): status.alarms_capped})
        up = Counter(alarm["model"] for alarm in list(status.open_alarms.values()))
        yield _gauge("alarms_open", "Alarms not yet cleared", "model", by_model(up))
        faults = sum((each.faults for each in standings), Counter[str]())
        causes = {(cause,): count for cause, count in faults.items()}
        yield _counter("impossible_readings", "Readings made missing", "cause", causes)
        learned = sum(each.crashes_learned for each in standings)
        yield _counter("crashes_learned", "Crashes learned from while running", "", {(): learned})
        now = max((each.now for each in standings), default=NEVER)
        yield _gauge(
            "data_time_seconds", "The newest step scored", "", {(): now} if now > 0 else {}
        )
        yield _gauge("backlog_records", "Records waiting for a worker", "", {(): status.backlog})
        yield _counter("worker_restarts", "Times a worker died", "", {(): status.worker_restarts})

    def _ingest(self) -> Iterator[Metric]:
        status = self._status
        for table, name in (("records", "records"), ("crashes", "crash_reports")):
            outcomes = {(o,): status.rows[table, o] for o in ("accepted", "duplicate", "rejected")}
            yield _counter(name, f"Rows of {table} received", "outcome", outcomes)
        yield _counter("late_records", "Records too late to score", "", {(): status.late_records})
        yield _counter(
            "bad_requests", "Requests that were unreadable", "", {(): status.bad_requests}
        )
        yield _gauge("stale_corridors", "Corridors fallen silent", "", {(): status.stale_corridors})
        yield _gauge("crash_feed_live", "0 while settling pauses", "", {(): status.crash_feed_live})


def _gauge(name: str, meaning: str, labels: str, series: Series) -> Metric:
    return _filled(GaugeMetricFamily(f"crashcast_{name}", meaning, labels=labels.split()), series)


def _counter(name: str, meaning: str, labels: str, series: Series) -> Metric:
    return _filled(CounterMetricFamily(f"crashcast_{name}", meaning, labels=labels.split()), series)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, series: Series) -> Metric:
    for labels, value in series.items():
        family.add_metric(labels, value)
    return family
