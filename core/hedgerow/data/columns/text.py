"""Columns of free text, described by what a linear model of their n-grams expects of the target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.data.columns.base import Column, Feature
from hedgerow.data.columns.many_categories import ManyCategoriesColumn
from hedgerow.data.cross_fitting import CrossFitting, rounded
from hedgerow.data.inputs.tables import as_values
from hedgerow.data.table import Text, Values, to_text
from hedgerow.data.text.ngrams import N_BUCKETS, ngrams_of
from hedgerow.data.text.ridge import BLOCK_TEXTS, Corpus, choose_vocabulary, fit_ridge, lines_of, score_texts
from hedgerow.errors import require
from hedgerow.progress import Progress
from hedgerow.storage.tags import stored_record
from hedgerow.threads import row_blocks, run_parallel

MOST_OUTPUTS = 256


@stored_record("TextScorer")
@dataclass(frozen=True, eq=False)
class TextScorer:
    """A text's score for each output: the output's mean, plus the rounded deviation that its n-grams predict."""

    names: tuple[str, ...]
    buckets: Array  # the vocabulary
    table: Array  # as `hedgerow.data.text.ridge` describes it
    means: Floats
    steps: Floats
    unit: float

    def __post_init__(self) -> None:
        n_outputs, buckets, table = len(self.names), self.buckets, self.table
        is_listed = buckets.dtype == np.int32 and buckets.ndim == 1 and ((buckets >= 0) & (buckets < N_BUCKETS)).all()
        require(is_listed and table.dtype == np.float32 and table.shape == (len(buckets), 1 + n_outputs), "its n-grams")
        require(n_outputs and self.means.shape == self.steps.shape == (n_outputs,), "the scores of a text")
        is_finite = all(np.isfinite(each).all() for each in (table, self.means, self.steps, self.unit))
        require(is_finite and (table[:, 0] > 0).all() and (self.steps > 0).all(), "the weights of its n-grams")

    def scores(self, texts: Sequence[str]) -> Floats:
        """(n_texts, n_outputs)"""
        return self.finish(score_texts(*ngrams_of(texts), self._lines, self.table))

    def finish(self, deviations: Floats) -> Floats:
        return self.unit * (self.means + rounded(deviations, self.steps))

    @cached_property
    def _lines(self) -> Array:
        return lines_of(self.buckets)


@stored_record("TextColumn")
@dataclass(frozen=True)
class TextColumn(Column):
    """The features are those of the text as a category, if its values repeat, and then its scores."""

    as_category: ManyCategoriesColumn | None
    scorer: TextScorer = field(compare=False)

    kind = "text"
    is_ordered = False
    costly_example = "Text of about the usual length. " * 16

    def __post_init__(self) -> None:
        super().__post_init__()
        has_parts = isinstance(self.as_category, ManyCategoriesColumn | None) and isinstance(self.scorer, TextScorer)
        require(has_parts, f"the encoder of column {self.name!r}")

    @property
    def categories(self) -> tuple[str, ...]:
        return self.as_category.categories if self.as_category else ()

    def features(self, position: int) -> tuple[Feature, ...]:
        scores = (Feature(f"{self.name} ({name})", position, from_target=True) for name in self.scorer.names)
        return (*(self.as_category.features(position) if self.as_category else ()), *scores)

    def read_text(self, text: str) -> float:
        return self.as_category.read_text(text) if self.as_category else 0.0 if text.strip() else math.nan

    def encode(self, values: Values, out: Floats) -> Integers | None:
        text, n_scores = to_text(values), len(self.scorer.names)
        unseen = self.as_category.encode(text, out[:-n_scores]) if self.as_category else None
        used = np.unique(text.codes[~np.isnan(out[0] if self.as_category else self.read(text))])
        by_code = np.full((len(text.values) + 1, n_scores), np.nan)

        def score(block: slice) -> None:
            by_code[used[block]] = self.scorer.scores([text.values[code] for code in used[block].tolist()])

        run_parallel(score, row_blocks(len(used), BLOCK_TEXTS), None)
        out[-n_scores:] = by_code[text.codes].T
        return unseen

    def encode_cell(self, cell: object) -> tuple[float, Sequence[float]]:
        if not isinstance(cell, str):
            cell = "".join(to_text(as_values([cell], self.name)).values)
        reading, features = self.as_category.encode_cell(cell) if self.as_category else (self.read_text(cell), ())
        scores = [math.nan] * len(self.scorer.names) if math.isnan(reading) else self.scorer.scores([cell])[0].tolist()
        return reading, [*features, *scores]


def learn_text(values: Text, fitting: CrossFitting, progress: Progress) -> tuple[TextScorer, Floats]:
    """The scorer, and the training rows' own scores, (n_rows, n_outputs).

    Text that predicts no better than chance gets one constant score.
    """
    codes = np.unique(values.codes[(fitting.weights > 0) & (values.codes >= 0)])
    codes = np.random.default_rng(0).permutation(codes)  # coordinate descent is slow on rows sorted by their target
    numbers = np.full(len(values.values) + 1, -1)
    numbers[codes] = np.arange(len(codes))
    numbers, corpus = numbers[values.codes], Corpus([values.values[code] for code in codes.tolist()])
    n_outputs = len(fitting.output_names)
    buckets, table, estimates = _fit_folds(corpus, numbers, fitting, progress)
    *by_fold, of_all = np.hsplit(estimates, len(fitting.folds) + 1)
    steps = fitting.rounding_step(fitting.fold_sums(numbers, len(corpus)), by_fold)
    if steps is None:
        empty = np.empty(0, np.int32), np.empty((0, 2), np.float32)
        scorer, scores = TextScorer(("text score",), *empty, np.zeros(1), np.ones(1), 1.0), np.zeros((len(numbers), 1))
    else:
        names = tuple(f"text score for {label}" if label else "text score" for label in fitting.output_names)
        kept = np.hstack([table[:, :1], table[:, -n_outputs:]])
        scorer = TextScorer(names, buckets, kept, fitting.mean(fitting.usable_rows), steps, fitting.unit)
        scores = scorer.finish(fitting.by_row(numbers, by_fold, of_all))
        left_out = np.flatnonzero((numbers < 0) & (values.codes >= 0))  # texts that only rows of no weight have
        for block in row_blocks(len(left_out), BLOCK_TEXTS):
            scores[left_out[block]] = scorer.scores([values.values[code] for code in values.codes[left_out[block]]])
    scores[values.codes < 0] = np.nan
    return scorer, scores


def _fit_folds(
    corpus: Corpus, numbers: Integers, fitting: CrossFitting, progress: Progress
) -> tuple[Array, Array, Array]:
    """The vocabulary's buckets, the table of each fold's model and last of all the rows', and their estimates.

    Row i has the text `numbers[i]`. The estimates are (n_texts + 1, n_models * n_outputs), with zeros last for no text.
    With many classes they are most of a fit's memory, so they are float32 and take the place of the targets.
    """
    fits, n_outputs = [*(fitted for fitted, _ in fitting.folds), fitting.usable_rows], len(fitting.output_names)
    weights = np.empty((len(corpus) + 1, len(fits)), np.float32)
    targets = np.empty((len(corpus) + 1, len(fits) * n_outputs), np.float32)
    for place, (rows, own) in enumerate(zip(fits, np.hsplit(targets, len(fits)), strict=True)):
        weights[:, place], own[:] = fitting.sums(numbers, len(corpus), rows)
    vocabulary = choose_vocabulary(corpus, n_outputs, progress.part(0.0, 0.2))
    table = fit_ridge(corpus, vocabulary, weights, targets, progress.part(0.2, 0.85))
    estimates, lines = targets, lines_of(vocabulary.buckets)
    estimates[-1] = 0
    for block, ngrams in corpus.blocks(progress.part(0.85, 1.0)):
        estimates[block] = score_texts(*ngrams, lines, table)
    return vocabulary.buckets, table, estimates
