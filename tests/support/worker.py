"""A real worker that knows the test algorithms, shares the parts of 200 rows, finds 1,000 large, and waits less."""

import os
import time

import pytest

from hedgerow.ensembles.bagging.base import Bagged
from hedgerow_services.settings import Settings
from hedgerow_services.training import cost, express, heartbeat, sharing, spilling, worker
from tests.support.algorithms import register


def needing_company(fit_part, trace):
    """While the file `trace` exists, each part notes "pid rows" there, and waits for a second process to do so."""

    def traced(model, data, members, progress, **options):
        if trace.exists():
            with trace.open("a") as file:
                print(os.getpid(), len(data), file=file)
            while len(set(trace.read_text().split()[::2])) < 2:
                progress.report(0)
                time.sleep(0.02)
        return fit_part(model, data, members, progress, **options)

    return traced


def main():
    patch, settings = pytest.MonkeyPatch(), Settings()
    register(patch)
    patch.setattr(express, "_OVERRUN_SECONDS", 0.25)
    patch.setattr(heartbeat, "BEAT_SECONDS", 0.05)
    patch.setattr(heartbeat, "_SECONDS_TO_STOP", 0.5)
    patch.setattr(worker, "BEAT_SECONDS", 0.05)
    patch.setattr(worker, "SWEEP_SECONDS", 0.05)
    patch.setattr(worker, "_LONG_JOB_SECONDS", 0.1)
    patch.setattr(cost, "_LEAST_COST_TO_SHARE", 2000)
    patch.setattr(sharing, "_MOST_CELLS_BESIDE_RESULTS", 1500)
    patch.setattr(spilling, "_MOST_BYTES_IN_MEMORY", 1500 * 8)
    patch.setattr(Bagged, "fit_part", needing_company(Bagged.fit_part, settings.home / "parts"))
    worker.run_worker(settings)


if __name__ == "__main__":
    main()
