"""Which nodes get gain bounds, and which keep their histogram. Each histogram has one owner, or is free.

A node is *complete* if its histogram has all of the tree's features, and not only the node's own. Only such a one can
be subtracted from.
"""

import numpy as np

from hedgerow.arrays import Record
from hedgerow.compiled.jit import subroutine
from hedgerow.trees.growth.boosting.feature_samples import choose_node_features
from hedgerow.trees.growth.criteria import may_split
from hedgerow.trees.growth.records import NONE, TREE_ROW
from hedgerow.trees.growth.state import Growth


@subroutine(inline=True)
def plan_gain_bounds(growth: Growth, first: int) -> None:
    """Describe in `boosting.task` the bounds to compute: of the root, or of the two children from node `first`.

    The larger child inherits its parent's histogram, if that was kept, and the smaller one's is subtracted from it.
    """
    task, nodes = growth.boosting.task[0], growth.tree.nodes
    task.smaller, task.larger, task.is_subtracted = NONE, NONE, False
    if first == 0:
        task.smaller = _plan_summing(growth, 0, 0, False)
        return
    is_right_smaller = nodes[first + 1].size < nodes[first].size
    smaller, larger, parent = first + is_right_smaller, first + 1 - is_right_smaller, nodes[nodes[first].parent]
    if parent.histogram != NONE and _is_worth_bounds(growth, nodes[larger]):
        task.larger, task.is_subtracted, heir = larger, True, nodes[larger]
        heir.histogram, heir.bounds_row, heir.is_complete, parent.histogram = parent.histogram, 1, True, NONE
        choose_node_features(growth, heir, 1)
    else:
        if parent.histogram != NONE:
            release_histogram(growth, parent)
        task.larger = _plan_summing(growth, larger, 1, False)
    task.smaller = _plan_summing(growth, smaller, 0, task.is_subtracted != 0)


@subroutine(inline=True)
def _is_worth_bounds(growth: Growth, node: Record) -> bool:
    return bool(may_split(growth, node) and node.size >= growth.boosting.min_bounded_size)


@subroutine()
def _plan_summing(growth: Growth, position: int, row: int, is_subtracted: bool) -> int:
    """Give a node its features and a histogram, and return its position; or NONE, if it needs no histogram."""
    boosting, settings, node = growth.boosting, growth.settings, growth.tree.nodes[position]
    if not (is_subtracted or _is_worth_bounds(growth, node)):
        return NONE
    if may_split(growth, node):
        choose_node_features(growth, node, row)
    has_room = growth.status[0].n_leaves + 1 < settings.max_leaves and node.depth + 1 < settings.max_depth
    is_kept = has_room and node.size >= boosting.min_kept_size
    node.is_complete = is_subtracted or is_kept or boosting.choices[row].count == boosting.choices[TREE_ROW].count
    node.bounds_row = row
    _reserve_histogram(growth, node)
    return position


@subroutine(inline=True)
def _reserve_histogram(growth: Growth, node: Record) -> None:
    """If none is free, take that of the waiting node of least gain, which is the least likely ever to be split."""
    status, frontier = growth.status[0], growth.frontier
    if status.n_free_histograms == 0:
        owner, least = 0, np.inf
        for waiting in range(status.heap_size):
            if growth.tree.nodes[frontier.heap_nodes[waiting]].histogram != NONE and not (
                frontier.heap_gains[waiting] > least
            ):
                owner, least = frontier.heap_nodes[waiting], frontier.heap_gains[waiting]
        release_histogram(growth, growth.tree.nodes[owner])
    status.n_free_histograms -= 1
    node.histogram = growth.boosting.free_histograms[status.n_free_histograms]


@subroutine(inline=True)
def release_histogram(growth: Growth, node: Record) -> None:
    """Return the node's histogram to the free ones."""
    status = growth.status[0]
    growth.boosting.free_histograms[status.n_free_histograms], node.histogram = node.histogram, NONE
    status.n_free_histograms += 1


@subroutine(inline=True)
def free_all_histograms(growth: Growth) -> None:
    """Put every histogram on the stack of free ones, for a new tree."""
    status = growth.status[0]
    status.n_free_histograms = len(growth.boosting.free_histograms)
    for histogram in range(status.n_free_histograms):
        growth.boosting.free_histograms[histogram] = status.n_free_histograms - 1 - histogram
