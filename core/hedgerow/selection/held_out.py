"""A fitted model together with its answers on rows that it was not fitted on."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone

from hedgerow.arrays import Integers
from hedgerow.data.dataset import Dataset
from hedgerow.estimator import Estimator
from hedgerow.progress import Progress
from hedgerow.selection.abilities import FitsInParts, ScoresOutOfBag
from hedgerow.selection.fitting import announce_fit, fit, fits_in_parts, is_worth_sharing_fits, rows_to_fit
from hedgerow.selection.metrics import Answers
from hedgerow.selection.splits import Split, describe_split, numbered, scoring_splits
from hedgerow.selection.work import Runner, Source, Work
from hedgerow.storage.tags import stored_record


@dataclass(frozen=True)
class HeldOut:
    method: str
    rows: Integers  # among the validation rows if there are any, else among the training rows
    answers: Answers
    baseline: Answers
    fold_model: tuple[Estimator, Split | None] | None = None  # a model, and a split whose held-out rows it never saw
    fold_rows: Dataset | None = None  # in place of a split: encoded rows that neither it nor its features saw
    answered_by: Integers | None = None  # each row's fold, if the answers come from folds


FoldModelHook: TypeAlias = Callable[[HeldOut], HeldOut]
"""Called while other workers begin a final fit in parts. By leaving `fold_model` out of its result, it frees that."""


@stored_record("AnswerFold")
@dataclass(frozen=True)
class AnswerFold:
    """Fit on one fold's rows and answer for its held-out rows. The first fold also returns its model."""

    model: Estimator
    split: Split

    def run(self, source: Source, progress: Progress) -> tuple[Answers, Estimator | None]:
        fitted = rows_to_fit(self.model, self.split, source)
        with warnings.catch_warnings(action="ignore"):  # only the published model's concern the user
            model = clone(self.model).fit_encoded(fitted, progress)
        return Answers.of(model, self.split.held_rows(source.data)), None if self.split.fold else model


@stored_record("FitEveryRow")
@dataclass(frozen=True)
class FitEveryRow:
    model: Estimator

    def run(self, source: Source, progress: Progress) -> Any:
        return clone(self.model).fit_encoded(source.fitted_rows(None), progress)


def fit_and_hold_out(
    model: Estimator,
    n_folds: int | None,
    seed: int,
    runner: Runner,
    progress: Progress,
    examine: FoldModelHook | None = None,
) -> tuple[Estimator, HeldOut]:
    """The model fitted on every row, and honest answers got in the cheapest way that the data's rule allows."""
    data = runner.source.data
    if data.validation is not None:
        return _fit_with_validation(model, seed, runner, progress)
    may_skip_folds = n_folds is None and data.schema.is_learned  # a feature is learned from rows in and out of any bag
    if may_skip_folds and isinstance(model, ScoresOutOfBag) and model.out_of_bag_is_unbiased(data):
        return _fit_out_of_bag(model, runner, progress)
    splits = Split(seed, n_folds).each_fold(data) if n_folds else scoring_splits(data, seed)
    return fit_and_answer(model, splits, runner, progress, examine)


def fit_and_answer(
    model: Estimator, splits: Sequence[Split], runner: Runner, progress: Progress, examine: FoldModelHook | None = None
) -> tuple[Estimator, HeldOut]:
    """The model fitted on every row, and the answers of a copy fitted on each split."""
    if fits_in_parts(model, runner):
        share = len(splits) / (len(splits) + 1)
        held = _hold_out(model, splits, runner, progress.part(0, share), precedes_fit=True)
        held = examine(held) if examine else held
        return fit(model, None, runner, progress.part(share, 1)), held
    fitted, *folds = _run_fits([FitEveryRow(model), *(AnswerFold(model, split) for split in splits)], runner, progress)
    return fitted, _gathered(folds, splits, runner.source.data)


def _run_fits(pieces: Sequence[Work], runner: Runner, progress: Progress) -> list[Any]:
    return (runner if is_worth_sharing_fits(runner) else Runner(runner.source)).run(pieces, len(pieces), progress)


def _hold_out(
    model: Estimator, splits: Sequence[Split], runner: Runner, progress: Progress, *, precedes_fit: bool = False
) -> HeldOut:
    if len(splits) == 1 or (isinstance(model, FitsInParts) and model.is_disjoint and fits_in_parts(model, runner)):
        results: list[Any] = []
        for place, split in enumerate(splits):
            fold_model = fit(model, split, runner, progress.part(place / len(splits), (place + 1) / len(splits)))
            if precedes_fit:
                announce_fit(model, runner)
            results.append((Answers.of(fold_model, split.held_rows(runner.source.data)), None if place else fold_model))
    else:
        results = _run_fits([AnswerFold(model, split) for split in splits], runner, progress)
    return _gathered(results, splits, runner.source.data)


def _gathered(results: list[tuple[Answers, Estimator]], splits: Sequence[Split], data: Dataset) -> HeldOut:
    folds = [split.row_numbers(data) for split in splits]
    return HeldOut(
        describe_split(data, len(splits)),
        np.concatenate([held.X for _, held in folds]),
        Answers.joined([answers for answers, _ in results]),
        Answers.joined([Answers.trivial(fitted, held, results[0][0].objective) for fitted, held in folds]),
        (results[0][1], splits[0]),
        answered_by=np.repeat(np.arange(len(folds)), [len(held) for _, held in folds]),
    )


def _fit_with_validation(model: Estimator, seed: int, runner: Runner, progress: Progress) -> tuple[Estimator, HeldOut]:
    data = runner.source.data
    assert data.validation is not None
    if model.consults_validation:
        fitted = fit(model, None, runner, progress.part(0, 0.4))
        return fitted, _hold_out(model, Split(seed, 2).each_fold(data), runner, progress.part(0.4, 1))
    fitted = fit(model, None, runner, progress)
    answers = Answers.of(fitted, data.validation)
    baseline = Answers.trivial(data, data.validation, answers.objective)
    return fitted, HeldOut(describe_split(data, 1), np.arange(len(data.validation)), answers, baseline, (fitted, None))


def _fit_out_of_bag(model: ScoresOutOfBag, runner: Runner, progress: Progress) -> tuple[Estimator, HeldOut]:
    data = runner.source.data
    fitted = fit(clone(model).set_params(oob_score=True), None, runner, progress)
    outputs = fitted.out_of_bag_outputs(keep=model.oob_score)
    answered = ~np.isnan(outputs.reshape(len(data), -1)[:, 0]) & (data.row_weights > 0)
    held = numbered(data).take(np.flatnonzero(answered))
    return fitted, HeldOut(
        "out-of-bag rows", held.X, Answers.of(fitted, held, outputs[held.X]), Answers.trivial(data, held)
    )
