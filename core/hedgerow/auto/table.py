"""The rows as the members see them: sampled if they are too many, with learned features, and dealt into folds."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from hedgerow.arrays import Array, Floats, Integers, Matrix, fullest_columns
from hedgerow.auto.contrasts import Contrasts
from hedgerow.auto.embedding import Embedding
from hedgerow.auto.losses import Deviance, MemberLogLoss, MemberLoss, loss_for
from hedgerow.auto.target_means import RowsByValue
from hedgerow.data.dataset import Dataset
from hedgerow.data.latest_folds import LATEST_FOLDS
from hedgerow.data.learning import encoded_by, learn_features, target_features
from hedgerow.data.schema import Schema
from hedgerow.data.time_features import without_time_features
from hedgerow.ensembles.members import table_schema
from hedgerow.errors import InputError
from hedgerow.progress import Progress
from hedgerow.selection.splits import Split, numbered
from hedgerow.selection.time_settings import is_better_undated
from hedgerow.storage.tags import stored_record
from hedgerow.threads import row_blocks, run_parallel

MOST_DENSE_FEATURES = 1000  # of sparse rows, only the linear members read more

_NO_ROWS = np.empty(0, np.intp)
_HELD_OUT_SHARE, _MOST_HELD_OUT_ROWS = 0.15, 50_000
_LEAST_ROWS_OF_A_CLASS = 0.2  # in a sample, as a share of what equal classes would have
_BLOCK_ROWS = 4096


@stored_record("AutoLayout")
@dataclass(frozen=True)
class FoldPlan:
    """All that a worker needs in order to make the same `FoldedTable` from the same rows."""

    seed: int
    metric: str
    n_folds: int  # 1 holds some rows out
    max_rows: int
    max_folds: int = 100  # that are fitted, the last ones first
    halves_validation: bool = False  # keeps half of the validation rows unseen, for a recorded score


class Fold(NamedTuple):
    fitted: Integers
    held: Integers  # none for the model of all the rows
    is_served: bool  # a model that lacks the latest rows, or a class, only tells how to stop and blend


@dataclass(frozen=True, eq=False)
class FoldedTable:
    encoded: Matrix  # the training rows, and then any validation rows
    dense_features: Integers | None  # those in `data`, if not all
    data: Dataset  # dense, with weights of mean 1, and the target less `centre` over `unit`
    folds: list[Fold]  # the last one fits every training row
    fold_data: list[Dataset]  # `data`, in which each fold has learned from its own rows any features of the target
    held_data: Dataset  # the `held` rows with their own targets and weights
    held_numbers: Integers  # their numbers among the validation rows if there are any, else among the training rows
    loss: MemberLoss
    centre: float
    unit: float

    @classmethod
    def of(cls, whole: Dataset, plan: FoldPlan, n_jobs: int | None, progress: Progress) -> Self:
        data, numbers = _sampled(replace(whole, validation=None), plan.max_rows, plan.seed)
        data = data.with_copies()
        folds = _folds(data, plan) if whole.validation is None else []
        data, by_fold = _learn_features(data, folds[:-1], n_jobs, progress)
        encoded, y, weights = data.X, data.y, _of_mean_one(data.row_weights)
        if whole.validation is None:
            held = np.concatenate([fold.held for fold in folds])
            held_data, held_numbers = data.take(held), numbers[held]
        else:
            consulted = Split(plan.seed).row_numbers(whole)[0].validation if plan.halves_validation else None
            numbers = np.arange(len(whole.validation)) if consulted is None else consulted.X
            held_data, places = _sampled(whole.validation.take(numbers), _MOST_HELD_OUT_ROWS, plan.seed)
            held_data, held_numbers = encoded_by(data.schema, held_data.with_copies()), numbers[places]
            stack: Any = np.vstack if isinstance(encoded, np.ndarray) else partial(sparse.vstack, format="csr")
            encoded, y = stack([encoded, held_data.X]), np.append(y, held_data.y)
            weights = np.append(weights, _of_mean_one(held_data.row_weights))
            folds = [Fold(np.arange(len(data)), np.arange(len(data), len(y)), True)]
        loss = loss_for(plan.metric, data.n_classes)
        centre, unit = _scale_of(data.y, weights[: len(data)], loss)
        y = y if data.n_classes else y / unit - centre / unit
        is_wide = sparse.issparse(encoded) and encoded.shape[1] > MOST_DENSE_FEATURES
        features = np.sort(fullest_columns(encoded, MOST_DENSE_FEATURES)) if is_wide else None
        dense = encoded if features is None else encoded[:, features]
        dense = dense if isinstance(dense, np.ndarray) else dense.toarray()
        schema = data.schema if features is None else Schema(len(features), named=False)
        own = Dataset(schema, dense, y, data.classes, weights, time=data.time, copies_sought=True)
        if is_better_undated(own, progress.part(1.0, 1.0)):
            own = without_time_features(own)
        fold_data = [_with_features(own, learned) for learned in by_fold] + [own] * (len(folds) - len(by_fold))
        return cls(encoded, features, own, folds, fold_data, held_data, held_numbers, loss, centre, unit)

    @property
    def schema(self) -> Schema:
        """That of the finished model."""
        return self.held_data.schema

    @property
    def targets(self) -> Array:
        """In their own units, to within rounding."""
        return self.data.y if self.data.n_classes else self.centre + self.unit * self.data.y

    @property
    def sample_rows(self) -> Dataset:
        """A few rows on which to time a model."""
        rows = np.arange(min(len(self.data), 50))
        return Dataset(self.schema, self.encoded[rows], self.data.y[rows], self.data.classes)

    @cached_property
    def held(self) -> Integers:
        """The rows that some fold holds out, in the order of the folds."""
        return np.concatenate([fold.held for fold in self.folds])

    @cached_property
    def embedding(self) -> Embedding:
        return Embedding.of(self.data.X, self.data.schema.category_counts)

    @property
    def n_versions(self) -> int:
        """How many different tables `fold_data` holds."""
        return 1 + sum(data is not self.data for data in self.fold_data)

    # Each of these takes one of `fold_data`, and keeps its result there.

    def embedded(self, data: Dataset) -> Array:
        def transform() -> Array:
            columns = np.empty((len(data), self.embedding.width), np.float32)
            for block in row_blocks(len(columns), _BLOCK_ROWS):
                columns[block] = self.embedding.transform(data.X[block])
            return columns

        return data.cached("embedded", transform)

    def with_contrasts(self, data: Dataset, contrasts: Contrasts) -> Dataset:
        key = f"contrasts {contrasts.pairs.tolist()}"
        return data.cached(key, lambda: with_numbers(data, contrasts.transform(data.X)))

    def by_value(self, data: Dataset, pairs: Integers) -> RowsByValue:
        key = f"rows by value {pairs.tolist()}"
        return data.cached(key, lambda: RowsByValue.of(data.X, pairs, self.loss.outcomes(data.y), data.row_weights))


def with_numbers(data: Dataset, numbers: Floats) -> Dataset:
    """A copy with further features."""
    schema = table_schema([*(feature.categories for feature in data.schema.features), *[()] * numbers.shape[1]])
    return replace(data, schema=schema, X=np.hstack([data.X, numbers]), derived={})


def _learn_features(
    data: Dataset, folds: list[Fold], n_jobs: int | None, progress: Progress
) -> tuple[Dataset, list[dict[str, Floats]]]:
    """The data with the features of text and many categories, and those that each fold learns from its fitted rows.

    Features that were cross-fitted once, on all the rows, would leak: within a category, a fitted row's mean falls as
    its own fold's targets rise, and a model that learns this reads the held-out targets off their rows' means.
    """
    if data.schema.is_learned:
        return data, []

    def learn(place: int) -> Any:
        part = progress.part(place / (len(folds) + 1), (place + 1) / (len(folds) + 1))
        if not place:
            return learn_features(data, part, keep_all_common=True)
        return target_features(data, folds[place - 1].fitted, part)

    learned, *by_fold = run_parallel(learn, range(len(folds) + 1), n_jobs)
    return learned, by_fold


def _with_features(data: Dataset, learned: dict[str, Floats]) -> Dataset:
    """The data with a fold's own values of the features of the target. One in which it found no signal is missing."""

    def varies(values: Floats) -> bool:
        return bool(np.fmin.reduce(values) < np.fmax.reduce(values))

    features = data.schema.features
    replaced = [place for place, feature in enumerate(features) if feature.from_target and varies(data.X[:, place])]
    if not replaced:
        return data
    matrix = data.X.copy(order="K")
    for place in replaced:
        values = learned.get(features[place].name)
        matrix[:, place] = values if values is not None and varies(values) else np.nan
    return replace(data, X=matrix, derived={})


def _sampled(data: Dataset, most: int, seed: int) -> tuple[Dataset, Integers]:
    """About `most` of the rows that have weight, and their numbers. A rare class keeps more, with lower weights."""
    rows = np.flatnonzero(data.row_weights)
    if len(rows) <= most:
        return (data if len(rows) == len(data) else data.take(rows).splittable()), rows
    chances = np.full(1, most / len(rows))
    if data.n_classes:
        counts = np.maximum(np.bincount(data.y[rows], minlength=data.n_classes), 1)
        chances = np.clip(max(_LEAST_ROWS_OF_A_CLASS * most / data.n_classes, 20) / counts, chances, 1.0)[data.y[rows]]
    is_drawn = np.random.default_rng(seed).random(len(rows), np.float32) < chances
    sample = data.take(rows[is_drawn])
    if data.n_classes and np.ptp(chances):
        sample = sample.with_weights(sample.row_weights / chances[is_drawn])
    return sample.splittable(), rows[is_drawn]


def _folds(data: Dataset, plan: FoldPlan) -> list[Fold]:
    """The folds, and last one that holds nothing out."""
    everything = Fold(np.arange(len(data)), _NO_ROWS, True)
    try:
        if plan.n_folds > 1:
            pairs = data.fold_rows(plan.n_folds, plan.seed)
        else:
            fitted, held = numbered(data).hold_out(min(_HELD_OUT_SHARE, _MOST_HELD_OUT_ROWS / len(data)), plan.seed)
            pairs = [(fitted.X, held.X)]
    except InputError:
        if data.has_groups_or_time:
            raise
        return [everything]
    pairs = pairs[-(plan.max_folds if data.time is None else min(plan.max_folds, LATEST_FOLDS)) :]
    folds = [Fold(fitted, held, data.time is None) for fitted, held in pairs]
    return [*(_of_known_classes(folds, data) if data.n_classes and data.has_groups_or_time else folds), everything]


def _of_known_classes(folds: list[Fold], data: Dataset) -> list[Fold]:
    """Without the held-out rows of a class that their fold never fitted, which can neither stop nor weigh a member."""
    known = [fold.held[np.isin(data.y[fold.held], data.y[fold.fitted])] for fold in folds]
    if 2 * sum(map(len, known)) <= sum(len(fold.held) for fold in folds):
        rule, part = ("group", "group") if data.time is None else ("time", "period")
        raise InputError(
            f"the classes coincide with the {part}s: most held-out rows are of a class that the fitted rows lack, so "
            f"no model can be chosen or scored. Leave {rule} out, or give each class rows from more than one {part}"
        )
    return [
        Fold(fold.fitted, held, fold.is_served and len(held) == len(fold.held))
        for fold, held in zip(folds, known, strict=True)
        if len(held)
    ]


def _of_mean_one(weights: Floats) -> Floats:
    scaled: Floats = weights / weights.max()
    return scaled / float(scaled.mean())


def _scale_of(y: Array, weights: Floats, loss: MemberLoss) -> tuple[float, float]:
    """The centre and the unit of the target. They are found on a scale where no square overflows or vanishes."""
    if isinstance(loss, MemberLogLoss):
        return 0.0, 1.0
    if not np.ptp(y) and not isinstance(loss, Deviance):
        return float(y[0]), 1.0
    exponent = math.frexp(np.abs(y).max())[1]
    scaled = np.ldexp(y, -exponent)
    mean = float(np.average(scaled, weights=weights))
    if isinstance(loss, Deviance):
        return 0.0, math.ldexp(mean, exponent) or 1.0
    deviation = math.sqrt(np.average(np.square(scaled - mean), weights=weights))
    return math.ldexp(mean, exponent), math.ldexp(deviation, exponent) or 1.0
