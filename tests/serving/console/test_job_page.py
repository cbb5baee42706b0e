"""A job's page while the test itself plays the worker."""

from hedgerow_services.cli.summary import leaders_line
from hedgerow_services.store.records import Standing
from hedgerow_services.training.heartbeat import Heartbeat
from tests.support.console import signed_in
from tests.support.fleet import blobs
from tests.support.processes import eventually
from tests.support.servers import TOKEN


def test_a_running_jobs_leaderboard_reaches_the_client_and_the_page_and_goes_with_its_leader(server, client):
    job = client.train(blobs(), "y", "m", wait=False).job
    lines = [Standing(algorithm="network", parameters={"width": 64}, score=0.25, outcome="61% of the blend")]
    with Heartbeat(server.store.leases.lead_next("worker"), lambda: None) as heartbeat:
        heartbeat.show_leaderboard("log_loss", lines)
        assert eventually(lambda: client.job(job).leaderboard) == lines
        assert leaders_line(client.job(job)) == "log_loss so far: network 0.25"
        page = signed_in(server.http_port, TOKEN)(f"/jobs/{job}").body.decode()
        assert "By log_loss" in page and "61% of the blend" in page
    assert (client.job(job).state, client.job(job).leaderboard) == ("queued", [])
