"""Each algorithm of the catalogue, with everything that it can say of a row, in every form of reply."""

import dataclasses
from functools import cache

import numpy as np
import pytest
import tritonclient.grpc as triton
from numpy.testing import assert_allclose
from scipy import sparse

import hedgerow
from hedgerow.catalogue import ALGORITHMS, build
from hedgerow.model_file import dumps, loads
from hedgerow_services.errors import InputError
from hedgerow_services.serving.runtime import shared_arrays
from hedgerow_services.serving.runtime.outputs import ExtraAnswers, RequestedOutputs
from hedgerow_services.v1 import prediction_pb2 as pb
from hedgerow_services.wire import read_array
from tests.support.servers import AUTHORISED, ask_in_json, fruit, served
from tests.support.small_models import CASES, outputs

every_algorithm = pytest.mark.parametrize(("algorithm", "task"), CASES)

NEW = fruit(10, seed=1)[0]
UNUSUAL = NEW[:3].to_dict("records")
UNUSUAL[1] |= {"size": None, "colour": "mauve"}
CLOSE = {"atol": 1e-4}  # kernel models sum in float32, in an order that depends on the size of the batch
PROMISED = {
    "paths": {"cart", "id3", "c45", "oblique"},
    "contributions": set(ALGORITHMS),
    "decision_function": {"svm", "linear-svm", "boosting", "adaboost"},
    "interval": {"forest"},
}
NEVER = {"classification": "interval", "regression": "decision_function"}


def small(algorithm, task):
    model = build(algorithm, task, {"random_state": 0})
    return model.set_params(n_estimators=12) if "n_estimators" in model.get_params(deep=False) else model


@cache
def fitted(algorithm, task):
    table, kinds, prices = fruit(120)
    return small(algorithm, task).fit(table, kinds if task == "classification" else prices)


def as_plain(response):
    """A packed response, in the form of the JSON reply."""
    plain = {}
    for field, value in (*response.ListFields(), *response.packed.ListFields()):
        if isinstance(value, pb.Label | pb.Labels):
            value = value.ListFields()[0][1]
        elif field.name == "unseen":
            value = {each.column: list(each.rows) for each in value}
        elif field.name == "paths":
            value = [list(path.tests) for path in value]
        elif field.message_type and field.message_type.name == "Array":
            value = read_array(value, field.name, len(value.shape), "biuf").tolist()
        plain[field.name] = value if isinstance(value, str | dict) or not hasattr(value, "__len__") else list(value)
    del plain["packed"]
    if "classes" in plain:
        plain["predictions"] = [plain["classes"][position] for position in plain["predictions"]]
    if "contributions" in plain:
        plain.setdefault("contributions_sampled", False)
    return plain


def same_over_http(http, methods, name):
    """The reply with every extra, once HTTP is known to give the very numbers that gRPC does."""
    everything = every_extra(http(f"/v1/models/{name}/signature").json["extras"])
    for rows, extras in ((UNUSUAL[:1], {}), (UNUSUAL, {}), (UNUSUAL, everything)):
        request = pb.PredictRequest(model=name, rows=rows, extras=extras, packed=True)
        expected = as_plain(methods["Predict"](request.SerializeToString(), metadata=AUTHORISED))
        assert http(f"/v1/models/{name}/predict", {"rows": rows, "extras": extras}).json == expected
    return expected


def every_extra(offered):
    return {extra: 0.8 if extra == "interval" else True for extra in offered}


@pytest.fixture(scope="module")
def name_of(client):
    return cache(lambda algorithm, task: served(client, fitted(algorithm, task)))


@every_algorithm
def test_http_gives_the_very_numbers_that_grpc_does(http, methods, name_of, algorithm, task):
    expected = same_over_http(http, methods, name := name_of(algorithm, task))
    cells = [None if cell is None else str(cell) for row in UNUSUAL for cell in row.values()]
    inputs = [{"name": "x", "datatype": "BYTES", "shape": [3, 4], "data": cells}]
    found = [output["data"] for output in http(f"/v2/models/{name}/infer", {"inputs": inputs}).json["outputs"]]
    assert found[0] == expected["predictions"]
    assert found[1:] == ([np.ravel(expected["probabilities"]).tolist()] if task == "classification" else [])


@every_algorithm
def test_every_reply_holds_what_the_library_says(server, client, methods, name_of, algorithm, task):
    model = fitted(algorithm, task)
    name, encoded = name_of(algorithm, task), model.encode(NEW)
    offered = client.signature(name).extras
    assert {extra for extra in PROMISED if algorithm in PROMISED[extra]} - {NEVER[task]} <= set(offered)
    extras = every_extra(offered)
    packed = client.predict(name, NEW, **extras)
    named = ask_in_json(methods, model=name, rows=NEW.to_dict("records"), extras=extras)["answers"]

    def check(expected, whole, field):
        assert_allclose(whole, expected, **CLOSE)
        assert_allclose(np.reshape([answer[field] for answer in named], expected.shape), expected, **CLOSE)

    if task == "regression":
        check(model.predict(NEW), packed.predictions, "number")
    else:
        check(model.predict_proba(NEW), packed.probabilities, "probabilities")
        assert list(packed.predictions) == [answer["text"] for answer in named] == list(model.predict(NEW))
    if "decision_function" in offered:
        check(model.decision_function(NEW), packed.decision_function, "decision_function")
    if "interval" in offered:
        check(model.predict_interval(NEW, 0.8), packed.intervals, "interval")
    if "paths" in offered:
        assert packed.paths == [answer["path"] for answer in named] == model.decision_path_encoded(encoded)
    if "contributions" in offered:
        base, values = explained = model.explain(NEW)
        assert (packed.explained_score, packed.contributions_sampled) == (explained.score, not explained.exact)
        assert_allclose(packed.contribution_base + packed.contributions.sum(axis=1), base + values.sum(axis=1))
        assert_allclose(packed.contributions, values)
        assert_allclose([[share["values"] for share in answer["contributions"]] for answer in named], values.mT)
    with pytest.raises(InputError, match="does not give"):
        client.predict(name, NEW, **{NEVER[task]: 0.8 if task == "classification" else True})

    output = "predict" if task == "regression" else "predict_proba"
    tensor = triton.InferInput("x", NEW.shape, "BYTES").set_data_from_numpy(NEW.to_numpy(object))
    with triton.InferenceServerClient(server.address) as standard:
        found = standard.infer(name, [tensor], headers=dict(AUTHORISED)).as_numpy(output)
    assert_allclose(found.squeeze(), outputs(model, NEW), **CLOSE)


@every_algorithm
def test_a_model_answers_alike_from_shared_memory(tmp_path, monkeypatch, algorithm, task):
    monkeypatch.setattr(shared_arrays, "_SMALLEST_SHARED", 32)  # a linear model of four columns has only small arrays
    model = loads(dumps(fitted(algorithm, task)))
    expected = outputs(model, NEW)
    before = shared_arrays._arrays_of(model)
    shared_arrays.share(model, tmp_path)
    assert list(tmp_path.glob("*.arrays"))
    for array in before:
        if array.flags.writeable:
            array.view(np.uint8 if array.flags.c_contiguous else array.dtype)[...] = 0  # the model must not need it
    assert_allclose(outputs(model, NEW), expected, **CLOSE)


@pytest.mark.parametrize("algorithm", ["forest", "boosting", "svm", "linear-svm"])
def test_sparse_rows_get_the_librarys_answers(client, algorithm):
    rows = sparse.random_array((150, 300), density=0.05, rng=0, format="csr")
    model = small(algorithm, "classification").fit(rows, rows[:, :100].sum(axis=1) > 2.5)
    name = served(client, model)
    for given in (rows, rows[:1], rows.toarray(), rows[:1].toarray()):
        assert_allclose(client.predict(name, given).probabilities, model.predict_proba(given), **CLOSE)


def test_a_forest_too_small_for_intervals_is_served_without_them(client):
    table, _, prices = fruit()
    forest = hedgerow.RandomForestRegressor(n_estimators=1).fit(table, prices)
    name = served(client, forest)
    assert_allclose(client.predict(name, NEW).predictions, forest.predict(NEW))
    with pytest.raises(InputError, match="more trees"):
        client.predict(name, NEW, interval=0.9)


def test_quantiles_come_with_their_levels_in_every_form_of_reply(client, methods, http):
    table, _, prices = fruit()
    model = hedgerow.GradientBoostingRegressor(5, loss="quantile", quantiles=[0.2, 0.5, 0.9]).fit(table, prices)
    name = served(client, model)
    packed = client.predict(name, NEW, quantiles=True)
    named = ask_in_json(methods, model=name, rows=NEW.to_dict("records"), extras={"quantiles": True})
    assert packed.quantile_levels == named["quantile_levels"] == client.signature(name).quantiles == [0.2, 0.5, 0.9]
    assert_allclose(packed.quantiles, model.predict_quantiles(NEW))
    assert_allclose([answer["quantiles"] for answer in named["answers"]], packed.quantiles)
    assert same_over_http(http, methods, name)["quantile_levels"] == [0.2, 0.5, 0.9]


def test_the_positive_class_keeps_its_type_over_both_transports(client, methods, http):
    table, kinds, _ = fruit(120)
    model = hedgerow.GradientBoostingClassifier(n_estimators=5).fit(table, kinds == "plum")
    assert same_over_http(http, methods, served(client, model))["positive_class"] is True


def test_every_extra_has_a_field_in_the_messages():
    assert list(pb.Extras.DESCRIPTOR.fields_by_name) == list(RequestedOutputs._fields)
    replied = {*pb.PackedAnswers.DESCRIPTOR.fields_by_name, *pb.PredictResponse.DESCRIPTOR.fields_by_name}
    assert {field.name for field in dataclasses.fields(ExtraAnswers)} <= replied


def test_a_precomputed_kernel_is_served(client):
    points = np.random.default_rng(0).normal(size=(30, 2))
    gram = points @ points.T
    model = hedgerow.SVC(kernel="precomputed").fit(gram, points[:, 0] > 0)
    assert client.predict(served(client, model), gram).predictions.tolist() == model.predict(gram).tolist()
