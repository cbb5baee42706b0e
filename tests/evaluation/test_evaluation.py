"""Labelled rows, the intervals of their scores, and recognising the training rows among them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from hedgerow import DecisionTreeClassifier, DecisionTreeRegressor
from hedgerow.data.inputs.tables import as_table, as_values
from hedgerow.data.preparation import Roles, prepare
from hedgerow.data.training_input import make_dataset
from hedgerow.errors import InputError
from hedgerow.evaluation.fitted_rows import digest_rows, find_overlap
from hedgerow.evaluation.labelled import class_positions, read_labelled
from hedgerow.evaluation.segments import segments_of
from hedgerow.evaluation.uncertainty import loss_difference, scores_with_intervals
from hedgerow.model_file import dumps, loads
from hedgerow.selection.metrics import Answers, all_scores


def errors(values):
    return Answers(np.zeros(len(values)), np.ones(len(values)), values)


def test_intervals_hold_the_truth_about_as_often_as_they_say():
    rng = np.random.default_rng(0)
    found = [scores_with_intervals(errors(rng.normal(0, 2, 100)), 1)["rmse"] for _ in range(200)]
    assert 0.9 <= np.mean([each.low < 2 < each.high for each in found]) <= 0.99


def test_rows_of_one_group_count_as_one_and_a_sample_stands_for_many_rows():
    values = np.random.default_rng(0).normal(size=200_000)
    many = scores_with_intervals(errors(values), 1)["mae"]
    assert many.high - many.low == pytest.approx(2 * 2.09 * stats.sem(abs(values)), rel=0.35)
    groups = np.arange(4000) % 40
    apart, together = (scores_with_intervals(errors(values[groups]), 1, (), given)["mae"] for given in (None, groups))
    assert together.high - together.low > 5 * (apart.high - apart.low)


def test_a_perfect_score_on_few_rows_is_still_uncertain():
    y = np.arange(20) % 2
    found = scores_with_intervals(Answers(y, np.ones(20), np.eye(2)[y], y, True), 1)
    wilson = stats.binomtest(20, 20).proportion_ci(method="wilson")
    assert found["accuracy"].low == pytest.approx(wilson.low, abs=0.03) and found["log_loss"] == (0, None, None)
    assert scores_with_intervals(errors(np.ones(2)), 1)["rmse"] == (1, None, None)


def test_a_difference_is_judged_row_by_row():
    values = np.random.default_rng(0).normal(size=200)
    assert loss_difference((errors(values), errors(values * 1.01)), (1, 1), "rmse").low > 0
    unrelated = loss_difference((errors(values), errors(values[::-1] * 1.01)), (1, 1), "rmse")
    assert unrelated.low < 0 < unrelated.high


def test_labels_are_matched_however_they_are_spelled():
    found = class_positions("y", as_values(["yes", "FALSE", "NA", "maybe"]), np.array([False, True]))
    np.testing.assert_array_equal(found, [1, 0, np.nan, -1])
    np.testing.assert_array_equal(class_positions("y", as_values(["2.0", "1"]), np.array([1, 2])), [1, 0])


def test_an_unknown_class_is_wrong_and_an_error_names_the_tables_own_row():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": [0, 1]}), ["a", "b"])
    table = {"x": [0, 0, 1, 1], "y": [None, "a", "b", "c"]}
    labelled = read_labelled(model, as_table(table), None, "y", Roles())
    scores = all_scores(Answers.of(model, labelled.data))
    assert scores.pop("log_loss") > 10 and len(labelled.notes) == 2
    of_b = {"precision": 1 / 2, "recall": 1, "f1": 2 / 3, "roc_auc": 3 / 4, "average_precision": 1 / 2}
    assert scores == pytest.approx({"accuracy": 2 / 3, "balanced_accuracy": 2 / 3, **of_b})
    with pytest.raises(InputError, match="row 4, column 'x'"):
        read_labelled(model, as_table(table | {"x": ["0", "0", "1", "one"]}), None, "y", Roles())


@pytest.mark.filterwarnings("ignore:column")
def test_training_rows_are_recognised_in_any_order_spelling_and_precision():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x": np.where(rng.random(600) < 0.2, np.nan, rng.random(600)),
            "colour": rng.choice(["red", "blue", None], 600),
            "remark": [f"some words {number} and more {number % 7}" for number in range(600)],
            "y": rng.choice(["a", "b"], 600),
        }
    )
    data = prepare(as_table(table[:400]), "y").data
    model, order = DecisionTreeClassifier(max_depth=2).fit_encoded(data), rng.permutation(600)
    again = table.iloc[order].assign(
        x=lambda rows: rows.x.astype("float32"), colour=lambda rows: rows.colour.str.upper()
    )
    overlap = find_overlap(digest_rows(data), read_labelled(model, as_table(again), None, "y", Roles()).data)
    assert np.array_equal(overlap.is_fitted, order < 400) and np.array_equal(overlap.is_new, order >= 400)


def test_rows_that_repeat_by_nature_are_training_rows_only_if_all_of_those_are_there():
    rows = np.random.default_rng(0).integers(0, 4, (900, 2)).astype(float)
    data = make_dataset(rows, np.zeros(900), classify=False)
    digest = digest_rows(data.take(np.arange(600)))
    assert not find_overlap(digest, data.take(np.arange(600, 900))).is_fitted.any()
    assert np.array_equal(find_overlap(digest, replace(data, X=sparse.csr_array(rows))).is_fitted, np.arange(900) < 600)


def test_hashes_that_collide_are_not_taken_for_training_rows():
    data = make_dataset(np.random.default_rng(0).random((400_000, 2)), np.zeros(400_000), classify=False)
    digest, new = digest_rows(data.take(np.arange(200_000))), data.take(np.arange(200_000, 400_000))
    assert len(np.intersect1d(*(np.frombuffer(each, "<u4") for each in (digest, digest_rows(new))))) > 1
    assert find_overlap(digest, new).is_new.all()
    assert find_overlap(digest, data.take(np.arange(199_900, 400_000))).is_fitted[:100].all()


def test_segments_hold_every_row_once():
    days = np.datetime64("2024-01-01") + np.arange(100)
    cases = {
        "1 to 20": np.append(np.arange(1.0, 100), [100, np.nan]),
        "2024-02": days,
        "(other)": [f"shop {number % 60}" for number in range(100)],
        "(missing)": ["(other)", "(missing)", "shop", None] * 5,
    }
    for label, values in cases.items():
        found = segments_of("by", as_values(values))
        assert label in found and np.array_equal(np.sort(np.concatenate(list(found.values()))), np.arange(len(values)))


@pytest.mark.parametrize(
    ("trained", "later", "seconds"),
    [
        (["45:10", "1:02:03"], ["45:10", "50:00"], [2710, 3000]),
        (["45:10", "1:02:03"], ["12:30", "20:00"], [750, 1200]),
        (["45:10", "1:02:03"], ["2710", "3000"], [2710, 3000]),
        (["45:10", "50:00"], ["45:10", "1:02:03"], [162_600, 3723]),
        (["12:30", "20:00"], ["45:10", "1:02:03"], [162_600, 3723]),
        (["0:45:10", "1:02:03"], ["45:10", "1:02:03"], [2710, 3723]),
    ],
)
def test_a_target_of_durations_is_read_as_it_was_in_training(trained, later, seconds):
    data = prepare(as_table({"x": [5, 7], "took": trained}), "took", Roles("regression")).data
    model = loads(dumps(DecisionTreeRegressor().fit_encoded(data)))
    labelled = read_labelled(model, as_table({"x": [5, 7], "time": later}), None, "time", Roles())
    assert labelled.data.y.tolist() == seconds
