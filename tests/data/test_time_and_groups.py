"""Splits under both rules at once."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hedgerow as h
from hedgerow.data.learning import learn_features
from hedgerow.data.time_features import time_features
from hedgerow.data.training_input import make_dataset
from hedgerow.progress import Progress
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.training import train

ROWS = np.arange(1200)


def table(time, groups):
    X = np.random.default_rng(0).normal(size=(len(time), 2))
    return make_dataset(X, X[:, 0], classify=False, time=np.array(time), groups=np.array(groups))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 5)), min_size=2, max_size=40), st.integers(0, 9))
def test_held_out_rows_are_later_and_of_other_groups_or_the_split_is_refused(cells, seed):
    data = table(*zip(*cells, strict=True))
    try:
        splits = [*data.folds(3, seed), data.hold_out(0.2, seed)]
    except h.InputError as error:
        assert "cannot hold out" in str(error)
        return
    key = {value: row for row, value in enumerate(data.y)}
    for split in splits:
        fitted, held = ([key[value] for value in side.y] for side in split)
        assert data.time[fitted].max() < data.time[held].min()
        assert not set(data.groups[fitted]) & set(data.groups[held])


def test_groups_that_do_not_span_the_split_lose_no_row():
    fitted, held = table(ROWS // 10, ROWS // 10).hold_out(0.2, 0)
    assert (len(fitted), len(held)) == (960, 240)


def test_a_panel_holds_out_the_future_of_another_quarter_of_its_groups_in_each_fold():
    folds = list(table(ROWS // 20, ROWS % 20).folds(4, 0))
    assert [(len(set(fitted.groups)), len(set(held.groups))) for fitted, held in folds] == [(15, 5)] * 4
    assert set(np.concatenate([held.groups for _, held in folds])) == set(range(20))


def test_a_single_group_is_refused_with_the_reason():
    with pytest.raises(h.InputError, match="both later than the fitted ones and of other groups"):
        table(ROWS, ROWS * 0).fold_rows(3, 0)


@pytest.mark.parametrize(("algorithm", "parameters"), [("forest", {}), ("boosting", {"early_stopping": True})])
def test_a_job_cannot_score_by_remembering_a_group_or_a_day(algorithm, parameters):
    day, shop, noise = ROWS // 40, ROWS % 40, np.random.default_rng(0).normal(size=70)
    data = make_dataset(
        np.column_stack([day, shop]), noise[day] + noise[30 + shop], classify=False, time=day, groups=shop
    )
    trained = train(Recipe(algorithm, parameters), data)
    assert trained.held.method.endswith("by time and group") and trained.scores["r2"] < 0.2


def test_a_calibrated_job_on_a_panel_is_scored_on_all_its_held_out_rows():
    X = np.random.default_rng(0).normal(size=(len(ROWS), 2))
    data = make_dataset(X, X[:, 0] > 0, classify=True, time=ROWS // 40, groups=ROWS % 40)
    plain, calibrated = (train(Recipe("cart", decision=rule), data) for rule in (None, h.DecisionClassifier()))
    assert sorted(calibrated.held.rows) == sorted(plain.held.rows)


def test_only_numbers_that_rise_with_the_time_and_with_nothing_else_tell_it():
    day = np.random.default_rng(0).permutation(np.arange(600) // 3)
    row_in_order = np.argsort(np.argsort(day, kind="stable"))
    X = np.column_stack([2020 + day // 90, day % 30, row_in_order, np.ones(600), day * 1e305, -day])
    assert time_features(make_dataset(X, day, classify=False, time=day)).tolist() == [4, 0]
    assert not len(time_features(make_dataset(X, day, classify=False)))


def test_the_earliest_rows_get_learned_features_too_and_not_from_their_own_targets():
    rng = np.random.default_rng(0)
    shop, (lasting, early), time = rng.integers(300, size=3000), rng.normal(size=(2, 300)), np.arange(3000)
    table, y = pd.DataFrame({"shop": [f"shop {each}" for each in shop]}), lasting[shop] + early[shop] * (time < 500)
    means = learn_features(make_dataset(table, y, classify=False, time=time), Progress()).X[:500, -1]
    with_lasting, with_early = np.corrcoef([means, lasting[shop[:500]], early[shop[:500]]])[0, 1:]
    assert with_lasting > 0.9 and abs(with_early) < 0.2


@pytest.mark.parametrize(("n_days", "wrapping"), [(300, [0, 1]), (400, [0])])
def test_the_month_tells_the_time_until_it_has_come_round(n_days, wrapping):
    days = pd.date_range("2020-07-01", periods=n_days)
    data = make_dataset(pd.DataFrame({"day": days}), ROWS[:n_days], classify=False, time=days)
    assert time_features(data).tolist() == [0] and time_features(data, may_wrap=True).tolist() == wrapping


def test_the_statistics_of_a_large_category_do_not_tell_the_period():
    rng = np.random.default_rng(0)
    shop = np.where(ROWS % 2, rng.integers(1, 150, len(ROWS)), 0)
    y = rng.normal(size=150)[shop] + (shop == 0) * ROWS / 1000
    data = make_dataset(pd.DataFrame({"shop": [f"s{each}" for each in shop]}), y, classify=False, time=ROWS)
    learned = learn_features(data, Progress())
    assert (learned.X[shop == 0] == learned.schema.encode({"shop": ["s0"]})).all()
    assert np.corrcoef(learned.X[shop > 0, -1], y[shop > 0])[0, 1] > 0.5
