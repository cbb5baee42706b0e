"""Making a model's reference from its training rows, or from other rows that are known to be ordinary."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.data.columns.base import Column
from hedgerow.data.columns.many_categories import ManyCategoriesColumn
from hedgerow.data.columns.text import TextColumn
from hedgerow.data.dataset import Dataset
from hedgerow.data.learning import cross_fitted, encoded_by
from hedgerow.data.schema import Schema
from hedgerow.errors import InputError
from hedgerow.estimator import Classifier, Estimator
from hedgerow.monitoring.counting import Binning
from hedgerow.monitoring.reference import MISSING, REST, UNSEEN, Histogram, Reference
from hedgerow.selection.splits import HELD_OUT_SHARE, numbered
from hedgerow.weighted import spread_rows

MOST_COLUMNS = 1024

_MOST_ROWS, _MOST_CELLS = 20_000, 2_000_000
_LEVELS = np.linspace(0, 1, 21)
_RARE_ROWS = 5  # a category with fewer suggests that there are others, which training missed
_COMMON_ROWS = 20
_LEAST_INDEPENDENT_ROWS = 100
_LARGEST_ROUNDED_SHARE = 0.3  # of the rows at one score, which the next fit might round the other way
_ROWS_TO_ANSWER = 500


def make_reference(
    model: Estimator,
    data: Dataset,
    answers: Array | None,
    importances: Mapping[str, float],
    *,
    is_training_data: bool,
    moving: Collection[str] = (),
) -> Reference:
    """`answers` are class positions or values for rows that the model was not fitted on, if there are any.

    The columns named in `moving` move on by nature, as dates do.
    """
    schema, rng = model.schema_, np.random.default_rng(0)
    columns = _watched_columns(schema, importances)
    n_rows = min(len(data), _MOST_ROWS, _MOST_CELLS // len(columns))
    rows = np.sort(rng.choice(len(data), n_rows, replace=False))
    matrix = encoded_by(schema, replace(data, validation=None).take(rows)).X
    # A learned score is more extreme on the rows that it was learned from than it will ever be again.
    scores = cross_fitted(data, rows) if is_training_data else {}
    total = sum(max(value, 0) for value in importances.values()) or 1
    histograms, split = [], _split_by_rule(data)
    for position, values in zip(columns, _first_features(schema, matrix, columns), strict=True):
        name = schema.columns[position].name
        first, *others = _column_histograms(schema, position, matrix, values, scores, name in moving)
        if schema.columns[position].categories:
            first = _with_unseen(first, schema.columns[position], data, position, split)
        histograms += [replace(each, importance=max(importances.get(name, 0), 0) / total) for each in (first, *others)]
    units = [len(np.unique(ids)) for ids in (data.groups, data.copies) if ids is not None]
    independent = min(n_rows, max(min(units, default=n_rows), _LEAST_INDEPENDENT_ROWS))
    return Reference([*histograms, _answer_histogram(model, matrix, answers)], independent)


def _watched_columns(schema: Schema, importances: Mapping[str, float]) -> list[int]:
    """Of a very wide table, the columns that matter most, and then the first ones."""
    if schema.width <= MOST_COLUMNS:
        return list(range(schema.width))
    positions = {column.name: position for position, column in enumerate(schema.described)}
    important = [positions[name] if positions else int(name[1:]) for name in importances]
    return sorted(list(dict.fromkeys([*important, *range(MOST_COLUMNS)]))[:MOST_COLUMNS])


def _first_features(schema: Schema, matrix: Matrix, columns: list[int]) -> Floats:
    """(n_columns, n_rows)"""
    chosen = matrix[:, schema.first_features[columns]]
    return np.asarray(chosen if isinstance(chosen, np.ndarray) else chosen.toarray(), np.float64).T


def _column_histograms(
    schema: Schema, position: int, matrix: Matrix, values: Floats, scores: Mapping[str, Floats], is_moving: bool
) -> list[Histogram]:
    """That of the column's first feature, and for text and many categories that of one score."""
    column = schema.columns[position]
    span = schema.feature_slices[position] if schema.described else slice(position, position + 1)
    if column.kind == "date" or is_moving:
        return [_counted(Histogram(column.name, span.start, "presence"), values)]
    found = []
    if categories := schema.features[span.start].categories:
        found.append(_of_categories(column.name, span.start, categories, values))
    if not isinstance(column, ManyCategoriesColumn | TextColumn):
        return found or [_of_numbers(column.name, span.start, "number", values)]
    learned = [feature for feature in range(span.start, span.stop) if schema.features[feature].from_target]
    if learned:
        feature = learned[-1 if column.kind == "text" else 0]
        score = scores.get(schema.features[feature].name, matrix[:, feature])
        if categories:  # a common category's score owes little to any one row, and each fold rounds it its own way
            log2_counts = matrix[:, span.start + 1]
            score = np.where(2**log2_counts > _COMMON_ROWS, matrix[:, feature], score)
        commonest = np.unique(score[~np.isnan(score)], return_counts=True)[1].max(initial=0)
        if commonest <= _LARGEST_ROUNDED_SHARE * len(score) and not schema.features[feature].categories:
            found.append(_of_numbers(column.name, feature, "score", score))
    return found or [_counted(Histogram(column.name, span.start, "presence"), values)]


def _of_numbers(name: str, feature: int, kind: Any, values: Floats) -> Histogram:
    """Bins of equal counts, between one below the least value and one above the greatest."""
    usual = np.sort(values[np.abs(values) > 0])
    cuts = [0.0]
    if len(usual):
        quantiles = np.unique(usual[np.rint(_LEVELS * (len(usual) - 1)).astype(np.intp)])
        # The margin keeps a value in its bin when it comes back in single precision, or through text.
        with np.errstate(over="ignore"):
            margins = np.abs(quantiles) * 2**-22
            cuts = np.unique(np.nan_to_num([quantiles[0] - margins[0], *(quantiles + margins)])).tolist()
    return _counted(Histogram(name, feature, kind, cuts), values)


def _of_categories(name: str, feature: int, categories: Sequence[str], values: Floats) -> Histogram:
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=len(categories))
    codes = sorted(np.argsort(-counts, kind="stable")[:REST].tolist())
    labels = [categories[code][:100] for code in codes]
    return _counted(Histogram(name, feature, "category", codes=codes, labels=labels), values)


def _counted(histogram: Histogram, values: Floats) -> Histogram:
    [counts] = Binning([replace(histogram, feature=0)]).count(values[:, None], {}, np.ones(len(values)))
    return replace(histogram, shares=(counts / len(values)).round(7).tolist())


def _split_by_rule(data: Dataset) -> tuple[Integers, Integers] | None:
    """Earlier and later rows, or those of different groups, if the table has such a rule."""
    try:
        parts = numbered(data).hold_out(HELD_OUT_SHARE, 0) if data.has_groups_or_time else None
    except InputError:
        return None
    return parts and (parts[0].X, parts[1].X)


def _with_unseen(
    histogram: Histogram, column: Column, data: Dataset, position: int, split: tuple[Integers, Integers] | None
) -> Histogram:
    """The histogram with the share of new rows that should have an unseen category.

    That is the share of these rows that have one, or else that are alone in their category (Good, 1953). It is more
    if later rows, or other groups, bring categories of their own.
    """
    readings = data.X[:, data.schema.feature_slices[position].start]
    codes = np.nan_to_num(readings, nan=-1).astype(np.intp)
    counts, shares = np.bincount(codes[codes >= 0], minlength=len(column.categories)), list(histogram.shares)
    observed = counts[len(column.categories) :].sum() / len(codes)
    expected = observed or np.count_nonzero(counts == 1) / len(codes)
    if split is not None:
        fitted, held = codes[split[0]], codes[split[1]]
        expected = max(expected, float(np.mean((held >= 0) & ~np.isin(held, fitted))))
    is_missing = not isinstance(column, ManyCategoriesColumn | TextColumn)
    shares[UNSEEN], shares[MISSING] = float(expected), float(max(shares[MISSING] - is_missing * observed, 0))
    is_closed = bool(not expected and counts[counts > 0].min(initial=len(codes)) >= _RARE_ROWS)
    return replace(histogram, shares=shares, unseen_is_missing=is_missing, is_closed=is_closed)


def _answer_histogram(model: Estimator, matrix: Matrix, held_out: Array | None) -> Histogram:
    """A model with few distinct values, such as a small tree, gives other ones than the models of its folds do."""
    some = matrix[spread_rows(matrix.shape[0], None, _ROWS_TO_ANSWER)]
    if isinstance(model, Classifier):
        chosen = model.choose(model.predict_encoded(some)) if held_out is None else held_out
        return _of_categories("", 0, list(map(str, model.classes_.tolist())), chosen.astype(np.float64))
    own = model.predict_encoded(some)
    has_few_values = len(np.unique(own)) < len(own) / 10
    return _of_numbers("", 0, "score", np.asarray(own if held_out is None or has_few_values else held_out, np.float64))
