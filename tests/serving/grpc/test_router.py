"""Tokens, limits, deadlines and reflection, over gRPC."""

import queue

import grpc
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from hedgerow_services import Client
from hedgerow_services.client.channel import SERVER_METHODS, DeadlineError, LimitError
from hedgerow_services.errors import UnavailableError
from tests.support.processes import eventually, free_port
from tests.support.servers import (
    PREDICT_TOKEN,
    ROW,
    TOKEN,
    fruit,
    unique_name,
)


@pytest.mark.parametrize(
    ("token", "code", "allowed"),
    [
        ("", "UNAUTHENTICATED", {"Check", "List", "Watch"}),
        (TOKEN[:-1], "UNAUTHENTICATED", {"Check", "List", "Watch"}),
        (PREDICT_TOKEN, "PERMISSION_DENIED", {"Check", "List", "Watch", "Predict", "PredictStream", "GetSignature"}),
    ],
)
def test_every_method_needs_the_right_token(channel, token, code, allowed):
    passed = set()
    for method in SERVER_METHODS:
        call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
        try:
            next(call(iter([b""]), metadata=[("authorization", f"Bearer {token}")] if token else None))
        except grpc.RpcError as failure:
            if failure.code().name == code:
                continue
        passed.add(method.name)
    assert passed == allowed


def test_the_standard_protocol_needs_a_token_too(channel):
    for method in ("ModelInfer", "ModelMetadata", "ModelReady", "ServerMetadata"):
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            channel.unary_unary(f"/inference.GRPCInferenceService/{method}")(b"")


def test_reflection_describes_the_services(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    assert {"hedgerow.v1.Prediction", "hedgerow.v1.Training", "hedgerow.v1.Models"} <= set(database.get_services())
    assert database.FindFileContainingSymbol("hedgerow.v1.PredictRequest").package == "hedgerow.v1"


def test_requests_past_the_limits_are_refused(client):
    [too_many] = client.predict_stream("fruit", [fruit(3_001)[0]])
    assert isinstance(too_many, LimitError) and "at most 3,000" in str(too_many)
    with pytest.raises(LimitError):
        client.predict("fruit", ROW | {"colour": "x" * 2**23})
    with pytest.raises(LimitError, match="HEDGEROW_MAX_IMPORT"):
        client.import_model(unique_name(), bytes(8) + b'{"' + bytes(2**22))  # it starts as a model file does


def test_calls_in_flight_are_limited_and_health_is_not(server, client):
    eventually(lambda: server.metrics().get(("hedgerow_calls_in_flight",)) == 0)
    feeds = [queue.Queue() for _ in range(64)]
    streams = [client.predict_stream("fruit", iter(feed.get, None)) for feed in feeds]
    try:
        for feed, stream in zip(feeds, streams, strict=True):
            feed.put(ROW)
            next(stream)
        with pytest.raises(LimitError, match="64 calls are in flight"):
            client.predict("fruit", ROW)
        assert client.is_ready()
    finally:
        for feed, stream in zip(feeds, streams, strict=True):
            feed.put(None)
            list(stream)
    assert client.predict("fruit", ROW).version == 1


def test_a_deadline_is_honoured_and_an_absent_server_is_named(server, client, short_pauses):
    with server.paused(), pytest.raises(DeadlineError):
        client.predict("fruit", ROW, timeout=0.1)
    with Client(f"127.0.0.1:{free_port()}") as lost, pytest.raises(UnavailableError, match="hedgerow up"):
        lost.models()
