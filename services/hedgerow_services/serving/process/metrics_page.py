"""The page that Prometheus scrapes. Labels take only names that the server or a model has, and none from a request."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from hedgerow_services.errors import ConfigurationError
from hedgerow_services.loops import Loop
from hedgerow_services.serving.runtime.drift import read_drift
from hedgerow_services.serving.runtime.metrics import Snapshot
from hedgerow_services.serving.settings import ServerSettings
from hedgerow_services.store.election import Election
from hedgerow_services.store.monitoring_records import DEFAULT_PERIOD, LATENCY_BUCKETS, parse_since
from hedgerow_services.store.store import Store

_BY_VERSION = ["model", "version"]

COUNTERS = {
    "calls": ("Calls that have ended; each message of a prediction stream counts as one.", ["method", "code"]),
    "rows": ("Rows predicted.", _BY_VERSION),
    "input_cells": ("Cells of the rows predicted: the denominator of the three rates.", _BY_VERSION),
    "missing_cells": ("Input cells without a value.", _BY_VERSION),
    "unseen_cells": ("Input cells with a category that training never saw.", _BY_VERSION),
    "out_of_range_cells": ("Input numbers and dates beyond those of training.", _BY_VERSION),
    "version_calls": ("Prediction calls that reached a version.", _BY_VERSION),
    "version_errors": ("Those of them that failed.", _BY_VERSION),
    "version_seconds": ("Time spent in them.", _BY_VERSION),
    "shadow_compared": ("Rows that a version answered as a shadow.", _BY_VERSION),
    "shadow_disagreed": ("Those of them on which it disagreed.", _BY_VERSION),
    "shadow_difference": ("The sum over them of how far the answers were apart.", _BY_VERSION),
    "shadow_shed": ("Rows that a shadow passed over, under load.", _BY_VERSION),
    "shadow_failed": ("Rows that a shadow could not answer.", _BY_VERSION),
    "refused_versions": ("Versions that failed their checks when loaded.", ["model"]),
    "ended_jobs": ("Jobs that have ever ended in this store. One server reports them.", ["state"]),
    "process_cpu_seconds": ("User and system time of the server's processes, past and present.", []),
}
GAUGES = {
    "calls_in_flight": ("Calls under way.", []),
    "loaded_version": ("Processes that hold this version in memory.", ["model", "version"]),
    "alias_version": ("The version that an alias points to in the store.", ["model", "alias"]),
    "trial_share": ("The share of an alias's calls that its canary gets; 0 for a shadow.", [*_BY_VERSION, "alias"]),
    "drifted_columns": ("Input columns with a problem, in the last day's rows of all servers.", _BY_VERSION),
    "column_drift": ("The share of the rows that a column's problems concern.", [*_BY_VERSION, "column", "problem"]),
    "column_drift_effect": ("That share, times the column's importance.", [*_BY_VERSION, "column"]),
    "estimated_score": ("What a calibrated classifier expects of itself, without labels.", [*_BY_VERSION, "metric"]),
    "stale_alias": ("Processes that do not yet serve the version that an alias points to.", ["model", "alias"]),
    "stale_processes": ("Processes that cannot follow the store, and so would miss a promotion.", []),
    "store_up": ("Whether Redis answered this scrape, as the primary.", []),
    "queue_depth": ("Jobs that wait for a worker. One server reports them, and the others 0.", []),
    "running_jobs": ("Jobs that a worker holds. One server reports them, and the others 0.", []),
    "workers": ("Workers that are alive. One server reports them, and the others 0.", []),
    "process_resident_memory_bytes": ("Resident memory, summed over the server's processes.", []),
    "process_virtual_memory_bytes": ("Virtual memory, summed over the server's processes.", []),
    "process_open_fds": ("Open file descriptors, summed over the server's processes.", []),
    "process_max_fds": ("The limit on open file descriptors, summed over the server's processes.", []),
    "process_start_time_seconds": ("When the server started, in seconds since 1970.", []),
}
START_TIME = ("process_start_time_seconds",)

_JOB_GAUGES = {"queue_depth": "queued", "running_jobs": "running", "workers": "workers"}
_UNSCRAPED_SECONDS = 150  # after which another server reports the store's jobs; longer than any usual interval
_DRIFT_SHARE_OF_A_CORE = 0.01  # however often the page is scraped, and however many models there are

_THIS_PROCESS = prometheus_client.ProcessCollector(registry=None)


def serve_metrics(settings: ServerSettings, snapshot: Callable[[], Snapshot]) -> None:
    """Serve the page from a thread, if the settings give it a port."""
    if settings.metrics_port is None:
        return
    store, registry = _StoreMetrics(Store(settings)), prometheus_client.CollectorRegistry()
    registry.register(_SnapshotCollector(lambda: total([snapshot(), process_snapshot(), store.snapshot()])))
    try:
        prometheus_client.start_http_server(settings.metrics_port, settings.metrics_host, registry)
    except OSError as error:
        where = f"{settings.metrics_host}:{settings.metrics_port}"
        raise ConfigurationError(f"cannot serve metrics on {where}: {error.strerror}") from None


def process_snapshot() -> Snapshot:
    """Prometheus's standard `process_*` values for the calling process."""
    return {(family.name,): family.samples[0].value for family in _THIS_PROCESS.collect()}


def total(snapshots: Iterable[Snapshot]) -> Snapshot:
    summed: Snapshot = {}
    for snapshot in snapshots:
        for key, value in snapshot.items():
            summed[key] = summed.get(key, 0) + value
    return summed


class _StoreMetrics:
    """What is read from Redis at each scrape. One server reports jobs and workers, so a sum over servers is right."""

    def __init__(self, store: Store) -> None:
        self._store, self._scrapes = store, Loop("reading the store's metrics")
        self._reporter = Election(store.connection, _UNSCRAPED_SECONDS)
        self._drifts: dict[tuple[str, int, float, int], Snapshot] = {}
        self._drifts_expiry = 0.0

    def snapshot(self) -> Snapshot:
        with self._scrapes.attempt():
            self._store.connection.require_primary()
            aliases: Snapshot = {}
            for model in self._store.models.all():
                aliases |= {("alias_version", model.model, alias): at for alias, at in model.aliases.items()}
                aliases |= {("trial_share", model.model, str(t.version), t.alias): t.share or 0 for t in model.trials}
            return {("store_up",): 1, **aliases, **self._jobs(), **self._drift()}
        return {("store_up",): 0}

    def _drift(self) -> Snapshot:
        """Of each version with recent rows. It is worked out again only once the version has had more."""
        if time.monotonic() < self._drifts_expiry:
            return total(self._drifts.values())
        since, known, self._drifts, start = parse_since(DEFAULT_PERIOD), self._drifts, {}, time.thread_time()
        for model in self._store.monitoring.traffic(None, since):
            for each in model.versions:
                key = (model.model, each.version, model.since, each.rows)
                self._drifts[key] = (
                    known[key] if key in known else self._version_drift(model.model, each.version, since)
                )
        self._drifts_expiry = time.monotonic() + (time.thread_time() - start) / _DRIFT_SHARE_OF_A_CORE
        return total(self._drifts.values())

    def _version_drift(self, name: str, version: int, since: float) -> Snapshot:
        record, labels = self._store.models.find(name, version), (name, str(version))
        if record is None or not record.has_reference:
            return {}
        drift = read_drift(self._store, record, since)
        found: Snapshot = {("drifted_columns", *labels): len(drift.drifted)}
        for each in drift.columns[: len(drift.drifted)]:
            found |= {("column_drift", *labels, each.column, problem): each.change for problem in each.problems}
            found["column_drift_effect", *labels, each.column] = each.effect
        return found | {("estimated_score", *labels, metric): value for metric, value in drift.estimated_scores.items()}

    def _jobs(self) -> Snapshot:
        if not self._reporter.is_won():
            # The counter is left out: rising from 0 when this server took over, it would count every job again.
            return {(gauge,): 0 for gauge in _JOB_GAUGES}
        counts = self._store.jobs.counts()
        ended: Snapshot = {("ended_jobs", state): counts[state] for state in ("succeeded", "failed", "cancelled")}
        return ended | {(gauge,): counts[name] for gauge, name in _JOB_GAUGES.items()}


class _SnapshotCollector(Collector):
    """Presents a snapshot to prometheus-client."""

    def __init__(self, take: Callable[[], Snapshot]) -> None:
        self._take = take

    def collect(self) -> Iterator[Metric]:
        values = self._take()
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {
            name: family(name if name.startswith("process_") else f"hedgerow_{name}", text, labels=labels)
            for family, table in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES))
            for name, (text, labels) in table.items()
        }
        latency = HistogramMetricFamily("hedgerow_call_seconds", "Time in the server's handler.", labels=["method"])
        for (name, *labels), value in sorted(values.items()):
            if name in families:
                families[name].add_metric(labels, value)
            elif name == "seconds":
                bounds = [*map(str, LATENCY_BUCKETS), "+Inf"]
                counts = accumulate(values["bucket", *labels, str(position)] for position in range(len(bounds)))
                latency.add_metric(labels, list(zip(bounds, counts, strict=True)), value)
        yield from (*families.values(), latency)
