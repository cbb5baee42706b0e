"""Child processes that never outlive their supervisor."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_ENDING_WITH_PARENT = [sys.executable, "-I", "-S", str(Path(__file__).with_name("end_with_parent.py"))]


class Service:
    """A program that can be started again. It gets a process group of its own, so Ctrl-C reaches only us.

    Linux ends it when the thread that started it ends, even by SIGKILL, so start it from a thread that lasts.
    """

    def __init__(self, name: str, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        self.name, self._command, self._environment = name, command, environment
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        self.kill()
        self.process = subprocess.Popen(
            [*_ENDING_WITH_PARENT, str(os.getpid()), *self._command],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=2,  # standard output is kept for the command's own result
            start_new_session=True,
        )

    def ask_to_stop(self) -> None:
        if self.process is not None:
            self.process.terminate()

    def await_stop(self, patience: float) -> None:
        if self.process is not None:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(patience)
        self.kill()

    def kill(self) -> None:
        """End the program and whatever it has forked, now."""
        if self.process is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None
