"""Emptied and rescaled columns are found, and ordinary rows raise no alarm."""

import numpy as np
import pandas as pd
import pytest

from hedgerow.data.training_input import make_dataset
from hedgerow.monitoring.profiling import make_reference
from hedgerow.monitoring.suspect_columns import ColumnCheck
from hedgerow.trees.estimators import DecisionTreeRegressor


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, n_rows) + 400 * seed, "D"),
            "centred": rng.normal(size=n_rows),
            "share": rng.random(n_rows),
            "age": rng.integers(18, 90, n_rows),
            "debt": -rng.lognormal(8, 2, n_rows),
            "gain": rng.lognormal(8, 1, n_rows) * (rng.random(n_rows) < 0.2),
            "rare": np.where(rng.random(n_rows) < 0.03, 1.0, np.nan),
            "zero": np.zeros(n_rows),
            "colour": rng.choice(["red", "blue"], n_rows),
        }
    )


def checker(profiled):
    training = table(3000, 0)
    data = make_dataset(training, np.zeros(len(training)), classify=False)
    schema = data.schema
    reference = make_reference(DecisionTreeRegressor().fit_encoded(data), data, None, {}, is_training_data=True)
    check = ColumnCheck(schema, reference if profiled else None)

    def suspects(rows):
        encoded = schema.inspect(rows)
        return check.suspects(np.array(encoded.matrix, order="C"), encoded.unseen)

    return suspects


@pytest.fixture(scope="module")
def suspects():
    return checker(profiled=True)


@pytest.mark.parametrize("column", ["centred", "share", "age", "debt", "gain"])
@pytest.mark.parametrize(("factor", "problem"), [(0.01, "too small"), (100, "too large"), (np.nan, "empty")])
def test_a_changed_column_is_named_alone(suspects, column, factor, problem):
    rows = table(200, 1)
    rows[column] *= factor
    assert suspects(rows) == {column: problem}
    assert suspects(rows[:1]) == {}


def test_a_column_of_mostly_zeros_is_judged_by_its_few_values(suspects):
    rows = table(2000, 1)
    assert suspects(rows.assign(gain=np.where(rows.index % 250 == 7, 3e5, 0))) == {"gain": "too large"}


def test_an_empty_category_or_date_is_found_but_unseen_categories_are_not_empty(suspects):
    assert suspects(table(3, 1).assign(colour=None, day=None)) == {"colour": "empty", "day": "empty"}
    assert suspects(table(30, 1).assign(colour="green")) == {}


def test_ordinary_batches_of_any_size_raise_no_alarm(suspects):
    assert [found for seed in range(1, 100) if (found := suspects(table(2 + seed**2 // 30, seed)))] == []


def test_training_ranges_alone_find_the_plain_cases():
    suspects, rows = checker(profiled=False), table(200, 1)
    assert suspects(rows) == {}
    changed = rows.assign(share=rows["share"] / 100, age=rows["age"] / 100, centred=rows["centred"] * 100, debt=None)
    assert suspects(changed) == {"share": "too small", "age": "too small", "centred": "too large", "debt": "empty"}
