"""For every algorithm and every extra, HTTP gives the very numbers that gRPC does."""

import dataclasses

import numpy as np
import pytest

import hedgerow
from hedgerow_services.serving.runtime.outputs import ExtraAnswers, RequestedOutputs
from hedgerow_services.v1 import prediction_pb2 as pb
from hedgerow_services.wire import read_array
from tests.serving.runtime.test_algorithms import every_algorithm, fitted
from tests.support.servers import AUTHORISED, fruit, served

ROWS = fruit(3, seed=1)[0].to_dict("records")
ROWS[1] |= {"size": None, "colour": "mauve"}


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


def check(http, methods, name):
    signature = http(f"/v1/models/{name}/signature").json
    everything = {extra: 0.8 if extra == "interval" else True for extra in signature["extras"]}
    for rows, extras in ((ROWS[:1], {}), (ROWS, {}), (ROWS, everything)):
        request = pb.PredictRequest(model=name, rows=rows, extras=extras, packed=True)
        expected = as_plain(methods["Predict"](request.SerializeToString(), metadata=AUTHORISED))
        assert http(f"/v1/models/{name}/predict", {"rows": rows, "extras": extras}).json == expected
    return expected


@every_algorithm
def test_every_algorithm_answers_alike(http, client, methods, algorithm, task):
    name = served(client, fitted(algorithm, task))
    expected = check(http, methods, name)
    cells = [None if cell is None else str(cell) for row in ROWS for cell in row.values()]
    inputs = [{"name": "x", "datatype": "BYTES", "shape": [3, 4], "data": cells}]
    outputs = [output["data"] for output in http(f"/v2/models/{name}/infer", {"inputs": inputs}).json["outputs"]]
    assert outputs[0] == expected["predictions"]
    assert outputs[1:] == ([np.ravel(expected["probabilities"]).tolist()] if task == "classification" else [])


def test_quantiles_and_the_positive_class_come_alike(http, client, methods):
    table, kinds, prices = fruit(120)
    quantiles = hedgerow.GradientBoostingRegressor(loss="quantile", quantiles=[0.1, 0.5, 0.9], n_estimators=5)
    assert check(http, methods, served(client, quantiles.fit(table, prices)))["quantile_levels"] == [0.1, 0.5, 0.9]
    two_classes = hedgerow.GradientBoostingClassifier(n_estimators=5).fit(table, kinds == "plum")
    assert check(http, methods, served(client, two_classes))["positive_class"] is True


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(ExtraAnswers)])
def test_every_extra_has_a_field_in_the_messages(name):
    assert list(pb.Extras.DESCRIPTOR.fields_by_name) == list(RequestedOutputs._fields)
    assert name in {*pb.PackedAnswers.DESCRIPTOR.fields_by_name, *pb.PredictResponse.DESCRIPTOR.fields_by_name}
