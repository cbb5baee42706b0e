"""Whatever is sent, the server says that the request is wrong, or it is well formed and gets a whole answer."""

import math

import grpc
import numpy as np
import pytest
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tritonclient.grpc.service_pb2 import ModelInferRequest, ModelInferResponse

import hedgerow
from hedgerow_services.client.channel import SERVER_METHODS
from hedgerow_services.v1.prediction_pb2 import PredictRequest, PredictResponse
from hedgerow_services.v1.rows_pb2 import RowGroup
from hedgerow_services.v1.training_pb2 import Dataset, Job, JobSpec
from tests.support.servers import AUTHORISED, ROW, fruit

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)

MODELS = st.sampled_from(["fruit", "numbers"] * 4 + ["fruit@", "fruit@99999999999", "../fruit", "a:b", "好" * 5000, ""])
NAMES = st.sampled_from([*ROW, "x0", "x1", "x2", "x3", "SIZE", ""])
CELLS = st.none() | st.booleans() | st.floats() | st.text(max_size=4) | st.just([1]) | st.just({"a": 1})
LENGTHS = st.sampled_from([1, 1, 2, 4, 4, 0, 2**31, 2**62])
DTYPES = st.sampled_from(["float64", "float32", "float16", "int8", "int64", "uint64", "bool", "datetime64[Y]", "O"])
DATATYPES = {"FP64": 8, "FP32": 4, "FP16": 2, "INT8": 1, "UINT64": 8, "BOOL": 1, "BYTES": 4, "FP128": 16}


def contents(size):
    """Bytes, mostly of the right size, and often small numbers."""
    size = min(size, 256)
    fitting = st.binary(min_size=size, max_size=size)
    return st.one_of(fitting, fitting, st.just(bytes(size)), st.just(bytes(size)), st.binary(max_size=9))


@st.composite
def arrays(draw, shapes=None):
    dtype, shape = draw(DTYPES), draw(st.lists(LENGTHS, max_size=3) if shapes is None else shapes)
    return {"dtype": dtype, "shape": shape, "data": draw(contents(math.prod(shape) * np.dtype(dtype).itemsize))}


def int_arrays(elements):
    return elements.map(lambda row: {"dtype": "int64", "shape": [len(row)], "data": np.array(row, "<i8").tobytes()})


def columns(name):
    numbers = st.fixed_dictionaries({"name": name, "values": arrays(st.just([2]))})
    codes, texts = int_arrays(st.lists(st.integers(-2, 2), min_size=2, max_size=2)), st.lists(st.text(max_size=3))
    return numbers | st.fixed_dictionaries({"name": name, "values": codes, "is_text": st.just(True), "texts": texts})


SPARSE = st.fixed_dictionaries(
    {
        "width": LENGTHS,
        "indptr": int_arrays(st.sampled_from([[0, 2], [0, 1, 2], [0, 3, 2], [1, 2], [0], []])),
        "indices": int_arrays(st.lists(st.integers(-1, 4), min_size=2, max_size=2)),
        "values": arrays(st.just([2])),
    }
)
TABLES = st.one_of(
    st.fixed_dictionaries({"columns": st.tuples(*(columns(st.just(name)) for name in ROW))}),
    st.fixed_dictionaries({"sparse": SPARSE}),
    st.fixed_dictionaries({"columns": st.lists(columns(NAMES), max_size=5)}, optional={"sparse": SPARSE}),
)
INPUTS = {
    "rows": st.lists(
        st.dictionaries(NAMES, CELLS) | st.dictionaries(NAMES, CELLS, max_size=2).map(ROW.__or__), max_size=3
    ),
    "matrix": arrays() | arrays(st.tuples(LENGTHS, st.just(4))),
    "table": TABLES,
}
OPTIONS = {
    "extras": st.fixed_dictionaries({}, optional={"interval": st.floats(), "contributions": st.booleans()}),
    "by_position": st.booleans(),
    "packed": st.booleans(),
}
PREDICTIONS = st.one_of(
    *(st.fixed_dictionaries({"model": MODELS, form: INPUTS[form]}, optional=OPTIONS) for form in INPUTS),
    st.fixed_dictionaries({"model": MODELS}, optional=INPUTS),
)


@st.composite
def inferences(draw):
    request = ModelInferRequest(model_name=draw(MODELS), model_version=draw(st.sampled_from(["", "", "1", "-1"])))
    is_raw = draw(st.booleans())
    for name in draw(st.just(list(ROW)) | st.just(["x"]) | st.lists(NAMES, max_size=3)):
        datatype = draw(st.sampled_from(list(DATATYPES)))
        shape = draw(st.just([1, 4] if name == "x" else [1]) | st.lists(LENGTHS | st.just(-1), max_size=3))
        tensor = request.inputs.add(name=name, datatype=datatype, shape=shape)
        if is_raw:
            request.raw_input_contents.append(draw(contents(abs(math.prod(shape)) * DATATYPES[datatype])))
        else:
            count = min(abs(math.prod(shape)), 8)
            tensor.contents.fp64_contents.extend([draw(st.floats())] * count)
            tensor.contents.int_contents.extend([draw(st.sampled_from([1, 300]))] * count)
            tensor.contents.bytes_contents.extend([draw(st.binary(max_size=2))] * count)
    for name in draw(st.lists(st.sampled_from(["predict", "predict_proba", "other"]), max_size=2)):
        request.outputs.add(name=name)
    return request


@pytest.fixture(scope="module")
def send(channel, client):
    rows = np.random.default_rng(0).random((50, 4))
    client.import_model("numbers", hedgerow.DecisionTreeRegressor().fit(rows, rows[:, 0]))

    def send(path, *payloads):
        """The first reply, or None if the request was refused as the caller's mistake."""
        try:
            return next(channel.stream_stream(path)(iter(payloads), metadata=AUTHORISED), b"")
        except grpc.RpcError as failure:
            assert failure.code().name in ("INVALID_ARGUMENT", "NOT_FOUND") and failure.details(), failure.details()
            return None

    return send


def checked_shape(array):
    assert len(array["data"]) == math.prod(array["shape"]) * np.dtype(array["dtype"]).itemsize
    assert array["dtype"] != "O"
    return list(array["shape"])


def checked_length(table):
    """The rows of a table. It fails the test if the table is malformed, so call it on those that were accepted."""
    columns = table.get("columns", [])
    assert len({column["name"] for column in columns}) == len(columns)
    lengths = {checked_shape(column["values"])[0] for column in columns}
    for column in columns:
        if column.get("is_text"):
            assert all(-1 <= code < len(column["texts"]) for code in np.frombuffer(column["values"]["data"], "<i8"))
    if sparse := table.get("sparse"):
        indptr, indices = (np.frombuffer(sparse[part]["data"], "<i8").tolist() for part in ("indptr", "indices"))
        assert indptr == sorted(indptr) and (indptr[0], [indptr[-1]]) == (0, checked_shape(sparse["values"]))
        assert all(0 <= index < sparse["width"] for index in indices)
        lengths.add(len(indptr) - 1)
    [length] = lengths or {0}
    return length


def checked_row_count(fields):
    """As `checked_length`, for a request to predict. Both models have four columns."""
    [form] = [form for form in INPUTS if fields.get(form, []) != []]
    if form == "table":
        assert len(fields[form].get("columns", [])) >= 4 or fields[form]["sparse"]["width"] == 4
        return checked_length(fields[form])
    if form == "rows":
        assert len(set().union(*fields[form])) >= 4
        return len(fields[form])
    n_rows, width = checked_shape(fields[form])
    assert width == 4
    return n_rows


MATRIX = {"dtype": "float64", "shape": [1, 4], "data": bytes(32)}


def predict(send, **fields):
    return send("/hedgerow.v1.Prediction/Predict", PredictRequest(**fields).SerializeToString())


@pytest.mark.parametrize(
    ("fields", "harm"),
    [
        ({"model": "fruit", "rows": [ROW]}, harm)
        for harm in (
            {"model": "../fruit"},
            {"rows": []},
            {"rows": [{"size": 1}]},
            {"rows": [ROW | {"size": "large"}]},
            {"rows": [ROW | {"size": [1]}]},
            {"matrix": MATRIX},
            {"extras": {"interval": 0.9}},
        )
    ]
    + [
        ({"model": "numbers", "matrix": MATRIX}, {"matrix": MATRIX | harm})
        for harm in ({"dtype": "O"}, {"shape": [2, 2]}, {"shape": [4]}, {"data": bytes(31)})
    ],
)
def test_one_flaw_turns_an_answer_into_a_refusal(send, fields, harm):
    assert predict(send, **fields)
    assert predict(send, **fields | harm) is None


@seeded
@given(PREDICTIONS)
@example({"model": "numbers", "matrix": MATRIX})
def test_only_a_well_formed_request_is_predicted(send, fields):
    if (reply := predict(send, **fields)) is not None:
        response = PredictResponse.FromString(reply)
        assert response.model == fields["model"]
        assert (len(response.answers) or response.packed.predictions.shape[0]) == checked_row_count(fields) > 0


@seeded
@given(inferences())
def test_only_well_formed_tensors_are_predicted(send, inference):
    if (reply := send("/inference.GRPCInferenceService/ModelInfer", inference.SerializeToString())) is not None:
        response = ModelInferResponse.FromString(reply)
        [n_rows] = {tensor.shape[0] for tensor in (*inference.inputs, *response.outputs)}
        assert response.model_name == inference.model_name and inference.model_version != "-1"
        assert sum(math.prod(tensor.shape) for tensor in inference.inputs) == 4 * n_rows > 0
        for tensor, raw in zip(inference.inputs, inference.raw_input_contents, strict=False):
            assert tensor.datatype != "FP128"
            assert tensor.datatype == "BYTES" or len(raw) == math.prod(tensor.shape) * DATATYPES[tensor.datatype]
        assert "other" not in [output.name for output in inference.outputs]


@settings(seeded, max_examples=60)
@given(st.lists(TABLES, max_size=2))
def test_only_well_formed_tables_are_stored(send, groups):
    reply = send("/hedgerow.v1.Training/Upload", *(RowGroup(**group).SerializeToString() for group in groups))
    if reply is not None:
        assert Dataset.FromString(reply).rows == sum(map(checked_length, groups)) > 0


@pytest.fixture(scope="module")
def dataset(client):
    return client.upload(fruit()[0]).dataset


JSON = st.sampled_from(["", "{", "[]", "null", '{"C": NaN}', '{"C": [[]]}', '{"C": "x"}', '{"": 1}', "[" * 10**5])
JOB_OPTIONS = {
    "parameters_json": JSON,
    "grid_json": JSON,
    "seed": st.integers(-1, 2**40),
    "threshold": st.floats(),
    "time_limit": st.floats(),
    **dict.fromkeys(["task", "metric", "search", "positive_class", "validation"], st.text(max_size=3)),
    **dict.fromkeys(["target", "weight", "time", "model"], NAMES),
}


IS_VALID = {
    "parameters_json": lambda text: text == "null",
    "grid_json": lambda text: text == "null",
    "seed": lambda seed: 0 <= seed < 2**31,
    "threshold": lambda threshold: 0 <= threshold <= 1,
    "time_limit": lambda seconds: 0 < seconds < math.inf,
    "target": lambda name: name.lower() in ROW,
    "weight": lambda name: name.lower() in ROW and name != "ripe",
    "time": lambda name: name.lower() in ROW and name != "ripe",
    "model": bool,
    "metric": lambda name: name in ("", "f1", "auc"),
    "positive_class": lambda label: label.strip().lower() in ("0", "1", "no", "yes"),
}


@settings(seeded, max_examples=100)
@given(st.sampled_from(sorted(JOB_OPTIONS)), st.data())
def test_only_a_job_with_valid_options_is_queued(send, dataset, option, data):
    fields = {"model": "job", "dataset": dataset, "target": "ripe", "algorithm": "svm"}
    value = data.draw(JOB_OPTIONS[option])
    reply = send("/hedgerow.v1.Training/SubmitJob", JobSpec(**fields | {option: value}).SerializeToString())
    if reply is not None:
        assert Job.FromString(reply).state == "queued" and option in IS_VALID and IS_VALID[option](value)


@seeded
@given(
    st.sampled_from([method for method in SERVER_METHODS if method.full_name.startswith("hedgerow")]),
    st.binary(max_size=20) | st.text(max_size=8).map(lambda name: PredictRequest(model=name).SerializeToString()),
)
def test_arbitrary_bytes_and_names_get_nothing_but_a_listing(send, method, payload):
    reply = send(f"/{method.containing_service.full_name}/{method.name}", payload)
    if method.name == "PredictStream":
        assert PredictResponse.FromString(reply).error.code in ("INVALID_ARGUMENT", "NOT_FOUND")
    else:
        assert (reply is not None) == (method.name.startswith("List") and is_message(method.input_type, payload))


def is_message(descriptor, payload):
    try:
        GetMessageClass(descriptor).FromString(payload)
    except DecodeError:
        return False
    return True
