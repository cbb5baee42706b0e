"""Batches through trees of any kind, by dividing each node's rows among its children, depth first.

A node is read once for all of its rows, which matters for bit arrays and for the terms of a linear test. Where only a
few rows are left, they go on as *pairs* of a tree and a row, a level at a time, so that their loads overlap.

A row that takes every branch is *shared*: it is divided by the children's training weights (Quinlan, 1993, chapter 3).
Each child then copies its own rows and the shared ones, with their shares, to the next *layer* of the scratch arrays.
A row's outputs are added in the order of the trees and of their leaves from left to right, whatever its batch.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.bits import select
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.matrix import View, copy_rows
from hedgerow.compiled.pointers import keep_alive, local_words, refer, skip
from hedgerow.compiled.simd import OCTET, joined, quad, splat_octet, store_octet
from hedgerow.trees.model.joined import JoinedTrees
from hedgerow.trees.model.tree import EVERY_BRANCH, LINEAR_FEATURE, Tree
from hedgerow.trees.predict.categories import category_of
from hedgerow.trees.predict.general import (
    UNDECIDED,
    NodeTest,
    branch_by_category,
    branch_by_threshold,
    branch_of,
    has_threshold,
    is_inner,
    test_at,
)

_FEW_ROWS = 6
_MOST_HALVINGS = 32  # of a node's children
_PAIR = np.dtype([(name, np.int32) for name in ("node", "row", "column")])
# Sibling nodes that are still to be visited, and the places in `members` of their own rows and of the shared ones
_SIBLINGS = np.dtype(
    [(name, np.int64) for name in ("first", "last", "parent", "layer", "start", "end", "shared_start", "shared_end")]
)
_FORK = np.dtype([("next", np.int64), ("end", np.int64), ("share", float), ("weight", float)])  # of one shared row


class _Block(NamedTuple):
    rows: Floats  # (n_rows, width)
    width: int
    layer_size: int
    members: Array  # (n_layers, layer_size): rows, of which those of one node are together
    shares: Floats  # (n_layers, layer_size), by row
    children: Array  # by row, the node to which its last test sends it, or EVERY_BRANCH
    values: Floats  # that a node tests, for each of its rows
    stack: Array  # of _SIBLINGS
    forks: Array  # of _FORK
    pairs: Array
    spare: Array  # at least an item for each row, and for each pair


@kernel()
def add_outputs(
    source: JoinedTrees, rows: View, block_rows: int, selected: Array, tree_stride: int, sums: Floats
) -> bool:
    """Add output k of tree t for each row to `sums[row, t * tree_stride + k]`. Returns whether a cell is infinite.

    `rows` is (n_rows, n_features), of which `block_rows` are taken at a time, and `sums` is C-ordered (n_rows, n_sums).
    `selected` is (n_trees, n_rows) flags of the pairs to compute, or empty for all of them.
    """
    tree, roots, size, n_sums = source.trees, source.roots, min(block_rows, rows.n_rows), sums.shape[1]
    most_pairs, has_infinity = max(size, _FEW_ROWS * len(roots)), False
    memory = _Block(
        np.empty(size * rows.width),
        rows.width,
        size,
        np.empty(source.n_levels * size, np.int32),
        np.empty(source.n_levels * size),
        np.empty(size, np.int32),
        np.empty(size + OCTET),
        np.empty(source.n_levels * _MOST_HALVINGS, _SIBLINGS),
        np.empty(source.n_levels, _FORK),
        np.empty(most_pairs, _PAIR),
        np.empty(most_pairs, np.int32),
    )
    block = refer(memory)
    memory.shares[:size] = 1.0
    for first_row in range(0, rows.n_rows, block_rows):
        n_rows, n_pairs = min(size, rows.n_rows - first_row), 0
        has_infinity |= copy_rows(rows, first_row, n_rows, block.rows)
        block_sums = skip(refer(sums), first_row * n_sums)
        for position in range(len(roots)):
            n_members = 0
            for row in range(n_rows):
                block.members[n_members] = row
                n_members += len(selected) == 0 or selected[position, first_row + row]
            root, column = roots[position], position * tree_stride
            if n_members <= _FEW_ROWS:
                n_pairs = _add_pairs(block, root, 0, n_members, column, n_pairs)
            else:
                n_pairs = _divide(tree, block, root, n_members, block_sums, n_sums, column, n_pairs)
            if n_rows > _FEW_ROWS or position == len(roots) - 1:  # before a later tree adds to the same rows
                _finish_pairs(tree, block, n_pairs, block_sums, n_sums)
                n_pairs = 0
    keep_alive(memory)
    return has_infinity


@subroutine()
def _divide(
    tree: Tree, block: _Block, root: int, n_members: int, sums: Floats, n_sums: int, column: int, n_pairs: int
) -> int:
    """Take the first `n_members` down from a node, and add their outputs or their pairs. Returns `n_pairs`."""
    first, last, parent, layer, start, end, shared_start, shared_end = root, root, root, 0, 0, n_members, 0, 0
    height = 0
    while True:
        if start < end or shared_start < shared_end:
            if first < last:
                middle = (first + last) >> 1
                cut, later = _partition(block, start, end, first, middle), block.stack[height]
                later.first, later.last, later.parent, later.layer = middle + 1, last, parent, layer
                later.start, later.end, later.shared_start, later.shared_end = cut, end, shared_start, shared_end
                last, end, height = middle, cut, height + 1
                continue
            if shared_start < shared_end:
                share = tree.weight[first] / tree.weight[parent]
                n_copied = _copy_members(block, layer, start, end, 1.0, 0)
                n_copied = _copy_members(block, layer, shared_start, shared_end, share, n_copied)
                layer, start, end = layer + 1, (layer + 1) * block.layer_size, (layer + 1) * block.layer_size + n_copied
            if not is_inner(tree, first):
                _add_leaf(tree, first, block, layer, start, end, skip(sums, column), n_sums)
            elif layer == 0 and end - start <= _FEW_ROWS:
                n_pairs = _add_pairs(block, first, start, end, column, n_pairs)
            elif end - start <= _FEW_ROWS:
                for place in range(start, end):
                    row = block.members[place]
                    share = block.shares[layer * block.layer_size + row]
                    _add_row(tree, first, block, row, share, skip(sums, row * n_sums + column))
            else:
                parent, first, last = first, tree.child_start[first], tree.child_start[first + 1] - 1
                shared_end = end
                if _choose_children(tree, parent, block, start, end):
                    end = _partition(block, start, end, first, last)
                shared_start = end
                continue
        if height == 0:
            return n_pairs
        height -= 1
        later = block.stack[height]
        first, last, parent, layer = later.first, later.last, later.parent, later.layer
        start, end, shared_start, shared_end = later.start, later.end, later.shared_start, later.shared_end


@subroutine(inline=True)
def _choose_children(tree: Tree, node: int, block: _Block, start: int, end: int) -> bool:
    """Set the `children` of a node's rows. Returns whether any is shared."""
    rows, width, values, children = block.rows, block.width, block.values, block.children
    members, count = skip(block.members, start), end - start
    test, first_child = test_at(tree, tree.test_start[node]), tree.child_start[node]
    if test.feature == LINEAR_FEATURE:
        _combine(tree, test, block, members, count)
    else:
        for place in range(count):
            values[place] = rows[members[place] * width + test.feature]
    if _apply_own_test(tree, test, first_child, block, members, count):
        return False
    is_any_shared = False
    for place in range(count):
        row = members[place]
        if children[row] == first_child + UNDECIDED:
            branch = branch_of(tree, node, skip(rows, row * width))[0]
            children[row] = EVERY_BRANCH if branch == EVERY_BRANCH else first_child + branch
            is_any_shared |= branch == EVERY_BRANCH
    return is_any_shared


@subroutine(inline=True)
def _apply_own_test(tree: Tree, test: NodeTest, first_child: int, block: _Block, members: Array, count: int) -> bool:
    """Set the rows' `children` to `first_child` plus the branch of their `values`. Returns whether all are decided."""
    values, children, branches, least = block.values, block.children, block.spare, 0
    if has_threshold(test):
        for place in range(count):
            branch = branch_by_threshold(test, values[place])
            children[members[place]], least = first_child + branch, min(least, branch)
    elif tree.term_index[test.end_term - 1] + 3 <= count:  # then each category is looked up once
        n_cases = tree.term_index[test.end_term - 1] + 3  # the last two are an unlisted category and a missing one
        for category in range(n_cases - 1):
            branches[category] = branch_by_category(tree, test, float(category))
        branches[n_cases - 1] = UNDECIDED
        for place in range(count):
            value = values[place]
            branch = branches[select(value == value, category_of(value, n_cases - 2), n_cases - 1)]
            children[members[place]], least = first_child + branch, min(least, branch)
    else:
        for place in range(count):
            branch = branch_by_category(tree, test, values[place])
            children[members[place]], least = first_child + branch, min(least, branch)
    return least != UNDECIDED


@subroutine(inline=True)
def _combine(tree: Tree, test: NodeTest, block: _Block, members: Array, count: int) -> None:
    """Fill `values`, with a row in each lane. Each is summed term by term, exactly as it would be alone."""
    at = local_words(OCTET)
    for place in range(0, count, OCTET):
        for lane in range(OCTET):
            at[lane] = members[min(place + lane, count - 1)] * block.width
        totals = splat_octet(0.0)
        for term in range(test.first_term, test.end_term):
            cells = skip(block.rows, tree.term_index[term])
            lower = quad(cells[at[0]], cells[at[1]], cells[at[2]], cells[at[3]])
            upper = quad(cells[at[4]], cells[at[5]], cells[at[6]], cells[at[7]])
            totals += tree.term_value[term] * joined(lower, upper)
        store_octet(block.values, place, totals)


@subroutine(inline=True)
def _partition(block: _Block, start: int, end: int, first: int, last: int) -> int:
    """Move to the front the rows that go to the nodes from `first` to `last`. Returns where the others start."""
    members, children, others, cut = block.members, block.children, block.spare, start
    for place in range(start, end):
        row = members[place]
        members[cut], others[place - cut] = row, row
        cut += bool(np.uint32(children[row] - first) <= last - first)
    for place in range(cut, end):
        members[place] = others[place - cut]
    return cut


@subroutine(inline=True)
def _copy_members(block: _Block, layer: int, start: int, end: int, share: float, n_copied: int) -> int:
    """Append these rows to the `n_copied` of the next layer, with this share of their shares, unless it is zero."""
    size = block.layer_size
    shares, copies = skip(block.shares, layer * size), skip(block.members, (layer + 1) * size + n_copied)
    for place in range(start, end):
        row = copies[place - start] = block.members[place]
        shares[size + row] = shares[row] * share
    return n_copied + (end - start) * (share > 0.0)


@subroutine(inline=True)
def _add_leaf(
    tree: Tree, leaf: int, block: _Block, layer: int, start: int, end: int, sums: Floats, n_sums: int
) -> None:
    members, shares = block.members, skip(block.shares, layer * block.layer_size)
    for output in range(tree.output_start[leaf], tree.output_start[leaf + 1]):
        column, value = skip(sums, tree.output_index[output]), tree.output[output]
        for place in range(start, end):
            column[members[place] * n_sums] += shares[members[place]] * value


@subroutine(inline=True)
def _add_pairs(block: _Block, node: int, start: int, end: int, column: int, n_pairs: int) -> int:
    for place in range(start, end):
        pair = block.pairs[n_pairs + place - start]
        pair.node, pair.row, pair.column = node, block.members[place], column
    return n_pairs + end - start


@subroutine(inline=True)
def _finish_pairs(tree: Tree, block: _Block, n_pairs: int, sums: Floats, n_sums: int) -> None:
    """Move the pairs down while each takes one branch, and then add their outputs in order."""
    pairs, moving, n_moving = block.pairs, block.spare, 0
    for place in range(n_pairs):
        moving[n_moving] = place
        n_moving += is_inner(tree, pairs[place].node)
    while n_moving > 0:
        n_going_on = 0
        for place in range(n_moving):
            pair = pairs[moving[place]]
            branch = branch_of(tree, pair.node, skip(block.rows, pair.row * block.width))[0]
            if branch != EVERY_BRANCH:
                pair.node, moving[n_going_on] = tree.child_start[pair.node] + branch, moving[place]
                n_going_on += is_inner(tree, pair.node)
        n_moving = n_going_on
    for place in range(n_pairs):
        pair = pairs[place]
        _add_row(tree, pair.node, block, pair.row, 1.0, skip(sums, pair.row * n_sums + pair.column))


@subroutine(inline=True)
def _add_row(tree: Tree, node: int, block: _Block, row: int, share: float, sums: Floats) -> None:
    """Add the outputs below a node for this share of one row, to that row's `sums`."""
    cells, height = skip(block.rows, row * block.width), 0
    while True:
        if not is_inner(tree, node):
            for output in range(tree.output_start[node], tree.output_start[node + 1]):
                sums[tree.output_index[output]] += share * tree.output[output]
        elif share > 0.0:
            branch, first_child = branch_of(tree, node, cells)[0], tree.child_start[node]
            if branch != EVERY_BRANCH:
                node = first_child + branch
                continue
            fork, height = block.forks[height], height + 1
            fork.next, fork.end = first_child, tree.child_start[node + 1]
            fork.share, fork.weight = share, tree.weight[node]
        if height == 0:
            return
        fork = block.forks[height - 1]
        node, fork.next = fork.next, fork.next + 1
        share, height = fork.share * (tree.weight[node] / fork.weight), height - (fork.next == fork.end)
