"""The positive class and the baseline, as the command and both clients show them."""

import asyncio

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import recall_score

from hedgerow import DecisionClassifier, DecisionTreeClassifier
from hedgerow.data.training_input import make_dataset
from hedgerow.model_file import loads
from hedgerow_services import AsyncClient, Client
from tests.support.fleet import loans

LOANS = pd.DataFrame(loans(600))
X = LOANS.drop(columns="y")


@pytest.fixture
def train_loans(train, name):
    LOANS.to_csv("loans.csv", index=False)
    return lambda options, status=0: train(name, options, target="y", file="loans.csv", status=status)


def test_a_retrain_keeps_the_rule_until_it_is_turned_off(hedgerow, report_text, train_loans, name):
    stump = "--algorithm cart --set max_depth=2"
    train_loans(f"{stump} --min-recall 0.7 --calibrate")
    again = train_loans(f"{stump} --promote")
    assert "Positive class: bad, at a threshold of" in again.out and "chosen for a recall of at least 0.7" in again.out
    assert f"kept from {name}@1" in again.err
    assert "a recall of at least 0.7" in report_text(name)
    off = train_loans(f"{stump} --threshold 0.5 --no-calibrate --json").json
    assert [off[key] for key in ("positive_class", "threshold", "threshold_rule", "calibrated")] == [
        "bad",
        0.5,
        {},
        False,
    ]
    assert "version 3 has no such rule" in hedgerow("promote", name, 3).err


def test_compare_scores_one_class_whatever_each_versions_own_and_its_order_of_classes(
    hedgerow, train_loans, name, stack
):
    train_loans("--algorithm cart --set max_depth=2 --min-recall 0.7")
    reordered = make_dataset(
        X, LOANS["y"], classify=True, classes=LOANS["y"].drop_duplicates().sort_values().to_numpy()[::-1]
    )
    other = DecisionClassifier(estimator=DecisionTreeClassifier(max_depth=1), positive_class="good")
    with Client(stack.address) as client:
        assert client.import_model(name, other.fit_encoded(reordered)).classes == ["good", "bad"]
    for versions in ([1, 2], [2, 1]):
        found = hedgerow("compare", name, *versions, "loans.csv", "--json").json
        answers = [hedgerow("predict", f"{name}@{version}", "loans.csv").frame["prediction"] for version in versions]
        assert found["positive_class"] == "bad"
        assert_allclose(
            found["scores"]["recall"], [recall_score(LOANS["y"], each, pos_label="bad") for each in answers]
        )
    assert "The positive class is bad for both" in hedgerow("compare", name, 1, 2, "loans.csv").out

    misspelled = LOANS["y"].where(LOANS.index > 0, "goood")
    LOANS.assign(y=misspelled).to_csv("slip.csv", index=False)
    recalls = [recall_score(misspelled == "bad", each == "bad") for each in answers]
    assert_allclose(hedgerow("compare", name, 2, 1, "slip.csv", "--json").json["scores"]["recall"], recalls)
    scores = hedgerow("evaluate", name, "slip.csv", "--json").json["scores"]
    assert {each["metric"]: each["value"] for each in scores}["recall"] == pytest.approx(recalls[1])


def test_every_interface_explains_toward_the_positive_class_and_names_it(hedgerow, train_loans, name, stack):
    train_loans("--algorithm boosting --set n_estimators=20")
    answers = hedgerow("predict", name, "loans.csv", "--explain", "--decision-function").frame
    riskiest = answers.loc[answers["probability_bad"].idxmax()]
    assert (riskiest["positive_class"], riskiest["contribution_rate"] > 0.5) == ("bad", True)
    assert answers["score"].corr(answers["probability_bad"], "spearman") > 0.99
    assert_allclose(answers["base"] + answers.filter(like="contribution_").sum(axis=1), answers["score"], atol=1e-6)

    async def ask():
        async with AsyncClient(stack.address) as client:
            return await client.predict(name, X, contributions=True, decision_function=True)

    with Client(stack.address) as client:
        model = loads(client.export(name))
        replies = [client.predict(name, X, contributions=True, decision_function=True), asyncio.run(ask())]
        assert client.signature(name).positive_class == "bad"
    for reply in replies:
        assert reply.positive_class == model.positive_class_ == "bad"
        assert_allclose(reply.decision_function, model.raw_scores(X))
        assert_allclose(reply.contributions, model.explain(X).values)


def test_a_version_below_its_baseline_says_so_wherever_it_is_shown(hedgerow, report_text, train_loans, name):
    warning = "does not beat its baseline"
    assert warning not in train_loans("--algorithm cart --set max_depth=1").out
    trained = train_loans("--algorithm cart --promote", status=3)
    assert warning in trained.out and "not promoted" in trained.err
    assert hedgerow("show", f"{name}@2").out.count(warning) == 1
    assert hedgerow("show", f"{name}@2", "--json").json["beats_baseline"] is False
    assert report_text(f"{name}@2").count(warning) == 1
    assert f"{name}@2: this version {warning}" in hedgerow("compare", name, 1, 2, "loans.csv").err
    assert warning in hedgerow("promote", name, 2).err
    assert any(line.startswith(name) and warning in line for line in hedgerow("models").out.splitlines())
