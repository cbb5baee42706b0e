"""Gradient-boosted trees."""

from collections.abc import Iterator
from dataclasses import field
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from sklearn.utils.metaestimators import available_if

from hedgerow.arrays import Floats, Matrix
from hedgerow.data.dataset import Dataset
from hedgerow.data.inputs.row_formats import Shortcut
from hedgerow.data.targets.class_weights import apply_class_weight
from hedgerow.data.targets.exposure import require_sign
from hedgerow.ensembles.boosting import losses
from hedgerow.ensembles.boosting.base import BoostedClassifier, BoostedModel
from hedgerow.ensembles.boosting.booster import Booster, BoostingPlan
from hedgerow.ensembles.boosting.interactions import Interactions, interaction_groups
from hedgerow.errors import InputError, require
from hedgerow.estimator import Regressor, estimator
from hedgerow.explanations.contributions import Contributions
from hedgerow.links import EXP, Link
from hedgerow.parameters import ClassWeight, Count, NonNegative, Positive, ProperShare, Share
from hedgerow.progress import Progress
from hedgerow.trees.growth.settings import BINNED, RANDOM, GrowthSettings
from hedgerow.trees.inspect.shapley import contributions
from hedgerow.trees.model.tree import Tree
from hedgerow.trees.parameters import (
    MaxFeatures,
    MaxLeafNodes,
    Monotonic,
    features_to_try,
    monotonic_directions,
    refuse_together,
)
from hedgerow.trees.predict.ensemble import TreeEnsemble
from hedgerow.undated import MayIgnoreTime
from hedgerow.weighted import as_shares

_DEFAULT_LEAF_ROWS = 20
_DEFAULT_PATIENCE = 10


@estimator(None, stored_as={"tree_ensemble_": "grove_"})
class GradientBoosting(BoostedModel, MayIgnoreTime):
    """What the classifier and the regressor share.

    Parameters
    ----------
    n_estimators
        The most rounds. A round adds one tree, or with more than two classes one for each class.
    learning_rate
        The factor by which each tree's values are shrunk. A smaller one needs more rounds.
    max_leaf_nodes
        The most leaves in a tree. The leaf that gains most is split first. None sets no limit.
    max_depth
        The most tests on the way from the root to a leaf. None sets no limit.
    min_samples_leaf
        The fewest rows in a leaf. By default 20, or a twentieth of the rows in a table of fewer than 400.
    min_hessian_leaf
        The least summed curvature of a leaf. With classes a row has p (1 - p), so a larger limit keeps leaves from
        fitting a few rows of a rare class. In regression a row has about 1.
    l2_regularization
        Added to a leaf's summed curvature, which shrinks the values of small leaves most.
    subsample
        The probability with which each round draws each row.
    max_features
        The features tried at each node, among its tree's: a count, a share, or a function of their number. None tries
        all.
    max_features_per_tree
        The features that each tree draws, given in the same way. The others cost that tree no time.
    splitter
        How a number's threshold is found: among its bins and then exactly within the winning two, or by one random
        draw, which needs more rounds and gives a smoother model.
    max_bins
        The most bins into which a number is cut. Short columns of many values get fewer. The winning cut is then
        refined exactly, whatever their number.
    monotonic_cst
        For each column, by name or in order: 1 if the prediction may only rise with it, -1 if it may only fall, or 0.
        It holds under every regression loss. Of two classes, it binds the probability of the second of `classes_`.
    interaction_cst
        Groups of columns, by name or position. The tests on the way to any leaf all use columns of one group. The
        columns that no group lists form one more.
    early_stopping
        Whether to stop once the validation loss no longer falls, and keep the best round.
    n_iter_no_change
        The rounds without improvement after which to stop; by default 10. Setting it turns early stopping on.
    validation_fraction
        The share of the rows held out for early stopping, unless `fit` is given `validation`.
    tol
        The share by which the validation loss must fall to count as an improvement.

    Attributes
    ----------
    n_estimators_
        The number of rounds that were kept.
    baseline_
        The raw scores before the first round.
    train_score_
        The mean loss on the training rows after each round that was run.
    validation_score_
        The same on the validation rows. It is empty without early stopping.
    feature_importances_
        Each input column's share of the gain of all splits.
    """

    n_estimators: Count = field(default=100, kw_only=False)
    learning_rate: Annotated[float, Field(gt=0, le=2)] = 0.1
    max_leaf_nodes: MaxLeafNodes = 31
    max_depth: Count | None = None
    min_samples_leaf: Count | None = None
    min_hessian_leaf: Positive = 1e-3
    l2_regularization: NonNegative = 0.0
    subsample: Share = 1.0
    max_features: MaxFeatures = None
    max_features_per_tree: MaxFeatures = None
    splitter: Literal["binned", "random"] = "binned"
    max_bins: Annotated[int, Field(ge=2, le=256)] = 256
    monotonic_cst: Monotonic = None
    interaction_cst: Interactions = None
    early_stopping: bool = False
    n_iter_no_change: Count | None = None
    validation_fraction: ProperShare = 0.1
    tol: NonNegative = 1e-7

    @property
    def consults_validation(self) -> bool:
        return bool(self.early_stopping or self.n_iter_no_change)

    def booster(
        self, training: Dataset, validation: Dataset | None, progress: Progress | None = None, patience: int = 0
    ) -> Booster:
        """A fit with these parameters that has run no round yet, for callers that decide when to stop.

        The rows must have their features learned. The estimator itself does not change.
        """
        return self._booster(training, validation, progress or Progress(), patience, self._seed())

    def _booster(
        self, training: Dataset, validation: Dataset | None, progress: Progress, patience: int, seed: int
    ) -> Booster:
        training, validation = self._weighted(training), validation and self._weighted(validation)
        monotonic = monotonic_directions(self.monotonic_cst, training.schema, training.n_classes)
        plan = BoostingPlan(
            loss=self._loss(training.n_classes),
            settings=self._settings(training, is_constrained=bool(monotonic.any())),
            monotonic=monotonic,
            interactions=interaction_groups(self.interaction_cst, training.schema),
            learning_rate=self.learning_rate,
            subsample=self.subsample,
            max_bins=self.max_bins,
            max_rounds=self.n_estimators,
            patience=patience,
            tolerance=self.tol,
            seed=seed,
            n_jobs=self.n_jobs,
        )
        return Booster(plan, training, validation, progress)

    def _loss(self, n_classes: int) -> losses.Loss:
        raise NotImplementedError

    def _choose_link(self) -> Link:
        return self._loss(self.n_outputs).link

    def _weighted(self, data: Dataset) -> Dataset:
        return data

    def _fit(self, data: Dataset, progress: Progress) -> None:
        seed, patience = self._seed(), self.n_iter_no_change or _DEFAULT_PATIENCE * self.early_stopping
        training, validation = (
            data.hold_out(self.validation_fraction, seed, by_weight=True) if patience else (data, None)
        )
        booster = self._booster(training, validation, progress.part(0.0, 0.05), patience, seed)
        booster.add_rounds(self.n_estimators, progress.part(0.05, 1.0))
        self.n_estimators_ = n_best = booster.best_round
        self._keep_trees(booster.trees(n_best), booster.baseline)
        self.train_score_, self.validation_score_ = booster.training_losses, booster.validation_losses
        gains = np.bincount(data.schema.feature_columns, booster.gains(n_best), data.schema.width)
        self.feature_importances_ = as_shares(gains)
        progress.report(1.0, f"{n_best} rounds")

    def _keep_trees(self, trees: list[Tree], baseline: Floats) -> None:
        """`trees` come round by round, and within a round score by score."""
        self.baseline_ = baseline
        self.tree_ensemble_ = TreeEnsemble.of(trees, self.schema_.category_counts, len(baseline))

    def _settings(self, data: Dataset, is_constrained: bool) -> GrowthSettings:
        n_rows = len(data) if data.weights is None else int(np.count_nonzero(data.weights))
        leaf_rows = self.min_samples_leaf or min(max(n_rows // 20, 1), _DEFAULT_LEAF_ROWS)
        n_in_tree = features_to_try(self.max_features_per_tree, len(data.schema.category_counts))
        return GrowthSettings(
            search=RANDOM if self.splitter == "random" else BINNED,
            discount_categories=True,
            max_features=features_to_try(self.max_features, n_in_tree),
            max_tree_features=n_in_tree,
            max_depth=self.max_depth or GrowthSettings().max_depth,
            max_leaves=min(self.max_leaf_nodes or n_rows, 2 ** min(self.max_depth or 31, 31), n_rows // leaf_rows) or 1,
            min_samples_split=2 * leaf_rows,
            min_samples_leaf=leaf_rows,
            min_leaf_weight=self.min_hessian_leaf,
            newton=True,
            l2=self.l2_regularization,
            constrained=is_constrained,
        )

    def _raw_scores(self, matrix: Matrix) -> Floats:
        return self.tree_ensemble_.total(matrix, self.n_jobs, self.baseline_[None])

    @cached_property
    def _row_shortcut(self) -> Shortcut | None:
        return self.tree_ensemble_.row_shortcut(self.baseline_[None], link=self._link)

    def _staged_raw_scores(self, matrix: Matrix) -> Iterator[Floats]:
        scores, per_round = np.zeros((matrix.shape[0], len(self.baseline_))), len(self.baseline_)
        for first in range(0, len(self.tree_ensemble_.trees), per_round):
            scores += self.tree_ensemble_.with_trees(self.tree_ensemble_.trees[first : first + per_round]).total(
                matrix, self.n_jobs
            )
            yield scores + self.baseline_

    @property
    def samples_contributions(self) -> bool:
        return False

    def explain_encoded(self, matrix: Matrix) -> Contributions:
        """Contributions to the raw scores, before the link."""
        base, values = contributions(self.tree_ensemble_, self.schema_, matrix, self.n_jobs)
        return Contributions(base + self.baseline_, values)

    def _check_state(self) -> None:
        n_scores = 1 if self.n_outputs == 2 else self.n_outputs
        require(isinstance(self.tree_ensemble_, TreeEnsemble), "it has no trees")
        require(self.baseline_.shape == (n_scores,) and self.baseline_.dtype == np.float64, "its first scores")
        self.tree_ensemble_.require_shape(self.schema_.category_counts, n_scores)


@estimator("GradientBoostingClassifier")
class GradientBoostingClassifier(GradientBoosting, BoostedClassifier):
    """Gradient-boosted trees for classification.

    Parameters
    ----------
    loss
        The logistic loss for two classes, and the softmax loss for more.
    class_weight
        A factor for the weights of each class's rows, by label. "balanced" gives every class the same total weight.

    Examples
    --------
    >>> from hedgerow import GradientBoostingClassifier
    >>> X, y = [[1], [2], [3], [4]], ["low", "low", "high", "high"]
    >>> GradientBoostingClassifier(n_estimators=10).fit(X, y).predict([[0], [5]]).tolist()
    ['low', 'high']
    """

    loss: Literal["log_loss"] = "log_loss"
    class_weight: ClassWeight = None

    def _loss(self, n_classes: int) -> losses.Loss:
        return losses.LogLoss(n_classes)

    def _weighted(self, data: Dataset) -> Dataset:
        return apply_class_weight(data, self.class_weight)


@estimator("GradientBoostingRegressor")
class GradientBoostingRegressor(GradientBoosting, Regressor):
    """Gradient-boosted trees for regression.

    Parameters
    ----------
    loss
        What is minimised. Squared error predicts the mean, absolute error the median, and "quantile" the quantile
        `alpha`. Huber's loss is squared for small residuals and absolute for large ones, which resists outliers.
        "poisson" (for counts), "gamma" (for positive amounts) and "tweedie" (for amounts that are often zero) predict
        the mean as the exponential of the raw score, so never below zero.
    alpha
        The quantile to predict, or for Huber's loss the share of the residuals that count as small.
    quantiles
        With `loss="quantile"`, several quantiles to fit in place of `alpha`. `predict_quantiles` gives them all, and
        `predict` the median, or the quantile nearest to it.
    tweedie_power
        With `loss="tweedie"`, the power of the mean to which the variance is proportional. At 1 the loss is Poisson's,
        and at 2 the gamma's.

    Attributes
    ----------
    quantiles_
        The levels of the columns of `predict_quantiles`, ascending. None unless the loss is "quantile".

    Examples
    --------
    >>> from hedgerow import GradientBoostingRegressor
    >>> model = GradientBoostingRegressor(n_estimators=2, learning_rate=0.5).fit([[1], [2]], [0.0, 8.0])
    >>> [values.tolist() for values in model.staged_predict([[1], [2]])]
    [[2.0, 6.0], [1.0, 7.0]]
    """

    loss: losses.RegressionLossName = "squared_error"
    alpha: ProperShare = 0.9
    quantiles: list[ProperShare] | tuple[ProperShare, ...] | None = None
    tweedie_power: Annotated[float, Field(ge=1, le=2)] = 1.5

    # `tree_ensemble_` is always what `predict` sums. A model of several quantiles keeps the others' trees apart.
    other_quantile_trees_ = None  # type: TreeEnsemble | None

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.quantiles is not None:
            refuse_together(self.loss != "quantile", "quantiles", f"loss={self.loss!r}", "set loss='quantile'")
            if not len(self.quantiles) or (np.diff(self.quantiles) <= 0).any():
                raise InputError(f"quantiles must list at least one level, in ascending order, not {self.quantiles}")

    @property
    def quantiles_(self) -> Floats | None:
        self.require_fitted()
        return self._levels()

    def _levels(self) -> Floats | None:
        if self.loss != "quantile":
            return None
        return np.array([self.alpha] if self.quantiles is None else self.quantiles, np.float64)

    def _loss(self, n_classes: int) -> losses.Loss:
        levels = () if self.quantiles is None else tuple(self.quantiles)
        return losses.regression_loss(self.loss, self.alpha, levels, self.tweedie_power)

    def _booster(
        self, training: Dataset, validation: Dataset | None, progress: Progress, patience: int, seed: int
    ) -> Booster:
        if self._loss(0).link == EXP:
            is_gamma = self.loss == "gamma" or (self.loss == "tweedie" and self.tweedie_power == 2)
            for name, rows in (("y", training), ("validation y", validation)):
                if rows is not None:
                    require_sign(name, rows.y, "positive" if is_gamma else "not negative")
        return super()._booster(training, validation, progress, patience, seed)

    def _keep_trees(self, trees: list[Tree], baseline: Floats) -> None:
        n_scores, levels = len(baseline), self._levels()
        central = 0 if levels is None else _nearest_median(levels)
        if n_scores > 1:
            others = [tree for position, tree in enumerate(trees) if position % n_scores != central]
            self.other_quantile_trees_ = TreeEnsemble.of(others, self.schema_.category_counts, n_scores)
            self.quantile_baselines_ = baseline
            trees = [tree._replace(output_index=0 * tree.output_index) for tree in trees[central::n_scores]]
        super()._keep_trees(trees, baseline[[central]])

    @available_if(lambda model: model.loss == "quantile")  # type: ignore[untyped-decorator]
    def predict_quantiles(self, X: Any) -> Floats:
        """The quantiles of `quantiles_`, which never cross.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The rows to predict.

        Returns
        -------
        array of shape (n_rows, n_quantiles)
            No row falls from one column to the next.

        Examples
        --------
        >>> from hedgerow import GradientBoostingRegressor
        >>> model = GradientBoostingRegressor(loss="quantile", quantiles=[0.1, 0.5, 0.9])
        >>> model.fit([[0]] * 11, range(11)).predict_quantiles([[0]]).tolist()
        [[1.0, 5.0, 9.0]]
        """
        values: Floats = self.predict_quantiles_encoded(self.encode(X))
        return values

    @available_if(lambda model: model.loss == "quantile")  # type: ignore[untyped-decorator]
    def predict_quantiles_encoded(self, matrix: Matrix) -> Floats:
        """Each side of the central quantile is sorted (Chernozhukov et al., 2010), and kept from passing it.

        So the central one is `predict`, and every column is monotonic wherever all the raw scores are.
        """
        centre, levels = self._raw_scores(matrix), self._levels()
        if self.other_quantile_trees_ is None or levels is None:
            return centre
        scores = self.other_quantile_trees_.total(matrix, self.n_jobs, self.quantile_baselines_[None])
        central = _nearest_median(levels)
        below, above = np.sort(scores[:, :central]), np.sort(scores[:, central + 1 :])
        return np.hstack([np.minimum(below, centre), centre, np.maximum(above, centre)])

    def _check_state(self) -> None:
        super()._check_state()
        n_levels, others = 1 if self.quantiles is None else len(self.quantiles), self.other_quantile_trees_
        require(isinstance(others, TreeEnsemble) if n_levels > 1 else others is None, "the trees of its quantiles")
        if others is not None:
            others.require_shape(self.schema_.category_counts, n_levels)
            baselines = self.quantile_baselines_
            require(baselines.shape == (n_levels,) and baselines.dtype == np.float64, "its first quantiles")


def _nearest_median(levels: Floats) -> int:
    """Of two that are equally near, the lower."""
    return int(np.abs(levels - 0.5).round(12).argmin())
