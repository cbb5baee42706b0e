"""A blend is exported whichever members its search happens to keep."""

import numpy as np
import pytest

import hedgerow as h
from hedgerow.auto.answers import Outputs
from hedgerow.auto.contrasts import Contrasts
from hedgerow.auto.embedding import Embedding
from hedgerow.auto.logarithm import Logarithm
from hedgerow.auto.members.base import Rows, Views
from hedgerow.auto.members.kernel import KernelParts
from hedgerow.auto.members.linear import LinearScorer, SparseLinearScorer
from hedgerow.auto.members.network import Networks
from hedgerow.auto.members.trees import Trees
from hedgerow.auto.scores import ScoreSum, Term
from hedgerow.auto.target_means import RowsByValue
from tests.interop.test_onnx import table, target
from tests.support.onnx_runtime import assert_exported_alike


@pytest.mark.parametrize(
    ("model", "kind"), [(h.AutoClassifier(metric="balanced_accuracy"), "four"), (h.AutoRegressor(), "value")]
)
def test_a_searched_blend_is_exported(quick_auto, model, kind):
    rows, score = table(0)
    model.set_params(time_budget=0.5, random_state=0).fit(rows, target(score, kind))
    assert_exported_alike(model, table(1)[0])


def test_every_kind_of_member_and_view_is_exported():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    X[:, 2] = rng.choice([0.0, -0.0, 1, 2, -3, 0.1, np.nextafter(8, 0), 8, 5e-324, -1e-310, 1e90], 400)
    X[:, 3] = rng.integers(0, 4, 400)
    X[rng.random(X.shape) < 0.05] = np.nan
    y, pairs = rng.normal(size=400), np.array([[2, 2], [2, 3]])
    means = RowsByValue.of(X[:300], pairs, y[:300, None], np.ones(300)).stored(np.arange(300))
    embedding = Embedding.of(X, np.array([0, 0, 0, 4]))
    views = Views(None, embedding, means, Contrasts(np.array([[0], [1]]), np.array([-0.7])))

    def trees(*, means):
        booster = h.GradientBoostingRegressor(8).fit(Rows(X, views, 1).with_derived(means=means), y)
        return Trees(booster.tree_ensemble_, booster.baseline_, reads_means=means, reads_contrasts=True)

    def random(*shape):
        return rng.normal(size=shape) / 3

    width = embedding.width
    terms = [
        Term([trees(means=True), trees(means=False)]),
        Term([LinearScorer(random(width, 1), random(1))], Logarithm(0.5, 0.1, 0.8, 0.2), 0.3),
        Term([Networks([random(2, width, 5), random(2, 5, 1)], [random(2, 1, 5), random(2, 1, 1)])]),
        Term([KernelParts(random(width, 3), random(3, 4), list(random(4, 6, 3)), list(random(4, 6, 1)), random(4, 1))]),
        Term([SparseLinearScorer(random(4, 1) * [[1], [1], [0], [1]], random(1))]),
    ]
    model = h.AutoRegressor()
    model.schema_ = h.DecisionTreeRegressor(max_depth=1).fit(X, y).schema_
    model.blend_, model.outputs_ = ScoreSum(views, terms, random(1)), Outputs(0, 0.0, 2.0, is_logarithmic=True)
    assert_exported_alike(model, X)


def test_successive_tests_of_one_category_stay_apart():
    rows, score = table(0)
    model = h.ExtraTreesClassifier(100, random_state=0).fit(rows, target(score, "four"))
    assert_exported_alike(model, table(1)[0])
