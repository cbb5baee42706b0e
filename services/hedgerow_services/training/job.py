"""What a worker does with a job: lead it from its rows to a published version, or help with its parts."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from hedgerow.data.dataset import Dataset
from hedgerow.estimator import Estimator
from hedgerow.memory import return_freed_memory
from hedgerow.progress import Progress
from hedgerow.selection.search import Candidate
from hedgerow.selection.training import Trained, train
from hedgerow.selection.work import LoadRows, Source
from hedgerow.threads import thread_count
from hedgerow_services.store.records import JobLayout, Standing
from hedgerow_services.store.store import Store
from hedgerow_services.training.attachments import Attachments
from hedgerow_services.training.cost import useful_helpers
from hedgerow_services.training.heartbeat import Heartbeat
from hedgerow_services.training.inheritance import inherited_settings, naming_the_source
from hedgerow_services.training.recipes import recipe_of
from hedgerow_services.training.retraining import compare_with_live, read_live_version, require_same_reading
from hedgerow_services.training.sharing import POLL_SECONDS, PartExecutor, SharingRunner, collecting_warnings, offer
from hedgerow_services.training.tables import training_rows
from hedgerow_services.training.versions import new_version

_LEAST_SECONDS_BETWEEN_PARTS = 0.3
_UNSCORED = "there were too few rows to hold any out, so this version has no scores"


class _Stopwatch:
    def __init__(self, **laps: float) -> None:
        self.laps, self._last = laps, time.perf_counter()

    def lap(self, name: str) -> None:
        now = time.perf_counter()
        self.laps[name], self._last = now - self._last, now


def lead(store: Store, heartbeat: Heartbeat, call_helpers: Callable[[], None]) -> None:
    job = heartbeat.lease.record
    watch = _Stopwatch(queued=(job.started or job.submitted) - job.submitted)
    model, facts = _train(store, heartbeat, call_helpers, watch)
    heartbeat.report(0.97, "publishing")
    return_freed_memory()
    fingerprint = heartbeat.retry(store.datasets.get, job.spec.dataset).fingerprint
    new = new_version(model, **facts, job=job.job, target=job.spec.target, seed=job.spec.seed, fingerprint=fingerprint)
    watch.lap("pack")
    timed = new.record.model_copy(update={"timings": watch.laps})
    heartbeat.retry(heartbeat.lease.publish, replace(new, record=timed))


def help_with_parts(store: Store, heartbeat: Heartbeat) -> None:
    """Take parts until none is left, and then keep the table for further ones unless other work waits for a worker.

    It is kept for as long as the longest part took, which is at least what loading and ranking it again would take.
    """

    def load() -> Dataset:
        return heartbeat.retry(training_rows, store.datasets, heartbeat.lease.record.spec, _layout(heartbeat))[0]

    def is_wanted_elsewhere() -> bool:
        backlog = heartbeat.retry(store.leases.backlog)
        return bool(backlog.queued or set(backlog.wanting_help) - {heartbeat.lease.record.job})

    with PartExecutor(heartbeat, Source(load, helping=True)) as executor:
        idle_since, patience = time.monotonic(), _LEAST_SECONDS_BETWEEN_PARTS
        while True:
            start = time.monotonic()
            if executor.run_next(Progress(heartbeat.report)):
                idle_since = time.monotonic()
                patience = max(patience, idle_since - start)
            elif start > idle_since + patience or is_wanted_elsewhere():
                break
            else:
                heartbeat.wait(POLL_SECONDS)


def _train(
    store: Store, heartbeat: Heartbeat, call_helpers: Callable[[], None], watch: _Stopwatch
) -> tuple[Estimator, dict[str, Any]]:
    """The model, and the rest of its version. Neither refers to the rows, whose memory the model's file can take."""
    progress, spec = Progress(heartbeat.report), heartbeat.lease.record.spec
    progress.report(0, "reading the table")
    layout = _layout(heartbeat)  # before any helper can settle it
    _have_helpers_load(store, heartbeat, call_helpers)
    data, notes = heartbeat.retry(training_rows, store.datasets, spec, layout)
    if spec.retrains is not None and data.schema.span_target:
        require_same_reading(heartbeat.retry(read_live_version, store, spec), spec)
    watch.lap("load")
    progress.report(0.02, "fitting")
    runner = SharingRunner(Source(lambda: data), layout.threads, heartbeat, call_helpers)
    inherited, inheritance_notes = heartbeat.retry(inherited_settings, store.models, spec, layout.decision, data)
    notes += inheritance_notes
    fitted_at = 0.95 if spec.retrains is None else 0.65

    def show_leaderboard(metric: str, lines: list[Candidate]) -> None:
        heartbeat.show_leaderboard(metric, _standings(lines))

    attachments = Attachments(data, heartbeat.lease.record)
    recipe, fitting = recipe_of(spec, inherited), progress.part(0.02, fitted_at)
    with collecting_warnings(notes), naming_the_source(spec, inherited):
        trained = train(recipe, data, fitting, runner, show_leaderboard, attachments.begin)
    watch.lap("train")
    comparison = None
    if spec.retrains is not None:
        live = heartbeat.retry(read_live_version, store, spec)
        comparison = compare_with_live(live, spec, trained, data, progress.part(fitted_at, 0.95))
        watch.lap("compare")
    progress.report(0.95, "preparing the report")
    attached = attachments.finish(trained, notes)
    watch.lap("report")
    facts = {
        "rows": len(data),
        "notes": notes if trained.held else [*notes, _UNSCORED],
        "options": spec.options,
        "comparison": comparison,
        "exposure": spec.exposure,
        "positive_class_assumed": inherited.positive_class_assumed,
    }
    return trained.model, _training_facts(trained) | facts | attached


def _have_helpers_load(store: Store, heartbeat: Heartbeat, call_helpers: Callable[[], None]) -> None:
    """If the idle workers will all need the table, let them read it while the leader does."""
    backlog, spec = heartbeat.retry(store.leases.backlog), heartbeat.lease.record.spec
    if (n_idle := backlog.idle_slots - backlog.queued) > 0 and spec.task is not None:
        table = heartbeat.retry(store.datasets.get, spec.dataset)
        if n_helpers := min(n_idle, useful_helpers(recipe_of(spec), spec.task, table)):
            offer(map(LoadRows, range(n_helpers)), heartbeat, call_helpers)


def _layout(heartbeat: Heartbeat) -> JobLayout:
    return heartbeat.retry(heartbeat.lease.layout, thread_count(None))


def _training_facts(trained: Trained) -> dict[str, Any]:
    return {
        "algorithm": trained.chosen.algorithm,
        "metric": trained.metric,
        "scores": trained.scores,
        "baseline": trained.baseline,
        "intervals": trained.intervals and trained.intervals._asdict(),
        "scored_on": trained.held.method if trained.held else "",
        "scored_rows": len(trained.held.rows) if trained.held else 0,
        "leaderboard": _standings(trained.leaderboard),
    }


def _standings(lines: list[Candidate]) -> list[Standing]:
    return [
        Standing(algorithm=line.algorithm, parameters=line.parameters, outcome=line.outcome, **asdict(line.measures))
        for line in lines
    ]
