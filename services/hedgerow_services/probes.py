"""A few invented rows with a version's answers to them, by which a server proves that it runs the model right."""

from typing import Any

import numpy as np
from scipy import sparse

from hedgerow.arrays import Floats, Matrix
from hedgerow.data.schema import Schema
from hedgerow.errors import InputError, ModelFileError
from hedgerow.estimator import Estimator

TOLERANCE = 1e-4
"""How far an answer may be from the stored one, as a share of the largest stored answer.

Kernel models compute in float32, where the order of a sum, which differs between processors and BLAS builds, shows in
about the sixth digit.
"""

_N_ROWS = 8
_SPARSE_ENTRIES = 32


def make_probes(model: Estimator) -> dict[str, Any]:
    """Encoded rows drawn from the schema alone, so that none is a training row, and their outputs, as JSON values."""
    rng = np.random.default_rng(0)
    schema = model.schema_
    probes = _sparse_rows(schema, rng) if schema.ranges is None and schema.all_numbers else _dense_rows(schema, rng)
    matrix = probe_matrix(model, probes)
    try:
        return probes | {"outputs": _as_json(model.predict_encoded(matrix))}
    except InputError:  # a precomputed kernel takes no missing values
        whole = np.nan_to_num(matrix)
        return {"values": whole.tolist(), "outputs": _as_json(model.predict_encoded(whole))}


def probe_matrix(model: Estimator, probes: dict[str, Any]) -> Matrix:
    values = np.array(probes["values"], np.float64)
    if "columns" not in probes:
        return values
    indptr = np.arange(len(values) + 1) * values.shape[1]
    matrix = sparse.csr_array((values.ravel(), np.ravel(probes["columns"]), indptr), (len(values), model.schema_.width))
    matrix.check_format()
    return matrix


def check_probes(model: Estimator, probes: dict[str, Any]) -> None:
    """Raise `ModelFileError` unless the model gives the stored answers here."""
    matrix, expected = probe_matrix(model, probes), np.array(probes["outputs"], np.float64)
    if matrix.shape[1] != len(model.schema_.features):
        raise ModelFileError("its probe rows do not have the model's features")
    allowed = TOLERANCE * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    # One row may take other code than several do.
    for rows in (slice(None), slice(1)):
        found = model.predict_encoded(matrix[rows])
        if found.shape != expected[rows].shape or not np.allclose(found, expected[rows], 0, allowed, equal_nan=True):
            raise ModelFileError(
                f"its answers to the probe rows differ from the stored ones by more than {allowed:.2g}"
            )


def _dense_rows(schema: Schema, rng: np.random.Generator) -> dict[str, Any]:
    counts = schema.category_counts
    share = rng.random((_N_ROWS, len(counts)))
    low, high = (-1.0, 1.0) if schema.ranges is None else np.nan_to_num(schema.ranges)
    rows = np.where(counts > 0, np.floor(share * counts), (1 - share) * low + share * high)
    rows[-1, ::2] = rows[-2, 1::2] = np.nan
    return {"values": _as_json(rows)}


def _sparse_rows(schema: Schema, rng: np.random.Generator) -> dict[str, Any]:
    n_entries = min(_SPARSE_ENTRIES, schema.width)
    columns = [np.sort(rng.choice(schema.width, n_entries, replace=False)).tolist() for _ in range(_N_ROWS)]
    return {"columns": columns, "values": rng.random((_N_ROWS, n_entries)).tolist()}


def _as_json(numbers: Floats) -> Any:
    """Nested lists, with None for what is not finite."""
    return np.where(np.isfinite(numbers), numbers, np.array(None)).tolist()
