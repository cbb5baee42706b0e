"""The growth loop. All its state is in `Growth`, so it can return to Python at any step and go on later.

A node goes from the stack to `_evaluate`, which finds its test, and then to `split_node`, whose children go on the
stack. Depth first, a node is split as soon as it has a test. Best first, it waits in a heap until its gain is the
highest.
"""

import numpy as np

from hedgerow.arrays import Array, Floats, Record
from hedgerow.compiled.bits import trailing_zeros
from hedgerow.compiled.byte_masks import MASK_WIDTH
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.sorting import heap_pop, heap_push
from hedgerow.trees.growth.boosting.histogram_pool import release_histogram
from hedgerow.trees.growth.boosting.node_sums import keep_left_sums
from hedgerow.trees.growth.boosting.parallel import bound_gains, uses_gain_bounds
from hedgerow.trees.growth.criteria import may_split
from hedgerow.trees.growth.partition.children import reset_node, split_node
from hedgerow.trees.growth.partition.routing import apply_split
from hedgerow.trees.growth.partition.surrogates import add_surrogates
from hedgerow.trees.growth.records import LINEAR, MAX_LINEAR_TERMS, MAX_SURROGATES, NONE
from hedgerow.trees.growth.settings import FRACTIONAL, SURROGATE
from hedgerow.trees.growth.split_search.best_split import find_split
from hedgerow.trees.growth.split_search.feature_order import move_to_front
from hedgerow.trees.growth.split_search.node_totals import compute_totals, keep_output
from hedgerow.trees.growth.state import Growth

GROWN, PAUSED, NEEDS_NODES, NEEDS_TERMS, NEEDS_SAMPLES = range(5)


@subroutine(inline=True)
def start_tree(growth: Growth, row_order: Array, row_weights: Floats, row_targets: Floats, features: Array) -> None:
    """Forget the last tree, and put on the stack a root that holds the rows of positive weight.

    `row_weights` and `row_targets` are (n_rows,). `row_order` lists the rows class by class, and `features` those that
    the tree may use.
    """
    root, status = start_root(growth), growth.status[0]
    _load_samples(growth, root, row_order, row_weights, row_targets)
    for position in range(len(features)):
        growth.features.order[position] = features[position]
        constant = growth.features.constants[features[position]]
        constant.node, constant.depth = NONE, 0
    status.n_features = len(features)
    status.samples_end = root.samples_end = 2 * root.size
    _note_unit_weights(growth, root.size)


@subroutine(inline=True)
def start_root(growth: Growth) -> Record:
    """Make the tree one leaf with no samples, which waits on the stack."""
    root, status = growth.tree.nodes[0], growth.status[0]
    reset_node(root, NONE, 0, -np.inf, np.inf)
    status.n_nodes = status.n_leaves = status.stack_size = 1
    status.n_tests = status.n_terms = status.heap_size = growth.frontier.stack[0] = 0
    status.n_kept_tests = status.n_kept_terms = status.n_kept_outputs = 0
    status.ready = status.awaits_bounds = NONE
    status.settled_weight = 0.0
    return root


@subroutine(inline=True)
def _load_samples(growth: Growth, root: Record, order: Array, row_weights: Floats, row_targets: Floats) -> None:
    """Copy the rows of positive weight, in `order`, to the start of the sample arrays."""
    rows, weights, targets, size = growth.samples.rows, growth.samples.weights, growth.samples.targets, 0
    for first in range(0, len(order), MASK_WIDTH):
        is_sampled = 0
        for offset in range(min(MASK_WIDTH, len(order) - first)):
            is_sampled |= int(row_weights[order[first + offset]] > 0.0) << offset
        while is_sampled:
            row, is_sampled = order[first + trailing_zeros(is_sampled)], is_sampled & (is_sampled - 1)
            rows[size], weights[size], targets[size] = row, row_weights[row], row_targets[row]
            size += 1
    root.start, root.size, root.spare = 0, size, size


@subroutine(inline=True)
def _note_unit_weights(growth: Growth, size: int) -> None:
    """Set `has_unit_weights`, and if so write 1 wherever a sample may move. Only fractions change a weight."""
    weights, n_units = growth.samples.weights, 0
    while n_units < size and weights[n_units] == 1.0:
        n_units += 1
    is_unit = growth.status[0].has_unit_weights = n_units == size and growth.settings.missing != FRACTIONAL
    for sample in range(size, 2 * size if is_unit else size):
        weights[sample] = 1.0


@kernel()
def grow(growth: Growth, sample_budget: int) -> int:
    """Grow until the tree is done, about `sample_budget` samples are evaluated, or an array is too short.

    Returns GROWN, PAUSED or which arrays to enlarge. No step is left half done, so calling it again goes on.
    """
    status, settings, tree, frontier = growth.status[0], growth.settings, growth.tree, growth.frontier
    max_children = tree.max_children
    max_terms = settings.n_classes + 1 + (1 + MAX_SURROGATES) * max(max_children, MAX_LINEAR_TERMS)
    while sample_budget > 0:
        if status.awaits_bounds != NONE:
            bound_gains(growth, status.awaits_bounds)
            status.awaits_bounds = NONE
        elif status.ready != NONE:
            if status.n_nodes + max_children > len(tree.nodes):
                return NEEDS_NODES
            if not split_node(growth, status.ready):
                return NEEDS_SAMPLES
            _queue_children(growth, tree.nodes[status.ready])
            status.ready = NONE
        elif status.stack_size > 0:
            if status.n_terms + max_terms > len(tree.terms) or status.n_tests + MAX_SURROGATES >= len(tree.tests):
                return NEEDS_TERMS
            status.stack_size -= 1
            sample_budget -= tree.nodes[frontier.stack[status.stack_size]].size
            _evaluate(growth, frontier.stack[status.stack_size])
        elif status.heap_size > 0:
            best = heap_pop(frontier.heap_gains, frontier.heap_nodes, status.heap_size)
            status.heap_size -= 1
            if status.n_leaves + tree.nodes[best].n_children - 1 <= settings.max_leaves:
                status.ready = best
            else:
                _withdraw_test(tree.nodes[best])
        else:
            return GROWN
    return PAUSED


@subroutine(inline=True)
def _evaluate(growth: Growth, position: int) -> None:
    """Give a node its output and, if it can be split, its test and its turn to be split."""
    node, status, settings = growth.tree.nodes[position], growth.status[0], growth.settings
    if settings.max_leaves == 0:
        status.samples_end = node.samples_end  # depth first, all that was added since belongs to finished nodes
        growth.frontier.path[node.depth] = position
    compute_totals(growth, position)
    status.n_kept_outputs += node.n_outputs
    min_weight = 2.0 * growth.current[0].min_weight
    is_splittable = node.impurity > 0.0 and node.weight >= min_weight and may_split(growth, node)
    winner = find_split(growth, node) if is_splittable else NONE
    if winner == NONE or settings.describe or settings.max_leaves > 0:
        keep_output(growth, node)
    if node.histogram != NONE and (winner == NONE or not node.is_complete or node.size < growth.boosting.min_kept_size):
        release_histogram(growth, node)
    if winner == NONE:
        status.settled_weight += node.weight
        return
    apply_split(growth, node, growth.candidates[winner])
    if uses_gain_bounds(growth):
        keep_left_sums(growth, position, growth.candidates[winner])
    if settings.missing == SURROGATE:
        add_surrogates(growth, node)
    elif settings.prefer_recent and growth.candidates[winner].kind != LINEAR:
        move_to_front(growth, growth.candidates[winner].feature)
    if settings.max_leaves == 0:
        status.ready = position
    else:
        heap_push(growth.frontier.heap_gains, growth.frontier.heap_nodes, status.heap_size, node.gain, position)
        status.heap_size += 1


@subroutine(inline=True)
def _withdraw_test(node: Record) -> None:
    """Make a leaf again of a node for whose children the tree has no room."""
    node.n_children = node.n_tests = node.missing_branch = 0
    node.gain = 0.0


@subroutine(inline=True)
def _queue_children(growth: Growth, node: Record) -> None:
    """Push a split node's children on the stack, so that the first is evaluated first."""
    status = growth.status[0]
    for position in range(node.first_child + node.n_children - 1, node.first_child - 1, -1):
        child = growth.tree.nodes[position]
        child.samples_end = status.samples_end
        if child.size > 0:
            growth.frontier.stack[status.stack_size] = position
            status.stack_size += 1
        else:  # an empty branch has its parent's output
            child.first_output, child.n_outputs = node.first_output, node.n_outputs
            status.n_kept_outputs += child.n_outputs
    if uses_gain_bounds(growth):
        status.awaits_bounds = node.first_child
