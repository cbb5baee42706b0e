"""From a whole table to training rows, and how those are split."""

import numpy as np
import pytest

from hedgerow.data.inputs.tables import as_table
from hedgerow.data.preparation import Roles, prepare
from hedgerow.data.training_input import make_dataset
from hedgerow.errors import InputError

N = 40
BASE = {"size": np.random.default_rng(0).normal(size=N), "y": ["no", "yes"] * (N // 2)}


def prepared(columns, **roles):
    return prepare(as_table(columns | {name: BASE[name] for name in BASE if name not in columns}), "y", Roles(**roles))


def inputs(result):
    return [column.name for column in result.data.schema.columns]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("CustomerId", np.arange(N) * 7 + 100, "a row identifier"),
        ("ticket", [f"T-{row}" for row in range(N)], "a row identifier"),
        ("order", np.arange(1, N + 1), "a row number"),
    ],
)
def test_identifiers_are_left_out_with_a_note_unless_wanted(name, cells, reason):
    result = prepared({name: cells})
    assert inputs(result) == ["size"] and name in result.notes[0] and reason in result.notes[0]
    assert inputs(prepared({name: cells}, exact=[name])) == [name, "size"]


def test_distinct_measurements_and_the_time_are_not_identifiers():
    assert inputs(prepared({"price": np.arange(N) * 7 + 100})) == ["price", "size"]
    assert inputs(prepared({"day": np.arange(N)}, time="day")) == ["day", "size"]


def test_rows_without_a_target_are_skipped_with_their_weights():
    result = prepared({"y": [None, " ", *BASE["y"][2:]], "w": np.arange(N) / 2}, weight="W")
    assert result.notes == ["skipped 2 rows without a value for 'y'"]
    assert result.data.X[:, 0].tolist() == BASE["size"][2:].tolist()
    assert result.data.weights.tolist() == (np.arange(2, N) / 2).tolist() and inputs(result) == ["size"]


@pytest.mark.parametrize("in_validation", [False, True])
def test_a_wrong_cell_is_named_by_its_row_in_the_table_though_earlier_rows_are_skipped(in_validation):
    wrong = as_table({"size": ["1.5", "2", "3", "4", "oops", "7"], "y": [None, None, "no", "yes", "no", "yes"]})
    with pytest.raises(InputError, match="row 5, column 'size'"):
        prepare(as_table(BASE), "y", validation=wrong) if in_validation else prepare(wrong, "y")


def test_a_target_of_durations_is_in_seconds_however_it_is_written_and_however_long_they_are():
    minutes = 7 * np.arange(N)
    for cells in (minutes.astype("timedelta64[m]"), *([f"{n // 60}{gap}{n % 60:02}" for n in minutes] for gap in ":h")):
        result = prepared({"y": cells})
        assert result.data.y.tolist() == (60 * minutes).tolist() and "predicted in seconds" in result.notes[0]


def test_a_negative_weight_is_refused_by_its_row():
    with pytest.raises(InputError, match="row 2, column 'w'"):
        prepared({"w": [1, -1] * (N // 2)}, weight="w")


def test_every_merge_of_spellings_is_noted_and_can_be_switched_off():
    columns = {"colour": ["red", "red", "Red ", "blue"] * (N // 4)}
    merged, exact = prepared(columns), prepared(columns, exact=["colour"])
    assert merged.data.schema.columns[0].categories == ("blue", "red")
    assert merged.notes == ["column 'colour': merged 'Red ' into 'red' (--exact keeps them apart)"]
    assert exact.data.schema.columns[0].categories == ("blue", "Red ", "red") and not exact.notes


def test_roles_override_the_inferred_schema():
    result = prepared({"zone": [1, 2] * (N // 2)}, categorical=["ZONE"], ignore=["size"])
    assert [(column.name, column.categories) for column in result.data.schema.columns] == [("zone", ("1", "2"))]


@pytest.mark.parametrize(
    ("y", "task"),
    [([0, 1, 2, 3] * 10, "classification"), (np.arange(N) * 3, "regression"), ([0.5, 1.5] * 20, "regression")],
)
def test_the_task_follows_from_the_target(y, task):
    assert prepared({"y": y}).task == task
    assert prepared({"y": y}, task="regression").task == "regression"


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("rule", ["groups", "time"])
def test_no_split_leaks_a_group_or_the_future(rule, seed):
    rng = np.random.default_rng(seed)
    keys = rng.integers(rng.integers(3, 15), size=rng.integers(20, 80))
    data = make_dataset(keys[:, None], rng.integers(2, size=len(keys)), classify=True, **{rule: keys})
    for fitted, held in [*data.folds(4, seed), data.hold_out(0.2, seed)]:
        assert len(fitted) and len(held) and not set(fitted.X[:, 0]) & set(held.X[:, 0])
        assert rule == "groups" or fitted.X.max() < held.X.min()


@pytest.mark.parametrize("by_weight", [False, True])
def test_a_fold_left_with_one_group_can_be_split_again_but_a_table_of_one_group_cannot(by_weight):
    X, y = np.arange(20)[:, None], np.arange(20) % 2
    fitted, _ = make_dataset(X, y, classify=True, groups=np.arange(20) // 10).hold_out(0.5, 0, by_weight=by_weight)
    assert sum(len(held) for _, held in fitted.folds(2, 0)) == 10
    with pytest.raises(InputError, match="only 1 group"):
        make_dataset(X, y, classify=True, groups=np.zeros(20)).hold_out(0.5, 0)


def test_random_folds_hold_out_each_row_once_with_the_classes_in_proportion():
    data = make_dataset(np.arange(100)[:, None], np.arange(100) < 20, classify=True)
    held = [rows for _, rows in data.fold_rows(5, 0)]
    assert sorted(np.concatenate(held)) == list(range(100)) and [data.y[rows].sum() for rows in held] == [4] * 5
