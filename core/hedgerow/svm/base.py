"""What the kernel methods share: their kernel parameters, prediction in blocks, and calibrated probabilities."""

import copy
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.data.dataset import Dataset
from hedgerow.errors import InputError
from hedgerow.estimator import Classifier, Estimator, class_weights, estimator
from hedgerow.kernels import Degree, Finite, Gamma, Kernel, Linear, parse
from hedgerow.parameters import ClassWeight
from hedgerow.progress import Progress
from hedgerow.selection.score_calibration import ScoreCalibration
from hedgerow.storage.state import require
from hedgerow.svm.decision import MAX_BLOCK_ROWS, Decision, Expansion, Hyperplanes
from hedgerow.svm.gram import Defaults, count_panels
from hedgerow.svm.resources import serial_blas
from hedgerow.svm.sample import Sample, distinct_rows
from hedgerow.svm.simd import PANEL
from hedgerow.svm.space import Space, check_precomputed
from hedgerow.threads import row_blocks, run_parallel, thread_count

_BLOCK_COSTS = 6e5, 2e7  # in cycles: the least prediction worth a hand-over between threads, and the most in a block
_BLOCK_VALUES = 2**20  # the most decision values in one block
_FOLDS = 5
_ENOUGH_HELD_OUT = 2000  # calibration stops adding folds once it has this many rows ...
_ENOUGH_PER_CLASS = 50  # ... and this many of every class


@estimator
class KernelMethod(Estimator):
    """A model whose fitted core, `functions_`, is a set of decision functions.

    A subclass implements `_train`, which sets `functions_` and returns the reason why it did not converge, if any.
    """

    kernel: str | Kernel = "rbf"
    degree: Degree = 3
    gamma: Gamma = "scale"
    coef0: Finite | None = None
    standardize: bool = True

    def check_parameters(self) -> None:
        super().check_parameters()
        self._chosen_kernel()

    def _chosen_kernel(self) -> Kernel | None:
        """None for a precomputed one."""
        if isinstance(self.kernel, Kernel):
            return self.kernel
        return None if self.kernel == "precomputed" else parse(self.kernel)

    def _fit(self, data: Dataset, progress: Progress) -> None:
        max_time = getattr(self, "max_time", None)
        deadline = time.monotonic() + (np.inf if max_time is None else max_time)
        if sparse.issparse(data.X) and data.schema.category_counts.any():
            raise InputError("sparse rows cannot hold categories")
        if isinstance(data.X, np.ndarray):
            data = replace(data, X=np.ascontiguousarray(data.X))
        with serial_blas():
            if self.kernel == "precomputed":
                check_precomputed(data.X, self.n_jobs, progress.part(0, 0))
            complaint = self._fit_functions(data, self._seed(), deadline, progress)
        self.converged_ = complaint is None
        progress.report(1.0, "fitted" if complaint is None else "not converged")
        if complaint is not None:
            warnings.warn(f"{type(self).__name__} did not converge: {complaint}", ConvergenceWarning, stacklevel=4)

    def _fit_functions(self, data: Dataset, seed: int, deadline: float, progress: Progress) -> str | None:
        sample = distinct_rows(data, data.row_weights > 0, merge=self.kernel != "precomputed")
        return self._train(data, sample, sample.weights, seed, deadline, progress)

    def _train(
        self, data: Dataset, sample: Sample, costs: Floats, seed: int, deadline: float, progress: Progress
    ) -> str | None:
        """`costs` are the points' weights in the objective; the sample's own weights describe the data."""
        self.functions_: Decision
        raise NotImplementedError

    def _space(self, data: Dataset, sample: Sample) -> Space:
        defaults = Defaults(self.gamma, self.degree, self.coef0, centred=self.standardize)
        return Space.build(data, sample, self._chosen_kernel(), defaults, self.standardize)

    def _evaluate(self, matrix: Matrix, finish: Callable[[Floats], Floats]) -> Floats:
        """`finish` maps the functions' values on a block of rows, (n_functions, n_rows), to one result per row."""
        functions, n_rows = self.functions_, matrix.shape[0]
        fewest, most = (PANEL, PANEL) if n_rows <= PANEL else self._block_rows()
        if n_rows <= fewest:
            return finish(functions.evaluate(matrix))
        even_share = count_panels(n_rows // (2 * thread_count(self.n_jobs))) * PANEL
        blocks = row_blocks(n_rows, min(max(even_share, fewest), most))
        with serial_blas():
            parts = run_parallel(lambda block: finish(functions.evaluate(matrix[block])), blocks, self.n_jobs)
        return np.concatenate(parts)

    def _block_rows(self) -> tuple[int, int]:
        """The fewest and the most rows in a block of a prediction."""
        functions = self.functions_
        limit = min(MAX_BLOCK_ROWS, _BLOCK_VALUES // (1 + len(functions.offsets)))
        fewest, most = (min(int(cost / (1 + functions.row_cost)), limit) for cost in _BLOCK_COSTS)
        return max(fewest // PANEL, 1) * PANEL, max(most // PANEL, 1) * PANEL

    def _unscaled_hyperplanes(self) -> tuple[Floats, Floats] | None:
        self.require_fitted()
        functions = self.functions_
        if isinstance(functions, Expansion) and isinstance(functions.kernel, Linear):
            functions = functions.hyperplanes()
        return functions.unscaled() if isinstance(functions, Hyperplanes) else None

    @property
    def coef_(self) -> Floats:
        """For the linear kernel: (n_functions, n_columns), in the columns' own units."""
        hyperplanes = self._unscaled_hyperplanes()
        if hyperplanes is None:
            raise AttributeError("coef_ exists only for the linear kernel")
        return hyperplanes[0]

    @property
    def intercept_(self) -> Floats:
        hyperplanes = self._unscaled_hyperplanes()
        return self.functions_.offsets if hyperplanes is None else hyperplanes[1]

    @property
    def kernel_(self) -> Kernel | None:
        """The kernel with a number for every setting; None if precomputed."""
        self.require_fitted()
        if isinstance(self.functions_, Hyperplanes):
            return Linear()
        return self.functions_.kernel if isinstance(self.functions_, Expansion) else None

    def _check_state(self) -> None:
        require(isinstance(self.functions_, Decision), "it has no decision functions")
        require(self.functions_.accepts(self.schema_), "its decision functions do not match its columns")
        require(isinstance(self.converged_, bool), "it does not say whether it converged")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.kernel == "precomputed":
            tags.input_tags.pairwise, tags.input_tags.sparse, tags.input_tags.allow_nan = True, False, False
        return tags


@estimator
class KernelClassifier(KernelMethod, Classifier):
    """The functions concern only the classes that have weight, `fitted_classes_`. Outputs cover all of `classes_`."""

    class_weight: ClassWeight = None
    probability: bool = False

    _ABSENT_GAP: ClassVar = 1.0  # how far an absent class's score is below all the others

    @property
    def has_probabilities(self) -> bool:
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
        return values.T * (-1.0, 1.0) if len(values) else np.ones((values.shape[1], 1))

    def _evidence(self, values: Floats) -> Floats:
        """The scores that are calibrated."""
        return self._scores(values)

    def _probabilities(self, values: Floats) -> Floats:
        if self.calibration_ is None:
            raise InputError("the model was fitted with probability=False: fit it again")
        return self.calibration_.probabilities(self._evidence(values))

    def _fit_functions(self, data: Dataset, seed: int, deadline: float, progress: Progress) -> str | None:
        factors = class_weights(data, self.class_weight)
        weights = data.row_weights * factors[data.y]
        if not weights.any():
            raise InputError("class_weight leaves every row with zero weight")
        self.calibration_: ScoreCalibration | None = None
        if not self.probability:
            return self._train_on(data, weights > 0, factors, seed, deadline, progress)
        share = 1.0 if data.validation is not None else 0.5  # of the time and the progress; the rest is the folds'
        own_deadline = share * deadline + (1 - share) * time.monotonic()
        complaint = self._train_on(data, weights > 0, factors, seed, own_deadline, progress.part(0, share))
        held_out = self._held_out(data.with_weights(weights), data, factors, seed, deadline, progress.part(share, 1))
        self.calibration_ = self._calibrate(held_out, factors)
        return complaint

    def _train_on(
        self, data: Dataset, counted: Array, factors: Floats, seed: int, deadline: float, progress: Progress
    ) -> str | None:
        sample = distinct_rows(data, counted, merge=self.kernel != "precomputed")
        self.fitted_classes_: Integers = np.flatnonzero(np.bincount(sample.y))
        return self._train(data, sample, sample.weights * factors[sample.y], seed, deadline, progress)

    def _held_out(
        self, weighted: Dataset, data: Dataset, factors: Floats, seed: int, deadline: float, progress: Progress
    ) -> Iterator[tuple["KernelClassifier", Dataset]]:
        """Models, each with rows that it has not seen, for as long as the caller wants more."""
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

    def _calibrate(self, held_out: Iterator[tuple["KernelClassifier", Dataset]], factors: Floats) -> ScoreCalibration:
        """Rows keep their class weights here, or calibration would undo what those are for."""
        classes = self.fitted_classes_
        scores, y, weights = np.empty((0, len(classes))), np.empty(0, np.intp), np.empty(0)
        for model, held in held_out:
            held_weights = held.row_weights * factors[held.y]
            usable = np.flatnonzero(np.isin(held.y, model.fitted_classes_) & (held_weights > 0))
            if len(model.fitted_classes_) < 2 or not len(usable):
                continue
            known = model._evaluate(held.X[usable], model._evidence)
            evidence = np.repeat(known.min(axis=1, keepdims=True), len(classes), axis=1)
            evidence[:, np.searchsorted(classes, model.fitted_classes_)] = known
            scores = np.concatenate([scores, evidence])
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
