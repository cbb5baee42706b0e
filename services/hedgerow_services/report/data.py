"""What a job keeps for its version's report: JSON values of bounded size, from rows that were held out."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from hedgerow.arrays import Array, Floats
from hedgerow.data.dataset import Dataset
from hedgerow.data.learning import encoded_by
from hedgerow.ensembles.boosting.adaboost import AdaBoostClassifier
from hedgerow.errors import InputError
from hedgerow.selection.decision import DEFAULT_THRESHOLD, inner_model
from hedgerow.selection.held_out import HeldOut
from hedgerow.selection.metrics import METRICS, Answers
from hedgerow.selection.objective import Objective
from hedgerow.selection.splits import HELD_OUT_SHARE, held_out_source
from hedgerow.selection.training import Trained
from hedgerow.svm.estimators.base import KernelMethod
from hedgerow_services.report.effects import column_effects
from hedgerow_services.report.importance import permutation_importances
from hedgerow_services.report.ranking import Ranking, calibration

FORMAT = 1

_MOST_ANSWERS = 20_000
_MOST_POINTS = 400
_MOST_CLASSES = 30
_MOST_CURVES = 8
_CURVE_POINTS = 100
_MOST_ROWS = 1000
_MOST_CELLS = 1 << 21
_MOST_PLANE_FEATURES = 100
_FOLD_MODEL_ROWS, _FOLD_MODEL_MEMBERS = 4000, 20


def report_data(trained: Trained, data: Dataset, fold_views: dict[str, Any] | None = None) -> dict[str, Any]:
    """`fold_views` are those of `fold_model_views`, if they were taken before the final fit."""
    model = inner_model(trained.model)
    report: dict[str, Any] = {"format": FORMAT}
    if isinstance(model, KernelMethod):
        report["sample"] = _plane_sample(encoded_by(model.schema_, data.take(_some(len(data), _MOST_POINTS))))
    if trained.held is not None:
        answers = trained.held.answers
        sample = answers.take(_some(len(answers.y), _MOST_ANSWERS))
        report |= _residuals(sample) if answers.chosen is None else _class_views(answers, sample, trained.model)
        positive = getattr(trained.model, "positive_position_", 1)
        report |= fold_views or fold_model_views(trained.held, data, positive, model)
    plain: dict[str, Any] = _plain(report)
    return plain


def fold_model_views(held: HeldOut, data: Dataset, positive: int, published: Any = None) -> dict[str, Any]:
    """The views that question a model. The `published` one is needed only if `held` has none of a fold."""
    if (found := _fold_model(published, held, data)) is None:
        return {}
    model, fitted, unseen = found
    importances = permutation_importances(model, unseen)
    classes = [] if held.answers.chosen is None else _curve_classes(held.answers, positive)
    effects = column_effects(model, unseen, importances, classes)
    return {"importances": importances, "effects": effects, "error_curve": _error_curve(model, fitted, unseen)}


def _some(n_rows: int, most: int) -> Array:
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False)) if n_rows > most else np.arange(n_rows)


def _residuals(answers: Answers) -> dict[str, Any]:
    shown = answers.take(_some(len(answers.y), _MOST_ROWS))
    views: dict[str, Any] = {"residuals": {"actual": shown.y, "predicted": shown.outputs}}
    if answers.objective.metric == "pinball_loss":
        quantiles = answers.outputs[:, None] if answers.quantiles is None else answers.quantiles
        below = np.average(answers.y[:, None] <= quantiles, axis=0, weights=answers.weights)
        views["quantiles"] = {"levels": list(answers.objective.levels), "below": below}
    return views


def _class_views(answers: Answers, sample: Answers, model: Any) -> dict[str, Any]:
    assert answers.chosen is not None and sample.chosen is not None
    n_classes = answers.outputs.shape[1]
    shown = _commonest_classes(answers, _MOST_CLASSES)
    cell_of = np.full(n_classes, len(shown))  # the classes that are not shown share the last row and column
    cell_of[shown] = np.arange(len(shown))
    size = cell_of.max() + 1
    counts = np.bincount(cell_of[answers.y] * size + cell_of[answers.chosen], minlength=size * size)
    views: dict[str, Any] = {"confusion": {"classes": shown, "counts": counts.reshape(size, size)}}
    if n_classes == 2:  # every row counts, since a sample would hold few of a rare class
        return views | _two_class_views(answers, model.positive_position_, getattr(model, "threshold_", None))
    views |= _curves({each: _ranking(sample, each) for each in _curve_classes(answers, model.positive_position_)})
    if sample.are_probabilities:
        views["calibration"] = calibration(sample.outputs.max(axis=1), sample.y == sample.chosen, sample.weights)
    return views


def _commonest_classes(answers: Answers, most: int) -> Array:
    return np.sort(np.argsort(-np.bincount(answers.y, minlength=answers.outputs.shape[1]), kind="stable")[:most])


def _curve_classes(answers: Answers, positive: int) -> list[int]:
    return [positive] if answers.outputs.shape[1] == 2 else _commonest_classes(answers, _MOST_CURVES).tolist()


def _two_class_views(answers: Answers, positive: int, threshold: float | None) -> dict[str, Any]:
    ranking = _ranking(answers, positive)
    views = _curves({positive: ranking}) | {"lift": ranking and ranking.lift()}
    if answers.are_probabilities:
        views["thresholds"] = ranking and ranking.thresholds(DEFAULT_THRESHOLD if threshold is None else threshold)
        views["calibration"] = calibration(answers.outputs[:, positive], answers.y == positive, answers.weights)
    return views


def _ranking(answers: Answers, positive: int) -> Ranking | None:
    return Ranking.of(answers.outputs[:, positive], answers.y == positive, answers.weights)


def _curves(rankings: dict[int, Ranking | None]) -> dict[str, Any]:
    """Each class against the rest."""
    return {
        name: [{"class": position, **curve(ranking)} for position, ranking in rankings.items() if ranking]
        for name, curve in (("roc", Ranking.roc), ("precision_recall", Ranking.precision_recall))
    }


def _fold_model(model: Any, held: HeldOut, data: Dataset) -> tuple[Any, Dataset, Dataset] | None:
    """A model like the published one, with samples of the rows that it was fitted on and of rows that it never saw."""
    row_cells = max(1, data.X.size // len(data))
    most = max(50, min(_MOST_ROWS, _MOST_CELLS // row_cells))
    if held.fold_model is None:  # out-of-bag scores leave no such model, so a small one is fitted
        usable = np.flatnonzero(data.row_weights)
        rows = data.take(usable[_some(len(usable), min(_FOLD_MODEL_ROWS, 4 * most))])
        try:
            fitted, unseen = rows.hold_out(HELD_OUT_SHARE, 0)
            return clone(model).set_params(n_estimators=_FOLD_MODEL_MEMBERS).fit_encoded(fitted), fitted, unseen
        except InputError:
            return None
    fold_model, split = held.fold_model
    if held.fold_rows is not None:
        unseen = held.fold_rows.take(_some(len(held.fold_rows), most // 2))
        return fold_model, unseen, unseen  # a blend has no curve of its training error
    fitted_rows, unseen_rows = np.arange(len(data)), held.rows
    if split is not None:
        fitted_rows, unseen_rows = (part.X for part in split.row_numbers(data))
    fitted = replace(data, validation=None).take(fitted_rows[_some(len(fitted_rows), most)])
    unseen = held_out_source(data).take(unseen_rows[_some(len(unseen_rows), most)])
    fitted, unseen = (encoded_by(fold_model.schema_, rows) for rows in (fitted, unseen))
    return (fold_model, fitted, unseen) if fitted.row_weights.any() and unseen.row_weights.any() else None


def _error_curve(model: Any, fitted: Dataset, unseen: Dataset) -> dict[str, Any] | None:
    metric = None
    if hasattr(model, "error_by_size_encoded"):
        curve = model.error_by_size_encoded(fitted, unseen)
        along, steps, errors = "leaves", curve.n_leaves, [curve.training_error, curve.validation_error]
        absolute = model.get_params().get("criterion") == "absolute_error"
        measure = "share misclassified" if fitted.n_classes else f"mean {'absolute' if absolute else 'squared'} error"
    elif hasattr(model, "staged_predict_encoded"):
        metric, objective = _loss_of(inner_model(model), classifies=bool(fitted.n_classes))
        errors = [
            np.array([_loss(model, each, rows, metric, objective) for each in model.staged_predict_encoded(rows.X)])
            for rows in (fitted, unseen)
        ]
        along, steps, measure = "rounds", np.arange(1, len(errors[0]) + 1), metric or "share misclassified"
    else:
        return None
    kept = np.unique(np.geomspace(1, max(len(steps), 1), 3 * _CURVE_POINTS).round().astype(np.intp) - 1)[: len(steps)]
    training, held_out = (error[kept] for error in errors)
    curves = {"steps": steps[kept], "training": training, "held_out": held_out}
    return {"along": along, "measure": measure, "is_loss": metric is not None, **curves}


def _loss_of(model: Any, *, classifies: bool) -> tuple[str | None, Objective]:
    """The metric that measures what a boosted model minimises. AdaBoost's votes have none, and go by their errors."""
    parameters = model.get_params(deep=False)
    objective = Objective.of(parameters)
    if classifies:
        return None if isinstance(model, AdaBoostClassifier) else "log_loss", objective
    if len(objective.levels) > 1 or parameters.get("loss") == "absolute_error":  # the stages have the median alone
        return "mae", Objective()
    return objective.metric or "rmse", objective


def _loss(model: Any, outputs: Floats, rows: Dataset, metric: str | None, objective: Objective) -> float:
    if metric is None:
        return float(np.average(model.choose(outputs) != rows.y, weights=rows.weights))
    return METRICS[metric].measure(Answers(rows.y, rows.row_weights, outputs, objective=objective), 0)


def _plane_sample(rows: Dataset) -> dict[str, Any]:
    """Encoded rows to draw a boundary among. Of a wide table, only the features that vary most."""
    dense = isinstance(rows.X, np.ndarray)
    filled = np.nan_to_num(rows.X) if dense else None
    spread = np.asarray(abs(rows.X).sum(axis=0)) if filled is None else filled.std(axis=0)
    features = np.sort(np.argsort(-spread, kind="stable")[:_MOST_PLANE_FEATURES])
    values = rows.X[:, features] if dense else rows.X[:, features].toarray()
    typical = None if filled is None else _typical_row(rows)
    return {"features": features, "values": values, "y": rows.y, "typical": typical}


def _typical_row(rows: Dataset) -> Floats:
    """The mean of each number and the commonest of each category."""
    known = ~np.isnan(rows.X)
    typical: Floats = np.where(known, rows.X, 0).sum(axis=0, dtype=np.float64) / np.maximum(known.sum(axis=0), 1)
    for feature in np.flatnonzero(rows.schema.category_counts):
        typical[feature] = np.bincount(rows.X[known[:, feature], feature].astype(np.intp), minlength=1).argmax()
    return typical


def _plain(value: Any) -> Any:
    """JSON values, with null for what is not finite."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
