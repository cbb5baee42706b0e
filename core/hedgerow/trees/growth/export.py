"""From growth's working records to the arrays of a `Tree`, in breadth-first order."""

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.bits import select
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import prefetch, refer, skip
from hedgerow.trees.growth.partition.routing import resolve_threshold
from hedgerow.trees.growth.records import HEAVIEST_BRANCH, NONE
from hedgerow.trees.growth.state import Growth
from hedgerow.trees.model.tree import LINEAR_FEATURE, Tree


@subroutine(inline=True)
def settle_tree(growth: Growth) -> tuple[int, int, int]:
    """Resolve every threshold and missing branch, and return the numbers of tests, terms and outputs that are kept.

    A node that was never split loses its test. No branch depends on whether a node is a leaf: that is unpredictable.
    """
    nodes, tests, n_tests, n_terms, n_outputs = growth.tree.nodes, growth.tree.tests, 0, 0, 0
    for test in range(growth.status[0].n_tests):
        resolve_threshold(growth, tests[test])
    for position in range(growth.status[0].n_nodes):
        node = nodes[position]
        is_split = node.first_child != NONE
        node.n_children, node.n_tests = node.n_children * is_split, node.n_tests * is_split
        node.gain, node.n_outputs = node.gain * is_split, node.n_outputs * ((not is_split) | growth.settings.describe)
        heaviest = _heaviest_branch(nodes, max(node.first_child, 0), node.n_children)
        node.missing_branch = select(node.missing_branch == HEAVIEST_BRANCH, heaviest, node.missing_branch) * is_split
        first, last = tests[node.first_test * is_split], tests[(node.first_test + node.n_tests - 1) * is_split]
        n_terms += (last.first_term + last.n_terms - first.first_term) * is_split
        n_tests, n_outputs = n_tests + node.n_tests, n_outputs + node.n_outputs
    return n_tests, n_terms, n_outputs


@subroutine(inline=True)
def _heaviest_branch(nodes: Array, first_child: int, n_children: int) -> int:
    """The first of a node's heaviest children, among at least two."""
    heaviest = int(nodes[first_child + 1].weight > nodes[first_child].weight)
    for branch in range(2, n_children):
        if nodes[first_child + branch].weight > nodes[first_child + heaviest].weight:
            heaviest = branch
    return heaviest


@subroutine(inline=True)
def fill_tree(growth: Growth, tree: Tree, gains: Floats, impurities: Floats) -> None:
    """Fill a tree of the sizes that `settle_tree` counted, and list its nodes breadth first in `tree.export_order`.

    `gains` and `impurities` are (n_nodes,), in that order.
    """
    order, n_ordered, n_tests, n_terms, n_outputs = growth.tree.export_order, 1, 0, 0, 0
    order[0], tree.child_start[0], tree.test_start[0], tree.term_start[0], tree.output_start[0] = 0, 1, 0, 0, 0
    for position in range(growth.status[0].n_nodes):
        node = growth.tree.nodes[order[position]]
        _prefetch_ahead(growth, position, n_ordered)
        if node.n_children > 0:
            order[n_ordered], order[n_ordered + 1] = node.first_child, node.first_child + 1
            for branch in range(2, node.n_children):
                order[n_ordered + branch] = node.first_child + branch
            for original in range(node.first_test, node.first_test + node.n_tests):
                test = growth.tree.tests[original]
                tree.feature[n_tests], tree.threshold[n_tests] = test.feature, test.threshold
                n_terms = _copy_terms(growth, test.first_term, test.n_terms, tree.term_index, tree.term_value, n_terms)
                n_tests += 1
                tree.term_start[n_tests] = n_terms
        n_outputs = _copy_terms(growth, node.first_output, node.n_outputs, tree.output_index, tree.output, n_outputs)
        n_ordered += node.n_children
        tree.child_start[position + 1], tree.test_start[position + 1] = n_ordered, n_tests
        tree.output_start[position + 1], tree.missing_branch[position] = n_outputs, node.missing_branch
        tree.weight[position], gains[position], impurities[position] = node.weight, node.gain, node.impurity


@subroutine(inline=True)
def _prefetch_ahead(growth: Growth, position: int, n_ordered: int) -> None:
    """Nodes lie in the order of their growth, so going breadth first jumps about in memory."""
    far = growth.tree.export_order[min(position + 24, n_ordered - 1)]
    near = growth.tree.export_order[min(position + 8, n_ordered - 1)]
    prefetch(growth.tree.nodes, far)
    prefetch(growth.tree.tests, growth.tree.nodes[near].first_test)
    prefetch(growth.tree.terms, growth.tree.nodes[near].first_output)


@subroutine(inline=True)
def _copy_terms(growth: Growth, first: int, count: int, indices: Array, values: Floats, n_copied: int) -> int:
    """Append `count` terms to `indices` and `values`, which hold `n_copied`. Returns how many they then hold."""
    terms = skip(growth.tree.terms, first)
    if count == 1:  # most are so short, and the loop takes long to start
        indices[n_copied], values[n_copied] = terms[0].index, terms[0].value
    else:
        for term in range(count):
            indices[n_copied + term], values[n_copied + term] = terms[term].index, terms[term].value
    return n_copied + count


@kernel()
def add_by_leaf(growth: Growth, per_leaf: Floats, per_row: Floats) -> None:
    """Add to each row that the exported tree was grown on the amount of its leaf.

    `per_leaf` is (n_leaves,), breadth first, and `per_row` is (n_rows,). No sample may have gone down several branches.
    """
    sums, rows, n_leaves = refer(per_row), growth.samples.rows, 0
    for position in range(growth.status[0].n_nodes):
        node = growth.tree.nodes[growth.tree.export_order[position]]
        if node.n_children == 0:
            amount, n_leaves = per_leaf[n_leaves], n_leaves + 1
            for sample in range(node.start, node.start + node.size):
                sums[rows[sample]] += amount


@kernel(nogil=False)
def share_gains(test_start: Array, features: Array, gains: Floats, columns: Array, sums: Floats) -> None:
    """Add the gains of a tree's nodes to `sums`, but for linear tests, and then turn the sums into shares.

    A node counts for the column of its own test's feature. `columns` is (n_features,), and `sums` (n_columns,).
    """
    for node in range(len(gains) if len(features) else 0):
        feature = features[min(test_start[node], len(features) - 1)]  # a leaf adds its gain of 0 to any
        if feature != LINEAR_FEATURE:
            sums[columns[feature]] += max(gains[node], 0.0)
    total = 0.0
    for column in range(len(sums)):
        total += sums[column]
    for column in range(len(sums) if total > 0.0 else 0):
        sums[column] /= total
