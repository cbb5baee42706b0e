"""What one pass over an ensemble's trees finds: their mean output, their kinds of test, and what packing them needs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import kernel
from hedgerow.compiled.pointers import refer
from hedgerow.trees.model.tree import EVERY_BRANCH, LINEAR_FEATURE, Tree
from hedgerow.trees.predict.general import is_inner

SEVERAL_COLUMNS = -1
_MEASURED_DEPTHS = 64


class EnsembleSummary(NamedTuple):
    n_nodes: Array  # per tree
    columns: Array  # per tree, the one output column of all its leaves, or SEVERAL_COLUMNS
    is_used: Array  # per feature, whether a test reads it
    mean_outputs: Floats  # the sum of the trees' outputs, each averaged over its training weight
    depth: int
    median_depth: int  # by which half of the training weight has reached a leaf
    n_category_bits: int  # one for each category of each test's feature, and one for a missing category
    n_listed: int  # outputs of the leaves that have several
    is_binary: bool  # every node has one test, on one feature, that sends each known value one of two ways
    has_fractional_nodes: bool
    has_linear_tests: bool


def summary_of(trees: Iterable[Tree], category_counts: Array, n_outputs: int) -> EnsembleSummary:
    is_used, weight_by_depth = np.zeros(len(category_counts), np.bool_), np.zeros(_MEASURED_DEPTHS)
    means = np.zeros(n_outputs)
    found = np.array([_measure(tree, category_counts, is_used, weight_by_depth, means) for tree in trees]).T.copy()
    n_nodes, columns, depths, n_bits, n_listed, n_others, n_fractional, n_linear = found
    return EnsembleSummary(
        n_nodes,
        columns,
        is_used,
        means,
        depth=int(depths.max()),
        median_depth=int(np.searchsorted(weight_by_depth.cumsum(), weight_by_depth.sum() / 2)),
        n_category_bits=int(n_bits.sum()),
        n_listed=int(n_listed.sum()),
        is_binary=not n_others.any(),
        has_fractional_nodes=bool(n_fractional.any()),
        has_linear_tests=bool(n_linear.any()),
    )


@kernel()
def _measure(
    source: Tree, category_counts: Array, is_used: Array, weight_by_depth: Floats, means: Floats
) -> tuple[int, ...]:
    """One tree's figures, in the order in which `summary_of` names them. They bound what packing writes.

    It also sets `is_used` for the features that its tests read, adds each leaf's share of the training weight to
    `weight_by_depth`, and adds that share of its outputs to `means`.
    """
    tree = refer(source)
    n_bits = n_listed = n_others = n_fractional = n_linear = depth = 0
    level_end, column = 1, int(tree.output_index[len(tree.output_index) - 1])  # the last node is a leaf
    for node in range(len(tree.weight)):
        if node == level_end:
            depth, level_end = depth + 1, tree.child_start[node]
        if not is_inner(tree, node):
            share = tree.weight[node] / tree.weight[0]
            weight_by_depth[min(depth, _MEASURED_DEPTHS - 1)] += share
            for output in range(tree.output_start[node], tree.output_start[node + 1]):
                means[tree.output_index[output]] += share * tree.output[output]
            count = tree.output_start[node + 1] - tree.output_start[node]
            n_listed += count * (count > 1)
            column = column if count == 1 and tree.output_index[tree.output_start[node]] == column else SEVERAL_COLUMNS
            continue
        test, feature = tree.test_start[node], tree.feature[tree.test_start[node]]
        is_binary = tree.test_start[node + 1] == test + 1 and tree.child_start[node + 1] == tree.child_start[node] + 2
        is_fractional = tree.missing_branch[node] == EVERY_BRANCH
        if is_binary and feature != LINEAR_FEATURE and not (is_fractional and category_counts[feature] > 0):
            n_fractional += is_fractional
            n_bits += (category_counts[feature] + 1) * (category_counts[feature] > 0)
        else:
            n_others += 1
    for test in range(len(tree.feature)):
        if tree.feature[test] == LINEAR_FEATURE:
            n_linear += 1
            for term in range(tree.term_start[test], tree.term_start[test + 1]):
                is_used[tree.term_index[term]] = True
        else:
            is_used[tree.feature[test]] = True
    return len(tree.weight), column, depth, n_bits, n_listed, n_others, n_fractional, n_linear
