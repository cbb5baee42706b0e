"""Dicts are read by a compiled loop, which must agree with the columns' own encoders on every kind of cell."""

import gc
import sys
import weakref
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from hedgerow import DecisionTreeRegressor
from hedgerow.compiled import objects
from hedgerow.data.training_input import make_dataset
from hedgerow.errors import InputError

TRAINING = pd.DataFrame(
    {
        "day": pd.to_datetime(["2024-02-28", "2024-03-01"]),
        "size": [-2.0, 2.0],
        "code": pd.Categorical(["1", "red"]),
        "flag": [False, True],
    }
)
SCHEMA = make_dataset(TRAINING, [0.0, 1.0], classify=False).schema
USUAL = {"day": "2024-02-29", "size": 0.5, "code": "red", "flag": True}
NUMBERS = [0, 1, -1, 7, 1.0, -1.0, -9.5, 2**70, np.inf, -np.inf, np.float32(1), np.float64(1), np.int64(1)]
OTHERS = [None, np.nan, pd.NA, pd.NaT, True, False, "1", "red", " Red", "true", "", Decimal(1), date(2025, 1, 1)]


def outcome(inspect, rows):
    try:
        matrix, unseen, *counts = inspect(rows)
    except InputError as error:
        return error.column, error.row
    return np.nan_to_num(matrix, nan=-99).tolist(), {name: found.tolist() for name, found in unseen.items()}, counts


@pytest.mark.parametrize("name", USUAL)
def test_a_dict_is_read_as_its_cells_are_in_columns(name):
    for cell in NUMBERS + OTHERS:
        row = USUAL | {name: cell}
        alone, among_others = ({key: [each[key] for each in rows] for key in row} for rows in ([row], [USUAL, row]))
        assert outcome(SCHEMA.inspect_row, row) == outcome(SCHEMA.inspect, alone), cell
        assert outcome(SCHEMA.inspect, [USUAL, row]) == outcome(SCHEMA.inspect, among_others), cell


def test_reading_a_dict_keeps_no_reference_to_it():
    row = {name: cell * 1.5 if name == "size" else cell for name, cell in USUAL.items()}
    before = sys.getrefcount(row), sys.getrefcount(row["size"])
    for _ in range(10):
        SCHEMA.encode(row), SCHEMA.encode([row, row])
    assert (sys.getrefcount(row), sys.getrefcount(row["size"])) == before


@pytest.mark.parametrize("word", ["_HEADER", "_DATA", "_N_DIMENSIONS", "_DTYPE", "_DTYPE_CODES"])
def test_a_field_that_is_not_where_compiled_code_reads_it_is_noticed(word, monkeypatch):
    assert objects._has_expected_layout()
    monkeypatch.setattr(objects, word, getattr(objects, word) - 1)
    assert not objects._has_expected_layout()


def test_rows_are_answered_alike_if_compiled_code_knows_no_type():
    model, known = DecisionTreeRegressor().fit(TRAINING[["size", "code"]], [1.0, 2.0]), objects.TYPES.copy()
    rows = [{"size": -2.0, "code": "1"}, {"size": 2, "code": "red"}] * 2
    objects.TYPES[:] = -1
    try:
        assert [model.predict(row)[0] for row in rows] == model.predict(rows).tolist() == [1, 2, 1, 2]
    finally:
        objects.TYPES[:] = known


def test_an_integer_beyond_every_float_is_refused():
    with pytest.raises(InputError, match="column 'size'"):
        SCHEMA.encode(USUAL | {"size": 10**400})


def test_a_model_keeps_the_encoder_whose_addresses_it_holds_when_a_racing_thread_replaces_the_schemas():
    model = DecisionTreeRegressor().fit({"colour": ["red", "blue"] * 5}, [1.0, 2.0] * 5)
    assert model.predict({"colour": "blue"}) == 2
    encoder = weakref.ref(vars(model.schema_).pop("_dicts"))
    gc.collect()
    assert encoder() is not None and model.predict({"colour": "blue"}) == 2
