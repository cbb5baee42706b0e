"""What a worker does with a job: lead it from its rows to a published version, or help with its parts."""

import time
import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from hedgerow.data.dataset import Dataset
from hedgerow.progress import Progress
from hedgerow.selection.training import Trained, train
from hedgerow.selection.work import Source
from hedgerow_services.store.records import Standing
from hedgerow_services.store.store import Store
from hedgerow_services.training.heartbeat import Heartbeat
from hedgerow_services.training.recipes import recipe_of
from hedgerow_services.training.sharing import SharingRunner, work_on_part
from hedgerow_services.training.tables import training_rows
from hedgerow_services.training.versions import new_version

_UNSCORED = "there were too few rows to hold any out, so this version has no scores"


def lead(store: Store, heartbeat: Heartbeat, call_helpers: Callable[[], None]) -> None:
    job, progress = heartbeat.lease.record, Progress(heartbeat.report)
    started = time.perf_counter()
    progress.report(0, "reading the table")
    data, notes = _load(store, heartbeat)
    loaded = time.perf_counter()
    progress.report(0.02, "fitting")
    runner = SharingRunner(Source(lambda: data), heartbeat, call_helpers)
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as raised:
        trained = train(recipe_of(job.spec), data, progress.part(0.02, 0.95), runner)
    fitted = time.perf_counter()
    notes += dict.fromkeys(str(warning.message) for warning in raised if issubclass(warning.category, UserWarning))
    progress.report(0.95, "publishing")
    new = new_version(
        trained.model,
        None,
        **_training_facts(trained),
        job=job.job,
        target=job.spec.target,
        seed=job.spec.seed,
        fingerprint=heartbeat.patiently(store.datasets.get, job.spec.dataset).fingerprint,
        rows=len(data),
        notes=notes if trained.held else [*notes, _UNSCORED],
    )
    timings = {
        "queued": (job.started or job.submitted) - job.submitted,
        "load": loaded - started,
        "train": fitted - loaded,
        "describe": time.perf_counter() - fitted,
    }
    heartbeat.patiently(
        heartbeat.lease.publish, replace(new, record=new.record.model_copy(update={"timings": timings}))
    )


def help_out(store: Store, heartbeat: Heartbeat) -> None:
    source = Source(lambda: _load(store, heartbeat)[0])
    while work_on_part(heartbeat, source, Progress(heartbeat.report)):
        pass


def _load(store: Store, heartbeat: Heartbeat) -> tuple[Dataset, list[str]]:
    layout = heartbeat.patiently(heartbeat.lease.layout)
    return heartbeat.patiently(training_rows, store.datasets, heartbeat.lease.record.spec, layout)


def _training_facts(trained: Trained) -> dict[str, Any]:
    return {
        "algorithm": trained.chosen.algorithm,
        "metric": trained.metric,
        "scores": trained.scores,
        "baseline": trained.baseline,
        "scored_on": trained.held.method if trained.held else "",
        "scored_rows": len(trained.held.rows) if trained.held else 0,
        "leaderboard": [
            Standing(
                algorithm=line.algorithm, parameters=line.parameters, outcome=line.outcome, **asdict(line.measures)
            )
            for line in trained.leaderboard
        ],
    }
