"""Real algorithms on the stack of `hedgerow up`, asked through the client."""

import numpy as np
import pytest

from hedgerow.model_file import loads
from tests.support.fleet import blobs
from tests.support.processes import eventually


def test_the_default_job_publishes_a_blend_within_the_limit_with_a_leaderboard(client):
    client.train(blobs(150), "y", "auto", folds=2, time_budget=3600, max_size_bytes=20_000)
    version = client.describe("auto")
    best, *others = version.leaderboard
    assert (best.outcome, best.algorithm, best.size_bytes) == ("best", version.algorithm, len(client.export("auto")))
    assert best.latency_us > 0 and best.size_bytes <= 20_000
    assert any(line.outcome.endswith("% of the blend") for line in others)
    assert (version.algorithm, version.rows, version.scored_rows) == ("auto", 150, 150)
    assert version.scores["log_loss"] < version.baseline["log_loss"]


def test_the_server_and_the_exported_file_label_by_the_threshold_chosen_on_validation_rows(client):
    options = {"algorithm": "boosting", "calibrate": True, "positive_class": "no", "min_recall": 0.98}
    client.train(blobs(), "y", "cautious", validation=blobs(1000, seed=1), **options)
    version, rows = client.describe("cautious"), blobs(2000, seed=2)
    truth, served = rows.pop("y"), client.predict("cautious", rows)
    assert (version.scored_on, version.calibrated, version.threshold < 0.4) == ("validation rows", True, True)
    assert ((served.predictions == "no") == (served.probabilities[:, 0] > version.threshold)).all()
    assert (served.predictions == loads(client.export("cautious")).predict(rows)).all()
    assert np.mean(served.predictions[truth == "no"] == "no") == pytest.approx(0.98, abs=0.02)


def test_a_forest_reports_progress_and_stops_when_cancelled(client):
    job = client.train(blobs(2000), "y", "endless", parameters={"n_estimators": 1_000_000}, wait=False).job
    eventually(lambda: (record := client.job(job)).progress > 0.02 and record.note not in ("fitting", ""))
    assert client.cancel(job).state == "cancelled"
    assert client.train(blobs(), "y", "endless", algorithm="forest").version == 1
