"""Small jobs beside long ones, on one real worker with one slot."""

import itertools
import json
import os
import signal
from types import SimpleNamespace

import psutil
import pytest

from hedgerow_services.training import express, submission
from hedgerow_services.training.express import MOST_PROCESSES
from tests.support import fleet as fleets
from tests.support.fleet import HeldJob, blobs
from tests.support.processes import eventually

LONG = {"n_estimators": 10**6}


@pytest.fixture
def held(fleet, tmp_path_factory):
    """Starts a job that runs until it is let go. The first takes the slot, and the others look small."""
    fleet.staffed(1)
    numbers = itertools.count()
    return lambda: HeldJob(fleet, tmp_path_factory.mktemp("job"), {"may_be_small": next(numbers) > 0})


def submit(store, *arguments, **options):
    return fleets.submit(store, *arguments, may_be_small=True, **options)


def children(fleet):
    return psutil.Process(fleet.workers[0].process.pid).children()


def test_small_jobs_pass_the_long_ones_that_run_and_wait_and_disturb_none(fleet, held, monkeypatch):
    running = held()
    running.pid()
    waiting = [
        submit(fleet.store, parameters=LONG),
        submit(fleet.store, grid={"sharpness": list(range(1, 500))}),
        submit(fleet.store, blobs(20_000), algorithm="auto"),
    ]
    monkeypatch.setattr(submission, "small_job_seconds", lambda *_: 10.0)  # so a busy machine gets none evicted
    small = [submit(fleet.store, model=f"small-{number}") for number in range(4)]
    assert [fleet.version(job).version for job in small] == [1] * 4
    assert [fleet.store.jobs.get(job.job).attempts for job in waiting] == [0, 0, 0]
    eventually(lambda: len(children(fleet)) == 1)  # the express process has gone, and its memory with it
    assert len(running.trace()) == 1
    running.assert_publishes_once(attempts=1)


def test_a_job_makes_the_same_model_beside_a_long_one_as_alone(fleet, held):
    options = {"algorithm": "forest", "parameters": {"n_estimators": 30}, "seed": 3}
    alone = fleet.run(model="alone", **options)
    held().pid()
    beside = fleet.run(model="beside", may_be_small=True, **options)
    assert beside.checksum == alone.checksum
    with fleet.store.connection.client() as client:
        assert json.loads(client.hget(f"hedgerow:job:{beside.job}", "layout"))["threads"] == 1


def test_a_freed_slot_goes_to_the_oldest_job_however_many_small_ones_wait(fleet, held):
    first = held()
    first.pid()
    long, *small = submit(fleet.store, parameters=LONG | {"fault": "hang"}), held(), held(), held(), held()
    small[0].pid()
    first.let_go()
    eventually(lambda: fleet.store.jobs.get(long.job).state == "running")
    assert first.pid() not in {job.pid() for job in small if (job.folder / "trace").exists()}


def test_jobs_that_only_looked_small_hold_nobody_up_and_lose_no_more_than_their_first_seconds(fleet, held):
    undisturbed = []
    for _ in range(MOST_PROCESSES):  # in the slot, and in every express process but the last
        undisturbed.append(held())
        undisturbed[-1].pid()
    assert fleet.version(submit(fleet.store, model="past-the-misjudged")).version == 1
    one_too_many = held()
    one_too_many.pid()
    assert fleet.version(submit(fleet.store, model="past-the-misjudged")).version == 2
    assert (one_too_many.record.state, len(children(fleet)) <= 1 + MOST_PROCESSES) == ("queued", True)
    for job in undisturbed:
        job.assert_publishes_once(attempts=1)
    one_too_many.assert_publishes_once(attempts=2)


@pytest.mark.parametrize(
    ("expected", "is_wanted", "spared", "evicted"), [(0.1, True, 2.9, 3.1), (5, True, 14, 16), (0.1, False, 29, 31)]
)
def test_a_job_is_evicted_sooner_if_another_waits(monkeypatch, expected, is_wanted, spared, evicted):
    monkeypatch.setattr(express, "time", clock := SimpleNamespace(monotonic=lambda: 0.0))
    (process := express.ExpressProcess()).start_job(expected)
    for seconds in (spared, evicted):
        clock.monotonic = lambda now=seconds: now
        process.evict_if_misjudged(is_wanted=is_wanted)
        assert process.is_evicted == (seconds == evicted)


def test_a_small_job_whose_process_dies_resumes_beside_the_long_one(fleet, held):
    long = held()
    long.pid()
    small = held()
    os.kill(small.pid(), signal.SIGKILL)
    small.expire_lease()
    small.pid(2)
    small.assert_publishes_once(attempts=2)
    long.assert_publishes_once(attempts=1)


def test_a_stopped_worker_hands_back_its_small_job_too(fleet, held):
    held().pid()
    small = held()
    process = psutil.Process(small.pid())
    fleet.workers[0].ask_to_stop()
    assert fleet.workers[0].process.wait(60) == 0
    assert not process.is_running()
    with fleet.store.connection.client() as client:
        assert (small.record.state, client.hget(f"hedgerow:job:{small.job}", "losses")) == ("queued", None)
