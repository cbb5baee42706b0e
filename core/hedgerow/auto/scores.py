"""The blend as it is stored and served: one sum of scorers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from hedgerow.arrays import Array, Floats, Matrix, is_finite
from hedgerow.auto.logarithm import Logarithm
from hedgerow.auto.members.base import Cost, Rows, Scorer, Views
from hedgerow.auto.members.trees import Trees
from hedgerow.blas import serial_blas
from hedgerow.data.schema import Schema
from hedgerow.errors import require
from hedgerow.explanations.background import Background
from hedgerow.explanations.contributions import Contributions, weighted_sum
from hedgerow.explanations.sampling import sampled_contributions
from hedgerow.storage.tags import stored_record
from hedgerow.threads import row_blocks, run_parallel
from hedgerow.trees.inspect.shapley import contributions

_FOLDS_WORTH_ALL_ROWS = 4
_BLOCK_ROWS = 512
_MOST_ROWS_ON_ANY_BLAS = 1  # a product with a single row is too small for the library to start threads


class WeightedMember(NamedTuple):
    """A member in the blend: a mean of some of its folds' scorers, times its weight."""

    scorers: Sequence[Scorer]
    weight: float
    logarithm: Logarithm | None

    @property
    def shares(self) -> list[float]:
        """The model of all the rows comes first, and is worth several of those that lack a fold."""
        counts = [min(_FOLDS_WORTH_ALL_ROWS, len(self.scorers)), *[1] * (len(self.scorers) - 1)]
        return [count / sum(counts) for count in counts]


@stored_record("AutoTerm")
@dataclass(frozen=True, eq=False)
class Term:
    """The sum of some scorers or, for a member of the target's logarithm, `weight` times its inverse."""

    scorers: list[Scorer]
    logarithm: Logarithm | None = None
    weight: float = 1.0

    def scores(self, rows: Rows) -> Floats:
        total = self.scorers[0].scores(rows)
        for scorer in self.scorers[1:]:
            total += scorer.scores(rows)
        return total if self.logarithm is None else self.weight * self.logarithm.invert(total)

    @property
    def trees(self) -> Trees | None:
        """Its only scorer, if the term is no more than a sum of trees."""
        first = self.scorers[0]
        return first if isinstance(first, Trees) and len(self.scorers) == 1 and self.logarithm is None else None


@stored_record("AutoScoreSum")
@dataclass(frozen=True, eq=False)
class ScoreSum:
    views: Views
    terms: list[Term]
    biases: Floats

    @classmethod
    def of(cls, parts: Sequence[WeightedMember], biases: Floats, views: Views) -> Self:
        """Scorers of one kind merge, so that the trees of all the members and folds take one call."""
        terms = []
        by_kind: dict[type[Scorer], tuple[list[Scorer], list[float]]] = {}
        for part in parts:
            kind, shares = type(part.scorers[0]), part.shares
            if part.logarithm is not None:
                terms.append(Term(list(kind.summed(part.scorers, shares)), part.logarithm, part.weight))
                continue
            scorers, weights = by_kind.setdefault(kind, ([], []))
            scorers += part.scorers
            weights += [share * part.weight for share in shares]
        terms += [Term(list(kind.summed(*alike))) for kind, alike in by_kind.items()]
        return cls(views.read_by([part.scorers[0] for part in parts]), terms, biases)

    def scores(self, matrix: Matrix, n_jobs: int | None, terms: Sequence[Term] | None = None) -> Floats:
        """(n_rows, n_scores): the biases, plus all the terms or the given ones."""
        n_rows = matrix.shape[0]
        if terms is None and (trees := self._only_trees):
            return trees.ensemble.total(matrix, n_jobs, trees.biases[None])
        total = np.empty((n_rows, len(self.biases)))
        total[:] = self.biases

        def add(block: slice) -> None:
            rows = Rows(matrix if n_rows <= _BLOCK_ROWS else matrix[block], self.views, n_jobs)
            for term in self.terms if terms is None else terms:
                total[block] += term.scores(rows)

        if n_rows <= _MOST_ROWS_ON_ANY_BLAS:
            add(slice(None))
        else:
            with serial_blas():
                first, *others = row_blocks(n_rows, _BLOCK_ROWS)
                add(first)  # alone, since it packs the trees
                run_parallel(add, others, n_jobs)
        return total

    @property
    def cost(self) -> Cost:
        return reduce(Cost.plus, (scorer.cost for term in self.terms for scorer in term.scorers), self.views.cost)

    @property
    def is_sampled(self) -> bool:
        """Whether some of its contributions are."""
        return any(term.trees is None for term in self.terms)

    @cached_property
    def _only_trees(self) -> Trees | None:
        """The trees with all the biases, if they are the whole model and read encoded rows as they are."""
        is_plain = len(self.terms) == 1 and self.views.dense_features is None and not self.views.derived
        trees = self.terms[0].trees if is_plain else None
        return trees and replace(trees, biases=trees.biases + self.biases)

    def contributions(
        self, matrix: Matrix, schema: Schema, background: Background, n_jobs: int | None
    ) -> Contributions:
        """Exact for the trees, and sampled for the other terms."""
        others = [term for term in self.terms if term.trees is None]
        parts = [self._of_trees(term.trees, matrix, schema, n_jobs) for term in self.terms if term.trees is not None]
        if others:
            parts.append(
                sampled_contributions(lambda rows: self.scores(rows, n_jobs, others), schema, background, matrix)
            )
        else:
            parts.append(Contributions(self.biases, np.zeros((matrix.shape[0], schema.width, len(self.biases)))))
        return weighted_sum(parts, [1.0] * len(parts))

    def _of_trees(self, trees: Trees, matrix: Matrix, schema: Schema, n_jobs: int | None) -> Contributions:
        """A column gets the Shapley values of its features, and half of those that derive from it and another."""
        views, inputs = self.views, trees.inputs(Rows(matrix, self.views, n_jobs))
        base, values = contributions(trees.ensemble, Schema(inputs.shape[1], named=False), inputs, n_jobs)
        columns = schema.feature_columns if views.dense_features is None else views.dense_features
        owners = np.column_stack([columns, columns])
        if trees.reads_contrasts and views.contrasts is not None:
            owners = np.vstack([owners, *[columns[views.contrasts.pairs.T]] * 2])
        if trees.reads_means and views.means is not None:
            owners = np.vstack([owners, columns[views.means.pairs].repeat(views.means.means.shape[1], axis=0)])
        halves = Contributions(base + trees.biases, values.repeat(2, axis=1) / 2)
        return halves.gathered(owners.ravel(), schema.width)

    def check(self, category_counts: Array, n_scores: int) -> None:
        require(isinstance(self.views, Views) and is_finite(self.biases, n_scores), "its blend")
        self.views.check(len(category_counts))
        for term in self.terms:
            require(isinstance(term, Term) and term.scorers and np.isfinite(term.weight), "a term of its blend")
            require(term.logarithm is None or isinstance(term.logarithm, Logarithm), "a term of its blend")
            for scorer in term.scorers:
                require(isinstance(scorer, Scorer), "a member of its blend")
                scorer.check(self.views, category_counts, n_scores)
