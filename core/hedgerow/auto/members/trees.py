"""Boosted trees and extra trees. Their scores add up, so all of a blend's trees become one ensemble."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hedgerow.arrays import Array, Floats, is_finite
from hedgerow.auto.members.base import Cost, FoldTask, Learner, Member, Rows, Scorer, Views, stored_precision
from hedgerow.auto.table import FoldedTable, with_numbers
from hedgerow.data.dataset import Dataset
from hedgerow.data.time_features import without_time_features
from hedgerow.ensembles.bagging.forests import ExtraTreesClassifier, ExtraTreesRegressor
from hedgerow.ensembles.boosting.gradient import GradientBoosting, GradientBoostingClassifier, GradientBoostingRegressor
from hedgerow.errors import require
from hedgerow.parameters import parameter_names
from hedgerow.storage.tags import stored_record
from hedgerow.trees.model.tree import Tree
from hedgerow.trees.predict.ensemble import TreeEnsemble

_SHRINKAGE_PER_STEP = 0.4  # rounds times the learning rate
_USUAL_SHRINKAGE, _LEAST_SHRINKAGE = 25.0, 3.0  # of a whole fit
_GREATEST_RATE = 0.4
_FEWEST_ROUNDS_OF_LARGE_TREES = 25
_MOST_STEP_SECONDS = 0.1
_TREES_PER_STEP = 16
_MOST_FOREST_LEAVES = 1500


@stored_record("AutoTrees")
@dataclass(frozen=True, eq=False)
class Trees(Scorer):
    reads_embedding = False

    ensemble: TreeEnsemble
    biases: Floats
    reads_means: bool = False
    reads_contrasts: bool = False

    def inputs(self, rows: Rows) -> Floats:
        return rows.with_derived(means=self.reads_means) if self.reads_means or self.reads_contrasts else rows.dense

    def scores(self, rows: Rows) -> Floats:
        return self.ensemble.total(self.inputs(rows), rows.n_jobs, self.biases[None])

    @cached_property
    def cost(self) -> Cost:
        trees = self.ensemble.trees
        n_leaves = (sum(len(tree.weight) for tree in trees) / len(trees) + 1) / 2
        others = sum(3 * len(tree.term_index) + 3 * len(tree.output) for tree in trees)
        return _cost(len(trees), n_leaves).plus(Cost(0, others))

    @classmethod
    def summed(cls, scorers: Sequence[Self], weights: Sequence[float]) -> list[Self]:
        widest = max(scorers, key=lambda each: len(each.ensemble.category_counts))
        trees = [
            tree._replace(output=stored_precision(tree.output * weight))
            for each, weight in zip(scorers, weights, strict=True)
            for tree in each.ensemble.trees
        ]
        biases = np.dot(weights, [each.biases for each in scorers])
        return [replace(widest, ensemble=widest.ensemble.with_trees(trees), biases=biases)]

    def check(self, views: Views, category_counts: Array, n_scores: int) -> None:
        require(isinstance(self.ensemble, TreeEnsemble) and is_finite(self.biases, n_scores), "its trees")
        read = views.read_by([self])
        self.ensemble.require_shape(read.tree_category_counts(category_counts), n_scores)


def _cost(n_trees: float, n_leaves: float) -> Cost:
    return Cost(n_trees * (0.004 + 0.0035 * math.log2(n_leaves) ** 1.3), n_trees * (36 * n_leaves - 20))


@dataclass(frozen=True, kw_only=True)
class TreeMember(Member):
    contrasts: bool = False
    target_means: bool = False  # they come with the contrasts
    undated: bool = False  # without the features that tell the time, by which trees take a later day for the last one

    @property
    def reads_means(self) -> bool:
        return self.target_means

    def view_bytes(self, table: FoldedTable) -> int:
        n_rows, n_features = table.data.X.shape
        n_copies = (self.contrasts + self.undated) * table.n_versions
        n_copies += self.target_means * (table.n_versions + min(len(table.folds), 4))
        return int(12 * n_rows * (n_features + 20) * n_copies)


def _reads(member: TreeMember, task: FoldTask) -> tuple[bool, bool]:
    """Whether its trees get target means, and whether contrasts. A table may offer neither."""
    means = member.target_means and len(task.pairs) > 0
    return means, (means or member.contrasts) and task.contrasts is not None


def _training_rows(task: FoldTask, member: TreeMember) -> Dataset:
    """All the rows, so that the folds can share their ranks. Those that are not fitted have no weight."""
    (with_means, with_contrasts), fitted = _reads(member, task), task.fold.fitted
    data = task.data
    if with_contrasts and task.contrasts:
        data = task.table.with_contrasts(data, task.contrasts)
    if with_means:
        order = np.random.default_rng(task.seed).permutation(fitted)
        order = order if data.time is None else order[np.argsort(data.time[order], kind="stable")]
        data = with_numbers(data, task.table.by_value(task.data, task.pairs).columns(order))
        singles = task.pairs[task.pairs[:, 0] == task.pairs[:, 1], 0]
        data.X[:, singles[data.schema.category_counts[singles] > 0]] = 0  # their means take their place
    weights = np.zeros(len(data))
    weights[fitted] = task.weights[fitted]
    data = replace(data, y=task.y, weights=weights)
    return replace(without_time_features(data) if member.undated else data, time=None)


@stored_record("AutoBoostingMember")
@dataclass(frozen=True, kw_only=True)
class Boosting(TreeMember):
    """The settings are those of gradient boosting."""

    kind = "boosting"

    max_leaf_nodes: int
    learning_rate: float
    max_features: float = 1.0
    max_features_per_tree: float = 1.0
    splitter: str = "binned"
    subsample: float = 1.0
    min_samples_leaf: int = 5
    l2_regularization: float = 2.0
    expected_shrinkage: float = 0.0  # rounds times the learning rate, if another booster has shown it
    rounds_per_step: int = 0

    @property
    def parameters(self) -> dict[str, Any]:
        planning = ("expected_shrinkage", "rounds_per_step")
        return {name: value for name, value in super().parameters.items() if name not in planning}

    def progress_made(self, n_steps: int) -> dict[str, Any]:
        return {"n_estimators": n_steps * self.rounds_per_step}

    def estimator_parameters(self, n_rows: int) -> dict[str, Any]:
        names = {each.name for each in fields(self)} & set(parameter_names(GradientBoosting))
        leaf_rows = min(self.min_samples_leaf, max(n_rows // 20, 1))
        return {name: getattr(self, name) for name in names} | {"min_samples_leaf": leaf_rows}

    def learner(self, task: FoldTask) -> Learner:
        return _BoostingLearner(self, task)

    def patience(self, best_step: int) -> int:
        return 3 + best_step // 10

    def _round_seconds(self, table: FoldedTable) -> float:
        n_rows, n_features = table.data.X.shape
        n_features += 10 * self.contrasts + 25 * self.target_means
        n_features *= self.max_features_per_tree
        per_row = 1e-8 + math.log2(self.max_leaf_nodes) * (2.5e-9 + 1.5e-10 * n_features)
        return float(table.loss.n_scores * (1e-5 + n_rows * per_row + self.max_leaf_nodes * (1e-6 + 1e-7 * n_features)))

    def step_seconds(self, table: FoldedTable) -> float:
        return self.rounds_per_step * self._round_seconds(table)

    def within(self, table: FoldedTable, seconds: float, limit: Cost) -> Self | None:
        """Where few rounds can be afforded, each takes a longer stride. Where few can be served, the trees shrink."""
        round_seconds, n_rows = self._round_seconds(table), max(len(table.data), 200)
        n_servable = 1 / _cost(table.loss.n_scores, self.max_leaf_nodes).share_of(limit)
        if n_servable < _FEWEST_ROUNDS_OF_LARGE_TREES and self.max_leaf_nodes > 2:
            return replace(self, max_leaf_nodes=max(2, self.max_leaf_nodes // 2)).within(table, seconds, limit)
        n_rounds = min(seconds / round_seconds, n_servable)
        shrinkage = min(1.2 * self.expected_shrinkage, 3 * _USUAL_SHRINKAGE) or _USUAL_SHRINKAGE
        rate = min(max(self.learning_rate, round(shrinkage / n_rounds, 2)), _GREATEST_RATE)
        if n_rounds * _GREATEST_RATE < _LEAST_SHRINKAGE:
            return None
        per_step = max(1, int(min(_SHRINKAGE_PER_STEP / rate, _MOST_STEP_SECONDS / round_seconds, n_rounds)))
        max_steps = int(min(n_rounds, min(8 * _USUAL_SHRINKAGE, n_rows / 8) / rate) / per_step)
        return replace(self, learning_rate=rate, rounds_per_step=per_step, max_steps=max_steps)


class _BoostingLearner(Learner):
    def __init__(self, member: Boosting, task: FoldTask) -> None:
        self._member, self._task = member, task
        data = self._data = _training_rows(task, member)
        kind = GradientBoostingRegressor if data.classes is None else GradientBoostingClassifier
        parameters = task.loss.boosting_parameters | member.estimator_parameters(len(task.fold.fitted))
        n_rounds = member.max_steps * member.rounds_per_step
        model = kind(n_rounds, **parameters, random_state=task.seed, n_jobs=task.n_jobs)
        held = replace(data, weights=task.weights).take(task.fold.held) if len(task.fold.held) else None
        self._booster = model.booster(data, held, task.progress)

    def advance(self) -> Floats:
        self._booster.add_rounds(self._member.rounds_per_step)
        scores: Floats = self._booster.validation_scores.T.copy()
        return scores

    def mark(self) -> None:
        self._n_kept = self._booster.n_rounds

    def scorer(self) -> Trees:
        trees, counts = self._booster.trees(self._n_kept), self._data.schema.category_counts
        return Trees(
            TreeEnsemble.of(trees, counts, self._task.loss.n_scores),
            self._booster.baseline,
            *_reads(self._member, self._task),
        )

    def gains(self) -> Floats:
        gains: Floats = self._booster.gains(self._n_kept)
        return gains[: self._task.table.data.X.shape[1]]


@stored_record("AutoExtraTreesMember")
@dataclass(frozen=True, kw_only=True)
class ExtraTrees(TreeMember):
    """Its scores are mean targets or class shares, which the blend scales."""

    kind = "extra-trees"
    serves_folds = False
    fits_outcomes = True

    max_features: float = 0.5
    min_samples_leaf: int = 2
    max_steps: int = 4

    def progress_made(self, n_steps: int) -> dict[str, Any]:
        return {"n_estimators": n_steps * _TREES_PER_STEP}

    def learner(self, task: FoldTask) -> Learner:
        return _ForestLearner(self, task)

    def step_seconds(self, table: FoldedTable) -> float:
        n_rows, n_features = table.data.X.shape
        return float(_TREES_PER_STEP * (1e-4 + n_rows * (2e-7 + 3e-8 * self.max_features * n_features)))

    def within(self, table: FoldedTable, seconds: float, limit: Cost) -> Self | None:
        leaf_rows = max(self.min_samples_leaf, len(table.data) // (3 * _MOST_FOREST_LEAVES))
        share = _cost(_TREES_PER_STEP, 2 + len(table.data) / leaf_rows / 1.3).share_of(limit)
        steps = min(self.max_steps, int(seconds / self.step_seconds(table)), int(1 / share))
        return replace(self, min_samples_leaf=leaf_rows, max_steps=steps) if steps >= 2 else None


class _ForestLearner(Learner):
    def __init__(self, member: ExtraTrees, task: FoldTask) -> None:
        self._member, self._task = member, task
        self._data = _training_rows(task, member)
        if task.loss.n_scores == 1:
            self._data = replace(self._data, y=task.loss.outcomes(task.y)[:, 0].astype(np.float64), classes=None)
        self._trees: list[Tree] = []
        self._held_sums = np.zeros((len(task.fold.held), task.loss.n_scores))

    def advance(self) -> Floats:
        member, task = self._member, self._task
        forest = (ExtraTreesRegressor if self._data.classes is None else ExtraTreesClassifier)(
            _TREES_PER_STEP,
            max_features=member.max_features,
            min_samples_leaf=member.min_samples_leaf,
            random_state=task.seed + len(self._trees),
            n_jobs=task.n_jobs,
        ).fit_encoded(self._data, task.progress)
        assert forest.tree_ensemble_ is not None
        self._trees += forest.tree_ensemble_.trees
        if len(task.fold.held):
            self._held_sums += forest.tree_ensemble_.total(self._data.X[task.fold.held], task.n_jobs)
        return self._held_sums / len(self._trees)

    def mark(self) -> None:
        self._n_kept = len(self._trees)

    def scorer(self) -> Trees:
        n_scores = self._task.loss.n_scores
        trees = [tree._replace(output=tree.output / self._n_kept) for tree in self._trees[: self._n_kept]]
        ensemble = TreeEnsemble.of(trees, self._data.schema.category_counts, n_scores)
        return Trees(ensemble, np.zeros(n_scores), *_reads(self._member, self._task))
