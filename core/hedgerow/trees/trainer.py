"""Fitting trees to one specification: imputation, growth, pruning and importances."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from hedgerow.arrays import Array, Floats, Integers, Matrix, dense_rows
from hedgerow.data.dataset import Dataset
from hedgerow.parameters import Folds
from hedgerow.progress import Progress
from hedgerow.threads import run_parallel
from hedgerow.trees import pruning
from hedgerow.trees.growth.batches import Grown
from hedgerow.trees.growth.binning.ranking import Form, rank_table
from hedgerow.trees.growth.binning.table import MAX_BINS, RankedTable
from hedgerow.trees.growth.export import share_gains
from hedgerow.trees.growth.grower import Grower
from hedgerow.trees.growth.settings import ABSOLUTE_ERROR, FRACTIONAL, GrowthSettings
from hedgerow.trees.model.tree import LINEAR_FEATURE, is_leaf, top_outputs
from hedgerow.trees.monotonic import made_monotonic
from hedgerow.trees.predict import general
from hedgerow.trees.predict.joined_predictor import predict_tree
from hedgerow.weighted import weighted_quantile

Pruning: TypeAlias = Literal["none", "pre", "reduced_error", "error_based", "cost_complexity"]


@dataclass(frozen=True)
class TreeSpec:
    """All that decides what tree grows from given rows. The trainer adds the limits that depend on the weights."""

    settings: GrowthSettings
    impute: bool
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    pruning: Pruning
    ccp_alpha: float
    confidence: float
    validation_fraction: float
    cv: Folds
    monotonic: Array  # the direction of each feature

    @property
    def loss(self) -> int:
        if self.settings.n_classes:
            return general.MISCLASSIFIED
        return general.ABSOLUTE if self.settings.criterion == ABSOLUTE_ERROR else general.SQUARED


def ranked_table(
    data: Dataset, n_jobs: int | None, progress: Progress, max_bins: int = MAX_BINS, form: Form = "ranked"
) -> RankedTable:
    """The ranks and bins of the data's features, computed once for all the models that are fitted on it."""
    counts = data.schema.category_counts
    return data.cached(f"{form}-{max_bins}", lambda: rank_table(data.X, counts, max_bins, n_jobs, progress, form))


def safe_scale(targets: Floats) -> float:
    """1, or for targets whose squares would overflow or vanish, the power of two that brings them near 1."""
    exponent = int(np.frexp(np.abs(targets).max())[1])
    return 1.0 if abs(exponent) < 300 else 2.0 ** -float(np.clip(exponent, -1000, 1000))


class TreeTrainer:
    """Fits any number of trees on one table, which it ranks once. Each thread gets a grower of its own."""

    def __init__(self, spec: TreeSpec, data: Dataset, n_jobs: int | None, progress: Progress) -> None:
        self._spec, self._n_jobs = spec, n_jobs
        self._imputed = _imputation_values(data) if spec.impute else np.empty(0)
        filled = replace(data, X=_impute(data.X, self._imputed), derived={}) if spec.impute else data
        self._data, self._table = data, ranked_table(filled, n_jobs, progress)
        self.has_missing: Array = (
            np.isnan(data.X.sum(axis=0)) if spec.impute else self._table.features["has_missing"].copy()
        )
        self._scale = safe_scale(data.y)
        self._targets = np.asarray(data.y * self._scale, np.float64)
        labels = data.y.astype(np.min_scalar_type(data.n_classes)) if data.n_classes else np.zeros(len(data), np.uint8)
        self._row_order = np.argsort(labels, kind="stable").astype(np.int32)
        self._threads = threading.local()
        self._grower()  # made now, the first need not take turns at the GIL with those of other threads

    def grow(self, weights: Floats, seed: int, progress: Progress, features: Integers | None = None) -> Grown:
        """A pruned tree on the rows of positive weight. The weights count rows: see `in_row_units`."""
        return self.grow_batch(weights[None], [seed], progress, None if features is None else features[None])[0]

    def grow_batch(
        self, weights: Floats, seeds: Sequence[int], progress: Progress, features: Integers | None = None
    ) -> list[Grown]:
        """`grow` for each seed, with its own row of `weights` and of `features`."""
        spec = self._spec
        is_pruned = spec.pruning != "none" or spec.ccp_alpha > 0
        if not is_pruned and not self._limits_depend_on_weights:
            grown = self._grower().grow(self._row_order, weights, self._targets, seeds, progress, features)
            return [self._finished(each) for each in grown]
        grow = self._grow_and_prune if is_pruned else self._grow_unpruned
        return [
            self._finished(grow(weights[place], seed, progress, None if features is None else features[place]))
            for place, seed in enumerate(seeds)
        ]

    def _finished(self, grown: Grown) -> Grown:
        spec = self._spec
        if spec.settings.constrained:
            grown = grown._replace(tree=made_monotonic(grown.tree, spec.monotonic, spec.settings.n_classes))
        if self._scale != 1.0:
            grown.tree.output[:] /= self._scale
        return grown

    def _grow_and_prune(self, weights: Floats, seed: int, progress: Progress, features: Integers | None) -> Grown:
        spec, data = self._spec, self._data.with_weights(weights)
        if spec.pruning in ("pre", "reduced_error"):
            data, held_out = data.hold_out(spec.validation_fraction, seed, by_weight=True)
        share = 0.1 if spec.pruning == "cost_complexity" else 1.0
        grown = self._grow_unpruned(data.row_weights, seed, progress.part(0, share), features)
        match spec.pruning:
            case "pre":
                grown = pruning.prune_marked(grown, pruning.by_lookahead(grown.tree, self._losses(grown, held_out)))
            case "reduced_error":
                grown = pruning.prune_marked(grown, pruning.by_reduced_error(grown.tree, self._losses(grown, held_out)))
            case "error_based":
                grown = pruning.prune_marked(grown, pruning.by_expected_error(grown.tree, spec.confidence))
        if spec.pruning == "cost_complexity" or spec.ccp_alpha > 0:
            sequence = pruning.weakest_links(grown.tree, grown.impurity)
            alpha = spec.ccp_alpha or self._best_alpha(sequence, data, seed, progress.part(share, 1), features)
            grown = pruning.prune_marked(grown, sequence.collapse <= alpha)._replace(ccp_alpha=alpha)
        return grown

    def training_predictions(self, grown: Grown, weights: Floats) -> Floats:
        """For each row, the likeliest class or the value by the tree that this thread has just grown on `weights`."""
        spec, tree, data = self._spec, grown.tree, self._data
        if spec.pruning != "none" or spec.ccp_alpha or self._splits_rows or not weights.all():
            outputs = predict_tree(tree, data.X, max(data.n_classes, 1), np.ones(len(data), np.bool_))
            return outputs.argmax(axis=1).astype(np.float64) if data.n_classes else outputs[:, 0]
        top = top_outputs(tree)[is_leaf(tree)[np.diff(tree.output_start) > 0]]
        per_leaf, predictions = (tree.output_index if data.n_classes else tree.output)[top], np.zeros(len(data))
        self._grower().add_by_leaf(per_leaf.astype(np.float64), predictions)  # it still knows each row's leaf
        return predictions

    def importances(self, grown: Grown) -> Floats:
        """Each input column's share of the tree's gain."""
        schema = self._data.schema
        shares = self._linear_gains(grown) if self._spec.settings.oblique else np.zeros(schema.width)
        share_gains(grown.tree.test_start, grown.tree.feature, grown.gain, schema.feature_columns, shares)
        return shares

    def _linear_gains(self, grown: Grown) -> Floats:
        """By input column. A linear test shares its gain by coefficient times range."""
        tree, table, inner = grown.tree, self._table, ~is_leaf(grown.tree)
        by_test = np.bincount(tree.test_start[:-1][inner], np.maximum(grown.gain[inner], 0.0), len(tree.feature))
        test = np.repeat(np.arange(len(by_test)), np.diff(tree.term_start))
        linear = (by_test[test] > 0) & (tree.feature[test] == LINEAR_FEATURE)
        test, columns = test[linear], table.features[tree.term_index[linear]]
        ranges = table.values[columns["value_start"] + columns["n_values"] - 1] - table.values[columns["value_start"]]
        influence = np.abs(tree.term_value[linear]) * ranges
        shares = by_test[test] * influence / np.bincount(test, influence, len(by_test))[test]
        schema = self._data.schema
        return np.bincount(schema.feature_columns[tree.term_index[linear]], shares, schema.width).astype(np.float64)

    def _grower(self) -> Grower:
        """This thread's."""
        if not hasattr(self._threads, "grower"):
            self._threads.grower = Grower(self._table, self._spec.settings, self._spec.monotonic, imputed=self._imputed)
        grower: Grower = self._threads.grower
        return grower

    @property
    def _splits_rows(self) -> bool:
        return self._spec.settings.missing == FRACTIONAL and bool(self.has_missing.any())

    @property
    def _limits_depend_on_weights(self) -> bool:
        return bool(self._spec.min_weight_fraction_leaf or self._spec.min_impurity_decrease or self._splits_rows)

    def _grow_unpruned(self, weights: Floats, seed: int, progress: Progress, features: Integers | None) -> Grown:
        spec, grower, total = self._spec, self._grower(), float(weights.sum())
        least_weight = spec.settings.min_leaf_weight
        if self._splits_rows and not least_weight:
            least_weight = float(weights[weights > 0].min())  # or fractions of rows would be split without end
        grower.adjust(
            min_leaf_weight=max(least_weight, spec.min_weight_fraction_leaf * total),
            min_gain=max(spec.settings.min_gain, spec.min_impurity_decrease * total),
        )
        usable = None if features is None else features[None]
        return grower.grow(self._row_order, weights[None], self._targets, [seed], progress, usable)[0]

    def _losses(self, grown: Grown, held_out: Dataset) -> Floats:
        return pruning.node_losses(
            grown.tree, held_out.X, held_out.y * self._scale, held_out.row_weights, self._spec.loss
        )

    def _best_alpha(
        self, sequence: pruning.PruningSequence, data: Dataset, seed: int, progress: Progress, features: Integers | None
    ) -> float:
        """The alpha of the smallest tree of least cross-validated loss, tried between each two of the sequence."""
        candidates = np.append(np.sqrt(sequence.alphas[:-1] * sequence.alphas[1:]), np.inf)
        folds = list(data.folds(self._spec.cv, seed, by_weight=True))

        def losses(position: int) -> Floats:
            fitted, held_out = folds[position]
            part = progress.part(position / len(folds), (position + 1) / len(folds))
            grown = self._grow_unpruned(fitted.row_weights, seed, part, features)
            part.report(1.0, "cross-validating")
            return pruning.weakest_links(grown.tree, grown.impurity).totals(
                grown.tree, self._losses(grown, held_out), candidates
            )

        total = np.sum(run_parallel(losses, range(len(folds)), self._n_jobs), axis=0)
        return float(sequence.alphas[np.flatnonzero(total <= total.min() + 1e-9 * total.max())[-1]])


def _imputation_values(data: Dataset) -> Floats:
    """Each feature's weighted median, or its heaviest category; NaN if it has no value at all."""
    imputed = np.full(len(data.schema.category_counts), np.nan)
    for feature, n_categories in enumerate(data.schema.category_counts):
        values = dense_rows(data.X[:, [feature]])[:, 0]
        known = ~np.isnan(values) & (data.row_weights > 0)
        values, weights = values[known], data.row_weights[known]
        if len(values):
            is_number = n_categories == 0
            imputed[feature] = (
                weighted_quantile(values, weights, 0.5)
                if is_number
                else np.bincount(values.astype(int), weights).argmax()
            )
    return imputed


def _impute(matrix: Matrix, imputed: Floats) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return np.where(np.isnan(matrix), imputed, matrix)
    filled = matrix.astype(np.float64)
    filled.data = np.where(np.isnan(filled.data), imputed[filled.indices], filled.data)
    return filled
