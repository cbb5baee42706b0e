"""A row is treated the same however it travels, and the result says what was unusual."""

import asyncio

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hedgerow_services import AsyncClient
from hedgerow_services.client import exchange
from hedgerow_services.errors import InputError
from tests.support.servers import ROW, fruit, fruit_forest, served, unique_name

MISSPELT = {"sise" if key == "size" else key: cell for key, cell in ROW.items()}
SHOUTED = {key.upper(): cell for key, cell in ROW.items()}


@pytest.fixture(scope="module")
def model(client):
    return served(client, fruit_forest())


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(exchange, "PART_ROWS", 4096)


@pytest.fixture(params=["blocking", "asyncio"])
def stream(request, client, stack):
    async def collect(model, batches):
        async def each():
            for batch in batches:
                yield batch

        async with AsyncClient(stack.address) as other:
            return [result async for result in other.predict_stream(model, each())]

    if request.param == "blocking":
        return lambda model, batches: list(client.predict_stream(model, batches))
    return lambda model, batches: asyncio.run(collect(model, batches))


@pytest.mark.parametrize("n_before", [0, 1, 5000])
def test_a_misspelt_key_is_refused_wherever_its_row_stands(client, model, n_before):
    with pytest.raises(InputError, match=f"row {n_before + 11}.*missing column 'size'"):
        client.predict(model, [ROW] * n_before + [MISSPELT, ROW], first_row=10)


def test_rows_that_differ_in_their_keys_are_answered_as_they_are_alone(client, model):
    rows = [ROW, SHOUTED, ROW | {"comment": [1]}] * 2000
    assert_allclose(client.predict(model, rows).probabilities, [fruit_forest().predict_proba(ROW)[0]] * 6000)


def test_compact_and_plain_parts_of_a_batch_join_to_the_librarys_answers(client, model):
    table = fruit(4200)[0]  # the last part is too small to be made compact
    answer = client.predict(model, table)
    assert_array_equal(answer.probabilities, fruit_forest().predict_proba(table), strict=True)
    assert_array_equal(answer.predictions, fruit_forest().predict(table))


def test_a_stream_treats_rows_as_predict_does_and_keeps_their_order(stream, model):
    batches = [ROW, [ROW, MISSPELT], [ROW, SHOUTED], ROW | {"tags": ["a", "b"]}, MISSPELT, ROW]
    results = stream(model, batches)
    assert [isinstance(each, InputError) for each in results] == [False, True, False, False, True, False]
    assert "row 2" in str(results[1]) and all("missing column 'size'" in str(results[place]) for place in (1, 4))
    assert_allclose(results[2].probabilities, [results[0].probabilities[0]] * 2)


def test_notes_name_a_changed_column_in_a_batch_of_any_size(client, stream):
    table, kinds, _ = fruit(9000)
    name = client.train(table[:500], kinds[:500], unique_name(), algorithm="cart").model
    assert client.predict(name, table.iloc[np.argsort(table["size"].abs())]).notes == []
    changed = table.assign(size=table["size"] / 100, colour=None)
    for answer in (client.predict(name, changed), client.predict(name, changed[:30]), *stream(name, [changed[:30]])):
        small, empty = answer.notes
        assert "'size' is far smaller" in small and f"'colour' is empty in all {len(answer.predictions):,}" in empty
    assert client.predict(name, changed[:1]).notes == client.predict(name, ROW | {"size": None}).notes == []


def test_no_rows_and_rows_in_place_of_a_file_are_named_as_such(client, model, tmp_path):
    with pytest.raises(InputError, match="no rows"):
        client.predict(model, [])
    with pytest.raises(InputError, match="must be a path"):
        client.predict_file(model, fruit()[0], tmp_path / "answers.csv")


def test_one_column_may_be_named_without_a_list(client, stack, model, tmp_path):
    fruit(4)[0].assign(code=["1.1", "1.10"] * 2).to_csv(file := tmp_path / "rows.csv", index=False)
    client.predict_file(model, file, output := tmp_path / "answers.csv", keep="code")
    assert output.read_text().startswith("code,prediction")
    dataset = client.upload(file, ignore="size", as_written="code").dataset
    [rows] = stack.store.datasets.row_groups(stack.store.datasets.get(dataset))
    assert "size" not in rows.columns and rows.columns["code"].values == ["1.1", "1.10"]


def test_a_long_signed_address_is_not_quoted_where_a_local_file_is_looked_for(client, model):
    with pytest.raises(InputError, match="does not know its target"):
        client.evaluate(model, f"https://127.0.0.1:1/rows.csv?signature={'s' * 5000}")
