"""How a table's features are laid out for boosting's histograms.

A *dense* feature's bins are read for every sample (see `bundles`). A *sparse* feature has most rows in its *common
bin*. Each row lists the other bins that it has in all sparse features, and the common bins get what is left of the
node's sums. An *indicator*, such as a one-hot column, is listed in the same way but has only two values. A histogram
keeps just its other bin, which is one side of its only cut. A *wide* feature has more categories than bins, and is
summed by its ranks. A *rare* feature has too few rows outside one value for any leaf. It counts as an indicator where
features are drawn, and is in no histogram.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Record
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pinned import Pinned
from hedgerow.compiled.pointers import refer, skip
from hedgerow.compiled.simd import LANES, OCTET
from hedgerow.threads import run_parallel
from hedgerow.trees.growth.binning.table import COMPRESSED, MAX_BINS, RankedTable, count_groups
from hedgerow.trees.growth.boosting.bundles import BLOCK_BUNDLES, block_bundles, count_blocks, form_bundles, pack_block
from hedgerow.trees.growth.boosting.row_lists import find_common_bins, list_uncommon_bins
from hedgerow.trees.growth.records import DENSE, INDICATOR
from hedgerow.trees.growth.settings import RANDOM, GrowthSettings
from hedgerow.trees.growth.state import FeatureLayout

# Costs are counted in additions of one sample to one bundle.
UNPACKED_COST = 1.3  # of an addition whose bin is read from a column or from a row's list
SMALLER_SHARE = 0.3  # of a node's samples, that its smaller child typically has
_LIST_COST = 12.0  # of starting on a row's list
_JOINT_COST = 4  # of taking the margins of one joint bin
_TWO_VALUED_COST = 200.0  # for each node, of the margins and bounds of a dense feature of two values
_LARGE_NODE = 4096  # samples, beside which such costs no longer count
_USUAL_LEAF_ROWS = 20  # fits with larger leaves share a layout with these
_MAX_SPARSE_SHARE = 0.35  # of the rows, outside a sparse feature's common bin
FIRST_INDICATOR = LANES * LANES  # in a part of a histogram, after the quads that take the padding of row lists


class LayoutKey(NamedTuple):
    """All that a layout depends on besides the table. Fits with the same key can share one."""

    n_parts: int  # that threads can fill at once
    read_share: float  # roughly, of the dense features that a node reads; 0 if it fills no histograms
    is_packed: bool  # every tree uses all the features, so their blocks are packed once
    summed_size: int  # roughly, the samples of a typical node that is summed
    least_rows: int  # that every leaf has

    @property
    def max_joint_bins(self) -> int:
        """Whose margins cost less than a further pass over a typical node."""
        return min(max(self.summed_size // _JOINT_COST, 1), MAX_BINS)

    @classmethod
    def of(cls, settings: GrowthSettings, table: RankedTable, n_parts: int) -> "LayoutKey":
        n_features = len(table.features)
        n_in_tree = min(settings.max_tree_features, n_features)
        node_share = min(settings.max_features / n_in_tree, 1.0)
        if settings.search == RANDOM:
            return cls(n_parts, 0.0, False, 1, 1)
        is_packed = n_in_tree == n_features and (node_share == 1.0 or subtracts(settings, node_share))
        rounded_size = min(1 << round(math.log2(max(typical_summed_size(settings, table.n_rows), 1.0))), _LARGE_NODE)
        read_share = round(n_in_tree / n_features * max(node_share, 0.5), 1)
        return cls(n_parts, read_share, is_packed, rounded_size, min(settings.min_samples_leaf, _USUAL_LEAF_ROWS))


def lay_out_features(table: RankedTable, key: LayoutKey) -> FeatureLayout:
    """Which features are listed does not depend on the number of parts, so neither does any tree."""
    features = table.features
    n_digits = features["n_bins"] + features["has_missing"]
    is_usable = features["n_values"] + features["has_missing"] > 1
    is_wide = (features["n_categories"] > 0) & (features["rank_start"] >= 0)
    pinned = Pinned(table).reference
    common_bins, n_uncommon = find_common_bins(pinned)
    is_exact, shares = features["rank_start"] < 0, n_uncommon / table.n_rows
    is_rare, is_two_valued = is_exact & (n_uncommon < key.least_rows), is_exact & (n_digits == 2)
    is_eligible, is_compressed = is_usable & ~is_wide & ~is_rare, features["first_cell"] == COMPRESSED
    is_listed, sparse_cost = _choose_listed(is_eligible, is_compressed, is_two_valued, shares, n_digits, key)
    is_dense, is_indicator = is_eligible & ~is_listed, is_listed & is_two_valued
    order = np.lexsort((n_digits, is_wide, ~is_dense, is_indicator, is_rare))
    order = order[is_usable[order]].astype(np.int32)
    positions = np.zeros(len(features), np.int32)
    positions[order] = np.arange(len(order))
    dense, others = order[is_dense[order]], order[(is_wide | is_listed & ~is_indicator)[order]]
    parts = np.where(is_indicator | is_rare, INDICATOR, DENSE).astype(np.int32)
    parts[others] = (np.arange(len(others)) - len(others)) % key.n_parts  # the last part has the fewest bundles
    indicator_starts = len(dense) + len(others) + _even_runs(shares[is_indicator], key.n_parts)
    by_part = [
        (order[indicator_starts[part] : indicator_starts[part + 1]], others[parts[others] == part])
        for part in range(key.n_parts if len(dense) < indicator_starts[-1] else 0)
    ]
    fixed_starts, part_starts = _place_in_histogram(by_part, slots_of(features), common_bins)

    bundle_starts = np.empty(len(dense) + 1, np.int32)
    n_bundles = _form_bundles(pinned, dense, key.max_joint_bins, bundle_starts) * key.is_packed
    block_bins = new_block_bins(n_bundles, key.n_parts, table.n_rows)

    def prepare(part: int) -> tuple[Array, Array]:
        _pack_part(pinned, dense, bundle_starts, n_bundles, key.n_parts, part, block_bins)
        if not is_listed.any():
            return np.empty(0, np.int64), np.empty(0, np.uint32)
        members = np.concatenate(by_part[part])
        return list_uncommon_bins(pinned, members[is_listed[members]], common_bins, fixed_starts, part_starts[part])

    list_starts, lists = zip(*run_parallel(prepare, range(key.n_parts), key.n_parts), strict=True)
    for part, starts in enumerate(list_starts):
        starts += sum(map(len, lists[:part]))
    return FeatureLayout(
        n_parts=key.n_parts,
        sparse_cost=sparse_cost,
        max_joint_bins=key.max_joint_bins,
        order=order,
        positions=positions,
        indicator_starts=indicator_starts,
        wide=others[is_wide[others]],
        parts=parts,
        common_bins=common_bins,
        fixed_starts=fixed_starts,
        part_starts=np.array(part_starts, np.int64),
        list_starts=np.concatenate(list_starts),
        lists=np.concatenate([*lists, np.zeros(LANES, np.uint32)]),
        block_bins=block_bins,
    )


def _even_runs(shares: Array, n_parts: int) -> Array:
    """Where runs of about equal total share start, (n_parts + 1,).

    Neighbours tend to be the levels of one category, so that a run's lists are about equally long in all rows.
    """
    middles = np.cumsum(shares) - shares / 2
    return np.append(np.searchsorted(middles, np.arange(n_parts) * shares.sum() / n_parts), len(shares))


def _place_in_histogram(
    by_part: list[tuple[Array, Array]], n_slots: Array, common_bins: Array
) -> tuple[Array, list[int]]:
    """Where each feature starts, and each part, given its indicators and then its sparse and wide features.

    Indicators are padded to whole octets. Each starts where its other bin falls on its one quad.
    """
    feature_starts, part_starts = np.zeros(len(n_slots), np.int64), [0]
    for indicators, others in by_part:
        first = part_starts[-1] + FIRST_INDICATOR
        feature_starts[indicators] = first + LANES * (np.arange(len(indicators)) - (1 - common_bins[indicators]))
        starts = first + LANES * np.cumsum([(len(indicators) + OCTET - 1) & -OCTET, *n_slots[others]])
        feature_starts[others] = starts[:-1]
        part_starts.append(int(starts[-1]))
    return feature_starts, part_starts


def _choose_listed(
    is_eligible: Array, is_compressed: Array, is_two_valued: Array, shares: Array, n_digits: Array, key: LayoutKey
) -> tuple[Array, float]:
    """The features to list, given their `shares` of rows outside the common bin; and the cost of their lists."""
    per_bundle = np.maximum(math.log2(key.max_joint_bins) // np.log2(np.maximum(n_digits, 2)), 1.0)
    dense_costs = key.read_share * (1.0 / per_bundle + is_two_valued * _TWO_VALUED_COST / key.summed_size)
    list_costs = UNPACKED_COST * shares
    is_listed = is_eligible & ((shares < _MAX_SPARSE_SHARE) & (list_costs < dense_costs) | is_compressed)
    cost = _LIST_COST + float(list_costs[is_listed].sum())
    is_worthwhile = cost < dense_costs[is_listed].sum() or (is_listed & is_compressed).any()
    return (is_listed, cost) if is_worthwhile else (np.zeros_like(is_listed), 0.0)


def subtracts(settings: GrowthSettings, summed_share: float) -> bool:
    """Whether to sum all features for the root and each smaller child, rather than every node's own share of them."""
    depth = _depth(settings)
    return depth > 1.25 and UNPACKED_COST * summed_share * depth > 1.0 + SMALLER_SHARE * (depth - 1.0)


def typical_summed_size(settings: GrowthSettings, n_rows: float) -> float:
    """The samples of the root and of all smaller children, for each leaf of a tree on so many rows."""
    return n_rows * (1.0 + SMALLER_SHARE * (_depth(settings) - 1.0)) / settings.max_leaves


def _depth(settings: GrowthSettings) -> float:
    """Of a typical sample."""
    return min(1.25 * math.log2(max(settings.max_leaves, 2)), settings.max_depth)


def new_block_bins(n_bundles: int, n_parts: int, n_rows: int) -> Array:
    """The system provides only the pages of the blocks that are packed."""
    return np.empty((-(-n_bundles // (BLOCK_BUNDLES * n_parts)), n_parts, n_rows), np.int64)


@kernel()
def slots_of(features: Array) -> Array:
    """`count_slots` for each feature."""
    n_slots = np.empty(len(features), np.int64)
    for feature in range(len(features)):
        n_slots[feature] = count_slots(features[feature])
    return n_slots


@subroutine(inline=True)
def count_slots(column: Record) -> int:
    """The quads of a feature's histogram: its groups, one for missing values, and padding to an even number."""
    return (count_groups(column) + 2) & -2


@kernel()
def _form_bundles(table: RankedTable, dense: Array, max_joint_bins: int, starts: Array) -> int:
    """`form_bundles`, for Python."""
    return form_bundles(table, refer(dense), len(dense), max_joint_bins, refer(starts))


@kernel()
def _pack_part(
    table: RankedTable, dense: Array, starts: Array, n_bundles: int, n_parts: int, part: int, block_bins: Array
) -> None:
    """Run `pack_block` on each block of one part's bundles. A block takes n_rows words of `block_bins`."""
    for block in range(count_blocks(n_bundles, n_parts, part)):
        first, count = block_bundles(n_bundles, n_parts, part, block)
        words = skip(refer(block_bins), (block * n_parts + part) * table.n_rows)
        pack_block(table, refer(dense), skip(refer(starts), first), n_parts, count, words)
