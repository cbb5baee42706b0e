"""A fitted bagging ensemble: its members, and the mean of their answers."""

from functools import cached_property
from typing import Any

import numpy as np

from hedgerow.arrays import Floats, Integers, Matrix
from hedgerow.data.inputs.row_formats import Shortcut
from hedgerow.ensembles.members import as_estimators, explains_its_output, member_output, require_member
from hedgerow.errors import require
from hedgerow.estimator import Classifier, Estimator, estimator
from hedgerow.explanations.contributions import Contributions, weighted_sum
from hedgerow.trees.inspect.shapley import contributions, has_linear_tests
from hedgerow.trees.predict.ensemble import TreeEnsemble


@estimator(None, stored_as={"tree_ensemble_": "grove_"})
class MemberAverage(Estimator):
    """Members that are decision trees are kept in `tree_ensemble_`; any others as estimators, in `members_`.

    Attributes
    ----------
    estimators_
        The fitted members.
    estimators_features_
        The features that each member takes.
    """

    def _template(self) -> Estimator:
        """The unfitted model of which each member is a copy."""
        raise NotImplementedError

    @property
    def _grows_trees(self) -> bool:
        raise NotImplementedError

    @property
    def _votes(self) -> bool:
        return False

    def _keep(self, members: list[Any], features: list[Integers | None]) -> None:
        counts = self.schema_.category_counts
        self.tree_ensemble_ = TreeEnsemble.of(members, counts, self.n_outputs) if self._grows_trees else None
        self.members_: list[Estimator] = [] if self._grows_trees else members
        self.member_features_ = features

    @property
    def _members(self) -> list[Any]:
        return self.tree_ensemble_.trees if self.tree_ensemble_ else self.members_

    @property
    def estimators_(self) -> list[Estimator]:
        return (
            as_estimators(self.tree_ensemble_.trees, self._template(), self) if self.tree_ensemble_ else self.members_
        )

    @property
    def estimators_features_(self) -> list[Integers]:
        """The features that each of `estimators_` takes. Trees take all, whichever they were allowed to test."""
        every = np.arange(len(self.schema_.category_counts))
        return [every if features is None else features for features in self.member_features_]

    def _member_output(self, member: int, matrix: Matrix) -> Floats:
        features = self.member_features_[member]
        own_columns = matrix if features is None else matrix[:, features]
        return member_output(self.members_[member], own_columns, hard=self._votes)

    def predict_encoded(self, matrix: Matrix) -> Floats:
        n_members = len(self.member_features_)
        if self.tree_ensemble_:
            sums = self.tree_ensemble_.total(matrix, self.n_jobs, None, n_members)
        else:
            sums = np.zeros((matrix.shape[0], self.n_outputs))
            for member in range(len(self.members_)):
                sums += self._member_output(member, matrix)
            sums /= n_members
        return sums if isinstance(self, Classifier) else sums[:, 0]

    @cached_property
    def _row_shortcut(self) -> Shortcut | None:
        n_members = float(len(self.member_features_))
        return self.tree_ensemble_.row_shortcut(divisor=n_members) if self.tree_ensemble_ else None

    @property
    def samples_contributions(self) -> bool:
        if self.tree_ensemble_:
            return bool(self._template().oblique) and has_linear_tests(self.tree_ensemble_)
        return self._votes or any(each.samples_contributions or not explains_its_output(each) for each in self.members_)

    def explain_encoded(self, matrix: Matrix) -> Contributions:
        if self.samples_contributions:
            return super().explain_encoded(matrix)
        share = 1.0 / len(self.member_features_)
        if self.tree_ensemble_:
            return contributions(self.tree_ensemble_, self.schema_, matrix, self.n_jobs).scaled(share)
        parts = (self._member_contributions(member, matrix) for member in range(len(self.members_)))
        return weighted_sum(parts, [share] * len(self.members_))

    def _member_contributions(self, member: int, matrix: Matrix) -> Contributions:
        if (features := self.member_features_[member]) is None:
            return self.members_[member].explain_encoded(matrix)
        by_feature = self.members_[member].explain_encoded(matrix[:, features])
        return by_feature.gathered(self.schema_.feature_columns[features], self.schema_.width)

    def _check_state(self) -> None:
        counts = self.schema_.category_counts
        expected = TreeEnsemble if self._grows_trees else type(None)
        require(isinstance(self.tree_ensemble_, expected), "its kind of members")
        n_members = self.tree_ensemble_.n_trees if self.tree_ensemble_ else len(self.members_)
        require(n_members == len(self.member_features_) > 0, "its number of members")
        if self.tree_ensemble_:
            self.tree_ensemble_.require_shape(counts, self.n_outputs)
        for member, features in zip(self.members_, self.member_features_, strict=False):
            require_member(self, member, counts if features is None else counts[features])
