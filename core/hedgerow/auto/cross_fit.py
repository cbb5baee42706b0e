"""Fitting a member on its folds, as a piece of work that any worker can do.

The folds of a piece move in step, and all stop at the step whose pooled held-out loss is least. One stopping point for
many rows is far less noisy than one for each fold, and flatters the held-out scores far less. It also leaves a complete
member at every step, so the clock can end a fit at any time.
"""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.auto.clock import SearchDeadline
from hedgerow.auto.contrasts import Contrasts
from hedgerow.auto.logarithm import Logarithm
from hedgerow.auto.losses import MemberLogLoss, MemberLoss
from hedgerow.auto.members.base import FoldTask, Learner, Member, Scorer
from hedgerow.auto.table import FoldedTable, FoldPlan
from hedgerow.blas import serial_blas
from hedgerow.progress import Progress
from hedgerow.selection.work import Source
from hedgerow.storage.tags import stored_record
from hedgerow.threads import run_parallel, thread_count

# For a fit to go on, its held-out loss must fall by this share, and by this much of log-likelihood in all.
_LEAST_GAIN, _LEAST_NATS = 1e-3, 0.3
_NEGLIGIBLE = 1e-6  # as a row's loss, in the target's variance
_ROWS_TO_STOP_ALONE = 4000  # held-out rows that tell the best step well enough without the other folds


@stored_record("AutoFoldFits")
@dataclass(frozen=True)
class FoldFits:
    """A member on some folds. It has no steps if the time ran out before its first, or its numbers were not finite."""

    held_scores: Array  # float32, for the folds' held-out rows in turn, in the table's units
    scorers: list[Scorer]
    gains: list[Floats | None]
    n_steps: int  # that were kept
    is_cut_short: bool
    seconds: float


_NOTHING = FoldFits(np.empty(0, np.float32), [], [], 0, True, 0.0)


@stored_record("AutoFitFolds")
@dataclass(frozen=True)
class FitFolds:
    plan: FoldPlan
    member: Member
    seed: int
    folds: list[int]
    relevance: Floats  # (n_folds, n_dense_features)
    pairs: Integers
    contrasts: Contrasts | None
    deadline: SearchDeadline
    n_jobs: int | None = None
    is_required: bool = False  # then it takes one step, however late

    def run(self, source: Source, progress: Progress) -> FoldFits:
        deadline, member = self.deadline, self.member
        if deadline.remaining <= 0 and not self.is_required:
            return _NOTHING
        table, start = table_of(source, self.plan, self.n_jobs, progress.part(0, 0)), time.time()
        step_seconds = member.step_seconds(table) * math.ceil(len(self.folds) / thread_count(self.n_jobs))
        if deadline.remaining <= step_seconds and not self.is_required:
            return _NOTHING
        logarithm = Logarithm.of(table) if member.log_target else None
        y = table.data.y if logarithm is None else logarithm.apply(table.data.y)
        held = np.concatenate([table.folds[fold].held for fold in self.folds])
        curve = _Curve(member, table.loss, y[held], table.data.row_weights[held])
        steady = Progress(lambda *_: progress.report(curve.fraction_done, f"fitting {member.kind}"))

        def start_fold(place: int) -> Learner:
            fold, relevance = self.folds[place], self.relevance[place]
            task = FoldTask(
                table,
                table.folds[fold],
                table.fold_data[fold],
                y,
                self.seed + fold,
                relevance,
                self.pairs,
                self.contrasts,
                self.n_jobs,
                steady,
            )
            return member.learner(task)

        with serial_blas():
            first = start_fold(0)  # alone, since it computes what the others share
            learners = [first, *run_parallel(start_fold, range(1, len(self.folds)), self.n_jobs)]
            while not curve.has_ended and (
                deadline.remaining > step_seconds or (self.is_required and not curve.n_steps)
            ):
                steady.report(0.0)
                before = deadline.remaining
                try:
                    scores = np.concatenate(run_parallel(lambda each: each.advance(), learners, self.n_jobs))
                except np.linalg.LinAlgError:  # rounding has broken a factorisation; the earlier steps stand
                    curve.is_broken = True
                    break
                if curve.add(scores):
                    for learner in learners:
                        learner.mark()
                step_seconds = before - deadline.remaining
        if (best := curve.best_scores) is None:
            return replace(_NOTHING, is_cut_short=not curve.has_ended)
        scorers = [learner.scorer() for learner in learners]
        if not all(map(_is_finite, scorers)):  # the model of all the rows has no held-out scores to show that
            return replace(_NOTHING, is_cut_short=False)
        return FoldFits(
            (best if logarithm is None else logarithm.invert(best)).astype(np.float32),
            scorers,
            [learner.gains() for learner in learners],
            curve.best_step,
            not curve.has_ended,
            time.time() - start,
        )


def _is_finite(scorer: Scorer) -> bool:
    parts = (part for value in vars(scorer).values() for part in (value if isinstance(value, list) else [value]))
    return all(np.isfinite(part).all() for part in parts if isinstance(part, np.ndarray))


class _Curve:
    """The summed loss of the held-out rows after each step, and whether more steps are worth taking."""

    def __init__(self, member: Member, loss: MemberLoss, y: Array, weights: Floats) -> None:
        self._member, self._loss, self._y, self._weights = member, loss, y, weights
        self.n_steps = self.best_step = self._last_gain = 0
        self.best_scores: Floats | None = None
        self._least = self._to_beat = math.inf
        self.is_broken = False

    def add(self, scores: Floats) -> bool:
        """Returns whether these scores are the best so far."""
        if self._member.fits_outcomes:
            value = float(self._weights @ np.square(scores - self._loss.outcomes(self._y)).sum(axis=1))
        else:
            value = float(self._weights @ self._loss.per_row(scores, self._y))
        self.n_steps += 1
        if value < self._to_beat:
            # One nat of likelihood is 1 of a log loss, and about twice a row's share of any other.
            nat = (
                1.0 if isinstance(self._loss, MemberLogLoss) else 2 * value / len(self._y) + _NEGLIGIBLE * len(self._y)
            )
            self._last_gain, self._to_beat = self.n_steps, value - max(_LEAST_GAIN * value, _LEAST_NATS * nat)
        if is_best := value < self._least:
            self.best_scores, self.best_step, self._least = scores, self.n_steps, value
        return is_best

    @property
    def has_ended(self) -> bool:
        is_stale = self.n_steps - self._last_gain >= self._member.patience(self._last_gain)
        return self.is_broken or is_stale or self.n_steps >= self._member.max_steps

    @property
    def fraction_done(self) -> float:
        return max(self.n_steps / self._member.max_steps, self.n_steps / (self.n_steps + 20))


@serial_blas()
def table_of(source: Source, plan: FoldPlan, n_jobs: int | None, progress: Progress) -> FoldedTable:
    return source.cached(plan, lambda rows: FoldedTable.of(rows, plan, n_jobs, progress))


def fold_groups(table: FoldedTable) -> list[list[int]]:
    """The folds of each piece: as few as hold out enough rows, and at least two, to keep two threads busy."""
    groups: list[list[int]] = [[]]
    for number, fold in enumerate(table.folds):
        n_held = sum(len(table.folds[each].held) for each in groups[-1])
        if len(fold.held) and len(groups[-1]) % 2 == 0 and n_held >= _ROWS_TO_STOP_ALONE:
            groups.append([])
        groups[-1].append(number)
    return groups
