"""The sizes of the arrays that `state` describes, and their enlargement."""

from typing import Any

import numpy as np

from hedgerow.allocation import Allocate, aligned_zeros, mapped
from hedgerow.arrays import Array
from hedgerow.compiled.byte_masks import MASK_WIDTH
from hedgerow.compiled.simd import LANES
from hedgerow.compiled.sorting import RADIX_BUCKETS
from hedgerow.trees.growth import records, state
from hedgerow.trees.growth.binning.table import MAX_BINS, RankedTable
from hedgerow.trees.growth.records import BATCH, CACHED_ROWS, HESSIAN_WIDTH, PADDING, SMALL_NODE
from hedgerow.trees.growth.settings import ABSOLUTE_ERROR, RANDOM, GrowthSettings
from hedgerow.trees.growth.split_search.best_split import choose_methods
from hedgerow.trees.growth.split_search.small_cuts import ORDER_SIZE
from hedgerow.trees.growth.split_search.small_orders import BATCH_ORDERS
from hedgerow.trees.growth.state import BoostingHistograms, Growth

_NOT_CONSTANT = np.array((records.NONE, 0), records.CONSTANT)
_SETTING_TYPES = tuple(map(type, GrowthSettings()))


def allocate(
    table: RankedTable, settings: GrowthSettings, monotonic: Array | None, boosting: BoostingHistograms
) -> Growth:
    """Memory for a fully grown binary tree. The system provides only the pages that growth comes to touch."""
    n_rows, n_features, category_counts = table.n_rows, len(table.features), table.features["n_categories"]
    n_categories, max_children = int(category_counts.sum()), int(category_counts.max()) + 3
    max_groups = max(max_children, MAX_BINS + 1) + LANES  # cuts are scored four at a time
    n_nodes = 2 * min(n_rows, settings.max_leaves or n_rows) + max_children
    width = (settings.n_classes // LANES + 3) * LANES  # the greatest, and a quad to spare
    n_unranked = n_rows + boosting.n_parts * PADDING if boosting.n_parts > 0 else 0  # stretches are rounded up
    scratch: Allocate = mapped if boosting.n_parts > 0 and n_rows > CACHED_ROWS else np.empty  # boosting sorts few rows
    return Growth(
        # Exactly the declared types, so that an int given for a float does not compile the grower again.
        settings=GrowthSettings._make([kind(value) for kind, value in zip(_SETTING_TYPES, settings, strict=True)]),
        table=table,
        status=np.zeros(1, records.STATUS),
        current=np.zeros(1, records.CURRENT),
        random_state=np.zeros(1, np.uint64),
        tree=state.GrowingTree(
            max_children=max_children,
            nodes=aligned_zeros(n_nodes, records.NODE),
            tests=np.empty(n_nodes, records.TEST),
            terms=np.empty(n_nodes + 1024, records.TERM),
            export_order=np.empty(n_nodes, np.int32),
        ),
        frontier=state.Frontier(
            stack=np.empty(n_nodes, np.int32),
            path=np.zeros(n_nodes, np.int32),
            heap_gains=np.empty(n_nodes),
            heap_nodes=np.empty(n_nodes, np.int64),
        ),
        samples=_boosted_samples(n_rows, settings) if boosting.n_parts > 0 else _samples(2 * n_rows + PADDING),
        features=state.Features(
            order=np.empty(n_features, np.int32),
            monotonic=np.zeros(n_features, np.int8) if monotonic is None else monotonic,
            constants=np.full(n_features, _NOT_CONSTANT),
            methods=choose_methods(table.features, settings),
        ),
        candidates=np.zeros(max(n_features, 2 * BATCH_ORDERS) + 1, records.CANDIDATE),
        stats=state.NodeStats(*aligned_zeros((len(state.NodeStats._fields), width))),
        classes=state.Classes(
            slots=np.zeros(settings.n_classes, np.int32), ends=np.zeros(settings.n_classes, np.int64)
        ),
        cuts=state.Cuts(
            left_stats=aligned_zeros(max_groups * width),
            keys=np.empty(max_groups + 1, np.int32),
            scores=aligned_zeros(max_groups),
            saved_stats=aligned_zeros(2 * n_features * width),
        ),
        histograms=state.Histograms(
            features=np.zeros(BATCH, np.int32),
            moments=aligned_zeros(BATCH * records.MOMENT_HISTOGRAM),
            classes=aligned_zeros(BATCH * records.HISTOGRAM_BINS * (width - 2 * LANES)),
            occupied=aligned_zeros(BATCH * MAX_BINS, np.uint8),
        ),
        sorting=state.Sorting(
            keys=scratch(n_rows + 1, np.int64),
            spare=scratch(n_rows + 1, np.int64),
            buckets=np.empty(RADIX_BUCKETS, np.int32),
            rows=scratch(n_unranked, np.int32),
            values=scratch(n_unranked, np.float64),
            order=scratch(n_unranked, np.int32),
            distinct=scratch(n_unranked, np.float64),
        ),
        categories=state.Categories(
            stats=aligned_zeros(max_groups * width) if n_categories else np.empty(0),
            by_rank=aligned_zeros(max_groups * width) if n_categories else np.empty(0),
            is_present=np.zeros(max_groups + MASK_WIDTH, np.uint8),
            means=np.empty(max_children),
            order=np.empty(max_children, np.int32),
            place_of_rank=np.empty(max_children, np.int32),
            ranks=np.empty(n_categories, np.int32),
            branches=np.empty(n_categories, np.int32),
            branch_of_rank=np.empty(max_children, np.int32),
        ),
        random_cuts=state.RandomCuts(
            candidates=np.zeros(BATCH, np.int32), bins=scratch(BATCH * (n_rows + PADDING), np.uint8)
        ),
        small=_small_nodes(),
        absolute=_absolute_error(n_rows) if settings.criterion == ABSOLUTE_ERROR else _NO_ABSOLUTE_ERROR,
        oblique=_oblique(n_rows, n_features) if settings.oblique else _NO_OBLIQUE,
        boosting=boosting,
    )


def doubled(growth: Growth, names_by_part: dict[str, tuple[str, ...]]) -> Growth:
    """A `Growth` in which the named arrays are twice as long, with their contents. It shares all the others."""
    parts: dict[str, Any] = {}
    for part_name, names in names_by_part.items():
        part = getattr(growth, part_name)
        parts[part_name] = part._replace(**{name: _twice_as_long(getattr(part, name)) for name in names})
    return growth._replace(**parts)


def _twice_as_long(array: Array) -> Array:
    longer = aligned_zeros(2 * len(array), array.dtype)
    longer[: len(array)] = array
    return longer


def _samples(length: int) -> state.Samples:
    """All are zeros, not garbage: loops read a little past a node's end, and use those rows as indices."""
    return state.Samples(
        rows=np.zeros(length, np.int32),
        weights=np.zeros(length),
        targets=np.zeros(length),
        branches=np.zeros(length, np.int32),
        bins=np.zeros(length, np.uint8),
    )


def _boosted_samples(n_rows: int, settings: GrowthSettings) -> state.Samples:
    """Only random thresholds read values past a node's end. Otherwise few are gathered, and the rest stay untouched."""
    length, allocate_values = 3 * n_rows + PADDING, np.zeros if settings.search == RANDOM else np.empty
    return state.Samples(
        rows=np.zeros(length, np.int32),
        weights=allocate_values(length),
        targets=allocate_values(length),
        branches=np.empty(0, np.int32),
        bins=np.empty(length, np.uint8),
    )


def _small_nodes() -> state.SmallNodes:
    weights, counts, moments, every_rank = aligned_zeros((4, SMALL_NODE))
    every_rank[:] = np.arange(SMALL_NODE)
    orders = aligned_zeros(2 * BATCH_ORDERS * ORDER_SIZE)
    bin_places, rank_places = np.zeros((2, SMALL_NODE), np.int64)
    return state.SmallNodes(bin_places, rank_places, weights, counts, moments, every_rank, orders)


def _absolute_error(n_rows: int) -> state.MedianBuffers:
    return state.MedianBuffers(
        low_targets=np.empty(n_rows),
        low_offsets=np.empty(n_rows, np.int64),
        negated_high_targets=np.empty(n_rows),
        high_offsets=np.empty(n_rows, np.int64),
        left_errors=np.empty(n_rows),
        right_errors=np.empty(n_rows),
    )


def _oblique(n_rows: int, n_features: int) -> state.Oblique:
    return state.Oblique(
        negated_gains=np.empty(n_features),
        by_gain=np.empty(n_features, np.int32),
        features=np.empty(records.MAX_LINEAR_TERMS, np.int32),
        projections=np.empty(n_rows),
        design=aligned_zeros(records.DESIGN_SIZE + LANES),
        hessian=aligned_zeros(HESSIAN_WIDTH * HESSIAN_WIDTH),
        coefficients=np.zeros(HESSIAN_WIDTH),
        step=np.zeros(HESSIAN_WIDTH),
        means=np.zeros(HESSIAN_WIDTH),
        spreads=np.zeros(HESSIAN_WIDTH),
    )


def _emptied(part: Any) -> Any:
    """A part of the same types, so that the same machine code serves, with no memory."""
    return part._make(np.empty(0, array.dtype) for array in part)


_NO_ABSOLUTE_ERROR: state.MedianBuffers = _emptied(_absolute_error(0))
_NO_OBLIQUE: state.Oblique = _emptied(_oblique(0, 0))
