"""An imported model answers as its source does, by the source's own library, on and beside every threshold."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import hedgerow as h
from hedgerow.interop.readers import float32
from hedgerow.model_file import dumps, loads

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

XGB = {"n_estimators": 6, "max_depth": 4, "n_jobs": 1, "random_state": 0}
LGB = {"n_estimators": 6, "num_leaves": 12, "min_child_samples": 4, "n_jobs": 1, "verbose": -1, "random_state": 0}
GROUPED = {"min_data_per_group": 4, "cat_smooth": 1}


@pytest.fixture(scope="module", autouse=True)
def _on_one_thread():
    """scikit-learn's booster has no `n_jobs`, and on tables this small its threads only wait for each other."""
    with threadpool_limits(1, "openmp"):
        yield


def numbers(seed, gaps=True, n_rows=300):
    """Columns of several scales, one of whole numbers and one with many zeros, and a score that depends on all."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5)) * [1, 1e-3, 1e6, 1, 1]
    X[:, 3] = rng.integers(0, 9, n_rows)
    X[rng.random(n_rows) < 0.4, 4] = 0
    score = X[:, 0] + 1e3 * X[:, 1] + np.sin(X[:, 2] / 1e6) + 2 * (X[:, 3] % 3 == 1) - 2 * (X[:, 4] == 0)
    if gaps:
        X[:, [0, 3]] = np.where(rng.random((n_rows, 2)) < 0.1, np.nan, X[:, [0, 3]])
    return X, score


def target(score, kind):
    ranks = score.argsort().argsort() / len(score)
    kinds = {"value": score, "positive": np.exp(score / 3), "share": ranks, "two": ranks > 0.6, "three": ranks * 3}
    return kinds[kind].astype(int) if kind in ("two", "three") else kinds[kind]


def frame(seed):
    X, score = numbers(seed)
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"unit price": X[:, 0], "count": rng.integers(0, 40, len(X)), "flag": X[:, 4] == 0})
    table.insert(1, "colour", pd.Categorical(rng.choice(["red", "green", "blue", "NA", "grey", None], len(X))))
    table["shop"] = pd.Categorical(rng.choice([30, 7, 1000, 12], len(X)), categories=[30, 7, 1000, 12, 5])
    return table, score + 3 * table["colour"].isin(["red", "NA"]).to_numpy() + 2 * (table["shop"] == 7).to_numpy()


def hard_rows(X, model, gaps=True):
    """The rows, and more whose cells are within a step of a threshold, in float64 or in float32."""
    rng = np.random.default_rng(0)
    rows = np.tile(X, (4, 1))
    trees = model.tree_ensemble_.trees
    for column in range(X.shape[1]):
        borders = np.concatenate([each.threshold[each.feature == column] for each in trees] + [[0, 1e-35, -1e-35]])
        borders = np.append(borders[np.abs(borders) < 1e37], [-999, -1, 2, 3, 50] * (column == 3))
        single = borders.astype(np.float32)
        near = [np.nextafter(values, values.dtype.type(way)) for values in (borders, single) for way in (-1e38, 1e38)]
        pool = np.concatenate([borders, single, *near, [-0.5, 4.5], [np.nan] * gaps * len(borders)])
        changed = len(X) + np.flatnonzero(rng.random(3 * len(X)) < 0.6)
        rows[changed, column] = rng.choice(pool, len(changed))
    return rows


def assert_same(model, source, rows, tolerance=1e-9):
    if hasattr(source, "predict_proba"):
        expected = source.predict_proba(rows)
        np.testing.assert_allclose(model.predict_proba(rows), expected, tolerance, tolerance)
        assert model.predict(rows).tolist() == source.predict(rows).tolist()
    else:
        np.testing.assert_allclose(model.predict(rows), source.predict(rows), tolerance, tolerance)


def assert_faithful(source, X, tolerance=1e-9, gaps=True):
    model = loads(dumps(h.from_model(source)))
    rows = hard_rows(X, model, gaps)
    assert_same(model, source, rows, tolerance)
    outputs = getattr(model, "predict_proba", model.predict)
    assert np.array_equal([outputs(row[None])[0] for row in rows[-40:]], outputs(rows[-40:]))
    base, values = model.explain(rows[-20:])
    np.testing.assert_allclose(model.link.apply(base + values.sum(axis=1)), outputs(rows[-20:]), 1e-9, 1e-9)
    return model, rows


def test_a_float32_comparison_is_the_same_as_its_float64_threshold():
    limits = np.append(np.random.default_rng(0).normal(size=500) * np.logspace(-44, 37, 500), [0, 1, -1, 2, 0.1])
    for last, passes in (
        (float32.last_at_most(limits), lambda x: x.astype(np.float32).astype(float) <= limits),
        (float32.last_below(limits), lambda x: x.astype(np.float32) < limits.astype(np.float32)),
    ):
        assert passes(last).all() and not passes(np.nextafter(last, np.inf)).any()


XGBOOST_CASES = [
    ("value", xgb.XGBRegressor, {}),
    ("value", xgb.XGBRegressor, {"tree_method": "exact", "gamma": 5.0, "base_score": 3.0}),
    ("value", xgb.XGBRegressor, {"objective": "reg:absoluteerror", "missing": 0.0}),
    ("value", xgb.XGBRegressor, {"objective": "reg:quantileerror", "quantile_alpha": 0.8, "missing": -999}),
    ("value", xgb.XGBRegressor, {"objective": "reg:pseudohubererror", "booster": "dart", "rate_drop": 0.5}),
    ("value", xgb.XGBRegressor, {"feature_types": list("qqqcq"), "enable_categorical": True}),
    ("value", xgb.XGBRegressor, {"gamma": 1e9}),
    ("value", xgb.XGBRFRegressor, {}),
    *[("positive", xgb.XGBRegressor, {"objective": name}) for name in ("count:poisson", "reg:gamma", "reg:tweedie")],
    *[("positive", xgb.XGBRegressor, {"objective": name}) for name in ("survival:cox", "reg:squaredlogerror")],
    *[("share", xgb.XGBRegressor, {"objective": name}) for name in ("reg:logistic", "binary:logitraw")],
    ("two", xgb.XGBClassifier, {"scale_pos_weight": 3}),
    ("two", xgb.XGBClassifier, {"grow_policy": "lossguide", "max_depth": 0, "min_child_weight": 0, "base_score": 0.9}),
    ("two", xgb.XGBClassifier, {"objective": "binary:hinge"}),
    ("two", xgb.XGBClassifier, {"feature_types": list("qqqcq"), "enable_categorical": True, "max_cat_to_onehot": 20}),
    ("three", xgb.XGBClassifier, {"num_parallel_tree": 2, "subsample": 0.7}),
    ("three", xgb.XGBClassifier, {"objective": "multi:softmax", "booster": "dart", "rate_drop": 0.3}),
    ("three", xgb.XGBClassifier, {"multi_strategy": "multi_output_tree"}),
]


@pytest.mark.parametrize("seed", range(len(XGBOOST_CASES)))
def test_xgboost_is_kept_as_an_object_and_in_both_files(seed, tmp_path):
    (kind, estimator, settings), (X, score) = XGBOOST_CASES[seed], numbers(seed)
    source = estimator(**XGB | settings).fit(X, target(score, kind))
    model, rows = assert_faithful(source, X, 1e-5)
    for name in ("m.json", "m.ubj") * ("missing" not in settings):  # which XGBoost does not save
        source.save_model(tmp_path / name)
        assert np.array_equal(h.from_model(tmp_path / name).predict_encoded(rows), model.predict_encoded(rows))


LIGHTGBM_CASES = [
    *[("value", {"objective": name}) for name in ("regression", "regression_l1", "huber", "fair", "quantile", "mape")],
    *[("positive", {"objective": name}) for name in ("poisson", "gamma", "tweedie")],
    *[("share", {"objective": name}) for name in ("cross_entropy", "cross_entropy_lambda")],
    ("value", {"reg_sqrt": True}),
    ("value", {"zero_as_missing": True}),
    ("value", {"use_missing": False}),
    ("value", {"min_split_gain": 1e9}),
    ("value", {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0}),
    ("value", {"objective": lambda y, found: (found - y, np.ones(len(y)))}),
    ("two", {"sigmoid": 2.5}),
    ("two", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
    ("two", {"categorical": [3], **GROUPED}),
    ("two", {"categorical": [3], "zero_as_missing": True, "max_cat_to_onehot": 20}),
    ("three", {"num_leaves": 100, "min_child_samples": 1}),
    ("three", {"objective": "multiclassova", "sigmoid": 0.7}),
    ("three", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
]


@pytest.mark.parametrize("seed", range(len(LIGHTGBM_CASES)))
def test_lightgbm_is_kept_as_an_object_and_in_its_file(seed):
    (kind, settings), (X, score) = LIGHTGBM_CASES[seed], numbers(seed)
    settings = LGB | settings
    categorical = settings.pop("categorical", "auto")
    source = (lgb.LGBMClassifier if kind in ("two", "three") else lgb.LGBMRegressor)(**settings)
    model, rows = assert_faithful(source.fit(X, target(score, kind), categorical_feature=categorical), X)
    for given in (source.booster_, source.booster_.model_to_string().replace("\n", "\r\n").encode()):
        assert np.array_equal(h.from_model(given).predict_encoded(rows), model.predict_encoded(rows))


SCIKIT_LEARN_CASES = [
    ("three", tree.DecisionTreeClassifier(class_weight={"a": 0.0, "b": 1.0, "c": 3.0})),
    ("value", tree.ExtraTreeRegressor()),
    ("two", ensemble.RandomForestClassifier(6)),
    ("positive", ensemble.RandomForestRegressor(5, criterion="poisson", min_samples_leaf=3)),
    ("three", ensemble.ExtraTreesClassifier(6, max_leaf_nodes=20)),
    ("three", ensemble.GradientBoostingClassifier(n_estimators=4)),
    ("two", ensemble.GradientBoostingClassifier(n_estimators=6, loss="exponential")),
    ("two", ensemble.GradientBoostingClassifier(n_estimators=30, init="zero", n_iter_no_change=1, tol=0.05)),
    ("value", ensemble.GradientBoostingRegressor(n_estimators=6, loss="huber")),
    ("three", ensemble.HistGradientBoostingClassifier(max_iter=3)),
    ("two", ensemble.HistGradientBoostingClassifier(max_iter=5, categorical_features=[3])),
    ("positive", ensemble.HistGradientBoostingRegressor(max_iter=5, loss="gamma")),
]


@pytest.mark.parametrize("seed", range(len(SCIKIT_LEARN_CASES)))
def test_scikit_learn_is_kept(seed):
    kind, source = SCIKIT_LEARN_CASES[seed]
    gaps = not type(source).__name__.startswith("Gradient")
    X, score = numbers(seed, gaps)
    y = np.array(["b", "c", "a"])[target(score, kind)] if kind in ("two", "three") else target(score, kind)
    assert_faithful(source.set_params(random_state=0).fit(X, y), X, gaps=gaps)


@pytest.mark.parametrize(
    "source",
    [
        xgb.XGBClassifier(**XGB, enable_categorical=True),
        lgb.LGBMClassifier(**LGB, **GROUPED),
        ensemble.HistGradientBoostingClassifier(max_iter=5),
    ],
    ids=["xgboost", "lightgbm", "scikit-learn"],
)
def test_callers_send_raw_rows_in_any_order(source):
    table, score = frame(0)
    is_xgboost, y = isinstance(source, xgb.XGBModel), target(score, "two")
    model = h.from_model(source.fit(table, y if is_xgboost else np.where(y, "yes", "no")))
    assert [column.kind for column in model.schema_.columns] == ["number", "category", "number", "number", "category"]
    if not is_xgboost:  # which refuses a new category
        table["colour"] = table["colour"].cat.rename_categories({"blue": "pink"})
    assert_same(model, source, table, 1e-6)
    raw = table[table.columns[::-1]].astype(object).where(table.notna(), None).to_dict("records")
    assert np.array_equal(model.predict_proba(raw), model.predict_proba(table))
    assert np.array_equal(model.predict_proba(raw[0]), model.predict_proba(table[:1]))


def test_lightgbms_lists_of_categories_find_their_columns():
    table, score = frame(1)
    sizes = np.array(["S", "M", "L"])[target(score, "three")]
    table.insert(0, "size", pd.Categorical(sizes, ["S", "M", "L"], ordered=True))
    source = lgb.LGBMRegressor(**LGB, **GROUPED).fit(table, score, categorical_feature=["colour", "count", "shop"])
    assert_same(h.from_model(source), source, table)

    table = pd.DataFrame({"rooms": target(-score, "three"), "size": table["size"]})
    source = lgb.LGBMRegressor(**LGB).fit(table, score)
    with pytest.raises(h.InputError, match=r"'rooms' or 'size'.*categories="):
        h.from_model(source)
    assert_same(h.from_model(source, categories={"size": ["S", "M", "L"]}), source, table)


def test_names_that_xgboost_garbles_are_asked_for():
    cities = ["München", "Paris", "Rome"]
    table = pd.DataFrame({"city": pd.Categorical(cities * 20)})
    source = xgb.XGBRegressor(**XGB, enable_categorical=True).fit(table, [0, 5, 9] * 20)
    with pytest.raises(h.InputError, match="not ASCII, as in column 'city'"):
        h.from_model(source)
    assert_same(h.from_model(source, categories={"city": cities}), source, table, 1e-5)


@pytest.mark.parametrize("source", [xgb.XGBRegressor(**XGB), lgb.LGBMRegressor(**LGB, zero_as_missing=True)])
def test_what_a_sparse_row_leaves_out_means_what_it_does_to_the_source(source):
    X, score = numbers(0, gaps=False)
    rows = sparse.csr_matrix(X)
    model = h.from_model(source.fit(rows, score))
    for given in (rows, rows[:1], X):
        assert_same(model, source, given, 1e-5)


def test_the_rounds_are_those_that_the_source_predicts_with(tmp_path):
    (X, score), (held, _) = numbers(0), numbers(1)
    fast, validation = {"n_estimators": 30, "learning_rate": 0.5}, [(held, score / 2)]
    source = xgb.XGBRegressor(**XGB | fast, early_stopping_rounds=3).fit(X, score, eval_set=validation, verbose=False)
    source.save_model(tmp_path / "m.json")
    for given in (source, tmp_path / "m.json"):
        assert_same(model := h.from_model(given), source, X, 1e-5)
        assert len(model.tree_ensemble_.trees) == source.best_iteration + 1
    with pytest.warns(UserWarning, match=r"import booster\[:"):
        model = h.from_model(booster := source.get_booster())
    np.testing.assert_allclose(model.predict(X), booster.predict(xgb.DMatrix(X)), 1e-5, 1e-5)
    stopping = {"valid_sets": [lgb.Dataset(*validation[0])], "callbacks": [lgb.early_stopping(3, verbose=False)]}
    booster = lgb.train({"verbose": -1, "n_jobs": 1}, lgb.Dataset(X, score), 30, keep_training_booster=True, **stopping)
    model = h.from_model(booster)
    assert len(model.tree_ensemble_.trees) < booster.num_trees()
    assert_same(model, booster, X)


def test_rankers_and_boosters_of_two_softmax_classes_are_kept():
    X, score = numbers(0)
    for ranker in (xgb.XGBRanker(**XGB), lgb.LGBMRanker(**LGB)):
        assert_same(h.from_model(ranker.fit(X, target(score, "three"), group=[30] * 10)), ranker, X, 1e-5)
    settings = {"objective": "multi:softmax", "num_class": 2, "nthread": 1}
    booster = xgb.train(settings, xgb.DMatrix(X, target(score, "two")), 4)
    model = h.from_model(booster, classes=["no", "yes"], columns=list("abcde"))
    assert np.array_equal(model.predict(pd.DataFrame(X, columns=list("abcde"))) == "yes", booster.inplace_predict(X))
    assert model.decision_function(X).shape == (len(X),)


def test_contributions_are_the_sources_own():
    X, score = numbers(0)
    source = lgb.LGBMRegressor(**LGB, **GROUPED, zero_as_missing=True).fit(X, score, categorical_feature=[3])
    model, expected = h.from_model(source), source.predict(X[:50], pred_contrib=True)
    base, values = model.explain(X[:50])
    np.testing.assert_allclose(np.column_stack([values[:, :, 0], base.repeat(50)]), expected, atol=1e-9)
    gains = source.booster_.feature_importance("gain")
    np.testing.assert_allclose(model.feature_importances_, gains / gains.sum(), 1e-4)


class Doubled(tree.DecisionTreeRegressor):
    def predict(self, X):
        return 2 * super().predict(X)


@pytest.mark.parametrize(
    ("source", "n_targets", "named"),
    [
        (xgb.XGBRegressor(booster="gblinear", n_estimators=2, n_jobs=1), 1, "gblinear"),
        (xgb.XGBRegressor(**XGB), 2, "several targets"),
        (xgb.XGBClassifier(**XGB, objective="binary:logitraw"), 1, "binary:logitraw.*get_booster"),
        (lgb.LGBMRegressor(**LGB, linear_tree=True), 1, "linear_tree"),
        (tree.DecisionTreeRegressor(), 2, "several targets"),
        (ensemble.GradientBoostingRegressor(n_estimators=2, init=LinearRegression()), 1, "init is a LinearRegression"),
        (ensemble.AdaBoostRegressor(n_estimators=2), 1, "AdaBoostRegressor"),
        (make_pipeline(tree.DecisionTreeRegressor()), 1, "Pipeline.*last step"),
        (Doubled(), 1, "do not give its own answers"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(source, n_targets, named):
    X, score = numbers(0, gaps=False)
    y = target(score, "two")
    with pytest.raises(h.InputError, match=named):
        h.from_model(source.fit(X, y if n_targets == 1 else np.column_stack([y, y])))


def test_wrong_arguments_and_a_new_fit_are_refused():
    for unfitted in (xgb.XGBRegressor(), lgb.LGBMRegressor(), ensemble.RandomForestRegressor()):
        with pytest.raises(h.InputError, match="not fitted"):
            h.from_model(unfitted)
    source = tree.DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    for arguments in ({"classes": ["a"]}, {"classes": ["a", "a"]}, {"columns": ["a", "b"]}, {"categories": {"a": []}}):
        with pytest.raises(h.InputError):
            h.from_model(source, **arguments)
    model = h.from_model(source)
    with pytest.raises(h.InputError, match="cannot be fitted again"):
        model.fit([[0], [1]], [1, 0])
    assert model.predict([[0], [1]]).tolist() == [0, 1]
