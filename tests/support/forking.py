"""Test workers and servers that are forked from one process, since their imports would take each one seconds."""

import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.preloaded", "tests.support.server"])


class Forked(_FORKS.Process):
    """It has the part of `Popen` that the tests use."""

    def poll(self):
        return self.exitcode

    def wait(self, seconds=None):
        self.join(seconds)
        return self.exitcode


class ForkedWorker:
    """Like a `Service` that is started once. `prepare` is called in it first."""

    def __init__(self, environment, prepare=None):
        self.process = Forked(target=_work, args=[environment, prepare])
        self.process.start()

    @property
    def is_running(self):
        return self.process is not None and self.process.is_alive()

    def ask_to_stop(self):
        self.process.terminate()

    def kill(self):
        if self.process is not None:
            self.process.kill()  # it may not have its own group yet
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None


def _work(environment, prepare):
    os.setsid()
    threading.Thread(target=_end_with_the_tests, daemon=True).start()
    os.environ.clear()
    os.environ.update(environment)
    sys.dont_write_bytecode = True  # under a limit on the size of files, Python would leave truncated ones
    if prepare:
        prepare()
    import_module("tests.support.worker").main()


def _end_with_the_tests():
    multiprocessing.parent_process().join()
    os.killpg(0, signal.SIGKILL)
