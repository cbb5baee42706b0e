"""Callers who send too much or oddly, and callers who leave."""

import json
import socket
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPResponse

import pytest

from tests.support.http import send
from tests.support.processes import eventually
from tests.support.servers import ROW, TOKEN, fruit

PREDICT = "/v1/models/fruit/predict"
BODY = json.dumps({"rows": [ROW]}).encode()
MAX_MESSAGE = 2**23


def head(*headers, length=None):
    lines = [f"POST {PREDICT} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {TOKEN}", *headers]
    return "\r\n".join([*lines, *([f"Content-Length: {length}"] if length else []), "", ""]).encode()


WHOLE = head(length=len(BODY)) + BODY


@contextmanager
def connected(server, sent=b""):
    with socket.create_connection(("127.0.0.1", server.http_port), timeout=60) as connection:
        connection.sendall(sent)
        yield connection


def reply_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, json.load(response)


def calls(server, code):
    return server.metrics().get(("hedgerow_calls_total", code, "Predict"), 0)


def in_flight(server):
    return server.metrics()["hedgerow_calls_in_flight",]


def test_an_oversized_body_is_refused_before_it_is_sent(server):
    for headers in ([], ["Expect: 100-continue"]):
        with connected(server, head(*headers, length=MAX_MESSAGE + 1)) as connection:
            assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_caller_who_sends_an_oversized_body_anyway_gets_to_read_the_refusal(http):
    assert http(PREDICT, b" " * (MAX_MESSAGE + 1)).status == 413
    assert http(PREDICT, iter([b" " * 2**20] * 9)).status == 413  # in chunks, with no length


def test_a_body_may_come_in_chunks_or_after_a_go_ahead(server, http):
    assert http(PREDICT, iter([BODY[:5], BODY[5:]])).status == 200
    with connected(server, head("Expect: 100-continue", length=len(BODY))) as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(BODY)
        assert reply_on(connection)[0] == 200


def test_an_offer_of_http2_is_declined_and_the_body_is_read(server):
    offer = head("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAA", length=len(BODY))
    with connected(server) as connection:
        for pieces in ([offer + BODY], [offer, BODY]):
            for piece in pieces:
                connection.sendall(piece)
            assert reply_on(connection)[0] == 200


def test_pipelined_requests_are_answered_in_turn_up_to_a_limit(server):
    with connected(server, WHOLE * 20 + head("Connection: close", length=len(BODY)) + BODY) as connection:
        assert connection.makefile("rb").read().count(b'"predictions"') == 21
    with suppress(ConnectionError), connected(server, WHOLE * 1000) as connection:
        assert connection.makefile("rb").read().count(b'"predictions"') < 1000


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
        (b"\x16\x03\x01 hello", 400),
        (b"GET /\xff HTTP/1.1\r\n\r\n", 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 400),
        (head("Transfer-Encoding: chunked", length=5), 400),
        (head("Transfer-Encoding: chunked") + b"zz\r\n", 400),
        (b"GET /v2 HTTP/1.1\r\nA: " + b"a" * 33_000, 431),
        (head("Transfer-Encoding: chunked") + b"1\r\n{\r\n0\r\n" + b"A: b\r\n" * 11_000, 431),
    ],
    ids=["http2", "tls", "path", "connect", "two lengths", "chunk", "headers", "trailers"],
)
def test_what_is_not_a_request_is_refused_in_json(server, sent, status):
    with connected(server, sent) as connection:
        found, reply = reply_on(connection)
    assert found == status and reply["error"]


def test_the_limits_on_calls_and_connections_hold(open_server):
    with ExitStack() as stack, open_server.client() as client:
        client.signature("fruit")
        with open_server.paused():
            for _ in range(4):
                stack.enter_context(connected(open_server, head(length=5000)))
            fifth = stack.enter_context(connected(open_server, WHOLE))
            *_, last = (stack.enter_context(connected(open_server)) for _ in range(12))
        assert reply_on(fifth) == (429, {"error": "4 calls are in flight already", "code": "RESOURCE_EXHAUSTED"})
        assert reply_on(last)[1]["error"] == "16 connections are open already"
    eventually(lambda: not in_flight(open_server))


def test_bodies_under_way_share_one_cap_on_memory_that_small_calls_pass(server, http):
    before, most = calls(server, "RESOURCE_EXHAUSTED"), head(length=MAX_MESSAGE) + b" " * (MAX_MESSAGE - 1)
    with ExitStack() as stack:
        for _ in range(17):
            stack.enter_context(connected(server, most))
        eventually(lambda: calls(server, "RESOURCE_EXHAUSTED") > before)
        assert http(PREDICT, BODY).status == 200
    eventually(lambda: not in_flight(server))
    for _ in range(17):
        assert http(PREDICT, BODY.ljust(MAX_MESSAGE)).status == 200


def test_a_deadline_or_a_callers_leaving_ends_the_call(server, http):
    late, gone = calls(server, "DEADLINE_EXCEEDED"), calls(server, "CANCELLED")
    slow = {"rows": fruit(3000)[0].to_dict("records"), "extras": {"contributions": True}}
    reply = http(PREDICT, slow, {"Hedgerow-Timeout": "0.001"})
    assert (reply.status, reply.json["code"]) == (504, "DEADLINE_EXCEEDED")
    with connected(server, head(length=len(body := json.dumps(slow).encode())) + body[:-1]) as leaving:
        eventually(lambda: in_flight(server) == 1)
        with server.paused():
            leaving.sendall(body[-1:])
            leaving.close()
    eventually(lambda: (calls(server, "DEADLINE_EXCEEDED"), calls(server, "CANCELLED")) == (late + 1, gone + 1))
    statuses = [http(PREDICT, BODY, {"Hedgerow-Timeout": text}).status for text in ("60", "1e300", "0", "nan", "soon")]
    assert statuses == [200, 200, 400, 400, 400]


def test_calls_are_counted_and_logged_as_over_grpc_and_nothing_else_is_logged(server, open_server):
    before = calls(open_server, "OK")
    assert send(open_server.http_port, PREDICT, BODY).status == send(open_server.http_port, "/v1/jobs").status == 200
    assert calls(open_server, "OK") == before + 1
    eventually(lambda: any(entry.get("method") == "ListJobs" for entry in open_server.logs()))
    for entry in (*server.logs(), *open_server.logs()):
        assert entry["logger"].startswith("hedgerow") and entry["event"] not in ("call failed", "loop failing")
