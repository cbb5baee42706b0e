"""Trying candidate models on rows that the final score will never use."""

import itertools
import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterSampler

from hedgerow import catalogue
from hedgerow.data.dataset import Dataset
from hedgerow.data.learning import encoded_by
from hedgerow.errors import InputError, InsufficientMemoryError
from hedgerow.estimator import Estimator
from hedgerow.model_file import dumps
from hedgerow.parameters import parameter_names
from hedgerow.progress import Progress
from hedgerow.selection.metrics import METRICS, Answers, score
from hedgerow.selection.positive_class import facing_class
from hedgerow.selection.splits import Split
from hedgerow.selection.work import Runner, Source
from hedgerow.storage.tags import stored_record
from hedgerow.tasks import Task

MOST_CANDIDATES = 1000
BEST, FINISHED = "best", "finished"


@stored_record("Measures")
@dataclass(frozen=True)
class Measures:
    """How a candidate did, on one fold or on several."""

    score: float | None = None
    rows: int = 0
    fit_seconds: float = 0.0
    size_bytes: int | None = None
    latency_us: float | None = None
    failure: str = ""


@dataclass
class Candidate:
    """An algorithm with parameters as JSON values, and its line on the leaderboard."""

    algorithm: str
    parameters: dict[str, Any]
    measures: Measures = field(default_factory=Measures)
    outcome: str = ""
    weight: float = 0.0  # its share of a blend

    def build(self, task: Task, seed: int) -> Estimator:
        return catalogue.build(self.algorithm, task, {"random_state": seed, **self.parameters})


LeaderboardHook: TypeAlias = Callable[[str, list[Candidate]], object]
"""Called with the metric and the leaderboard so far, each time that `auto` has fitted more members."""


def usual_values(algorithm: str, task: Task, fixed: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The catalogue's search space, less the parameters that are fixed or that this task's estimator lacks."""
    free = set(parameter_names(catalogue.estimator_class(algorithm, task))) - fixed.keys()
    return {name: list(values) for name, values in catalogue.ALGORITHMS[algorithm].search_space.items() if name in free}


def combinations(grid: Mapping[str, Sequence[Any]], trials: int | None, seed: int) -> list[dict[str, Any]]:
    """Every combination of the values, or as many different ones as `trials`, at random."""
    for name, values in grid.items():
        if not values:
            raise InputError(f"the search has no values for {name!r}")
    count = math.prod(map(len, grid.values()))
    if trials is not None and trials < count:
        if count >= 2**31:
            raise InputError("the search has too many combinations to draw from: give fewer values")
        return list(ParameterSampler(grid, trials, random_state=seed % 2**32))
    if count > MOST_CANDIDATES:
        raise InputError(
            f"the grid has {count} combinations, and at most {MOST_CANDIDATES} are tried: search at random"
        )
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def footprint(model: Estimator, data: Dataset) -> tuple[int, float]:
    """The size of the model's file, and its median time in microseconds to answer one encoded row."""
    rows, times = encoded_by(model.schema_, data.take(np.arange(21) % len(data))).X, []
    for position in range(rows.shape[0]):
        row = rows[[position]]
        start = time.perf_counter()
        model.predict_encoded(row)
        times.append(time.perf_counter() - start)
    return len(dumps(model)), float(np.median(times)) * 1e6


@stored_record("Trial")
@dataclass(frozen=True)
class CandidateFit:
    """Fit a candidate on one fold, and score it."""

    model: Estimator
    split: Split
    metric: str
    positive: int

    def run(self, source: Source, progress: Progress) -> Measures:
        fitted, held = source.split(self.split)
        start = time.time()

        def report(fraction: float, _: str) -> None:
            progress.report(fraction, "searching")

        try:
            with warnings.catch_warnings(action="ignore"):  # those of the winner come again when it is refitted
                model = clone(self.model).fit_encoded(fitted, Progress(report))
        except InputError as error:
            if source.helping and isinstance(error, InsufficientMemoryError):
                raise  # it says nothing about the candidate
            return Measures(failure=str(error))
        seconds = time.time() - start
        size, latency = (None, None) if self.split.fold else footprint(model, held)
        return Measures(score(Answers.of(model, held), self.metric, self.positive), len(fitted), seconds, size, latency)


@dataclass(frozen=True)
class CandidateScorer:
    """Scores candidates by one metric, with the same folds for each."""

    runner: Runner
    task: Task
    metric: str
    positive: int
    seed: int
    on_leaderboard: LeaderboardHook | None = None

    def build(self, candidate: Candidate) -> Estimator:
        """The candidate's model, whose monotonic constraints bind the positive class."""
        return replace(candidate, parameters=facing_class(candidate.parameters, self.positive)).build(
            self.task, self.seed
        )

    def trial(self, candidate: Candidate, split: Split) -> CandidateFit:
        return CandidateFit(self.build(candidate), split, self.metric, self.positive)

    def loss(self, candidate: Candidate) -> float:
        return METRICS[self.metric].loss(candidate.measures.score)


def over_folds(folds: Sequence[Measures]) -> Measures:
    """The mean score of the folds, or the first failure."""
    for fold in folds:
        if fold.failure:
            return fold
    scores = [fold.score for fold in folds if fold.score is not None]
    mean = float(np.mean(scores)) if scores else None
    return replace(folds[0], score=mean, fit_seconds=float(np.mean([fold.fit_seconds for fold in folds])))


def search(
    candidates: Sequence[Candidate], n_folds: int, scorer: CandidateScorer, progress: Progress
) -> list[Candidate]:
    """Try every candidate on every fold, and return them best first."""
    splits = Split(scorer.seed, n_folds, inner=True).each_fold(scorer.runner.source.data)
    trials = (scorer.trial(candidate, split) for split in splits for candidate in candidates)
    results = scorer.runner.run(trials, len(splits) * len(candidates), progress)
    for position, candidate in enumerate(candidates):
        candidate.measures = over_folds(results[position :: len(candidates)])
        candidate.outcome = candidate.measures.failure or FINISHED
    return sorted(candidates, key=scorer.loss)
