"""What a process counts for its metrics.

A histogram or a counter of prometheus-client costs microseconds that a one-row call cannot spare, so calls add to
plain lists and integers, and a snapshot of these is turned into metric families when they are scraped.
"""

import threading
from bisect import bisect_left
from collections import Counter
from itertools import zip_longest
from typing import Any, TypeAlias

from hedgerow_services.store.monitoring_records import LATENCY_BUCKETS
from hedgerow_services.store.names import VersionAddress

Snapshot: TypeAlias = dict[tuple[str, ...], float]
"""A value for each (metric, *labels). The snapshots of a server's processes add up to the server's."""

_SHADOWED = ("compared", "disagreed", "difference", "shed", "failed")
_CELL_COUNTS = ("rows", "input_cells", "missing_cells", "unseen_cells", "out_of_range_cells")


class CallTimes:
    """The latencies of one method's calls. Only the event loop touches it."""

    def __init__(self) -> None:
        self.bucket_counts = [0] * (len(LATENCY_BUCKETS) + 1)
        self.seconds = 0.0
        self.failures: Counter[str] = Counter()

    def observe(self, seconds: float) -> None:
        self.bucket_counts[bisect_left(LATENCY_BUCKETS, seconds)] += 1
        self.seconds += seconds


class VersionCounts:
    """What one version was asked, since the process started. It outlives the version's stay in memory."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.rows = self.input_cells = self.missing_cells = self.unseen_cells = self.out_of_range_cells = 0
        self.refusals = 0
        self.times, self.errors = CallTimes(), 0  # only the event loop touches these two
        self.shadowed: dict[str, float] = {}  # by `_SHADOWED`, once it has been a shadow
        self._taken: dict[str, Any] = {}

    def add_rows(self, n_rows: int, width: int, missing: int, out_of_range: int, unseen: int) -> None:
        """The last three are counts of cells."""
        with self._lock:
            self.rows += n_rows
            self.input_cells += n_rows * width
            if missing or out_of_range or unseen:
                self.missing_cells += missing
                self.out_of_range_cells += out_of_range
                self.unseen_cells += unseen

    def add_shadowed(self, most_difference: float = 0.0, **counts: float) -> None:
        with self._lock:
            summed = {name: self.shadowed.get(name, 0) + counts.get(name, 0) for name in _SHADOWED}
            self.shadowed = summed | {"most_difference": max(self.shadowed.get("most_difference", 0), most_difference)}

    def take_traffic(self) -> dict[str, Any]:
        """What has been counted since the last time, as the store takes it. Empty if nothing has."""
        with self._lock:
            shadowed, self.shadowed = self.shadowed, self.shadowed and self.shadowed | {"most_difference": 0}
        now: dict[str, Any] = {"rows": self.rows, "errors": self.errors, "seconds": self.times.seconds}
        now |= {name: shadowed[name] for name in _SHADOWED if shadowed}
        before, self._taken = self._taken, now | {"latency_counts": list(self.times.bucket_counts)}
        traffic = {name: value - before.get(name, 0) for name, value in now.items()}
        if not any(traffic.values()):
            return {}
        if any(traffic.get(name) for name in _SHADOWED):
            traffic["most_difference"] = shadowed["most_difference"]
        else:
            traffic = {name: value for name, value in traffic.items() if name not in _SHADOWED}
        pairs = zip_longest(self.times.bucket_counts, before.get("latency_counts", ()), fillvalue=0)
        return traffic | {"latency_counts": [count - earlier for count, earlier in pairs]}


def call_snapshot(times_by_method: dict[str, CallTimes]) -> Snapshot:
    snapshot: Snapshot = {}
    for method, times in times_by_method.items():
        if not any(times.bucket_counts):
            continue
        by_code = {"OK": sum(times.bucket_counts) - times.failures.total(), **times.failures}
        snapshot |= {("calls", method, code): count for code, count in by_code.items()}
        snapshot |= {("bucket", method, str(position)): count for position, count in enumerate(times.bucket_counts)}
        snapshot["seconds", method] = times.seconds
    return snapshot


def version_snapshot(counts_by_version: dict[VersionAddress, VersionCounts]) -> Snapshot:
    snapshot: Snapshot = {}
    for (model, version), counts in counts_by_version.items():
        values = {name: getattr(counts, name) for name in _CELL_COUNTS}
        values |= {"version_calls": sum(counts.times.bucket_counts), "version_errors": counts.errors}
        values |= {"version_seconds": counts.times.seconds}
        values |= {f"shadow_{name}": value for name, value in counts.shadowed.items() if name in _SHADOWED}
        snapshot |= {(name, model, str(version)): value for name, value in values.items()}
        snapshot["refused_versions", model] = snapshot.get(("refused_versions", model), 0) + counts.refusals
    return snapshot
