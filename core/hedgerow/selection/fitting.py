"""Fitting one model, in parts where its members are independent and the runner can share them."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from sklearn.base import clone

from hedgerow.data.dataset import Dataset
from hedgerow.estimator import Estimator
from hedgerow.progress import Progress
from hedgerow.selection.splits import Split
from hedgerow.selection.work import Runner, Source, Work
from hedgerow.storage.state import stored_record
from hedgerow.threads import thread_count

_MOST_PARTS = 20
_LEAST_MEMBERS_PER_THREAD = 4  # with fewer, threads idle while the last member of each part grows


class Fitted(NamedTuple):
    model: Estimator
    consulted_validation: bool  # if so, its scores on the validation rows would flatter it


class _WatchedRows(Dataset):
    """Rows that note whether anything has read their targets."""

    def __getattribute__(self, name: str) -> Any:
        if name == "y":
            self.derived["targets read"] = True
        return super().__getattribute__(name)


def _watched(data: Dataset) -> Dataset:
    if data.validation is None:
        return data
    values = {field.name: getattr(data.validation, field.name) for field in fields(Dataset)}
    values["derived"] = {}
    return replace(data, validation=_WatchedRows(**values))


def _was_consulted(data: Dataset) -> bool:
    return data.validation is not None and "targets read" in data.validation.derived


@stored_record
@dataclass(frozen=True)
class FitMembers:
    """Fit the members from `start` up to `stop` of a forest or a bagging ensemble."""

    model: Any
    split: Split | None
    start: int
    stop: int

    def run(self, source: Source, progress: Progress) -> tuple[Estimator, bool]:
        data = _watched(source.fitted_rows(self.split))
        return self.model.fit_part(data, range(self.start, self.stop), progress), _was_consulted(data)


@stored_record
@dataclass(frozen=True)
class FitDisjointMember:
    """Fit one member of disjoint bagging. The piece carries that member's rows, and loads no others."""

    model: Any
    member: int
    rows: Dataset

    def run(self, source: Source, progress: Progress) -> tuple[Estimator, bool]:
        data, members = _watched(self.rows), range(self.member, self.member + 1)
        return self.model.fit_part(data, members, progress, rows_taken=True), _was_consulted(data)


def seeded(model: Estimator, seed: int) -> Estimator:
    """The model, or if it has no seed of its own a copy with this one."""
    return model if model.random_state is not None else clone(model).set_params(random_state=seed)


def fit(model: Estimator, split: Split | None, runner: Runner, progress: Progress) -> Fitted:
    """A fitted copy of the model, which is the same however the work was shared."""
    data: Dataset = runner.source.fitted_rows(split)
    fresh: Any = clone(model)
    if not (hasattr(fresh, "fit_part") and runner.is_worth_sharing(data.X.size * fresh.n_estimators)):
        data = _watched(data)
        return Fitted(fresh.fit_encoded(data, progress), _was_consulted(data))
    n_members = fresh.n_estimators
    pieces: Any
    if getattr(fresh, "disjoint", False):
        count = n_members
        pieces = (FitDisjointMember(fresh, n, data.take(fresh.member_rows(len(data), n))) for n in range(count))
    else:
        pieces = _member_ranges(fresh, split, n_members)
        count = len(pieces)
    parts, consulted = zip(*runner.run(pieces, count, progress.part(0, 0.95)), strict=True)
    progress.report(0.95, "merging the parts")
    return Fitted(fresh.merge(list(parts), data), any(consulted))


def _member_ranges(model: Estimator, split: Split | None, n_members: int) -> list[Work]:
    n_threads = thread_count(model.n_jobs)
    least = 1 if n_threads == 1 else _LEAST_MEMBERS_PER_THREAD
    size = n_threads * max(least, math.ceil(n_members / _MOST_PARTS / n_threads))
    return [FitMembers(model, split, start, min(start + size, n_members)) for start in range(0, n_members, size)]
