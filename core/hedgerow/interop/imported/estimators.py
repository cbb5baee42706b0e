"""The estimators that `from_model` returns."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from hedgerow.arrays import Floats, Matrix
from hedgerow.data.dataset import Dataset
from hedgerow.data.inputs.matrices import is_float_matrix
from hedgerow.data.inputs.row_formats import RowFormat, RowFunction, Shortcut
from hedgerow.errors import InputError, require
from hedgerow.estimator import Classifier, Estimator, Regressor, estimator
from hedgerow.explanations.contributions import PROBABILITY, VALUE, Contributions
from hedgerow.interop.imported.links import LINKS, PROBABILITIES, FormulaLink
from hedgerow.interop.imported.number_rules import NumberRules
from hedgerow.links import Link
from hedgerow.progress import Progress
from hedgerow.threads import run_on_threads, thread_count
from hedgerow.trees.inspect.shapley import contributions
from hedgerow.trees.predict.blocks import cached_blocks
from hedgerow.trees.predict.ensemble import LEAST_THREADED_PAIRS, TreeEnsemble

_EXPLAINED_SCORES = {
    "identity": VALUE,
    "probabilities": PROBABILITY,
    "exp": "log_value",
    **dict.fromkeys(("sigmoid", "softmax", "logistic", "one_vs_rest"), "log_odds"),
}


@estimator(None)
class ImportedModel(Estimator):
    """Trees that another library fitted. The outputs are link((baseline + the trees' sum) / divisor).

    Parameters
    ----------
    source
        The library, or its class, that fitted the trees.
    objective
        What it minimised, under that library's name.

    Attributes
    ----------
    link
        How raw scores become predictions: `link.name` says which it is, and `link.apply(scores)` computes it.
    feature_importances_
        Each input column's share of the gain of all splits.
    """

    source: str = ""
    objective: str = ""

    @property
    def link(self) -> Link:
        self.require_fitted()
        return LINKS[self.link_name_]

    def predict_encoded(self, matrix: Matrix) -> Floats:
        return LINKS[self.link_name_].apply(self._raw_scores(matrix))

    def _raw_scores(self, matrix: Matrix) -> Floats:
        trees: TreeEnsemble = self.tree_ensemble_
        rules, start = self.number_rules_, self.baseline_[None]
        if not rules.changes(matrix):
            return trees.total(matrix, self.n_jobs, start, self.divisor_)
        if matrix.shape[0] == 1:
            return trees.total(rules.apply(matrix), 1, start, self.divisor_)
        scores = np.empty((matrix.shape[0], trees.n_outputs))

        def fill(block: slice) -> None:
            scores[block] = trees.total(rules.apply(matrix[block]), 1, start, self.divisor_)

        n_threads = thread_count(self.n_jobs) if matrix.shape[0] * trees.n_trees >= LEAST_THREADED_PAIRS else 1
        run_on_threads(fill, cached_blocks(matrix.shape[0], matrix.shape[1], n_threads), n_threads)
        return scores

    @cached_property
    def _row_shortcut(self) -> Shortcut | None:
        if isinstance(self.link, FormulaLink):
            return None
        shortcut: Shortcut = self.tree_ensemble_.row_shortcut(self.baseline_[None], self.divisor_, self.link)
        rules = self.number_rules_
        if not len(rules.features):
            return shortcut

        def for_row(row_format: RowFormat, owner: object, n_dimensions: int) -> RowFunction:
            answer, shape = shortcut.for_row(row_format, owner, n_dimensions), (1, row_format.n_features)
            return lambda X: answer(rules.apply(X)) if is_float_matrix(X) and X.shape == shape else None

        return Shortcut(for_row, lambda rows, n_jobs: None)

    @property
    def explained_score(self) -> str:
        return _EXPLAINED_SCORES.get(self.link_name_, "decision_function")

    @property
    def samples_contributions(self) -> bool:
        return False

    def explain_encoded(self, matrix: Matrix) -> Contributions:
        """Contributions to the raw scores, before the link."""
        rows = self.number_rules_.apply(matrix) if self.number_rules_.changes(matrix) else matrix
        base, values = contributions(self.tree_ensemble_, self.schema_, rows, self.n_jobs)
        return Contributions(base + self.baseline_, values).scaled(1.0 / self.divisor_)

    def _fit(self, data: Dataset, progress: Progress) -> None:
        raise InputError("an imported model cannot be fitted again: fit one of Hedgerow's own estimators instead")

    def _check_state(self) -> None:
        require(isinstance(self.tree_ensemble_, TreeEnsemble), "it has no trees")
        require(isinstance(self.number_rules_, NumberRules), "its rules for numbers")
        require(self.link_name_ in LINKS and self.link.gives_probabilities == isinstance(self, Classifier), "its link")
        n_scores = self.n_outputs - self.link.n_implied_scores
        require(n_scores == 1 or (n_scores > 1 and not self.link.n_implied_scores), "its classes")
        require(self.baseline_.shape == (n_scores,) and self.baseline_.dtype == np.float64, "its first scores")
        require(np.isfinite(self.baseline_).all(), "its first scores")
        require(type(self.divisor_) is float and self.divisor_ >= 1.0, "the number of trees that it averages")
        self.tree_ensemble_.require_shape(self.number_rules_.category_counts(self.schema_.category_counts), n_scores)


def _has_raw_scores(model: Any) -> bool:
    """A forest has only probabilities, and two classes must have one score between them."""
    return hasattr(model, "link_name_") and model.link is not PROBABILITIES and len(model.baseline_) != 2


@estimator("ImportedClassifier")
class ImportedClassifier(ImportedModel, Classifier):
    """A classifier from `from_model`."""

    @available_if(_has_raw_scores)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """The raw scores of a boosted model: (n_rows, n_classes), or for two classes that of the second."""
        scores: Floats = self.decision_function_encoded(self.encode(X))
        return scores

    @available_if(_has_raw_scores)  # type: ignore[untyped-decorator]
    def decision_function_encoded(self, matrix: Matrix) -> Floats:
        scores = self._raw_scores(matrix)
        return scores[:, 0] if len(self.classes_) == 2 else scores


@estimator("ImportedRegressor")
class ImportedRegressor(ImportedModel, Regressor):
    """A regressor or a ranker from `from_model`."""
