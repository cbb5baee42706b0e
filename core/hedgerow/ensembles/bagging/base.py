"""The fit that bagging, random forests and extra trees share: each member on a sample, whole or in parts."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from hedgerow.arrays import Array, Floats, Integers, Matrix, dense_rows
from hedgerow.data.dataset import Dataset
from hedgerow.ensembles.bagging.average import MemberAverage
from hedgerow.ensembles.bagging.intervals import calibrate_bagged, calibration_rows, out_of_bag_values
from hedgerow.ensembles.bagging.out_of_bag import OutOfBag, folds_of_copies
from hedgerow.ensembles.bagging.unmerged_trees import UnmergedTrees
from hedgerow.ensembles.members import check_member, fit_member, with_features
from hedgerow.ensembles.sampling import RowSampler, draw_features, member_seeds
from hedgerow.errors import InputError
from hedgerow.estimator import Classifier, Regressor, estimator
from hedgerow.intervals.base import Intervals
from hedgerow.parameters import Count, Share
from hedgerow.progress import Progress
from hedgerow.storage.compressed_floats import CompressedFloats
from hedgerow.threads import run_on_threads, shrinking_batches, thread_count
from hedgerow.trees.estimators import DecisionTree, DecisionTreeClassifier
from hedgerow.trees.model.tree import as_vote
from hedgerow.trees.parameters import refuse_together
from hedgerow.trees.trainer import TreeTrainer
from hedgerow.weighted import as_shares, in_row_units

_MOST_SUMS_IN_A_PART = 1 << 20  # beyond this, out-of-bag sums would take more memory than the members
_MOST_DRAWS = 100_000_000  # of one member, from a smaller table
_MEMBERS_FOR_A_FOLD = 20
_FEWEST_FOR_UNBIASED_OUT_OF_BAG, _FEWEST_WITHOUT_A_ROW = 100, 10  # members
# The cost of a tree counts the values of its table.
_LEAST_ROW_COST = 16
_REGRESSION_FACTOR = 4  # such a tree has more nodes, and each tries more features
_LEAST_SHARED_COST = 600_000  # below it, threads would only wait for each other in Python
_LEAST_BATCH_COST, _MOST_BATCH_COST = 1 << 17, 1 << 22


class _FittedMember(NamedTuple):
    member: Any  # a Tree or an Estimator
    features: Integers | None
    importances: Any  # Floats for a tree, else None
    calibration: Any  # a tree's predictions for the calibration rows; NaN for those that it saw


@estimator(None)
class Bagged(MemberAverage):
    """Fits each member on its own sample of the rows. It is a `FitsInParts` and a `ScoresOutOfBag`.

    Parameters
    ----------
    n_estimators
        The number of members.
    bootstrap
        Whether each member's rows are drawn with replacement, in proportion to their weights.
    max_samples
        How many rows each member draws, or as a float what share of them. By default, as many as there are.
    oob_score
        Whether to score each training row by members that saw neither it nor a copy of it.

    Attributes
    ----------
    feature_importances_
        Where the members are trees, each input column's share of their gain.
    oob_score_
        With `oob_score`, the accuracy or R² of the out-of-bag answers.
    oob_decision_function_
        With `oob_score`, a classifier's out-of-bag probabilities. They are NaN for a row that every member saw.
    oob_prediction_
        With `oob_score`, a regressor's out-of-bag values. They are NaN for a row that every member saw.
    """

    n_estimators: Count = field(default=100, kw_only=False)
    bootstrap: bool = True
    max_samples: Count | Share | None = None
    oob_score: bool = False

    def weighted(self, data: Dataset) -> Dataset:
        """The data with the weights that the members are fitted to."""
        return data

    def _n_member_features(self, n_features: int) -> int:
        return n_features

    @property
    def is_disjoint(self) -> bool:
        return False

    @property
    def has_default_members(self) -> bool:
        return True

    @property
    def merge_reads_rows(self) -> bool:
        return self.oob_score or not self.is_disjoint

    @property
    def _grows_trees(self) -> bool:
        """Trees of disjoint parts that impute would each need their own values, but a `TreeEnsemble` has one set."""
        template = self._template()
        return isinstance(template, DecisionTree) and not (self.is_disjoint and template.missing == "impute")

    @property
    def _has_intervals(self) -> bool:
        return self._calibrates_intervals or "intervals_" in vars(self)

    @property
    def _calibrates_intervals(self) -> bool:
        return isinstance(self, Regressor) and self.bootstrap and not self.is_disjoint and self._grows_trees

    def check_parameters(self) -> None:
        super().check_parameters()
        check_member(self, self._template())
        sees_all = not (self.bootstrap or self.is_disjoint or self.max_samples is not None)
        refuse_together(self.oob_score and sees_all, "oob_score", "members that see every row", "set bootstrap=True")

    @property
    def consults_validation(self) -> bool:
        return self._template().consults_validation

    def member_rows(self, n_rows: int, member: int) -> Integers:
        """The rows of a member of a disjoint ensemble, ascending. Needs an integer `random_state`."""
        return _disjoint_rows(_shuffled(self._seed(), n_rows), member, self.n_estimators)

    def out_of_bag_is_unbiased(self, data: Dataset) -> bool:
        """A row is out of bag for 37% of the members, whose mean is noisier than that of all.

        With many members this adds about 1% to a regression error. But it turns small probabilities into zeros, which
        ruins log loss, calibration and thresholds, so it never holds for classes. Nor does a bag keep to any rule.
        """
        is_plain = self.bootstrap and not self.is_disjoint and not data.has_groups_or_time
        if data.classes is not None or not is_plain or self.n_estimators < _FEWEST_FOR_UNBIASED_OUT_OF_BAG:
            return False
        weights = in_row_units(data.row_weights)  # a heavy row is drawn more often, and may be in every bag
        without_heaviest = self.n_estimators * (1.0 - weights.max() / weights.sum()) ** self._n_drawn_rows(weights)
        return bool(without_heaviest >= _FEWEST_WITHOUT_A_ROW and not data.is_copied.any())

    @property
    def oob_decision_function_(self) -> Floats:
        return self._out_of_bag_attribute("oob_decision_function_", Classifier)

    @property
    def oob_prediction_(self) -> Floats:
        return self._out_of_bag_attribute("oob_prediction_", Regressor)

    def _out_of_bag_attribute(self, name: str, kind: type) -> Floats:
        if not (isinstance(self, kind) and "oob_outputs_" in vars(self)):
            raise AttributeError(f"only a {kind.__name__.lower()} that was fitted with oob_score=True has {name}")
        return self.oob_outputs_.values

    def out_of_bag_outputs(self, *, keep: bool) -> Floats:
        outputs = self.oob_outputs_.values
        if not keep:
            self.oob_score = False
            for name in [name for name in self.get_state() if name.startswith("oob_")]:
                delattr(self, name)
        return outputs

    @property
    def discounts_many_categories(self) -> bool:
        return self._grows_trees

    def fit_part(
        self, data: Dataset, members: range, progress: Progress | None = None, rows_taken: bool = False
    ) -> Self:
        """A copy that holds only some members, for `merge`. With `rows_taken`, `data` is one member's own rows."""
        if not isinstance(self.random_state, int | np.integer):
            raise InputError("fitting in parts needs an integer random_state")
        self.check_parameters()
        part: Self = clone(self)
        data = self.learn_features(data, (progress or Progress()).part(0.0, 0.0))
        part._start_fit(data)
        fitted = part._fit_members(data, members, self._seed(), progress or Progress(), rows_taken)
        part._keep_fitted(fitted)
        if grown := part.tree_ensemble_:
            part.tree_ensemble_ = UnmergedTrees.of(grown.trees, grown.category_counts, grown.n_outputs)
        part.unmerged_ = [(member.importances, member.calibration) for member in fitted]
        is_scored = self.oob_score and not self.is_disjoint and len(data) * part.n_outputs <= _MOST_SUMS_IN_A_PART
        part.out_of_bag_ = part._out_of_bag(data, members, self._seed(), Progress()) if is_scored else None
        return part

    def merge(self, parts: Sequence[Self], data: Dataset) -> Self:
        """Become the model that `fit_encoded(data)` gives, from parts that hold every member once and in order."""
        fitted = [
            _FittedMember(member, features, *rest)
            for part in parts
            for member, features, rest in zip(part._members, part.member_features_, part.unmerged_, strict=True)
        ]
        if len(fitted) != self.n_estimators:
            raise InputError(f"the parts hold {len(fitted)} members, not {self.n_estimators}")
        data = self.learn_features(data, Progress())
        self._start_fit(data)
        found = parts[0].out_of_bag_ and OutOfBag.empty(data, self.n_estimators)
        for part in parts if found else ():
            found.add(part.out_of_bag_)
        self._finish(fitted, data, self._seed(), Progress(), found)
        if self.tree_ensemble_:
            stored = [part.tree_ensemble_.compressed_parts for part in parts if part.tree_ensemble_]
            self.tree_ensemble_.compressed_parts = list(itertools.chain.from_iterable(stored))
        self._summarise_columns(data)
        return self

    def _fit(self, data: Dataset, progress: Progress) -> None:
        seed = self._seed()
        fitted = self._fit_members(data, range(self.n_estimators), seed, progress.part(0.0, 0.97))
        self._finish(fitted, data, seed, progress.part(0.97, 1.0))

    def _fit_members(
        self, data: Dataset, members: range, seed: int, progress: Progress, rows_taken: bool = False
    ) -> list[_FittedMember]:
        ignores_rule = self.oob_score and data.has_groups_or_time
        refuse_together(ignores_rule, "oob_score", "groups or time, which its bags ignore", "leave it out")
        seeds = member_seeds(seed, self.n_estimators)
        n_threads, batches = thread_count(self.n_jobs), [range(member, member + 1) for member in members]
        if not self.is_disjoint:
            fit_batch = self._fitter(data, seeds, self._row_weights(data, seeds, seed), progress.part(0.0, 0.03))
            if self._grows_trees:
                n_threads, batches = _batches_of_trees(data, members, n_threads)
        else:
            shuffled = _shuffled(seed, len(data))

            def fit_batch(batch: range, quiet: Progress) -> list[_FittedMember]:
                own = data if rows_taken else data.take(_disjoint_rows(shuffled, batch[0], self.n_estimators))
                if not own.row_weights.any():
                    raise InputError(f"{self.n_estimators} disjoint parts leave one without rows: lower n_estimators")
                return self._fitter(own, seeds, lambda _: in_row_units(own.row_weights)[None], quiet)(batch, quiet)

        n_done, reached = itertools.count(1), [0.03]

        def fit_and_report(batch: range) -> list[_FittedMember]:
            fitted = fit_batch(batch, progress.part(reached[0], reached[0]))
            for _ in batch if progress.hook else ():
                reached[0] = 0.03 + 0.97 * (count := next(n_done)) / len(members)
                progress.report(reached[0], f"member {count} of {len(members)}")
            return fitted

        return list(itertools.chain.from_iterable(run_on_threads(fit_and_report, batches, n_threads)))

    def _fitter(
        self, data: Dataset, seeds: Array, weights_of: Callable[[range], Floats], progress: Progress
    ) -> Callable[[range, Progress], list[_FittedMember]]:
        """What fits a batch of members on `data`, after the work that all members share. Only trees come in several."""
        template, n_features = self._template(), len(data.schema.category_counts)
        n_drawn = self._n_member_features(n_features)

        def fit_any(batch: range, quiet: Progress) -> list[_FittedMember]:
            (member,) = batch
            features = draw_features(seeds[member, 1], n_features, n_drawn)
            sample = with_features(data.sampled(weights_of(batch)[0]), features)
            fitted = fit_member(template, sample, seeds[member, 2], self.n_jobs, quiet)
            return [_FittedMember(fitted, features, None, None)]

        if not self._grows_trees:
            return fit_any
        assert isinstance(template, DecisionTree)
        trainer = TreeTrainer(template.tree_spec(data, standalone=False), data, self.n_jobs, progress)
        calibrated_on = calibration_rows(data) if self._calibrates_intervals else None
        calibration = None if calibrated_on is None else data.X[calibrated_on]
        if isinstance(calibration, np.ndarray):
            calibration = dense_rows(calibration)  # once, and not for every tree

        def grow_trees(batch: range, quiet: Progress) -> list[_FittedMember]:
            weights, features = weights_of(batch), None
            if isinstance(template, DecisionTreeClassifier) and template.class_weight is not None:
                weights = np.array([template.weighted(data.with_weights(own)).row_weights for own in weights])
            if n_drawn < n_features:
                features = np.array([draw_features(seeds[member, 1], n_features, n_drawn) for member in batch])
            grown = trainer.grow_batch(weights, seeds[batch, 2].tolist(), quiet, features)
            predictions: Any = [None] * len(batch)
            if calibrated_on is not None:
                is_out = weights.take(calibrated_on, axis=1) == 0
                predictions = out_of_bag_values([each.tree for each in grown], calibration, is_out)
            return [
                _FittedMember(
                    as_vote(each.tree, 1.0) if self._votes else each.tree, None, trainer.importances(each), own
                )
                for each, own in zip(grown, predictions, strict=True)
            ]

        return grow_trees

    def _row_weights(self, data: Dataset, seeds: Array, seed: int) -> Callable[[range], Floats]:
        """What gives some members' weights, (n_members, n_rows); zero for the rows out of each one's bag."""
        weights = in_row_units(self.weighted(data).row_weights)
        if self.is_disjoint:
            part_of_row = np.argsort(_shuffled(seed, len(data))) % self.n_estimators
            return lambda members: weights * (part_of_row == np.array(members)[:, None])
        sampler = RowSampler(weights, self._n_drawn_rows(weights), self.bootstrap)
        return lambda members: sampler.draw(seeds[members, 0])

    def _n_drawn_rows(self, weights: Floats) -> int:
        n_usable = int(np.count_nonzero(weights))
        if isinstance(self.max_samples, float):
            return max(round(self.max_samples * n_usable), 1)
        if (self.max_samples or 0) > (most := max(_MOST_DRAWS, len(weights))):
            raise InputError(f"parameter 'max_samples' cannot be {self.max_samples}: expected at most {most}")
        return n_usable if self.max_samples is None else int(self.max_samples)

    def _keep_fitted(self, fitted: list[_FittedMember]) -> None:
        self._keep([each.member for each in fitted], [each.features for each in fitted])

    def _fitted_on_fold(self, fold: Dataset, n_members: int, seed: int, progress: Progress) -> Self:
        """A small ensemble like this one, good only for answering the rows that the fold leaves out."""
        small: Self = clone(self)
        small._start_fit(fold)
        small._keep_fitted(self._fit_members(fold, range(min(self.n_estimators, n_members)), seed, progress))
        return small

    def _finish(
        self, fitted: list[_FittedMember], data: Dataset, seed: int, progress: Progress, found: OutOfBag | None = None
    ) -> None:
        self._keep_fitted(fitted)
        if self._grows_trees:
            self.feature_importances_ = as_shares(np.sum([member.importances for member in fitted], axis=0))
        if self._calibrates_intervals:
            self.intervals_ = self._calibrated(fitted, data, seed, progress.part(0.0, 0.0))
        if self.oob_score:
            found = found or self._out_of_bag(data, range(self.n_estimators), seed, progress)
            n_members = self.n_estimators if self.is_disjoint else max(_MEMBERS_FOR_A_FOLD, self.n_estimators // 3)
            for fold, rows in folds_of_copies(data, seed):
                small = self._fitted_on_fold(fold, n_members, seed, progress.part(1.0, 1.0))
                found.replace_answers(rows, small.predict_encoded(data.X[rows]))
            answers, self.oob_score_ = found.answers_and_score(data)
            found.warn_of_unscored(self.weighted(data).row_weights)
            self.oob_outputs_: CompressedFloats = CompressedFloats.of(answers if data.n_classes else answers[:, 0])
        progress.report(1.0, "fitted")

    def _calibrated(self, fitted: list[_FittedMember], data: Dataset, seed: int, progress: Progress) -> Intervals:
        def by_new_trees(fold: Dataset, matrix: Matrix) -> Floats:
            return self._fitted_on_fold(fold, _MEMBERS_FOR_A_FOLD, seed, progress).predict_encoded(matrix)

        out_of_bag = np.array([member.calibration for member in fitted]).T
        return calibrate_bagged(data, out_of_bag, seed, by_new_trees, progress)

    def _out_of_bag(self, data: Dataset, members: range, seed: int, progress: Progress) -> OutOfBag:
        """For the members that this model holds, whose numbers are `members`."""
        found = OutOfBag.empty(data, self.n_estimators)
        weights_of = self._row_weights(data, member_seeds(seed, self.n_estimators), seed)

        def is_out(place: int) -> Array:
            flags: Array = weights_of(members[place : place + 1])[0] == 0
            return flags

        if self.tree_ensemble_:
            found.add_trees(self.tree_ensemble_, data.X, is_out, self.n_jobs, progress)
        for place in range(len(self.members_)):
            progress.report(place / len(members), "scoring out of bag")
            if len(rows := np.flatnonzero(is_out(place))):
                found.add_answers(rows, self._member_output(place, data.X[rows]))
        return found


def _batches_of_trees(data: Dataset, members: range, n_threads: int) -> tuple[int, list[range]]:
    """How many of the threads are worth starting, and the members that one takes at a time."""
    cost = len(data) * max(data.X.shape[1], _LEAST_ROW_COST) * (1 if data.n_classes else _REGRESSION_FACTOR)
    n_threads = n_threads if cost * len(members) >= _LEAST_SHARED_COST else 1
    return n_threads, shrinking_batches(members, n_threads, _LEAST_BATCH_COST // cost, _MOST_BATCH_COST // cost)


def _shuffled(seed: int, n_rows: int) -> Integers:
    return np.random.default_rng([seed, n_rows]).permutation(n_rows)


def _disjoint_rows(shuffled: Integers, member: int, n_members: int) -> Integers:
    return np.sort(shuffled[member::n_members])
