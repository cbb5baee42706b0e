"""Sharing a job between workers. A part is one `Work` of the library, stored so that any worker can take it.

The leader offers every part, then takes parts like any helper, so it never waits for a worker that does not come.
A part is named by its content: a leader that takes over finds the results that its predecessor's helpers left.
"""

import hashlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self, TypeAlias

from hedgerow.progress import Progress
from hedgerow.selection.work import Runner, Source, Work
from hedgerow_services.store.leases import LeaseLostError
from hedgerow_services.training.cost import is_worth_sharing
from hedgerow_services.training.heartbeat import Heartbeat
from hedgerow_services.training.packing import pack, unpack

# Beside a larger table, results wait in Redis until the last is done and the table's ranks can be freed.
_MOST_CELLS_BESIDE_RESULTS = 25_000_000
POLL_SECONDS = 0.01

Outcome: TypeAlias = tuple[Any, list[str]]
"""What a part returned, and what it warned of."""


@contextmanager
def collecting_warnings(notes: list[str]) -> Iterator[None]:
    """Add to `notes` each new warning that is meant for the user."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as raised:
        yield
    texts = (str(warning.message) for warning in raised if issubclass(warning.category, UserWarning))
    notes += [text for text in dict.fromkeys(texts) if text not in notes]


def offer(pieces: Iterable[Work], heartbeat: Heartbeat, call_helpers: Callable[[], None]) -> list[str]:
    """Let any worker take these pieces. Returns their names as parts."""
    names = []
    for work in map(pack, pieces):
        names.append(hashlib.sha256(work).hexdigest()[:24])
        heartbeat.retry(heartbeat.lease.offer_part, names[-1], work)
    heartbeat.retry(call_helpers)
    return names


class PartExecutor:
    """A context for doing parts one after another. Each outcome is stored while the next part is computed."""

    def __init__(self, heartbeat: Heartbeat, source: Source) -> None:
        self._heartbeat, self._source = heartbeat, source
        self._thread = ThreadPoolExecutor(1, "storing")
        self._storing: dict[str, Future[None]] = {}  # at most one part

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self._await_storing()
        self._thread.shutdown()

    def run_next(self, progress: Progress) -> tuple[str, Outcome] | None:
        """A part's name and outcome, or None if every part is taken."""
        part = self._heartbeat.retry(self._heartbeat.lease.take_part, *self._storing)
        if part is None:
            self._await_storing()
            return None
        notes: list[str] = []
        with collecting_warnings(notes):
            outcome = unpack(part.work).run(self._source, progress), notes
        self._await_storing()
        self._storing[part.name] = self._thread.submit(self._store, part.name, outcome)
        return part.name, outcome

    def _store(self, name: str, outcome: Outcome) -> None:
        self._heartbeat.retry(self._heartbeat.lease.finish_part, name, pack(outcome))

    def _await_storing(self) -> None:
        if self._storing:
            self._storing.popitem()[1].result()


class SharingRunner(Runner):
    def __init__(self, source: Source, n_threads: int, heartbeat: Heartbeat, call_helpers: Callable[[], None]) -> None:
        super().__init__(source, n_threads)
        self._heartbeat, self._call_helpers = heartbeat, call_helpers

    def is_worth_sharing(self, cost: int) -> bool:
        return is_worth_sharing(cost)

    def announce(self, pieces: Iterable[Work]) -> None:
        offer(pieces, self._heartbeat, self._call_helpers)

    def run(self, pieces: Iterable[Work], count: int, progress: Progress, *, small_results: bool = False) -> list[Any]:
        names = offer(pieces, self._heartbeat, self._call_helpers)
        finishing = self._each_finished(set(names), progress)
        if small_results or self.source.loaded.X.size <= _MOST_CELLS_BESIDE_RESULTS:
            outcomes = {name: own or self._stored(name) for name, own in finishing}
        else:
            finished = [name for name, _ in finishing]
            self.source.forget_derived()
            outcomes = {name: self._stored(name) for name in finished}
        for name in names:
            for note in outcomes[name][1]:
                warnings.warn(note, stacklevel=1)
        return [outcomes[name][0] for name in names]

    def _each_finished(self, waiting: set[str], progress: Progress) -> Iterator[tuple[str, Outcome | None]]:
        """Work until no part is waiting, giving each as it is finished, with its outcome if it was done here."""
        heartbeat, count = self._heartbeat, len(waiting)
        with PartExecutor(heartbeat, self.source) as executor:
            while waiting:
                n_done = count - len(waiting)
                share, note = progress.part(n_done / count, (n_done + 1) / count), f"{n_done} of {count} parts done"
                share.report(0, note)
                if (done := executor.run_next(_with_fixed_note(share, note))) is None:
                    heartbeat.wait(POLL_SECONDS)
                elif done[0] in waiting:  # or else an earlier leader offered it
                    waiting.remove(done[0])
                    yield done
                finished, n_unfinished = heartbeat.retry(heartbeat.lease.finished_parts)
                for name in waiting & finished:
                    waiting.remove(name)
                    yield name, None
                if waiting and not n_unfinished:
                    # Redis has lost an offer, as a failover can make it. The next leader offers the part again.
                    raise LeaseLostError

    def _stored(self, name: str) -> Outcome:
        self._heartbeat.wait(0)
        outcome: Outcome = unpack(self._heartbeat.retry(self._heartbeat.lease.part_result, name))
        return outcome


def _with_fixed_note(progress: Progress, note: str) -> Progress:
    return Progress(lambda fraction, _: progress.report(fraction, note))
