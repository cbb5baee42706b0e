"""Jobs under random kills of workers, the server and Redis: python -m benchmarks.soak [--jobs 200] [--seed 0]"""

import argparse
import random
import sys
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.fleet import Deployment, deployment, generated, table
from benchmarks.harness import Row
from hedgerow.data.table import Table
from hedgerow_services.store.records import JobRecord
from tests.support.processes import eventually

_N_MODELS = 5
_SECONDS_BETWEEN_KILLS = (1.0, 4.0)
_STUCK_SECONDS = 120  # without any job ending


def soak(n_jobs: int, seed: int) -> tuple[list[str], Counter[str]]:
    """What went wrong, which should be nothing, and how often each kind of process was killed."""
    rng, rows, kills = random.Random(seed), table(*generated(2000)), Counter[str]()
    # Here a job is meant to outlive any number of unlucky workers.
    with deployment(2, cores=1, lease_seconds=3, max_attempts=100) as stack, ThreadPoolExecutor(1) as thread:
        for kind in range(2):  # compile first, since a kill in the middle of that would only repeat it
            stack.job_seconds(stack.client.upload(rows).dataset, **_options(kind))
        submitting: Future[list[str]] = thread.submit(lambda: [_submit(stack, rows, n) for n in range(n_jobs)])
        n_ended, last_end = 0, time.monotonic()
        while n_ended < n_jobs and time.monotonic() - last_end < _STUCK_SECONDS:
            time.sleep(rng.uniform(*_SECONDS_BETWEEN_KILLS))
            kills[_kill_one(stack, rng)] += 1
            if (now_ended := sum(job.is_final for job in _jobs(stack))) > n_ended:
                n_ended, last_end = now_ended, time.monotonic()
        return _audit(stack, submitting.result()), kills


def _options(number: int) -> dict[str, object]:
    """A forest, or a search, whose trials are shared between the workers."""
    return {"grid": {"max_depth": [4, 8]}, "folds": 2} if number % 4 == 1 else {}


def _submit(stack: Deployment, rows: Table, number: int) -> str:
    options = {"wait": False, "seed": number, "idempotency_key": f"soak-{number}", **_options(number)}
    time.sleep(0.2)  # so that kills fall among the submissions too
    return str(eventually(lambda: stack.client.train(rows, "y", f"soak-{number % _N_MODELS}", **options)).job)


def _jobs(stack: Deployment) -> list[JobRecord]:
    return [job for job in eventually(lambda: stack.store.jobs.recent(1000)) if job.model.startswith("soak-")]


def _kill_one(stack: Deployment, rng: random.Random) -> str:
    kind, worker = rng.choice(["worker", "child", "child", "server", "Redis"]), rng.choice(stack.workers)
    if kind == "child":
        assert worker.process is not None
        for child in psutil.Process(worker.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                child.kill()
    else:
        {"worker": worker, "server": stack.server, "Redis": stack.redis}[kind].start()  # SIGKILL, then a new one
    return kind


def _audit(stack: Deployment, accepted: list[str]) -> list[str]:
    jobs, models = {job.job: job for job in _jobs(stack)}, stack.store.models
    versions = [
        models.version(model.model, number)
        for model in models.all()
        if model.model.startswith("soak-")
        for number in model.versions
    ]
    for version in versions:
        models.content(version)  # checks the bytes
    published = Counter(version.job for version in versions)
    return [
        *(f"lost: {job}" for job in accepted if job not in jobs),
        *(f"duplicated: {job}" for job in jobs if job not in accepted),
        *(f"{job.state}: {job.job} {job.error}" for job in jobs.values() if job.state != "succeeded"),
        *(f"{published[job]} versions: {job}" for job in jobs if published[job] != 1),
    ]


def run(data_dir: Path | None, quick: bool) -> list[Row]:
    n_jobs = 20 if quick else 200
    problems, kills = soak(n_jobs, seed=0)
    note = f"kills: {dict(kills)} {'; '.join(problems[:3])}"
    return [Row("soak", f"{n_jobs} jobs", len(problems), None, "", "lost, duplicated or stuck", note=note)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200, choices=range(1, 991), metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    problems, kills = soak(arguments.jobs, arguments.seed)
    print(*problems, f"{arguments.jobs} jobs, {len(problems)} problems; kills: {dict(kills)}", sep="\n")
    sys.exit(bool(problems))
