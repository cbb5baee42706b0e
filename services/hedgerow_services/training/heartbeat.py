"""Keeping a lease alive while a job computes, and stopping the computation when the lease is gone."""

import logging
import os
import threading
from collections.abc import Callable
from typing import ParamSpec, Self, TypeVar

from hedgerow_services.errors import HedgerowError, UnavailableError
from hedgerow_services.store.leases import Lease, LeaseLostError

BEAT_SECONDS = 0.2

# Work that has not reached its progress hook this long after being told to stop is stuck in native code.
_SECONDS_TO_STOP = 1.5

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_log = logging.getLogger(__name__)


class Heartbeat:
    """A context within which a thread renews the lease and sends the progress. Leaving it releases the lease."""

    def __init__(self, lease: Lease, must_hand_back: Callable[[], bool]) -> None:
        self.lease = lease
        self._must_hand_back = must_hand_back
        self._progress, self._note = 0.0, "starting"
        self._lost, self._left = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._left.set()
        self._thread.join()
        self._release()

    def report(self, fraction: float, note: str) -> None:
        """The progress hook. Raises `LeaseLostError` once the work should stop."""
        self.wait(0)
        self._progress, self._note = max(fraction, self._progress), note or self._note

    def wait(self, seconds: float) -> None:
        if self._lost.wait(seconds):
            raise LeaseLostError

    def patiently(self, call: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Call the store, for as long as it takes Redis to come back."""
        while True:
            try:
                return call(*args, **kwargs)
            except UnavailableError:
                self.wait(BEAT_SECONDS)

    def _beat(self) -> None:
        while not self._left.wait(BEAT_SECONDS):
            if self._must_hand_back():
                self._release()
                break
            try:
                self.lease.renew(self._progress, self._note)
            except LeaseLostError:
                break
            except HedgerowError:
                continue  # Redis is away. The work goes on, and the lease decides later whether it counts.
        self._lost.set()
        if not self._left.wait(_SECONDS_TO_STOP):
            _log.warning("job %s did not stop when told to, so its process is being replaced", self.lease.record.job)
            self._release()
            os._exit(1)

    def _release(self) -> None:
        try:
            self.lease.release()
        except HedgerowError:
            _log.warning("job %s: the lease could not be released, and will expire", self.lease.record.job)
