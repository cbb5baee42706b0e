"""Fitting the portfolio's members in waves, for as long as they gain and the time lasts.

Every choice follows from the rows, the seed and the budget, through estimated costs. The clock only cuts a search
short, so one that it did not cut gives the same model on any machine and any number of threads or workers.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from hedgerow.arrays import Floats, Integers
from hedgerow.auto import portfolio
from hedgerow.auto.blend import BlendWeights, HeldScores
from hedgerow.auto.clock import SearchDeadline
from hedgerow.auto.contrasts import Contrasts
from hedgerow.auto.cross_fit import FitFolds, FoldFits, fold_groups, table_of
from hedgerow.auto.logarithm import Logarithm
from hedgerow.auto.members.base import Cost, Member, Scorer, Views, stored_precision
from hedgerow.auto.members.linear import LinearMember
from hedgerow.auto.members.trees import Boosting
from hedgerow.auto.scores import WeightedMember
from hedgerow.auto.table import MOST_DENSE_FEATURES, FoldPlan
from hedgerow.auto.target_means import choose_pairs
from hedgerow.data.dataset import Dataset
from hedgerow.data.time_features import time_features
from hedgerow.progress import Progress
from hedgerow.selection.work import Runner

_CORES = 2  # that a plan counts on; more finish it sooner
_SHARE_OF_A_MEMBER = 0.3  # the most of the budget that one may plan to take
_SHARE_OF_THE_FIRST = 0.08  # that the first is expected to take, which decides the number of folds
_MOST_ROWS_ALL_HELD_OUT, _MOST_ROWS_FOR_EVERY_FOLD, _MOST_ROWS_FOR_FOLDS = 5000, 20_000, 150_000
_FEW_GROUPS = 200
_FEWEST_SAMPLED_ROWS, _MOST_CELLS = 2000, 40_000_000
_MOST_VIEW_BYTES, _VIEW_BYTES_PER_SECOND = 800_000_000, 40_000_000  # of the budget, of which making them takes a tenth
_CELLS_PER_SECOND = 50_000_000  # the unit of `Runner.is_worth_sharing`


def plan_folds(data: Dataset, seconds: float, seed: int, metric: str) -> FoldPlan:
    """With as many folds and rows as leave the budget room for a few good members."""
    width = min(data.X.shape[1], MOST_DENSE_FEATURES)
    n_scores = data.n_classes if data.n_classes > 2 else 1
    row_seconds = min(n_scores, 7 + n_scores / 8) * (6e-6 + 2e-7 * width)  # of a booster, or what replaces it
    row_seconds += 1e-4 * sum(column.kind == "text" for column in data.schema.described)  # each fold learns its own
    most_rows = min(_CORES * seconds * _SHARE_OF_A_MEMBER / row_seconds, _MOST_CELLS / width)
    n_fits = _CORES * seconds * _SHARE_OF_THE_FIRST / (row_seconds * len(data) + 0.02 + 2e-3 * width)
    plan, n_rows = FoldPlan(seed, metric, 5, max(int(most_rows), _FEWEST_SAMPLED_ROWS)), len(data)
    # More folds make the held-out answers more like those of the served models, so they get what time is to spare.
    is_spared = portfolio.FEW_ROWS <= n_rows <= _MOST_ROWS_FOR_EVERY_FOLD
    if is_spared and n_fits >= 12:
        return replace(plan, n_folds=9 if n_fits >= 24 else 7)
    if n_rows <= _MOST_ROWS_FOR_EVERY_FOLD and n_fits >= 6:
        return plan
    # A part of a few groups is unlike the whole, and a blend that was fitted to it alone would follow its quirks.
    has_few_groups = data.groups is not None and data.time is None and len(np.unique(data.groups)) < _FEW_GROUPS
    if n_rows <= _MOST_ROWS_ALL_HELD_OUT or has_few_groups:
        return replace(plan, n_folds=3)
    return replace(plan, n_folds=1) if n_fits < 4 or n_rows > _MOST_ROWS_FOR_FOLDS else replace(plan, max_folds=3)


@dataclass
class FittedMember:
    """A member on all its folds. Its scores as the blend gets them are `slope` times its own plus `offsets`."""

    name: str
    member: Member
    scorers: list[Scorer]  # for each fold
    slope: float
    offsets: Floats
    n_steps: int
    is_cut_short: bool
    seconds: float


@dataclass
class Search:
    plan: FoldPlan
    seconds: float
    limit: Cost  # for one scorer
    deadline: SearchDeadline
    runner: Runner
    n_jobs: int | None
    fitted: list[FittedMember] = field(default_factory=list)
    unfitted: list[tuple[Member, bool]] = field(default_factory=list)  # each with whether that was for lack of time
    shrinkage: float = 0.0  # of the first booster, once there is one

    def run(self, progress: Progress, after_wave: Callable[[], object]) -> None:
        progress.report(0.0, "preparing the folds")
        table = self.table = table_of(self.runner.source, self.plan, self.n_jobs, progress.part(0.0, 0.05))
        data, rows, everything = table.data, table.held, table.folds[-1].fitted
        baseline = table.loss.baseline(data.y[everything], data.row_weights[everything])
        self.held = HeldScores([], data.y[rows], data.row_weights[rows], table.loss, baseline)
        self.blend, self.logarithm = BlendWeights(np.zeros(0), baseline), Logarithm.of(table)
        self.relevance: Floats = np.ones((len(table.folds), data.X.shape[1]))
        self.pairs: Integers = np.empty((0, 2), np.intp)
        self.contrasts: Contrasts | None = None
        if not (len(rows) and np.ptp(data.y[everything])):
            return
        is_skewed, is_wide = self.logarithm is not None, table.dense_features is not None
        is_dated, losses = 0 < len(time_features(data)) < data.X.shape[1], [self.held.mean_loss(self.blend)]
        standings = portfolio.Standings(len(everything), is_skewed, is_wide, is_dated, losses)
        start = 0.05
        for wave, end in portfolio.WAVES:
            members = self._affordable(wave(standings))
            if not (members or self.fitted) and table.embedding.width:
                members = {"linear": LinearMember()}  # the quickest, and so fitted whatever the budget
            if members:
                self._fit_wave(members, progress.part(start, end))
                self.blend = self.held.best_blend(list(range(len(self.fitted))), self.blend)
                after_wave()
            if self.is_cut_short or not self.fitted:
                return
            start, standings.shrinkage = end, self.shrinkage
            standings.losses.append(self.held.mean_loss(self.blend))
            standings.shares = {each.name: float(self.blend.shares[place]) for place, each in enumerate(self.fitted)}

    @property
    def is_cut_short(self) -> bool:
        return any(is_late for _, is_late in self.unfitted) or any(each.is_cut_short for each in self.fitted)

    def _affordable(self, members: dict[str, Member]) -> dict[str, Member]:
        share = _SHARE_OF_A_MEMBER if self.fitted else 2 * _SHARE_OF_THE_FIRST
        seconds = _CORES * self.seconds * share / len(self.table.folds)
        most_bytes = min(_MOST_VIEW_BYTES, self.seconds * _VIEW_BYTES_PER_SECOND)
        usable = {
            name: each
            for name, each in members.items()
            if (len(self.pairs) or not each.reads_means)
            and (self.logarithm or not each.log_target)
            and each.view_bytes(self.table) <= most_bytes
        }
        planned = {name: member.within(self.table, seconds, self.limit) for name, member in usable.items()}
        return {name: member for name, member in planned.items() if member is not None}

    def _fit_wave(self, members: dict[str, Member], progress: Progress) -> None:
        groups, seeds = fold_groups(self.table), np.random.default_rng([self.plan.seed, len(self.fitted)])
        pieces = [
            FitFolds(
                self.plan,
                member,
                seed,
                group,
                self.relevance[group],
                self.pairs,
                self.contrasts,
                self.deadline,
                self.n_jobs,
                is_required=not (self.fitted or place),
            )
            for place, (member, seed) in enumerate(
                zip(members.values(), seeds.integers(2**30, size=len(members)).tolist(), strict=True)
            )
            for group in reversed(groups)  # so that the clock spares the model of all the rows
        ]
        seconds = sum(each.step_seconds(self.table) * min(each.max_steps, 20) for each in members.values())
        is_shared = self.runner.is_worth_sharing(int(seconds * len(self.table.folds) * _CELLS_PER_SECOND))
        results = (self.runner if is_shared else Runner(self.runner.source)).run(pieces, len(pieces), progress)
        for place, (name, member) in enumerate(members.items()):
            self._add(name, member, results[place * len(groups) : (place + 1) * len(groups)][::-1])
        self.blend = self.blend._replace(
            weights=np.pad(self.blend.weights, (0, len(self.fitted) - len(self.blend.weights)))
        )

    def _add(self, name: str, member: Member, results: list[FoldFits]) -> None:
        most_steps = max(each.n_steps for each in results)
        is_uneven = any(each.is_cut_short and each.n_steps < most_steps / 3 for each in results)
        if not all(each.n_steps for each in results) or (is_uneven and self.fitted):
            self.unfitted.append((member, any(each.is_cut_short for each in results)))
            return
        table, scores = self.table, np.concatenate([each.held_scores for each in results])
        slope, offsets = 1.0, np.zeros(table.loss.n_scores)
        if member.fits_outcomes or member.log_target:
            centre = scores.mean(axis=0) - self.held.baseline if not member.log_target else offsets
            alone = HeldScores([scores - centre], self.held.y, self.held.weights, table.loss, self.held.baseline)
            calibration = alone.fit([0], penalty_rows=0.0)
            slope = float(calibration.weights[0])
            offsets = calibration.biases - slope * centre
            scores = (slope * scores + offsets).astype(np.float32)
        if isinstance(member, Boosting) and not self.shrinkage:
            self.shrinkage = most_steps * member.rounds_per_step * member.learning_rate
            self._learn_from_gains(np.array([gains for each in results for gains in each.gains]))
        self.held.scores.append(scores)
        self.fitted.append(
            FittedMember(
                name,
                member,
                [scorer for each in results for scorer in each.scorers],
                slope,
                offsets,
                results[-1].n_steps,
                any(each.is_cut_short for each in results),
                sum(each.seconds for each in results),
            )
        )

    def _learn_from_gains(self, gains: Floats) -> None:
        """Of each fold's first booster: which features later members are to stress, and which to derive others from."""
        data, gains = self.table.data, gains + 1e-300
        self.relevance = stored_precision(gains / gains.mean(axis=1, keepdims=True))
        counts, overall = data.schema.category_counts, self.relevance[-1]
        self.pairs = choose_pairs(data.X, counts, overall, self.table.loss.n_scores)
        self.contrasts = Contrasts.choose(data.X, counts, overall)

    def served_scorers(self) -> list[list[Scorer]]:
        """Each member's, in the order in which to keep them. Members start at different folds, to cover all rows."""
        folds, ordered = [place for place, fold in enumerate(self.table.folds[:-1]) if fold.is_served], []
        for place, each in enumerate(self.fitted):
            own = np.roll(folds, 2 * place).tolist() if each.member.serves_folds else []
            ordered.append([each.scorers[fold] for fold in (-1, *own)])
        return ordered

    def views(self, fold: int = -1) -> Views:
        """Those for the model of a fold's rows."""
        table, scorers = self.table, [each.scorers[0] for each in self.fitted]
        embedding = table.embedding if any(scorer.reads_embedding for scorer in scorers) else None
        reads_means = any(scorer.reads_means for scorer in scorers)
        data, fitted = table.fold_data[fold], table.folds[fold].fitted
        means = table.by_value(data, self.pairs).stored(fitted) if reads_means else None
        return Views(table.dense_features, embedding, means, self.contrasts)

    def parts(self, blend: BlendWeights, scorers: dict[int, list[Scorer]]) -> tuple[list[WeightedMember], Floats]:
        """The blend of these scorers of its members, and its biases."""
        parts, biases = [], blend.biases.copy()
        for place, own in scorers.items():
            each, weight = self.fitted[place], float(blend.weights[place])
            parts.append(WeightedMember(own, weight * each.slope, self.logarithm if each.member.log_target else None))
            biases += weight * each.offsets
        return parts, biases
