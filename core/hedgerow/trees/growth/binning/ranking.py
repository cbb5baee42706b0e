"""Building a `RankedTable`, a block of columns at a time."""

from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from hedgerow.allocation import Slabs
from hedgerow.arrays import Array, Floats, Matrix
from hedgerow.errors import InputError
from hedgerow.progress import Progress
from hedgerow.threads import row_blocks, run_on_threads, run_parallel, thread_count
from hedgerow.trees.growth.binning.blocks import BLOCK_CELLS, by_columns, column_blocks, take_block
from hedgerow.trees.growth.binning.cells import MatrixCells
from hedgerow.trees.growth.binning.columns import rank_columns
from hedgerow.trees.growth.binning.table import COMPRESSED, FEATURE, UNRANKED, CompressedBins, RankedTable

Form: TypeAlias = Literal["ranked", "unranked", "compressed"]
"""A table with every rank; one whose numbers are unranked; or one that may also have compressed features."""

MAX_SPARSE_CELLS = 2**32  # a column that is not compressed takes at least a byte per cell, zero or not
_CACHED_CELLS = 1 << 15
_LEAST_SHARED_CELLS = 1 << 18  # on fewer, threads would only wait for each other in Python
_BYTES_PER_CELL = 21  # of `columns`, `values`, `counts` and `bins` in a `RankedBlock`
_COLUMNS_PER_THREAD = 5  # a column that is being ranked takes about as much memory as so many take in the matrix
_MAX_COMPRESSED_SHARE = 1 / 16  # of a column's rows that are not zero
_LEAST_COMPRESSED = 128  # columns; fewer are quicker to sum as dense ones


def rank_table(
    matrix: Matrix, category_counts: Array, max_bins: int, n_jobs: int | None, progress: Progress, form: Form = "ranked"
) -> RankedTable:
    """Rank and bin every column of an encoded (n_rows, n_features) matrix. `category_counts` is 0 for numbers."""
    (n_rows, n_features), source = matrix.shape, by_columns(matrix)
    is_whole = ~_to_compress(source, category_counts) if form == "compressed" else np.ones(n_features, np.bool_)
    n_whole, whole_starts = int(is_whole.sum()), _starts(is_whole)
    if sparse.issparse(matrix) and n_rows * n_whole > MAX_SPARSE_CELLS:
        raise InputError(
            f"trees take sparse tables of up to {MAX_SPARSE_CELLS:,} cells, and this one has {n_rows:,} x "
            f"{n_features:,}: use gradient boosting, a linear model, or fewer columns"
        )
    bins, compressed = np.empty((n_whole, n_rows), np.uint8), CompressedBins()
    if n_whole < n_features:
        stored_rows = source.indices.astype(np.int32, copy=False)
        compressed = CompressedBins(source.indptr.astype(np.int64), stored_rows, np.empty(source.nnz, np.uint8))
    features = np.zeros(n_features, FEATURE)
    features["n_categories"], features["first_cell"] = (
        category_counts,
        np.where(is_whole, whole_starts * n_rows, COMPRESSED),
    )
    may_have_ranks, blocks = (category_counts > 0) | (form == "ranked"), column_blocks(source, is_whole)
    n_jobs = n_jobs if n_rows * n_features >= _LEAST_SHARED_CELLS else 1
    n_threads = min(thread_count(n_jobs), len(blocks), max(n_features // _COLUMNS_PER_THREAD, 2))
    # Allocated here, since the memory that a pool's thread frees stays with that thread
    n_bytes = _BYTES_PER_CELL * (min(max(n_rows, BLOCK_CELLS), n_rows * n_features) + n_features + 2)
    workspaces = [np.empty(n_bytes, np.uint8) for _ in range(n_threads)]

    def rank_block(block: slice) -> tuple[Array, Floats, Array]:
        progress.report(block.start / n_features, "ranking columns")
        workspace = workspaces.pop()
        empty = Slabs(0, first=workspace).empty
        taken = take_block(source, block, empty)
        ranked = rank_columns(taken, features[block], max_bins, form == "ranked", empty)
        whole_bins = taken.by_row(ranked.bins, is_whole[block])
        bins[whole_starts[block.start] :][: len(whole_bins)] = whole_bins
        if taken.stored is not None and len(compressed.bins):
            compressed.bins[source.indptr[block.start] : source.indptr[block.stop]] = ranked.bins[taken.stored[0]]
        workspaces.append(workspace)
        has_ranks = (ranked.features["n_values"] > ranked.features["n_bins"]) & may_have_ranks[block]
        return taken.by_row(ranked.ranks, has_ranks), ranked.values, ranked.first_rank

    rank_parts, *others = _unzip(run_on_threads(rank_block, blocks, n_threads))
    workspaces.clear()
    values, first_rank = map(_concatenate_freeing, others)
    ranks = _concatenate_transposed(rank_parts, n_jobs)
    has_row_bins = form == "ranked" and bins.size > _CACHED_CELLS
    row_bins = _concatenate_transposed([bins], n_jobs) if has_row_bins else np.empty((0, 0), np.uint8)
    _set_starts(features, may_have_ranks)
    first_positions = np.repeat(features["value_start"], features["n_bins"] + 1) + first_rank
    first_value = values.take(first_positions, mode="clip") if len(values) else np.zeros(len(first_rank))
    cells = MatrixCells.of(matrix) if UNRANKED in features["rank_start"] else MatrixCells()
    return RankedTable(
        n_rows, features, bins, row_bins, ranks.shape[1], ranks, values, first_rank, first_value, compressed, cells
    )


def _to_compress(source: Matrix, category_counts: Array) -> Array:
    """Flags for the numbers that are nearly always zero, if they are many."""
    if not sparse.issparse(source):
        return np.zeros(len(category_counts), np.bool_)
    is_rare = (np.diff(source.indptr) < _MAX_COMPRESSED_SHARE * source.shape[0]) & (category_counts == 0)
    flags: Array = is_rare & (np.count_nonzero(is_rare) >= _LEAST_COMPRESSED)
    return flags


def _set_starts(features: Array, may_have_ranks: Array) -> None:
    is_coarse = features["n_values"] > features["n_bins"]
    features["rank_start"] = np.where(may_have_ranks, _starts(is_coarse & may_have_ranks), UNRANKED)
    features["rank_start"][~is_coarse] = -1
    features["value_start"] = _starts(features["n_values"])
    features["bin_start"] = _starts(features["n_bins"] + 1)
    features["category_start"] = _starts(features["n_categories"])


def _starts(sizes: Array) -> Array:
    """Where each of some consecutive ranges of these sizes starts."""
    return np.cumsum(sizes, dtype=np.int64) - sizes


def _unzip(blocks: list[tuple[Array, Floats, Array]]) -> list[list[Array]]:
    """The blocks' arrays by kind. Empties `blocks`, so that each array has one owner left."""
    kinds = [list(kind) for kind in zip(*blocks, strict=True)]
    blocks.clear()
    return kinds


def _concatenate_freeing(parts: list[Array]) -> Array:
    """`np.concatenate` that frees each part once it is copied, so that memory never holds both in full."""
    end = sum(map(len, parts))
    joined = np.empty((end, *parts[0].shape[1:]), parts[0].dtype)
    while parts:
        part = parts.pop()
        joined[end - len(part) : end] = part
        end -= len(part)
    return joined


def _concatenate_transposed(parts: list[Array], n_jobs: int | None) -> Array:
    """`np.concatenate(parts).T` in C order, copied in tiles that fit the cache."""
    joined = np.empty((parts[0].shape[1], sum(map(len, parts))), parts[0].dtype)

    def copy(rows: slice) -> None:
        joined[rows] = np.concatenate([part[:, rows] for part in parts]).T

    tiles = row_blocks(len(joined), max(250, 4 * BLOCK_CELLS // joined.shape[1])) if joined.size else []
    run_parallel(copy, tiles, n_jobs)
    return joined
