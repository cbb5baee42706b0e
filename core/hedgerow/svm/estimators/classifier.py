"""What the kernel classifiers share: scores for every class, class weights, and calibrated probabilities."""

import copy
import time
from collections.abc import Iterator
from typing import Any, ClassVar, TypeAlias

import numpy as np

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.blas import serial_blas
from hedgerow.calibration import ScoreCalibration
from hedgerow.data.dataset import Dataset
from hedgerow.data.targets.class_weights import apply_class_weight, class_weights
from hedgerow.errors import InputError, require
from hedgerow.estimator import Classifier, estimator
from hedgerow.parameters import ClassWeight
from hedgerow.progress import Progress
from hedgerow.svm.estimators.base import KernelMethod

_FOLDS = 5
_ENOUGH_HELD_OUT = 2000  # calibration stops adding folds once it has this many rows ...
_ENOUGH_PER_CLASS = 50  # ... and this many of every class

HeldOutModels: TypeAlias = Iterator[tuple["KernelClassifier", Dataset]]
"""Models, each with rows that it has not seen, for as long as the caller wants more."""


@estimator(None)
class KernelClassifier(KernelMethod, Classifier):
    """The functions concern only the classes that have weight, `fitted_classes_`. Outputs cover all of `classes_`.

    Parameters
    ----------
    class_weight
        A factor for the cost of each class's rows, by label. "balanced" gives every class the same total weight.
    probability
        Whether to calibrate probabilities on held-out rows, which takes up to five more fits. The label is then the
        most probable class.

    Attributes
    ----------
    fitted_classes_
        The positions in `classes_` of the classes that had weight.
    """

    class_weight: ClassWeight = None
    probability: bool = False

    _ABSENT_GAP: ClassVar = 1.0  # how far an absent class's score is below all the others

    @property
    def has_probabilities(self) -> bool:
        return self.probability

    @property
    def consults_validation(self) -> bool:
        return self.probability

    def predict_encoded(self, matrix: Matrix) -> Floats:
        if not self.has_probabilities:
            return self._all_scores(matrix)
        fitted = self._evaluate(matrix, self._probabilities)
        if fitted.shape[1] == len(self.classes_):
            return fitted
        probabilities = np.zeros((len(fitted), len(self.classes_)))
        probabilities[:, self.fitted_classes_] = fitted
        return probabilities

    def decision_function(self, X: Any) -> Floats:
        """A score for each class; for two classes, one value that is positive for the second."""
        return self.decision_function_encoded(self.encode(X))

    def decision_function_encoded(self, matrix: Matrix) -> Floats:
        scores = self._all_scores(matrix)
        return self._two_class_decision(scores) if len(self.classes_) == 2 else scores

    @property
    def _has_affine_scores(self) -> bool:
        return len(self.fitted_classes_) == len(self.classes_) > 1

    def _affine_scores(self, values: Floats) -> Floats:
        scores = self._scores(values)
        return self._two_class_decision(scores)[:, None] if len(self.classes_) == 2 else scores

    def _two_class_decision(self, scores: Floats) -> Floats:
        return (scores[:, 1] - scores[:, 0]) / 2

    def _all_scores(self, matrix: Matrix) -> Floats:
        fitted = self._evaluate(matrix, self._scores)
        if fitted.shape[1] == len(self.classes_):
            return fitted
        scores = np.repeat(fitted.min(axis=1, keepdims=True) - self._ABSENT_GAP, len(self.classes_), axis=1)
        scores[:, self.fitted_classes_] = fitted
        return scores

    def _scores(self, values: Floats) -> Floats:
        """(n_rows, n_fitted_classes) from the functions' values. The highest is the label."""
        if len(self.fitted_classes_) > 2:
            return values.T
        if not len(values):
            return np.ones((values.shape[1], 1))
        scores = np.empty((values.shape[1], 2))  # column by column, since NumPy is slow along short rows
        scores[:, 0], scores[:, 1] = -values[0], values[0]
        return scores

    def _calibration_scores(self, values: Floats) -> Floats:
        """The scores that are calibrated."""
        return self._scores(values)

    def _probabilities(self, values: Floats) -> Floats:
        if self.calibration_ is None:
            raise InputError("the model was fitted with probability=False: fit it again")
        return self.calibration_.probabilities(self._calibration_scores(values))

    def _fit_functions(self, data: Dataset, seed: int, deadline: float, progress: Progress) -> str | None:
        factors = class_weights(data, self.class_weight)
        weighted = apply_class_weight(data, self.class_weight)
        self.calibration_: ScoreCalibration | None = None
        if not self.probability:
            return self._train_on(data, weighted.row_weights > 0, factors, seed, deadline, progress)
        failure, held_out = self._train_and_hold_out(weighted, data, factors, seed, deadline, progress)
        self.calibration_ = self._calibrate(held_out, factors)
        return failure

    def _train_and_hold_out(
        self, weighted: Dataset, data: Dataset, factors: Floats, seed: int, deadline: float, progress: Progress
    ) -> tuple[str | None, HeldOutModels]:
        """`weighted` is `data` with the class weights, `factors`, applied."""
        share = 1.0 if data.validation is not None else 0.5  # of the time and the progress; the rest is the folds'
        own_deadline = share * deadline + (1 - share) * time.monotonic()
        failure = self._train_on(data, weighted.row_weights > 0, factors, seed, own_deadline, progress.part(0, share))
        return failure, self._held_out(weighted, data, factors, seed, deadline, progress.part(share, 1))

    def _train_on(
        self, data: Dataset, counted: Array, factors: Floats, seed: int, deadline: float, progress: Progress
    ) -> str | None:
        distinct = self._distinct_rows(data, counted)
        self.fitted_classes_: Integers = np.bincount(distinct.y).nonzero()[0]
        return self._train(data, distinct, distinct.weights * factors[distinct.y], seed, deadline, progress)

    def _held_out(
        self, weighted: Dataset, data: Dataset, factors: Floats, seed: int, deadline: float, progress: Progress
    ) -> HeldOutModels:
        if data.validation is not None:
            yield self, data.validation
        elif len(self.fitted_classes_) > 1:
            folds = weighted.fold_rows(_FOLDS, seed)[::-1]  # with a time column, the latest first
            for position, (fitted, held) in enumerate(folds):
                model, counted = copy.copy(self), np.zeros(len(data), bool)
                counted[fitted] = True
                part = progress.part(position / len(folds), (position + 1) / len(folds))
                model._train_on(data, counted, factors, seed, deadline, part)
                yield model, data.take(held)
                if time.monotonic() > deadline:
                    return

    @serial_blas()
    def _calibrate(self, held_out: HeldOutModels, factors: Floats) -> ScoreCalibration:
        """Rows keep their class weights here, or calibration would undo what those are for."""
        classes = self.fitted_classes_
        scores, y, weights = np.empty((0, len(classes))), np.empty(0, np.intp), np.empty(0)
        for model, held in held_out:
            held_weights = held.row_weights * factors[held.y]
            usable = np.flatnonzero(np.isin(held.y, model.fitted_classes_) & (held_weights > 0))
            if len(model.fitted_classes_) < 2 or not len(usable):
                continue
            known = model._evaluate(held.X[usable], model._calibration_scores)
            calibration_scores = np.repeat(known.min(axis=1, keepdims=True), len(classes), axis=1)
            calibration_scores[:, np.searchsorted(classes, model.fitted_classes_)] = known
            scores = np.concatenate([scores, calibration_scores])
            y = np.concatenate([y, np.searchsorted(classes, held.y[usable])])
            weights = np.concatenate([weights, held_weights[usable]])
            if len(y) >= _ENOUGH_HELD_OUT and np.bincount(y, minlength=len(classes)).min() >= _ENOUGH_PER_CLASS:
                break
        return ScoreCalibration.fit(scores, y, weights)

    def _check_state(self) -> None:
        super()._check_state()
        fitted, calibration = self.fitted_classes_, self.calibration_
        require(fitted.dtype.kind == "i" and fitted.ndim == 1 and len(fitted), "it has no fitted classes")
        require((np.diff(fitted, prepend=-1, append=len(self.classes_)) > 0).all(), "a fitted class is out of range")
        if self.probability or calibration is not None:
            require(isinstance(calibration, ScoreCalibration) and len(calibration.biases) == len(fitted), "calibration")
