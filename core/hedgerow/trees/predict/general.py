"""Prediction for any tree: multiway and linear tests, surrogates, imputation and fractional branches.

This is the definition of where a row goes. The packed form is derived from it, by asking `branch_of`.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import keep_alive, refer, skip
from hedgerow.compiled.sorting import last_at_most
from hedgerow.compiled.sparse_dot import sparse_dot
from hedgerow.trees.model.tree import EVERY_BRANCH, LINEAR_FEATURE, OTHER_CATEGORIES, Tree

UNDECIDED = -1
MISCLASSIFIED, SQUARED, ABSOLUTE = range(3)  # losses


class JoinedTrees(NamedTuple):
    trees: Tree  # their nodes, one after another
    roots: Array
    max_nodes: int  # of any one tree


class Visits(NamedTuple):
    """The nodes that one row reaches, parents before children, and the share of the row that reaches each."""

    nodes: Array
    shares: Floats


def empty_visits(n_nodes: int) -> Visits:
    return Visits(np.empty(n_nodes, np.int32), np.empty(n_nodes))


@subroutine(inline=True)
def _value(tree: Tree, row: Floats, feature: int) -> float:
    """The row's value, or the imputed one if it is missing and the tree imputes."""
    value: float = row[feature]
    return tree.imputed[feature] if value != value and len(tree.imputed) > 0 else value


@subroutine(inline=True)
def _apply_test(tree: Tree, test: int, row: Floats) -> int:
    """The branch that a test picks, or UNDECIDED for a missing value or a category that it does not cover."""
    feature, first, end = tree.feature[test], tree.term_start[test], tree.term_start[test + 1]
    if feature == LINEAR_FEATURE:
        value = sparse_dot(row, tree.term_index, tree.term_value, first, end)
        if value != value and len(tree.imputed) > 0:
            value = 0.0
            for term in range(first, end):
                value += tree.term_value[term] * _value(tree, row, tree.term_index[term])
    else:
        value = _value(tree, row, feature)
    if value != value:
        return UNDECIDED
    if first == end or feature == LINEAR_FEATURE:
        return int(value > tree.threshold[test])
    term = last_at_most(tree.term_index, first, end - 1, value)
    if tree.term_index[term] == value:
        return int(tree.term_value[term])
    return int(tree.term_value[first]) if tree.term_index[first] == OTHER_CATEGORIES else UNDECIDED


@subroutine(inline=True)
def branch_of(tree: Tree, node: int, row: Floats) -> tuple[int, int]:
    """The branch that a row takes at an inner node, or EVERY_BRANCH, and the deciding test, or UNDECIDED."""
    for test in range(tree.test_start[node], tree.test_start[node + 1]):
        branch = _apply_test(tree, test, row)
        if branch != UNDECIDED:
            return branch, int(test)
    return int(tree.missing_branch[node]), UNDECIDED


@subroutine(inline=True)
def is_inner(tree: Tree, node: int) -> bool:
    return bool(tree.test_start[node + 1] > tree.test_start[node])


@subroutine()
def _visit(tree: Tree, root: int, row: Floats, visits: Visits) -> int:
    """Fill `visits` for one row, breadth first, and return their number.

    A row that takes every branch is divided by the children's training weights (Quinlan, 1993, chapter 3), so its
    shares at the leaves add up to 1. No node is visited twice, so `visits` needs one item per node of the tree.
    """
    nodes, shares = visits.nodes, visits.shares
    nodes[0], shares[0] = root, 1.0
    n_done, n_visits = 0, 1
    while n_done < n_visits:
        node, share = nodes[n_done], shares[n_done]
        n_done += 1
        if not is_inner(tree, node):
            continue
        branch = branch_of(tree, node, row)[0]
        if branch != EVERY_BRANCH:
            nodes[n_visits], shares[n_visits] = tree.child_start[node] + branch, share
            n_visits += 1
        else:
            for child in range(tree.child_start[node], tree.child_start[node + 1]):
                nodes[n_visits], shares[n_visits] = child, share * (tree.weight[child] / tree.weight[node])
                n_visits += tree.weight[child] > 0.0
    return n_visits


@subroutine(inline=True)
def _descend(tree: Tree, rows: Floats, width: int, moving: Array, n_moving: int, reached: Array, spare: Array) -> None:
    """Move the first `n_moving` rows of `moving` down from their nodes in `reached`, while each takes one branch.

    They go a level at a time, so that the loads of many rows are on their way at once. Those that took a first branch
    then go first, which keeps the rows of a node together, and so its kind of test is predictable.
    """
    while n_moving > 0:
        n_first = n_other = 0
        for place in range(n_moving):
            row = moving[place]
            branch = branch_of(tree, reached[row], skip(rows, row * width))[0]
            if branch != EVERY_BRANCH:
                reached[row], moving[n_first], spare[n_other] = tree.child_start[reached[row]] + branch, row, row
                goes_on = is_inner(tree, reached[row])
                n_first, n_other = n_first + (goes_on & (branch == 0)), n_other + (goes_on & (branch != 0))
        for place in range(n_other):
            moving[n_first + place] = spare[place]
        n_moving = n_first + n_other


@kernel()
def add_outputs(joined: JoinedTrees, rows: Floats, selected: Array, tree_stride: int, sums: Floats) -> None:
    """Add output k of tree t for each row to `sums[row, t * tree_stride + k]`, in the order of the trees.

    `rows` is (n_rows, n_features) and `sums` (n_rows, n_sums), both C-ordered float64. `selected` is
    (n_trees, n_rows) flags of the pairs to compute, or empty for all of them.
    """
    buffer = Visits(np.empty(joined.max_nodes, np.int32), np.empty(joined.max_nodes))
    trees, roots, visits = joined.trees, joined.roots, refer(buffer)
    by_row = np.empty((4, len(rows)), np.int32)
    asked, moving, reached, spare = by_row[0], by_row[1], by_row[2], by_row[3]
    for position in range(len(roots)):
        n_asked = 0
        for row in range(len(rows)):
            asked[n_asked], moving[n_asked], reached[row] = row, row, roots[position]
            n_asked += len(selected) == 0 or selected[position, row]
        if is_inner(trees, roots[position]):
            _descend(trees, refer(rows), rows.shape[1], refer(moving), n_asked, refer(reached), refer(spare))
        for row in asked[:n_asked]:
            row_sums = skip(refer(sums), row * sums.shape[1] + position * tree_stride)
            for visit in range(_visit(trees, reached[row], skip(refer(rows), row * rows.shape[1]), visits)):
                node = visits.nodes[visit]
                if not is_inner(trees, node):
                    for output in range(trees.output_start[node], trees.output_start[node + 1]):
                        row_sums[trees.output_index[output]] += visits.shares[visit] * trees.output[output]
    keep_alive(buffer)


@kernel()
def add_losses(
    source: Tree,
    predictions: Floats,
    buffer: Visits,
    rows: Floats,
    targets: Floats,
    weights: Floats,
    loss: int,
    sums: Floats,
) -> None:
    """Add to `sums[node]` the weighted loss of the rows that reach the node, if it predicted `predictions[node]`.

    `rows` is C-ordered (n_rows, n_features); `targets` and `weights` are (n_rows,); `predictions`, `sums` and the
    scratch `buffer` have one item per node. A row that is divided counts by its share.
    """
    tree, visits = refer(source), refer(buffer)
    for row in range(len(rows)):
        for visit in range(_visit(tree, 0, skip(refer(rows), row * rows.shape[1]), visits)):
            node = visits.nodes[visit]
            error = abs(predictions[node] - targets[row])
            error = min(error, 1.0) if loss == MISCLASSIFIED else error * error if loss == SQUARED else error
            sums[node] += weights[row] * visits.shares[visit] * error


@kernel()
def trace_path(source: Tree, row: Floats, buffer: Visits, deciding_tests: Array) -> int:
    """Fill `buffer` with the visits of one row, (n_features,), and return their number.

    `deciding_tests[visit]` becomes the test that picked the branch there, or UNDECIDED. Both need one item per node.
    """
    tree, visits = refer(source), refer(buffer)
    n_visits = _visit(tree, 0, refer(row), visits)
    for visit in range(n_visits):
        deciding_tests[visit] = branch_of(tree, visits.nodes[visit], refer(row))[1]
    return n_visits
