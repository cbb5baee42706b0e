"""ONNX Runtime gives an exported model's own answers, from raw columns."""

import subprocess
import sys
from typing import get_args

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse

import hedgerow as h
from hedgerow import catalogue
from hedgerow.interop.onnx import families
from hedgerow.kernels import RBF, Envelope, Laplacian, Linear, Normalized, NormPower, Polynomial, Rescaled, Sigmoid
from hedgerow.trees.parameters import Missing
from tests.support.onnx_runtime import assert_exported_alike, session_of


def table(seed, n_rows=200):
    """Numbers, categories and booleans, all with gaps, and a score that depends on them."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows).round(1),
            "price": rng.lognormal(5, 1, n_rows),
            "colour": rng.choice(["red", "green", "blue", "grey", "écru"], n_rows),
            "member": pd.array(rng.random(n_rows) < 0.5, "boolean"),
        }
    )
    score = rows["size"] + np.log(rows["price"]) + 2 * rows["colour"].isin(["red", "écru"]) + rows["member"].astype(int)
    return rows.mask(rng.random(rows.shape) < 0.08), score.to_numpy(float) + rng.normal(0, 0.3, n_rows)


def target(score, kind):
    ranks = score.argsort().argsort() / len(score)
    return {"value": score, "two": ranks > 0.7, "four": np.array(list("dbca"))[(ranks * 4).astype(int)]}[kind]


def new_rows(model):
    """With an unseen category, and numbers on and just above the thresholds of the model's trees."""
    rows, _ = table(99)
    rows.loc[::17, "colour"] = "pink"
    trees = getattr(model, "tree_ensemble_", None)
    for feature, name in enumerate(["size", "price"] if trees else []):
        limits = np.concatenate([[0.0], *(each.threshold[each.feature == feature] for each in trees.trees)])
        limits = np.random.default_rng(feature).choice(limits[np.abs(limits) < 1e300], 50)
        rows.loc[:99, name] = np.append(limits, np.nextafter(limits, np.inf))
    return rows


def small(kind, **settings):
    return kind(n_estimators=5, **settings)


def members(classify):
    if classify:
        return [("a", small(h.RandomForestClassifier, min_samples_leaf=3)), ("b", h.SVC()), ("c", h.KernelLDA())]
    return [("a", small(h.GradientBoostingRegressor)), ("b", h.LinearSVR())]


TREE_MODELS = [
    *[
        ("four", catalogue.build(name, "classification"))
        for name in catalogue.ALGORITHMS
        if catalogue.is_single_tree(name)
    ],
    *[("value", h.DecisionTreeRegressor(missing=way, max_depth=5)) for way in get_args(Missing)],
    ("two", h.DecisionTreeClassifier(min_impurity_decrease=9.0)),
    ("four", small(h.RandomForestClassifier, min_samples_leaf=4)),
    ("two", small(h.ExtraTreesClassifier)),
    ("value", small(h.RandomForestRegressor)),
    *[(kind, small(h.GradientBoostingClassifier)) for kind in ("two", "four")],
    *[("value", small(h.GradientBoostingRegressor, loss=loss)) for loss in ("huber", "gamma", "quantile")],
    *[(kind, small(h.AdaBoostClassifier)) for kind in ("two", "four")],
    ("value", small(h.AdaBoostRegressor)),
    ("four", small(h.BaggingClassifier, max_features=0.7)),
    ("value", h.IntervalRegressor(estimator=small(h.GradientBoostingRegressor))),
    ("two", h.DecisionClassifier(estimator=small(h.RandomForestClassifier), positive_class=False, miss_cost=3)),
    ("two", h.DecisionClassifier(estimator=small(h.GradientBoostingClassifier), calibrate=False, threshold=0.3)),
]
KERNEL_MODELS = [
    *[(kind, h.SVC(probability=each)) for kind in ("two", "four") for each in (False, True)],
    ("four", h.SVC(kernel="linear", break_ties=True)),
    ("four", h.SVC(class_weight={"b": 0.0}, gamma=20.0)),
    ("four", h.LinearSVC(class_weight={"b": 0.0}, probability=True)),
    ("two", h.LinearSVC(kernel="rbf", n_landmarks=20)),
    *[("four", h.KernelLDA(probability=each)) for each in (False, True)],
    ("value", h.LinearSVR(standardize=False, max_iter=10**5)),
    ("value", h.SVR(kernel=0.3 * Laplacian() + Polynomial(degree=2) * RBF())),
    ("value", h.SVR(kernel=Normalized(Rescaled(Polynomial() + RBF(), NormPower(-0.5))))),
    ("value", h.SVR(kernel=0.7 * Rescaled(Linear() + Sigmoid(gamma=0.01), Envelope(0.1)))),
    ("four", h.DecisionClassifier(estimator=h.LinearSVC())),
    *[("four", h.VotingClassifier(members(True), voting=each, weights=[1, 2, 4])) for each in ("soft", "hard")],
    ("value", h.VotingRegressor(members(False), weights=[1, 2])),
    ("two", h.StackingClassifier(members(True), cv=2)),
    ("four", h.StackingClassifier(members(True), cv=2, final_estimator=h.LinearSVC())),
    ("value", h.StackingRegressor(members(False), cv=2)),
    ("two", h.BaggingClassifier(estimator=h.LinearSVC(), n_estimators=3, max_features=0.7)),
    ("four", h.AdaBoostClassifier(estimator=h.LinearSVC(), n_estimators=3)),
    ("value", h.AdaBoostRegressor(estimator=h.LinearSVR(), n_estimators=3)),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(len(TREE_MODELS + KERNEL_MODELS)))
def test_every_family_is_exported(seed):
    (kind, model), (rows, score) = (TREE_MODELS + KERNEL_MODELS)[seed], table(seed)
    model.set_params(random_state=seed, n_jobs=1).fit(rows, target(score, kind))
    assert_exported_alike(model, new_rows(model), 1e-9 if seed < len(TREE_MODELS) else 1e-5)


def test_dates_durations_and_many_categories_are_encoded_in_the_graph():
    rng, n_rows = np.random.default_rng(0), 1500
    shops = rng.integers(0, 150, n_rows) % rng.choice([150, 30], n_rows)
    rows = pd.DataFrame(
        {
            "when": pd.to_datetime(rng.integers(-3 * 10**9, 5 * 10**9, n_rows), unit="s"),
            "took": pd.to_timedelta(rng.integers(0, 10**5, n_rows), unit="s"),
            "shop": [f"s{number}" for number in shops],
        }
    ).mask(rng.random((n_rows, 3)) < 0.05)
    y = rng.normal(size=150)[shops] + rows["when"].dt.month.fillna(0) / 6 + rng.normal(size=n_rows)
    for model in (h.LinearSVR(), h.RandomForestRegressor(3, random_state=0)):
        model.fit(rows, y)
        assert len(model.schema_.features) == 5 + 1 + 3
        assert_exported_alike(model, rows.replace("s3", "new"))


def test_a_model_fitted_without_names_has_one_input():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 30)) * (rng.random((80, 30)) < 0.1), rng.integers(3, 6, 80)
    assert_exported_alike(small(h.RandomForestClassifier).fit(X, y), X)
    assert_exported_alike(h.SVC(probability=True).fit(sparse.csr_array(X), y), X, 1e-5)
    assert_exported_alike(h.SVC(kernel="precomputed").fit(X @ X.T, y), X @ X.T)
    model = h.DecisionTreeClassifier().fit([[1, "a"], [1, "b"], [None, "b"], [3, None]], [0, 1, 2, 3])
    cells = np.array([["1", "a"], ["1.0", "b"], ["", "b"], ["3", ""]], object)
    assert session_of(h.to_onnx(model).SerializeToString()).run(["predict"], {"X": cells})[0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        (lgb.LGBMRegressor(zero_as_missing=True, reg_sqrt=True), "value"),
        (lgb.LGBMClassifier(objective="multiclassova"), "four"),
        (xgb.XGBClassifier(objective="binary:hinge", feature_types=["c", "q"], enable_categorical=True), "two"),
    ],
)
def test_an_imported_model_can_leave_again(source, kind):
    X = np.random.default_rng(0).integers(0, 6, (300, 2)).astype(float)
    source.set_params(n_estimators=4, n_jobs=1, verbosity=0).fit(X, target(X[:, 0] % 3 + (X[:, 1] == 0), kind))
    assert_exported_alike(h.from_model(source), np.vstack([X, X + 0.5, X - 3, [[np.nan, np.nan]]]))


def test_what_cannot_be_expressed_is_refused_with_the_way_round():
    rows, score = table(0)
    with pytest.raises(h.InputError, match="a column named 'predict'"):
        h.to_onnx(h.DecisionTreeRegressor().fit(rows.rename(columns={"size": "predict"}), score))
    with pytest.raises(h.InputError, match="NormPower or Envelope"):
        h.to_onnx(h.SVR(kernel=Rescaled(RBF(), lambda rows: np.ones(len(rows)))).fit(rows, score))
    rows["remark"] = [f"{'good' if value > 6 else 'bad'} item number {place}" for place, value in enumerate(score)]
    with pytest.raises(h.InputError, match=r"the text column 'remark'.*--ignore"):
        h.to_onnx(h.DecisionTreeRegressor().fit(rows, score))


def test_a_graph_that_answers_otherwise_is_not_returned():
    class Doubled(h.DecisionTreeRegressor):
        def predict_encoded(self, matrix):
            return 2 * super().predict_encoded(matrix)

    model = Doubled().fit(*table(0))
    with pytest.raises(h.InputError, match="gives other answers"):
        h.to_onnx(model)
    of_tree = families.outputs.dispatch(h.DecisionTreeRegressor)
    families.outputs.register(Doubled, lambda model, features: of_tree(model, features) * 2.0)
    assert_exported_alike(model, new_rows(model))


def test_a_missing_package_is_named_and_the_runtime_is_optional(monkeypatch):
    model = h.DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    monkeypatch.delitem(sys.modules, "hedgerow.interop.onnx.agreement", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert h.to_onnx(model).graph.output[0].name == "predict"
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(h.InputError, match=r"pip install 'hedgerow\[onnx\]'"):
        h.to_onnx(model)


def test_the_runtime_is_imported_with_its_telemetry_switched_off(monkeypatch, tmp_path):
    """A stand-in takes the runtime's place, so that nothing is reported even if this fails."""
    (tmp_path / "onnxruntime.py").write_text("import os\nseen = os.environ.get('ORT_DISABLE_TELEMETRY')")
    program = "from hedgerow.interop.onnx import agreement; print(agreement.onnxruntime.seen)"
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "1\n"
