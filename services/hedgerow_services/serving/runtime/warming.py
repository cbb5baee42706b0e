"""Running a loaded version once in every way, so that no request waits for the compiler, and measuring it."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from hedgerow.arrays import Matrix
from hedgerow.data.inputs.dicts import compiled_reader
from hedgerow.data.inputs.ranges import has_infinity
from hedgerow.errors import InputError
from hedgerow.selection.decision import inner_model
from hedgerow.storage.palette import palette_of
from hedgerow_services.serving.runtime.served_model import ABILITIES, INLINE_SECONDS, ServedModel

_TIMED_ROWS = 32
_WARMING_ROWS = 256  # enough for the loops that take rows in blocks
_COVERAGE = 0.9


def warm(model: ServedModel, matrix: Matrix) -> None:
    """`matrix` holds some encoded rows. This sets the model's `extra_bytes` and `inline_rows`.

    What a model refuses here is refused to the request that asks for it: intervals of a one-tree forest, say.
    """
    palette_of(np.zeros(1), 1)
    has_infinity(np.zeros((1, 1)))
    compiled_reader()
    for rows in _forms_of_rows(matrix, all_numbers=model.schema.all_numbers):
        with suppress(InputError):
            model.estimator.predict_encoded(rows)
            if "interval" in model.abilities:
                model.estimator.predict_interval_encoded(rows, _COVERAGE)
    for extra in model.abilities:
        with suppress(InputError):
            model.extra_bytes[extra] = _bytes_of_one_row(model, extra, matrix)
    model.inline_rows = _inline_rows(model, matrix)


def _forms_of_rows(matrix: Matrix, *, all_numbers: bool) -> list[Matrix]:
    """One of each form for which a model may have other code."""
    forms = [matrix[:1], _repeated(matrix, 2), _repeated(matrix, _WARMING_ROWS)]
    if all_numbers and isinstance(matrix, np.ndarray):
        forms += [sparse.csr_array(np.nan_to_num(rows)) for rows in forms]
    elif all_numbers:
        forms.append(matrix[:1].toarray())
    return [*forms, np.full((1, matrix.shape[1]), np.nan)]  # some trees take missing values by another way


def _bytes_of_one_row(model: ServedModel, extra: str, matrix: Matrix) -> int:
    """Found by asking for the extra. A path counts as nothing, since its size depends on the row."""
    give = getattr(model.estimator, ABILITIES[extra][0])
    if extra == "contributions":
        # Sampling needs no code but that of predictions, and on a wide table even one row of it is slow.
        base, _ = give(matrix[: 0 if inner_model(model.estimator).samples_contributions else 1])
        return int(base.nbytes * model.schema.width)
    result = give(matrix[:1], _COVERAGE) if extra == "interval" else give(matrix[:1])
    return 0 if extra == "paths" else int(result.nbytes)


def _inline_rows(model: ServedModel, matrix: Matrix) -> int:
    costly = (column for column in model.schema.described if column.costly_example)
    encoding = sum(_seconds(column.encode_cell, column.costly_example) for column in costly)
    one, several = (_seconds(model.estimator.predict_encoded, _repeated(matrix, count)) for count in (1, _TIMED_ROWS))
    return max(int(INLINE_SECONDS / (encoding + several / _TIMED_ROWS)), int(encoding + one < INLINE_SECONDS))


def _repeated(matrix: Matrix, n_rows: int) -> Matrix:
    return matrix[np.arange(n_rows) % matrix.shape[0]]


def _seconds(work: Callable[[Any], object], argument: object) -> float:
    """The processor time of some work, which unlike the time on the clock does not depend on other load."""
    times = []
    for _ in range(3):
        start = time.thread_time()
        work(argument)
        times.append(time.thread_time() - start)
    return max(min(times), 1e-6)
