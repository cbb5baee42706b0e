"""The problems that one fit poses to the dual solver, and the way back from their variables to its points."""

import numpy as np

from hedgerow.arrays import Array, Floats, Integers, Record
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.csr import CSRArrays

# A problem's rows are two runs of points. The second is the negative class, and is empty for regression.
PROBLEM = np.dtype(
    [(name, "i8") for name in ("start", "stop", "other_start", "size", "first_alpha")]
    + [(name, "i8") for name in ("steps", "inseparable", "converged")]
    + [(name, "f8") for name in ("bias", "gap", "noise", "squared_norm", "evaluations")]
)


def one_vs_one_problems(class_sizes: Integers) -> Array:
    """One problem for each pair of classes, whose points lie one class after another."""
    problems = np.zeros(len(class_sizes) * (len(class_sizes) - 1) // 2, PROBLEM)
    _pair_classes(class_sizes, problems)
    return problems


@kernel()
def _pair_classes(class_sizes: Integers, problems: Array) -> None:
    pair = start = n_alphas = 0
    for first in range(len(class_sizes)):
        stop = other_start = start + class_sizes[first]
        for second in range(first + 1, len(class_sizes)):
            problem = problems[pair]
            problem.start, problem.stop, problem.other_start = start, stop, other_start
            problem.size, problem.first_alpha = class_sizes[first] + class_sizes[second], n_alphas
            other_start += class_sizes[second]
            n_alphas += problem.size
            pair += 1
        start = stop


def regression_problem(n_points: int) -> Array:
    problems = np.zeros(1, PROBLEM)
    problems["stop"] = problems["size"] = n_points
    return problems


@subroutine(inline=True)
def point_of(problem: Record, variable: int) -> int:
    """The point that a problem's variable stands for."""
    point: int = problem.start + variable
    return point if point < problem.stop else point + problem.other_start - problem.stop


def alphas_by_point(alphas: Floats, problems: Array) -> CSRArrays:
    """The problems' variables, which lie end to end, as a sparse (n_problems, n_points) matrix."""
    count = np.count_nonzero(alphas)
    by_point = CSRArrays(np.zeros(len(problems) + 1, np.int64), np.empty(count, np.int32), np.empty(count))
    _list_nonzeros(alphas, problems, *by_point)
    return by_point


@kernel()
def _list_nonzeros(alphas: Floats, problems: Array, indptr: Array, indices: Array, data: Floats) -> None:
    count = 0
    for position in range(len(problems)):
        problem = problems[position]
        for variable in range(problem.size):
            alpha = alphas[problem.first_alpha + variable]
            if alpha != 0:
                indices[count], data[count] = point_of(problem, variable), alpha
                count += 1
        indptr[position + 1] = count
