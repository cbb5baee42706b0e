"""What was stored in format 1 opens in this release."""

import json

import numpy as np

from hedgerow.storage.model_file import loads
from hedgerow_services.probes import check_probes
from tests.store.snapshot import ROWS, restore
from tests.support.fleet import started_fleet


def test_the_stored_snapshot_predicts_rolls_back_and_finishes_its_queued_job(tmp_path):
    with started_fleet(tmp_path) as fleet:
        answers, models = restore(fleet.store), fleet.store.models
        fleet.store.connection.check()
        assert (models.get("m").versions, models.version("m").threshold) == ([1, 2], 0.3)
        for number, expected in enumerate(answers, 1):
            version = models.version("m", number)
            model = loads(models.content(version))
            np.testing.assert_allclose(model.predict_proba(ROWS), expected)
            check_probes(model, json.loads(models.probes(version)))
        assert models.rollback("m").version == 1
        jobs = fleet.store.jobs.recent()
        assert [job.state for job in jobs] == ["queued", "succeeded", "succeeded"]
        assert fleet.staffed(1).version(jobs[0]).version == 3
