"""What a worker does with a job: lead it from its rows to a published version, or help with its parts."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from hedgerow.data.dataset import Dataset
from hedgerow.estimator import Estimator
from hedgerow.evaluation.fitted_rows import digest_rows
from hedgerow.memory import return_freed_memory
from hedgerow.progress import Progress
from hedgerow.selection.held_out import HeldOut
from hedgerow.selection.search import Candidate
from hedgerow.selection.training import Trained, train
from hedgerow.selection.work import Source
from hedgerow.threads import thread_count
from hedgerow_services.report.data import fold_model_views, report_data
from hedgerow_services.store.records import JobLayout, Standing
from hedgerow_services.store.store import Store
from hedgerow_services.training.heartbeat import Heartbeat
from hedgerow_services.training.inheritance import inherited_settings, naming_the_source
from hedgerow_services.training.recipes import recipe_of
from hedgerow_services.training.references import reference_of
from hedgerow_services.training.retraining import compare_with_live, read_live_version
from hedgerow_services.training.sharing import POLL_SECONDS, PartExecutor, SharingRunner, collecting_warnings
from hedgerow_services.training.tables import training_rows
from hedgerow_services.training.versions import new_version

_SECONDS_BETWEEN_PARTS = 0.3
_UNSCORED = "there were too few rows to hold any out, so this version has no scores"

_log = logging.getLogger(__name__)


class _Stopwatch:
    def __init__(self, **laps: float) -> None:
        self.laps, self._last = laps, time.perf_counter()

    def lap(self, name: str) -> None:
        now = time.perf_counter()
        self.laps[name], self._last = now - self._last, now


def lead(store: Store, heartbeat: Heartbeat, call_helpers: Callable[[], None]) -> None:
    job = heartbeat.lease.record
    watch = _Stopwatch(queued=(job.started or job.submitted) - job.submitted)
    model, report, facts = _train(store, heartbeat, call_helpers, watch)
    heartbeat.report(0.97, "publishing")
    return_freed_memory()
    fingerprint = heartbeat.retry(store.datasets.get, job.spec.dataset).fingerprint
    new = new_version(
        model, report, **facts, job=job.job, target=job.spec.target, seed=job.spec.seed, fingerprint=fingerprint
    )
    watch.lap("pack")
    timed = new.record.model_copy(update={"timings": watch.laps})
    heartbeat.retry(heartbeat.lease.publish, replace(new, record=timed))


def help_with_parts(store: Store, heartbeat: Heartbeat) -> None:
    """Take parts until none is left. Unless a job waits for a worker, keep the table a moment for the next parts."""
    with PartExecutor(heartbeat, Source(lambda: _load(store, heartbeat)[0], helping=True)) as executor:
        idle_since = time.monotonic()
        while True:
            if executor.run_next(Progress(heartbeat.report)):
                idle_since = time.monotonic()
            elif time.monotonic() > idle_since + _SECONDS_BETWEEN_PARTS or heartbeat.retry(store.leases.backlog).queued:
                break
            else:
                heartbeat.wait(POLL_SECONDS)


def _train(
    store: Store, heartbeat: Heartbeat, call_helpers: Callable[[], None], watch: _Stopwatch
) -> tuple[Estimator, bytes, dict[str, Any]]:
    """The model, its report and its facts. None refers to the rows, whose memory the model's file can then take."""
    progress = Progress(heartbeat.report)
    progress.report(0, "reading the table")
    data, notes, layout = _load(store, heartbeat)
    watch.lap("load")
    progress.report(0.02, "fitting")
    runner = SharingRunner(Source(lambda: data), layout.threads, heartbeat, call_helpers)
    spec = heartbeat.lease.record.spec
    inherited, inheritance_notes = heartbeat.retry(inherited_settings, store.models, spec, layout.decision, data)
    notes += inheritance_notes
    fitted_at = 0.95 if spec.retrains is None else 0.65

    def show_leaderboard(metric: str, lines: list[Candidate]) -> None:
        heartbeat.show_leaderboard(metric, _standings(lines))

    fold_views: dict[str, Any] = {}

    def begin_report(positive: int, held: HeldOut) -> HeldOut:
        with suppress(Exception):  # the report then tries again, and says what failed
            fold_views.update(fold_model_views(held, data, positive))
        return replace(held, fold_model=None) if fold_views else held

    recipe, fitting = recipe_of(spec, inherited), progress.part(0.02, fitted_at)
    with collecting_warnings(notes), naming_the_source(spec, inherited):
        trained = train(recipe, data, fitting, runner, show_leaderboard, begin_report)
    watch.lap("train")
    comparison = None
    if spec.retrains is not None:
        live = heartbeat.retry(read_live_version, store, spec)
        comparison = compare_with_live(live, spec, trained, data, progress.part(fitted_at, 0.95))
        watch.lap("compare")
    progress.report(0.95, "preparing the report")
    try:
        report = json.dumps(report_data(trained, data, fold_views)).encode()
    except Exception as error:  # no report is worth the loss of its model
        _log.error("job %s: its report failed", heartbeat.lease.record.job, exc_info=error)
        report, notes = b"null", [*notes, f"this version has no report: making it raised {type(error).__name__}"]
    try:
        reference = reference_of(trained, data, report, is_training_data=True, time=spec.time)
        watched = {"reference": reference, "row_digest": digest_rows(data)}
    except Exception as error:  # nor is a reference
        _log.error("job %s: its reference failed", heartbeat.lease.record.job, exc_info=error)
        watched, notes = (
            {},
            [*notes, f"this version has no reference for drift: making it raised {type(error).__name__}"],
        )
    watch.lap("report")
    notes += [] if trained.held else [_UNSCORED]
    facts = {"rows": len(data), "notes": notes, "options": spec.options, "comparison": comparison}
    facts["exposure"] = spec.exposure
    facts["positive_class_assumed"] = inherited.positive_class_assumed
    return trained.model, report, _training_facts(trained) | facts | watched


def _load(store: Store, heartbeat: Heartbeat) -> tuple[Dataset, list[str], JobLayout]:
    layout = heartbeat.retry(heartbeat.lease.layout, thread_count(None))
    data, notes = heartbeat.retry(training_rows, store.datasets, heartbeat.lease.record.spec, layout)
    return data, notes, layout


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
