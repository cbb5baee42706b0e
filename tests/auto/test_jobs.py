"""`auto` as a job: the default, its recorded scores, and its pieces of work on other workers."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from hedgerow import DecisionClassifier
from hedgerow.auto import cross_fit
from hedgerow.data.training_input import make_dataset
from hedgerow.model_file import dumps
from hedgerow.progress import Progress
from hedgerow.selection.recipe import Recipe, SearchLimits
from hedgerow.selection.training import train
from hedgerow.selection.work import Runner, Source
from hedgerow_services.store.records import JobSpec
from hedgerow_services.training.packing import pack, unpack
from hedgerow_services.training.retraining import _refitted

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6000, 4))
Y = RNG.random(len(X)) < 1 / (1 + np.exp(1 - 2 * X[:, 0]))
UNHURRIED = SearchLimits(600)

pytestmark = pytest.mark.usefixtures("quick_auto")


def rows(n_rows=300, **rules):
    return make_dataset(X[:n_rows], Y[:n_rows], classify=True, **rules)


@pytest.mark.parametrize(
    ("options", "algorithm"),
    [
        ({}, "auto"),
        ({"algorithm": None, "parameters": {}, "metric": "f1", "folds": 3}, "auto"),
        ({"parameters": {"max_depth": 3}}, "forest"),
        ({"grid": {"max_depth": [3]}}, "forest"),
        ({"search": "random"}, "forest"),
        ({"trials": 3}, "forest"),
        ({"algorithm": "cart"}, "cart"),
    ],
)
def test_a_job_that_sets_nothing_is_auto_and_one_that_sets_something_a_forest(options, algorithm):
    assert JobSpec.checked(model="m", dataset="d", target="y", **options).algorithm == algorithm
    assert Recipe(**options).algorithm == algorithm


class FreshWorkers(Runner):
    """Each piece goes as bytes to a worker that has done no other, as after a loss, and the last goes first."""

    n_pieces = 0

    def is_worth_sharing(self, cost):
        return True

    def run(self, pieces, count, progress):
        self.n_pieces += count
        results = [pack(unpack(pack(piece)).run(Source(rows), progress)) for piece in reversed(pieces)]
        return list(map(unpack, reversed(results)))


def test_the_model_is_the_same_however_its_members_and_folds_are_shared(monkeypatch):
    monkeypatch.setattr(cross_fit, "_ROWS_TO_STOP_ALONE", 100)
    recipe, workers = Recipe(folds=3, limits=UNHURRIED), FreshWorkers(Source(rows))
    alone, shared = train(recipe, rows()), train(recipe, rows(), runner=workers)
    assert workers.n_pieces == 2 * (len(alone.leaderboard) - 1)
    assert dumps(alone.model) == dumps(shared.model) and alone.scores == shared.scores
    assert alone.leaderboard[0].measures.size_bytes == len(dumps(alone.model))


def test_each_wave_shows_the_leaderboard_so_far_and_changes_nothing():
    recipe, shown = Recipe(folds=3, limits=UNHURRIED), []
    trained = train(recipe, rows(), on_leaderboard=lambda *arguments: shown.append(arguments))
    (metric, first), (_, last) = shown
    assert metric == "log_loss" and {line.algorithm for line in first} == {"auto", "boosting", "linear"}
    assert [line.measures.score for line in last[1:]] == [line.measures.score for line in trained.leaderboard[1:]]
    assert last[0].measures.score == pytest.approx(trained.scores["log_loss"], rel=0.05)
    assert dumps(trained.model) == dumps(train(recipe, rows()).model)


def test_the_recorded_score_is_that_of_new_rows():
    """The truth's own loss on the same rows takes the luck of the sample out of the comparison."""
    trained, truth = train(Recipe(limits=UNHURRIED), rows(500)), 1 / (1 + np.exp(1 - 2 * X[:, 0]))
    recorded = trained.scores["log_loss"] - log_loss(Y[:500], truth[:500])
    found = log_loss(Y[500:], trained.model.predict_proba(X[500:])) - log_loss(Y[500:], truth[500:])
    assert recorded == pytest.approx(found, abs=0.02) and trained.beats_baseline


def test_half_of_the_validation_rows_are_scored_and_shape_nothing():
    recipe, labels = Recipe(limits=UNHURRIED), Y[300:500].copy()
    trained = train(recipe, rows(validation=(X[300:500], labels)))
    scored = trained.held.rows
    assert (trained.held.method, len(scored)) == ("validation rows", 100)
    expected = log_loss(labels[scored], trained.model.predict_proba(X[300:500][scored]))
    assert trained.scores["log_loss"] == pytest.approx(expected)
    moved = X[300:500].copy()
    moved[scored] *= -1
    assert dumps(train(recipe, rows(validation=(moved, labels))).model) == dumps(trained.model)


def test_a_threshold_is_learned_from_the_blends_held_out_answers_and_counts_toward_the_size():
    decision = DecisionClassifier(min_recall=0.95, positive_class=False)
    trained = train(Recipe(folds=3, limits=SearchLimits(600, size_bytes=15_000), decision=decision), rows(500))
    assert np.mean(~trained.model.predict(X[500:][~Y[500:]])) == pytest.approx(0.95, abs=0.04)
    assert len(dumps(trained.model)) <= 15_000


def test_the_stand_in_of_a_retrained_model_favours_the_same_class():
    labels = np.where(Y & (X[:, 1] > 0.5), "fraud", "genuine")
    data = make_dataset(X[:300], labels[:300], classify=True)
    model = train(Recipe(metric="f1", limits=UNHURRIED, folds=2), data).model
    assert model.positive_class_ == "fraud" and model.threshold_ < 0.45
    assert np.array_equal(_refitted(model, data, Progress()).predict(X), model.predict(X))


def test_the_stand_in_of_a_model_with_a_threshold_rule_comes_from_one_search():
    data = rows(300)
    model = train(Recipe(limits=UNHURRIED, folds=2, decision=DecisionClassifier(min_recall=0.9)), data).model
    assert np.array_equal(_refitted(model, data, Progress()).predict_proba(X), model.predict_proba(X))
