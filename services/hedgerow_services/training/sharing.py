"""Sharing a job's pieces of work between workers.

The leader offers every piece, then takes pieces like any helper, so it never waits for a worker that does not come.
A piece is named by its content: a leader that takes over finds the results that its predecessor's helpers left.
"""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

from hedgerow.progress import Progress
from hedgerow.selection.work import Runner, Source, Work
from hedgerow_services.training.heartbeat import Heartbeat
from hedgerow_services.training.packing import pack, unpack

# About a second of one core's work. Below it, storing the parts would cost more than losing them.
_LEAST_COST_TO_SHARE = 50_000_000
_POLL_SECONDS = 0.02


def work_on_part(heartbeat: Heartbeat, source: Source, progress: Progress) -> tuple[str, Any] | None:
    """Take a part, do it, and store the result. Returns its name and result, or None if every part is taken."""
    part = heartbeat.patiently(heartbeat.lease.take_part)
    if part is None:
        return None
    result = unpack(part.work).run(source, progress)
    heartbeat.patiently(heartbeat.lease.finish_part, part.name, pack(result))
    return part.name, result


class SharingRunner(Runner):
    def __init__(self, source: Source, heartbeat: Heartbeat, call_helpers: Callable[[], None]) -> None:
        super().__init__(source)
        self._heartbeat, self._call_helpers = heartbeat, call_helpers

    def is_worth_sharing(self, cost: int) -> bool:
        return cost >= _LEAST_COST_TO_SHARE

    def run(self, pieces: Iterable[Work], count: int, progress: Progress) -> list[Any]:
        heartbeat, lease = self._heartbeat, self._heartbeat.lease
        names = [self._offer(piece) for piece in pieces]
        heartbeat.patiently(self._call_helpers)
        results: dict[str, Any] = {}
        while True:
            for name in heartbeat.patiently(lease.finished_parts).intersection(names) - results.keys():
                results[name] = unpack(heartbeat.patiently(lease.part_result, name))
            n_done = sum(name in results for name in names)
            if n_done == count:
                return [results[name] for name in names]
            share = progress.part(n_done / count, (n_done + 1) / count)
            note = f"{n_done} of {count} parts done"
            share.report(0, note)
            if done := work_on_part(heartbeat, self.source, _under_note(share, note)):
                results[done[0]] = done[1]
            else:
                heartbeat.wait(_POLL_SECONDS)

    def _offer(self, piece: Work) -> str:
        work = pack(piece)
        name = hashlib.sha256(work).hexdigest()[:24]
        self._heartbeat.patiently(self._heartbeat.lease.offer_part, name, work)
        return name


def _under_note(progress: Progress, note: str) -> Progress:
    return Progress(lambda fraction, _: progress.report(fraction, note))
