"""Who may call: tokens, hosts and origins."""

import pytest

from tests.support.http import send
from tests.support.servers import PREDICT_TOKEN, ROW

PREDICT, BODY = "/v1/models/fruit/predict", {"rows": [ROW]}
OPEN = {"/openapi.json", "/v2/health/live", "/v2/health/ready"}


def test_every_route_but_the_probes_needs_the_right_token(http):
    paths = http("/openapi.json", token=None).json["paths"]
    assert "/v1/models/{model}/predict" in paths
    for template, methods in paths.items():
        path, [method] = template.format(model="fruit", version=1, job="0" * 12), map(str.upper, methods)
        for token in (None, "wrong"):
            reply = http(path, method=method, token=token)
            expected = (200, None) if path in OPEN else (401, "Bearer")
            assert (reply.status, reply.headers["www-authenticate"]) == expected, path
        predicts = not path.startswith("/v1") or path.endswith(("predict", "signature", "schema", "openapi.json"))
        assert (http(path, method=method, token=PREDICT_TOKEN).status != 403) == predicts, path


def test_with_a_token_any_host_will_do_and_cors_is_off(http):
    headers = {"Host": "models.example.com", "Origin": "https://other.example.com"}
    replies = [http(PREDICT, BODY, headers), http(PREDICT, None, headers, method="OPTIONS")]
    assert [reply.status for reply in replies] == [200, 405]
    assert not any(name.startswith("access-control") for reply in replies for name in reply.headers)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "LOCALHOST:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "example.com"}, 403),
        ({"Host": "localhost.example.com"}, 403),
        ({"Host": "127.0.0.1.example.com:9"}, 403),
        ({"Host": "example.com", "Origin": "http://example.com"}, 403),
        ({"Host": "example.com", "Origin": "https://app.example.com"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:10"}, 403),
        ({"Origin": "https://app.example.com.example.org"}, 403),
        ({"Origin": "null"}, 403),
    ],
    ids=str,
)
def test_without_a_token_a_foreign_host_or_origin_is_refused(open_server, headers, status):
    for path, body in ((PREDICT, BODY), ("/v1/models", None), ("/openapi.json", None)):
        reply = send(open_server.http_port, path, body, headers, token=None)
        assert (reply.status, reply.headers["access-control-allow-origin"]) == (status, None)


@pytest.mark.parametrize("origin", ["https://app.example.com", "http://localhost:3000"])
def test_a_listed_origin_may_ask_first_and_read_answers_and_errors(open_server, origin):
    port, headers = open_server.http_port, {"Origin": origin}
    replies = [
        send(port, PREDICT, None, headers, method="OPTIONS"),
        *(send(port, PREDICT, b, headers) for b in (BODY, {})),
    ]
    assert [reply.status for reply in replies] == [200, 200, 400]
    assert {reply.headers["access-control-allow-origin"] for reply in replies} == {origin}
    assert "authorization" in replies[0].headers["access-control-allow-headers"]
    assert not any(reply.headers["access-control-allow-credentials"] for reply in replies)
