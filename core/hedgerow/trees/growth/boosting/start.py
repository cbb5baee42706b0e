"""Readying the grower for a boosted tree, from compiled code."""

from hedgerow.arrays import Array
from hedgerow.compiled.bits import low_bits
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.simd import OCTET, blend, lane_sum, load_octet, splat_octet
from hedgerow.trees.growth.boosting.feature_samples import choose_tree_features
from hedgerow.trees.growth.boosting.histogram_pool import free_all_histograms
from hedgerow.trees.growth.gather import identity_start, row_values
from hedgerow.trees.growth.loop import start_root
from hedgerow.trees.growth.records import FREE_CATEGORIES
from hedgerow.trees.growth.state import Growth


@subroutine(inline=True)
def start_boosted_tree(growth: Growth, rows: Array, size: int, seed: int, is_classifier: bool) -> None:
    """Forget the last tree, and put on the stack a root of `size` rows, which `rows` lists in ascending order.

    A root of all the rows is the very range of `row_values`, whose rows only the first such tree has to list.
    """
    root, status = start_root(growth), growth.status[0]
    root.start, root.size, root.spare = identity_start(growth), size, 0
    if size < growth.table.n_rows:
        root.start, root.spare, root.has_values = 0, growth.table.n_rows, False
    own_rows = skip(growth.samples.rows, root.start)
    if root.start == 0 or own_rows[size - 1] != size - 1:
        for sample in range(size):
            own_rows[sample] = rows[sample]
    growth.random_state[0] = seed
    choose_tree_features(growth)
    free_all_histograms(growth)
    status.awaits_bounds = 0
    if is_classifier and len(growth.categories.ranks) > FREE_CATEGORIES:
        status.least_noise_gain = _dispersion(growth)


@subroutine()
def _dispersion(growth: Growth) -> float:
    """sum(g^2) / sum(h) for gradients g and curvatures h, which is what a random group of rows scores on average.

    `noise_gain` takes a node's mean of g^2 / h for that. This is right if all h are equal, but far too low once a
    classifier is sure of most rows.
    """
    (curvatures, targets), n_rows = row_values(growth), growth.table.n_rows
    curvature = squares = zero = splat_octet(0.0)
    for first in range(0, n_rows, OCTET):
        own_curvatures = blend(low_bits(n_rows - first), load_octet(curvatures, first), zero)
        gradients = own_curvatures * blend(low_bits(n_rows - first), load_octet(targets, first), zero)
        curvature, squares = curvature + own_curvatures, squares + gradients * gradients
    return lane_sum(squares) / max(lane_sum(curvature), 1e-300)
