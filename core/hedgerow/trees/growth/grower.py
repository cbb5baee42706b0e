"""Steers the compiled growth loop from Python, and owns its memory."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np

from hedgerow.arrays import Array, Floats, Integers, Slabs
from hedgerow.compiled.calls import address_of
from hedgerow.compiled.jit import entry_point
from hedgerow.compiled.pinned import Pinned
from hedgerow.progress import Progress
from hedgerow.trees.growth import loop, memory
from hedgerow.trees.growth.batches import (
    NEEDS_STORE,
    STORED,
    Grown,
    TreeBatch,
    empty_store,
    grow_batch,
    stored_tree,
)
from hedgerow.trees.growth.binning.table import RankedTable
from hedgerow.trees.growth.boosting.memory import NO_HISTOGRAMS
from hedgerow.trees.growth.export import add_by_leaf
from hedgerow.trees.growth.settings import GrowthSettings
from hedgerow.trees.growth.state import BoostingHistograms, Frontier, Growth, Samples

_STEP_VALUES = 1 << 23  # feature values examined between two progress reports

_MIN_SLAB_NODES, _SLAB_BYTES = 4096, 1 << 24  # the system maps a slab in huge pages, and a tree in small ones
_NO_STORE = empty_store(1, [0, 0, 0, 0], np.empty(0))
_NO_BATCH = TreeBatch.of([], [], [[]], [], [[]])
_machine_code: dict[Any, tuple[Callable[..., int], int]] = {}  # of `grow_batch` and `loop.grow`, by the type of growth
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
        places = batch.trees
        sample_budget = 1 + _STEP_VALUES // min(features.shape[1], self._growth.settings.max_features)
        if (kind := numba.typeof(self.reference)) not in _machine_code:
            entry = entry_point(grow_batch, self.reference, 0, 0, _NO_BATCH, _NO_STORE)
            _machine_code[kind] = entry, address_of(loop.grow, self.reference)
        grow, address = _machine_code[kind]
        store = _NO_STORE
        grown: list[Grown] = []
        while True:
            outcome = grow(self.reference, address, sample_budget, batch, store)
            grown += [stored_tree(store, place) for place in places[len(grown) :].tolist() if place[0] == STORED]
            if outcome == loop.GROWN:
                return grown
            if outcome == loop.PAUSED:
                settled = self._growth.status["settled_weight"][0] / self._growth.tree.nodes["weight"][0]
                progress.report((len(grown) + settled) / len(seeds), "growing")
            elif outcome == NEEDS_STORE:
                store = self._new_store(places[len(grown) : -1])
            else:
                self.enlarge(outcome)

    def _new_store(self, places: Array) -> Grown:
        """A store that starts with the first of these trees, which has its sizes."""
        stage, _, _, _, _, *sizes = places[0].item()
        places[0] = stage, 0, 0, 0, 0, *sizes
        # A tree that describes its nodes may be pruned, and the slab would outlive it.
        is_kept_whole = sizes[0] >= _MIN_SLAB_NODES and not self._growth.settings.describe
        return empty_store(len(places), sizes, self._imputed, self._slabs.empty if is_kept_whole else np.empty)

    def add_by_leaf(self, per_leaf: Floats, per_row: Floats) -> None:
        """Add to each row that the last tree was grown on the amount of its leaf."""
        add_by_leaf(self.reference, per_leaf, per_row)
