"""Other libraries' models go in, and ONNX comes out, through the command and both clients."""

import asyncio
import pickle
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse

from hedgerow_services import AsyncClient, Client
from hedgerow_services.cli.processes import PENGUINS
from tests.support.onnx_runtime import inputs_for, session_of


@pytest.fixture(scope="module")
def lightgbm_model():
    rows = pd.read_csv(PENGUINS).astype({"island": "category", "sex": "category"})
    labels = rows.pop("species")
    return rows, lgb.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1).fit(rows, labels)


def test_a_lightgbm_file_is_served_from_raw_rows_and_leaves_as_onnx(hedgerow, report_text, name, lightgbm_model):
    rows, source = lightgbm_model
    source.booster_.save_model("model.txt")
    record = hedgerow("import", "model.txt", name, "--classes", "Adelie, Chinstrap,Gentoo", "--json").json
    assert record["live"] and record["classes"] == ["Adelie", "Chinstrap", "Gentoo"]
    assert [row["prediction"] for row in hedgerow("predict", name, PENGUINS).rows] == source.predict(rows).tolist()
    assert "LightGBM" in hedgerow("show", name).out and "(imported)" in report_text(name)
    assert hedgerow("export", name, "-o", "m.ONNX", "--json").json["path"] == "m.ONNX"
    session = session_of(Path("m.ONNX").read_bytes())
    np.testing.assert_allclose(session.run(None, inputs_for(session, rows))[1], source.predict_proba(rows), 1e-9)


def test_labelled_rows_give_an_import_its_scores_report_and_reference(hedgerow, report_text, name, lightgbm_model):
    rows, source = lightgbm_model
    source.booster_.save_model("model.txt")
    command = ("import", "model.txt", name, "--classes", "Adelie,Chinstrap,Gentoo", "--data")
    record = hedgerow(*command, PENGUINS, "--json").json
    assert (record["target"], record["has_reference"], record["evaluation"]["rows"]) == ("species", True, len(rows))
    assert record["scores"]["accuracy"] == pytest.approx(source.score(rows, pd.read_csv(PENGUINS)["species"]))
    assert "Confusion" in report_text(name)
    assert hedgerow("drift", name, "--json").json["drifted"] == []
    pd.read_csv(PENGUINS).assign(ring=1).to_csv("more.csv", index=False)
    error = hedgerow(*command, "more.csv", "--promote", status=1).err
    assert "--target" in error and f"{name}@2 was imported without scores" in error
    assert "accuracy" in hedgerow(*command, "more.csv", "--target", "species").out
    assert hedgerow("show", name, "--json").json["version"] == 1
    assert "imported" in hedgerow("retrain", name, PENGUINS, status=1).err


@pytest.mark.parametrize("options", ["--time-budget 1", "--algorithm cart --set max_depth=3 --calibrate"])
def test_a_jobs_model_is_exported_with_its_threshold(options, hedgerow, train, name):
    train(name, f"{options} --threshold 0.3", target="sex")
    hedgerow("export", name, "-o", "m.onnx")
    session = session_of(Path("m.onnx").read_bytes())
    labels = session.run(["predict"], inputs_for(session, pd.read_csv(PENGUINS)))[0]
    assert labels.tolist() == [row["prediction"] for row in hedgerow("predict", name, PENGUINS).rows]


def test_both_clients_import_an_object(stack, name, lightgbm_model):
    rows, source = lightgbm_model

    async def import_model():
        async with AsyncClient(stack.address) as client:
            return await client.import_model(name, source)

    with Client(stack.address) as client:
        assert (client.import_model(name, source).version, asyncio.run(import_model()).version) == (1, 2)
        client.promote(name, 2)
        np.testing.assert_allclose(client.predict(name, rows).probabilities, source.predict_proba(rows), 1e-9)


def test_an_xgboost_model_is_served_sparse_rows_and_explained(stack, name):
    rows = sparse.random(200, 6, 0.5, "csr", rng=0)
    source = xgb.XGBRegressor(n_estimators=4, n_jobs=1).fit(rows, rows[:, 0].toarray() == 0)
    with Client(stack.address) as client:
        client.import_model(name, source)
        for given in (rows, rows.toarray()):
            answer = client.predict(name, given, contributions=True)
            np.testing.assert_allclose(answer.predictions, source.predict(given), atol=1e-5)
            explained = answer.contribution_base + answer.contributions.sum(axis=1)
            np.testing.assert_allclose(explained.ravel(), answer.predictions)


def test_a_pickle_is_refused_and_nothing_is_stored(hedgerow, name, lightgbm_model):
    Path("model.pkl").write_bytes(pickle.dumps(lightgbm_model[1]))
    error = hedgerow("import", "model.pkl", name, status=1).err
    assert "model.pkl: " in error and "a pickle is never opened" in error and name not in hedgerow("models").out
