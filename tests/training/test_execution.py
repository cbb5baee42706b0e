"""An error of a helping worker never fails the job."""

import resource
from collections import Counter
from functools import partial

import psutil
import pytest

from tests.support.fleet import HeldJob, blobs, upload
from tests.support.processes import eventually


def await_part_for_the_leader(fleet, held):
    """The leader may take it at once, so the sign is that the helper has been sent away."""
    with fleet.store.connection.client() as client:
        eventually(lambda: client.keys(f"hedgerow:helper-backoff:{held.job}:*") or held.record.is_final)


def spare_the_leader(held):
    (held.folder / f"leader-{eventually(lambda: held.record.worker).split(':')[1]}").touch()


@pytest.mark.parametrize("fault", ["memory", "raise", "die"])
def test_the_leader_does_the_part_that_a_helper_failed_at(fleet, tmp_path, fault):
    held = HeldJob(fleet.staffed(2), tmp_path, n_estimators=40, fault=fault, spares_leader=True)
    spare_the_leader(held)
    if fault == "die":
        eventually(lambda: not all(psutil.pid_exists(pid) for pid, _, _ in held.trace()))
        held.expire_helpers_lease()
    await_part_for_the_leader(fleet, held)
    held.assert_publishes_once(attempts=1)
    assert sorted(Counter(pid for pid, _, _ in held.trace()).values()) == [1, 40]  # the helper tried only once


def test_a_candidate_is_not_dropped_because_a_helper_lacks_the_memory_for_it(fleet, tmp_path):
    search = {"grid": {"sharpness": [0.5, 1.0, 2.0]}}
    held = HeldJob(fleet.staffed(2), tmp_path, search, fault="refuse", spares_leader=True)
    spare_the_leader(held)
    await_part_for_the_leader(fleet, held)
    held.let_go()
    assert [line.outcome for line in fleet.version(held).leaderboard] == ["best", "finished", "finished"]


def test_a_helper_without_room_for_the_table_hands_its_part_back(fleet, tmp_path):
    held = HeldJob(fleet.staffed(1), tmp_path, {"dataset": upload(fleet.store, blobs(1000))}, n_estimators=40)
    leader = held.pid()
    fleet.add_worker(partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000, 20_000)))  # the table takes 24,000
    await_part_for_the_leader(fleet, held)
    held.assert_publishes_once(attempts=1)
    assert {pid for pid, _, _ in held.trace()} == {leader}
    fleet.staffed(1)


def test_an_error_that_is_the_jobs_own_ends_it_though_a_helper_meets_it_too(fleet, tmp_path):
    record = fleet.ended(HeldJob(fleet.staffed(2), tmp_path, n_estimators=40, fault="memory"))
    assert (record.state, record.attempts, record.error) == ("failed", 1, "the worker ran out of memory")
