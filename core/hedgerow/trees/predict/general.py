"""Where a row goes in any tree: multiway and linear tests, surrogates, imputation and fractional branches.

This is the definition. `partitioning` calls it, and the packed form is derived from it, by asking `branch_of`.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.bits import select
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import refer, skip
from hedgerow.compiled.sorting import last_at_most
from hedgerow.trees.model.tree import EVERY_BRANCH, LINEAR_FEATURE, OTHER_CATEGORIES, Tree

UNDECIDED = -1
MISCLASSIFIED, SQUARED, ABSOLUTE = range(3)  # losses


class NodeTest(NamedTuple):
    feature: int
    threshold: float
    first_term: int
    end_term: int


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
def test_at(tree: Tree, position: int) -> NodeTest:
    first_term, end_term = int(tree.term_start[position]), int(tree.term_start[position + 1])
    return NodeTest(int(tree.feature[position]), tree.threshold[position], first_term, end_term)


@subroutine(inline=True)
def _tested_value(tree: Tree, test: NodeTest, row: Floats) -> float:
    """A linear combination is summed term by term, as the grower sums it, so that both round it alike."""
    if test.feature != LINEAR_FEATURE:
        return _value(tree, row, test.feature)
    total = 0.0
    for term in range(test.first_term, test.end_term):
        total += tree.term_value[term] * _value(tree, row, tree.term_index[term])
    return total


@subroutine(inline=True)
def has_threshold(test: NodeTest) -> bool:
    return test.first_term == test.end_term or test.feature == LINEAR_FEATURE


@subroutine(inline=True)
def branch_by_threshold(test: NodeTest, value: float) -> int:
    """UNDECIDED for a missing value."""
    return int(value > test.threshold) + UNDECIDED * (value != value)


@subroutine(inline=True)
def branch_by_category(tree: Tree, test: NodeTest, value: float) -> int:
    """UNDECIDED for a missing value, and for a category that the test does not cover."""
    first = test.first_term
    if value != value:
        return UNDECIDED
    term = last_at_most(tree.term_index, first, test.end_term - 1, value)
    unlisted = select(tree.term_index[first] == OTHER_CATEGORIES, tree.term_value[first], UNDECIDED)
    return int(select(tree.term_index[term] == value, tree.term_value[term], unlisted))


@subroutine(inline=True)
def branch_of(tree: Tree, node: int, row: Floats) -> tuple[int, int]:
    """The branch that a row takes at an inner node, or EVERY_BRANCH, and the deciding test, or UNDECIDED."""
    for position in range(tree.test_start[node], tree.test_start[node + 1]):
        test = test_at(tree, position)
        value = _tested_value(tree, test, row)
        branch = branch_by_threshold(test, value) if has_threshold(test) else branch_by_category(tree, test, value)
        if branch != UNDECIDED:
            return branch, int(position)
    return int(tree.missing_branch[node]), UNDECIDED


@subroutine(inline=True)
def is_inner(tree: Tree, node: int) -> bool:
    return bool(tree.test_start[node + 1] > tree.test_start[node])


@subroutine()
def _visit(tree: Tree, row: Floats, visits: Visits) -> int:
    """Fill `visits` for one row, breadth first, and return their number.

    A row that takes every branch is divided by the children's training weights (Quinlan, 1993, chapter 3), so its
    shares at the leaves add up to 1. No node is visited twice, so `visits` needs one item per node of the tree.
    """
    nodes, shares = visits.nodes, visits.shares
    nodes[0], shares[0] = 0, 1.0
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
        for visit in range(_visit(tree, skip(refer(rows), row * rows.shape[1]), visits)):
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
    n_visits = _visit(tree, refer(row), visits)
    for visit in range(n_visits):
        deciding_tests[visit] = branch_of(tree, visits.nodes[visit], refer(row))[1]
    return n_visits
