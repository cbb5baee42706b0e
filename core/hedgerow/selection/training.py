"""From a recipe and rows to a finished model with honest scores: all that a job does, but for storage."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

from sklearn.base import clone

from hedgerow.catalogue import AUTO
from hedgerow.data.dataset import Dataset
from hedgerow.ensembles.bagging.forests import Forest
from hedgerow.ensembles.boosting.gradient import GradientBoosting
from hedgerow.ensembles.conformal.intervals import IntervalScores
from hedgerow.errors import InputError
from hedgerow.estimator import Classifier, Estimator
from hedgerow.progress import Progress
from hedgerow.selection.abilities import SearchesItself
from hedgerow.selection.baseline import beats_baseline, deciding_metric
from hedgerow.selection.boosting_settings import chosen_settings
from hedgerow.selection.decision import DecisionError, set_positive_position
from hedgerow.selection.fitting import fit
from hedgerow.selection.forest_settings import chosen_leaf_size
from hedgerow.selection.held_out import FoldModelHook, HeldOut, fit_and_answer, fit_and_hold_out
from hedgerow.selection.interval_regressor import add_intervals
from hedgerow.selection.metrics import Answers, all_scores, baseline_scores
from hedgerow.selection.positive_class import facing_class, positive_position
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.search import BEST, Candidate, CandidateScorer, LeaderboardHook, footprint, search
from hedgerow.selection.splits import Split, default_folds
from hedgerow.selection.time_settings import chosen_use_of_time
from hedgerow.selection.work import Runner, Source

_SETTINGS_SHARE, _SEARCH_SHARE, _FIT_SHARE = 0.3, 0.8, 0.97  # of the progress
_FEWEST_ROWS_TO_INSIST_ON_SCORES = 20


@dataclass(frozen=True)
class Trained:
    model: Estimator  # fitted on every row
    chosen: Candidate
    held: HeldOut | None  # None if the rows were too few to hold any out
    leaderboard: list[Candidate] = field(default_factory=list)
    metric: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    baseline: dict[str, float] = field(default_factory=dict)
    intervals: IntervalScores | None = None

    @property
    def beats_baseline(self) -> bool | None:
        """Whether the model does better than ignoring its inputs would. None if it has no scores."""
        metric = deciding_metric(self.metric, getattr(self.model, "threshold_", None))
        return beats_baseline(metric, self.scores, self.baseline)


def train(
    recipe: Recipe,
    data: Dataset,
    progress: Progress | None = None,
    runner: Runner | None = None,
    on_leaderboard: LeaderboardHook | None = None,
    on_fold_model: Callable[[int, HeldOut], HeldOut] | None = None,
) -> Trained:
    """Follow a recipe, in this process unless given a runner over the same data.

    `on_fold_model` is a `FoldModelHook` that is first given the position of the positive class.
    """
    metric = recipe.check(data.classes)
    positive = 1
    if data.classes is not None:
        positive = positive_position(recipe.named_positive_class, data.classes, data.y, data.weights)
    task: Any = "regression" if data.classes is None else "classification"
    scorer = CandidateScorer(
        runner or Runner(Source(lambda: data)), task, metric, positive, recipe.seed, on_leaderboard
    )
    progress, examine = progress or Progress(), on_fold_model and partial(on_fold_model, positive)
    if recipe.algorithm == AUTO:
        trained = _train_auto(recipe, scorer, progress)
    else:
        trained = (_train_best if recipe.searches else _train_one)(recipe, scorer, progress, examine)
    model, held = trained.model, trained.held
    if data.classes is not None and (given := trained.chosen.parameters) != facing_class(given, positive):
        label = data.classes.tolist()[positive]
        warnings.warn(f"monotonic_cst binds the probability of the positive class, {label!r}", stacklevel=1)
    if recipe.decision is not None:
        decision = clone(recipe.decision).set_params(estimator=clone(model), positive_class=recipe.named_positive_class)
        if held is None and decision.learns_from_rows(model):
            raise DecisionError("there are too few rows to hold any out for calibration or a threshold")
        model = decision.adopt(model, data, held)
        held = held and decision.cross_fitted(held, data, recipe.seed)
    elif isinstance(model, Classifier):
        set_positive_position(model, positive)
    scores = all_scores(held.answers, positive, [metric]) if held else {}
    baseline = baseline_scores(held.baseline, positive, [metric]) if held else {}
    return replace(trained, model=model, held=held, metric=metric, scores=scores, baseline=baseline)


def _train_one(recipe: Recipe, scorer: CandidateScorer, progress: Progress, examine: FoldModelHook | None) -> Trained:
    [chosen] = recipe.candidates(scorer.task)
    model, data = scorer.build(chosen), scorer.runner.source.data
    settings = chosen_use_of_time(model, chosen.parameters, data, progress.part(0, 0))
    model.set_params(**settings)
    if isinstance(model, GradientBoosting):
        settings |= chosen_settings(model, chosen.parameters, data, progress.part(0, _SETTINGS_SHARE))
        progress = progress.part(_SETTINGS_SHARE * bool(settings), 1)
    elif isinstance(model, Forest):
        settings |= chosen_leaf_size(model, chosen.parameters, scorer.runner, progress.part(0, 0))
    chosen = replace(chosen, parameters=chosen.parameters | settings)
    model.set_params(**settings)
    share = _FIT_SHARE if data.classes is None else 1.0
    try:
        fitted, held = fit_and_hold_out(
            model, recipe.folds, scorer.seed, scorer.runner, progress.part(0, share), examine
        )
    except InputError:
        # A part of a tiny table may be impossible to fit though the whole is not. Other errors come again below.
        rules = (recipe.folds, data.time, data.groups, data.validation)
        if len(data) >= _FEWEST_ROWS_TO_INSIST_ON_SCORES or any(rule is not None for rule in rules):
            raise
        return Trained(fit(model, None, scorer.runner, progress), chosen, None)
    if data.classes is not None:
        return Trained(fitted, chosen, held)
    return Trained(
        fitted, chosen, held, intervals=add_intervals(fitted, data, held, scorer.seed, progress.part(share, 1))
    )


def _train_auto(recipe: Recipe, scorer: CandidateScorer, progress: Progress) -> Trained:
    model = scorer.build(recipe.candidates(scorer.task)[0]).set_params(metric=scorer.metric)
    searching = cast(SearchesItself, model)
    held, leaderboard = searching.fit_shared(scorer.runner, progress, scorer.positive, scorer.on_leaderboard)
    if held and (data := scorer.runner.source.loaded).validation is not None:
        unseen = Split(scorer.seed).row_numbers(data)[1].X
        rows = data.validation.take(unseen)
        held = HeldOut(held.method, unseen, Answers.of(model, rows), Answers.trivial(data, rows), (model, None))
    scores = getattr(model, "interval_scores_", None)
    return Trained(model, leaderboard[0], held, leaderboard, intervals=IntervalScores(**scores) if scores else None)


def _train_best(recipe: Recipe, scorer: CandidateScorer, progress: Progress, examine: FoldModelHook | None) -> Trained:
    """Search without a fifth of the rows, fit the winner on all of them, and score its settings on that fifth."""
    data, candidates = scorer.runner.source.data, recipe.candidates(scorer.task)
    n_folds = recipe.folds or default_folds(len(data))
    leaderboard = search(candidates, n_folds, scorer, progress.part(0, _SEARCH_SHARE))
    best, progress = leaderboard[0], progress.part(_SEARCH_SHARE, 1)
    if best.measures.score is None:
        failure = best.measures.failure or f"{scorer.metric} is undefined on the held-out rows"
        raise InputError(f"no candidate could be scored: {failure}")
    fitted, held = fit_and_answer(scorer.build(best), [Split(scorer.seed)], scorer.runner, progress, examine)
    held = replace(held, method=f"{held.method} that the search never saw")
    intervals = add_intervals(fitted, data, held, scorer.seed, progress.part(1, 1)) if data.classes is None else None
    size, latency = footprint(fitted, data)
    best.measures, best.outcome = replace(best.measures, size_bytes=size, latency_us=latency), BEST
    return Trained(fitted, best, held, leaderboard, intervals=intervals)
