"""The published figures are those of the data file, and the contenders are treated alike."""

from functools import partial

import pytest

from benchmarks import pages, results
from benchmarks.harness import OURS, Row
from benchmarks.results import Run
from benchmarks.turns import in_turns


@pytest.mark.parametrize("path", pages.PAGES, ids=lambda path: path.name)
def test_the_tables_of_figures_are_current(path):
    text = path.read_text(encoding="utf-8")
    assert "<!-- table:" in text
    assert text == pages.filled(text, results.read()), "run python -m benchmarks.pages"


def test_rows_come_back_from_the_data_file_as_they_went_in(tmp_path):
    rows = [Row("a, b", 'the "case"', 2.5, 5.0, "peer", "/s", higher_is_better=True, note="µs"), Row("c", "d", 0.0)]
    runs = {
        "one": Run("0.1.0", "2027-01-02", "znver3", rows),
        "other": Run("abc1234", "2027-01-03", "znver5", rows[1:]),
    }
    results.write(runs, tmp_path / "rows.csv")
    assert results.read(tmp_path / "rows.csv") == runs


def test_a_loss_is_listed_only_against_another_product():
    rows = [
        Row("fit", "slower", 2.0, 1.0, "LightGBM"),
        Row("fit", "faster", 1.0, 2.0, "LightGBM"),
        Row("requests", "fewer", 1.0, 4.0, "MLServer", "/s", higher_is_better=True),
        Row("client", "beside a floor", 2.0, 1.0, "our library"),
    ]
    assert pages.lost({"suite": Run("", "", "", rows)}).splitlines()[2:] == [
        "| `suite` | fit | slower | LightGBM | 0.50 |",
        "| `suite` | requests | fewer | MLServer | 0.25 |",
    ]


@pytest.mark.parametrize("figures", [(float("nan"), 1.0), (1.0, float("nan")), (1.0, float("inf"))])
def test_a_figure_that_is_not_finite_is_never_recorded(figures):
    with pytest.raises(ValueError, match="not finite"):
        Row("fit", "case", *figures, "peer")


def test_hedgerow_and_the_peers_within_reach_take_equal_turns_in_alternating_order():
    times, order = {OURS: [9, 1, 2], "near": [5, 4, 6], "far": [11]}, []

    def measure(name):
        order.append(name)
        return times[name][order.count(name) - 1]

    medians = in_turns({name: partial(measure, name) for name in times}, 3, drops_slow_peers=True)
    assert medians == {OURS: 2, "near": 5, "far": 11}
    assert order == [OURS, "near", "far", "near", OURS, OURS, "near"]
