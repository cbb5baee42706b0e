"""A Redis and workers as real processes, with the means to submit jobs to them and to harm them."""

import os
import uuid
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from hedgerow.data.inputs.tables import as_table
from hedgerow.data.table import Table
from hedgerow_services.settings import Settings
from hedgerow_services.store.records import JobSpec
from hedgerow_services.store.store import Store
from hedgerow_services.training import submission
from hedgerow_services.wire import encode_rows
from tests.support.forking import ForkedWorker
from tests.support.processes import eventually, started_redis

ROOT = Path(__file__).parents[2]
LEASE_SECONDS = 120  # so that no lease expires because the machine is busy; see `Fleet.expire_lease`


def blobs(n_rows=200, seed=0):
    """Two classes, "no" and "yes", that overlap in the columns a and b."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    return {"a": rng.normal(y * 2.0), "b": rng.normal(y * 1.0), "y": np.array(["no", "yes"])[y]}


def loans(n_rows=1000, seed=0):
    """About one loan in ten is "bad", more often the higher its rate. The rare class sorts first."""
    rng = np.random.default_rng(seed)
    is_bad = rng.random(n_rows) < 0.1
    return {"rate": rng.normal(is_bad * 2.0), "age": rng.normal(size=n_rows), "y": np.where(is_bad, "bad", "good")}


def upload(store, columns, group_rows=64):
    rows = as_table(columns) if isinstance(columns, dict | Table) else columns
    writer = store.datasets.upload()
    try:
        for start in range(0, len(rows), group_rows):
            writer.add(encode_rows(rows.take(slice(start, start + group_rows))))
        return writer.finish().dataset
    finally:
        writer.discard()


def submit(store, rows=None, *, may_be_small=False, **options):
    """Unless it `may_be_small`, the job runs in a slot, however long that keeps it waiting."""
    defaults = {"model": "m", "target": "y", "algorithm": "centroids"}
    dataset = options.pop("dataset", None) or upload(store, blobs() if rows is None else rows)
    with nullcontext() if may_be_small else mock.patch.object(submission, "small_job_seconds", return_value=None):
        return submission.Submitter(store).submit(JobSpec.checked(**defaults | options, dataset=dataset))


class Fleet:
    def __init__(self, settings, redis):
        self.settings, self.redis, self.store = settings, redis, Store(settings)
        self.workers = []

    def add_worker(self, prepare=None, **changes):
        environment = os.environ | self.settings.model_copy(update=changes).as_environment()
        self.workers.append(ForkedWorker(environment, prepare))
        return self.workers[-1]

    def staffed(self, count):
        """Exactly this many workers, once all are alive."""
        running = [worker for worker in self.workers if worker.is_running]
        for worker in self.workers:
            if worker not in running[:count]:
                worker.kill()
        self.workers = running[:count]
        while len(self.workers) < count:
            self.add_worker()
        pids = {worker.process.pid for worker in self.workers}
        for name in self.store.leases.workers():
            if int(name.split(":")[1]) not in pids:  # it was killed
                self.store.leases.announce(name, 0)
        eventually(lambda: self.store.jobs.counts()["workers"] == count)
        return self

    def expire_lease(self, job, token):
        """As if its holder had been silent for too long. A worker's sweep then takes the lease back."""
        lease = f"{job}:{token.decode()}"

        def is_taken_back():
            client.zadd("hedgerow:leases", {lease: 0}, xx=True)  # again and again, as a last renewal may be on its way
            return client.zscore("hedgerow:leases", lease) is None

        with self.store.connection.client() as client:
            eventually(is_taken_back)

    def cancel_all(self):
        """Returns once the workers have let go of every job."""
        for job in self.store.jobs.recent():
            self.store.jobs.cancel(job.job)
        with self.store.connection.client() as client:
            eventually(lambda: self.store.leases.reap() or not client.exists("hedgerow:leases"))

    def worker_of(self, child_pid):
        parent = psutil.Process(child_pid).ppid()
        return next(worker for worker in self.workers if worker.process and worker.process.pid == parent)

    def ended(self, job):
        return eventually(lambda: (record := self.store.jobs.get(job.job)).is_final and record)

    def version(self, job):
        record = self.ended(job)
        assert record.state == "succeeded", record.error
        return self.store.models.version(record.model, record.version)

    def run(self, rows=None, **options):
        return self.version(submit(self.store, rows, **options))


class HeldJob:
    """A job whose fit waits until it is let go."""

    def __init__(self, fleet, folder, options=None, **parameters):
        self.fleet, self.folder, self.model = fleet, folder, uuid.uuid4().hex
        parameters = {"folder": str(folder), "wait_from": 0, "n_jobs": 1} | parameters
        options = {"validation": upload(fleet.store, blobs(seed=1))} | (options or {})  # so that the job fits once
        self.job = submit(fleet.store, model=self.model, parameters=parameters, **options).job

    @property
    def record(self):
        return self.fleet.store.jobs.get(self.job)

    def trace(self, at_least=0):
        """(pid, member, rows) of each member that has been started."""
        file = self.folder / "trace"
        eventually(lambda: file.exists() and file.read_text().count("\n") >= at_least)
        return [tuple(map(int, line.split())) for line in file.read_text().splitlines()]

    def pid(self, start=1):
        return self.trace(start)[start - 1][0]

    def expire_lease(self):
        """The leader's."""
        with self.fleet.store.connection.client() as client:
            self.fleet.expire_lease(self.job, client.hget(f"hedgerow:job:{self.job}", "token"))

    def expire_helpers_lease(self):
        """That of the first helper to hold a part."""

        def tokens():
            leaders = client.hget(f"hedgerow:job:{self.job}", "token")
            return set(client.hvals(f"hedgerow:taken-parts:{self.job}")) - {leaders}

        with self.fleet.store.connection.client() as client:
            self.fleet.expire_lease(self.job, eventually(tokens).pop())

    def let_go(self):
        (self.folder / "go").touch()

    def assert_publishes_once(self, attempts):
        self.let_go()
        record = self.fleet.ended(self)
        assert (record.state, record.version, record.attempts) == ("succeeded", 1, attempts), record.error
        assert self.fleet.store.models.get(self.model).versions == [1]


@contextmanager
def started_fleet(home, redis_options=None, **changes):
    settings = Settings(home=home, **{"redis_url": None, "warm_up": False, "lease_seconds": LEASE_SECONDS} | changes)
    with started_redis(settings, appendfsync="no", **redis_options or {}) as redis:  # the machine never crashes
        fleet = Fleet(settings, redis)
        try:
            yield fleet
        finally:
            for worker in fleet.workers:
                worker.kill()
