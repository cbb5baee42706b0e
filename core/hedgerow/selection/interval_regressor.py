"""Prediction intervals for any regressor, learned from its answers on held-out rows."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hedgerow import catalogue
from hedgerow.arrays import Floats, Matrix
from hedgerow.data.columns.unlearned import UnlearnedColumn
from hedgerow.data.dataset import Dataset
from hedgerow.data.inputs.row_formats import Shortcut
from hedgerow.data.learning import encoded_by
from hedgerow.ensembles.conformal import intervals as conformal
from hedgerow.ensembles.conformal.intervals import IntervalScores
from hedgerow.errors import require
from hedgerow.estimator import Estimator, Regressor, estimator
from hedgerow.explanations.contributions import Contributions
from hedgerow.progress import Progress
from hedgerow.selection.fitting import seeded
from hedgerow.selection.held_out import HeldOut, fit_and_hold_out
from hedgerow.selection.splits import held_out_source
from hedgerow.selection.work import Runner, Source

_MOST_ROWS = 10_000  # the coverage of a 90% interval is then right to a third of a point


def add_intervals(
    model: Estimator, data: Dataset, held: HeldOut, seed: int, progress: Progress, *, adaptive: bool = True
) -> IntervalScores | None:
    """Give a regressor that is fitted on `data` its `intervals_`, and return their scores. No prediction changes."""
    chosen = conformal.sample(np.flatnonzero(held.answers.weights), _MOST_ROWS, seed)
    rows = replace(held_out_source(data).with_copies(), validation=None).take(held.rows[chosen])
    # The model's features of text and many categories have seen these rows' targets, and would give their errors away.
    learned = [place for place, column in enumerate(data.schema.described) if isinstance(column, UnlearnedColumn)]
    features = np.flatnonzero(~np.isin(model.schema_.feature_columns, learned))
    model.intervals_, scores = conformal.calibrate(
        data,
        encoded_by(model.schema_, rows),
        held.answers.outputs[chosen],
        seed,
        progress,
        features,
        answered_by=None if held.answered_by is None else held.answered_by[chosen],
        adaptive=adaptive,
    )
    return scores


@estimator("IntervalRegressor")
class IntervalRegressor(Regressor):
    """Any regressor, with prediction intervals that are calibrated on held-out rows, as those of a job are.

    Parameters
    ----------
    estimator
        The regressor to wrap; a random forest if not given.

    Attributes
    ----------
    estimator_
        The wrapped regressor, fitted on every row. It has `predict_interval` too.
    interval_scores_
        How 90% intervals did on held-out rows: `covered`, `mean_width` and `median_width`, by name. It is empty if
        only one row, group or time was held out.

    Examples
    --------
    >>> from hedgerow import IntervalRegressor, LinearSVR
    >>> X, y = [[x] for x in range(60)], [x + x % 3 for x in range(60)]
    >>> model = IntervalRegressor(estimator=LinearSVR(), random_state=0).fit(X, y)
    >>> [[low, high]] = model.predict_interval([[30]], coverage=0.9).tolist()
    >>> low < 31 < high
    True
    """

    estimator: Regressor | None = None

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.estimator is not None:
            self.estimator.check_parameters()

    def learn_features(self, data: Dataset, progress: Progress) -> Dataset:
        """The inner model learns them, on each fold anew."""
        return data

    def _fit(self, data: Dataset, progress: Progress) -> None:
        seed, runner = self._seed(), Runner(Source(lambda: replace(data, derived={})))
        inner = catalogue.build("forest", "regression") if self.estimator is None else self.estimator
        model, held = fit_and_hold_out(seeded(inner, seed), None, seed, runner, progress.part(0.0, 0.95))
        scores = add_intervals(model, runner.source.data, held, seed, progress.part(0.95, 1.0))
        self.estimator_: Any = model
        self.schema_, self.interval_scores_ = model.schema_, scores._asdict() if scores else {}

    def predict_encoded(self, matrix: Matrix) -> Floats:
        values: Floats = self.estimator_.predict_encoded(matrix)
        return values

    @cached_property
    def _row_shortcut(self) -> Shortcut | None:
        shortcut: Shortcut | None = self.estimator_._row_shortcut
        return shortcut

    @property
    def _has_intervals(self) -> bool:
        return True

    def _interval_ends(self, matrix: Matrix, coverage: float) -> Floats:
        ends: Floats = self.estimator_.predict_interval_encoded(matrix, coverage)
        return ends

    @property
    def feature_importances_(self) -> Floats:
        return np.asarray(self.estimator_.feature_importances_)

    @property
    def samples_contributions(self) -> bool:
        return False

    @property
    def explained_score(self) -> str:
        return str(self.estimator_.explained_score)

    def explain_encoded(self, matrix: Matrix) -> Contributions:
        found: Contributions = self.estimator_.explain_encoded(matrix)
        return found

    def _check_state(self) -> None:
        inner = self.estimator_
        require(isinstance(inner, Regressor) and "intervals_" in vars(inner), "the inner model's intervals")
        require(inner.schema_ == self.schema_, "the inner model's columns")
