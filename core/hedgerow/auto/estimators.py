"""`AutoClassifier` and `AutoRegressor`: one search, and its blend as an ordinary model."""

import copy
import functools
import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from pydantic import Field

from hedgerow.arrays import Floats, Integers, Matrix, is_finite
from hedgerow.auto.answers import Goal, Outputs, choose_labels
from hedgerow.auto.blend import BlendWeights
from hedgerow.auto.clock import SearchDeadline
from hedgerow.auto.held_out import held_out
from hedgerow.auto.leaderboard import leaderboard, leaderboard_so_far, stored_lines
from hedgerow.auto.limits import Limits, affordable_blend, affordable_members, counts_within
from hedgerow.auto.members.base import Cost
from hedgerow.auto.scores import ScoreSum
from hedgerow.auto.search import Search, plan_folds
from hedgerow.blas import serial_blas
from hedgerow.catalogue import DEFAULT_TIME_BUDGET
from hedgerow.data.dataset import Dataset
from hedgerow.data.targets.exposure import require_sign
from hedgerow.ensembles.conformal import intervals as conformal
from hedgerow.errors import InputError, require
from hedgerow.estimator import Classifier, Estimator, LogOddsClassifier, Regressor, estimator
from hedgerow.explanations.background import Background
from hedgerow.explanations.contributions import Contributions
from hedgerow.parameters import Positive
from hedgerow.progress import Progress
from hedgerow.selection.held_out import HeldOut
from hedgerow.selection.metrics import METRICS, Answers, choose_metric
from hedgerow.selection.search import Candidate, LeaderboardHook, footprint
from hedgerow.selection.work import Runner, Source
from hedgerow.weighted import as_shares

Fit = TypeVar("Fit", bound=Callable[..., Any])

_SEARCH_SHARE, _SECONDS_TO_FINISH = 0.94, 0.1  # of the budget; what follows the search takes the rest
_MOST_ATTEMPTS = 6
_BLOCKS_TO_CROSS_FIT = 5
_MOST_INTERVAL_ROWS, _INTERVAL_ROWS_PER_SECOND = 10_000, 1000
_USUAL_COVERAGES = (0.0, 0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 0.9999)  # a small file interpolates between these
_QUANTILES = 8  # of each column, in the background of sampled contributions

_fit_started: ContextVar[SearchDeadline | None] = ContextVar("fit_started", default=None)


class Findings(NamedTuple):
    """What a job records beside the model."""

    held: HeldOut | None
    leaderboard: list[Candidate]


def _timed(fit: Fit) -> Fit:
    """`fit`, with the clock started before the rows are encoded."""

    @functools.wraps(fit)
    def timed_fit(*arguments: Any, **options: Any) -> Any:
        token = _fit_started.set(SearchDeadline.after(0.0))
        try:
            return fit(*arguments, **options)
        finally:
            _fit_started.reset(token)

    return cast(Fit, timed_fit)


@estimator(None)
class Auto(Estimator):
    """What the classifier and the regressor share.

    Parameters
    ----------
    time_budget
        The most seconds for the whole fit. It ends sooner when nothing is gaining. Compiling, on a machine's first fit,
        is not counted.
    metric
        What the blend is chosen for: any metric of a job. By default, log loss or RMSE.
    max_latency_us
        The most microseconds for one encoded row, as measured on the machine that fits. Without it, the model is
        planned to answer a raw row within 500.
    max_size_bytes
        The largest model file. Without it, the members are kept within 50 MB.
    cv
        The number of folds. By default it follows from the table's size and the budget.
    random_state
        The seed. Unless the clock cuts the fit short, the same seed gives the same model on any number of threads.

    Attributes
    ----------
    leaderboard_
        A dictionary for the blend, and then one for each member, best first: its `algorithm`, `parameters`, held-out
        `score` by the metric, `weight` in the blend and `outcome`.
    metric_
        The name of the metric.
    score_
        The blend's score on held-out rows, each answered by weights that were chosen without it. None if no row could
        be held out.
    cut_short_
        Whether the clock ended the search.
    feature_importances_
        Each input column's share of the gain of the first boosted member.
    """

    time_budget: Positive = DEFAULT_TIME_BUDGET
    metric: str | None = None
    max_latency_us: Positive | None = None
    max_size_bytes: Annotated[int, Field(gt=0)] | None = None
    cv: Annotated[int, Field(ge=2, le=100)] | None = None

    def learn_features(self, data: Dataset, progress: Progress) -> Dataset:
        """They are learned once the rows have been sampled."""
        return data

    def _fit(self, data: Dataset, progress: Progress) -> None:
        self.fit_shared(Runner(Source(lambda: data)), progress, records_scores=False)

    def fit_shared(
        self,
        runner: Runner,
        progress: Progress,
        positive: int = 1,
        on_leaderboard: LeaderboardHook | None = None,
        *,
        records_scores: bool = True,
    ) -> Findings:
        """Fit on the runner's rows, through its workers. `records_scores` leaves half of any validation rows unseen."""
        started, data, seed = _fit_started.get() or SearchDeadline.after(0.0), runner.source.loaded, self._seed()
        self._start_fit(data)
        self.metric_ = choose_metric(self.metric, data.n_classes, has_probabilities=True)
        if sign := METRICS[self.metric_].target_sign:
            require_sign("y", data.y, sign)
        if data.n_classes == 2 and positive != 1:
            self.positive_position_ = positive
        plan = replace(plan_folds(data, self.time_budget, seed, self.metric_), halves_validation=records_scores)
        if self.cv:
            plan = replace(plan, n_folds=self.cv, max_folds=self.cv)
        deadline = replace(started, seconds=self.time_budget * _SEARCH_SHARE - _SECONDS_TO_FINISH)
        search = Search(plan, self.time_budget, self._limits.for_member, deadline, runner, self.n_jobs)

        def goal() -> Goal:
            return Goal(self.metric_, positive, Outputs.of(search.table))

        def show_leaderboard() -> None:
            if on_leaderboard is not None:
                on_leaderboard(self.metric_, leaderboard_so_far(search, goal()))

        with serial_blas():
            search.run(progress.part(0.0, 0.95), show_leaderboard)
            progress.report(0.95, "blending")
            self._describe_columns(search)
            blend, answers, lines = self._settle(
                search, goal(), Progress(lambda *_: progress.report(0.96, "blending")), is_measured=records_scores
            )
        progress.report(1.0, f"blended {np.count_nonzero(blend.weights)} of {len(search.fitted)} members")
        held = held_out(search, answers, self._first_fold_model(search, blend)) if answers and records_scores else None
        return Findings(held, lines)

    @property
    def _limits(self) -> Limits:
        return Limits(self.max_latency_us, self.max_size_bytes)

    def _describe_columns(self, search: Search) -> None:
        table = search.table
        schema = self.schema_ = table.schema
        columns = schema.feature_columns if table.dense_features is None else table.dense_features
        self.feature_importances_ = as_shares(np.bincount(columns, search.relevance[-1], schema.width))

    def _settle(
        self, search: Search, goal: Goal, progress: Progress, *, is_measured: bool
    ) -> tuple[BlendWeights, Answers | None, list[Candidate]]:
        """Become the best blend within the limits. Estimates choose it, and measures then check it."""
        scorers, views, held, limits = search.served_scorers(), search.views(), search.held, self._limits
        self.outputs_, self.cut_short_, limit = goal.outputs, search.is_cut_short, limits.whole
        blocks = search.table.held_data.blocks(_BLOCKS_TO_CROSS_FIT, search.plan.seed) if len(held.y) else None
        background = Background.of(self.schema_, search.table.encoded, search.table.data.weights)
        for _ in range(_MOST_ATTEMPTS):
            blend = affordable_blend(held, search.blend, scorers, views, limit)
            members = list(range(len(scorers))) if blend is search.blend else np.flatnonzero(blend.weights).tolist()
            answers = None if blocks is None else goal.cross_fitted(held, blocks, members, blend)
            blend = goal.adjusted(held, blend)
            counts = counts_within(blend, scorers, views, limits.for_folds(limit))
            parts, biases = search.parts(blend, {member: scorers[member][:count] for member, count in counts.items()})
            self.blend_ = ScoreSum.of(parts, biases, views)
            self.background_ = background if self.blend_.is_sampled else Background(None)
            lines = leaderboard(search, goal, blend, counts, answers)
            self.leaderboard_ = stored_lines([line for line in lines if line.weight or limits.allow_extras])
            self.score_ = lines[0].measures.score
            self._learn_from_answers(search, goal, blend, answers, progress)
            if not (is_measured or limits.are_given):
                return blend, answers, lines
            size, latency = footprint(self, search.table.sample_rows)
            lines[0].measures = replace(lines[0].measures, size_bytes=size, latency_us=latency)
            # A blend of nothing will do where the inputs tell nothing, but not where the limits shut every member out.
            is_shut_out = search.blend.weights.any() and not affordable_members(scorers, views, limit)
            if not limits.are_given or (limits.are_met_by(Cost(latency, size)) and not is_shut_out):
                return blend, answers, lines
            if not counts:
                break
            limit = limits.tightened(limit, self.blend_.cost, Cost(latency, size))
        raise InputError(
            f"no model is within the limits: the smallest has {size} bytes and the quickest takes {latency:.0f} µs"
            + ("" if counts else " even without reading its inputs")
        )

    def _learn_from_answers(
        self, search: Search, goal: Goal, blend: BlendWeights, answers: Answers | None, progress: Progress
    ) -> None:
        raise NotImplementedError

    def _first_fold_model(self, search: Search, blend: BlendWeights) -> Self:
        model, members = copy.copy(self), np.flatnonzero(blend.weights).tolist()
        parts, biases = search.parts(blend, {member: search.fitted[member].scorers[:1] for member in members})
        model.blend_ = ScoreSum.of(parts, biases, search.views(0))
        return model

    def predict_encoded(self, matrix: Matrix) -> Floats:
        return self.outputs_.apply(self._raw_scores(matrix))

    def _raw_scores(self, matrix: Matrix) -> Floats:
        return self.blend_.scores(matrix, self.n_jobs)

    @property
    def samples_contributions(self) -> bool:
        """Not the whole model's, so it keeps a background of its own."""
        return False

    def explain_encoded(self, matrix: Matrix) -> Contributions:
        return self.blend_.contributions(matrix, self.schema_, self._short_background, self.n_jobs)

    @functools.cached_property
    def _short_background(self) -> Background:
        """Smooth members need few quantiles, and each costs two predictions for every column."""
        if (quantiles := self.background_.quantiles) is None:
            return self.background_
        step = max(1, len(quantiles) // _QUANTILES)
        return Background(quantiles[step // 2 :: step])

    def _check_state(self) -> None:
        n_classes = self.n_outputs if isinstance(self, Classifier) else 0
        require(isinstance(self.outputs_, Outputs) and self.outputs_.n_classes == n_classes, "its link")
        require(isinstance(self.blend_, ScoreSum) and isinstance(self.background_, Background), "its blend")
        self.blend_.check(self.schema_.category_counts, n_classes if n_classes > 2 else 1)


@estimator("AutoClassifier")
class AutoClassifier(Auto, LogOddsClassifier):
    """The best classifier that a time budget allows: a calibrated blend of trees, networks and kernel models.

    Attributes
    ----------
    label_factors_
        For the metrics "f1" and "balanced_accuracy", what each class's probability is multiplied by before the greatest
        gives the label. Otherwise None.
    threshold_
        Of two classes, the probability above which the positive one is the label. None if there are not two.

    Examples
    --------
    >>> from hedgerow import AutoClassifier
    >>> X, y = [[x] for x in range(60)], ["low"] * 30 + ["high"] * 30
    >>> model = AutoClassifier(time_budget=10, random_state=0).fit(X, y)
    >>> model.predict([[3], [56]]).tolist(), model.leaderboard_[0]["algorithm"]
    (['low', 'high'], 'auto')
    """

    fit = _timed(Classifier.fit)

    def _learn_from_answers(
        self, search: Search, goal: Goal, blend: BlendWeights, answers: Answers | None, progress: Progress
    ) -> None:
        self.label_factors_ = goal.label_factors(search.held, blend)

    def choose(self, outputs: Floats) -> Integers:
        return choose_labels(outputs, self.label_factors_)

    @property
    def threshold_(self) -> float | None:
        if len(self.classes_) != 2:
            return None
        factors = self.label_factors_
        return 0.5 if factors is None else float(1 - factors[self.positive_position_] / factors.sum())

    @property
    def explained_score(self) -> str:
        return "log_odds"

    def _check_state(self) -> None:
        super()._check_state()
        require(self.label_factors_ is None or is_finite(self.label_factors_, self.n_outputs), "its labels' factors")


@estimator("AutoRegressor")
class AutoRegressor(Auto, Regressor):
    """The best regressor that a time budget allows: a blend of trees, networks and kernel models, with intervals.

    Attributes
    ----------
    interval_scores_
        How 90% intervals did on held-out rows: `covered`, `mean_width` and `median_width`, by name. It is empty if
        the rows were too few.

    Examples
    --------
    >>> from hedgerow import AutoRegressor
    >>> X, y = [[x] for x in range(60)], [x + x % 3 for x in range(60)]
    >>> model = AutoRegressor(time_budget=10, random_state=0).fit(X, y)
    >>> [[low, high]] = model.predict_interval([[30]], coverage=0.9).tolist()
    >>> low < 31 < high
    True
    """

    fit = _timed(Regressor.fit)

    def _learn_from_answers(
        self, search: Search, goal: Goal, blend: BlendWeights, answers: Answers | None, progress: Progress
    ) -> None:
        self.interval_scores_: dict[str, float] = {}
        if answers is None:
            return
        table, seed = search.table, search.plan.seed
        most = int(min(_MOST_INTERVAL_ROWS, _INTERVAL_ROWS_PER_SECOND * (1 + self.time_budget)))
        chosen = conformal.sample(np.arange(len(answers.y)), most, seed)
        is_roomy = self._limits.allow_extras
        intervals, scores = conformal.calibrate(
            search.runner.source.loaded,
            table.held_data.take(chosen),
            answers.outputs[chosen],
            seed,
            progress,
            answered_by=np.repeat(np.arange(len(table.folds)), [len(fold.held) for fold in table.folds])[chosen],
            adaptive=is_roomy,
        )
        kept = is_roomy | np.isin(intervals.coverages, _USUAL_COVERAGES)
        self.intervals_ = replace(
            intervals, coverages=intervals.coverages[kept], quantiles=intervals.quantiles[:, kept]
        )
        self.interval_scores_ = scores._asdict() if scores else {}

    @property
    def explained_score(self) -> str:
        return "log_value" if self.outputs_.is_logarithmic else "value"

    def explain_encoded(self, matrix: Matrix) -> Contributions:
        found, link = super().explain_encoded(matrix), self.outputs_
        if link.is_logarithmic:
            return found.with_parts(found.base + math.log(link.unit), found.values)
        return found.with_parts(link.centre + link.unit * found.base, link.unit * found.values)
