"""Splitting a node: its samples move to its spare range, child by child, and the old range becomes their spare."""

import numpy as np

from hedgerow.arrays import Record
from hedgerow.compiled.jit import subroutine
from hedgerow.trees.growth.boosting.node_sums import sums_from_split
from hedgerow.trees.growth.boosting.parallel import partition_rows, uses_gain_bounds
from hedgerow.trees.growth.gather import identity_start
from hedgerow.trees.growth.partition.binary import partition_two_ways
from hedgerow.trees.growth.records import NONE, PADDING, TARGET_SUM, UNROUTED, WEIGHT
from hedgerow.trees.growth.state import Growth
from hedgerow.trees.model.tree import EVERY_BRANCH


@subroutine(inline=True)
def reset_node(node: Record, parent: int, depth: int, lower: float, upper: float) -> None:
    """Make a node record that of a new leaf with no samples."""
    node.parent, node.depth, node.lower, node.upper = parent, depth, lower, upper
    node.first_child = node.histogram = node.bounds_row = node.gathered_feature = NONE
    node.has_values, node.is_complete = True, False
    node.size = node.n_children = node.n_tests = node.missing_branch = 0
    node.weight = node.gain = node.impurity = 0.0


@subroutine(inline=True)
def split_node(growth: Growth, parent: int) -> bool:
    """Create a node's children. Returns False, having changed nothing, if the sample arrays are too short."""
    node, status = growth.tree.nodes[parent], growth.status[0]
    first_child = status.n_nodes
    for child in range(first_child, first_child + node.n_children):
        reset_node(growth.tree.nodes[child], parent, node.depth + 1, node.lower, node.upper)
    if node.last_left_bin != NONE or (node.n_children == 2 and node.missing_branch != EVERY_BRANCH):
        _split_two_ways(growth, node, growth.tree.nodes[first_child], growth.tree.nodes[first_child + 1])
    elif not _split_many_ways(growth, node, first_child):
        return False
    if growth.settings.constrained and uses_gain_bounds(growth):  # other trees are clipped once they are grown
        _bound_children(growth, node, growth.tree.nodes[first_child], growth.tree.nodes[first_child + 1])
    node.first_child = first_child
    status.n_nodes += node.n_children
    status.n_leaves += node.n_children - 1
    _keep_tests(growth, node)
    return True


@subroutine(inline=True)
def _keep_tests(growth: Growth, node: Record) -> None:
    """Count a split node's tests as part of the tree, and its outputs no longer, unless the tree describes it."""
    status, tests = growth.status[0], growth.tree.tests
    last = tests[node.first_test + node.n_tests - 1]
    status.n_kept_tests += node.n_tests
    status.n_kept_terms += last.first_term + last.n_terms - tests[node.first_test].first_term
    if not growth.settings.describe:
        status.n_kept_outputs -= node.n_outputs
        node.n_outputs = 0


@subroutine(inline=True)
def _split_two_ways(growth: Growth, node: Record, left: Record, right: Record) -> None:
    """Give two children their ranges. A root in identity order frees the second n_rows samples instead of its own."""
    freed = growth.table.n_rows if uses_gain_bounds(growth) and node.start == identity_start(growth) else node.start
    left.start, left.spare = node.spare, freed
    left.size = partition_rows(growth, node) if uses_gain_bounds(growth) else partition_two_ways(growth, node)
    right.start, right.spare, right.size = node.spare + left.size, freed + left.size, node.size - left.size
    left.has_values = right.has_values = not uses_gain_bounds(growth)


@subroutine()
def _split_many_ways(growth: Growth, node: Record, first_child: int) -> bool:
    """Give any number of children their samples, by a counting sort. Returns False if there is no room.

    An unrouted sample is copied to every child with the child's share of the routed weight, as in C4.5. The children
    then outgrow their parent's ranges, and get new ones at `samples_end`.
    """
    nodes, status, end_child = growth.tree.nodes, growth.status[0], first_child + node.n_children
    rows = growth.samples.rows
    weights = growth.samples.weights
    targets = growth.samples.targets
    branches = growth.samples.branches
    n_unrouted, routed_weight = 0, 0.0
    for sample in range(node.start, node.start + node.size):
        if branches[sample] == UNROUTED:
            n_unrouted += 1
        else:
            child = nodes[first_child + branches[sample]]
            child.size += 1
            child.weight += weights[sample]
            routed_weight += weights[sample]
    start, spare = node.spare, node.start
    if n_unrouted > 0:
        size = node.size + n_unrouted * node.n_children
        if status.samples_end + 2 * size + PADDING > len(rows):
            return False
        start, spare = status.samples_end, status.samples_end + size
        status.samples_end += 2 * size
    for position in range(first_child, end_child):
        child = nodes[position]
        size = child.size + n_unrouted * (child.size > 0)
        child.start, child.spare, child.size = start, spare, 0
        start += size
        spare += size
    for sample in range(node.start, node.start + node.size):
        is_unrouted = branches[sample] == UNROUTED
        first = first_child + max(branches[sample], 0)
        for position in range(first, end_child if is_unrouted else first + 1):
            child = nodes[position]
            weight = weights[sample] * (child.weight / routed_weight) if is_unrouted else weights[sample]
            if weight > 0.0:
                destination = child.start + child.size
                rows[destination], weights[destination], targets[destination] = rows[sample], weight, targets[sample]
                child.size += 1
    return True


@subroutine()
def _bound_children(growth: Growth, node: Record, left: Record, right: Record) -> None:
    """Below a monotonic split, keep every output on its side of the middle between the two children's."""
    test = growth.tree.tests[node.first_test]
    direction = growth.features.monotonic[test.feature]
    if direction != 0 and test.threshold != np.inf:
        middle = 0.5 * (_child_output(growth, left, True) + _child_output(growth, right, False))
        lower, higher = (left, right) if direction > 0 else (right, left)
        lower.upper = higher.lower = middle


@subroutine(inline=True)
def _child_output(growth: Growth, child: Record, is_left: bool) -> float:
    """The output that a boosted node would give as a leaf, within its bounds."""
    sums = sums_from_split(growth, child, is_left)
    return float(min(max(sums[TARGET_SUM] / (sums[WEIGHT] + growth.settings.l2), child.lower), child.upper))
