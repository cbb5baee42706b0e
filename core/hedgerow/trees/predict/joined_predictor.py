"""Prediction from joined trees, which may be of any kind, and the size of the blocks of rows that suits them."""

from collections.abc import Callable, Sequence

import numpy as np

from hedgerow.arrays import Array, Floats, Matrix
from hedgerow.compiled.jit import entry_point
from hedgerow.compiled.matrix import ANY_MATRIX
from hedgerow.compiled.pinned import Pinned
from hedgerow.threads import row_blocks
from hedgerow.trees.model.joined import JoinedTrees, join
from hedgerow.trees.model.tree import Tree
from hedgerow.trees.predict import partitioning
from hedgerow.trees.predict.blocks import ALL_SELECTED, ANY_SUMS, InfinityError, float_matrix

_CACHED_VALUES = 30_000, 400_000  # the least and the most that go through the trees together
_ROWS_PER_NODE = 2
_BLOCK_VALUES = 1_000_000  # of one call
_MOST_MEMBERS = 1 << 21  # rows times levels


class JoinedPredictor:
    def __init__(self, joined: JoinedTrees, width: int) -> None:
        """Each node is read once for the rows that go together, so large trees take more of them."""
        self._joined = Pinned(joined)
        least, most = (1 + count // width for count in _CACHED_VALUES)
        n_rows = min(max(_ROWS_PER_NODE * joined.n_nodes // len(joined.roots), least), most)
        self._rows_together = min(n_rows, 1 + _MOST_MEMBERS // joined.n_levels)
        self.block_rows = 1 + _BLOCK_VALUES // width
        example = self._joined.reference, ANY_MATRIX, 0, ALL_SELECTED, 0, ANY_SUMS
        self._add_outputs: Callable[..., bool] = entry_point(partitioning.add_outputs, *example)

    def add_outputs(self, matrix: Matrix, selected: Array, tree_stride: int, sums: Floats, checks: bool) -> None:
        """As `partitioning.add_outputs`. With `checks`, it may raise `InfinityError`."""
        rows = float_matrix(matrix)
        has_infinity = self._add_outputs(self._joined.reference, rows, self._rows_together, selected, tree_stride, sums)
        if checks and has_infinity:
            raise InfinityError


def add_outputs_once(trees: Sequence[Tree], matrix: Matrix, selected: Array, tree_stride: int, sums: Floats) -> None:
    """`JoinedPredictor.add_outputs` for trees that are used once, and so not worth packing."""
    predictor = JoinedPredictor(join(trees), matrix.shape[1])
    for block in row_blocks(len(sums), predictor.block_rows):
        predictor.add_outputs(matrix[block], selected[:, block].copy(), tree_stride, sums[block], checks=False)


def predict_tree(tree: Tree, matrix: Matrix, n_outputs: int, selected: Array) -> Floats:
    """(n_rows, n_outputs) from a tree that is used once; NaN in the rows not `selected`."""
    outputs = np.zeros((matrix.shape[0], n_outputs))
    add_outputs_once([tree], matrix, selected[None], 0, outputs)
    outputs[~selected] = np.nan
    return outputs
