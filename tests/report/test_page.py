"""The page, as Chromium shows it with no network."""

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver.common.by import By

from hedgerow_services.cli.processes import PENGUINS
from hedgerow_services.report.page import render_page
from hedgerow_services.training.job import _training_facts
from hedgerow_services.training.versions import new_version
from tests.support import records
from tests.support.browser import started_browser

TABLE = pd.read_csv(PENGUINS)
CLASSES = {
    "Held-out scores",
    "Confusion matrix",
    "ROC",
    "Precision and recall",
    "Calibration",
    "Permutation importance",
}
NUMBERS = {
    "Held-out scores",
    "90% prediction intervals",
    "Actual against predicted",
    "Residuals",
    "Permutation importance",
}
TREE = {"Error by tree size", "The tree", "The tree as an outline"}
FEW = {"parameters": {"n_estimators": 20}}
SEARCH = {"Search leaderboard", "Search over C and gamma"}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with started_browser(tmp_path_factory.mktemp("browser")) as chromium:
        chromium.set_network_conditions(offline=True, latency=0, throughput=0)
        yield chromium


@pytest.fixture
def opened(browser, reported, tmp_path):
    """Trains a model and opens its report. Gives the sections by title."""

    def show(columns, target, algorithm, **recipe):
        trained, data = reported(columns, target, algorithm, folds=2, **recipe)
        record = new_version(trained.model, **_training_facts(trained), job="job", target=target).record
        (tmp_path / "page.html").write_text(render_page(record, data, lambda: trained.model, None), encoding="utf-8")
        browser.get((tmp_path / "page.html").as_uri())
        assert browser.get_log("browser") == []
        assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
        script = (
            "return [...document.querySelectorAll('section')].map(each => [each.querySelector('h2').innerText, each])"
        )
        return dict(browser.execute_script(script))

    return show


def drawn_texts(section):
    script = "return [...arguments[0].querySelectorAll('svg text')].map(text => text.textContent)"
    return section.parent.execute_script(script, section)


@pytest.mark.parametrize(
    ("algorithm", "target", "recipe", "titles"),
    [
        ("c45", "species", {}, CLASSES | TREE),
        ("forest", "body_mass_g", FEW, NUMBERS),
        ("boosting", "sex", FEW, CLASSES | {"Loss by round", "Lift", "Thresholds"}),
        ("svm", "species", {"grid": {"C": [1, 10], "gamma": ["scale", 1]}}, CLASSES | SEARCH | {"Decision boundary"}),
        ("svm", "body_mass_g", {}, NUMBERS | {"Fitted surface"}),
        ("klda", "species", {}, CLASSES | {"Decision boundary"}),
    ],
)
def test_each_family_has_its_charts_drawn_within_the_window(algorithm, target, recipe, titles, opened, browser):
    sections = opened(TABLE, target, algorithm, **recipe)
    assert sections.keys() == titles | {"Effect of each leading column", "Method", "Columns and settings"}
    measures = "[each.clientWidth, each.clientHeight, each.querySelectorAll('text').length]"
    charts = browser.execute_script(f"return [...document.querySelectorAll('svg')].map(each => {measures})")
    assert (np.min(charts, axis=0) > [150, 100, 0]).all()
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    links = "[...document.querySelectorAll('section:has(svg)')].map(each => each.querySelector('a').hash)"
    assert browser.execute_script(f"return {links}.every(hash => document.querySelector('#method ' + hash))")
    assert not browser.find_elements(By.CSS_SELECTOR, "main [style], main style")


def test_a_report_that_release_0_1_0_stored_is_still_drawn_as_it_was_made():
    data = {
        "format": 1,
        "confusion": {"classes": [0, 1], "counts": [[8, 1], [2, 9]]},
        "roc": [{"class": 1, "false": [0, 0.1, 1], "true": [0, 0.8, 1], "area": 0.85}],
        "calibration": {"stated": [0.1, 0.9], "observed": [0.2, 0.9], "rows": [10, 10]},
        "importances": {"measure": "Brier score", "columns": ["a", "b"], "rises": [0.2, None], "rows": 20},
        "error_curve": {"along": "rounds", "measure": "share", "steps": [1], "training": [0.1], "held_out": [0.2]},
    }
    page = render_page(records.new_version(algorithm="boosting").record, data, None, None)
    assert page.count("<svg") == 5 and "Error by round" in page and "bins of equal width" in page


def test_a_kernel_model_of_categories_alone_still_shows_its_margin(opened):
    boundary = opened(TABLE[["island", "sex", "species"]], "species", "svm")["Decision boundary"]
    assert "margin" in boundary.text and "Gentoo" in drawn_texts(boundary)


def test_names_in_any_script_are_shown_and_markup_stays_text(opened, browser):
    labels = {"Adelie": "<b>好瓜</b>", "Chinstrap": "$\\alpha$ &amp;", "Gentoo": "_بطريق"}
    column = "</svg><script>alert(1)</script>"
    table = TABLE.replace({"species": labels}).rename(columns={"flipper_length_mm": column, "species": "<i>вид"})
    sections = opened(table, "<i>вид", "cart")
    assert set(labels.values()) <= set(drawn_texts(sections["Confusion matrix"]))
    assert sum(text.startswith(tuple(labels.values())) for text in drawn_texts(sections["ROC"])) == 3
    assert column in drawn_texts(sections["Permutation importance"])
    assert column in sections["The tree as an outline"].text and column in sections["Columns and settings"].text
    assert "<i>вид" in browser.find_element(By.TAG_NAME, "p").text
    assert not browser.find_elements(By.CSS_SELECTOR, "script, i, bdi b, svg b")


def test_a_large_tree_is_legible_and_unfolds(opened, browser):
    rng = np.random.default_rng(0)
    sections = opened({"a": rng.normal(size=1000), "y": rng.normal(size=1000)}, "y", "cart")
    script = "return [...arguments[0].querySelectorAll('svg text')].map(text => text.getBoundingClientRect().toJSON())"
    boxes = browser.execute_script(script, sections["The tree"])
    assert len(boxes) > 30 and min(box["height"] for box in boxes) >= 9
    for position, one in enumerate(boxes):
        for other in boxes[:position]:
            assert abs(one["y"] - other["y"]) > 8 or one["right"] < other["left"] or other["right"] < one["left"]
    closed = sections["The tree as an outline"].find_element(By.CSS_SELECTOR, "details:not([open])")
    height = closed.rect["height"]
    closed.find_element(By.TAG_NAME, "summary").click()
    assert closed.rect["height"] > 2 * height
