"""The OpenAPI documents and the schemas of rows describe what the server really takes and gives."""

import re
from typing import get_args

import hypothesis
import jsonschema_rs
import numpy as np
import pandas as pd
import pytest
import schemathesis
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)
from scipy import sparse

import hedgerow
from hedgerow.data.columns.base import Kind
from tests.support.servers import AUTHORISED, ROW, served

SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
IN_PATH = {"model": "fruit", "version": "1", "job": "0123abcd"}


@pytest.fixture(scope="module")
def every_kind():
    rng, n_rows = np.random.default_rng(0), 300
    words = np.array(["a", "late", "parcel", "came", "very", "good", "bad", "price", "slow", "fast"])
    return pd.DataFrame(
        {
            "number": rng.normal(size=n_rows),
            "boolean": rng.random(n_rows) < 0.5,
            "category": rng.choice(["red", "blue"], n_rows),
            "date": [f"2024-04-{day:02}" for day in rng.integers(1, 29, n_rows)],
            "time": [f"{hour}:30 PM" for hour in rng.integers(1, 12, n_rows)],
            "duration": [f"1h {minutes}m" for minutes in rng.integers(1, 59, n_rows)],
            "text": [" ".join(rng.choice(words, 5)) for _ in range(n_rows)],
        }
    )


def test_a_rows_schema_covers_every_kind_of_column(http, client, every_kind):
    name = served(client, hedgerow.DecisionTreeRegressor().fit(every_kind, every_kind["number"]))
    assert {column["kind"] for column in http(f"/v1/models/{name}/signature").json["columns"]} == set(get_args(Kind))
    schema = http(f"/v1/models/{name}/schema").json
    assert jsonschema_rs.meta.is_valid(schema)
    assert sorted(schema["properties"]["category"]["examples"]) == ["blue", "red"]
    row = every_kind.to_dict("records")[0]
    for given, is_right in [
        (row, True),
        (dict.fromkeys(row), True),
        (row | {"category": "new", "duration": 90, "spare": [1]}, True),
        (row | {"number": "many"}, False),
        (row | {"date": [2024]}, False),
        ({"number": 1}, False),
    ]:
        assert jsonschema_rs.is_valid(schema, given) == is_right
        assert http(f"/v1/models/{name}/predict", {"rows": [given]}).status == (200 if is_right else 400)


def test_the_schema_of_a_very_wide_model_is_short(http, client):
    rows = sparse.random_array((40, 20_000), density=0.001, rng=0, format="csr")
    reply = http(f"/v1/models/{served(client, hedgerow.DecisionTreeRegressor().fit(rows, np.arange(40.0)))}/schema")
    assert reply.json["minProperties"] == 20_000 and len(reply.body) < 1000


@pytest.mark.parametrize("path", ["/openapi.json", "/v1/models/fruit@1/openapi.json"])
def test_the_documents_are_valid_and_describe_a_real_exchange(http, path):
    document = http(path).json
    schemathesis.openapi.from_dict(document).validate()
    names = [operation["operationId"] for methods in document["paths"].values() for operation in methods.values()]
    assert len(names) == len(set(names))
    request = {"rows": [ROW, ROW | {"colour": "new"}], "id": "1", "extras": {"contributions": True}}
    response = http("/v1/models/fruit/predict", request).json
    for name, value in (("PredictRequest", request), ("PredictResponse", response)):
        jsonschema_rs.validate({"$ref": f"#/components/schemas/{name}", "components": document["components"]}, value)
        assert value.keys() <= document["components"]["schemas"][name]["properties"].keys()


def test_a_models_own_document_has_its_rows_and_extras(http):
    document = http("/v1/models/fruit/openapi.json").json
    assert list(document["paths"]) == ["/v1/models/fruit/predict"]
    assert document["components"]["schemas"]["Row"]["required"] == list(ROW)
    assert list(document["components"]["schemas"]["Extras"]["properties"]) == ["contributions"]


@pytest.mark.parametrize(("path", "examples"), [("/openapi.json", 8), ("/v1/models/fruit/openapi.json", 40)])
def test_generated_requests_get_the_documented_replies_and_no_server_error(server, http, path, examples):
    schema = schemathesis.openapi.from_dict(http(path).json)
    options = {"base_url": f"http://127.0.0.1:{server.http_port}", "headers": dict(AUTHORISED), "checks": CHECKS}

    def check(case):
        case.path_parameters = {name: IN_PATH[name] for name in re.findall(r"{(\w+)}", case.path)}
        case.call_and_validate(**options)

    for operation in (result.ok() for result in schema.get_all_operations()):
        varies = bool(operation.body or operation.query)
        modes = schemathesis.GenerationMode if varies else [schemathesis.GenerationMode.POSITIVE]
        cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes])
        settings(SEEDED, max_examples=examples if varies else 1)(hypothesis.given(cases)(check))()
    assert not [entry for entry in server.logs() if entry["event"] == "call failed"]
