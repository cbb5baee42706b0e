"""The sizes of the arrays in `BoostingHistograms`, and of the nodes for which histograms pay."""

import numpy as np

from hedgerow.allocation import aligned, aligned_zeros
from hedgerow.arrays import Array
from hedgerow.compiled import spin_pool
from hedgerow.compiled.byte_masks import MASK_WIDTH
from hedgerow.compiled.simd import LANES
from hedgerow.trees.growth.binning.table import RankedTable
from hedgerow.trees.growth.boosting.bundles import BLOCK_BUNDLES
from hedgerow.trees.growth.boosting.layout import SMALLER_SHARE, UNPACKED_COST, new_block_bins, slots_of, subtracts
from hedgerow.trees.growth.boosting.shortlists import FIRST_PAIR
from hedgerow.trees.growth.records import CACHED_ROWS, CHOICE, DENSE, MOMENT_HISTOGRAM, NODE, PART_STEP, TASK
from hedgerow.trees.growth.settings import RANDOM, GrowthSettings
from hedgerow.trees.growth.state import BoostingHistograms, FeatureLayout

_CACHED_BYTES = 1 << 19  # of one histogram
_NEVER = 2**62  # as a least size


def allocate_histograms(
    table: RankedTable, settings: GrowthSettings, layout: FeatureLayout, interactions: Array
) -> BoostingHistograms:
    """The memory of one grower. `interactions` is (n_features, n_groups) flags, with no groups if all may interact."""
    n_features, n_slots = len(table.features), slots_of(table.features)
    n_in_tree = max(min(settings.max_tree_features, len(layout.order)), 1)
    dense_slots = n_slots[layout.order][layout.parts[layout.order] == DENSE]
    histogram_size = int(layout.part_starts[-1] + LANES * np.sort(dense_slots)[::-1][:n_in_tree].sum())
    # These sizes can change the tree by rounding, so they must not depend on the number of parts.
    binned_slots = np.delete(n_slots, layout.wide)
    mean_slots, tree_share = int(binned_slots.sum()) // max(len(binned_slots), 1) + 1, n_in_tree / n_features
    dense_cost = max(len(dense_slots) * tree_share, 1.0)
    node_share = min(settings.max_features / n_in_tree, 1.0)
    summed_share = (node_share * dense_cost + layout.sparse_cost) / (dense_cost + layout.sparse_cost)
    min_kept_size, keeps = _NEVER, settings.search != RANDOM and subtracts(settings, summed_share)
    if keeps:
        is_cached = 8 * LANES * tree_share * binned_slots.sum() <= _CACHED_BYTES
        for_unused_features = (1.0 - summed_share) / (UNPACKED_COST * summed_share - SMALLER_SHARE)
        min_kept_size = int(mean_slots * ((2 if is_cached else 8) + for_unused_features))
    # No more than half of the final leaves can be both waiting and yet to be split. Two children are being evaluated.
    n_kept = min(settings.max_leaves // 2, table.n_rows // min_kept_size) + 3
    packs_each_tree = keeps and not layout.block_bins.size
    n_packed = min(n_in_tree, len(dense_slots)) * packs_each_tree
    # A small node is quicker to search without bounds, from gathered values. A large table has few such nodes, and
    # gathering for them would touch all that memory. Compressed features have no bins to gather.
    min_bounded_size = mean_slots // 3 if table.n_rows <= CACHED_ROWS and not table.is_compressed else 0
    histograms = aligned_zeros(n_kept * histogram_size + layout.n_parts * BLOCK_BUNDLES * MOMENT_HISTOGRAM)
    shortlist_size = (FIRST_PAIR + 2 * n_features + PART_STEP) & -PART_STEP
    group_bytes = np.packbits(np.pad(interactions, ((0, 0), (0, -interactions.shape[1] % 64))), axis=1)
    return BoostingHistograms(
        n_parts=layout.n_parts,
        min_bounded_size=_NEVER if settings.search == RANDOM else min_bounded_size,
        min_kept_size=min_kept_size,
        histogram_size=histogram_size,
        shortlist_size=shortlist_size,
        joint_start=n_kept * histogram_size,
        packs_each_tree=bool(packs_each_tree),
        layout=layout,
        block_bins=new_block_bins(n_packed, layout.n_parts, table.n_rows) if packs_each_tree else layout.block_bins,
        feature_starts=layout.fixed_starts.copy(),
        choices=aligned_zeros(3, CHOICE),
        chosen=np.zeros((3, n_features + 1), np.int32),
        bundle_starts=np.tile(np.arange(n_features + 1, dtype=np.int32), 2),
        is_chosen=np.zeros((2, n_features), np.bool_),
        groups=np.frombuffer(group_bytes.tobytes(), np.int64).copy(),
        open_groups=np.zeros(group_bytes.shape[1] // 8, np.int64),
        histograms=histograms,
        free_histograms=np.empty(n_kept, np.int32),
        node_sums=aligned_zeros(2 * settings.max_leaves * LANES),
        left_sums=aligned_zeros(2 * settings.max_leaves * LANES),
        shortlists=aligned((layout.n_parts, 2, shortlist_size)),
        score_bounds=np.empty(n_features),
        is_contender=np.zeros(n_features + MASK_WIDTH, np.uint8),
        indicator_bins=aligned_zeros(3 * LANES),
        task=aligned_zeros(2, TASK),  # the second only pads the cache line
        shared_node=aligned_zeros(1, NODE),
        counts=aligned_zeros((layout.n_parts, PART_STEP), np.int64),
        right_masks=aligned(table.n_rows // MASK_WIDTH + 1, np.int64),
        column=np.empty(table.n_rows * table.is_compressed, np.uint8),
        threads=spin_pool.new_pool(layout.n_parts),
    )


_INT32, _INT64, _UINT32 = (np.empty(0, kind) for kind in (np.int32, np.int64, np.uint32))
# For a tree that is not boosted: the same types, so that the same machine code serves, with no memory
NO_HISTOGRAMS = BoostingHistograms(
    n_parts=0,
    min_bounded_size=0,
    min_kept_size=0,
    histogram_size=0,
    shortlist_size=0,
    joint_start=0,
    packs_each_tree=False,
    layout=FeatureLayout(
        0, 0.0, 0, _INT32, _INT32, _INT64, _INT32, _INT32, _INT32, _INT64, _INT64, _INT64, _UINT32, _INT64
    ),
    block_bins=_INT64,
    feature_starts=_INT64,
    choices=np.empty(0, CHOICE),
    chosen=_INT32,
    bundle_starts=_INT32,
    is_chosen=np.empty(0, np.bool_),
    groups=_INT64,
    open_groups=_INT64,
    histograms=np.empty(0),
    free_histograms=_INT32,
    node_sums=np.empty(0),
    left_sums=np.empty(0),
    shortlists=np.empty(0),
    score_bounds=np.empty(0),
    is_contender=np.empty(0, np.uint8),
    indicator_bins=np.empty(0),
    task=np.empty(0, TASK),
    shared_node=np.empty(0, NODE),
    counts=_INT64,
    right_masks=_INT64,
    column=np.empty(0, np.uint8),
    threads=_INT64,
)
