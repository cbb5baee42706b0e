"""Sessions, other sites, the predict-only token, and uploads, over plain HTTP."""

import gzip
import re
from functools import partial
from html import unescape
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

import hedgerow
from hedgerow_services.serving.console import access
from hedgerow_services.serving.console.access import _signature
from hedgerow_services.serving.runtime.errors import OverLimitError
from tests.support.console import OWN_PAGE, signed_in, visit
from tests.support.processes import eventually
from tests.support.servers import PREDICT_TOKEN, TOKEN, fruit, fruit_forest, running_server, served

SCRIPT = {"Hedgerow-Script": "1"}
MARKUP = "<img src=x onerror=alert(1)>\"'"


@pytest.fixture(scope="module")
def manager(server):
    return signed_in(server.http_port, TOKEN)


@pytest.fixture
def other_server(server):
    """On the same Redis, with the same tokens."""
    with running_server(server.store.settings) as other:
        yield other


@pytest.fixture
def two_versions(client):
    name = served(client, fruit_forest())
    client.import_model(name, fruit_forest(1))
    return name


def confirmed(reply):
    return {"state": unescape(re.search(r'name="state" value="(.*?)"', reply.body.decode())[1])}


def test_the_token_is_asked_for_once_and_the_wanted_page_follows(server):
    stranger = partial(visit, server.http_port, "")
    assert stranger("/models/fruit?page=1").headers["location"] == "/sign-in?next=%2Fmodels%2Ffruit%3Fpage%3D1"
    wrong = stranger("/sign-in", {"token": "guess"})
    assert wrong.status == 401 and "set-cookie" not in wrong.headers
    right = stranger("/sign-in", {"token": TOKEN, "next": "/models/fruit?page=1"})
    cookie = right.headers["set-cookie"]
    assert right.headers["location"] == "/models/fruit?page=1"
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKEN not in cookie
    assert visit(server.http_port, cookie.partition(";")[0], "/models/fruit").status == 200
    assert visit(server.http_port, cookie.partition(";")[0], "/v1/models").status == 401


@pytest.mark.parametrize("wanted", ["//example.invalid", "/\\example.invalid", "https://example.invalid", "/\t/a"])
def test_signing_in_never_leads_to_another_site(wanted, server):
    assert visit(server.http_port, "", "/sign-in", {"token": TOKEN, "next": wanted}).headers["location"] == "/"


def test_a_session_that_has_expired_or_been_altered_opens_nothing(server):
    def status(session):
        return visit(server.http_port, f"hedgerow-session-{server.http_port}={session}", "/watch").status

    lasting, expired = "any.9999999999", "any.1000"
    assert status(f"{lasting}.{_signature(TOKEN, lasting)}") == 200
    for session in (f"{expired}.{_signature(TOKEN, expired)}", f"{lasting}.{_signature(TOKEN, expired)}", "", "é.é"):
        assert status(session) == 303


def test_signing_out_ends_that_session_on_every_server_and_no_other(server, manager, other_server):
    cookie = visit(server.http_port, "", "/sign-in", {"token": TOKEN}).headers["set-cookie"].partition(";")[0]
    here = partial(visit, server.http_port, cookie)
    there = partial(visit, other_server.http_port, cookie.replace(f"{server.http_port}=", f"{other_server.http_port}="))
    assert [each("/watch").status for each in (here, there, manager)] == [200, 200, 200]
    assert "Max-Age=0" in here("/sign-out", {}).headers["set-cookie"]
    assert [each("/watch").status for each in (here, there, manager)] == [303, 303, 200]


def test_wrong_tokens_are_limited_for_each_address_and_for_a_minute(monkeypatch):
    monkeypatch.setattr(access, "time", clock := SimpleNamespace(monotonic=lambda: 100.0))
    wrong = access.WrongTokens()
    for _ in range(10):
        wrong.check("first")
        wrong.count("first")
    wrong.check("second")
    with pytest.raises(OverLimitError):
        wrong.check("first")
    clock.monotonic = lambda: 160.0
    wrong.check("first")


@pytest.mark.parametrize(
    "headers",
    [{}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}],
    ids=["unsaid", "hidden", "another port", "another subdomain"],
)
def test_a_post_from_another_site_changes_nothing(headers, manager, two_versions, client, server):
    path = f"/models/{two_versions}/promote?version=2"
    form = confirmed(manager(path))
    assert manager(path, form, headers).status == 403 and client.describe(two_versions).version == 1
    assert manager(path, form, {"Origin": f"http://127.0.0.1:{server.http_port}"}).status == 303
    assert client.describe(two_versions).version == 2


def test_a_predict_only_token_tries_models_and_changes_nothing(manager, two_versions, client, server):
    guest, root = signed_in(server.http_port, PREDICT_TOKEN), f"/models/{two_versions}"
    assert guest("/").headers["location"] == "/try"
    assert b'class="answer"' in guest(f"{root}/try?cell.size=1").body
    for path in (f"{root}/promote?version=2", f"{root}/delete?version=2", f"{root}/delete"):
        assert guest(path, confirmed(manager(path)) | {"confirmation": two_versions}).status == 403
    for path in ("/train", f"/train/{'0' * 32}", "/jobs/any/cancel", f"{root}/rollback"):
        assert guest(path, b"a,b").status == 403
    for path in (root, f"{root}/versions/1", f"{root}/versions/1/report.html", "/train", "/watch"):
        assert guest(path).status == 403
    assert client.describe(two_versions).version == 1 and client.describe(f"{two_versions}@2")


def test_a_change_is_refused_if_the_model_is_no_longer_as_its_page_said(manager, two_versions, client):
    path = f"/models/{two_versions}/promote?version=2"
    form = confirmed(manager(path))
    client.promote(two_versions, client.import_model(two_versions, fruit_forest(2)).version)
    reply = manager(path, form)
    assert reply.status == 409 and b"has changed since" in reply.body and client.describe(two_versions).version == 3


def test_every_page_has_a_strict_policy_and_names_stay_text(manager, client):
    table, kinds, _ = fruit()
    table = table.rename(columns={"colour": MARKUP}).replace({"red": MARKUP})
    model = hedgerow.RandomForestClassifier(n_estimators=2).fit(table, [MARKUP + kind for kind in kinds])
    name = served(client, model)
    client.import_model(name, fruit_forest())
    root, row = f"/models/{name}", urlencode({f"cell.{MARKUP}": MARKUP})
    showing = [f"{root}/try?{row}", f"{root}/compare", f"{root}/promote?version=2", f"{root}/versions/1?wait"]
    showing += [f"{path}?{urlencode({key: MARKUP})}" for path, key in (("/", "find"), ("/train", "name"))]
    for path in [*showing, root, f"{root}/delete", "/watch", "/nowhere"]:
        reply = manager(path)
        page, policy = reply.body.decode(), reply.headers["content-security-policy"]
        assert reply.status == (404 if path == "/nowhere" else 200), path
        assert "default-src 'none'" in policy and "unsafe" not in policy and "frame-ancestors 'none'" in policy
        assert "<img src=x" not in page and not re.search(r"<style| style=|<script>|(src|href)=\"(http|//)", page)
        assert "&lt;img src=x" in page or path not in showing


def test_a_bad_cell_is_named_and_the_form_keeps_what_was_typed(manager):
    reply = manager("/models/fruit/try?cell.size=tall&cell.count=3")
    assert reply.status == 400 and b"column &#39;size&#39;" in reply.body
    assert b'aria-invalid="true" value="tall"' in reply.body and b'value="3"' in reply.body


def test_a_row_that_is_typed_in_counts_neither_as_traffic_nor_toward_drift(manager, client):
    name, (table, kinds, _) = served(client, fruit_forest()), fruit()
    client.evaluate(name, table, target=kinds)  # which gives it a reference
    assert manager(f"/models/{name}/try", {"cell.size": "1000"}).status == 200
    client.predict(name, table[:2])
    assert eventually(lambda: client.drift(name).rows) == client.traffic(name).versions[0].rows == 2


def test_a_column_whose_name_has_a_line_break_takes_the_value_that_a_browser_sends(manager, client):
    name = served(client, hedgerow.DecisionTreeRegressor().fit({"net\nweight": [1, 2, 3]}, [10.0, 10.0, 77.0]))
    assert b"<bdi>77</bdi>" in manager(f"/models/{name}/try", {"cell.net\r\nweight": "3"}).body


def test_saving_a_note_keeps_its_lines_and_a_tag_with_a_comma(manager, two_versions, client):
    client.annotate(two_versions, add_tags=["a, b", "c"])
    manager(f"/models/{two_versions}/versions/1", {"note": "one\r\ntwo", "tags": "a, b, c"})
    assert ((record := client.describe(two_versions)).note, record.tags) == ("one\ntwo", ["a, b", "c"])


def test_a_file_is_only_ever_its_own_bytes(manager, tmp_path):
    (tmp_path / "private.csv").write_text("secret,y\n1,2\n")
    form = manager(f"/train?{urlencode({'file': tmp_path / 'private.csv'})}", b"shown,y\n1,2\n").body.decode()
    page = manager(form).body
    assert b"shown" in page and b"secret" not in page
    assert manager("/train/..").status == manager(f"/train/{'0' * 32}").status == 404


def test_uploads_are_limited_and_leave_nothing_behind(server, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    with running_server(server.store.settings, max_upload="100kB") as limited:
        manager = signed_in(limited.http_port, TOKEN)
        for body in (b"1" * 200_000, iter([b"1" * 60_000] * 2)):  # with its length, and without
            reply = manager("/train?file=big.csv", body, OWN_PAGE | SCRIPT)
            assert reply.status == 413 and b"big.csv is larger than the 100 kB" in reply.body
        assert not list(scratch.glob("hedgerow-uploads-*/*"))
        packed = manager(manager("/train?file=small.gz", gzip.compress(b"1,2\n" * 2_000_000)).body.decode())
        assert packed.status == 400 and b"small.gz: " in packed.body and bytes(scratch) not in packed.body
    assert not list(scratch.glob("hedgerow-uploads-*"))


def test_after_too_many_wrong_tokens_even_the_right_one_must_wait(other_server):
    earlier, stranger = signed_in(other_server.http_port, TOKEN), partial(visit, other_server.http_port, "", "/sign-in")
    eventually(lambda: stranger({"token": "mistyped"}).status == 429)
    reply = stranger({"token": TOKEN})
    assert reply.status == 429 and b"try again in a minute" in reply.body and "set-cookie" not in reply.headers
    assert earlier("/watch").status == 200
