"""The LIBSVM text format, which stays sparse.

Index i is column i, whether a file counts from 0 or from 1. Guessing from the lowest index would shift every
column of a prediction file that happens not to use the first one.
"""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from scipy import sparse
from sklearn.datasets import load_svmlight_file

from hedgerow.data.table import Table
from hedgerow.errors import InputError
from hedgerow_services.files.source import line_blocks
from hedgerow_services.wire import SparseRows

LABEL = "label"
BLOCK_BYTES = 1 << 23


def read_sparse(path: Path, first_index: int) -> SparseRows:
    matrix, labels = _parse(path.read_bytes(), first_index, 1)
    return _with_labels(matrix, labels)


def sparse_batches(path: Path, first_index: int, width: int, notes: list[str]) -> Iterator[SparseRows]:
    """Rows of a model's width. A column beyond it was zero in every training row, and so is left out."""
    first_row = 1
    note = f"left out indices above {width - 1 + first_index}, which the model has never seen"
    with path.open("rb") as file:
        for content in line_blocks(file, BLOCK_BYTES):
            matrix, labels = _parse(content, first_index, first_row)
            if matrix.shape[1] > width and note not in notes:
                notes.append(note)
            matrix.resize(len(labels), width)
            yield _with_labels(matrix, labels)
            first_row += content.count(b"\n")


def _with_labels(matrix: Any, labels: Any) -> SparseRows:
    return replace(SparseRows.from_scipy(matrix), columns=Table({LABEL: labels}))


def _parse(content: bytes, first_index: int, first_row: int) -> tuple[Any, Any]:
    """The matrix and labels of some lines. An error is traced to its row by halving."""
    try:
        matrix, labels = load_svmlight_file(io.BytesIO(content), zero_based=first_index == 0)
    except (ValueError, OverflowError) as error:
        lines = content.splitlines(keepends=True)
        if len(lines) > 1:
            half = len(lines) // 2
            _parse(b"".join(lines[:half]), first_index, first_row)
            _parse(b"".join(lines[half:]), first_index, first_row + half)
        raise InputError(f"row {first_row} is not a label followed by index:value pairs ({error})") from None
    return sparse.csr_array(matrix), labels
