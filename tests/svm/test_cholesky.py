"""The blocked factorisation against LAPACK's."""

import numpy as np
import pytest
from scipy import linalg

from hedgerow.progress import Progress
from hedgerow.svm.cholesky import factorise, inverse_columns


@pytest.mark.parametrize("size", [1, 7, 64, 65, 200, 901])
def test_the_factor_is_lapacks_on_any_number_of_threads(size):
    rows = np.random.default_rng(size).normal(size=(size, 20))
    matrix = rows @ rows.T + 1e-3 * np.eye(size)
    one, three = matrix.copy(), matrix.copy()
    factorise(one, 1, Progress())
    factorise(three, 3, Progress())
    np.testing.assert_allclose(np.tril(one), linalg.cholesky(matrix, lower=True), atol=1e-8)
    np.testing.assert_array_equal(np.tril(one), np.tril(three))


@pytest.mark.parametrize("columns", [[0], [299], range(3, 300, 2)])
def test_columns_of_the_inverse_are_lapacks_whatever_lies_above_the_diagonal(columns):
    factor, columns = np.random.default_rng(0).normal(size=(300, 300)) + 20 * np.eye(300), np.array(columns)
    one, three = (inverse_columns(factor, columns, n_jobs, Progress()) for n_jobs in (1, 3))
    np.testing.assert_allclose(one, linalg.inv(np.tril(factor))[:, columns], atol=1e-12)
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("value", [-1.0, 0.0, np.nan])
@pytest.mark.parametrize("position", [0, 64, 300, 529])
def test_a_matrix_that_is_not_positive_definite_is_refused(position, value):
    matrix = np.eye(530)
    matrix[position, position] = value
    with pytest.raises(linalg.LinAlgError):
        factorise(matrix, 2, Progress())


@pytest.mark.parametrize("share", [0.0, 0.2, 0.7])
def test_a_stop_on_one_thread_ends_the_others_with_the_same_error(share):
    stops = [KeyboardInterrupt()]

    def hook(fraction, note):
        if fraction >= share and stops:
            raise stops.pop()

    with pytest.raises(KeyboardInterrupt):
        factorise(np.eye(900), 2, Progress(hook))
