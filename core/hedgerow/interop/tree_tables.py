"""A tree's tests and outputs as tables, for writing it in another library's terms."""

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.trees.model.tree import EVERY_BRANCH, LINEAR_FEATURE, OTHER_CATEGORIES, Tree, is_leaf


def is_plain_binary(tree: Tree) -> bool:
    """Whether every inner node has one test, on one feature, that sends each row one of two ways."""
    inner = ~is_leaf(tree)
    is_binary = len(tree.feature) == inner.sum() and len(tree.weight) == 2 * len(tree.feature) + 1
    return bool(is_binary and LINEAR_FEATURE not in tree.feature and EVERY_BRANCH not in tree.missing_branch[inner])


def without_linear_tests(tree: Tree, n_features: int) -> tuple[Tree, Floats]:
    """The tree whose linear tests are thresholds on further features, and the weights, (n_features, n_further)."""
    feature, linear = tree.feature.copy(), np.flatnonzero(tree.feature == LINEAR_FEATURE)
    weights = np.zeros((n_features, len(linear)))
    for place, test in enumerate(linear.tolist()):
        terms = slice(tree.term_start[test], tree.term_start[test + 1])
        weights[tree.term_index[terms], place] = tree.term_value[terms]
    feature[linear] = n_features + np.arange(len(linear))
    return tree._replace(feature=feature), weights


def node_outputs(tree: Tree, n_outputs: int) -> Floats:
    """(n_nodes, n_outputs), with zero where a node lists none."""
    outputs = np.zeros((len(tree.weight), n_outputs))
    outputs[np.repeat(np.arange(len(outputs)), np.diff(tree.output_start)), tree.output_index] = tree.output
    return outputs


def category_branches(tree: Tree, test: int, n_categories: int, undecided: int) -> Array:
    """The branch that a test picks for each category, and `undecided` for those that it does not cover."""
    terms = slice(tree.term_start[test], tree.term_start[test + 1])
    categories, branches = tree.term_index[terms], tree.term_value[terms]
    has_others = int(categories[0] == OTHER_CATEGORIES)
    by_category = np.full(n_categories, branches[0] if has_others else undecided, np.int64)
    by_category[categories[has_others:]] = branches[has_others:]
    return by_category
