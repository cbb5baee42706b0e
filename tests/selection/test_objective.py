"""The metrics that follow from a regressor's loss, against their formulas."""

import numpy as np
import pytest
from scipy.special import xlogy
from sklearn.metrics import mean_pinball_loss

from hedgerow.data.training_input import make_dataset
from hedgerow.errors import InputError
from hedgerow.selection.metrics import Answers, all_scores, score
from hedgerow.selection.objective import Objective
from hedgerow.selection.recipe import Recipe
from hedgerow.selection.training import train

rng = np.random.default_rng(0)
Y, MEANS, WEIGHTS = rng.gamma(2, size=(3, 300))


def test_deviances_follow_their_formulas():
    answers, p = Answers(Y, WEIGHTS, MEANS, objective=Objective("tweedie_deviance", 1.2)), 1.2
    halves = {
        "poisson_deviance": xlogy(Y, Y / MEANS) - Y + MEANS,
        "gamma_deviance": np.log(MEANS / Y) + Y / MEANS - 1,
        "tweedie_deviance": Y ** (2 - p) / (1 - p) / (2 - p)
        - Y * MEANS ** (1 - p) / (1 - p)
        + MEANS ** (2 - p) / (2 - p),
    }
    for name, half in halves.items():
        assert score(answers, name) == pytest.approx(2 * np.average(half, weights=WEIGHTS))
    assert list(all_scores(answers)) == ["rmse", "mae", "r2", "tweedie_deviance"]


def test_a_deviance_survives_a_prediction_of_zero_and_is_undefined_for_a_target_out_of_its_range():
    assert score(Answers(Y, WEIGHTS, 0 * MEANS), "poisson_deviance") > 0
    assert score(Answers(Y - 1, WEIGHTS, MEANS), "poisson_deviance") is None
    assert score(Answers(np.floor(Y), WEIGHTS, MEANS), "gamma_deviance") is None


def test_the_pinball_loss_is_the_mean_over_the_quantiles():
    quantiles = np.column_stack([MEANS / 2, 2 * MEANS])
    answers = Answers(Y, WEIGHTS, MEANS, objective=Objective("pinball_loss", levels=(0.1, 0.8)), quantiles=quantiles)
    each = [
        mean_pinball_loss(Y, column, alpha=level, sample_weight=WEIGHTS)
        for column, level in zip(quantiles.T, (0.1, 0.8), strict=True)
    ]
    assert score(answers, "pinball_loss") == pytest.approx(np.mean(each))


def test_a_quantile_job_is_judged_against_the_targets_own_quantile():
    data = make_dataset(MEANS[:, None], y := 3 * MEANS + Y, classify=False)
    trained = train(Recipe("boosting", {"loss": "quantile", "alpha": 0.8, "n_estimators": 30}), data)
    constant = mean_pinball_loss(y, np.full(300, np.quantile(y, 0.8)), alpha=0.8)
    assert trained.metric == "pinball_loss" and trained.beats_baseline
    assert trained.baseline["pinball_loss"] == pytest.approx(constant, rel=0.03)


def test_a_named_metric_is_recorded_for_any_regressor():
    trained = train(Recipe("cart", metric="gamma-deviance"), make_dataset(MEANS[:, None], Y, classify=False))
    assert "gamma_deviance" in trained.scores.keys() & trained.baseline.keys()


def test_a_search_is_never_judged_by_a_metric_that_its_candidates_change():
    assert Recipe("boosting", grid={"loss": ["quantile", "huber"]}).check(None) == "rmse"
    with pytest.raises(InputError, match="different quantiles"):
        Recipe("boosting", {"loss": "quantile"}, grid={"alpha": [0.1, 0.9]}).check(None)
    assert Recipe("boosting", {"loss": "tweedie"}, grid={"max_depth": [1, 2]}).check(None) == "tweedie_deviance"
    assert Recipe("boosting", {"loss": "tweedie"}, grid={"tweedie_power": [1.2, 1.8]}).check(None) == "poisson_deviance"
