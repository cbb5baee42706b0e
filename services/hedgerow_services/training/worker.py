"""`hedgerow worker`: a Celery worker whose children train, and whose main process keeps the fleet's books."""

import gc
import logging
import multiprocessing
import os
import socket
import threading
import time
import traceback
import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import celery.apps.worker
import joblib
from celery import signals
from celery.concurrency import asynpool, prefork
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from threadpoolctl import threadpool_limits

import hedgerow
from hedgerow_services.allocator import return_freed_memory
from hedgerow_services.errors import HedgerowError, UnavailableError
from hedgerow_services.logs import configure_logs
from hedgerow_services.settings import Settings
from hedgerow_services.store.leases import Lease, LeaseLostError
from hedgerow_services.store.store import Store
from hedgerow_services.training import broker, job
from hedgerow_services.training.heartbeat import BEAT_SECONDS, Heartbeat
from hedgerow_services.training.warm_up import warm_up

SWEEP_SECONDS = 0.5

_log = logging.getLogger(__name__)


def run_worker(settings: Settings) -> None:
    """Work until SIGTERM or Ctrl-C."""
    configure_logs(settings.log_level)
    celery.apps.worker.safe_say = lambda *_: None  # it would announce a shutdown on standard output
    # Celery warns the root user on account of pickled messages, which this worker does not accept.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)  # of a default that `broker` overrides
    store = Store(settings)
    store.connection.check_when_reachable()
    _share_cores(settings.worker_slots)
    for name in dir(hedgerow):
        getattr(hedgerow, name)  # imported once, before the fork, so that a new child is ready at once
    gc.freeze()  # or a child's first full collection would walk, and so copy, all that was imported
    _Worker(store).run()


def _share_cores(slots: int) -> None:
    cores = max(1, joblib.cpu_count() // slots)
    os.environ["LOKY_MAX_CPU_COUNT"] = str(cores)  # what the library's default `n_jobs` is read from
    threadpool_limits(cores)


class _WatchfulPool(prefork.TaskPool):  # type: ignore[misc]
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
        self._idle = threading.Event()
        self._stopped = threading.Event()
        self._sweeper = threading.Thread(target=self._sweep_until_stopped, name="sweeper", daemon=True)

    def run(self) -> None:
        def lead() -> None:
            leading = partial(job.lead, self._store, call_helpers=self._wake_idle_workers)
            self._work(partial(self._store.leases.lead_next, self._name), leading)

        def help_with(job_id: str) -> None:
            self._work(partial(self._store.leases.help_with, job_id), partial(job.help_out, self._store))

        self._app.task(lead, name=broker.LEAD)
        self._app.task(help_with, name=broker.HELP)
        signals.worker_process_init.connect(self._start_child)
        signals.worker_ready.connect(self._start_sweeper)
        signals.worker_shutting_down.connect(self._start_shutdown)
        signals.setup_logging.connect(lambda **_: None, weak=False)  # Celery leaves logging alone if this is handled
        worker = self._app.Worker(
            pool_cls=_WatchfulPool,
            concurrency=self._settings.worker_slots,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
            quiet=True,
        )
        try:
            worker.start()
        finally:
            self._leave()
        if worker.exitcode and not self._stopping_since.value:
            raise UnavailableError("the worker stopped on an error, which it has logged")

    # In the main process

    def _start_sweeper(self, **_: object) -> None:
        self._sweeper.start()
        _log.info("worker %s is ready, with %d slot(s)", self._name, self._settings.worker_slots)

    def _start_shutdown(self, **_: object) -> None:
        self._stopping_since.value = self._stopping_since.value or time.monotonic()

    def _sweep_until_stopped(self) -> None:
        leases = self._store.leases
        while not self._stopping_since.value:
            try:
                leases.announce(self._name, self._settings.worker_slots)
                leases.reap()
                self._wake_idle_workers()
            except HedgerowError:
                pass  # Celery's consumer is already logging that Redis is away
            except Exception:
                _log.exception("a sweep failed")
            if self._stopped.wait(min(SWEEP_SECONDS, self._settings.lease_seconds / 4)):
                break

    def _leave(self) -> None:
        self._stopped.set()
        if self._sweeper.is_alive():
            self._sweeper.join()
        with suppress(HedgerowError):
            self._store.leases.announce(self._name, 0)

    def _wake_idle_workers(self) -> None:
        """Send a message for each idle slot that there is work for. Whole jobs come before parts of running ones."""
        queued, wanting_help, idle_slots = self._store.leases.backlog()
        messages = [(broker.LEAD,)] * min(queued, idle_slots) + [(broker.HELP, job_id) for job_id in wanting_help]
        for message in messages[:idle_slots]:
            broker.wake(self._app, *message)

    # In a child

    def _start_child(self, **_: object) -> None:
        self._idle.set()
        if self._settings.warm_up:
            threading.Thread(target=warm_up, args=[self._idle], name="warm-up", daemon=True).start()

    def _work(self, acquire: Callable[[], Lease | None], work: Callable[[Heartbeat], None]) -> None:
        try:
            lease = None if self._stopping_since.value else acquire()
        except HedgerowError:
            return  # a sweep will send the message again
        if lease is None:
            return
        self._idle.clear()
        try:
            with Heartbeat(lease, self._must_hand_back) as heartbeat, suppress(LeaseLostError):
                _work_or_fail(work, heartbeat)
        finally:
            return_freed_memory()
            self._idle.set()

    def _must_hand_back(self) -> bool:
        since = self._stopping_since.value
        return bool(since and time.monotonic() - since >= self._settings.shutdown_seconds)


def _work_or_fail(work: Callable[[Heartbeat], None], heartbeat: Heartbeat) -> None:
    """An error would come again on any worker, so it ends the job."""
    job_id = heartbeat.lease.record.job
    _log.info("working on job %s", job_id)
    try:
        return work(heartbeat)
    except LeaseLostError:
        _log.info("job %s has ended or gone to another worker", job_id)
        raise
    except HedgerowError as error:
        reason = str(error)
    except MemoryError:
        reason = "the worker ran out of memory"
    except Exception as error:
        # The text of an unforeseen error may quote the user's rows, so only its type and place are kept.
        place = traceback.extract_tb(error.__traceback__)[-1]
        reason = f"internal error: {type(error).__name__} in {place.name}"
        _log.error("job %s: %s, at %s:%s", job_id, reason, place.filename, place.lineno)
    return heartbeat.patiently(heartbeat.lease.fail, reason)
