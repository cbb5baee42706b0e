"""Each kind of member, and the pieces that they read, against independent answers."""

import numpy as np
import pytest
from scipy.optimize import check_grad, minimize
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mean_tweedie_deviance

from hedgerow.auto.blend import HeldScores
from hedgerow.auto.clock import SearchDeadline
from hedgerow.auto.cross_fit import FitFolds, fold_groups, table_of
from hedgerow.auto.embedding import INDICATOR, RAMP, Embedding
from hedgerow.auto.logarithm import Logarithm
from hedgerow.auto.losses import Deviance, MemberAbsoluteError, MemberLogLoss, MemberLoss
from hedgerow.auto.members import kernel
from hedgerow.auto.members.base import Cost, Rows, Views
from hedgerow.auto.members.kernel import KernelMember
from hedgerow.auto.members.linear import LinearMember
from hedgerow.auto.members.network import Network
from hedgerow.auto.members.trees import Boosting, ExtraTrees
from hedgerow.auto.table import FoldedTable, FoldPlan
from hedgerow.auto.target_means import RowsByValue
from hedgerow.data.training_input import make_dataset
from hedgerow.progress import Progress
from hedgerow.selection.work import Source
from tests.support.tables import reviews

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4))
SIGNAL = X[:, 0] + np.sin(2 * X[:, 1])
TARGETS = {0: np.exp(SIGNAL / 2), 2: SIGNAL > 0, 3: np.digitize(SIGNAL, [-0.5, 0.5])}
MEMBERS = [
    Boosting(max_leaf_nodes=8, learning_rate=0.2),
    Boosting(max_leaf_nodes=8, learning_rate=0.2, target_means=True),
    ExtraTrees(),
    LinearMember(ramps=1.0),
    Network(width=32, max_steps=15),
    KernelMember(),
]


def fit(member, rows, y, classify):
    source, plan = Source(lambda: make_dataset(rows, y, classify=classify)), FoldPlan(0, "rmse", 2, 10**6)
    table = table_of(source, plan, 1, Progress())
    folds, pairs = list(range(len(table.folds))), np.array([[3, 3]])
    member, relevance = member.within(table, 100.0, Cost(1e4, 1e9)), np.ones((len(folds), rows.shape[1]))
    return table, FitFolds(plan, member, 0, folds, relevance, pairs, None, SearchDeadline.after(1e4)).run(
        source, Progress()
    )


@pytest.mark.parametrize("n_classes", TARGETS)
@pytest.mark.parametrize("member", MEMBERS, ids=lambda member: member.kind)
def test_a_stored_scorer_gives_the_held_out_scores_that_its_learner_gave(monkeypatch, member, n_classes):
    monkeypatch.setattr(kernel, "_MOST_PART_ROWS", 150)
    rows = np.column_stack([X[:, :3], X[:, 3].round()])
    table, found = fit(member, rows, TARGETS[n_classes], bool(n_classes))
    fold, cells = table.folds[0], table.by_value(table.data, np.array([[3, 3]]))
    views = Views(None, table.embedding, cells.stored(fold.fitted))
    scores = found.scorers[0].scores(Rows(rows[fold.held], views, 1))
    np.testing.assert_allclose(scores, found.held_scores[: len(scores)], atol=5e-3)
    truth = table.loss.outcomes(table.data.y[fold.held])
    assert np.corrcoef(scores[:, -1], truth[:, -1])[0, 1] > 0.7
    [twice] = type(found.scorers[0]).summed(found.scorers[:1], [2.0])
    np.testing.assert_allclose(twice.scores(Rows(rows[fold.held], views, 1)), 2 * scores, atol=1e-4)


def test_the_kernel_solver_agrees_with_a_direct_solution():
    points, ridges = X[:200].astype(np.float32), RNG.uniform(0.05, 1, 200)
    gram = np.exp(-cdist(points, points)) + np.diag(ridges)
    np.testing.assert_allclose(kernel._solve(points, X[200:400], ridges), np.linalg.solve(gram, X[200:400]), atol=2e-3)


def test_the_linear_member_is_as_good_as_logistic_regression_where_that_is_right():
    y = np.random.default_rng(1).random(600) < 1 / (1 + np.exp(-X @ [2.0, -1.0, 0.5, 0.0]))
    table, found = fit(LinearMember(), X, y, classify=True)
    folds = table.folds[:-1]
    theirs = [LogisticRegression().fit(X[fitted], y[fitted]).predict_proba(X[held]) for fitted, held, _ in folds]
    ours = table.loss.mean(found.held_scores, table.data.y[table.held], None)
    assert ours == pytest.approx(log_loss(y[table.held], np.concatenate(theirs)), rel=0.02)


@pytest.mark.parametrize(
    "loss", [MemberLoss(), MemberAbsoluteError(), *map(Deviance, (1.0, 1.5, 2.0)), MemberLogLoss(2), MemberLogLoss(3)]
)
def test_a_gradient_is_that_of_its_loss(loss):
    y, shape = TARGETS[getattr(loss, "n_classes", 0)][:10] + 0, (10, loss.n_scores)
    value, slopes = (lambda flat, f=f: f(flat.reshape(shape), y) for f in (loss.per_row, loss.gradient))
    assert check_grad(lambda flat: value(flat).sum(), lambda flat: slopes(flat).ravel(), X[: np.prod(shape), 2]) < 1e-4
    if isinstance(loss, Deviance):
        deviance = mean_tweedie_deviance(y, np.exp(X[:10, 2]), power=loss.power)
        assert 2 * value(X[:10, 2]).mean() == pytest.approx(deviance)


@pytest.mark.parametrize("loss", [MemberLoss(), MemberAbsoluteError(), MemberLogLoss(2), MemberLogLoss(3)])
def test_the_blend_reaches_the_least_loss_that_a_general_optimiser_finds(loss):
    y, weights = TARGETS[getattr(loss, "n_classes", 0)] + 0, np.random.default_rng(2).random(600)
    truth, noise = loss.outcomes(y), np.random.default_rng(3).normal(size=(3, 600, loss.n_scores))
    scores, baseline = [truth + noise[0], truth + 2 * noise[1], noise[2] - truth], loss.baseline(y, weights)
    held, direction = HeldScores(scores, y, weights, loss, baseline), 1.0 if loss.n_scores == 1 else baseline

    def value(position):
        return loss.mean(np.tensordot(position[:3], scores, 1) + position[3] * direction, y, weights)

    least = minimize(value, np.zeros(4), bounds=[(0, None)] * 3 + [(None, None)]).fun
    blend = held.fit([0, 1, 2], penalty_rows=0.0)
    assert held.mean_loss(blend) == pytest.approx(least, rel=2e-3) and blend.weights[2] == 0


def test_a_rows_target_means_come_only_from_the_rows_before_it():
    values, y = np.column_stack([np.arange(60) % 3, np.where(np.arange(60) % 2, np.nan, -0.0)]), X[:60, :1]
    cells, order = RowsByValue.of(values, np.array([[0, 1]]), y, np.ones(60)), np.random.default_rng(0).permutation(50)
    deviations, columns = y[:, 0] - y[:50].mean(), cells.columns(order)
    for place, row in enumerate([*order, *range(50, 60)]):
        alike = [other for other in order[:place] if other % 6 == row % 6]
        assert columns[row, 0] == pytest.approx(deviations[alike].sum() / (len(alike) + 3), abs=1e-3)
    stored = cells.stored(order)
    np.testing.assert_array_equal(stored.transform(values[50:]), columns[50:])
    assert stored.transform(np.array([[7.0, 0.0]])).tolist() == [[0.0]]


def test_an_embedding_is_centred_and_bounded_whatever_a_row_holds():
    rows = np.column_stack(
        [np.exp(5 * X[:, 0]), np.where(X[:, 1] > 1, np.nan, X[:, 1]), np.arange(600) % 4, X[:, 0] * 0]
    )
    embedding = Embedding.of(rows, np.array([0, 0, 4, 0]))
    np.testing.assert_allclose(embedding.transform(rows).mean(axis=0), 0, atol=1e-9)
    assert (
        np.count_nonzero(embedding.kinds == INDICATOR) == 4 and RAMP in embedding.kinds and 3 not in embedding.features
    )
    assert np.abs(embedding.transform(np.array([[1e308, -1e308, np.nan, np.nan]]))).max() < 20


def test_an_embedding_of_a_periodic_table_has_every_phase():
    rows = np.arange(30_000.0)[:, None] % [2, 24]
    assert np.bincount(Embedding.of(rows, np.array([2, 24])).features).tolist() == [1, 24]


def test_only_a_skewed_positive_target_has_a_logarithm():
    skewed, plain = (fit(LinearMember(), X, y, classify=False)[0] for y in (np.exp(X[:, 0]), 10 + X[:, 0]))
    logarithm = Logarithm.of(skewed)
    np.testing.assert_allclose(logarithm.invert(logarithm.apply(skewed.data.y)), skewed.data.y, atol=1e-9)
    assert Logarithm.of(plain) is None


def test_a_folds_features_owe_nothing_to_the_targets_that_it_holds_out():
    rows, labels = reviews(600)
    rows["shop"] = [f"s{each % 150}" for each in range(600)]
    y = (labels == "good") + X[np.arange(600) % 150, 0]

    def table(y):
        return FoldedTable.of(make_dataset(rows, y, classify=False), FoldPlan(0, "rmse", 2, 10**6), 1, Progress())

    first = table(y)
    y[first.folds[0].held] += 0.3 * X[:300, 1]
    second = table(y)
    assert sum(feature.from_target for feature in first.schema.features) == 2
    assert np.array_equal(first.fold_data[0].X, second.fold_data[0].X) and np.isfinite(first.fold_data[0].X).all()
    assert not np.array_equal(first.fold_data[1].X, second.fold_data[1].X)


def test_the_folds_of_a_large_table_are_separate_pieces():
    def groups(n_rows):
        data = make_dataset(np.arange(n_rows)[:, None], np.arange(n_rows), classify=False)
        return fold_groups(table_of(Source(lambda: data), FoldPlan(0, "rmse", 5, 10**6), 1, Progress()))

    assert groups(1000) == [[0, 1, 2, 3, 4, 5]] and groups(12_000) == [[0, 1], [2, 3], [4, 5]]
