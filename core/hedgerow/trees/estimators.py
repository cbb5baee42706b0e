"""Single decision trees: ID3, C4.5, CART and oblique trees, for classification and regression."""

from dataclasses import field
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field
from sklearn.base import clone

from hedgerow.arrays import Floats, Matrix
from hedgerow.data.dataset import Dataset
from hedgerow.data.inputs.row_formats import Shortcut
from hedgerow.data.targets.class_weights import apply_class_weight
from hedgerow.errors import require
from hedgerow.estimator import Classifier, Estimator, Regressor, estimator
from hedgerow.parameters import ClassWeight, Folds, ProperShare
from hedgerow.progress import Progress
from hedgerow.trees.growth.settings import (
    ABSOLUTE_ERROR,
    BINNED,
    ENTROPY,
    EXACT,
    FRACTIONAL,
    GINI,
    LEARNED,
    MISCLASSIFICATION,
    OWN_BRANCH,
    RANDOM,
    SQUARED_ERROR,
    SURROGATE,
    GrowthSettings,
)
from hedgerow.trees.inspect.methods import InspectableTree
from hedgerow.trees.model.tree import Tree
from hedgerow.trees.parameters import (
    ClassCriterion,
    NumberCriterion,
    TreeShape,
    amount,
    features_to_try,
    monotonic_directions,
    refuse_together,
)
from hedgerow.trees.predict.ensemble import TreeEnsemble
from hedgerow.trees.trainer import Pruning, TreeSpec, TreeTrainer
from hedgerow.weighted import in_row_units


class _Defaults(NamedTuple):
    """What an algorithm's name stands for. Each part can be overridden."""

    criterion: str
    categorical_split: str
    missing: str
    pruning: Pruning


_DEFAULTS = {
    "cart": _Defaults("gini", "subset", "learned", "none"),
    "id3": _Defaults("entropy", "multiway", "fractional", "none"),
    "c45": _Defaults("gain_ratio", "multiway", "fractional", "error_based"),
}
_CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "gain_ratio": ENTROPY,
    "error": MISCLASSIFICATION,
    "squared_error": SQUARED_ERROR,
    "absolute_error": ABSOLUTE_ERROR,
}
_SEARCHES = {"best": EXACT, "binned": BINNED, "random": RANDOM}
_MISSING_RULES = {
    "learned": LEARNED,
    "impute": LEARNED,  # which then meets no missing value
    "branch": OWN_BRANCH,
    "fractional": FRACTIONAL,
    "surrogate": SURROGATE,
}
_C45_LEAF_WEIGHT = 2.0


@estimator(None, stored_as={"tree_ensemble_": "grove_"})
class DecisionTree(TreeShape, InspectableTree):
    """What the classifier and the regressor share.

    Parameters
    ----------
    splitter
        How a number's threshold is found: among all its values, among 256 bins and then exactly within the winning
        two, or by one random draw.
    categorical_split
        Whether categories are divided into two subsets, or each gets a branch. By default subsets, except in ID3 and
        C4.5.
    validation_fraction
        The share of the rows held out for "pre" and "reduced_error" pruning, unless `fit` is given `validation`.
    cv
        The folds by which "cost_complexity" pruning chooses its alpha: their number, or pairs of row numbers.

    Attributes
    ----------
    tree_
        The nodes, as plain arrays. `describe_nodes` gives them in a form that is easier to read.
    ccp_alpha_
        The alpha at which the tree was pruned by cost and complexity, or 0.
    feature_importances_
        Each input column's share of the gain of all splits.
    """

    splitter: Literal["best", "binned", "random"] = "best"
    categorical_split: Literal["subset", "multiway"] | None = None
    validation_fraction: ProperShare = 0.25
    cv: Folds = 10

    def check_parameters(self) -> None:
        super().check_parameters()
        chosen = self._choices()
        is_multiway = chosen.categorical_split == "multiway"
        use_subsets = "set categorical_split='subset'"
        multiway = "one branch per category"
        refuse_together(is_multiway and chosen.missing == "surrogate", "missing='surrogate'", multiway, use_subsets)
        refuse_together(is_multiway and chosen.criterion == "absolute_error", "absolute error", multiway, use_subsets)
        refuse_together(self.oblique and self.splitter == "random", "oblique", "splitter='random'", "change splitter")
        is_constrained = self.monotonic_cst is not None  # these two can route by a column without a threshold on it
        refuse_together(is_constrained and self.oblique, "monotonic_cst", "oblique", "leave out one of them")
        has_surrogates = chosen.missing == "surrogate"
        refuse_together(is_constrained and has_surrogates, "monotonic_cst", "missing='surrogate'", "change missing")
        refuse_together(
            self.ccp_alpha > 0 and chosen.pruning == "cost_complexity",
            "ccp_alpha",
            "pruning='cost_complexity', which chooses it",
            "leave out one of them",
        )

    @property
    def consults_validation(self) -> bool:
        return self._choices().pruning in ("pre", "reduced_error", "cost_complexity")

    def tree_spec(self, data: Dataset, *, standalone: bool) -> TreeSpec:
        """How this tree is grown on `data`: `standalone`, or as a member of an ensemble, which keeps less per node."""
        chosen, n_rows = self._choices(), int(np.count_nonzero(data.row_weights))
        is_c45 = getattr(self, "algorithm", None) == "c45"
        leaf_size = 1 if self.min_samples_leaf is None else amount(self.min_samples_leaf, n_rows)
        leaf_entries = 1 if is_c45 else leaf_size
        n_features = len(data.schema.category_counts)
        n_tried = max(features_to_try(self.max_features, n_features), 2 * self.oblique)
        is_multiway = chosen.categorical_split == "multiway"
        monotonic = monotonic_directions(self.monotonic_cst, data.schema, data.n_classes)
        settings = GrowthSettings(
            n_classes=data.n_classes,
            criterion=_CRITERIA[chosen.criterion],
            gain_ratio=chosen.criterion == "gain_ratio",
            c45_thresholds=is_c45 and _CRITERIA[chosen.criterion] == ENTROPY,
            search=_SEARCHES[self.splitter],
            multiway=is_multiway,
            oblique=self.oblique,
            missing=_MISSING_RULES[chosen.missing],
            discount_categories=not standalone,
            max_features=n_tried,
            shuffle_features=not standalone or n_tried < n_features,
            prefer_recent=standalone and n_tried == n_features and not is_multiway,
            max_depth=self.max_depth or GrowthSettings().max_depth,
            max_leaves=self.max_leaf_nodes or 0,
            min_samples_split=max(amount(self.min_samples_split, n_rows), 2 * leaf_entries),
            min_samples_leaf=leaf_entries,
            min_leaf_weight=(leaf_size if self.min_samples_leaf else _C45_LEAF_WEIGHT) * is_c45,
            min_gain=1e-6 * is_c45,
            constrained=bool(monotonic.any()),
            describe=standalone or is_multiway or chosen.pruning != "none" or self.ccp_alpha > 0,
        )
        return TreeSpec(
            settings,
            chosen.missing == "impute",
            self.min_weight_fraction_leaf,
            self.min_impurity_decrease,
            chosen.pruning,
            self.ccp_alpha,
            getattr(self, "confidence", 0.0),
            self.validation_fraction,
            self.cv,
            monotonic,
        )

    def weighted(self, data: Dataset) -> Dataset:
        """The data with the weights that this tree is grown on."""
        return data

    def _choices(self) -> _Defaults:
        defaults = _DEFAULTS[getattr(self, "algorithm", "cart")]
        return _Defaults(*(getattr(self, name) or default for name, default in defaults._asdict().items()))

    def _fit(self, data: Dataset, progress: Progress) -> None:
        data = self.weighted(data)
        spec = self.tree_spec(data, standalone=True)
        trainer = TreeTrainer(spec, data, self.n_jobs, progress.part(0.0, 0.1))
        grown = trainer.grow(in_row_units(data.row_weights), self._seed() % 2**63, progress.part(0.1, 1.0))
        self.tree_ensemble_ = TreeEnsemble.of([grown.tree], data.schema.category_counts, self.n_outputs)
        self.impurity_ = grown.impurity
        self.ccp_alpha_ = grown.ccp_alpha
        self.feature_importances_ = trainer.importances(grown)
        self.had_missing_ = trainer.has_missing
        progress.report(1.0, "grown")

    @cached_property
    def _row_shortcut(self) -> Shortcut | None:
        return self.tree_ensemble_.row_shortcut()

    def as_member(self, tree: Tree, ensemble: Estimator) -> Self:
        """A fitted copy for one of an ensemble's trees, which keep no impurities."""
        member: Self = clone(self)
        for name in {"schema_", "classes_"} & vars(ensemble).keys():
            setattr(member, name, getattr(ensemble, name))
        counts = ensemble.schema_.category_counts
        member.tree_ensemble_, member.impurity_ = TreeEnsemble.of([tree], counts, ensemble.n_outputs), None
        member.had_missing_ = np.ones(len(counts), np.bool_)
        return member

    def _check_state(self) -> None:
        require(
            isinstance(self.tree_ensemble_, TreeEnsemble) and len(self.tree_ensemble_.trees) == 1, "it is not one tree"
        )
        self.tree_ensemble_.require_shape(self.schema_.category_counts, self.n_outputs)
        if self.impurity_ is not None:
            require((np.diff(self.tree_.output_start) > 0).all(), "a node has no answer")
            require(self.impurity_.shape == self.tree_.weight.shape, "the nodes' impurities")
        require(self.had_missing_.shape == self.schema_.category_counts.shape, "the features with missing values")


@estimator("DecisionTreeClassifier")
class DecisionTreeClassifier(DecisionTree, Classifier):
    """A classification tree: CART, ID3 or C4.5.

    Parameters
    ----------
    algorithm
        Chooses `criterion`, `categorical_split`, `missing` and `pruning` where they are None.
    criterion
        The impurity that splits reduce. By default "gini" in CART, "entropy" in ID3 and "gain_ratio" in C4.5.
    pruning
        "pre" and "reduced_error" keep the splits that help on validation rows, judged from the top and from the
        bottom. "error_based" goes by an upper limit on the training errors, and "cost_complexity" by
        cross-validation. By default "error_based" in C4.5, and otherwise "none".
    confidence
        The confidence level of "error_based" pruning. A smaller one prunes more.
    class_weight
        A factor for the weights of each class's rows, by label. "balanced" gives every class the same total weight.

    Examples
    --------
    >>> from hedgerow import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [3]], ["a", "a", "b"])
    >>> tree.predict([[0], [9]]).tolist()
    ['a', 'b']
    """

    algorithm: Literal["cart", "id3", "c45"] = field(default="cart", kw_only=False)
    criterion: ClassCriterion | None = None
    pruning: Pruning | None = None
    confidence: Annotated[float, Field(gt=0, le=0.5)] = 0.25
    class_weight: ClassWeight = None

    def weighted(self, data: Dataset) -> Dataset:
        return apply_class_weight(data, self.class_weight)

    def predict_encoded(self, matrix: Matrix) -> Floats:
        return self.tree_ensemble_.total(matrix, self.n_jobs)


@estimator("DecisionTreeRegressor")
class DecisionTreeRegressor(DecisionTree, Regressor):
    """A CART regression tree.

    Parameters
    ----------
    criterion
        The error that splits reduce. A leaf predicts the mean under squared error, and the median under absolute.
    pruning
        "pre" and "reduced_error" keep the splits that help on validation rows, judged from the top and from the
        bottom. "cost_complexity" goes by cross-validation. By default "none".

    Examples
    --------
    >>> from hedgerow import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [3], [4]], [1.0, 2.0, 8.0, 9.0])
    >>> tree.predict([[0], [9]]).tolist()
    [1.5, 8.5]
    """

    criterion: NumberCriterion = "squared_error"
    pruning: Literal["none", "pre", "reduced_error", "cost_complexity"] | None = None

    def predict_encoded(self, matrix: Matrix) -> Floats:
        return self.tree_ensemble_.total(matrix, self.n_jobs)[:, 0]
