"""What is served is what the library answers, through every form of request."""

import asyncio
import datetime
import io
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hedgerow
from hedgerow_services import AsyncClient
from hedgerow_services.client.channel import LimitError
from hedgerow_services.client.exchange import single_request
from hedgerow_services.errors import InputError, NotFoundError
from hedgerow_services.v1.prediction_pb2 import PredictRequest
from hedgerow_services.wire import read_array
from tests.support.processes import eventually
from tests.support.servers import ROW, TOKEN, ask_in_json, fruit, fruit_forest, served, unique_name


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table,
        lambda table: table.to_dict("records"),
        lambda table: table.to_dict("list"),
        lambda table: table.to_numpy(object),
        lambda table: table[table.columns[::-1]].assign(extra=1),
        lambda table: table.assign(nested=[[1]] * len(table)),
    ],
    ids=["frame", "rows", "columns", "unnamed", "reordered with an extra column", "unsendable extra column"],
)
def test_every_form_of_input_gets_the_librarys_answers(client, form):
    table = fruit(50, seed=1)[0]
    answer = client.predict("fruit", form(table))
    assert (answer.model, answer.version) == ("fruit", 1)
    assert_array_equal(answer.classes, fruit_forest().classes_)
    assert_array_equal(answer.predictions, fruit_forest().predict(table))
    assert_allclose(answer.probabilities, fruit_forest().predict_proba(table), atol=1e-12)


def test_a_file_gets_the_librarys_answers(client, tmp_path):
    table = fruit(50, seed=1)[0]
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert_allclose(client.predict("fruit", tmp_path / "rows.csv").probabilities, fruit_forest().predict_proba(table))


def test_named_rows_are_asked_and_answered_in_plain_json(methods):
    rows = [ROW, ROW | {"colour": "green", "size": None, "count": 0, "ripe": False}]
    reply = ask_in_json(methods, model="fruit@live", id="7", rows=rows)
    assert [answer["text"] for answer in reply["answers"]] == list(fruit_forest().predict(rows))
    assert_allclose([answer["probabilities"] for answer in reply["answers"]], fruit_forest().predict_proba(rows))
    assert (reply["id"], reply["version"], reply["unseen"]) == ("7", 1, [{"column": "colour", "rows": [1]}])


def test_an_unseen_category_is_answered_as_missing_and_flagged(client):
    green, gap = (client.predict("fruit", ROW | {"colour": colour}) for colour in ("green", None))
    assert_array_equal(green.probabilities, gap.probabilities)
    assert (green.unseen["colour"].tolist(), gap.unseen) == ([0], {})


@pytest.mark.parametrize("count", [2.0, "2", " 2.0 ", np.int8(2)])
def test_a_drifted_type_gets_the_same_answer(client, count):
    for rows in (ROW | {"count": count}, [ROW | {"count": count}, ROW | {"count": None}]):
        assert_allclose(client.predict("fruit", rows).probabilities[0], fruit_forest().predict_proba(ROW)[0])


@pytest.mark.parametrize("labels", [["1", "2"], [False, True], [0, 2**60 + 1], [0.0, 2.0]], ids=repr)
def test_labels_keep_their_type_and_close_values_stay_apart(client, labels):
    days = pd.DataFrame({"day": [20180130, 20180131], "tiny": [0, 1e-7]})
    for column in days:
        name = served(client, hedgerow.DecisionTreeClassifier().fit(days[[column]], labels))
        assert repr(client.predict(name, days).predictions.tolist()) == repr(labels)
        assert repr(client.predict(name, {column: days[column].tolist()[1]}).predictions.tolist()) == repr(labels[1:])
    assert repr(client.signature(name).classes) == repr(client.describe(name).classes) == repr(labels)


def test_errors_name_their_cause_and_never_a_value(client):
    with pytest.raises(InputError, match="missing column 'size'"):
        client.predict("fruit", {name: ROW[name] for name in ROW if name != "size"})
    with pytest.raises(NotFoundError, match="did you mean 'fruit'"):
        client.predict("fruits", ROW)
    with pytest.raises(InputError, match="does not give prediction intervals"):
        client.predict("fruit", ROW, interval=0.9)
    with pytest.raises(InputError, match="no rows"):
        client.predict("fruit", fruit()[0][:0])
    with pytest.raises(InputError, match="row 7001, column 'size'") as caught:
        client.predict("fruit", [ROW] * 7000 + [ROW | {"size": "private"}])
    assert "private" not in str(caught.value)


def test_a_batch_past_the_servers_limit_is_split_and_keeps_its_order(client):
    table = fruit(10_000, seed=2)[0]
    table.loc[[5, 9_999], "colour"] = "green"
    answer = client.predict("fruit", table)
    assert_allclose(answer.probabilities, fruit_forest().predict_proba(table), atol=1e-12)
    assert answer.unseen["colour"].tolist() == [5, 9_999]


def test_being_asked_for_smaller_parts_is_no_error_of_the_version(server, client):
    client.predict(name := served(client, fruit_forest()), fruit(10_000)[0], contributions=True)
    assert server.metrics()["hedgerow_version_errors_total", name, "1"] == 0


def test_rows_from_a_pipe_are_all_answered_though_the_server_asks_for_smaller_parts(client, monkeypatch):
    table = fruit(9_000, seed=2)[0]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(table.to_csv(index=False).encode())))
    assert_allclose(client.predict("fruit", "-").probabilities, fruit_forest().predict_proba(table), atol=1e-12)


def test_an_array_is_evaluated_by_position_as_it_is_predicted(client):
    name, (table, kinds, _) = served(client, fruit_forest()), fruit(20, seed=1)
    scores = {each.metric: each.value for each in client.evaluate(name, table.to_numpy(object), target=kinds).scores}
    assert scores["accuracy"] == pytest.approx(fruit_forest().score(table, kinds))
    with pytest.raises(InputError, match="missing columns 'size'"):
        client.evaluate(name, table.add_prefix("other "), target=kinds)


def test_a_comparison_takes_a_class_for_the_same_whatever_its_type(client, tmp_path):
    rows, name = pd.DataFrame({"x": np.arange(10.0)}), unique_name()
    for labels in ((rows.x >= 5).astype(int), rows.x >= 7):
        client.import_model(name, hedgerow.DecisionTreeClassifier().fit(rows, labels))
    rows.to_csv(file := tmp_path / "rows.csv", index=False)
    assert client.compare(name, 1, 2, file)["changes"] == [{"from": 1, "to": False, "rows": 2}]


def test_a_comparison_counts_neither_as_traffic_nor_toward_drift(client, tmp_path):
    name, (table, kinds, _) = served(client, fruit_forest()), fruit()
    client.evaluate(name, table, target=kinds)  # which gives it a reference
    table.to_csv(file := tmp_path / "rows.csv", index=False)
    assert client.compare(name, 1, 1, file)["rows"] == len(table)
    client.predict(name, table[:2])
    assert eventually(lambda: client.drift(name).rows) == client.traffic(name).versions[0].rows == 2


def test_the_scores_of_three_pairs_are_not_named_after_the_three_classes(client, tmp_path):
    table, kinds, _ = fruit(60)
    model = hedgerow.SVC(decision_function_shape="ovo").fit(table, kinds)
    table.to_csv(file := tmp_path / "rows.csv", index=False)
    client.predict_file(served(client, model), file, tmp_path / "answers.csv", decision_function=True)
    scores = pd.read_csv(tmp_path / "answers.csv").filter(like="score")
    assert list(scores) == ["score_apple_pear", "score_apple_plum", "score_pear_plum"]
    assert_allclose(scores, model.decision_function(table), atol=1e-4)


def test_dense_and_sparse_matrices_get_the_librarys_answers_and_scores(client):
    rows = sparse.random_array((200, 40), density=0.2, rng=0, format="csr")
    model = hedgerow.LinearSVC().fit(rows, rows @ np.arange(-20, 20) > 0)
    name = served(client, model)
    for form in (rows, rows.tocoo(), rows.toarray(), rows.toarray().astype(np.float32), rows.toarray().tolist()):
        answer = client.predict(name, form, decision_function=True)
        assert_array_equal(answer.predictions, model.predict(rows))
        assert_allclose(answer.decision_function, model.decision_function(rows), atol=1e-4)


def test_paths_past_the_size_of_a_reply_are_asked_for_in_smaller_parts(client):
    table = pd.DataFrame({"long name " * 100: np.arange(3_000.0)})
    tree = hedgerow.DecisionTreeRegressor(max_depth=4).fit(table, np.arange(3_000.0))
    name = served(client, tree)
    [refusal] = client.predict_stream(name, [table], paths=True)
    assert isinstance(refusal, LimitError)
    assert client.predict(name, table, paths=True).paths == tree.decision_path_encoded(tree.encode(table))


def test_json_objects_are_never_matched_by_their_order(client, methods):
    rows = np.random.default_rng(0).random((50, 3))
    tree = hedgerow.DecisionTreeRegressor().fit(rows, rows @ [1, 10, 100])
    name = served(client, tree)
    for count in (1, 2):
        with pytest.raises(grpc.RpcError, match="x0"):
            ask_in_json(methods, model=name, rows=[{"a": 0, "b": 0.5, "c": 1}] * count)
        answers = ask_in_json(methods, model=name, rows=[{"x2": 1, "x0": 0, "x1": 0.5}] * count)["answers"]
        assert answers == [{"number": tree.predict([[0, 0.5, 1]])[0]}] * count


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "<f4", "<f2"])
def test_a_matrix_is_checked_and_counted_whatever_its_type_and_order(server, client, dtype):
    rows = np.asfortranarray(np.random.default_rng(0).integers(0, 9, (50, 3)).astype(dtype))
    tree = hedgerow.DecisionTreeRegressor().fit(rows, np.arange(50))
    name, unusual = served(client, tree), np.array([[1, np.nan, 99], [-1, 2, 3]], dtype)
    for given in (rows, rows[:1], unusual):
        assert_array_equal(client.predict(name, given).predictions, tree.predict(given))
    metrics = server.metrics()
    kinds = ("input", "missing", "out_of_range")
    assert [metrics[f"hedgerow_{kind}_cells_total", name, "1"] for kind in kinds] == [53 * 3, 1, 2]
    with pytest.raises(InputError, match=r"row 1, column 'x2'.*infinity"):
        client.predict(name, np.array([[1, 2, np.inf]], dtype))
    with pytest.raises(InputError, match="has 1 features"):
        client.predict(name, rows[:, :1])


def test_dates_get_the_librarys_answers_as_dates_and_as_text(client):
    table = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60)})
    tree = hedgerow.DecisionTreeRegressor().fit(table, np.arange(60) % 7)
    name = served(client, tree)
    for rows in (table[40:41], {"day": "2024-02-10"}, {"day": datetime.date(2024, 2, 10)}):
        assert client.predict(name, rows).predictions.tolist() == [40 % 7]


def test_concurrent_callers_each_get_their_own_rows_and_outputs(client, methods):
    table, _, price = fruit()
    forest = hedgerow.RandomForestRegressor(n_estimators=10, random_state=0).fit(table, price)
    name, encoded = served(client, forest), forest.encode(table)
    values, intervals = forest.predict(table), forest.predict_interval_encoded(encoded, 0.8)

    def check(caller):
        rows, explain, interval = slice(caller, 2 * caller + 1), caller % 2 == 0, 0.8 if caller % 3 == 0 else None
        answer = client.predict(name, table[rows], contributions=explain, interval=interval)
        assert_allclose(answer.predictions, values[rows])
        assert (answer.contributions is not None, answer.intervals is not None) == (explain, bool(interval))
        if explain:
            total = answer.contribution_base + answer.contributions.sum(axis=1)
            assert_allclose(total[:, 0], values[rows], atol=1e-5)
            assert answer.columns == list(table)
        if interval:
            assert_allclose(answer.intervals, intervals[rows])

    with ThreadPoolExecutor(8) as callers:
        list(callers.map(check, range(48)))
    [answer] = ask_in_json(methods, model=name, rows=[ROW], extras={"interval": 0.8, "contributions": True})["answers"]
    [shares] = answer["contributions"]
    assert shares["base"] + sum(shares["values"]) == pytest.approx(answer["number"], abs=1e-5)
    assert_allclose([answer["interval"]], forest.predict_interval_encoded(forest.encode(ROW), 0.8))


def test_a_bad_message_gets_its_own_error_and_the_stream_lives_on(client):
    table = fruit(200)[0]
    first, bad, batch, last = client.predict_stream("fruit", [ROW, {"size": 1}, table, ROW])
    assert isinstance(bad, InputError)
    assert_allclose(batch.probabilities, fruit_forest().predict_proba(table))
    assert first.predictions == last.predictions == fruit_forest().predict(ROW)


def test_an_error_in_the_callers_own_rows_reaches_the_caller(client):
    with pytest.raises(ZeroDivisionError):
        list(client.predict_stream("fruit", (ROW | {"size": 1 / divisor} for divisor in (1, 0))))


def test_the_asyncio_client_gives_the_same_answers(server):
    table = fruit(7_000)[0]

    async def messages():
        for rows in (ROW, {"size": 1}, ROW):
            yield rows

    async def use():
        async with AsyncClient(server.address, token=TOKEN) as client:
            with pytest.raises(NotFoundError):
                await client.predict("absent", ROW)
            streamed = [answer async for answer in client.predict_stream("fruit", messages())]
            return streamed, *await asyncio.gather(client.predict("fruit", table), client.describe("fruit"))

    streamed, batch, version = asyncio.run(use())
    assert [isinstance(answer, InputError) for answer in streamed] == [False, True, False]
    assert_allclose(batch.probabilities, fruit_forest().predict_proba(table), atol=1e-12)
    assert [column.name for column in version.columns] == list(table)


def test_only_a_request_that_allows_it_gets_its_probabilities_as_positions(client):
    table = fruit(3000)[0]
    request = PredictRequest.FromString(single_request("fruit", table, {}))
    compact = client._connection.call("Predict", request.SerializeToString()).packed
    request.compact = False
    plain = client._connection.call("Predict", request.SerializeToString()).packed
    distinct, positions = (read_array(each, "") for each in (compact.distinct_probabilities, compact.probabilities))
    assert_array_equal(distinct[positions], read_array(plain.probabilities, ""), strict=True)
    narrow, wide = (read_array(each.predictions, "") for each in (compact, plain))
    assert (narrow == wide).all() and (narrow.itemsize, wide.itemsize) == (1, 8)
    assert compact.ByteSize() < plain.ByteSize() / 2
