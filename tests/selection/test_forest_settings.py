"""A job's forest chooses the size of its leaves."""

import numpy as np
import pytest

import hedgerow as h
from hedgerow.data.training_input import make_dataset
from hedgerow.model_file import dumps
from hedgerow.progress import Progress
from hedgerow.selection.forest_settings import TryMembers, chosen_leaf_size
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.training import train
from hedgerow.selection.work import Runner, Source
from tests.support.algorithms import AlwaysSharing

RNG = np.random.default_rng(0)
X, FRESH = RNG.normal(size=(2, 10_000, 3))
NOISE = 3 * RNG.normal(size=len(X))


def signal(rows):
    return rows[:, 0] + rows[:, 1] * rows[:, 2]


def chosen(y, runner=Runner, **given):
    kind = h.RandomForestClassifier if y.dtype == bool else h.RandomForestRegressor
    data = make_dataset(X, y, classify=y.dtype == bool)
    return chosen_leaf_size(kind(random_state=0, **given), given, runner(Source(lambda: data)), Progress())


def test_a_noisy_target_gets_a_smaller_and_better_forest():
    trained = train(Recipe("forest", {"n_estimators": 50}, folds=2), make_dataset(X, signal(X) + NOISE, classify=False))
    full = h.RandomForestRegressor(50, random_state=0).fit(X, signal(X) + NOISE)
    assert trained.chosen.parameters["min_samples_leaf"] == trained.model.min_samples_leaf > 1
    assert trained.model.score(FRESH, signal(FRESH)) > full.score(FRESH, signal(FRESH))
    assert len(dumps(trained.model)) < len(dumps(full)) / 2


def test_noisy_classes_get_larger_leaves_however_the_work_is_shared():
    y = signal(X) + NOISE > 0
    assert chosen(y)["min_samples_leaf"] == chosen(y, AlwaysSharing)["min_samples_leaf"] > 1


@pytest.mark.parametrize("y", [signal(X), signal(X) > 0, np.ones(len(X))], ids=["values", "classes", "constant"])
def test_a_target_without_noise_keeps_full_trees(y):
    assert chosen(y) == {}


@pytest.mark.parametrize("given", [{"min_samples_leaf": 1}, {"max_depth": 30}, {"max_leaf_nodes": 5000}])
def test_a_job_that_limits_its_trees_is_left_as_it_is(given):
    assert chosen(signal(X) + NOISE, **given) == {}


@pytest.mark.parametrize(("rise", "expected"), [(0.004, {}), (-0.004, {"min_samples_leaf": 125})])
def test_leaves_that_lose_a_little_more_are_refused(rise, expected, monkeypatch):
    def errors(piece, *_):
        return np.full(
            (len(X) // 5, piece.stop - piece.start, 1), np.sqrt(1 + rise * np.log10(piece.model.min_samples_leaf))
        )

    monkeypatch.setattr(TryMembers, "run", errors)
    assert chosen(signal(X)) == expected
