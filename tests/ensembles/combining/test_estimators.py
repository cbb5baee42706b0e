import numpy as np
import pytest
from pytest import approx
from scipy import optimize
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import hedgerow as h
from hedgerow.model_file import dumps, loads
from tests.trees import naive

MEMBERS = [
    ("tree", h.DecisionTreeClassifier(max_depth=2)),
    ("c45", h.DecisionTreeClassifier("c45")),
    ("boosting", h.GradientBoostingClassifier(5)),
]


def test_votes_are_weighted_means_of_the_members_answers():
    X, y = naive.mixed_table(0, 200, 3)
    alone = [clone(member).fit(X, y).predict_proba(X) for _, member in MEMBERS]
    soft, hard = (h.VotingClassifier(MEMBERS, voting=mode, weights=[1, 2, 4]).fit(X, y) for mode in ("soft", "hard"))
    assert soft.predict_proba(X) == approx(np.average(alone, axis=0, weights=[1, 2, 4]))
    assert np.array_equal(hard.predict(X), alone[2].argmax(axis=1))


class Spy(h.DecisionTreeClassifier):
    def _fit(self, data, progress):
        self.seen_ = data
        super()._fit(data, progress)


def test_on_noise_a_stacker_trains_on_predictions_at_chance():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 4)), rng.integers(2, size=1500)
    members = [("tree", h.DecisionTreeClassifier()), ("forest", h.RandomForestClassifier(15))]
    stack = h.StackingClassifier(members, final_estimator=Spy(), random_state=0).fit(X, y)
    seen = stack.final_estimator_.seen_
    assert stack.named_estimators_.tree.score(X, y) == 1.0
    assert len(seen) == len(y)
    assert np.mean((seen.X[:, [1, 3]] > 0.5) == seen.y[:, None], axis=0) == approx(0.5, abs=0.04)


def test_groups_never_leak_into_what_a_stacker_trains_on():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), 4)
    X, y = rng.normal(size=(300, 3))[groups], rng.integers(2, size=300)[groups]
    X += 1e-6 * rng.normal(size=X.shape)  # alike, but no copies
    stack = h.StackingClassifier([("tree", h.DecisionTreeClassifier())], final_estimator=Spy(), random_state=0)
    leaky, honest = (stack.fit(X, y, groups=given).final_estimator_.seen_ for given in (None, groups))
    assert np.mean(leaky.X[:, 1] == leaky.y) > 0.9 > 0.6 > np.mean(honest.X[:, 1] == honest.y)


@pytest.mark.parametrize("family", [h.StackingClassifier, h.StackingRegressor])
def test_the_default_stack_is_about_as_good_as_its_best_member(family):
    X, y = naive.mixed_table(0, 2400, 3 * (family is h.StackingClassifier))
    stack = family(random_state=0).fit(X[:400], y[:400])
    assert stack.score(X[400:], y[400:]) > max(member.score(X[400:], y[400:]) for member in stack.estimators_) - 0.015


def test_a_row_alone_in_its_class_can_be_stacked():
    X, y = naive.mixed_table(0, 60, 2)
    y[0] = 2
    chances = h.StackingClassifier(random_state=0).fit(X, y).predict_proba(X)
    assert chances.shape == (60, 3) and chances.sum(axis=1) == approx(1.0)


def test_ensembles_nest_with_any_members_and_are_stored_whole():
    X, y = naive.mixed_table(0, 300, 3)
    bag = h.BaggingClassifier(h.SVC(), n_estimators=3, max_features=3)
    boosted = h.AdaBoostClassifier(h.LinearSVC(), n_estimators=3)
    model = h.StackingClassifier([("vote", h.VotingClassifier([("bag", bag), ("ada", boosted)])), MEMBERS[2]], cv=2)
    model.set_params(random_state=0).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.55
    assert np.array_equal(loads(dumps(model)).predict_proba(X), model.predict_proba(X))


def test_a_member_of_the_wrong_kind_is_named():
    with pytest.raises(h.InputError, match="must be classifiers, not a SVR"):
        h.VotingClassifier([("svm", h.SVR())]).fit([[0], [1]], [0, 1])


def test_a_member_never_answers_for_validation_rows_that_it_consulted():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 4)), rng.integers(2, size=900)
    memoriser = h.StackingClassifier([("svm", h.LinearSVC())], final_estimator=h.DecisionTreeClassifier())
    stack = h.StackingClassifier([("memoriser", memoriser), MEMBERS[0]], final_estimator=Spy(), random_state=0)
    seen = stack.fit(X[:300], y[:300], validation=(X[300:], y[300:])).final_estimator_.seen_
    assert stack.named_estimators_.memoriser.score(X[300:], y[300:]) == 1.0
    assert len(seen) == 600
    assert np.mean(seen.X[:, 1] == seen.y) == approx(0.5, abs=0.07)


def test_a_final_model_splits_rows_of_a_single_time_at_random():
    X, y = naive.mixed_table(0, 200, 2)
    stack = h.StackingClassifier(MEMBERS[:1], final_estimator=h.GradientBoostingClassifier(5, early_stopping=True))
    assert len(stack.fit(X, y, time=np.arange(200) // 100).final_estimator_.validation_score_)


@pytest.mark.parametrize("cv", [[], [([0, 1], [39, 40])], [([-1, 0], [2])], [([0, 1], [])], [([0.5], [1])]], ids=str)
@pytest.mark.parametrize(
    "model",
    [h.StackingClassifier(MEMBERS[:1]), h.DecisionTreeClassifier(pruning="cost_complexity")],
    ids=["stack", "tree"],
)
def test_folds_that_name_no_rows_of_the_table_are_refused(model, cv):
    with pytest.raises(h.InputError, match="cv"):
        type(model)(**model.get_params(deep=False) | {"cv": cv}).fit(*naive.mixed_table(0, 40, 2))


@pytest.mark.parametrize("unit", [2.0**1023, 2.0**-1074])
def test_only_the_ratios_of_voting_weights_matter(unit):
    X, y = naive.mixed_table(0, 100, 3)
    plain, extreme = (h.VotingClassifier(MEMBERS, weights=[each] * 3, random_state=0) for each in (1.0, unit))
    assert np.array_equal(extreme.fit(X, y).predict_proba(X), plain.fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    ("stacker", "solver"),
    [
        (h.StackingClassifier(MEMBERS[:2]), "minimize"),
        (h.StackingRegressor([("tree", h.DecisionTreeRegressor())]), "nnls"),
    ],
)
def test_a_blend_is_solved_on_one_thread_of_blas(monkeypatch, stacker, solver):
    solve, seen = getattr(optimize, solver), set()

    def watched(*arguments, **options):
        seen.update(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")
        return solve(*arguments, **options)

    monkeypatch.setattr(optimize, solver, watched)
    with threadpool_limits(2):
        stacker.fit(*naive.mixed_table(0, 200, 3))
    assert seen == {1}
