"""Pruning: passes over a grown tree that mark the nodes to turn into leaves. Each takes about linear time."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats, Matrix
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import refer
from hedgerow.trees.growth.batches import Grown
from hedgerow.trees.model.tree import Tree, is_leaf, parents, starts_of, sum_children, top_outputs
from hedgerow.trees.predict import general
from hedgerow.trees.predict.blocks import for_row_blocks

_NO_LINK = -1
_LINK = np.dtype([("alpha", "f8"), ("gain", "f8"), ("leaves", "f8"), ("left", "i8"), ("right", "i8"), ("heap", "i8")])
_C45_SLACK = 0.1  # C4.5 prunes unless the subtree is expected to make this many errors fewer


class PruningSequence(NamedTuple):
    """The cost-complexity sequence: the alphas at which the best pruned tree changes."""

    alphas: Floats  # ascending, from 0
    collapse: Floats  # per node, the alpha from which it is no longer an inner node; 0 for a leaf

    def totals(self, tree: Tree, per_node: Floats, alphas: Floats) -> Floats:
        """The sum of a quantity over the leaves of the tree as pruned at each of `alphas`."""
        inner = np.flatnonzero(~is_leaf(tree))
        order = inner[np.argsort(-self.collapse[inner], kind="stable")]
        change = np.append(0.0, np.cumsum((sum_children(tree, per_node) - per_node)[order]))
        totals: Floats = per_node[0] + change[np.searchsorted(-self.collapse[order], -alphas, side="left")]
        return totals


def prune_marked(grown: Grown, becomes_leaf: Array) -> Grown:
    """The tree without everything below the marked nodes."""
    tree = grown.tree
    below_mark = np.append(1.0, np.where(becomes_leaf[parents(tree)], 0.0, 1.0))
    _carry_minimum_down(tree.child_start, below_mark)
    kept = below_mark > 0.0
    inner = kept & ~becomes_leaf
    tests = np.repeat(inner, np.diff(tree.test_start))
    terms, outputs = np.repeat(tests, np.diff(tree.term_start)), np.repeat(kept, np.diff(tree.output_start))
    pruned = Tree(
        child_start=starts_of((np.diff(tree.child_start) * inner)[kept], 1),
        test_start=starts_of((np.diff(tree.test_start) * inner)[kept]),
        output_start=starts_of(np.diff(tree.output_start)[kept]),
        missing_branch=(tree.missing_branch * inner)[kept],
        weight=tree.weight[kept],
        feature=tree.feature[tests],
        threshold=tree.threshold[tests],
        term_start=starts_of(np.diff(tree.term_start)[tests]),
        term_index=tree.term_index[terms],
        term_value=tree.term_value[terms],
        output_index=tree.output_index[outputs],
        output=tree.output[outputs],
        imputed=tree.imputed,
    )
    return Grown(pruned, (grown.gain * inner)[kept], grown.impurity[kept])


def node_losses(tree: Tree, matrix: Matrix, targets: Array, weights: Floats, loss: int) -> Floats:
    """For each node, the loss of the rows that reach it if it were a leaf."""
    top = top_outputs(tree)
    predictions = (tree.output_index if loss == general.MISCLASSIFIED else tree.output)[top].astype(np.float64)
    sums, buffer = np.zeros(len(predictions)), general.empty_visits(len(predictions))

    def add(block: slice, rows: Floats) -> None:
        block_targets, block_weights = np.array(targets[block], np.float64), np.array(weights[block], np.float64)
        general.add_losses(tree, predictions, buffer, rows, block_targets, block_weights, loss, sums)

    for_row_blocks(matrix, add, n_threads=1)
    return sums


def by_lookahead(tree: Tree, losses: Floats) -> Array:
    """Pre-pruning: a node is split only if its children, as leaves, have a smaller loss than it has."""
    marks: Array = sum_children(tree, losses) >= losses * (1.0 - 1e-12)
    return marks


def by_reduced_error(tree: Tree, losses: Floats, slack: float = 0.0) -> Array:
    """Bottom up, a node becomes a leaf unless what is left of its subtree has a loss smaller by more than `slack`."""
    marks = np.zeros(len(losses), np.bool_)
    _mark_bottom_up(tree.child_start, losses.copy(), slack, marks)
    return marks


def by_expected_error(tree: Tree, confidence: float) -> Array:
    """C4.5's pruning, on the upper confidence limit of each node's training errors (Quinlan, 1993, chapter 4).

    The limit is exact for no errors, Wilson's with a continuity correction from one error on, and linear between.
    """
    weight = np.maximum(tree.weight, 1e-12)
    errors = weight * (1.0 - tree.output[top_outputs(tree)])
    z = -NormalDist().inv_cdf(confidence)
    rate = np.minimum((np.maximum(errors, 1.0) + 0.5) / weight, 1.0)
    spread = z * np.sqrt(rate * (1.0 - rate) / weight + z * z / (4.0 * weight**2))
    wilson = weight * (rate + z * z / (2.0 * weight) + spread) / (1.0 + z * z / weight)
    without_errors = weight * (1.0 - confidence ** (1.0 / weight))
    expected = np.where(errors < 1.0, without_errors + errors * (np.maximum(wilson, 1.0) - without_errors), wilson)
    return by_reduced_error(tree, expected, _C45_SLACK)


def weakest_links(tree: Tree, impurity: Floats) -> PruningSequence:
    """Breiman's cost-complexity sequence, with the impurity per unit of the root's weight as the cost."""
    inner = ~is_leaf(tree)
    links = np.zeros(len(inner), _LINK)
    links["gain"] = np.maximum(impurity - sum_children(tree, impurity), 0.0) / tree.weight[0]
    _find_alphas(tree.child_start, links)
    collapse = links["alpha"].copy()
    _carry_minimum_down(tree.child_start, collapse)
    is_link = inner & (links["alpha"] < np.append(np.inf, collapse[parents(tree)]))
    return PruningSequence(np.append(0.0, np.sort(collapse[is_link])), collapse)


@kernel()
def _carry_minimum_down(child_start: Array, values: Floats) -> None:
    """Replace each of `values`, (n_nodes,), by the least on its path from the root. Parents precede children."""
    for node in range(len(values)):
        for child in range(child_start[node], child_start[node + 1]):
            values[child] = min(values[child], values[node])


@kernel()
def _mark_bottom_up(child_start: Array, losses: Floats, slack: float, marks: Array) -> None:
    """Set `marks` where a node as a leaf loses at most `slack` more than its best pruned subtree (Quinlan, 1987).

    `losses` and `marks` are (n_nodes,). Once a node is passed, its loss has become that of its best pruned subtree.
    """
    for node in range(len(losses) - 1, -1, -1):
        if child_start[node] < child_start[node + 1]:
            below = 0.0
            for child in range(child_start[node], child_start[node + 1]):
                below += losses[child]
            marks[node] = losses[node] * (1.0 - 1e-12) <= below + slack
            losses[node] = losses[node] if marks[node] else below


@kernel()
def _find_alphas(child_start: Array, all_links: Array) -> None:
    """Set each inner node's alpha: that at which it would collapse if it were the root (Breiman and others, 1984).

    That alpha is its subtree's gain per leaf added, counting only the links below that outlast it. Bottom up, each
    subtree keeps its links in a heap by alpha, and a node absorbs the top ones for as long as they are as strong.
    `all_links` is (n_nodes,) of `_LINK`, with `gain` filled in; the link of a node is its split.
    """
    links = refer(all_links)
    for node in range(len(links) - 1, -1, -1):
        link, heap = links[node], _NO_LINK
        link.left = link.right = link.heap = _NO_LINK
        if child_start[node] == child_start[node + 1]:
            continue
        link.leaves = child_start[node + 1] - child_start[node] - 1
        for child in range(child_start[node], child_start[node + 1]):
            heap = _merge(links, heap, links[child].heap)
        while heap != _NO_LINK and links[heap].alpha >= link.gain / link.leaves:
            link.gain += links[heap].gain
            link.leaves += links[heap].leaves
            heap = _merge(links, links[heap].left, links[heap].right)
        link.alpha, link.left, link.heap = link.gain / link.leaves, heap, node


@subroutine()
def _merge(links: Array, first: int, second: int) -> int:
    """Merge two skew heaps (Sleator and Tarjan, 1986) whose highest alpha is on top."""
    top = last = _NO_LINK
    while True:
        if first == _NO_LINK or (second != _NO_LINK and links[second].alpha > links[first].alpha):
            first, second = second, first
        if last == _NO_LINK:
            top = first
        else:
            links[last].left = first
        if second == _NO_LINK:
            return top
        last, first = first, links[first].right
        links[last].right = links[last].left
