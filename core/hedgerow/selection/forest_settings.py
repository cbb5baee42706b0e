"""The size of the leaves of a job's forest, chosen by a few trees on held-out rows.

Where the target is noisy, larger leaves make a forest smaller and quicker, and no less accurate. A few trees would
flatter them, since they also lower the variance that more trees average away. But the squared error of the mean of M
trees is B + V / M, and any two or more trees give unbiased estimates of B and V. For classes it is the Brier score.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from hedgerow.arrays import Floats, Integers
from hedgerow.data.dataset import Dataset
from hedgerow.ensembles.bagging.forests import Forest
from hedgerow.errors import InputError
from hedgerow.progress import Progress
from hedgerow.selection.fitting import fits_in_parts
from hedgerow.selection.work import Runner, Source
from hedgerow.storage.tags import stored_record
from hedgerow.trees.trainer import safe_scale
from hedgerow.weighted import spread_rows

_LEAF_SIZES = (1, 3, 8, 20, 50, 125)
_STATES_THE_SIZE = (
    *("min_samples_leaf", "min_samples_split", "min_weight_fraction_leaf", "min_impurity_decrease"),
    *("max_depth", "max_leaf_nodes", "pruning", "ccp_alpha"),
)
_FEWEST_ROWS, _FEWEST_TREES = 10_000, 50  # a smaller forest takes little room, and choosing would be much of its time
_N_FOLDS = 5
_MOST_HELD_OUTPUTS = 1 << 19  # rows times classes
_TREES_PER_STEP, _MOST_STEPS = 4, 3
_FEWEST_TREES_IN_A_PIECE = 2
_STANDARD_ERRORS, _FIRST_MARGIN, _LATER_MARGIN = 2.0, 0.01, 0.005  # the margins are shares of the loss
_TIE = 0.25  # of the doubt. Within the first margin, that is at most 0.2% of the loss


@stored_record("TryMembers")
@dataclass(frozen=True)
class TryMembers:
    """Grow the trees from `start` up to `stop`, for their errors on the held-out rows: (rows, trees, outputs)."""

    model: Forest
    start: int
    stop: int

    def run(self, source: Source, progress: Progress) -> Floats:
        rows = replace(self.model.learn_features(source.data, progress), validation=None)

        def split(_: Dataset) -> tuple[Integers, Dataset]:
            """Once, and before the ranks fill the memory: `take` reads every page of a table that is in a file."""
            fitted_rows, held_rows = _trial_rows(source.data)
            return fitted_rows, rows.take(held_rows)

        fitted_rows, held = source.cached("leaf size", split)
        fitted = rows.keeping(fitted_rows, by_weight=True)
        trees = self.model.fit_part(fitted, range(self.start, self.stop), progress).tree_ensemble_
        assert trees is not None
        targets = held.y[:, None] == np.arange(held.n_classes) if held.n_classes else held.y[:, None]
        errors: Floats = trees.outputs_by_tree(held.X, self.model.n_jobs) - targets[:, None]
        return errors * safe_scale(fitted.y)


def _trial_rows(data: Dataset) -> tuple[Integers, Integers]:
    """The numbers of the rows that are fitted, and of those that are held out."""
    fitted, held = data.fold_rows(_N_FOLDS, 0)[-1]  # with time, the latest
    return fitted, held[spread_rows(len(held), None, _MOST_HELD_OUTPUTS // max(data.n_classes, 1))]


class _LeafSizeErrors:
    """The errors on the held-out rows of the trees so far, all of one size of leaf."""

    def __init__(self, model: Forest, leaf_size: int) -> None:
        self.leaf_size, self.n_trees = leaf_size, 0
        self.model: Forest = clone(model).set_params(min_samples_leaf=leaf_size, oob_score=False)
        self._sums = self._squares = np.zeros(())

    def add(self, errors: Floats) -> None:
        """Tree by tree, so that the sums do not depend on how the work was cut up."""
        for of_tree in errors.swapaxes(0, 1):
            self._sums, self._squares = self._sums + of_tree, self._squares + np.square(of_tree).sum(axis=1)
            self.n_trees += 1

    @property
    def losses(self) -> Floats:
        """What the whole forest is expected to lose on each row."""
        bias = (np.square(self._sums).sum(axis=1) - self._squares) / (self.n_trees * (self.n_trees - 1))
        losses: Floats = bias + (self._squares / self.n_trees - bias) / self.model.n_estimators
        return losses


def chosen_leaf_size(model: Forest, given: dict[str, Any], runner: Runner, progress: Progress) -> dict[str, Any]:
    """`min_samples_leaf`, if a larger one is as accurate. None is chosen for a job that limits its trees in any way."""
    data = runner.source.data
    is_small = np.count_nonzero(data.row_weights) < _FEWEST_ROWS or model.n_estimators < _FEWEST_TREES
    if is_small or given.get("criterion") == "absolute_error" or any(name in given for name in _STATES_THE_SIZE):
        return {}
    try:
        held_rows = _trial_rows(data)[1]
    except InputError:
        return {}
    weights, best = model.weighted(data).row_weights[held_rows], _LeafSizeErrors(model, _LEAF_SIZES[0])
    for leaf_size in _LEAF_SIZES[1:]:
        larger = _LeafSizeErrors(model, leaf_size)
        if not _is_no_worse(larger, best, weights, runner, progress):
            break
        best = larger
    return {"min_samples_leaf": best.leaf_size} if best.leaf_size > 1 else {}


def _is_no_worse(
    larger: _LeafSizeErrors, best: _LeafSizeErrors, weights: Floats, runner: Runner, progress: Progress
) -> bool:
    """Whether the larger leaves beat or tie the others on the held-out rows, and chance cannot hide the margin.

    Leaving full trees saves most of the room, so only that is worth further trees when the first do not settle it.
    """
    n_steps, margin = (_MOST_STEPS, _FIRST_MARGIN) if best.leaf_size == 1 else (1, _LATER_MARGIN)
    shares = weights / weights.sum()
    for step in range(1, n_steps + 1):
        _grow_to(step * _TREES_PER_STEP, [best, larger], runner, progress)
        gains = best.losses - larger.losses
        gain, allowed = shares @ gains, margin * (shares @ best.losses)
        doubt = _STANDARD_ERRORS * np.linalg.norm(shares * (gains - gain))
        if gain > doubt or gain <= -min(doubt, allowed):
            break
    return bool(gain > max(doubt - allowed, -_TIE * doubt))


def _grow_to(n_trees: int, trials: list[_LeafSizeErrors], runner: Runner, progress: Progress) -> None:
    """Give each trial so many trees, on several workers if the forest itself will be fitted so."""
    size = max(runner.n_threads, _FEWEST_TREES_IN_A_PIECE)
    if not fits_in_parts(trials[0].model, runner):
        runner, size = Runner(runner.source), n_trees
    starts = [(trial, start) for trial in trials for start in range(trial.n_trees, n_trees, size)]
    pieces = [TryMembers(trial.model, start, min(start + size, n_trees)) for trial, start in starts]
    for (trial, _), errors in zip(starts, runner.run(pieces, len(pieces), progress, small_results=True), strict=True):
        trial.add(errors)
