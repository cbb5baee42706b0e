"""Trees that predict together. Every tree model, a single tree included, predicts through this class."""

import itertools
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from types import MethodType
from typing import Any, Self

import numpy as np

from hedgerow.arrays import Array, Floats, Matrix
from hedgerow.compiled.pinned import Pinned
from hedgerow.data.inputs.matrices import stored_values
from hedgerow.data.inputs.row_formats import RowFormat, RowFunction, Shortcut
from hedgerow.errors import require
from hedgerow.links import IDENTITY, Link
from hedgerow.memory import require_memory, return_freed_memory
from hedgerow.storage.tags import stored_record
from hedgerow.threads import run_on_threads, thread_count
from hedgerow.trees.model.compression import CompressedTrees
from hedgerow.trees.model.joined import BitPackedTrees, JoinedTrees, join
from hedgerow.trees.model.storage import Columns, check_tree, from_columns
from hedgerow.trees.model.tree import Tree
from hedgerow.trees.predict import packing
from hedgerow.trees.predict.blocks import ALL_SELECTED, InfinityError, cached_blocks, float_matrix
from hedgerow.trees.predict.joined_predictor import JoinedPredictor, add_outputs_once
from hedgerow.trees.predict.one_row import compiled_answer
from hedgerow.trees.predict.predictor import PackedPredictor
from hedgerow.trees.predict.summary import EnsembleSummary, summary_of

_MOST_UNPACKED_ROWS, _LEAST_UNPACKED_NODES = 8, 5000  # a first call so small, of trees so large, may be the only one
_LEAST_COMPRESSED_NODES = 200  # fewer take less room than the description of their compressed form
_JOINING_BYTES = 80  # for each node, while it is held both alone and joined
_GROUP_NODES = 1 << 16  # that are expanded at a time
LEAST_THREADED_PAIRS = 20_000  # of a tree and a row; fewer are done before a second thread would wake


def _has_missing(matrix: Matrix) -> bool:
    return 1 in np.isnan(stored_values(matrix)).tobytes()  # `any` is slow to start


@stored_record("Grove")
@dataclass(eq=False)
class TreeEnsemble:
    """Trees over the same features, whose outputs are summed into `n_outputs` columns.

    Only the trees are stored, and a loaded ensemble keeps them compressed, as its file does. The forms that predict are
    built when they are first needed, and so is the list `trees`, which no prediction reads. Trees that cannot be packed
    predict from bit arrays, which then replace the compressed form.
    """

    category_counts: Array
    n_outputs: int
    _source: list[Tree] | CompressedTrees | BitPackedTrees = field(init=False, repr=False)

    @cached_property
    def compressed_parts(self) -> list[CompressedTrees]:
        """The same trees, if they came from several workers in this form. Storing them then takes less time."""
        return []

    @classmethod
    def of(cls, trees: list[Tree], category_counts: Array, n_outputs: int) -> Self:
        ensemble = cls(category_counts, n_outputs)
        ensemble._source = trees
        return ensemble

    @cached_property
    def trees(self) -> list[Tree]:
        return list(self._source)

    @property
    def n_trees(self) -> int:
        return len(self._source)

    @cached_property
    def summary(self) -> EnsembleSummary:
        return summary_of(self._source, self.category_counts, self.n_outputs)

    def with_trees(self, trees: list[Tree]) -> Self:
        return self.of(trees, self.category_counts, self.n_outputs)

    def total(self, matrix: Matrix, n_jobs: int | None, start: Floats | None = None, divisor: float = 1.0) -> Floats:
        """(n_rows, n_outputs): the one row of `start` plus the sum over the trees, over `divisor`."""
        start = self._zeros if start is None else start
        if matrix.shape[0] == 1:
            row = float_matrix(matrix)
            if (predictor := self._packed) and (total := predictor.row_sums(row, start, divisor)) is not None:
                return total
            total = start.copy()
            self._general.add_outputs(row, ALL_SELECTED, 0, total, checks=False)
            return total if divisor == 1.0 else total / divisor
        if 1 < matrix.shape[0] <= _MOST_UNPACKED_ROWS and next(self._calls) == 0 and self._is_slow_to_pack:
            sums = start.repeat(matrix.shape[0], axis=0)
            for tree in self._source:
                add_outputs_once([tree], matrix, ALL_SELECTED, 0, sums)
            return sums / divisor
        return self._summed(matrix, n_jobs, start, divisor)

    def row_shortcut(self, start: Floats | None = None, divisor: float = 1.0, link: Link = IDENTITY) -> Shortcut:
        """The quick ways to the `link` of `total`. Only packed trees have one for a single row."""
        start = self._zeros if start is None else start

        def for_row(row_format: RowFormat, owner: object, n_dimensions: int) -> RowFunction:
            if (predictor := self._packed) is None:
                return lambda _: None
            plan = Pinned(predictor.row_plan(row_format, start, divisor, link, n_dimensions), owner).reference
            return MethodType(compiled_answer(plan), plan)  # which is called sooner than a `partial`

        def answer_batch(rows: Array, n_jobs: int | None) -> Floats | None:
            with suppress(InfinityError):
                sums = self._summed(rows, n_jobs, start, divisor, checks=True)
                return sums if link is IDENTITY else link.apply(sums).reshape(len(rows), -1)
            return None

        return Shortcut(for_row, answer_batch, lambda: self.summary.is_used)

    def sum_selected(self, matrix: Matrix, n_jobs: int | None, selected: Array) -> Floats:
        """(n_rows, n_outputs): the sum over the trees with `selected[tree, row]`."""
        return self._summed(matrix, n_jobs, self._zeros, 1.0, selected)

    def outputs_by_tree(self, matrix: Matrix, n_jobs: int | None) -> Floats:
        """(n_rows, n_trees, n_outputs): every tree's own outputs."""
        outputs = self._summed(matrix, n_jobs, np.zeros(self.n_trees * self.n_outputs), 1.0, tree_stride=self.n_outputs)
        return outputs.reshape(-1, self.n_trees, self.n_outputs)

    def _summed(
        self,
        matrix: Matrix,
        n_jobs: int | None,
        start: Floats,
        divisor: float,
        selected: Array = ALL_SELECTED,
        tree_stride: int = 0,
        checks: bool = False,
    ) -> Floats:
        """Tree t adds output k to column t * tree_stride + k, for the rows with `selected[t, row]`, or all rows.

        With `checks`, the rows may hold infinity, which raises `InfinityError`.
        """
        (n_rows, width), sums = matrix.shape, np.empty((matrix.shape[0], start.size))
        is_fractional = self.summary.has_fractional_nodes  # then each block has the predictor that its rows need
        block_rows = 0 if is_fractional else (self._packed or self._general).block_rows  # built before the threads
        building = threading.Lock()  # or each thread would expand the trees to build the same predictor

        def fill(block: slice) -> None:
            rows, block_sums = matrix[block], sums[block]
            block_sums[:] = 0.0 if start is self._zeros else start  # a number is spread far faster than a short row
            is_shared = is_fractional and _has_missing(rows)
            with building:
                predictor = self._general if is_shared else self._packed or self._general
            predictor.add_outputs(rows, selected[:, block].copy(), tree_stride, block_sums, checks)
            if divisor != 1.0:
                block_sums /= divisor

        n_threads = thread_count(n_jobs) if n_rows * (self.n_trees + 2) >= LEAST_THREADED_PAIRS else 1
        run_on_threads(fill, cached_blocks(n_rows, width, n_threads, block_rows), n_threads)
        return sums

    @cached_property
    def _calls(self) -> Iterator[int]:
        return itertools.count()

    @property
    def _is_slow_to_pack(self) -> bool:
        if "_packed" in vars(self) or not isinstance(self._source, list):  # expanding is the slow part
            return False
        return sum(len(tree.weight) for tree in self._source) > _LEAST_UNPACKED_NODES * self.n_trees

    @cached_property
    def _zeros(self) -> Floats:
        return np.zeros((1, self.n_outputs))

    @cached_property
    def _packed(self) -> PackedPredictor | None:
        packed = packing.pack(self._source, self.summary, self.category_counts, self.n_outputs)
        predictor = None if packed is None else PackedPredictor(packed)
        if predictor and not isinstance(self._source, list):
            return_freed_memory()
        return predictor

    @cached_property
    def _general(self) -> JoinedPredictor:
        if isinstance(self._source, CompressedTrees) and "trees" not in vars(self):
            self._require_room_to_join()
            self._source = BitPackedTrees.of(list(self._source))
            return_freed_memory()
        joined = self._source.joined if isinstance(self._source, BitPackedTrees) else self.joined
        return JoinedPredictor(joined, len(self.category_counts))

    @cached_property
    def joined(self) -> JoinedTrees:
        self._require_room_to_join()
        return join(vars(self).get("trees") or list(self._source))

    def _require_room_to_join(self) -> None:
        require_memory(_JOINING_BYTES * int(self.summary.n_nodes.sum()))

    def joined_groups(self) -> Iterator[JoinedTrees]:
        """All the trees. Loaded ones stay expanded only from the second call, as a server's warm-up makes one."""
        if isinstance(self._source, list) or next(self._joinings) > 0:
            yield self.joined
            return
        trees = iter(self._source)
        for n_trees in np.unique(self.summary.n_nodes.cumsum() // _GROUP_NODES, return_counts=True)[1].tolist():
            yield join(list(itertools.islice(trees, n_trees)))
        return_freed_memory()

    @cached_property
    def _joinings(self) -> Iterator[int]:
        return itertools.count()

    def require_shape(self, category_counts: Array, n_outputs: int) -> None:
        """For a model that is being loaded: these trees must fit its schema and classes."""
        fits = self.n_outputs == n_outputs and np.array_equal(self.category_counts, category_counts)
        require(fits and self.n_trees, "its trees do not match its columns and classes")

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("category_counts", "n_outputs", "_source")}

    def get_state(self) -> Mapping[str, Any]:
        source = list(self._source) if isinstance(self._source, BitPackedTrees) else self._source
        trees = _compressed_if_many(source, self.compressed_parts)
        return {"compressed": trees} if isinstance(trees, CompressedTrees) else Columns(trees)

    def set_state(self, state: dict[str, Any]) -> None:
        require(self.category_counts.dtype == np.int32 and self.category_counts.ndim == 1, "the trees' features")
        require(type(self.n_outputs) is int, "the trees' number of outputs")
        trees = state["compressed"] if "compressed" in state else from_columns(state)
        require("compressed" not in state or isinstance(trees, CompressedTrees), "its trees")
        self.summary = summary_of(self._checked(trees), self.category_counts, self.n_outputs)
        self._source = _compressed_if_many(trees)

    def _checked(self, trees: Iterable[Tree]) -> Iterator[Tree]:
        for tree in trees:
            check_tree(tree, self.category_counts, self.n_outputs)
            yield tree


def _compressed_if_many(
    trees: list[Tree] | CompressedTrees, parts: Sequence[CompressedTrees] = ()
) -> list[Tree] | CompressedTrees:
    if isinstance(trees, list) and sum(len(tree.weight) for tree in trees) >= _LEAST_COMPRESSED_NODES:
        return CompressedTrees.of(trees, parts)
    return trees
