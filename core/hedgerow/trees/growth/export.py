"""From growth's working records to the arrays of a `Tree`, in breadth-first order."""

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.bits import select
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import prefetch, refer
from hedgerow.trees.growth.partition.routing import resolve_threshold
from hedgerow.trees.growth.records import AHEAD, HEAVIEST_BRANCH
from hedgerow.trees.growth.state import Growth
from hedgerow.trees.model.tree import LINEAR_FEATURE, Tree


@subroutine(inline=True)
def settle_tree(growth: Growth) -> tuple[int, int, int]:
    """Resolve every threshold, and return the numbers of tests, terms and outputs that are kept."""
    status = growth.status[0]
    for test in range(status.n_tests):
        resolve_threshold(growth, growth.tree.tests[test])
    return status.n_kept_tests, status.n_kept_terms, status.n_kept_outputs


@subroutine(inline=True)
def fill_tree(growth: Growth, tree: Tree, gains: Floats, impurities: Floats) -> None:
    """Fill a tree of the sizes that `settle_tree` counted, and list its nodes breadth first in `tree.export_order`.

    `gains` and `impurities` are (n_nodes,), in that order. No step branches on whether a node is a leaf, which is
    unpredictable, so the loads of many scattered records are on their way at once.
    """
    status = growth.status[0]
    _order_nodes(growth, tree, gains, impurities)
    _copy_tests(growth, tree)
    for output in range(status.n_kept_outputs):
        term = growth.tree.terms[tree.output_index[output]]
        tree.output_index[output], tree.output[output] = term.index, term.value
    for node in range(status.n_nodes if status.n_nodes > 1 else 0):
        heaviest, chosen = _heaviest_branch(tree, node, status.n_nodes), tree.missing_branch[node]
        tree.missing_branch[node] = select(chosen == HEAVIEST_BRANCH, heaviest, chosen)


@subroutine(inline=True)
def _order_nodes(growth: Growth, tree: Tree, gains: Floats, impurities: Floats) -> None:
    """Fill the arrays by node. For now, `term_start` gets the record of each test, and `output_index` each output's."""
    order, n_ordered, n_tests, n_outputs = growth.tree.export_order, 1, 0, 0
    order[0], tree.child_start[0], tree.test_start[0], tree.output_start[0] = 0, 1, 0, 0
    for position in range(growth.status[0].n_nodes):
        prefetch(growth.tree.nodes, order[min(position + AHEAD, n_ordered - 1)])
        node = growth.tree.nodes[order[position]]
        n_ordered = _append_range(order, n_ordered, node.first_child, node.n_children, 2)
        n_tests = _append_range(tree.term_start, n_tests, node.first_test, node.n_tests, 1)
        n_outputs = _append_range(tree.output_index, n_outputs, node.first_output, node.n_outputs, 1)
        tree.child_start[position + 1], tree.test_start[position + 1] = n_ordered, n_tests
        tree.output_start[position + 1], tree.missing_branch[position] = n_outputs, node.missing_branch
        tree.weight[position], gains[position], impurities[position] = node.weight, node.gain, node.impurity


@subroutine(inline=True)
def _append_range(items: Array, length: int, first: int, count: int, usual_count: int) -> int:
    """Append `count` numbers from `first` up, and return the new length. At least the usual count are written."""
    for step in range(usual_count):
        items[length + step] = first + step
    if count > usual_count:
        for step in range(usual_count, count):
            items[length + step] = first + step
    return length + count


@subroutine(inline=True)
def _copy_tests(growth: Growth, tree: Tree) -> None:
    """Fill the arrays by test and by term, from the records that `term_start` lists."""
    n_tests, n_terms = growth.status[0].n_kept_tests, 0
    for position in range(n_tests):
        test = growth.tree.tests[tree.term_start[position]]
        tree.feature[position], tree.threshold[position] = test.feature, test.threshold
        tree.term_start[position] = n_terms
        for original in range(test.first_term, test.first_term + test.n_terms):
            term = growth.tree.terms[original]
            tree.term_index[n_terms], tree.term_value[n_terms] = term.index, term.value
            n_terms += 1
    tree.term_start[n_tests] = n_terms


@subroutine(inline=True)
def _heaviest_branch(tree: Tree, node: int, n_nodes: int) -> int:
    """The first of a node's heaviest children. For a leaf it means nothing."""
    first_child = min(tree.child_start[node], n_nodes - 2)
    heaviest = int(tree.weight[first_child + 1] > tree.weight[first_child])
    for branch in range(2, tree.child_start[node + 1] - tree.child_start[node]):
        if tree.weight[first_child + branch] > tree.weight[first_child + heaviest]:
            heaviest = branch
    return heaviest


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
