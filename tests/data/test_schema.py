"""The schema decides what a raw value means, whatever container it comes in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from hedgerow.data.columns.base import UNSEEN
from hedgerow.data.columns.category import CategoryColumn
from hedgerow.data.inputs.tables import as_table
from hedgerow.data.preparation import Roles, prepare
from hedgerow.data.schema import Schema
from hedgerow.data.training_input import make_dataset
from hedgerow.errors import InputError

NAN = np.nan
COLUMNS = {"size": [1.5, None, 3.0], "colour": ["red", "blue", None], "ripe": [True, False, True]}
ROWS = [dict(zip(COLUMNS, cells, strict=True)) for cells in zip(*COLUMNS.values(), strict=True)]


def encoded(training, given):
    return Schema.infer({"a": training}).encode({"a": given})[:, 0]


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda _: ROWS])
def test_every_container_gives_the_same_schema_and_features(container):
    schema = Schema.infer(container(COLUMNS))
    assert [column.kind for column in schema.columns] == ["number", "category", "boolean"]
    assert_array_equal(schema.encode(container(COLUMNS)), [[1.5, 1, 1], [NAN, 0, 0], [3, NAN, 1]])


def test_close_numbers_stay_apart():
    assert encoded([1, 2], [20180130, 20180131]).tolist() == [20180130, 20180131]
    assert encoded([1, 2], ["0", "1e-7"]).tolist() == [0, 1e-7]


def test_na_is_namibia_among_countries_and_missing_among_numbers():
    assert encoded(["NA", "DE", "ZA"], ["NA", "DE"]).tolist() == [1, 0]
    assert_array_equal(encoded(["1.5", "NA", "2"], ["NA", "2"]), [NAN, 2])


def test_an_unseen_category_is_missing_and_flagged():
    found = Schema.infer({"colour": ["red", "blue"]}).inspect({"colour": ["red", "green", None]})
    assert_array_equal(found.matrix[:, 0], [1, NAN, NAN])
    assert found.unseen["colour"].tolist() == [1] and found.missing == 1


def test_punctuation_in_categories_is_intact():
    words = ["<b>", 'a,"b"', "two\nlines"]
    assert Schema.infer({"a": words}).columns[0].categories == tuple(words)


def test_an_exact_category_wins_and_a_loose_one_must_be_the_only_candidate():
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "red")
    assert_array_equal(encoded(["US", "us", "red"], ["us", "US", "Us", " RED ", wide]), [2, 1, NAN, 0, 0])


def test_columns_are_matched_by_name_and_a_missing_one_is_named():
    schema = Schema.infer({"b": [1.0], "a": [2.0]})
    assert schema.encode({" A": [3], "extra": [[]], "b": [4]}).tolist() == [[4, 3]]
    with pytest.raises(InputError, match="missing column 'b'"):
        schema.encode({"a": [1]})


@pytest.mark.parametrize("training", [[1, 2, 3], pd.Categorical([1, 2, 3]), ["01", "02", "03"]])
@pytest.mark.parametrize("drifted", [[2.0, 1.0], ["2", "1"], ["2.0", " 1"], [2, 1, None]])
def test_whole_numbers_may_arrive_as_floats_as_text_or_with_a_gap(training, drifted):
    schema = Schema.infer(pd.DataFrame({"a": training}))
    assert schema.encode({"a": drifted})[:2].tolist() == schema.encode(pd.DataFrame({"a": training}))[[1, 0]].tolist()


@pytest.mark.parametrize("labels", [["2", "1"], [True, False], [7, -3]])
def test_labels_keep_their_type(labels):
    data = make_dataset([[0.0], [1.0]], labels, classify=True)
    assert [(type(label), label) for label in data.classes[data.y].tolist()] == [(type(each), each) for each in labels]


def test_a_stray_word_among_numbers_is_an_error_but_a_scale_is_categories():
    with pytest.raises(InputError, match="row 3, column 'a': the value is not a number"):
        Schema.infer({"a": ["1.5", "2", "oops", "4", "7"]})
    assert Schema.infer({"a": ["1", "2", "3", "4+"] * 5}).columns[0].kind == "category"


def test_the_order_of_dates_is_learned_in_training_and_kept():
    schema = Schema.infer({"a": ["25/12/2023", "01/02/2024"]})
    days = (np.datetime64("2024-04-03") - np.datetime64("1970-01-01")).astype(int)
    for date in ("03/04/2024", "2024-04-03", np.datetime64("2024-04-03")):
        assert schema.encode({"a": [date]}).tolist() == [[days, 4, 3, 3]]


@pytest.mark.parametrize("rows", [np.array([[1, 2], [3, np.inf]]), sparse.csr_array([[1, 0], [0, np.inf]])])
def test_infinity_is_refused_by_row_and_column(rows):
    with pytest.raises(InputError, match="row 2, column 'x1'"):
        Schema.infer(np.ones((1, 2))).encode(rows)


_numbers = st.none() | st.floats(-5, 5) | st.integers(-5, 5) | st.sampled_from(["2", " 1,5 ", "NA", "", "True"])
_words = st.none() | st.integers(0, 2) | st.sampled_from(["red", "RED ", "green", "", "1", "1.0", "NA"])
_truths = st.none() | st.booleans() | st.sampled_from([0, 1, "yes", "FALSE", "maybe", "n/a"])
_dates = st.none() | st.dates() | st.sampled_from(["2024-02-29", "3 March 2021", "NA"])


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(st.fixed_dictionaries({"n": _numbers, "c": _words, "b": _truths, "d": _dates}), min_size=1, max_size=4))
def test_a_row_is_encoded_the_same_alone_and_in_any_company(rows):
    training = {"n": [0.0, 1.0] * 2, "c": ["red", "blue", "1", "NA"], "b": [True, False] * 2, "d": ["2024-01-01"] * 4}
    schema = make_dataset(training, [0, 1, 0, 1], classify=True).schema
    together, alone = schema.inspect(rows), [schema.inspect_row(row) for row in rows]
    assert_array_equal(together.matrix, np.vstack([each.matrix for each in alone]))
    assert together.missing == sum(each.missing for each in alone)
    assert together.out_of_range == sum(each.out_of_range for each in alone)
    assert sum(map(len, together.unseen.values())) == sum(len(each.unseen) for each in alone)


def test_a_time_zone_changes_no_clock():
    moments = pd.Series(pd.date_range("2024-03-30 22:00", periods=6, freq="5h"))
    schema = Schema.infer(pd.DataFrame({"at": moments}))
    elsewhere = moments.dt.tz_localize("Asia/Tokyo")
    assert_array_equal(schema.encode(pd.DataFrame({"at": elsewhere})), schema.encode(pd.DataFrame({"at": moments})))


@pytest.mark.parametrize("trained", [np.float32, np.float64])
def test_a_fraction_is_the_same_category_in_either_precision(trained):
    fractions = np.array([0.1, 1 / 3, 0.5, 2.7])
    table = as_table({"dose": fractions.astype(trained), "y": np.arange(4) / 2})
    schema = prepare(table, "y", Roles(categorical=["dose"])).data.schema
    for cells in (fractions, fractions.astype(np.float32), fractions.astype(str)):
        forms = [{"dose": cells}, pl.DataFrame({"dose": cells}), pd.DataFrame({"dose": pd.Categorical(cells)})]
        for rows in (*forms, [{"dose": cell} for cell in cells]):
            assert schema.encode(rows)[:, 0].tolist() == [0, 1, 2, 3]
        assert schema.encode({"dose": cells[0]}).tolist() == [[0]]


def test_numbers_that_merely_round_alike_in_float32_are_different_categories():
    column = CategoryColumn("x", ("40.712776", "16777217", "0.1", "0.1000000001"))
    for text in ("40.712777", "16777216", str(float(np.float32(0.1)))):
        assert column.read_text(text) == UNSEEN
