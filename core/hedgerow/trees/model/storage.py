"""Many trees as one set of arrays for storage, counted rather than indexed, and the check of trees that were stored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hedgerow.arrays import Array
from hedgerow.errors import require
from hedgerow.trees.model.tree import (
    EVERY_BRANCH,
    LINEAR_FEATURE,
    OTHER_CATEGORIES,
    Tree,
    empty_tree,
    is_leaf,
    starts_of,
)

# Each `*_start` array, and an array that it points into
POINTS_INTO = {"child_start": "weight", "test_start": "feature", "term_start": "term_index", "output_start": "output"}
# The arrays that have one item per node, test, term and output
PER_ITEM = {
    "weight": ("child_start", "test_start", "output_start", "missing_branch", "weight"),
    "feature": ("term_start", "feature", "threshold"),
    "term_index": ("term_index", "term_value"),
    "output": ("output_index", "output"),
}


@dataclass(frozen=True)
class Columns(Mapping[str, Array]):
    """The trees' arrays by name, each joined only when it is asked for, so that storing never doubles a forest.

    Sizes stand in place of starts: they are small numbers, which the model file keeps in a byte each.
    """

    trees: Sequence[Tree]

    def __getitem__(self, name: str) -> Array:
        if name == "n_nodes":
            return np.array([len(tree.weight) for tree in self.trees])
        parts = [getattr(tree, name) for tree in (self.trees[:1] if name == "imputed" else self.trees)]
        return np.concatenate([np.diff(part) for part in parts] if name in POINTS_INTO else parts)

    def __iter__(self) -> Iterator[str]:
        return iter(("n_nodes", "imputed", *Tree._fields[:-1]))

    def __len__(self) -> int:
        return len(Tree._fields) + 1


def from_columns(columns: dict[str, Array]) -> list[Tree]:
    """The inverse of `Columns`. What it returns has the right types and sizes; `check_tree` checks the rest."""
    for name, pattern in empty_tree(0, 0, 0, 0)._asdict().items():
        require(columns[name].dtype == pattern.dtype and columns[name].ndim == 1, f"the type of a tree's {name}")
    require(len(columns["n_nodes"]) and (columns["n_nodes"] > 0).all(), "a tree has no nodes")
    bounds = {"weight": np.cumsum([0, *columns["n_nodes"].tolist()])}
    for name, owner in (("test_start", "weight"), ("output_start", "weight"), ("term_start", "feature")):
        require(len(columns[name]) == bounds[owner][-1] and (columns[name] >= 0).all(), f"a tree's {name}")
        bounds[POINTS_INTO[name]] = np.cumsum(np.append(0, columns[name]), dtype=np.int64)[bounds[owner]]
    pieces = {}
    for owner, names in PER_ITEM.items():
        for name in names:
            require(len(columns[name]) == bounds[owner][-1], f"the size of a tree's {name}")
            parts = np.split(columns[name], bounds[owner][1:-1])
            pieces[name] = [starts_of(part, name == "child_start") for part in parts] if name in POINTS_INTO else parts
    return [
        Tree(**{name: parts[position] for name, parts in pieces.items()}, imputed=columns["imputed"])
        for position in range(len(columns["n_nodes"]))
    ]


def check_tree(tree: Tree, category_counts: Array, n_outputs: int) -> None:
    """`require` every index to be in range, and every path to end at a leaf with an output."""
    n_nodes, n_features, leaf = len(tree.weight), len(category_counts), is_leaf(tree)
    n_children, n_terms = np.diff(tree.child_start.astype(np.int64)), np.diff(tree.term_start)
    require(
        ((n_children == 0) == leaf).all()
        and (leaf | (n_children >= 2)).all()
        and tree.child_start[-1] == n_nodes
        and (tree.child_start[:-1] > np.arange(n_nodes)).all(),
        "a tree's nodes do not form a tree",
    )
    require(_within(tree.missing_branch, EVERY_BRANCH, np.maximum(n_children, 1)), "a branch for missing values")
    require(np.isfinite(tree.weight).all() and ((tree.weight > 0) | (leaf & (tree.weight == 0))).all(), "a weight")
    require(_within(tree.output_index, 0, n_outputs) and np.isfinite(tree.output).all(), "a tree's answer")
    require(((np.diff(tree.output_start) > 0) | ~leaf).all(), "a leaf has no answer")
    require(_within(tree.feature, LINEAR_FEATURE, n_features) and not np.isnan(tree.threshold).any(), "a test")
    is_linear = tree.feature == LINEAR_FEATURE
    require(((n_terms > 0) == (is_linear | (category_counts[tree.feature] > 0))).all(), "a test of the wrong kind")

    test = np.repeat(np.arange(len(n_terms)), n_terms)
    linear, index, value = is_linear[test], tree.term_index, tree.term_value
    require(_within(index[linear], 0, n_features) and np.isfinite(value).all(), "a linear test")
    listed = test[~linear]
    node = np.searchsorted(tree.test_start, listed, side="right") - 1
    require(
        _within(index[~linear], OTHER_CATEGORIES, category_counts[tree.feature[listed]])
        and _within(value[~linear], 0, n_children[node])
        and ((np.diff(index[~linear]) > 0) | (np.diff(listed) > 0)).all(),
        "a list of categories",
    )
    require(len(tree.imputed) in (0, n_features), "the values that stand in for missing ones")
    if len(tree.imputed):
        codes = (category_counts > 0) & ~np.isnan(tree.imputed)
        require(_within(tree.imputed[codes], 0, category_counts[codes]), "an imputed category")


def _within(values: Array, least: int, end: int | Array) -> bool:
    return bool(((values >= least) & (values < end)).all())
