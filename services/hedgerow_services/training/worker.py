"""`hedgerow worker`: a Celery worker whose children train, and whose main process sweeps the store.

A sweep announces the worker, takes back expired leases, and sees that waiting work is started.
"""

import gc
import logging
import math
import multiprocessing
import os
import socket
import threading
import time
import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import billiard
import celery.apps.worker
import joblib
from celery import signals
from celery.concurrency import asynpool, prefork
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from threadpoolctl import threadpool_limits

from hedgerow.model_file import import_estimators
from hedgerow_services.errors import HedgerowError, UnavailableError
from hedgerow_services.logs import configure_logs
from hedgerow_services.loops import Loop
from hedgerow_services.settings import Settings
from hedgerow_services.store.leases import Backlog, Lease, ReleaseReason
from hedgerow_services.store.store import Store
from hedgerow_services.training import broker, job
from hedgerow_services.training.execution import execute
from hedgerow_services.training.express import ExpressPool, ExpressProcess
from hedgerow_services.training.heartbeat import BEAT_SECONDS, Heartbeat
from hedgerow_services.training.warm_up import warm_up

SWEEP_SECONDS = 0.5

# Behind jobs that are quicker than this, a small job waits its turn.
_LONG_JOB_SECONDS = 1.0

_log = logging.getLogger(__name__)


def run_worker(settings: Settings) -> None:
    """Work until SIGTERM or Ctrl-C."""
    configure_logs(settings.log_level)
    celery.apps.worker.safe_say = lambda *_: None  # it would announce a shutdown on standard output
    # Celery warns the root user on account of pickled messages, which this worker does not accept.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # Like Celery's replacement children, an express process is forked beside another thread.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    store = Store(settings)
    store.connection.check_when_reachable()
    _limit_cores(max(1, joblib.cpu_count() // settings.worker_slots))
    import_estimators()  # once, before the fork, so that a new child is ready at once
    gc.freeze()  # or a child's first full collection would walk, and so copy, all that was imported
    _Worker(store).run()


def _limit_cores(cores: int) -> None:
    os.environ["LOKY_MAX_CPU_COUNT"] = str(cores)  # what the library's default `n_jobs` is read from
    threadpool_limits(cores)


class _PreforkPool(prefork.TaskPool):  # type: ignore[misc]
    """Celery's pool of forked children, which replaces a dead one at once instead of within five seconds."""

    class Pool(asynpool.AsynPool):  # type: ignore[misc]
        @property
        def timers(self) -> dict[Callable[[], None], float]:
            return {self.maintain_pool: BEAT_SECONDS}


class _Worker:
    def __init__(self, store: Store) -> None:
        self._store, self._settings = store, store.settings
        self._name = f"{socket.gethostname()}:{os.getpid()}:{uuid.uuid4().hex[:4]}"
        self._app = broker.create_app(store.connection)
        self._stopping_since = multiprocessing.RawValue("d", 0.0)  # shared with the children; 0 until a shutdown
        self._slots_busy_since = multiprocessing.RawArray("d", [math.inf] * self._settings.worker_slots)
        self._express = ExpressPool(partial(_limit_cores, 1), self._lead_small_job, self._settings.log_level)
        self._idle = threading.Event()
        self._sweeper = threading.Thread(target=self._sweep_until_stopped, name="sweeper", daemon=True)

    def run(self) -> None:
        leases = self._store.leases

        def lead() -> None:
            leading = partial(job.lead, self._store, call_helpers=lambda: self._wake_idle_slots(leases.backlog()))
            self._work_in_slot(partial(leases.lead_next, self._name), leading)

        def help_with(job_id: str) -> None:
            self._work_in_slot(partial(leases.help_with, job_id, self._name), partial(job.help_with_parts, self._store))

        self._app.task(lead, name=broker.LEAD)
        self._app.task(help_with, name=broker.HELP)
        signals.worker_process_init.connect(self._start_child)
        signals.worker_ready.connect(self._start_sweeper)
        signals.worker_shutting_down.connect(self._start_shutdown)
        signals.setup_logging.connect(lambda **_: None, weak=False)  # Celery leaves logging alone if this is handled
        worker = self._app.Worker(
            pool_cls=_PreforkPool,
            concurrency=self._settings.worker_slots,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
            quiet=True,
        )
        try:
            worker.start()
        finally:
            was_told_to_stop = bool(self._stopping_since.value)
            self._leave()
        if worker.exitcode and not was_told_to_stop:
            raise UnavailableError("the worker stopped on an error, which it has logged")

    # In the main process

    def _start_sweeper(self, **_: object) -> None:
        # Of a default that `broker` overrides. Celery turns these warnings on as it starts, so this comes after.
        warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
        self._sweeper.start()
        _log.info("worker %s is ready, with %d slot(s)", self._name, self._settings.worker_slots)

    def _start_shutdown(self, **_: object) -> None:
        self._stopping_since.value = self._stopping_since.value or time.monotonic()

    def _sweep_until_stopped(self) -> None:
        sweeps = Loop("sweep")
        while not self._stopping_since.value:
            with sweeps.attempt():
                self._sweep()
            time.sleep(min(SWEEP_SECONDS, self._settings.lease_seconds / 4))
        self._express.collect_ended(wait=True)

    def _sweep(self) -> None:
        leases = self._store.leases
        self._express.collect_ended()
        leases.announce(self._name, self._settings.worker_slots)
        leases.reap()
        backlog = leases.backlog()
        self._express.keep_last_process_free(is_wanted=backlog.small_queued > 0)
        if backlog.small_queued and self._slots_hold_long_jobs():
            self._express.make_room()
        self._wake_idle_slots(backlog)

    def _leave(self) -> None:
        self._start_shutdown()
        if self._sweeper.is_alive():
            self._sweeper.join()
        with suppress(HedgerowError):
            self._store.leases.announce(self._name, 0)

    # In any process

    def _wake_idle_slots(self, backlog: Backlog) -> None:
        """Send a message for each idle slot that there is work for. Whole jobs come before parts of running ones."""
        messages: list[tuple[str, ...]] = [(broker.LEAD,)] * min(backlog.queued, backlog.idle_slots)
        messages += [(broker.HELP, job_id) for job_id in backlog.wanting_help]
        for message in messages[: backlog.idle_slots]:
            broker.wake(self._app, *message)

    def _slots_hold_long_jobs(self) -> bool:
        return bool(time.monotonic() - max(self._slots_busy_since) > _LONG_JOB_SECONDS)

    def _acquired(self, acquire: Callable[[], Lease | None]) -> Lease | None:
        try:
            return None if self._stopping_since.value else acquire()
        except HedgerowError:
            return None  # a sweep will find the work again

    def _shutdown_reason(self) -> ReleaseReason | None:
        since = self._stopping_since.value
        return "stopped" if since and time.monotonic() - since >= self._settings.shutdown_seconds else None

    # In the child that is a slot

    def _start_child(self, **_: object) -> None:
        self._mark_idle()
        if self._settings.warm_up:
            threading.Thread(target=warm_up, args=[self._idle], name="warm-up", daemon=True).start()

    def _work_in_slot(self, acquire: Callable[[], Lease | None], work: Callable[[Heartbeat], None]) -> None:
        if lease := self._acquired(acquire):
            self._mark_busy()
            try:
                execute(lease, work, self._shutdown_reason)
            finally:
                self._mark_idle()

    def _mark_busy(self) -> None:
        self._slots_busy_since[billiard.current_process().index] = time.monotonic()
        self._idle.clear()

    def _mark_idle(self) -> None:
        self._slots_busy_since[billiard.current_process().index] = math.inf
        self._idle.set()

    # In an express process

    def _lead_small_job(self, process: ExpressProcess) -> bool:
        acquire = partial(self._store.leases.lead_next_small, self._name)
        if not (self._slots_hold_long_jobs() and (lease := self._acquired(acquire))):
            return False
        process.start_job(lease.small_seconds)
        leading = partial(job.lead, self._store, call_helpers=lambda: None)  # the sweeps call them
        execute(lease, leading, lambda: "too long" if process.is_evicted else self._shutdown_reason())
        return True
