"""Data frames take short cuts, which must change nothing."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from hedgerow.data.inputs import frames
from hedgerow.data.inputs.tables import as_values
from hedgerow.data.schema import Schema
from hedgerow.data.training_input import make_dataset
from hedgerow.errors import InputError

TABLE = pd.DataFrame(
    {
        "count": pd.array([1, None, 3, 4], "Int64"),
        "size": np.array([0.1, 2.5, np.nan, 1e9], np.float32),
        "colour": ["red", None, "blue", "red"],
        "grade": pd.Categorical(np.array([0.1, 0.2, 0.1, np.nan], np.float32)),
        "code": pd.Categorical([2**60, 2**60 + 1, 5, 5]),
        "flag": [True, False, True, True],
        "at": pd.to_datetime(["2024-03-01 09:30", None, "2024-07-04 23:00", "2023-01-01 00:00"]).tz_localize(
            "Asia/Tokyo"
        ),
        "wait": pd.to_timedelta([90, 30, None, 5], "min"),
    }
)


@pytest.mark.parametrize("names", [list(TABLE), ["count", "size"], ["size", "code"], ["at"], ["flag"]], ids=" ".join)
def test_a_row_alone_is_encoded_as_it_is_among_others(names):
    for table in (TABLE[names], pl.from_pandas(TABLE[names])):
        schema = Schema.infer(table)
        alone = [schema.encode(table[row : row + 1]) for row in range(len(table))]
        np.testing.assert_array_equal(np.vstack(alone), schema.encode(table))


def test_a_row_alone_is_refused_as_it_is_among_others():
    schema, row = Schema.infer(TABLE), TABLE[:1]
    for wrong, message in ((row.drop(columns="size"), "missing column 'size'"), (row[[*TABLE, "size"]], "2 columns")):
        with pytest.raises(InputError, match=message):
            schema.encode(wrong)


def test_columns_keep_their_names_if_the_private_listing_of_pandas_changes(monkeypatch):
    schema, listing = Schema.infer(TABLE), pd.DataFrame._iter_column_arrays
    expected = schema.encode(TABLE)
    assert frames._lists_arrays_in_order()
    monkeypatch.setattr(frames, "_lists_arrays_in_order", frames._lists_arrays_in_order.__wrapped__)
    monkeypatch.setattr(pd.DataFrame, "_iter_column_arrays", lambda frame: list(listing(frame))[::-1])
    np.testing.assert_array_equal(schema.encode(TABLE), expected)


WORDS = ["pear", None, "fig", "pear", "kiwi", "fig"]
SHARED = pl.Series(["plum", "kiwi", "date", "fig"], dtype=pl.Categorical)  # its categories are those of the next ones
FRUIT = {
    "pandas text": pd.DataFrame({"fruit": WORDS}),
    "pandas objects": pd.DataFrame({"fruit": [word or np.nan for word in WORDS]}, dtype=object),
    "pandas Python text": pd.DataFrame({"fruit": WORDS}, dtype="string[python]"),
    "pandas Arrow text": pd.DataFrame({"fruit": WORDS}, dtype=pd.ArrowDtype(pa.string())),
    "pandas categories": pd.DataFrame({"fruit": pd.Categorical(WORDS, [*"abcdefg", "kiwi", "pear", "fig"])}),
    "Polars text": pl.concat([pl.DataFrame({"fruit": WORDS[:3]}), pl.DataFrame({"fruit": WORDS[3:]})], rechunk=False),
    "Polars categories": pl.DataFrame({"fruit": WORDS}, {"fruit": pl.Categorical}),
    "Polars enumeration": pl.DataFrame({"fruit": WORDS}, {"fruit": pl.Enum(["pear", "lime", "kiwi", "fig"])}),
    "Arrow text": pa.table({"fruit": pa.chunked_array([WORDS[:3], WORDS[3:]])}),
    "Arrow categories": pa.table({"fruit": pa.array(WORDS).dictionary_encode()}),
    "list": {"fruit": WORDS},
}


@pytest.mark.parametrize("form", FRUIT)
def test_text_is_encoded_alike_from_every_library(form):
    assert Schema.infer(FRUIT[form]).columns[0].categories == ("fig", "kiwi", "pear")
    matrix, unseen, missing, _ = Schema.infer({"fruit": ["fig", "pear"]}).inspect(FRUIT[form])
    np.testing.assert_array_equal(matrix[:, 0], [1, np.nan, 0, 1, np.nan, 0])
    assert unseen["fruit"].tolist() == [4] and missing == 1


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_a_frame_that_is_one_array_is_still_matched_by_name(dtype):
    cells = np.arange(12, dtype=dtype).reshape(4, 3)
    frame = pd.DataFrame(cells, columns=["a", "b", "c"])
    schema = Schema.infer(frame)
    for given in (frame, frame[["c", "a", "b"]], frame.assign(extra=frame["a"])):
        np.testing.assert_array_equal(schema.encode(given), cells)
    with pytest.raises(InputError, match="row 3, column 'b': the value is infinity"):
        schema.encode(pd.DataFrame(np.where(cells == 7, np.inf, cells), columns=["a", "b", "c"]))


@pytest.mark.parametrize(
    ("other", "dtype"),
    [
        (np.int16([1, -300, 5]), np.float32),
        (["a", None, "b"], np.float32),
        ([True, False, True], np.float32),
        ([2**24 + 1, 0, 1], np.float64),
        (["0.1", "2", "3"], np.float64),
        (pd.to_datetime(["2024-03-01 09:30"] * 3), np.float64),
    ],
)
def test_training_rows_of_float32_stay_so_only_if_no_value_changes(other, dtype):
    frame = pd.DataFrame({"size": np.float32([0.1, np.nan, 1e9]), "other": other})
    data = make_dataset(frame, [0.0, 1.0, 2.0], classify=False)
    assert data.X.dtype == dtype
    np.testing.assert_array_equal(data.X, data.schema.encode(frame))


@pytest.mark.parametrize("n_distinct", [300, 1500])
def test_long_columns_of_arrow_text_keep_every_string_apart(n_distinct):
    rng = np.random.default_rng(0)
    words = [None, "", "\0", "é", *("a" * length for length in range(1, 40))]
    words += [f"{'a' * rng.integers(20)}{number}{'a' * rng.integers(20)}" for number in range(n_distinct)]
    cells = [words[place] for place in rng.integers(len(words), size=6000)]
    column = pd.Series(cells, dtype="string[pyarrow]")
    for part, expected in ((column, cells), (column[1001:], cells[1001:]), (pd.concat([column] * 2), cells * 2)):
        text = as_values(part)
        assert [None if code < 0 else text.values[code] for code in text.codes] == expected
        assert list(text.values) == [word for word in dict.fromkeys(expected) if word is not None]
    for n_rows in (0, 1, 2000):
        assert as_values(pd.Series([None] * n_rows, dtype="string[pyarrow]")).codes.tolist() == [-1] * n_rows


@pytest.mark.parametrize(("first", "dtype"), [(0.5, np.float32), (0.1, np.float64), (1e300, np.float64)])
def test_validation_rows_take_the_float32_of_the_training_rows_only_if_no_value_changes(first, dtype):
    frame = pd.DataFrame({"size": np.float32([1, 2, 3]), "kind": ["a", "b", "a"]})
    held = pd.DataFrame({"size": [first, np.nan], "kind": ["b", "a"]})
    rows = make_dataset(frame, [1.0, 2.0, 3.0], classify=False, validation=(held, [1.0, 2.0])).validation.X
    assert rows.dtype == dtype and np.array_equal(rows, [[first, 1], [np.nan, 0]], equal_nan=True)
