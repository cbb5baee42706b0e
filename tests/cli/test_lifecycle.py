"""Life after launch, through the command, on a real stack."""

import time

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hedgerow as library
from hedgerow_services import Client
from tests.support.processes import eventually


def customers(n_rows, seed, noise=0.5):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.5, n_rows).round(2),
            "age": rng.integers(18, 80, n_rows),
            "region": rng.choice(["north", "south", "east"], n_rows),
            "noise": rng.normal(size=n_rows),
            "joined": np.datetime64("2020-01-01") + rng.integers(0, 300, n_rows) + 400 * seed,
        }
    )
    risk = 3 * (np.log(table.income) - 10) + (table.age - 50) / 30 + rng.normal(0, noise, n_rows)
    return table.assign(left=np.where(risk > 0.5, "yes", "no"), secret="kept at home")


@pytest.fixture
def launch(hedgerow, name):
    def command(table, *options, algorithm="forest"):
        table.to_csv("train.csv", index=False)
        arguments = ["--target", "left", "--name", name, "--ignore", "secret", "--algorithm", algorithm, *options]
        return hedgerow("train", "train.csv", *arguments, "--json").json

    return command


def saved(table, path="rows.csv"):
    table.to_csv(path, index=False)
    return path


def test_an_evaluation_agrees_with_scikit_learn_and_knows_training_rows(hedgerow, launch, name):
    old, new = customers(500, 0), customers(400, 1).assign(shop=np.arange(400) % 2)
    launch(old)
    found = hedgerow("evaluate", name, saved(new), "--by", "shop", "--json").json
    answers = pd.DataFrame(hedgerow("predict", name, "rows.csv").rows)
    scores = {each["metric"]: each for each in found["scores"]}
    assert scores["roc_auc"]["value"] == pytest.approx(
        metrics.roc_auc_score(new.left, answers.probability_yes.astype(float))
    )
    assert all(each["low"] < each["value"] < each["high"] for each in found["scores"])
    [accuracy] = [each["value"] for each in found["segments"][1]["scores"] if each["metric"] == "accuracy"]
    assert accuracy == pytest.approx((answers.prediction == new.left)[1::2].mean())
    assert (found["training_rows"], found["is_training_data"], found["notes"]) == (0, False, [])

    old.sample(frac=1, random_state=0).iloc[:, ::-1].to_parquet("again.parquet")
    assert "are the training data" in hedgerow("evaluate", name, "again.parquet", "--by", "joined").err
    mixed = hedgerow("evaluate", name, saved(pd.concat([old[:100], new])), "--json").json
    assert mixed["training_rows"] == 100
    assert [each["value"] for each in mixed["new_rows"]["scores"]] == pytest.approx(
        [each["value"] for each in found["scores"]]
    )
    kept = hedgerow("evaluations", name, "--json").json
    assert [each["is_training_data"] for each in kept] == [False, True, False] and kept[0]["scores"] == found["scores"]
    assert "again.parquet" in hedgerow("show", name).out
    assert "'lfet'" in hedgerow("evaluate", name, "rows.csv", "--target", "lfet", status=1).err
    assert "none of the model's classes" in hedgerow("evaluate", name, "rows.csv", "--target", "shop", status=1).err


def test_an_imported_version_gains_scores_a_report_and_a_reference(hedgerow, report_text, name):
    table = customers(900, 0).drop(columns=["secret", "left"])
    model = library.DecisionTreeRegressor(max_depth=4).fit(table[:300].drop(columns="age"), table.age[:300])
    library.save(model, "model.hedgerow")
    hedgerow("import", "model.hedgerow", name)
    assert "no reference" in hedgerow("drift", name).out and hedgerow("drift", name, "--json").json["drifted"] == []
    assert "--target" in hedgerow("evaluate", name, saved(table[300:600].assign(spare=1)), status=1).err
    assert "has gained" in hedgerow("evaluate", name, "rows.csv", "--target", "age").err
    shown = hedgerow("show", name, "--json").json
    expected = metrics.root_mean_squared_error(table.age[300:600], model.predict(table[300:600]))
    assert (shown["target"], shown["scores"]["rmse"]) == ("age", pytest.approx(expected))
    assert "Residuals" in report_text(name)
    hedgerow("predict", name, saved(table[600:].assign(income=table.income / 100)))
    eventually(lambda: hedgerow("drift", name, "--json").json["drifted"] == ["income"])
    assert "was imported" in hedgerow("retrain", name, "rows.csv", status=1).err


def test_drift_names_fresh_changes_by_their_effect_and_nothing_else(hedgerow, launch, name):
    launch(customers(2000, 0), "--calibrate")
    ordinary = customers(30_000, 0)
    answers = pd.DataFrame(
        hedgerow("predict", name, saved(ordinary.sort_values("income"))).rows, ordinary.sort_values("income").index
    )
    eventually(lambda: hedgerow("drift", name, "--json").json["rows"] == 30_000)
    quiet = hedgerow("drift", name, "--json").json
    assert quiet["drifted"] == [] and quiet["answers"]["problems"] == []
    accuracy = (answers.prediction.sort_index() == ordinary.left).mean()
    assert quiet["estimated_scores"]["accuracy"] == pytest.approx(accuracy, abs=0.03) and quiet["assumption"]

    broken = customers(1000, 2)
    hedgerow(
        "predict",
        name,
        saved(broken.assign(income=broken.income / 1000, noise=None, region=broken.region.replace("east", "west"))),
    )
    eventually(lambda: hedgerow("drift", name, "--json").json["rows"] == 31_000)
    found = hedgerow("drift", name, "--since", "2h", "--json").json
    problems = {each["column"]: each["problems"] for each in found["columns"] if each["problems"]}
    assert found["drifted"][0] == "income" and list(problems) == found["drifted"]
    assert (problems["income"], problems["noise"]) == (["moved"], ["gaps"])
    assert "unseen categories" in problems["region"] and len(problems) == 3
    assert "have no value" in hedgerow("drift", name).out and found["estimated_scores"]
    more = customers(3000, 3)
    hedgerow("predict", name, saved(more.assign(income=more.income / 1000)))
    eventually(lambda: hedgerow("drift", name, "--json").json["rows"] == 34_000)
    found = hedgerow("drift", name, "--json").json
    assert not found["estimated_scores"] and "'income' are unlike any in training" in found["notes"][0]
    assert hedgerow("drift", name, "--since", "2999-01-01", "--json").json["drifted"] == []
    assert "drift is unknown" in hedgerow("drift", name, "--since", "2999-01-01").out
    assert "6h" in hedgerow("drift", name, "--since", "yesterday", status=1).err
    assert hedgerow("traffic", name, "--json").json["versions"][0]["rows"] == 34_000
    assert "34000" in hedgerow("traffic", name).out.split()


@pytest.mark.parametrize("command", ["drift", "traffic"])
def test_a_time_without_a_zone_is_the_callers_and_not_the_servers(hedgerow, penguins, monkeypatch, command):
    midnight = pd.Timestamp.now("UTC").floor("D")
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "FAR-13")  # thirteen hours ahead of UTC
            time.tzset()
            since = hedgerow(command, penguins, "--since", f"{midnight.date()}T13:00", "--json").json["since"]
    finally:
        time.tzset()
    assert since == midnight.timestamp()


@pytest.mark.parametrize(("command", "kept_days"), [("drift", 7), ("traffic", 30)])
def test_a_period_starts_no_earlier_than_its_counts_are_kept(hedgerow, penguins, command, kept_days):
    since = hedgerow(command, penguins, "--since", "2020-01-01", "--json").json["since"]
    assert (time.time() - since) // (24 * 3600) == kept_days


def test_retraining_repeats_the_job_and_promotes_only_what_is_no_worse(hedgerow, launch, name):
    old = customers(600, 0).assign(w=2.0)
    first = launch(old, "--set", "n_estimators=30", "--weight", "w", "--min-recall", "0.9", "--seed", "7")
    new = customers(600, 1).assign(w=1.0, extra=1.5, joined=old.joined)
    both = pd.concat([old, new]).sample(frac=1, random_state=0)
    done = hedgerow("retrain", name, saved(both), "--promote", "--json").json
    assert done["live"] and done["comparison"]["rows"] == 240 and "neither" in done["comparison"]["reason"]
    for option in ("parameters", "weight", "min_recall", "seed", "algorithm"):
        assert done["spec"][option] == first["spec"][option]
    assert "retrained" in hedgerow("history", name).out and hedgerow("show", name, "--json").json["rows"] == 1200

    held = hedgerow(
        "retrain",
        name,
        saved(customers(900, 2).assign(w=1.0)),
        "--promote",
        "--set",
        "max_depth=1",
        "--set",
        "max_features=1",
        status=3,
    )
    assert "not promoted: it is worse beyond noise than version 2" in held.err
    scrambled = customers(900, 3).assign(w=1.0, left=customers(900, 4).left)
    assert "labels may be wrong" in hedgerow("retrain", name, saved(scrambled), "--threshold", 0.5, status=3).out
    assert {each["model"]: each for each in hedgerow("models", "--json").json}[name]["aliases"] == {"live": 2}
    assert "'age'" in hedgerow("retrain", name, saved(new.drop(columns="age")), status=1).err


@pytest.mark.parametrize("order", ["appended", "shuffled"])
def test_a_version_of_the_first_release_is_retrained_without_its_job(hedgerow, launch, name, stack, order):
    old = customers(500, 0).drop(columns="joined")
    job = launch(old, "--set", "n_estimators=20", "--set", "min_samples_leaf=1", "--folds", "3")["job"]
    with stack.store.connection.client() as redis:
        redis.delete(f"hedgerow:job:{job}")
        redis.hset(f"hedgerow:version:{name}:1", "supplement", '{"options": null, "has_reference": false}')
    both = pd.concat([old, customers(200, 1).drop(columns="joined")])
    rows = saved(both.sample(frac=1, random_state=0) if order == "shuffled" else both)
    done = hedgerow("retrain", name, rows, "--promote", "--json").json
    assert done["live"] and (done["spec"]["folds"], done["spec"]["parameters"]["n_estimators"]) == (3, 20)
    assert ("neither" if order == "appended" else "recorded score") in done["comparison"]["reason"]


def test_retraining_refuses_to_drop_an_input_that_callers_send(hedgerow, launch, name):
    launch(customers(300, 0), "--set", "n_estimators=10")
    refusal = hedgerow("retrain", name, saved(customers(300, 1)), "--ignore", "Joined", status=1).err
    assert "use train to leave out 'joined'" in refusal


def test_a_default_classifier_estimates_its_scores_without_labels(hedgerow, launch, name):
    launch(customers(200, 0), "--time-budget", "1", algorithm="auto")
    hedgerow("predict", name, saved(customers(100, 0)))
    eventually(lambda: hedgerow("drift", name, "--json").json["rows"] == 100)
    assert 0.5 < hedgerow("drift", name, "--json").json["estimated_scores"]["accuracy"] < 1


def test_canaries_shadows_and_notes_are_recorded_and_pruning_spares_versions_in_use(hedgerow, name, stack):
    table = customers(100, 0)
    with Client(stack.address) as client:
        for depth in range(1, 8):
            client.import_model(name, library.DecisionTreeClassifier(max_depth=depth).fit(table[["age"]], table.left))
    hedgerow("promote", name, 3, "--reason", "ticket 12")
    assert "now answers 10% of its calls" in hedgerow("promote", name, 4, "--share", 0.1).out
    assert "tries it" in hedgerow("delete", name, 4, status=1).err
    assert "at most 1" in hedgerow("promote", name, 4, "--share", 10, status=1).err
    assert "version 4 is the canary" in hedgerow("models").out
    before = {each["model"]: each for each in hedgerow("models", "--json").json}[name]["size_bytes"]
    assert hedgerow("prune", name, "--keep", 1, "--dry-run", "--json").json["deleted"] == [2, 5, 6]
    pruned = hedgerow("prune", name, "--keep", 1, "--json").json
    after = {each["model"]: each for each in hedgerow("models", "--json").json}[name]
    assert after["versions"] == [1, 3, 4, 7] and 0 < after["size_bytes"] == before - pruned["freed_bytes"]
    assert "in the background" in hedgerow("promote", name, 7, "--shadow").out
    assert "no longer the shadow" in hedgerow("rollback", name, "--reason", "enough").out
    assert hedgerow("rollback", name, "--json").json["version"] == 1
    assert [(each["action"], each["reason"]) for each in hedgerow("history", name, "--json").json[1:]] == [
        *[("promote", "ticket 12"), ("canary", ""), ("end canary", "")],
        *[("shadow", ""), ("end shadow", "enough"), ("rollback", "")],
    ]
    hedgerow("annotate", f"{name}@7", "--note", "deep <b>", "--tag", "team=risk", "--tag", "old")
    hedgerow("annotate", f"{name}@7", "--untag", "old")
    shown = hedgerow("show", f"{name}@7", "--json").json
    assert (shown["note"], shown["tags"]) == ("deep <b>", ["team=risk"])
