"""Many trees as one `Tree`, which compiled code reads: as plain arrays, or as bit arrays in a third of the room."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from hedgerow.arrays import Array
from hedgerow.compiled.jit import kernel
from hedgerow.trees.model.bit_arrays import bit_floats, bit_integers, plain_items
from hedgerow.trees.model.storage import PER_ITEM, POINTS_INTO
from hedgerow.trees.model.tree import Tree, starts_of


class JoinedTrees(NamedTuple):
    trees: Tree  # their nodes, one after another
    roots: Array
    n_nodes: int
    n_levels: int  # of the deepest tree


def join(trees: Sequence[Tree]) -> JoinedTrees:
    """The trees share their `imputed`."""
    roots = starts_of(np.array([len(tree.weight) for tree in trees]))
    nodes = Tree(*(_joined_field(trees, name) for name in Tree._fields)) if len(trees) > 1 else trees[0]
    return JoinedTrees(nodes, roots[:-1], int(roots[-1]), _most_levels(nodes.child_start, roots))


def _joined_field(trees: Sequence[Tree], name: str) -> Array:
    parts = [getattr(tree, name) for tree in (trees[:1] if name == "imputed" else trees)]
    if name in POINTS_INTO:
        offsets = starts_of(np.array([len(getattr(tree, POINTS_INTO[name])) for tree in trees]))
        parts = [*(part[:-1] + offset for part, offset in zip(parts, offsets, strict=False)), offsets[-1:]]
    return np.concatenate(parts)


@kernel(nogil=False)
def _most_levels(child_start: Array, roots: Array) -> int:
    """`roots` ends with the number of nodes. The children of a level's first node are the first of the next level."""
    most = 0
    for position in range(len(roots) - 1):
        first, n_levels = roots[position], 0
        while first < roots[position + 1]:
            first, n_levels = child_start[first], n_levels + 1
        most = max(most, n_levels)
    return most


@dataclass(frozen=True, eq=False)
class BitPackedTrees:
    """Nothing is lost, so they stand in for the trees. Iterating expands one after another, and keeps none."""

    joined: JoinedTrees  # whose `trees` has a bit array in place of each array but `imputed`

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> Self:
        joined = join(trees)
        *arrays, imputed = joined.trees
        fields: list[Any] = [bit_floats(array) if array.dtype.kind == "f" else bit_integers(array) for array in arrays]
        return cls(joined._replace(trees=Tree._make([*fields, imputed])))

    def __len__(self) -> int:
        return len(self.joined.roots)

    def __iter__(self) -> Iterator[Tree]:
        return map(self._tree, pairwise([*self.joined.roots.tolist(), self.joined.n_nodes]))

    def _tree(self, nodes: tuple[int, int]) -> Tree:
        fields, bounds = {}, {"weight": nodes}
        for owner, names in PER_ITEM.items():  # in which the starts come before the arrays that they point into
            first, end = bounds[owner]
            for name in names:
                items = fields[name] = plain_items(getattr(self.joined.trees, name), first, end + (name in POINTS_INTO))
                if name == "child_start":
                    items -= first
                    items[-1] = end - first  # in place of the next root's
                elif name in POINTS_INTO:
                    bounds[POINTS_INTO[name]] = int(items[0]), int(items[-1])
                    items -= items[0]
        return Tree(**fields, imputed=self.joined.trees.imputed)
