"""The worked examples of Quinlan and Zhou."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from hedgerow import DecisionTreeClassifier, split_scores


def table(name):
    frame = pd.read_csv(Path(__file__).parent / "textbook" / f"{name}.csv")
    return frame.iloc[:, :-1], frame.iloc[:, -1]


@pytest.mark.parametrize(
    ("name", "gains"),
    [
        ("tennis", [0.2467, 0.0292, 0.1518, 0.0481]),
        ("watermelon", [0.1081, 0.1427, 0.1408, 0.3806, 0.2892, 0.0060, 0.2624, 0.3493]),
        ("watermelon_missing", [0.2520, 0.1712, 0.1448, 0.4236, 0.2888, 0.0057]),
    ],
)
def test_the_gains_at_the_root_are_the_textbooks(name, gains):
    assert [score.gain for score in split_scores(*table(name)).values()] == approx(gains, abs=6e-5)


def test_entropies_ratios_gini_and_thresholds_are_the_textbooks():
    outlook = split_scores(*table("tennis"))["outlook"]
    assert (outlook.entropy, outlook.gain_ratio, outlook.error) == approx((0.9403, 0.1564, 4 / 14), abs=6e-5)
    assert outlook.conditional_entropy == approx(0.9403 - 0.2467, abs=1e-4)
    melon = split_scores(*table("watermelon"))
    texture = melon["texture"]
    assert (texture.entropy, texture.gain_ratio, texture.gini_index) == approx((0.9975, 0.2631, 0.2771), abs=6e-5)
    assert texture.intrinsic_value == approx(0.3806 / 0.2631, abs=1e-3)
    assert (melon["density"].threshold, melon["sugar"].threshold, texture.threshold) == (0.3815, 0.126, None)


def test_weighted_rows_give_the_entropy_and_gain_of_their_counts():
    score = split_scores([["a"], ["a"], ["b"], ["b"]], [0, 1, 0, 1], sample_weight=[4, 13, 12, 1])["x0"]
    assert (score.entropy, score.gain) == approx((0.997, 0.381), abs=6e-4)


def test_id3_grows_quinlans_tree():
    assert DecisionTreeClassifier("id3").fit(*table("tennis")).export_rules().splitlines() == [
        "if outlook = overcast then yes (weight 4)",
        "if outlook = rainy and wind = strong then no (weight 2)",
        "if outlook = rainy and wind = weak then yes (weight 3)",
        "if outlook = sunny and humidity = high then no (weight 3)",
        "if outlook = sunny and humidity = normal then yes (weight 2)",
    ]


def test_c45_grows_the_tree_of_j48():
    assert DecisionTreeClassifier("c45").fit(*table("tennis_numeric")).export_text().splitlines() == [
        "outlook = overcast: yes (weight 4)",
        "outlook = rainy",
        "|   wind = strong: no (weight 2)",
        "|   wind = weak: yes (weight 3)",
        "outlook = sunny",
        "|   humidity <= 77.5: yes (weight 2)",
        "|   humidity > 77.5: no (weight 3)",
    ]


def test_rows_without_a_texture_go_down_every_branch():
    X, y = table("watermelon_missing")
    stump = DecisionTreeClassifier("id3", max_depth=1).fit(X, y)
    branches = stump.describe_nodes()[1:]
    assert all(branch.condition.startswith("texture = ") for branch in branches)
    assert sorted(branch.weight for branch in branches) == approx([n + 2 * n / 15 for n in (3, 5, 7)])
    assert stump.predict_proba(X[X.texture.isna()]) == approx(np.tile([9 / 17, 8 / 17], (2, 1)))


def test_an_empty_branch_answers_with_its_parents_distribution():
    X = pd.DataFrame({"side": list("llllllrrrrrr"), "kind": list("aaaabbaaaccc")})
    y = [0, 0, 0, 0, 1, 1, 2, 2, 2, 2, 2, 2]
    tree = DecisionTreeClassifier("id3").fit(X, y)
    assert tree.predict_proba(pd.DataFrame({"side": ["l"], "kind": ["c"]}))[0] == approx([4 / 6, 2 / 6, 0])


def test_gain_ratio_passes_over_a_split_of_less_than_average_gain():
    y = np.repeat([0, 1], 20)
    X = pd.DataFrame({"rare": ["a"] * 3 + ["b"] * 37, "wide": [*"cdefghijkl" * 2, *"cdefgABCDE" * 2]})
    scores = split_scores(X, y)
    assert scores["rare"].gain < scores["wide"].gain
    assert scores["rare"].gain_ratio > scores["wide"].gain_ratio
    stump = DecisionTreeClassifier("id3", criterion="gain_ratio", max_depth=1).fit(X, y)
    assert stump.export_text().startswith("wide")
