"""Steers the compiled growth loop, and owns its memory."""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.compiled.lanes import LANES
from hedgerow.compiled.ordering import RADIX_BUCKETS
from hedgerow.progress import Progress
from hedgerow.threads import row_blocks, run_parallel
from hedgerow.trees.growth import absolute, loop, oblique, state
from hedgerow.trees.growth.export import add_by_leaf, order_nodes, write_tree
from hedgerow.trees.growth.histograms import fill_pooled_part
from hedgerow.trees.growth.ranking import MAX_BINS, RankedTable
from hedgerow.trees.growth.state import Growth, Settings
from hedgerow.trees.tree import Tree, empty_tree

_STEP_VALUES = 1 << 23  # feature values examined between two progress reports
_SHARED_FILL_VALUES = 1 << 18  # a histogram of fewer values is done before a second thread would wake
_POOL_BYTES = 1 << 28

_GROWING_ARRAYS = {
    loop.NEEDS_NODES: ("nodes", "waiting", "ranked_gains", "ranked_nodes"),
    loop.NEEDS_TERMS: ("tests", "terms"),
    loop.NEEDS_ENTRIES: ("rows", "weights", "targets", "branches"),
}


class Grown(NamedTuple):
    """A tree, with what pruning and importances need to know of each node."""

    tree: Tree
    gain: Floats
    impurity: Floats  # times weight
    ccp_alpha: float = 0.0  # at which it was pruned


class Grower:
    """Grows one tree after another on a ranked table, reusing its memory. For one thread at a time."""

    def __init__(self, table: RankedTable, settings: Settings, monotonic: Array | None = None, n_threads: int = 1):
        self._growth = _allocate(table, settings, monotonic)
        self._n_threads = n_threads
        self._all_features = np.arange(len(table.features), dtype=np.int32)

    def adjust(self, min_leaf_weight: float, min_gain: float) -> None:
        """Set the limits that depend on the next tree's weights."""
        settings = self._growth.settings
        if (min_leaf_weight, min_gain) != (settings.min_leaf_weight, settings.min_gain):
            adjusted = settings._replace(min_leaf_weight=float(min_leaf_weight), min_gain=float(min_gain))
            self._growth = self._growth._replace(settings=adjusted)

    def grow(
        self,
        row_order: Integers,
        weights: Floats,
        targets: Floats,
        seed: int,
        progress: Progress,
        features: Integers | None = None,
    ) -> Grown:
        """Grow on the rows of positive weight. `row_order` (int32) lists the rows with each class together."""
        features = self._all_features if features is None else features
        self._growth.random_state[0] = seed
        loop.plant(self._growth, row_order, weights, targets, features)
        entry_budget = 1 + _STEP_VALUES // min(len(features), self._growth.settings.max_features)
        shared_fill_size = _SHARED_FILL_VALUES // len(features) if self._n_threads > 1 else len(weights) + 1
        while (outcome := loop.grow(self._growth, entry_budget, shared_fill_size)) != loop.GROWN:
            if outcome == loop.NEEDS_HISTOGRAM:
                self._fill_histogram(len(features))
            elif outcome == loop.PAUSED:
                progress.report(self._growth.status["settled_weight"][0] / self._growth.nodes["weight"][0], "growing")
            else:
                self._enlarge(_GROWING_ARRAYS[outcome])
        n_nodes = int(self._growth.status["n_nodes"][0])
        grown = Grown(empty_tree(n_nodes, *order_nodes(self._growth)), np.empty(n_nodes), np.empty(n_nodes))
        write_tree(self._growth, grown.tree, grown.gain, grown.impurity)
        return grown

    def add_by_leaf(self, per_node: Floats, per_row: Floats) -> None:
        """Add to each row that the last tree was grown on the amount of its leaf."""
        add_by_leaf(self._growth, per_node, per_row)

    def _fill_histogram(self, n_features: int) -> None:
        parts = row_blocks(n_features, -(-n_features // self._n_threads))
        run_parallel(lambda part: fill_pooled_part(self._growth, part.start, part.stop), parts, self._n_threads)
        self._growth.status["unfilled"] = state.NONE

    def _enlarge(self, names: tuple[str, ...]) -> None:
        larger: dict[str, Any] = {}
        for name in names:
            array = getattr(self._growth, name)
            larger[name] = np.empty(2 * len(array), array.dtype)
            larger[name][: len(array)] = array
        self._growth = self._growth._replace(**larger)


def _aligned_zeros(size: int) -> Floats:
    """Zeros that start a cache line, so that no quad straddles two."""
    padded = np.zeros(size + 8)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + size]


def _allocate(table: RankedTable, settings: Settings, monotonic: Array | None) -> Growth:
    """Memory for a fully grown binary tree. The system provides only the pages that growth comes to touch."""
    n_rows, n_features = table.n_rows, len(table.features)
    n_categories = int(table.features["n_categories"].sum())
    most_children = int(table.features["n_categories"].max()) + 3
    most_cells = max(most_children, MAX_BINS + 1)
    n_nodes = 2 * min(n_rows, settings.max_leaves or n_rows) + most_children
    width = (settings.n_classes // LANES + 3) * LANES
    reals_per_row = absolute.SCRATCH_PER_ENTRY * (settings.criterion == state.ABSOLUTE_ERROR) + settings.oblique
    histogram_size = len(table.first_rank) * LANES
    is_pooled = settings.newton and settings.max_features >= n_features and settings.search == state.BINNED
    n_pooled = min(settings.max_leaves or 64, _POOL_BYTES // (8 * histogram_size)) if is_pooled else 0
    cells = _aligned_zeros(7 * width).reshape(7, width)
    return Growth(
        # Exactly the declared types, so that an int given for a float does not compile the grower again.
        settings=Settings._make(type(default)(value) for default, value in zip(Settings(), settings, strict=True)),
        table=table,
        status=np.zeros(1, state.STATUS),
        here=np.zeros(1, state.HERE),
        random_state=np.zeros(1, np.uint64),
        features=np.empty(n_features, np.int32),
        monotonic=np.zeros(n_features, np.int8) if monotonic is None else monotonic,
        nodes=np.empty(n_nodes, state.NODE),
        tests=np.empty(n_nodes, state.TEST),
        terms=np.empty(n_nodes + 1024, state.TERM),
        waiting=np.empty(n_nodes, np.int32),
        ranked_gains=np.empty(n_nodes),
        ranked_nodes=np.empty(n_nodes, np.int64),
        rows=np.empty(2 * n_rows, np.int32),
        weights=np.empty(2 * n_rows),
        targets=np.empty(2 * n_rows),
        branches=np.empty(2 * n_rows, np.int32),
        **dict(zip(("total", "missing", "known", "running", "left", "right", "zero"), cells, strict=True)),
        cells=_aligned_zeros(most_cells * width),
        cell_keys=np.empty(most_cells + 1, np.int32),
        category_cells=_aligned_zeros(most_cells * width),
        class_slots=np.zeros(settings.n_classes, np.int32),
        batch=np.zeros(state.BATCH, np.int32),
        moment_histograms=_aligned_zeros(state.BATCH * state.MOMENT_HISTOGRAM),
        class_histograms=_aligned_zeros(state.BATCH * state.HISTOGRAM_BINS * width),
        occupied=_aligned_zeros(state.BATCH * MAX_BINS // 8).view(np.uint8),
        pool=_aligned_zeros(n_pooled * histogram_size),
        free_histograms=np.empty(n_pooled, np.int32),
        candidates=np.zeros(n_features + 1, state.CANDIDATE),
        candidate_cells=_aligned_zeros(2 * n_features * width),
        listed_ranks=np.empty(n_categories, np.int32),
        listed_branches=np.empty(n_categories, np.int32),
        by_category=np.empty(most_children, np.int32),
        category_scores=np.empty(max(most_children, n_features)),
        category_order=np.empty(max(most_children, n_features), np.int32),
        keys=np.empty(n_rows + 1, np.int64),
        spare_keys=np.empty(2 * n_rows, np.int64),
        buckets=np.empty(RADIX_BUCKETS, np.int32),
        reals=np.empty(reals_per_row * n_rows),
        linear_features=np.empty(state.MAX_LINEAR_TERMS, np.int32),
        linear_system=np.empty(oblique.SYSTEM_SIZE * settings.oblique),
    )
