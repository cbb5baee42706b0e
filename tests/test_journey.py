"""Every algorithm gives the same answers fitted in the library, saved and loaded, trained as a job, and over gRPC."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow.catalogue import build
from hedgerow.model_file import loads
from tests.support.servers import fruit
from tests.support.small_models import CASES, outputs
from tests.support.tables import reviews

KINDS = ["text", "date", "duration", "time", "category"]


def gappy_fruit(n_rows, seed):
    table, kinds, prices = fruit(n_rows, seed)
    gaps = np.random.default_rng(seed).random((2, n_rows)) < 0.1
    table = table.assign(size=table["size"].mask(gaps[0]), colour=table["colour"].mask(gaps[1]))
    return table, {"classification": kinds, "regression": prices}


TRAINING, TARGETS = gappy_fruit(200, 0)
NEW, TRUTH = gappy_fruit(100, 1)
NEW.loc[0, "colour"] = "unseen"


@pytest.mark.parametrize(("algorithm", "task"), CASES)
def test_the_answers_are_the_same_all_the_way(client, tmp_path, stopped_clock, algorithm, task):
    parameters = {"n_estimators": 100} if algorithm == "boosting" else {}  # or else its job would choose its own
    limits = {"time_budget": 3600} if algorithm == "auto" else {}  # the worker's clock runs, and must not end the fit
    fitted = build(algorithm, task, {"random_state": 3, **parameters, **limits}).fit(TRAINING, TARGETS[task])
    expected = outputs(fitted, NEW)
    assert fitted.score(NEW, TRUTH[task]) > {"classification": 0.5, "regression": 0.3}[task]  # guessing: 1/3 and 0

    hedgerow.save(fitted, tmp_path / "model")
    np.testing.assert_array_equal(outputs(hedgerow.load(tmp_path / "model"), NEW), expected)

    name = f"journey-{algorithm}-{task}"
    table = TRAINING.assign(y=TARGETS[task])
    job = client.train(table, "y", name, algorithm=algorithm, parameters=parameters, seed=3, **limits)
    version = client.describe(name)
    assert (job.version, version.algorithm, version.task) == (1, algorithm, task)
    np.testing.assert_array_equal(outputs(loads(client.export(name)), NEW), expected)
    metric = "accuracy" if task == "classification" else "r2"
    assert version.scores[metric] > version.baseline[metric] + 0.1
    assert client.report(name)["importances"]["columns"][0] in ("size", "count")

    records = NEW.astype(object).where(NEW.notna(), None).to_dict("records")
    for rows, count in ((NEW, len(NEW)), (records, len(NEW)), (records[0], 1)):
        served = client.predict(name, rows)
        if task == "classification":
            assert served.predictions.tolist() == fitted.predict(NEW)[:count].tolist()
        numbers = served.predictions if task == "regression" else served.probabilities
        # Kernel models sum in float32, in an order that depends on the size of the batch.
        np.testing.assert_allclose(numbers, expected[:count], atol=1e-4)
        assert served.unseen["colour"].tolist() == [0]


def every_kind_of_column(n_rows, seed):
    """The target is the sum of one effect from each column."""
    rng = np.random.default_rng(seed)
    table, verdicts = reviews(n_rows, seed=seed)
    hours, minutes, shop = rng.integers(24, size=n_rows), rng.integers(300, size=n_rows), rng.integers(120, size=n_rows)
    days = pd.to_timedelta(rng.integers(365, size=n_rows), "D") + pd.to_timedelta(hours, "h")
    table = table[["review"]].assign(
        at=(pd.Timestamp("2024-01-01") + days).tz_localize("Asia/Kolkata"),
        took=pd.to_timedelta(minutes, "min"),
        opens=[dt.time(hour, 30) for hour in hours[::-1]],
        shop=[f"S{number}" for number in shop],
    )
    return table, 1.0 * (verdicts == "good") + (hours >= 12) + (minutes > 100) + (hours[::-1] > 8) + shop % 2


@pytest.mark.parametrize("algorithm", ["boosting", "svm"])
def test_text_and_times_mean_the_same_all_the_way(client, tmp_path, algorithm):
    (table, y), (new, truth) = every_kind_of_column(1500, 0), every_kind_of_column(50, 1)
    fitted = build(algorithm, "regression", {"random_state": 0}).fit(table, y)
    assert fitted.score(new, truth) > 0.7
    table.assign(y=y).to_csv(tmp_path / "train.csv", index=False)
    new.to_csv(tmp_path / "new.csv", index=False)
    for name, rows in {"typed": table.assign(y=y), "written": tmp_path / "train.csv"}.items():
        name = f"kinds-{algorithm}-{name}"
        client.train(rows, "y", name, algorithm=algorithm, task="regression", parameters=fitted.get_params())
        assert [column.kind for column in client.describe(name).columns] == KINDS
        assert set(client.report(name)["importances"]["columns"]) == set(table)
        records = new.to_dict("records")
        for asked in (new, tmp_path / "new.csv", records, new.astype(str).to_dict("records")):
            np.testing.assert_allclose(client.predict(name, asked).predictions, fitted.predict(new), atol=1e-3)
        assert client.predict(name, records[0]).predictions == pytest.approx(fitted.predict(new)[:1], abs=1e-3)
