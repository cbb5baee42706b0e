"""Steers the compiled growth loop from Python, and owns its memory."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numba
import numpy as np

from hedgerow.allocation import Slabs
from hedgerow.arrays import Array, Floats, Integers
from hedgerow.compiled.calls import address_of
from hedgerow.compiled.jit import entry_point
from hedgerow.compiled.pinned import Pinned
from hedgerow.progress import Progress
from hedgerow.trees.growth import loop, memory
from hedgerow.trees.growth.batches import NEEDS_STORE, Grown, TreeBatch, grow_batch, start_store, stored_trees
from hedgerow.trees.growth.binning.table import RankedTable
from hedgerow.trees.growth.boosting.memory import NO_HISTOGRAMS
from hedgerow.trees.growth.export import add_by_leaf
from hedgerow.trees.growth.settings import GrowthSettings
from hedgerow.trees.growth.state import BoostingHistograms, Frontier, Growth, Samples
from hedgerow.trees.model.tree import empty_tree

_STEP_VALUES = 1 << 23  # feature values examined between two progress reports

_MIN_SLAB_NODES, _SLAB_BYTES = 4096, 1 << 24  # the system maps a slab in huge pages, and a tree in small ones
_NO_STORE = Grown(empty_tree(0, 0, 0, 0), np.empty(0), np.empty(0))
_NO_BATCH = TreeBatch.of([], [], [[]], [], [[]])
_machine_code_by_type: dict[Any, tuple[Callable[..., tuple[int, int]], int]] = {}  # finding it takes as long as a tree
_ARRAYS_TO_DOUBLE: dict[int, dict[str, tuple[str, ...]]] = {
    loop.NEEDS_NODES: {"tree": ("nodes", "export_order"), "frontier": Frontier._fields},
    loop.NEEDS_TERMS: {"tree": ("tests", "terms")},
    loop.NEEDS_SAMPLES: {"samples": Samples._fields},
}


class Grower:
    """Grows one tree after another on a ranked table, reusing its memory. For one thread at a time.

    `monotonic` is (n_features,) int8: -1, 0 or 1. The trees carry `imputed`. A grower that is given `boosting` memory
    is not steered by `grow`: the compiled rounds of gradient boosting take its `reference`.
    """

    def __init__(
        self,
        table: RankedTable,
        settings: GrowthSettings,
        monotonic: Array | None = None,
        boosting: BoostingHistograms | None = None,
        imputed: Floats = _NO_STORE.tree.imputed,
    ) -> None:
        self._imputed = imputed
        self._pin(memory.allocate(table, settings, monotonic, boosting or NO_HISTOGRAMS))
        self._all_features = np.arange(len(table.features), dtype=np.int32)
        self._slabs = Slabs(_SLAB_BYTES)

    def _pin(self, growth: Growth) -> None:
        self._growth, self.reference = growth, Pinned(growth).reference  # the kernels take the second

    def enlarge(self, outcome: int) -> None:
        """Make the room that `loop.grow` has asked for."""
        self._pin(memory.doubled(self._growth, _ARRAYS_TO_DOUBLE[outcome]))

    def assume_unit_weights(self) -> None:
        """Every sample of every boosted tree will have a weight of 1, so histograms need fetch none."""
        self._growth.status["has_unit_weights"] = True

    def adjust(self, min_leaf_weight: float, min_gain: float) -> None:
        """Set the limits that depend on the next trees' weights."""
        settings = self._growth.settings
        if (min_leaf_weight, min_gain) != (settings.min_leaf_weight, settings.min_gain):
            adjusted = settings._replace(min_leaf_weight=float(min_leaf_weight), min_gain=float(min_gain))
            self._pin(self._growth._replace(settings=adjusted))

    def grow(
        self,
        row_order: Integers,
        weights: Floats,
        targets: Floats,
        seeds: Sequence[int],
        progress: Progress,
        features: Integers | None = None,
    ) -> list[Grown]:
        """Grow a tree for each seed, on its rows of positive weight, and on its `features` or else on all.

        See `TreeBatch` for the shapes.
        """
        features = self._all_features[None].repeat(len(seeds), axis=0) if features is None else features
        batch = TreeBatch.of(row_order, targets, weights, seeds, features)
        sample_budget = 1 + _STEP_VALUES // min(features.shape[1], self._growth.settings.max_features)
        (grow, address), store = self._machine_code, _NO_STORE
        grown: list[Grown] = []
        while True:
            outcome, n_stored = grow(self.reference, address, sample_budget, batch, len(grown), store)
            grown += stored_trees(store, batch.places[len(grown) : n_stored])
            if outcome == loop.GROWN:
                return grown
            if outcome == loop.PAUSED:
                settled = self._growth.status["settled_weight"][0] / self._growth.tree.nodes["weight"][0]
                progress.report((n_stored + settled) / len(seeds), "growing")
            elif outcome == NEEDS_STORE:
                store = self._new_store(start_store(batch, n_stored), len(seeds) - n_stored)
            else:
                self.enlarge(outcome)

    @cached_property
    def _machine_code(self) -> tuple[Callable[..., tuple[int, int]], int]:
        """That of `grow_batch`, and the address of `loop.grow`."""
        if (kind := numba.typeof(self.reference)) not in _machine_code_by_type:
            entry = entry_point(grow_batch, self.reference, 0, 0, _NO_BATCH, 0, _NO_STORE)
            _machine_code_by_type[kind] = entry, address_of(loop.grow, self.reference)
        return _machine_code_by_type[kind]

    def _new_store(self, sizes: list[int], n_trees: int) -> Grown:
        n_nodes, n_tests, n_terms, n_outputs = sizes
        # A tree that describes its nodes may be pruned, and the slab would outlive it.
        is_kept_whole = n_nodes >= n_trees * _MIN_SLAB_NODES and not self._growth.settings.describe
        trees = empty_tree(n_nodes, n_tests, n_terms, n_outputs, self._slabs.empty if is_kept_whole else np.empty)
        trees = trees._replace(imputed=self._imputed) if len(self._imputed) else trees
        return Grown(trees, np.empty(n_nodes), np.empty(n_nodes))

    def add_by_leaf(self, per_leaf: Floats, per_row: Floats) -> None:
        """Add to each row that the last tree was grown on the amount of its leaf."""
        add_by_leaf(self.reference, per_leaf, per_row)
