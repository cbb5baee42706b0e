"""Jobs on real workers and a real Redis that are killed, paused and stopped."""

import os
import signal
from collections import Counter

import psutil
import pytest

from hedgerow_services.training.packing import unpack
from tests.support.fleet import HeldJob, blobs, submit, upload
from tests.support.processes import eventually


def test_a_job_says_that_no_worker_is_alive_and_runs_when_one_comes(fleet, tmp_path):
    held = HeldJob(fleet.staffed(0), tmp_path)
    assert held.record.state == "queued"
    assert "no worker is alive" in held.record.note
    fleet.staffed(1)
    eventually(lambda: held.record.note == "held up")
    assert 0 < held.record.progress < 1
    held.assert_publishes_once(attempts=1)


def test_a_job_whose_message_was_lost_still_runs(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr("hedgerow_services.training.broker.wake", lambda *_: None)
    HeldJob(fleet.staffed(1), tmp_path).assert_publishes_once(attempts=1)


def test_a_job_resumes_after_its_child_is_killed(fleet, tmp_path):
    held = HeldJob(fleet.staffed(1), tmp_path)
    os.kill(held.pid(), signal.SIGKILL)
    held.expire_lease()
    assert held.pid(2) != held.pid(1)
    held.assert_publishes_once(attempts=2)


def test_a_job_that_keeps_killing_workers_fails_with_the_reason(fleet, tmp_path):
    held = HeldJob(fleet.staffed(1), tmp_path, fault="die")
    for attempt in (1, 2, 3):
        held.pid(attempt)
        held.expire_lease()
    record = fleet.ended(held)
    assert (record.state, record.attempts, len(held.trace())) == ("failed", 3, 3)
    assert "died or fell silent 3 times" in record.error
    assert fleet.run(model="after-poison").version == 1


def test_an_unforeseen_error_fails_the_job_once_and_quotes_no_data(fleet, tmp_path):
    record = fleet.ended(HeldJob(fleet.staffed(1), tmp_path, fault="raise"))
    assert (record.state, record.attempts, record.error) == ("failed", 1, "internal error: KeyError in _misbehave")


@pytest.mark.parametrize("fault", [None, "hang"])
def test_cancelling_frees_the_worker_even_from_work_that_never_yields(fleet, tmp_path, fault):
    held = HeldJob(fleet.staffed(1), tmp_path, fault=fault)
    held.pid()
    assert fleet.store.jobs.cancel(held.job).state == "cancelled"
    assert fleet.run(model=f"after-cancel-{fault}").version == 1
    assert held.record.state == "cancelled"
    assert fleet.store.models.find(held.model) is None


def test_a_job_past_its_time_limit_fails_and_frees_the_worker(fleet, tmp_path):
    record = fleet.ended(HeldJob(fleet.staffed(1), tmp_path, {"time_limit": 0.5}))
    assert (record.state, record.error) == ("failed", "it ran past its time limit of 0.5 s")
    assert fleet.run(model="after-limit").version == 1


def test_a_job_and_all_that_was_acknowledged_survive_a_killed_redis(fleet, tmp_path):
    version = fleet.staffed(1).run(model="before-crash")
    content = fleet.store.models.content(version)
    running = HeldJob(fleet, tmp_path)
    running.pid()
    queued = submit(fleet.store, model="queued-in-crash")
    fleet.redis.kill()
    fleet.redis.start()
    assert eventually(lambda: fleet.store.models.content(version)) == content
    running.assert_publishes_once(attempts=1)
    assert fleet.version(queued).version == 1


def test_finished_parts_survive_the_death_of_the_leader(fleet, tmp_path):
    held = HeldJob(fleet.staffed(1), tmp_path, n_estimators=40, wait_from=39)
    os.kill(held.pid(40), signal.SIGKILL)
    held.expire_lease()
    held.assert_publishes_once(attempts=2)
    starts = Counter(member for _, member, _ in held.trace())
    assert (starts[0], starts[20], starts[39]) == (1, 1, 2)


def test_workers_share_parts_and_the_part_of_a_killed_helper_is_done_again(fleet, tmp_path):
    held = HeldJob(fleet.staffed(2), tmp_path, n_estimators=40)
    pids = {held.pid(1), held.pid(2)}
    [helper] = [pid for pid in pids if f":{psutil.Process(pid).ppid()}:" not in held.record.worker]
    os.kill(helper, signal.SIGKILL)
    held.expire_helpers_lease()
    held.assert_publishes_once(attempts=1)
    assert sorted(Counter(member for _, member, _ in held.trace()).values()) == [1] * 39 + [2]


def test_an_idle_worker_is_asked_to_read_the_table_before_there_is_work_on_it(fleet, tmp_path):
    held = HeldJob(fleet.staffed(2), tmp_path, n_estimators=40)
    held.pid(2)
    with fleet.store.connection.client() as client:
        results = eventually(lambda: client.hvals(f"hedgerow:part-results:{held.job}"))  # no member can finish yet
        assert [unpack(client.hget(b"hedgerow:blob:" + blob, "content:0")) for blob in results] == [(200, [])]
    held.assert_publishes_once(attempts=1)


def test_a_helper_of_disjoint_bagging_reads_only_its_own_rows(fleet, tmp_path):
    options = {"dataset": upload(fleet.store, blobs(400))}
    held = HeldJob(fleet.staffed(1), tmp_path, options, n_estimators=4, disjoint=True)
    held.pid()
    with fleet.store.connection.client() as client:  # the leader has loaded the table; nobody else can
        assert client.hdel(f"hedgerow:blob:{options['dataset']}", "0:0")
    fleet.staffed(2)
    assert held.pid(2) != held.pid(1)
    held.assert_publishes_once(attempts=1)
    assert sorted((member, rows) for _, member, rows in held.trace()) == [(member, 100) for member in range(4)]


def test_a_job_renews_its_lease_for_as_long_as_it_runs(fleet, tmp_path):
    held = HeldJob(fleet.staffed(2), tmp_path)
    held.pid()
    with fleet.store.connection.client() as client:
        seen = set()
        eventually(lambda: seen.update(client.zrange("hedgerow:leases", 0, -1, withscores=True)) or len(seen) > 3)
    assert len(held.trace()) == 1
    held.assert_publishes_once(attempts=1)


def test_a_paused_worker_that_wakes_late_cannot_publish(fleet, tmp_path):
    held = HeldJob(fleet.staffed(2), tmp_path)
    sleeper = fleet.worker_of(held.pid())
    os.killpg(sleeper.process.pid, signal.SIGSTOP)
    try:
        held.expire_lease()
        held.pid(2)
        held.assert_publishes_once(attempts=2)
    finally:
        os.killpg(sleeper.process.pid, signal.SIGCONT)
    fleet.workers.sort(key=lambda worker: worker is not sleeper)
    assert fleet.staffed(1).run(model="after-pause").version == 1  # so the sleeper is done with its stale job
    assert fleet.store.models.get(held.model).versions == [1]


def test_another_worker_resumes_the_job_of_a_killed_one_once_its_lease_has_run_out(fleet, tmp_path):
    fleet.staffed(0).add_worker(lease_seconds=0.5, max_attempts=1000)  # on a busy machine, it expires early too
    held = HeldJob(fleet, tmp_path)
    killed = fleet.worker_of(first := held.pid())
    killed.process.kill()
    killed.process.wait()
    successor = fleet.add_worker(max_attempts=1000)
    eventually(lambda: held.trace()[-1][0] != first)
    held.let_go()
    assert fleet.version(held).version == 1 and held.record.attempts > 1
    fleet.cancel_all()
    successor.kill()


def test_a_stopped_worker_hands_its_job_back_and_leaves_no_process(fleet, tmp_path):
    held = HeldJob(fleet.staffed(1), tmp_path)
    child = psutil.Process(held.pid())
    worker = fleet.worker_of(child.pid)
    worker.ask_to_stop()
    assert worker.process.wait(60) == 0
    assert not child.is_running()
    assert (held.record.state, fleet.store.jobs.counts()["workers"]) == ("queued", 0)
    fleet.staffed(1)
    held.assert_publishes_once(attempts=2)


def test_a_job_whose_offer_of_a_part_was_lost_in_a_failover_still_ends(fleet, tmp_path):
    held = HeldJob(fleet.staffed(1), tmp_path, n_estimators=40)
    held.pid()
    with fleet.store.connection.client() as client:
        assert client.hdel(f"hedgerow:part-work:{held.job}", client.rpop(f"hedgerow:open-parts:{held.job}"))
    held.assert_publishes_once(attempts=2)
    assert sorted(member for _, member, _ in held.trace()) == list(range(40))
