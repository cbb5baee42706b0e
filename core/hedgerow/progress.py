"""How long work reports and yields."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

ProgressHook: TypeAlias = Callable[[float, str], object]
"""Called with the fraction done and a short note, between compiled steps and from any of the fit's threads.

An exception that it raises stops the fit and reaches the caller of `fit`.
"""


@dataclass(frozen=True, slots=True)
class Progress:
    """A hook, and the stretch [start, end] of the whole fit that the current piece of work covers."""

    hook: ProgressHook | None = None
    start: float = 0.0
    end: float = 1.0

    def report(self, fraction: float, note: str = "") -> None:
        """Say that `fraction` of this piece is done, and give the hook its chance to stop the fit."""
        if self.hook is not None:
            self.hook(self._overall(fraction), note)

    def part(self, start: float, end: float) -> "Progress":
        """The progress of the part of this piece that runs from fraction `start` to fraction `end`."""
        return Progress(self.hook, self._overall(start), self._overall(end))

    def _overall(self, fraction: float) -> float:
        return self.start + (self.end - self.start) * min(max(fraction, 0.0), 1.0)
