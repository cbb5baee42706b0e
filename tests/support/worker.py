"""A real worker that also knows the test algorithms, and that shares the parts of a job of 200 rows."""

import pytest

from hedgerow_services.settings import Settings
from hedgerow_services.training import sharing
from hedgerow_services.training.worker import run_worker
from tests.support.algorithms import register

if __name__ == "__main__":
    patch = pytest.MonkeyPatch()
    register(patch)
    patch.setattr(sharing, "_LEAST_COST_TO_SHARE", 2000)
    run_worker(Settings())
