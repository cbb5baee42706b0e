"""A job's work, judged before it starts: whether it can run beside a long job, and whether others should help.

The unit of work is one cell of the table read by one member of an ensemble. The estimate is rough, and need not be
more: `express.py` copes with a job that turns out longer.
"""

from collections.abc import Sequence

from hedgerow.catalogue import AUTO
from hedgerow.ensembles.combining.base import DEFAULT_NAMES
from hedgerow.estimator import Estimator
from hedgerow.selection.abilities import FitsInParts
from hedgerow.selection.fitting import MOST_PARTS
from hedgerow.selection.recipe import Recipe, SearchLimits
from hedgerow.selection.splits import default_folds
from hedgerow.tasks import Task
from hedgerow_services.store.records import DatasetRecord

MOST_SMALL_SECONDS = 10.0
_MOST_CELLS = 2_500_000  # 20 MB as numbers; this bounds the memory of a small job

_CELLS_PER_SECOND = 50_000_000  # on one core
_LEAST_COST_TO_SHARE = _CELLS_PER_SECOND  # below it, storing the parts would cost more than losing them
_LEAST_CELLS_PER_MEMBER = 2000  # what a member costs however small its table is
_LEAST_SECONDS_PER_FIT = 0.01
_USUAL_MEMBERS = 100  # of a model that an ensemble chooses for itself
_KERNEL_ROWS_PER_MEMBER = 100  # a kernel model's time grows with the square of the rows
_LEAST_AUTO_SECONDS, _AUTO_ROWS_PER_SECOND, _AUTO_CELLS_PER_SECOND = 2.0, 500, 20_000


def is_worth_sharing(cost: int) -> bool:
    return cost >= _LEAST_COST_TO_SHARE


def useful_helpers(recipe: Recipe, task: Task, table: DatasetRecord) -> int:
    """How many other workers are sure to have parts that need the whole table, as soon as the leader has read it."""
    model = recipe.candidates(task)[0].build(task, recipe.seed)
    if not isinstance(model, FitsInParts) or model.is_disjoint:
        return 0
    return min(model.n_estimators, MOST_PARTS) - 1 if is_worth_sharing(_n_cells(table) * model.n_estimators) else 0


def small_job_seconds(recipe: Recipe, task: Task, tables: Sequence[DatasetRecord]) -> float | None:
    """The time that a small job should take on one core, or None if the job is not small."""
    n_cells = sum(map(_n_cells, tables))
    if n_cells > _MOST_CELLS:
        return None
    n_rows, seconds = tables[0].rows, 0.0
    if recipe.algorithm == AUTO:
        until_no_gain = _LEAST_AUTO_SECONDS + n_rows / _AUTO_ROWS_PER_SECOND + n_cells / _AUTO_CELLS_PER_SECOND
        seconds = min(until_no_gain, (recipe.limits or SearchLimits()).seconds + _fit_seconds(_USUAL_MEMBERS, n_cells))
        return seconds if seconds <= MOST_SMALL_SECONDS else None
    n_fits = 1 + (recipe.folds or default_folds(n_rows))
    for candidate in recipe.candidates(task):
        seconds += n_fits * _fit_seconds(_count_members(candidate.build(task, recipe.seed), n_rows), n_cells)
        if seconds > MOST_SMALL_SECONDS:
            return None
    return seconds


def _n_cells(table: DatasetRecord) -> int:
    return max(table.rows * len(table.columns), table.size_bytes // 8)


def _fit_seconds(n_members: int, n_cells: int) -> float:
    return _LEAST_SECONDS_PER_FIT + min(n_members * max(n_cells, _LEAST_CELLS_PER_MEMBER), 2**63) / _CELLS_PER_SECOND


def _count_members(model: Estimator, n_rows: int) -> int:
    """How many single trees take about as long to fit as this model."""
    parameters = model.get_params(deep=False)
    if "kernel" in parameters:
        return 1 + n_rows // _KERNEL_ROWS_PER_MEMBER
    if "estimators" in parameters:
        counts = [_count_members(member, n_rows) for _, member in parameters["estimators"] or ()]
        return sum(counts) or len(DEFAULT_NAMES) * _USUAL_MEMBERS
    member = parameters.get("estimator")
    return int(parameters.get("n_estimators") or 1) * (1 if member is None else _count_members(member, n_rows))
