"""Intervals, reasons, exposure and both rules of splitting, from the command to the report."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_pinball_loss

from hedgerow import load

rng = np.random.default_rng(0)
POLICIES = pd.DataFrame(
    {
        "risk": rng.random(600),
        "years": rng.uniform(0.2, 2, 600),
        "month": np.arange(600) // 25,
        "agent": np.arange(600) % 25,
    }
)
POLICIES["claims"] = rng.poisson(POLICIES.years * (0.3 + 4 * POLICIES.risk))


@pytest.fixture
def fit(train):
    def command(name, options, table=POLICIES, status=0):
        table.to_csv("policies.csv", index=False)
        return train(name, options, "claims", "policies.csv", status)

    return command


def answers(hedgerow, name, *options):
    return hedgerow("predict", name, "policies.csv", *options).frame


def test_an_svm_gets_intervals_and_reasons_under_time_and_group(hedgerow, report_text, fit, name):
    printed = fit(name, "--algorithm svm --task regression --time month --group agent").out
    intervals = hedgerow("show", name, "--json").json["intervals"]
    assert "by time and group" in printed and f"90% intervals cover {intervals['covered']:.1%}" in printed
    POLICIES[:40].to_csv("policies.csv", index=False)
    found = answers(hedgerow, name, "--explain", "--interval", "0.9")
    assert_allclose(found["base"] + found.filter(like="contribution_").sum(axis=1), found["prediction"], atol=1e-3)
    assert set(found["explained_score"]) == {"value"} and found["lower"].min() >= 0
    assert POLICIES.claims[:40].between(found["lower"], found["upper"]).mean() > 0.75
    assert f"{intervals['covered']:.1%}" in report_text(name)


def test_rates_are_predicted_scored_and_compared_per_unit_of_exposure(hedgerow, fit, name):
    options = "--algorithm cart --set max_depth=2 --metric poisson_deviance"
    assert "per unit of 'years'" in fit(name, f"{options} --exposure years").out
    assert "years" not in [column["name"] for column in hedgerow("show", name, "--json").json["columns"]]
    rates = answers(hedgerow, name)["prediction"]
    assert (rates * POLICIES.years).sum() == pytest.approx(POLICIES.claims.sum())
    fit(name, f"{options} --ignore years")
    assert "per unit of 'years' and are per row" in hedgerow("promote", name, 2, status=1).err
    counts = answers(hedgerow, f"{name}@2")["prediction"]
    expected = [
        (each - POLICIES.claims).abs().sum() / POLICIES.years.sum() for each in (rates * POLICIES.years, counts)
    ]
    scores = hedgerow("compare", name, 1, 2, "policies.csv", "--json").json["scores"]
    assert_allclose(scores["mae"], expected)
    assert "poisson_deviance" in scores
    POLICIES.drop(columns="years").to_csv("bare.csv", index=False)
    assert "lacks the exposure 'years'" in hedgerow("compare", name, 1, 2, "bare.csv").err


def test_a_comparison_weights_the_rows_as_the_job_did(hedgerow, fit, name):
    fit(name, "--algorithm cart --set max_depth=2 --weight years")
    expected = np.average((answers(hedgerow, name)["prediction"] - POLICIES.claims).abs(), weights=POLICIES.years)
    assert_allclose(hedgerow("compare", name, 1, 1, "policies.csv", "--json").json["scores"]["mae"], expected)


@pytest.mark.parametrize(
    ("column", "value", "options"),
    [("years", 0, "--exposure years"), ("claims", -1, "--exposure years"), ("claims", -1, "--metric poisson_deviance")],
)
def test_a_wrong_count_or_exposure_is_refused_before_the_job_is_queued(hedgerow, fit, name, column, value, options):
    table = POLICIES.assign(**{column: POLICIES[column].mask(POLICIES.index == 11, value)})
    assert f"row 12, column '{column}'" in fit(name, options, table, status=1).err
    assert name not in hedgerow("jobs").out


def test_a_count_loss_brings_its_task_and_its_deviance(hedgerow, fit, name):
    few_values = POLICIES.assign(claims=POLICIES.claims.clip(upper=2))
    fit(name, "--algorithm boosting --set loss=poisson --set n_estimators=20 --exposure years", few_values)
    version = hedgerow("show", name, "--json").json
    assert (version["metric"], version["exposure"], version["beats_baseline"]) == ("poisson_deviance", "years", True)
    found = answers(hedgerow, name, "--explain")
    assert set(found["explained_score"]) == {"log_value"}
    assert_allclose(np.exp(found["base"] + found.filter(like="contribution_").sum(axis=1)), found["prediction"])


def test_several_quantiles_are_predicted_scored_compared_and_drawn(hedgerow, report_text, fit, name):
    options = "--algorithm boosting --set loss=quantile --set n_estimators=20 --set quantiles="
    assert "Quantiles: 0.1, 0.5, 0.9" in fit(name, options + "[0.1,0.5,0.9]").out
    hedgerow("export", name, "model.hedgerow")
    expected = load("model.hedgerow").predict_quantiles(POLICIES)
    assert_allclose(answers(hedgerow, name)[["quantile_0.1", "quantile_0.5", "quantile_0.9"]], expected)
    losses = [
        mean_pinball_loss(POLICIES.claims, expected[:, at], alpha=level) for at, level in enumerate((0.1, 0.5, 0.9))
    ]
    assert_allclose(
        hedgerow("compare", name, 1, 1, "policies.csv", "--json").json["scores"]["pinball_loss"], np.mean(losses)
    )
    assert "<h2>Quantiles</h2>" in report_text(name)
    fit(name, options + "[0.2,0.8]")
    assert "pinball_loss" not in hedgerow("compare", name, 1, 2, "policies.csv", "--json").json["scores"]
    assert "the quantiles were" in hedgerow("promote", name, 2, status=1).err
