"""Scores of a model's answers on rows that it was not fitted on."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from sklearn import metrics

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.data.dataset import Dataset
from hedgerow.data.learning import encoded_by
from hedgerow.data.targets.exposure import Sign
from hedgerow.errors import InputError, unknown_name
from hedgerow.estimator import Classifier, Estimator
from hedgerow.selection.objective import Objective
from hedgerow.storage.tags import stored_record
from hedgerow.weighted import spread_rows

_ROWS_FOR_QUANTILES = 20_000
_LEAST_PROBABILITY = 1e-15
_LEAST_MEAN = 1e-9  # of the targets' mean: a deviance is infinite for a prediction of zero, which a tree may well give


@stored_record("Answers")
@dataclass(frozen=True)
class Answers:
    """What a model said of some rows, beside the truth."""

    y: Array  # a class that the model does not know has the position after its last
    weights: Floats
    outputs: Floats  # as `predict_encoded` gives them
    chosen: Integers | None = None  # the labels' positions; None for regression
    are_probabilities: bool = False
    objective: Objective = field(default_factory=Objective)
    quantiles: Floats | None = None  # (n_rows, n_levels) for the objective's levels, unless `outputs` is the only one

    @classmethod
    def of(cls, model: Estimator, rows: Dataset, outputs: Floats | None = None) -> Self:
        matrix = encoded_by(model.schema_, rows).X if outputs is None else None
        outputs = model.predict_encoded(matrix) if outputs is None else outputs
        if isinstance(model, Classifier):
            return cls(rows.y, rows.row_weights, outputs, model.choose(outputs), model.has_probabilities)
        objective = Objective.of(model.get_params(deep=False))
        quantiles = model.predict_quantiles_encoded(matrix) if len(objective.levels) > 1 else None
        return cls(rows.y, rows.row_weights, outputs, objective=objective, quantiles=quantiles)

    @classmethod
    def trivial(cls, fitted: Dataset, held: Dataset, objective: Objective | None = None) -> Self:
        """The baseline, which ignores the inputs: the fitted rows' mean and quantiles, or their class shares."""
        if fitted.classes is None:
            objective = objective or Objective()
            means = np.full(len(held), np.average(fitted.y, weights=fitted.weights))
            some = spread_rows(len(fitted), fitted.weights, _ROWS_FOR_QUANTILES)
            quantiles = np.quantile(fitted.y[some], objective.levels, method="averaged_inverted_cdf")
            return cls(
                held.y, held.row_weights, means, objective=objective, quantiles=np.tile(quantiles, (len(held), 1))
            )
        totals = np.bincount(fitted.y, fitted.weights, fitted.n_classes)
        outputs = np.broadcast_to(totals / totals.sum(), (len(held), len(totals)))
        return cls(held.y, held.row_weights, outputs, np.full(len(held), totals.argmax()), True)

    @staticmethod
    def joined(parts: Sequence["Answers"]) -> "Answers":
        if len(parts) == 1:
            return parts[0]
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._per_row()
        }
        return replace(parts[0], **columns)

    @property
    def has_two_classes(self) -> bool:
        return self.chosen is not None and self.outputs.shape[1] == 2

    def take(self, rows: Integers) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in self._per_row()})

    def _per_row(self) -> list[str]:
        return [name for name in ("y", "weights", "outputs", "chosen", "quantiles") if getattr(self, name) is not None]

    def mean(self, per_row: Array) -> float:
        return float(np.average(per_row, weights=self.weights))


@dataclass(frozen=True)
class Metric:
    measure: Callable[[Answers, int], float]  # of the answers and the positive class's position; NaN if undefined
    needs: Literal["numbers", "labels", "probabilities", "two classes"]
    higher_is_better: bool = True
    is_general: bool = True  # if not, it is recorded only for a model with its loss, or for a job that names it
    target_sign: Sign | None = None

    def loss(self, score: float | None) -> float:
        """The score as something to minimise. An undefined one is the worst."""
        if score is None or math.isnan(score):
            return math.inf
        return -score if self.higher_is_better else score


def _log_loss(answers: Answers, _: int) -> float:
    is_known = answers.y < answers.outputs.shape[1]
    given_to_truth = is_known * answers.outputs[np.arange(len(answers.y)), is_known * answers.y]
    return answers.mean(-np.log(np.maximum(given_to_truth, _LEAST_PROBABILITY)))


def _class_totals(answers: Answers) -> tuple[Array, Array, Array]:
    """For each class, the weight of the rows rightly given it, of those that have it, and of those given it."""
    assert answers.chosen is not None
    n_classes = answers.outputs.shape[1] + 1
    return (
        np.bincount(answers.y, answers.weights * (answers.chosen == answers.y), n_classes),
        np.bincount(answers.y, answers.weights, n_classes),
        np.bincount(answers.chosen, answers.weights, n_classes),
    )


def _balanced_accuracy(answers: Answers, _: int) -> float:
    right, actual, _given = _class_totals(answers)
    return float(np.mean(right[actual > 0] / actual[actual > 0]))


def _f1(answers: Answers, positive: int) -> float:
    """Of the positive class if there are two, else the mean over the classes that occur."""
    right, actual, given = _class_totals(answers)
    counted = np.arange(len(right)) == positive if answers.has_two_classes else actual + given > 0
    return float(np.mean(2 * right[counted] / (actual + given)[counted]))


def _precision(answers: Answers, positive: int) -> float:
    right, _, given = _class_totals(answers)
    return float(right[positive] / given[positive]) if given[positive] else 0.0


def _recall(answers: Answers, positive: int) -> float:
    right, actual, _ = _class_totals(answers)
    return float(right[positive] / actual[positive])


def _by_ranking(measure: Callable[..., float]) -> Callable[[Answers, int], float]:
    def ranked(answers: Answers, positive: int) -> float:
        truth, scores = answers.y == positive, answers.outputs[:, positive]
        if not 0 < answers.mean(truth) < 1:
            return math.nan
        if not answers.are_probabilities:
            scores = scores - answers.outputs[:, 1 - positive]
        return float(measure(truth, scores, sample_weight=answers.weights))

    return ranked


def _root_mean_square(answers: Answers, values: Floats) -> float:
    """Scaled by a power of two, so that no square overflows or vanishes."""
    exponent = math.frexp(np.abs(values).max())[1]
    return math.ldexp(math.sqrt(answers.mean(np.ldexp(values, -exponent) ** 2)), exponent)


def _rmse(answers: Answers, _: int) -> float:
    return _root_mean_square(answers, answers.outputs - answers.y)


def _r2(answers: Answers, positive: int) -> float:
    deviation = _root_mean_square(answers, answers.y - answers.mean(answers.y))
    unexplained = _rmse(answers, positive) / deviation if deviation else math.nan
    return 1 - unexplained * unexplained


def _deviance(power: float | None, sign: Sign) -> Metric:
    """The mean Tweedie deviance of a given power, or else of the model's own."""

    def measure(answers: Answers, _: int) -> float:
        y, used = answers.y, power or answers.objective.tweedie_power
        if y.min() < 0 or not (y.min() if used == 2 else y.max()):
            return math.nan
        means = np.maximum(answers.outputs, _LEAST_MEAN * y.mean())
        return float(metrics.mean_tweedie_deviance(y, means, power=used, sample_weight=answers.weights))

    return Metric(measure, "numbers", higher_is_better=False, is_general=False, target_sign=sign)


def _pinball_loss(answers: Answers, _: int) -> float:
    """The mean over the quantiles."""
    errors = answers.y[:, None] - (answers.outputs[:, None] if answers.quantiles is None else answers.quantiles)
    return answers.mean((errors * (np.array(answers.objective.levels) - (errors < 0))).mean(axis=1))


METRICS = {
    "log_loss": Metric(_log_loss, "probabilities", higher_is_better=False),
    "accuracy": Metric(lambda answers, _: answers.mean(np.asarray(answers.chosen == answers.y)), "labels"),
    "balanced_accuracy": Metric(_balanced_accuracy, "labels"),
    "f1": Metric(_f1, "labels"),
    "roc_auc": Metric(_by_ranking(metrics.roc_auc_score), "two classes"),
    "average_precision": Metric(_by_ranking(metrics.average_precision_score), "two classes"),
    "precision": Metric(_precision, "two classes"),
    "recall": Metric(_recall, "two classes"),
    "rmse": Metric(_rmse, "numbers", higher_is_better=False),
    "mae": Metric(lambda answers, _: answers.mean(abs(answers.outputs - answers.y)), "numbers", higher_is_better=False),
    "r2": Metric(_r2, "numbers"),
    "poisson_deviance": _deviance(1.0, "not negative"),
    "gamma_deviance": _deviance(2.0, "positive"),
    "tweedie_deviance": _deviance(None, "not negative"),
    "pinball_loss": Metric(_pinball_loss, "numbers", higher_is_better=False, is_general=False),
}


def usable_metrics(n_classes: int, has_probabilities: bool) -> list[str]:
    """The metrics for a kind of model, with the default first. Regression has 0 classes."""
    met = {
        "numbers": n_classes == 0,
        "labels": n_classes > 0,
        "probabilities": n_classes > 0 and has_probabilities,
        "two classes": n_classes == 2,
    }
    return [name for name, metric in METRICS.items() if met[metric.needs]]


def spelled_metric(name: str) -> str:
    return name.lower().replace("-", "_")


def choose_metric(name: str | None, n_classes: int, has_probabilities: bool) -> str:
    """The named metric if it suits the model, or without a name the default."""
    usable = usable_metrics(n_classes, has_probabilities)
    spelled = spelled_metric(name or usable[0])
    if spelled not in METRICS:
        raise InputError(unknown_name("metric", name, usable))
    if spelled not in usable:
        raise InputError(f"metric {name!r} needs {METRICS[spelled].needs}; this model allows {', '.join(usable)}")
    return spelled


def score(answers: Answers, metric: str, positive: int = 1) -> float | None:
    """None where the metric is undefined, as ROC AUC is on rows of one class."""
    with np.errstate(invalid="ignore", divide="ignore"):
        value = METRICS[metric].measure(answers, positive)
    return value if math.isfinite(value) else None


def baseline_scores(trivial: Answers, positive: int = 1, also: Collection[str] = ()) -> dict[str, float]:
    """A baseline ranks no row above another, though its answer differs from fold to fold."""
    share = trivial.mean(trivial.y == positive)
    of_ties = {"roc_auc": 0.5, "average_precision": share} if 0 < share < 1 else {}
    names = _recorded_metrics(trivial, also)
    return _defined({name: of_ties.get(name) or score(trivial, name, positive) for name in names})


def all_scores(answers: Answers, positive: int = 1, also: Collection[str] = ()) -> dict[str, float]:
    """By every general metric that suits the answers, that of the model's loss, and those named in `also`."""
    return _defined({name: score(answers, name, positive) for name in _recorded_metrics(answers, also)})


def _recorded_metrics(answers: Answers, also: Collection[str]) -> list[str]:
    n_classes = 0 if answers.chosen is None else answers.outputs.shape[1]
    usable, wanted = usable_metrics(n_classes, answers.are_probabilities), {answers.objective.metric, *also}
    return [name for name in usable if METRICS[name].is_general or name in wanted]


def _defined(scores: dict[str, float | None]) -> dict[str, float]:
    return {name: value for name, value in scores.items() if value is not None}
