"""Text, rules, drawings and paths say what the tree does."""

import html
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import hedgerow as h

AWKWARD = ["a,b", 'say "hi"', "two\nlines", "<b>x</b>", "back\\slash", "R&amp;D", "青绿"]


@pytest.mark.parametrize("oblique", [False, True])
def test_printed_rules_reproduce_every_answer(oblique):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": 1e9 + rng.random(150) * 1e-3, "b": rng.random(150) * 1e-9, "c": rng.normal(size=150)})
    y = X.rank().sum(axis=1) + rng.normal(scale=20, size=150)
    tree = h.DecisionTreeRegressor(oblique=oblique, max_depth=5).fit(X, y)
    rules = [re.fullmatch(r"if (.*) then (\S+) .*", line).groups() for line in tree.export_rules().splitlines()]
    for row, predicted in zip(X.to_dict("records"), tree.predict(X), strict=True):
        assert [float(answer) for condition, answer in rules if eval(condition, {}, row)] == [predicted]


def test_a_path_names_the_tests_that_the_row_passed():
    X = pd.DataFrame({"age": [10, 20, 30, 40, 50, 60], "town": ["Ely", "Rye", "Ely", "Rye", "Ely", "Rye"]})
    tree = h.DecisionTreeClassifier().fit(X, list("aaabcb"))
    assert tree.decision_path(X.iloc[[0, 4]]) == [["age <= 35"], ["age > 35", "town = Ely"]]


def test_a_path_says_when_a_surrogate_or_a_share_decided():
    X, y = pd.DataFrame({"a": np.arange(8.0), "b": [9, 8, 7, 3, 6, 2, 1, 0]}), [0] * 4 + [1] * 4
    row = pd.DataFrame({"a": [np.nan], "b": [0]})
    assert (
        h.DecisionTreeClassifier(missing="surrogate").fit(X, y).decision_path(row)[0][0].startswith("a is missing, and")
    )
    shared = h.DecisionTreeClassifier(missing="fractional").fit(X, y).decision_path(row)[0]
    assert len(shared) == 2 and all("for 0.5 of the row" in step for step in shared)


def test_punctuation_changes_no_answer_and_stays_intact():
    plain = pd.DataFrame({"kind": list("abcdefg") * 2})
    awkward, y = pd.DataFrame({"kind": AWKWARD * 2}), list(range(7)) * 2
    tree = h.DecisionTreeClassifier("id3").fit(awkward, y)
    assert np.array_equal(tree.predict(awkward), h.DecisionTreeClassifier("id3").fit(plain, y).predict(plain))
    assert len(tree.export_text().splitlines()) == 7
    assert all(repr(name) in tree.export_text() for name in AWKWARD[:-1])


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_the_names_as_they_are():
    tree = h.DecisionTreeClassifier("id3").fit(pd.DataFrame({"kind": AWKWARD * 2}), list(range(7)) * 2)
    svg = subprocess.run(["dot", "-Tsvg"], input=tree.export_dot(), capture_output=True, text=True, check=True).stdout
    drawn = {html.unescape(text) for text in re.findall(r"<text[^>]*>(.*?)</text>", svg)}
    conditions = {node.condition for node in tree.describe_nodes()[1:]}
    assert len(conditions) == len(AWKWARD) and conditions <= drawn
