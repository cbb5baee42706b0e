"""Prediction answers every row, and training keeps every example, whatever the rows are called."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow.errors import InputError
from hedgerow_services.files import read_batches, read_table
from hedgerow_services.files.blocks import REASON
from tests.files.test_reader import cells, seeded

NAMES = [
    *("Total", "TOTAL", "Total Recall", "Colgate", "Colgate Total", "Sum 41", "Mean Girls", "Mean", "Average Joe"),
    *("The Count", "Max", "Min", "Gesamtschule Bonn", "Suma", "#1 Fan", "# of Days", "Source: Code", "N/A", "title"),
    *("Crosby, Stills & Nash", 'The "Sum" of Us', "合计", "Alien", "Итого"),
]


def as_csv(rows, separator=","):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(rows)
    return out.getvalue()


small = st.none() | st.integers(0, 4)  # which often add up by chance
named_rows = st.tuples(st.sampled_from([*NAMES, "Grand Total", "Subtotal"]), small, small)


@seeded
@given(st.lists(named_rows | st.just((None, None, None)), max_size=60), st.sampled_from(",;\t"))
def test_each_row_that_is_not_blank_is_answered_once_and_in_order(saved, blocks, rows, separator):
    path = saved(as_csv([("title", "x", "z"), *rows], separator))
    batches = list(read_batches(path, {"x": "number", "z": "number"}, carry=["title"]))
    titles = [title for batch in batches for title in batch.carried["title"]]
    numbers = [None if np.isnan(x) else x for batch in batches for x in batch.rows.columns["x"]]
    assert list(zip(titles, numbers, strict=True)) == [row[:2] for row in rows if row[0]]


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("seed", range(5))
def test_training_keeps_every_example_and_drops_a_true_total(saved, task, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(1, 5, 80)
    y = rng.choice(["yes", "no"], 80) if task == "classification" else rng.uniform(1, 9, 80).round(2)
    rows = [("title", "x", "y"), *zip(rng.choice(NAMES, 80), x, y, strict=True)]
    total = ("Total", x.sum(), y.sum() if task == "regression" else None)
    for content in (rows, [*rows, total]):
        assert cells(read_table(saved(as_csv(content)), target="y").rows.columns["title"]) == [
            row[0] for row in rows[1:]
        ]


def test_flags_that_add_up_by_chance_prove_no_total(saved):
    path = saved("name,a,b\nShell,1,0\nBP,0,0\nTotal,1,0\nEni,0,1\n")
    assert cells(read_table(path).rows.columns["name"]) == ["Shell", "BP", "Total", "Eni"]


def test_one_of_many_rows_called_total_proves_nothing_by_adding_up(saved):
    rows = [("brand", "pumps"), ("Shell", 2), ("BP", 3), ("Total", 5), *[("Eni", 4), ("Total", 3)] * 10]
    assert len(read_table(saved(as_csv(rows))).rows) == 23


def test_nested_totals_go_even_if_their_label_stands_among_numbers(saved, blocks):
    section = [(2023, 5, 1.5), (2023, 7, 2.5), ("Subtotal", 12, 4)]
    rows = [("year", "a", "b"), *section * 2, ("Total", 24, 8), *section, ("Total", 36, 12)]
    columns = read_table(saved(as_csv(rows))).rows.columns
    assert columns["year"].tolist() == [2023] * 6 and columns["a"].tolist() == [5, 7] * 3


def test_a_closing_remark_spoils_no_column_and_becomes_no_class(saved):
    path = saved("a,b,c\n" + "1,2,x\n3,4,y\n" * 3 + "Source: the sales office\n")
    table = read_table(path, target="c")
    assert table.rows.columns["a"].tolist() == [1, 3] * 3 and "row 8" in table.notes[0]
    with pytest.raises(InputError, match=r"row 8, column 'c'.*remove it"):
        read_table(saved("c,a,b\n" + "x,1,2\ny,3,4\n" * 3 + "Source: the sales office,,\n"), target="c")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "a,b\n1,x\noops,x\n2\n3,x,y\n,,z\ninf,x\n4,x\n",
            [None, "number", "1 fields", "3 fields", "3 fields", "finite", None],
        ),
        ('{"a": 1}\n{"a": \n[2]\n{"a": "oops"}\n{"a": 4}\n', [None, "JSON", "JSON", "number", None]),
        ("@relation r\n@attribute a numeric\n@data\n1\n2,3\n4\n", [None, "2 values", None]),
        ("1 0:1\n0 0:x\n1 0:4\n", [None, "index:value", None]),
    ],
    ids=["csv", "json lines", "arff", "libsvm"],
)
def test_bad_rows_can_be_kept_each_with_its_reason(saved, blocks, content, expected):
    batches = read_batches(saved(content), {"a": "number"}, keep_bad_rows=True)
    reasons = [reason for batch in batches for reason in batch.carried[REASON]]
    for reason, words in zip(reasons, expected, strict=True):
        assert reason is None if words is None else words in reason
