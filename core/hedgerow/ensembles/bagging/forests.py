"""Random forests and extra trees: bagged trees that try a few features at each node."""

from typing import ClassVar, Literal

from hedgerow.data.dataset import Dataset
from hedgerow.data.targets.class_weights import apply_class_weight
from hedgerow.ensembles.bagging.base import Bagged
from hedgerow.estimator import Classifier, Estimator, Regressor, estimator
from hedgerow.parameters import ClassWeight, parameter_names
from hedgerow.trees.estimators import DecisionTreeClassifier, DecisionTreeRegressor
from hedgerow.trees.parameters import ClassCriterion, MaxFeatures, NumberCriterion, TreeShape, refuse_together
from hedgerow.undated import MayIgnoreTime


@estimator(None)
class Forest(Bagged, TreeShape, MayIgnoreTime):
    """Bagged trees, each of which tries `max_features` random features at every node.

    Parameters
    ----------
    n_estimators
        The number of trees.
    """

    _SPLITTER: ClassVar[Literal["binned", "random"]] = "binned"

    def check_parameters(self) -> None:
        is_random = self._SPLITTER == "random"
        refuse_together(self.oblique is True and is_random, "oblique", "extra trees", "use a random forest")
        super().check_parameters()

    @property
    def _grows_trees(self) -> bool:
        return True

    def _template(self) -> Estimator:
        tree = DecisionTreeClassifier if isinstance(self, Classifier) else DecisionTreeRegressor
        shape = {name: getattr(self, name) for name in (*parameter_names(TreeShape), "criterion")}
        return tree(splitter=self._SPLITTER, **shape)


@estimator(None)
class ForestClassifier(Forest, Classifier):
    """A forest whose probabilities are the mean of its trees'.

    Parameters
    ----------
    criterion
        The impurity that a split lowers.
    max_features
        The features tried at each node: a number, a share, "sqrt", "log2", or None for all.
    class_weight
        A factor for the weight of each class's rows, or "balanced" for the same total weight in every class.
    """

    criterion: ClassCriterion = "gini"
    max_features: MaxFeatures = "sqrt"
    class_weight: ClassWeight = None

    def weighted(self, data: Dataset) -> Dataset:
        return apply_class_weight(data, self.class_weight)


@estimator(None)
class ForestRegressor(Forest, Regressor):
    """A forest whose value is the mean of its trees'.

    Parameters
    ----------
    criterion
        The error that a split lowers.
    max_features
        The features tried at each node: a number, a share, "sqrt", "log2", or None for all.
    """

    criterion: NumberCriterion = "squared_error"
    max_features: MaxFeatures = 1.0


@estimator("RandomForestClassifier")
class RandomForestClassifier(ForestClassifier):
    """A random forest (Breiman, 2001): full trees on bootstrap samples, whose probabilities are averaged.

    Examples
    --------
    >>> from hedgerow import RandomForestClassifier
    >>> X, y = [[x] for x in range(40)], ["low"] * 20 + ["high"] * 20
    >>> model = RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> model.predict([[3], [36]]).tolist()
    ['low', 'high']
    """


@estimator("RandomForestRegressor")
class RandomForestRegressor(ForestRegressor):
    """A random forest (Breiman, 2001) for numbers, with prediction intervals.

    Examples
    --------
    >>> from hedgerow import RandomForestRegressor
    >>> X, y = [[x] for x in range(40)], [1.0] * 20 + [5.0] * 20
    >>> model = RandomForestRegressor(20, random_state=0).fit(X, y)
    >>> model.predict([[3], [36]]).round().tolist()
    [1.0, 5.0]
    >>> model.predict_interval([[3]], coverage=0.8).shape
    (1, 2)
    """


@estimator("ExtraTreesClassifier")
class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006): each feature offers one random threshold.

    Parameters
    ----------
    bootstrap
        Whether each tree's rows are drawn with replacement. Without it, every tree sees every row.

    Examples
    --------
    >>> from hedgerow import ExtraTreesClassifier
    >>> X, y = [[x] for x in range(40)], ["low"] * 20 + ["high"] * 20
    >>> model = ExtraTreesClassifier(20, random_state=0).fit(X, y)
    >>> model.predict([[3], [36]]).tolist()
    ['low', 'high']
    """

    _SPLITTER = "random"
    bootstrap: bool = False


@estimator("ExtraTreesRegressor")
class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised regression trees. With `bootstrap=True` they give prediction intervals.

    Parameters
    ----------
    bootstrap
        Whether each tree's rows are drawn with replacement. Without it, every tree sees every row.

    Examples
    --------
    >>> from hedgerow import ExtraTreesRegressor
    >>> X, y = [[x] for x in range(40)], [1.0] * 20 + [5.0] * 20
    >>> model = ExtraTreesRegressor(20, random_state=0).fit(X, y)
    >>> model.predict([[3], [36]]).round().tolist()
    [1.0, 5.0]
    """

    _SPLITTER = "random"
    bootstrap: bool = False
