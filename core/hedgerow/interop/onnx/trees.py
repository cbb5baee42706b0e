"""Trees in a graph: binary ones as the operator TreeEnsemble, and any other as operations on whole arrays."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from hedgerow.arrays import Array
from hedgerow.interop.onnx.graph import Tensor, side_by_side, total
from hedgerow.interop.tree_tables import category_branches, is_plain_binary, node_outputs, without_linear_tests
from hedgerow.trees.model.tree import EVERY_BRANCH, LINEAR_FEATURE, Tree, is_leaf, level_starts, parents, starts_of
from hedgerow.trees.predict.ensemble import TreeEnsemble
from hedgerow.trees.predict.general import UNDECIDED

_AT_MOST, _IS_MEMBER = 0, 6  # TreeEnsemble's modes
_TENSOR_ATTRIBUTES = ("nodes_modes", "nodes_splits", "leaf_weights", "membership_values")


def tree_sums(ensemble: TreeEnsemble, features: Tensor) -> Tensor:
    """(n_rows, n_outputs): `ensemble.total`."""
    trees, counts, n_outputs = ensemble.trees, ensemble.category_counts, ensemble.n_outputs
    if len(trees[0].imputed):
        features = features.filled(trees[0].imputed)
    plain = [tree for tree in trees if is_plain_binary(tree)]
    sums = [_unusual_tree(tree, counts, n_outputs, features) for tree in trees if not is_plain_binary(tree)]
    return total([*sums, binary_trees(plain, counts, n_outputs, features)] if plain else sums)


def values_by_tree(ensemble: TreeEnsemble, features: Tensor) -> Tensor:
    """(n_rows, n_trees), for regression trees."""
    trees = [tree._replace(output_index=tree.output_index + place) for place, tree in enumerate(ensemble.trees)]
    return tree_sums(TreeEnsemble.of(trees, ensemble.category_counts, len(trees)), features)


def binary_trees(trees: list[Tree], category_counts: Array, n_outputs: int, features: Tensor) -> Tensor:
    """(n_rows, n_outputs): the sum of trees that are all `is_plain_binary`."""
    parts, roots, n_nodes, n_leaves = defaultdict(list), [], 0, 0
    for tree in trees:
        for layer in _layers(tree, category_counts):
            for side in ("true", "false"):
                layer[f"nodes_{side}nodeids"] += np.where(layer[f"nodes_{side}leafs"], n_leaves, n_nodes)
            for name, values in layer.items():
                parts[name].append(values)
            roots.append(n_nodes)
            n_nodes, n_leaves = n_nodes + len(layer["nodes_modes"]), n_leaves + len(layer["leaf_weights"])
    joined = {name: np.concatenate(values) for name, values in parts.items()}
    # ONNX Runtime merges a test of a category with the next one of the same feature where their subtrees look alike,
    # and overlooks the leaves' outputs and the way of missing values. So those at odd depths read a copy of it.
    reads_copy = joined.pop("has_odd_depth") & (joined["nodes_modes"] == _IS_MEMBER)
    if reads_copy.any():
        copied, places = np.unique(joined["nodes_featureids"][reads_copy], return_inverse=True)
        features = side_by_side([features.columns(copied), features])
        joined["nodes_featureids"] = joined["nodes_featureids"].astype(np.int64) + len(copied)
        joined["nodes_featureids"][reads_copy] = places
    features.graph.require_room(50 * n_nodes)
    attributes: dict[str, Any] = {
        name: values if name in _TENSOR_ATTRIBUTES else values.astype(np.int64).tolist()
        for name, values in joined.items()
        if len(values)
    }
    return features.then("TreeEnsemble", n_targets=n_outputs, tree_roots=roots, **attributes)


def _layers(tree: Tree, category_counts: Array) -> Iterator[dict[str, Array]]:
    """The operator's attributes for trees that add up to this one.

    Its leaves hold one output each. So layer j holds every leaf's output j, and ends wherever no leaf below has one.
    """
    leaf, n_own = is_leaf(tree), np.diff(tree.output_start) * is_leaf(tree)
    n_below, parent, starts = n_own.copy(), parents(tree), level_starts(tree)
    for first, end in reversed(list(pairwise(starts[1:]))):
        np.maximum.at(n_below, parent[first - 1 : end - 1], n_below[first:end])
    for layer in range(n_below[0]):
        is_kept = ~leaf & (n_below > layer)
        inner = np.flatnonzero(is_kept)
        tests = _tests(tree, inner, category_counts)
        true_branch = tests.pop("true_branch")
        # A tree of one leaf is written as a test with that leaf on both sides.
        sides = tree.child_start[inner] + [true_branch, 1 - true_branch] if len(inner) else np.zeros((2, 1), np.intp)
        ends = ~is_kept[sides]
        numbers = np.where(ends, np.cumsum(ends).reshape(2, -1) - 1, np.cumsum(is_kept)[sides] - 1)
        has_output = n_own[sides[ends]] > layer
        outputs = np.where(has_output, tree.output_start[sides[ends]] + layer, 0)
        depths = np.searchsorted(starts, inner if len(inner) else [0], side="right") - 1
        yield tests | {
            "has_odd_depth": depths % 2 == 1,
            "nodes_truenodeids": numbers[0],
            "nodes_falsenodeids": numbers[1],
            "nodes_trueleafs": ends[0],
            "nodes_falseleafs": ends[1],
            "leaf_targetids": tree.output_index[outputs],
            "leaf_weights": tree.output[outputs] * has_output,
        }


def _tests(tree: Tree, nodes: Array, category_counts: Array) -> dict[str, Array]:
    """The attributes of these nodes' tests, and the branch that each takes when it holds."""
    if len(nodes):
        tests = tree.test_start[nodes]
        features, splits, missing = tree.feature[tests], tree.threshold[tests], tree.missing_branch[nodes]
    else:
        features, splits, missing = np.zeros(1, np.intp), np.zeros(1), np.zeros(1, np.intp)
    modes, true_branch = np.full(len(features), _AT_MOST, np.uint8), np.zeros(len(features), np.intp)
    members: list[float] = []
    for place in np.flatnonzero(category_counts[features[: len(nodes)]]).tolist():
        branches = category_branches(tree, tests[place], category_counts[features[place]], missing[place])
        true_branch[place] = 2 * branches.sum() < len(branches)  # that of the fewer categories
        if len(listed := np.flatnonzero(branches == true_branch[place])):
            modes[place] = _IS_MEMBER
            members += [*listed.tolist(), np.nan]
        else:
            splits[place] = -1.0  # below every category
    return {
        "nodes_featureids": features,
        "nodes_modes": modes,
        "nodes_splits": splits,
        "nodes_missing_value_tracks_true": missing == true_branch,
        "membership_values": np.array(members),
        "true_branch": true_branch,
    }


def _unusual_tree(tree: Tree, category_counts: Array, n_outputs: int, features: Tensor) -> Tensor:
    """One product gives the value of every linear test, which may leave a plain binary tree."""
    if LINEAR_FEATURE in tree.feature:
        _, is_term = without_linear_tests(tree._replace(term_value=np.ones_like(tree.term_value)), len(category_counts))
        tree, weights = without_linear_tests(tree, len(category_counts))
        lacks_a_term = features.is_missing().numbers() @ is_term > 0.0
        features = side_by_side([features, lacks_a_term.choose(np.nan, features.filled(0.0) @ weights)])
        category_counts = np.pad(category_counts, (0, weights.shape[1]))
    if is_plain_binary(tree):
        return binary_trees([tree], category_counts, n_outputs, features)
    return _any_tree(tree, category_counts, n_outputs, features)


def _any_tree(tree: Tree, category_counts: Array, n_outputs: int, features: Tensor) -> Tensor:
    """What `trees.predict.general` defines, by trying every test: the share of each row that reaches each leaf."""
    leaves, parent = np.flatnonzero(is_leaf(tree)), parents(tree)
    branches = _branches_of_nodes(tree, _branches_of_tests(tree, category_counts, features))
    taken, own = branches.columns(parent), np.arange(1.0, len(tree.weight)) - tree.child_start[parent]
    divided = tree.weight[1:] / tree.weight[parent]
    of_parent = taken.equals(float(EVERY_BRANCH)).choose(divided, taken.equals(own).numbers())
    shares, ancestor = side_by_side([features.repeated_row([1.0]), of_parent]), np.append(0, parent)
    while ancestor.any():  # each is the share of what reaches `ancestor`, which lies twice as far up each time
        shares, ancestor = shares * shares.columns(ancestor), ancestor[ancestor]
    return shares.columns(leaves) @ node_outputs(tree, n_outputs)[leaves]


def _branches_of_tests(tree: Tree, category_counts: Array, features: Tensor) -> Tensor:
    """(n_rows, n_tests): the branch that each test picks, or UNDECIDED."""
    counts = category_counts[tree.feature]
    # Each test has a table of branches: by category, or by whether the threshold is passed.
    tables = [category_branches(tree, test, n, UNDECIDED) if n else [0, 1] for test, n in enumerate(counts.tolist())]
    starts = starts_of(np.array(list(map(len, tables)))).astype(np.float64)
    values = features.columns(tree.feature)
    places = values * (counts > 0).astype(np.float64) + (values > np.where(counts, np.inf, tree.threshold)).numbers()
    branches: Tensor = (places + starts[:-1]).filled(starts[-1]).items_of(np.concatenate([*tables, [float(UNDECIDED)]]))
    return branches


def _branches_of_nodes(tree: Tree, of_tests: Tensor) -> Tensor:
    """(n_rows, n_nodes): what the first test that can tell picks, or else the branch for missing values."""
    first, last = tree.test_start[:-1].clip(max=len(tree.feature) - 1), (tree.test_start[1:] - 1).clip(0)
    branches: Any = tree.missing_branch.astype(np.float64)
    for rank in reversed(range(np.diff(tree.test_start).max())):
        picked = of_tests.columns(np.minimum(first + rank, last))
        branches = picked.equals(float(UNDECIDED)).choose(branches, picked)
    found: Tensor = branches
    return found
