"""Fitting one model, in parts where its members are independent and the runner can share them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sklearn.base import clone

from hedgerow.data.dataset import Dataset
from hedgerow.ensembles.bagging.base import Bagged
from hedgerow.estimator import Estimator
from hedgerow.progress import Progress
from hedgerow.selection.abilities import FitsInParts
from hedgerow.selection.splits import Split, numbered, with_inputs
from hedgerow.selection.work import Runner, Source, Work
from hedgerow.storage.tags import stored_record
from hedgerow.threads import run_parallel

_LEAST_PARTS, MOST_PARTS = 4, 20
_MEMBERS_PER_THREAD = 4  # with fewer, threads idle while the last member of each part grows
_PASSES_OF_ANY_FIT = 1000  # a high guess for an unknown model: sharing a few fits costs little


@stored_record("FitMembers")
@dataclass(frozen=True)
class FitMembers:
    """Fit the members from `start` up to `stop` of a forest or a bagging ensemble."""

    model: FitsInParts
    split: Split | None
    start: int
    stop: int

    def run(self, source: Source, progress: Progress) -> list[FitsInParts]:
        rows = rows_to_fit(self.model, self.split, source)
        return [self.model.fit_part(rows, range(self.start, self.stop), progress)]


@stored_record("FitDisjointMembers")
@dataclass(frozen=True)
class FitDisjointMembers:
    """Fit members of disjoint bagging from `start` on. The piece carries each one's rows, and loads no others."""

    model: FitsInParts
    start: int
    rows: list[Dataset]

    def run(self, source: Source, progress: Progress) -> list[FitsInParts]:
        def fit_member(place: int) -> FitsInParts:
            member = self.start + place
            return self.model.fit_part(self.rows[place], range(member, member + 1), progress, rows_taken=True)

        return run_parallel(fit_member, range(len(self.rows)), self.model.n_jobs)


def seeded(model: Estimator, seed: int) -> Estimator:
    """The model, or if it has no seed of its own a copy with this one."""
    return model if model.random_state is not None else clone(model).set_params(random_state=seed)


def rows_to_fit(model: object, split: Split | None, source: Source) -> Dataset:
    """Bagged trees skip rows of no weight, so one ranking of the table serves all their folds and the final fit.

    Features that are learned need a fold of their own, and so do earlier rows, which may fill few of the table's bins.
    """
    data = source.data
    are_trees = isinstance(model, Bagged) and model.has_default_members and not model.is_disjoint
    is_plain = data.schema.is_learned and data.time is None and data.validation is None
    return source.fitted_rows(split, by_weight=are_trees and is_plain)


def is_worth_sharing_fits(runner: Runner) -> bool:
    """Whether to share whole fits of a model of any kind."""
    return runner.is_worth_sharing(runner.source.data.X.size * _PASSES_OF_ANY_FIT)


def fits_in_parts(model: Estimator, runner: Runner) -> bool:
    if not isinstance(model, FitsInParts):
        return False
    if model.is_disjoint and not runner.source.data.schema.is_learned:  # the features are learned from all the rows
        return False
    if model.is_disjoint or not model.has_default_members:
        return is_worth_sharing_fits(runner)
    return runner.is_worth_sharing(runner.source.data.X.size * model.n_estimators)


def fit(model: Estimator, split: Split | None, runner: Runner, progress: Progress) -> Estimator:
    """A fitted copy of the model, which is the same however the work was shared."""
    fresh: Estimator = clone(model)
    source = runner.source
    if not (isinstance(fresh, FitsInParts) and fits_in_parts(fresh, runner)):
        return fresh.fit_encoded(rows_to_fit(fresh, split, source), progress)
    shares = _member_shares(fresh, runner)
    if fresh.is_disjoint:
        pieces = _disjoint_pieces(fresh, shares, split, source.data)
    else:
        pieces = _member_pieces(fresh, shares, split)
    results = runner.run(pieces, len(shares), progress.part(0, 0.95))
    progress.report(0.95, "merging the parts")
    rows = rows_to_fit(fresh, split if fresh.merge_reads_rows else None, source)
    fresh.merge([part for parts in results for part in parts], rows)
    if split is None:
        source.forget_derived()
    return fresh


def announce_fit(model: Estimator, runner: Runner) -> None:
    """Let other workers begin the parts of the `fit` on every row that comes next."""
    fresh: Estimator = clone(model)
    if isinstance(fresh, FitsInParts) and fits_in_parts(fresh, runner) and not fresh.is_disjoint:
        runner.announce(_member_pieces(fresh, _member_shares(fresh, runner), None))


def _member_pieces(model: FitsInParts, shares: list[range], split: Split | None) -> Iterator[Work]:
    return (FitMembers(model, split, members.start, members.stop) for members in shares)


def _disjoint_pieces(model: FitsInParts, shares: list[range], split: Split | None, data: Dataset) -> Iterator[Work]:
    """Only one piece's rows are ever copied from the table at a time."""
    numbers = numbered(data) if split is None else split.row_numbers(data)[0]
    for members in shares:
        own = (numbers.take(model.member_rows(len(numbers), member)) for member in members)
        yield FitDisjointMembers(model, members.start, [with_inputs(rows, data) for rows in own])


def _member_shares(model: FitsInParts, runner: Runner) -> list[range]:
    n_members, n_threads = model.n_estimators, runner.n_threads
    if model.n_jobs and model.n_jobs > 0:
        n_threads = min(model.n_jobs, n_threads)
    per_thread = math.ceil(n_members / MOST_PARTS / n_threads)
    if n_threads > 1:
        per_thread = max(per_thread, min(_MEMBERS_PER_THREAD, n_members // (_LEAST_PARTS * n_threads)))
    shares, start = [], 0
    while start < n_members:  # the last parts are smaller, so that the workers end together
        size = n_threads * min(per_thread, math.ceil((n_members - start) / n_threads / _LEAST_PARTS))
        shares.append(range(start, min(start + size, n_members)))
        start += size
    return shares
