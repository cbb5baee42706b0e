"""Each column's contribution to a row's score: path-dependent TreeSHAP (Lundberg and others, 2020).

A coalition's value is the tree's output when the row's own values decide the tests on the coalition's columns, and
the training weights divide the row at all others. For a leaf with output v, let z_j be the share of the weight that
passes its path's tests on column j, and o_j the share of the row that does. The Shapley value of column i is then

    v (o_i - z_i) * integral over [0, 1] of the product, for j != i, of (z_j + (o_j - z_j) t) dt.

The integrand is a polynomial, which Gauss-Legendre quadrature integrates exactly.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats, Matrix, Record
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import refer, skip
from hedgerow.data.schema import Schema
from hedgerow.explanations.contributions import Contributions
from hedgerow.threads import thread_count
from hedgerow.trees.model.joined import JoinedTrees
from hedgerow.trees.model.tree import EVERY_BRANCH, Tree
from hedgerow.trees.predict.blocks import for_row_blocks
from hedgerow.trees.predict.ensemble import TreeEnsemble
from hedgerow.trees.predict.general import branch_of, is_inner

_LEVEL = np.dtype(
    [
        ("node", "i8"),
        ("next_child", "i8"),
        ("branch", "i8"),
        ("column", "i8"),
        ("earlier", "i8"),
        ("z", "f8"),
        ("o", "f8"),
    ]
)


class _Path(NamedTuple):
    """The way from the root to the current node. Level d holds the edge into depth d, merged with earlier ones."""

    columns: Array  # per feature
    points: Floats
    point_weights: Floats
    levels: Array
    latest: Array  # per column, the deepest level that tests it, or 0
    products: Floats  # per level and point: the product over all columns
    ratios: Floats  # per level and point: (o - z) / (z + (o - z) t), times the point's weight


def has_linear_tests(ensemble: TreeEnsemble) -> bool:
    """Such a test ties several columns together, so a path's term is no longer a product with a factor for each."""
    return ensemble.summary.has_linear_tests


def contributions(ensemble: TreeEnsemble, schema: Schema, matrix: Matrix, n_jobs: int | None) -> Contributions:
    """For the sum of an ensemble's trees, none of which has a linear test."""
    depth = ensemble.summary.depth
    points, point_weights = np.polynomial.legendre.leggauss((min(depth, schema.width) + 2) // 2)
    values = np.zeros((matrix.shape[0], schema.width, ensemble.n_outputs))

    def explain(joined: JoinedTrees, block: slice, rows: Floats) -> None:
        path = _Path(
            schema.feature_columns.astype(np.int64),
            (points + 1.0) / 2.0,
            point_weights / 2.0,
            np.zeros(depth + 2, _LEVEL),
            np.zeros(schema.width, np.int64),
            np.ones((depth + 2, len(points))),
            np.zeros((depth + 2, len(points))),
        )
        _explain_rows(joined.trees, joined.roots, rows, path, values[block])

    for joined in ensemble.joined_groups():
        most_rows = max(1, 10_000_000 // len(joined.trees.weight))
        for_row_blocks(matrix, partial(explain, joined), thread_count(n_jobs), most_rows)
    return Contributions(ensemble.summary.mean_outputs, values)


@kernel()
def _explain_rows(joined: Tree, roots: Array, rows: Floats, scratch: _Path, values: Floats) -> None:
    """Add each tree's Shapley values for each row to `values`, (n_rows, n_columns, n_outputs).

    `joined` holds the trees that start at `roots`, and `rows` is C-ordered (n_rows, n_features). What one tree adds
    for a row sums, over the columns, to its output for the row minus its mean output.
    """
    trees, path = refer(joined), refer(scratch)
    _, n_columns, n_outputs = values.shape
    for root in roots:
        for row in range(len(rows)):
            row_values = skip(refer(values), row * n_columns * n_outputs)
            _explain_tree(trees, root, skip(refer(rows), row * rows.shape[1]), path, row_values, n_outputs)


@subroutine()
def _explain_tree(tree: Tree, root: int, row: Floats, path: _Path, values: Floats, n_outputs: int) -> None:
    """Visit every leaf depth first, with `path` as the stack. `path.latest` is all zero before and after."""
    depth = 0
    _enter(tree, root, row, path.levels[0])
    while depth >= 0:
        level = path.levels[depth]
        if not is_inner(tree, level.node):
            _add_leaf(tree, path, depth, values, n_outputs)
        elif level.next_child < tree.child_start[level.node + 1]:
            child = level.next_child
            level.next_child += 1
            if _extend(tree, path, depth, child):
                depth += 1
                _enter(tree, child, row, path.levels[depth])
            continue
        if depth > 0:
            path.latest[level.column] = level.earlier
        depth -= 1


@subroutine(inline=True)
def _enter(tree: Tree, node: int, row: Floats, level: Record) -> None:
    level.node, level.next_child, level.branch = node, tree.child_start[node], branch_of(tree, node, row)[0]


@subroutine(inline=True)
def _extend(tree: Tree, path: _Path, depth: int, child: int) -> bool:
    """Add the edge to a child. Returns False if neither the row nor any training weight takes it."""
    above, below, n_points = path.levels[depth], path.levels[depth + 1], len(path.points)
    column = path.columns[tree.feature[tree.test_start[above.node]]]
    earlier = path.latest[column]
    old_z, old_o = (path.levels[earlier].z, path.levels[earlier].o) if earlier > 0 else (1.0, 1.0)
    share = tree.weight[child] / tree.weight[above.node]
    taken = share if above.branch == EVERY_BRANCH else 1.0 * (child == tree.child_start[above.node] + above.branch)
    z, o = old_z * share, old_o * taken
    if z == 0.0 and o == 0.0:
        return False
    below.column, below.earlier, below.z, below.o = column, earlier, z, o
    path.latest[column] = depth + 1
    for point in range(n_points):
        t, cell = path.points[point], (depth + 1) * n_points + point
        factor = z + (o - z) * t
        path.products[cell] = path.products[cell - n_points] * (factor / (old_z + (old_o - old_z) * t))
        path.ratios[cell] = path.point_weights[point] * (o - z) / factor
    return True


@subroutine(inline=True)
def _add_leaf(tree: Tree, path: _Path, depth: int, values: Floats, n_outputs: int) -> None:
    """Add the leaf's term of the formula above for each column on its path, once per column."""
    n_points, leaf = len(path.points), path.levels[depth].node
    for level in range(1, depth + 1):
        column = path.levels[level].column
        if path.latest[column] == level:
            integral = 0.0
            for point in range(n_points):
                integral += path.products[depth * n_points + point] * path.ratios[level * n_points + point]
            for output in range(tree.output_start[leaf], tree.output_start[leaf + 1]):
                values[column * n_outputs + tree.output_index[output]] += integral * tree.output[output]
