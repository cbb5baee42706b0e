"""What every Hedgerow model shares: checking and encoding input, the fitted schema, and storage."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform, overload

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.metaestimators import available_if

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.data.dataset import Dataset
from hedgerow.data.inputs.frames import is_frame_of_rows
from hedgerow.data.inputs.matrices import is_float_matrix
from hedgerow.data.inputs.row_formats import RowFormat, RowFunction, Shortcut
from hedgerow.data.learning import learn_features
from hedgerow.data.schema import Schema
from hedgerow.data.training_input import make_dataset
from hedgerow.docstrings import complete_docstring
from hedgerow.errors import InputError, require
from hedgerow.explanations.background import Background
from hedgerow.explanations.contributions import PROBABILITY, VALUE, Contributions
from hedgerow.explanations.sampling import sampled_contributions
from hedgerow.intervals.base import Intervals
from hedgerow.parameters import Seed, check_parameters, parameter_names
from hedgerow.progress import Progress, ProgressHook
from hedgerow.storage.tags import stored_record
from hedgerow.threads import default_jobs

Class = TypeVar("Class", bound=type)

_LEAST_CELLS_FOR_SHORTCUT = 1 << 18  # of a batch; fewer are still in the cache after they have been checked
_SHARE_OF_LEARNING_FEATURES = 0.2  # of the progress


@overload
def estimator(tag: Class) -> Class: ...
@overload
def estimator(tag: str | None, stored_as: Mapping[str, str] | None = None) -> Callable[[Class], Class]: ...
@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator(tag: Any, stored_as: Mapping[str, str] | None = None) -> Any:
    """Make a class's annotated fields its keyword parameters, complete its docstring, and let it be stored.

    `@estimator("Tag")` stores its instances under that tag, and a bare `@estimator` under the name of the class.
    A base class takes `@estimator(None)`. `stored_as` keeps the tags of attributes that have been renamed.
    """
    if isinstance(tag, type):
        return estimator(tag.__name__)(tag)

    def declare(cls: Class) -> Class:
        docstring = cls.__doc__
        dataclass(kw_only=True, repr=False, eq=False)(cls)
        cls.__doc__ = complete_docstring(cls, docstring)
        return stored_record(tag, stored_as)(cls)

    return declare


@estimator(None)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """A model. A family implements `_fit`, `predict_encoded` and `_check_state`.

    The fitted state is every attribute whose name ends in an underscore, and holds only what
    `hedgerow.storage.state.flatten` takes. Anything derived from it, such as a packed form for prediction, is a
    `cached_property` with a private name: it is never stored, and a new fit drops it.

    Parameters
    ----------
    random_state
        The seed. The same seed gives the same model on any number of threads.
    n_jobs
        The most threads to use. By default, as many as may run.

    Attributes
    ----------
    schema_
        The input columns, and how their values are encoded.
    n_features_in_
        The number of input columns.
    feature_names_in_
        The names of the input columns, if they had names.
    """

    random_state: Seed = None
    n_jobs: int | None = None

    # Under metadata routing, groups are the splitter's unless the model asks for them.
    __metadata_request__fit: ClassVar = {"progress": UNUSED, "groups": False}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        exposure: Any = None,
        validation: tuple[Any, ...] | None = None,
        progress: ProgressHook | None = None,
    ) -> Self:
        """Fit the model. Categories, text, dates and missing values need no preparation.

        Parameters
        ----------
        X : data frame, dict of columns, list of dicts, array or sparse matrix
            The training rows. Columns with names are later matched by name, and others by position.
        y : sequence of shape (n_rows,)
            The labels, or the numbers to predict.
        sample_weight : sequence of shape (n_rows,), optional
            How many rows each row counts as.
        groups : sequence of shape (n_rows,), optional
            Where the model splits its rows, as to stop early, a group is never on both sides.
        time : sequence of shape (n_rows,), optional
            Numbers or dates. Where the model splits its rows, the held-out ones are the later ones.
            With `groups` too, they are both later and of other groups.
        exposure : sequence of shape (n_rows,), optional
            For a regressor, the time or size over which each count or amount arose. Predictions are per unit of it.
        validation : (X, y), or with an exposure (X, y, exposure), optional
            The rows to use wherever the model would hold some out.
        progress : callable, optional
            Called with the fraction done and a note as the fit goes. It stops the fit by raising.

        Returns
        -------
        self
            The fitted model. A fit that fails leaves the model as it was.
        """
        data = make_dataset(
            X,
            y,
            classify=isinstance(self, Classifier),
            sample_weight=sample_weight,
            groups=groups,
            time=time,
            exposure=exposure,
            validation=validation,
        )
        return self.fit_encoded(data, Progress(progress))

    def fit_encoded(self, data: Dataset, progress: Progress | None = None) -> Self:
        """Fit on rows that are already encoded. A fit that fails or is stopped leaves the model as it was."""
        self.check_parameters()
        before = dict(vars(self))
        try:
            progress, share = progress or Progress(), 0.0 if data.schema.is_learned else _SHARE_OF_LEARNING_FEATURES
            with default_jobs(self.n_jobs):
                data = self.learn_features(data, progress.part(0.0, share))
                self._start_fit(data)
                self._fit(data, progress.part(share, 1.0))
            self._summarise_columns(data)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def learn_features(self, data: Dataset, progress: Progress) -> Dataset:
        """The rows as `_fit` gets them, with the features of text and many categories learned from their targets."""
        return learn_features(data, progress, keep_all_common=self.discounts_many_categories)

    @property
    def discounts_many_categories(self) -> bool:
        """Whether the model can be given hundreds of categories without fitting their noise."""
        return False

    def check_parameters(self) -> None:
        """Raise `InputError` for a wrong parameter. A family extends this with the rules between parameters."""
        check_parameters(type(self), {name: getattr(self, name) for name in parameter_names(type(self))})

    @property
    def consults_validation(self) -> bool:
        """Whether validation rows shape the fit, as in early stopping, so that a score on them would flatter it.

        A family that knows better says so. Assuming that they do costs two more fits, and is never wrong.
        """
        return True

    def encode(self, X: Any) -> Matrix:
        if "schema_" not in self.__dict__:
            self.require_fitted()
        if self.n_jobs is None:  # spares one row the cost of the context
            return self.schema_.encode(X, type(self).__name__)
        with default_jobs(self.n_jobs):
            return self.schema_.encode(X, type(self).__name__)

    def predict_encoded(self, matrix: Matrix) -> Floats:
        """(n_rows, n_classes) probabilities, or scores where there are none; for regression, (n_rows,) values."""
        raise NotImplementedError

    def explain(self, X: Any) -> Contributions:
        """Each input column's part in each row's score: exact for trees, linear models and sums of them, else sampled.

        Parameters
        ----------
        X : rows in any form that `fit` takes, or one row as a dict
            The rows to explain.

        Returns
        -------
        Contributions
            The pair `base, values`, of shapes (n_scores,) and (n_rows, n_columns, n_scores). Its attribute `score`
            names what `base + values.sum(axis=1)` is, and `exact` says whether the values are exact.
        """
        return self.oriented_contributions(self.encode(X))

    def oriented_contributions(self, matrix: Matrix) -> Contributions:
        """`explain_encoded`, named, and with the single score of two classes turned toward the positive one."""
        found = self.explain_encoded(matrix)
        found = Contributions(*found, self.explained_score, found.exact)
        is_reversed = isinstance(self, Classifier) and self.positive_position_ == 0 and len(found.base) == 1
        return found.scaled(-1.0) if is_reversed else found

    @property
    def explained_score(self) -> str:
        """The name of what contributions add up to."""
        if not isinstance(self, Classifier):
            return VALUE
        is_raw = hasattr(self, "decision_function_encoded") or not self.has_probabilities
        return "decision_function" if is_raw else PROBABILITY

    @property
    def samples_contributions(self) -> bool:
        """Whether the fitted model is explained by sampling, as it is unless its family knows a better way."""
        return True

    def explain_encoded(self, matrix: Matrix) -> Contributions:
        def scores(rows: Matrix) -> Floats:
            outputs: Floats = getattr(self, "decision_function_encoded", self.predict_encoded)(rows)
            return outputs.reshape(rows.shape[0], -1)

        return sampled_contributions(scores, self.schema_, self._background(), matrix)

    def _summarise_columns(self, data: Dataset) -> None:
        """After a fit: keep what explanations need to know of the training columns."""
        if self.samples_contributions:
            self.background_ = Background.of(self.schema_, data.X, data.weights)

    def _background(self) -> Background:
        if "background_" not in vars(self):
            raise InputError(
                f"this {type(self).__name__} is explained by sampling from a summary of its training columns, which "
                "release 0.1.0 did not keep, and a tree taken out of an ensemble lacks: fit it again"
            )
        return self.background_

    def require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet: call fit first.")

    @property
    def n_features_in_(self) -> int:
        return self.schema_.width

    @property
    def n_outputs(self) -> int:
        """The number of classes, or 1 for regression."""
        return len(self.classes_) if isinstance(self, Classifier) else 1

    @property
    def feature_names_in_(self) -> Array:
        if not self.schema_.named:
            raise AttributeError("the model was fitted without column names")
        return np.array([column.name for column in self.schema_.columns], dtype=object)

    def get_state(self) -> dict[str, Any]:
        return {name: value for name, value in sorted(vars(self).items()) if name.endswith("_")}

    def set_state(self, state: dict[str, Any]) -> None:
        require(all(name.endswith("_") and not name.startswith("_") for name in state), "an unknown attribute")
        self.__dict__.update(state)
        if state:
            self.check_parameters()
            require(isinstance(self.schema_, Schema), "it has no schema")
            self._check_state()
            if "background_" in state:
                require(isinstance(self.background_, Background), "its background")
                require(self.background_.accepts(self.schema_), "its background does not match its columns")

    def _outputs(self, X: Any) -> Floats:
        """`predict_encoded` for raw rows."""
        answer_row: RowFunction | None = self.__dict__.get("_raw_row_function")
        if answer_row and (outputs := answer_row(X)) is not None:
            return outputs
        if is_float_matrix(X) and X.size >= _LEAST_CELLS_FOR_SHORTCUT and (schema := vars(self).get("schema_")):
            shortcut = schema.all_numbers and X.shape[1] == schema.width and self._row_shortcut
            if shortcut and (outputs := shortcut.answer_batch(X, self.n_jobs)) is not None:
                return outputs if isinstance(self, Classifier) else outputs[:, 0]
        elif type(X) is not np.ndarray and is_frame_of_rows(X) and "schema_" in vars(self) and self._unread_columns:
            X = self.schema_.without_text(X, self._unread_columns)
        matrix = self.encode(X)
        if matrix.shape[0] == 1 and "_raw_row_function" not in self.__dict__:  # only now, as it packs any trees
            _ = self._raw_row_function
        return self.predict_few_encoded(matrix)

    def predict_few_encoded(self, matrix: Matrix) -> Floats:
        """`predict_encoded`, by the model's shortcut if it has one and there is one dense row."""
        answer_row = matrix.shape[0] == 1 and self._encoded_row_function
        if answer_row and (outputs := answer_row(matrix)) is not None:
            return outputs
        return self.predict_encoded(matrix)

    @cached_property
    def _row_shortcut(self) -> Shortcut | None:
        return None

    @cached_property
    def _unread_columns(self) -> frozenset[str]:
        used_features = self._row_shortcut and self._row_shortcut.used_features
        return self.schema_.unused_categories(used_features) if used_features else frozenset()

    @cached_property
    def _raw_row_function(self) -> RowFunction | None:
        return self._row_function(*self.schema_.row_format()) if self._row_shortcut else None

    @cached_property
    def _encoded_row_function(self) -> RowFunction | None:
        return self._row_function(RowFormat(len(self.schema_.features)))

    def _row_function(self, row_format: RowFormat, owner: object = None) -> RowFunction | None:
        shortcut, n_dimensions = self._row_shortcut, 2 if isinstance(self, Classifier) else 1
        return shortcut.for_row(row_format, owner, n_dimensions) if shortcut else None

    def _start_fit(self, data: Dataset) -> None:
        """Forget the last fit, and record what this one is given."""
        for name in [name for name in vars(self) if name.endswith("_") or self._is_derived(name)]:
            delattr(self, name)
        self.schema_: Schema = data.schema

    def _fit(self, data: Dataset, progress: Progress) -> None:
        raise NotImplementedError

    def _check_state(self) -> None:
        """`require` every type, shape and index of the loaded state that prediction relies on."""
        raise NotImplementedError

    def _seed(self) -> int:
        """The number from which all of one fit's randomness derives."""
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        return int((self.random_state or np.random).randint(2**31))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if not self._is_derived(name)}

    @classmethod
    @cache
    def _is_derived(cls, name: str) -> bool:
        return isinstance(getattr(cls, name, None), cached_property)

    def __sklearn_is_fitted__(self) -> bool:
        return "schema_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """A model whose outputs are one column per class, from which the label follows.

    Attributes
    ----------
    classes_
        The labels, in the order of the columns of `predict_proba`.
    """

    # Of two classes, the position of the positive one. A model stores it only if it is not the second.
    positive_position_ = 1

    @property
    def positive_class_(self) -> Any:
        """Of two classes, the one toward which `raw_scores` and `explain` point. None if there are not two."""
        return self.classes_.tolist()[self.positive_position_] if len(self.classes_) == 2 else None

    @available_if(lambda model: hasattr(model, "decision_function_encoded"))  # type: ignore[untyped-decorator]
    def raw_scores(self, X: Any) -> Floats:
        """The scores before any calibration: one per class, or for two classes one that rises with `positive_class_`.

        `decision_function` gives the same numbers with scikit-learn's sign, which always favours `classes_[1]`.
        """
        return self.oriented_scores(self.encode(X))

    def oriented_scores(self, matrix: Matrix) -> Floats:
        """`raw_scores` for encoded rows."""
        scores: Floats = self.decision_function_encoded(matrix)
        return -scores if self.positive_position_ == 0 else scores

    @property
    def has_probabilities(self) -> bool:
        """Whether `predict_encoded` returns probabilities rather than scores."""
        return True

    def choose(self, outputs: Floats) -> Integers:
        """The position in `classes_` of the label for each row of `predict_encoded`. Every interface uses this."""
        chosen: Integers = outputs.argmax(axis=1)
        return chosen

    def predict(self, X: Any) -> Array:
        """The label of each row.

        Parameters
        ----------
        X : rows in any form that `fit` takes, or one row as a dict
            The rows to answer.

        Returns
        -------
        array of shape (n_rows,)
            Labels from `classes_`.
        """
        chosen = self.choose(self._outputs(X))
        return self.classes_[chosen]

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class for each row.

        Parameters
        ----------
        X : rows in any form that `fit` takes, or one row as a dict
            The rows to answer.

        Returns
        -------
        array of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        return self._outputs(X)

    def __init_subclass__(cls, **options: Any) -> None:
        """A class that may lack probabilities has `predict_proba` only where its settings give them."""
        super().__init_subclass__(**options)
        if "has_probabilities" in vars(cls):
            if_any = available_if(lambda model: model.has_probabilities)
            cls.predict_proba = if_any(Classifier.predict_proba)  # type: ignore[method-assign]

    def _start_fit(self, data: Dataset) -> None:
        super()._start_fit(data)
        assert data.classes is not None
        self.classes_: Array = data.classes

    def set_state(self, state: dict[str, Any]) -> None:
        require(not state or (state["classes_"].ndim == 1 and len(state["classes_"])), "it has no classes")
        super().set_state(state)
        if state:
            allowed = (0, 1) if len(self.classes_) == 2 else (1,)
            require(type(self.positive_position_) is int and self.positive_position_ in allowed, "its positive class")


class LogOddsClassifier(Classifier):
    """A classifier whose probabilities follow from log-odds: one for two classes, otherwise one per class."""

    def _raw_scores(self, matrix: Matrix) -> Floats:
        """(n_rows, n_scores)."""
        raise NotImplementedError

    def decision_function(self, X: Any) -> Floats:
        """The raw scores, from which the link gives the probabilities.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            The rows to score.

        Returns
        -------
        array of shape (n_rows, n_classes), or (n_rows,) for two classes
            For two classes, the log-odds of the second of `classes_`.
        """
        return self.decision_function_encoded(self.encode(X))

    def decision_function_encoded(self, matrix: Matrix) -> Floats:
        scores = self._raw_scores(matrix)
        return scores[:, 0] if len(self.classes_) == 2 else scores


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """A model whose output is one number per row."""

    def predict(self, X: Any) -> Floats:
        """The predicted value of each row.

        Parameters
        ----------
        X : rows in any form that `fit` takes, or one row as a dict
            The rows to answer.

        Returns
        -------
        array of shape (n_rows,)
            In the units of the target.
        """
        return self._outputs(X)

    @property
    def _has_intervals(self) -> bool:
        """Jobs and `IntervalRegressor` give `intervals_` to any regressor. Some families calibrate their own."""
        return "intervals_" in vars(self)

    @available_if(lambda model: model._has_intervals)  # type: ignore[untyped-decorator]
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """A prediction interval for each row, by normalised conformal prediction.

        Parameters
        ----------
        X : rows in any form that `fit` takes, or one row as a dict
            The rows to answer.
        coverage : float
            The share of new rows whose target should fall within their interval.

        Returns
        -------
        array of shape (n_rows, 2)
            The lower and the upper ends.
        """
        ends: Floats = self.predict_interval_encoded(self.encode(X), coverage)
        return ends

    @available_if(lambda model: model._has_intervals)  # type: ignore[untyped-decorator]
    def predict_interval_encoded(self, matrix: Matrix, coverage: float = 0.9) -> Floats:
        if not 0.0 < coverage < 1.0:
            raise InputError(f"an interval's coverage must lie between 0 and 1, not {coverage!r}")
        return self._interval_ends(matrix, coverage)

    def _interval_ends(self, matrix: Matrix, coverage: float) -> Floats:
        intervals: Intervals = self.intervals_
        return intervals.ends(self, matrix, coverage)

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if "intervals_" in state:
            require(isinstance(self.intervals_, Intervals), "its intervals")
            self.intervals_.check(self)
