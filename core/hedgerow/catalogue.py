"""The catalogue: each algorithm that a job can name, with its estimators, defaults and search space.

Importing this loads neither Numba nor scikit-learn; `build` does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import hedgerow
from hedgerow.errors import InputError, unknown_name
from hedgerow.tasks import Task

if TYPE_CHECKING:
    from hedgerow.estimator import Estimator


@dataclass(frozen=True)
class Algorithm:
    summary: str
    classifier: str  # names in the `hedgerow` package
    regressor: str | None
    defaults: Mapping[str, Any] = field(default_factory=dict)  # where a job differs from the library; if accepted
    search_space: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # values worth trying; if accepted


AUTO = "auto"
DEFAULT_TIME_BUDGET = 60.0  # of `auto`, in seconds

_FOREST_SPACE: dict[str, Sequence[Any]] = {"max_features": ("sqrt", 0.33, 0.6, 1.0), "min_samples_leaf": (1, 2, 5)}

ALGORITHMS: dict[str, Algorithm] = {
    AUTO: Algorithm("the best blend of different models that a time budget allows", "AutoClassifier", "AutoRegressor"),
    # Trees
    "cart": Algorithm(
        "a CART tree: binary splits, on thresholds and subsets of categories",
        "DecisionTreeClassifier",
        "DecisionTreeRegressor",
        search_space={"min_samples_leaf": (1, 5, 20, 50), "max_depth": (None, 4, 8, 12)},
    ),
    "id3": Algorithm(
        "an ID3 tree: information gain, one branch per category", "DecisionTreeClassifier", None, {"algorithm": "id3"}
    ),
    "c45": Algorithm(
        "a C4.5 tree: gain ratio, fractional missing values, error-based pruning",
        "DecisionTreeClassifier",
        None,
        {"algorithm": "c45"},
        {"confidence": (0.05, 0.25, 0.5), "min_samples_leaf": (2, 5, 20)},
    ),
    "oblique": Algorithm(
        "a tree that also splits on linear combinations of columns",
        "DecisionTreeClassifier",
        "DecisionTreeRegressor",
        {"oblique": True},
        {"min_samples_leaf": (1, 5, 20, 50), "max_depth": (None, 3, 6, 10)},
    ),
    # Ensembles
    "forest": Algorithm("a random forest", "RandomForestClassifier", "RandomForestRegressor", {}, _FOREST_SPACE),
    "extra-trees": Algorithm(
        "a forest with random thresholds", "ExtraTreesClassifier", "ExtraTreesRegressor", {}, _FOREST_SPACE
    ),
    "bagging": Algorithm(
        "any model, averaged over samples of the rows", "BaggingClassifier", "BaggingRegressor", {"n_estimators": 50}
    ),
    "adaboost": Algorithm(
        "small trees or any model, each fitted to its predecessors' errors",
        "AdaBoostClassifier",
        "AdaBoostRegressor",
        search_space={
            "n_estimators": (50, 200),
            "learning_rate": (0.3, 1.0),
            "estimator": (None, {"algorithm": "cart", "max_depth": 4}),
        },
    ),
    "boosting": Algorithm(
        "gradient-boosted trees",
        "GradientBoostingClassifier",
        "GradientBoostingRegressor",
        search_space={
            "n_estimators": (100, 300),
            "learning_rate": (0.03, 0.06, 0.1, 0.2),
            "max_leaf_nodes": (7, 15, 31, 63),
            "l2_regularization": (0.0, 1.0, 10.0),
            "max_features": (0.3, 0.6, 1.0),
        },
    ),
    "voting": Algorithm("the mean of different models' answers", "VotingClassifier", "VotingRegressor"),
    "stacking": Algorithm(
        "different models, blended on their out-of-fold predictions", "StackingClassifier", "StackingRegressor"
    ),
    # Kernel methods
    "svm": Algorithm(
        "a support vector machine with any kernel",
        "SVC",
        "SVR",
        defaults={"probability": True},
        search_space={"C": (0.1, 1.0, 10.0, 100.0), "gamma": ("scale", 0.001, 0.01, 0.1, 1.0)},
    ),
    "linear-svm": Algorithm(
        "a linear support vector machine, for large or sparse tables",
        "LinearSVC",
        "LinearSVR",
        defaults={"probability": True},
        search_space={"C": (0.001, 0.01, 0.1, 1.0, 10.0), "penalty": ("l2", "l1")},
    ),
    "klda": Algorithm(
        "kernel discriminant analysis",
        "KernelLDA",
        None,
        defaults={"probability": True},
        search_space={"regularization": (0.001, 0.01, 0.1, 1.0, 10.0), "gamma": ("scale", 0.001, 0.01, 0.1, 1.0)},
    ),
}


def default_algorithm(*settings: object) -> str:
    """For a job that names none: `auto`, or a forest if the job has any parameters, grid, search or trials."""
    return "forest" if any(settings) else AUTO


def is_single_tree(algorithm: str) -> bool:
    return algorithm in ALGORITHMS and ALGORITHMS[algorithm].classifier == "DecisionTreeClassifier"


def estimator_class(algorithm: str, task: Task) -> "type[Estimator]":
    if algorithm not in ALGORITHMS:
        raise InputError(unknown_name("algorithm", algorithm, ALGORITHMS))
    entry = ALGORITHMS[algorithm]
    name = entry.classifier if task == "classification" else entry.regressor
    if name is None:
        raise InputError(f"algorithm {algorithm!r} does classification only")
    found: type[Estimator] = getattr(hedgerow, name)
    return found


def build(algorithm: str, task: Task, parameters: Mapping[str, Any] | None = None) -> "Estimator":
    """An unfitted estimator with checked parameters, from values that JSON can hold.

    A member of an ensemble is an algorithm's name, or an object with "algorithm" and the member's parameters.
    A name such as "estimator.C" sets one of those.
    """
    from hedgerow.parameters import check_parameters, parameter_names

    cls = estimator_class(algorithm, task)
    chosen = {name: value for name, value in ALGORITHMS[algorithm].defaults.items() if name in parameter_names(cls)}
    for name, value in _nested(parameters or {}).items():
        chosen[name] = _with_members_built(name, value, task)
    check_parameters(cls, chosen)
    model = cls(**chosen)
    model.check_parameters()
    return model


def _nested(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters, with each dotted one moved into its member's object."""
    nested = {name: value for name, value in parameters.items() if "." not in name}
    for path in [name for name in parameters if "." in name]:
        name, _, rest = path.partition(".")
        member = nested.get(name)
        if name not in ("estimator", "final_estimator") or not isinstance(member, str | dict):
            raise InputError(
                f"{path!r} needs {name!r} to name one member, as in estimator=cart with estimator.max_depth=3"
            )
        nested[name] = ({"algorithm": member} if isinstance(member, str) else member) | {rest: parameters[path]}
    return nested


def _with_members_built(parameter: str, value: Any, task: Task) -> Any:
    if parameter in ("estimator", "final_estimator") and isinstance(value, str | dict):
        return _build_member(value, task)[1]
    if parameter == "estimators" and isinstance(value, str | list):
        members = [_build_member(spec, task) for spec in (value.split(",") if isinstance(value, str) else value)]
        return [(f"{name}-{position}", member) for position, (name, member) in enumerate(members, 1)]
    return value


def _build_member(spec: Any, task: Task) -> "tuple[str, Estimator]":
    parameters = dict(spec) if isinstance(spec, dict) else {"algorithm": spec}
    algorithm = parameters.pop("algorithm", None)
    if not isinstance(algorithm, str):
        raise InputError('a member is the name of an algorithm, or an object such as {"algorithm": "svm", "C": 10}')
    return algorithm.strip(), build(algorithm.strip(), task, parameters)
