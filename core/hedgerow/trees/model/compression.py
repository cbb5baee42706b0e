"""Many trees without what follows from the rest of them, compressed in groups. Nothing is rounded.

`_residuals` turns a group's `Columns` into arrays that are mostly zero or small, and `_restored` turns them back.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Self

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.bits import bits_float, float_bits
from hedgerow.compiled.jit import kernel
from hedgerow.compiled.pointers import refer
from hedgerow.errors import require
from hedgerow.storage.compression import CompressedArrays
from hedgerow.storage.narrowing import narrowest
from hedgerow.storage.tags import stored_record
from hedgerow.threads import run_parallel
from hedgerow.trees.model.storage import Columns, from_columns
from hedgerow.trees.model.tree import Tree

_GROUP_NODES = 1 << 16
_FLOAT_RESIDUALS = ("leaf_weight", "threshold", "term_value", "output")
_NO_COUNT, _WHOLE_WEIGHT = 0, 1  # as an output's code; any other is its count plus one
_MOST_COUNT = 2**30


@stored_record("CompressedTrees")
@dataclass(frozen=True, eq=False)
class CompressedTrees:
    """Iterating expands one group after another, and keeps none."""

    n_trees: Array  # in each group
    imputed: Floats
    residuals: CompressedArrays

    @classmethod
    def of(cls, trees: Sequence[Tree], parts: Sequence[Self] = ()) -> Self:
        """`parts` hold the same trees. They spare most of the work where each tree is large, and so a group alone."""
        n_nodes = np.array([len(tree.weight) for tree in trees])
        room = np.where(n_nodes < _GROUP_NODES // 4, n_nodes, _GROUP_NODES)
        bounds = [0, *np.flatnonzero(np.diff((room.cumsum() - room) // _GROUP_NODES)) + 1, len(trees)]
        if [size for part in parts for size in part.n_trees] == list(np.diff(bounds)):
            residuals = CompressedArrays.joined([part.residuals for part in parts])
        else:
            groups = [Columns(trees[first:end]) for first, end in pairwise(bounds)]
            residuals = CompressedArrays.of(run_parallel(_residuals, groups, None))
        return cls(np.diff(bounds), trees[0].imputed, residuals)

    def __len__(self) -> int:
        return int(self.n_trees.sum())

    def __iter__(self) -> Iterator[Tree]:
        return chain.from_iterable(self.groups())

    def groups(self) -> Iterator[list[Tree]]:
        for group, n_trees in enumerate(self.n_trees):
            residuals = {
                name: array.astype(np.float64 if name in _FLOAT_RESIDUALS else np.int64, copy=False)
                for name, array in self.residuals.expand(group).items()
            }
            require(len(residuals["n_nodes"]) == n_trees, "its number of trees")
            yield from_columns(_restored(residuals) | {"imputed": self.imputed})


def _residuals(columns: Mapping[str, Array]) -> dict[str, Array]:
    """What is left of the columns, given the usual tree.

    In that, an inner node has one test, no output, and the weight of its children. A leaf has one output, and a
    probability is a whole count over the leaf's weight, or else the last of several is what the others leave of 1.
    Lists of classes and of categories ascend in small steps.
    """
    n_children, n_outputs, n_terms = columns["child_start"], columns["output_start"], columns["term_start"]
    weights, outputs, is_inner = columns["weight"], columns["output"], n_children > 0
    inner, differences = np.flatnonzero(is_inner), np.empty(len(weights))
    _toggle_sums(columns["n_nodes"], n_children, weights, weights, differences)
    codes = _output_codes(outputs, weights.repeat(n_outputs))
    is_kept, lasts = _uncounted(codes, n_outputs)
    residuals = {
        "n_nodes": columns["n_nodes"],
        "n_children": n_children,
        "more_tests": columns["test_start"] - is_inner,
        "more_outputs": n_outputs - ~is_inner,
        "missing_branch": columns["missing_branch"][inner],
        "leaf_weight": weights[np.flatnonzero(~is_inner)],
        "inner_weight": differences[inner].view(np.int64),
        "feature": columns["feature"],
        "threshold": columns["threshold"],
        "n_terms": n_terms,
        "term_step": _steps(columns["term_index"], n_terms),
        "term_value": columns["term_value"],
        "output_step": _steps(columns["output_index"], n_outputs),
        "output_code": codes,
        "output": outputs[is_kept],
        "last_output": outputs[lasts].view(np.int64) ^ _remainder_bits(outputs, n_outputs, lasts),
    }
    return {name: narrowest(array) for name, array in residuals.items()}


def _restored(residuals: Mapping[str, Array]) -> dict[str, Array]:
    n_nodes, n_children = residuals["n_nodes"], residuals["n_children"].astype(np.int32)
    require((n_nodes > 0).all() and sum(n_nodes.tolist()) == len(n_children), "a tree's size")
    is_inner, weights, missing_branch = n_children > 0, np.empty(len(n_children)), np.zeros(len(n_children), np.int32)
    inner, n_outputs, n_terms = np.flatnonzero(is_inner), residuals["more_outputs"] + ~is_inner, residuals["n_terms"]
    missing_branch[inner] = residuals["missing_branch"]
    weights[np.flatnonzero(~is_inner)] = residuals["leaf_weight"]
    weights[inner] = residuals["inner_weight"].view(np.float64)
    _toggle_sums(n_nodes, n_children, weights, weights, weights)
    output_index = _summed_steps(residuals["output_step"], n_outputs)
    outputs = _coded_outputs(residuals["output_code"], weights.repeat(n_outputs))
    is_kept, lasts = _uncounted(residuals["output_code"], n_outputs)
    outputs[is_kept] = residuals["output"]
    outputs[lasts] = (residuals["last_output"] ^ _remainder_bits(outputs, n_outputs, lasts)).view(np.float64)
    return {
        "n_nodes": n_nodes,
        "child_start": n_children,
        "test_start": (residuals["more_tests"] + is_inner).astype(np.int32),
        "output_start": n_outputs.astype(np.int32),
        "missing_branch": missing_branch,
        "weight": weights,
        "feature": residuals["feature"].astype(np.int32),
        "threshold": residuals["threshold"],
        "term_start": n_terms.astype(np.int32),
        "term_index": _summed_steps(residuals["term_step"], n_terms),
        "term_value": residuals["term_value"],
        "output_index": output_index,
        "output": outputs,
    }


def _output_codes(outputs: Floats, weights: Floats) -> Array:
    """A code for each output that `_coded_outputs` gives back exactly."""
    counts = np.rint(outputs.clip(0.0, 1.0) * np.minimum(weights, _MOST_COUNT)).astype(np.int32)
    codes = np.where(outputs == 1.0, _WHOLE_WEIGHT, counts + 1)
    codes *= _coded_outputs(codes, weights) == outputs
    return codes


def _coded_outputs(codes: Array, weights: Floats) -> Floats:
    with np.errstate(all="ignore"):  # a node may have no weight
        return np.where(codes == _WHOLE_WEIGHT, 1.0, (codes - 1) / weights)


def _uncounted(codes: Array, n_outputs: Array) -> tuple[Array, Array]:
    """Of the outputs without a count: flags of those kept whole, and the positions of those that end a longer list."""
    is_kept, lasts = codes == _NO_COUNT, n_outputs.cumsum()[n_outputs > 1] - 1
    lasts = lasts[is_kept[lasts]]
    is_kept[lasts] = False
    return is_kept, lasts


def _remainder_bits(outputs: Floats, n_outputs: Array, lasts: Array) -> Array:
    """For each of `lasts`, the bits of 1 less the other outputs of its node, which are added in order."""
    if not len(lasts):
        return lasts
    nodes, others = np.arange(len(n_outputs)).repeat(n_outputs), outputs.copy()
    others[lasts] = 0.0
    return (1.0 - np.bincount(nodes, others)[nodes[lasts]]).view(np.int64)


def _steps(items: Array, sizes: Array) -> Array:
    """Of lists of these sizes, one after another: each one's first item, and then the differences."""
    if sizes.max(initial=0) <= 1:
        return items
    before = np.append(np.int32(0), items)
    before[sizes.cumsum()] = 0
    steps: Array = items - before[:-1]
    return steps


def _summed_steps(steps: Array, sizes: Array) -> Array:
    require(sizes.min(initial=0) >= 0 and sizes.max(initial=0) <= sizes.sum() == len(steps), "the size of a list")
    if sizes.max(initial=0) <= 1:
        return steps.astype(np.int32)
    sums = np.cumsum(np.append(0, steps), dtype=np.int32)
    items: Array = sums[1:] - sums[sizes.cumsum() - sizes].repeat(sizes)
    return items


@kernel()
def _toggle_sums(n_nodes: Array, n_children: Array, weights: Floats, given: Floats, toggled: Floats) -> None:
    """Set `toggled` to the bits of `given`, exclusive-or those of the sum of each node's children's `weights`.

    All but `n_nodes` have one item per node. Nodes are taken from the last, so with one array for all three, this
    restores the weights. It stays within each tree, whatever `n_children` holds.
    """
    root, children, true, source, target = 0, refer(n_children), refer(weights), refer(given), refer(toggled)
    for size in n_nodes:
        end = root + size
        for node in range(root + size - 1, root - 1, -1):
            first, total = max(end - max(children[node], 0), root), 0.0
            for child in range(first, end):
                total += true[child]
            target[node], end = bits_float(float_bits(source[node]) ^ float_bits(total)), first
        root += size
