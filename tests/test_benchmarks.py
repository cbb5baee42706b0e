"""The published figures are those of the data file."""

import pytest

from benchmarks import pages, results
from benchmarks.harness import Row
from benchmarks.results import Run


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
