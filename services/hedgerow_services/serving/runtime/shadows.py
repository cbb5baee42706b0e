"""Answering calls again with a shadow version, after their replies and only with time to spare."""

import asyncio
import time
from collections import deque
from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow_services.serving.runtime.background import BackgroundThreads
from hedgerow_services.serving.runtime.outputs import ModelOutputs
from hedgerow_services.serving.runtime.served_model import RawRows, ServedModel

_SHARE_OF_A_CORE = 0.05
_TURN_SECONDS = 0.005  # of work, between two rests
_IDLE_SECONDS = 0.1
_MOST_CALLS, _MOST_BYTES = 2048, 32 * 2**20  # that may wait
_CLOSE = 0.01  # two values within this share of the larger agree
_LARGEST_DIFFERENCE = 1e100  # so that sums stay finite


class _ShadowedCall(NamedTuple):
    model: ServedModel
    shadow: ServedModel
    rows: RawRows
    answers: ModelOutputs
    n_bytes: int


class Shadows:
    """Calls wait in a bounded queue. Whatever finds it full is shed, so load takes from shadows before any caller."""

    def __init__(self) -> None:
        self._waiting: deque[_ShadowedCall] = deque()
        self._offered_bytes = self._done_bytes = 0  # each is written by one side only
        self._thread = BackgroundThreads("shadow", 1)

    def offer(self, model: ServedModel, rows: RawRows, answers: ModelOutputs, n_bytes: int) -> None:
        """Only the event loop calls it."""
        n_bytes += answers.predictions.nbytes + (0 if answers.probabilities is None else answers.probabilities.nbytes)
        for shadow in model.shadows:
            if len(self._waiting) >= _MOST_CALLS or self._offered_bytes - self._done_bytes >= _MOST_BYTES:
                shadow.counts.add_shadowed(shed=len(answers.predictions))
            else:
                self._offered_bytes += n_bytes
                self._waiting.append(_ShadowedCall(model, shadow, rows, answers, n_bytes))

    async def run(self) -> None:
        """Until cancelled."""
        while True:
            seconds = await self._thread.run(self._work) if self._waiting else 0.0
            await asyncio.sleep(max(seconds / _SHARE_OF_A_CORE - seconds, _IDLE_SECONDS))

    def _work(self) -> float:
        """Returns the time that it took. That grows when the cores are busy, and so does the rest that follows."""
        start = time.perf_counter()
        while self._waiting and time.perf_counter() - start < _TURN_SECONDS:
            model, shadow, rows, answers, n_bytes = self._waiting.popleft()
            try:
                disagree, differences = _compared(model, answers, shadow, shadow.answer_as_shadow(rows))
                differences = np.minimum(np.nan_to_num(differences), _LARGEST_DIFFERENCE)
                shadow.counts.add_shadowed(
                    compared=len(disagree),
                    disagreed=int(disagree.sum()),
                    difference=float(differences.sum()),
                    most_difference=float(differences.max()),
                )
            except Exception:  # a column that only the shadow needs, say. That is what a shadow is there to find
                shadow.counts.add_shadowed(failed=len(answers.predictions))
            self._done_bytes += n_bytes
        return time.perf_counter() - start


def _compared(
    model: ServedModel, given: ModelOutputs, shadow: ServedModel, other: ModelOutputs
) -> tuple[Array, Floats]:
    """For each row, whether the answers disagree, and how far apart they are."""
    if model.classes is None or shadow.classes is None:
        differences = np.abs(given.predictions - other.predictions)
        return differences > _CLOSE * np.maximum(np.abs(given.predictions), np.abs(other.predictions)), differences
    places = {label: position for position, label in enumerate(model.classes)}
    positions = np.array([places.get(label, -1) for label in shadow.classes])
    disagree = positions[other.predictions] != given.predictions
    if given.probabilities is None or other.probabilities is None:
        return disagree, disagree.astype(np.float64)
    shared = np.minimum(given.probabilities[:, positions[positions >= 0]], other.probabilities[:, positions >= 0])
    return disagree, np.maximum(1 - shared.sum(axis=1), 0).round(12)
