"""The step at the start of every fit that learns features from the target, and from the rows of that fit alone."""

import functools
from dataclasses import replace

import numpy as np

from hedgerow.arrays import Floats, Integers
from hedgerow.blas import serial_blas
from hedgerow.data.columns import many_categories, text
from hedgerow.data.columns.base import Column
from hedgerow.data.columns.unlearned import UnlearnedColumn
from hedgerow.data.cross_fitting import CrossFitting
from hedgerow.data.dataset import Dataset
from hedgerow.data.schema import Schema
from hedgerow.progress import Progress


def learn_features(data: Dataset, progress: Progress, *, keep_all_common: bool = False) -> Dataset:
    """The data with an encoder in place of each `UnlearnedColumn`, and with cross-fitted features in its rows.

    With `keep_all_common`, every category that has enough rows also stays a category, if the column holds any
    signal. That is for models that allow for the number of categories when they split on them.
    """
    if data.schema.is_learned:
        return data
    data = data.with_copies()  # now, since learned features would make categories look like measurements
    # Copies of a data set share `derived` whatever their targets and weights, so the entry says which it is for.
    key = _cache_key(keep_all_common)
    y, weights, learned = data.derived.get(key, (None, None, None))
    if learned is None or y is not data.y or weights is not data.weights:
        learned = _learned(data, progress, keep_all_common)
        data.derived[key] = data.y, data.weights, learned
    validation = data.validation and encoded_by(learned.schema, data.validation)
    return replace(data, schema=learned.schema, X=learned.X, validation=validation, derived=learned.derived)


def encoded_by(schema: Schema, data: Dataset) -> Dataset:
    """Other rows of a table, in the features of a model that was fitted on some of them. No target is read."""
    if data.schema.is_learned:
        return data
    by_feature = np.empty((len(schema.features), len(data)))
    for column, fitted, source, target in zip(
        data.schema.columns, schema.columns, data.schema.feature_slices, schema.feature_slices, strict=True
    ):
        if isinstance(column, UnlearnedColumn):
            fitted.encode(column.values_of(data.X[:, source.start]), by_feature[target])
        else:
            by_feature[target] = data.X[:, source].T
    validation = data.validation and encoded_by(schema, data.validation)
    return replace(data, schema=schema, X=by_feature.T, validation=validation, derived={})


def cross_fitted(data: Dataset, rows: Integers) -> dict[str, Floats]:
    """By name, the features of some training rows as a fit on all of them saw them. Empty if none is learned."""
    if data.schema.is_learned:
        return {}
    was_kept = _cache_key(True) in data.derived  # the numbers are the same either way, so take what is at hand
    learned = learn_features(data, Progress(), keep_all_common=was_kept)
    return {feature.name: learned.X[rows, position] for position, feature in enumerate(learned.schema.features)}


def target_features(data: Dataset, fitted: Integers, progress: Progress) -> dict[str, Floats]:
    """By name, every row's features of the target in a fit on only the `fitted` rows, whose own are cross-fitted."""
    learned, others = learn_features(data.keeping(fitted, by_weight=False), progress), np.ones(len(data), bool)
    others[fitted] = False
    matrix = np.empty((len(data), learned.X.shape[1]))
    matrix[fitted], matrix[others] = learned.X, encoded_by(learned.schema, data.take(np.flatnonzero(others))).X
    features = enumerate(learned.schema.features)
    return {feature.name: matrix[:, position].copy() for position, feature in features if feature.from_target}


def _cache_key(keep_all_common: bool) -> str:
    return f"learned features, keep_all_common={keep_all_common}"


@serial_blas()  # a long sum rounds differently on several threads
def _learned(data: Dataset, progress: Progress, keep_all_common: bool) -> Dataset:
    fitting = functools.cache(functools.partial(CrossFitting.of, data.for_cross_fitting()))

    def learn(column: UnlearnedColumn, positions: Floats, progress: Progress) -> tuple[Column, Floats]:
        values, as_category, features = column.values_of(positions), None, np.empty((len(data), 0))
        if column.repeats:
            as_category, features = many_categories.learn_categories(
                column.name, values, fitting(many_categories.MOST_OUTPUTS), keep_all_common
            )
            if not column.is_text:
                return as_category, features
        scorer, scores = text.learn_text(values, fitting(text.MOST_OUTPUTS), progress)
        return text.TextColumn(column.name, as_category, scorer), np.hstack([features, scores])

    columns, blocks, width = [], [], data.schema.width
    for position, (column, source) in enumerate(zip(data.schema.columns, data.schema.feature_slices, strict=True)):
        features = data.X[:, source]
        if isinstance(column, UnlearnedColumn):
            column, features = learn(column, features[:, 0], progress.part(position / width, (position + 1) / width))
        columns.append(column)
        blocks.append(features.T)
    matrix = np.concatenate(blocks).T
    schema = replace(data.schema, described=tuple(columns), ranges=None).with_ranges(matrix)
    return replace(data, schema=schema, X=matrix, derived={})
