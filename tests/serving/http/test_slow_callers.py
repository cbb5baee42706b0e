"""Callers who keep the server waiting.

The server counts time by its checks. Here the callers share its event loop, so a busy machine holds up both alike.
"""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from unittest import mock

import pytest
import uvloop

from hedgerow_services.serving.http import server as server_module
from hedgerow_services.serving.http.router import Route
from hedgerow_services.serving.runtime.gate import Gate, Role
from hedgerow_services.serving.settings import Endpoint, ServerSettings
from tests.support.processes import PATIENCE, free_port

CHECK_SECONDS, MAX_MESSAGE = 0.005, 2**24


def head(length):
    return b"POST /v1/echo HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length


async def echo(_, call):
    await call.reply(await call.body())


@asynccontextmanager
async def impatient_server():
    """Its gate, and a function that connects to it and sends some bytes. A caller may fall 50 checks behind."""
    gate, endpoint = Gate(None, None, 100), Endpoint("127.0.0.1", free_port(), None, None, None)
    settings = ServerSettings(stall_seconds=50 * CHECK_SECONDS, max_message=MAX_MESSAGE)
    server = server_module.HttpServer(mock.Mock(gate=gate), settings, endpoint, shares_port=False)
    server.router.add(Route("POST", "/v1/echo", "Echo", Role.PREDICT, echo))

    async def connect(sent):
        reader, writer = await asyncio.open_connection(endpoint.ip, endpoint.port)
        stack.callback(lambda: writer.transport.abort())  # a writer that nothing holds would close itself
        writer.write(sent)
        return reader, writer

    async with asyncio.timeout(PATIENCE), AsyncExitStack() as stack:
        stack.enter_context(mock.patch.object(server_module, "_CHECK_SECONDS", CHECK_SECONDS))
        stack.push_async_callback(server.stop, 0)
        await server.start()
        yield gate, connect


async def status_on(reader):
    reply = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(int(reply.partition(b"content-length: ")[2].split()[0]))
    return int(reply.split()[1])


async def send_in_pieces(writer, piece, count):
    for _ in range(count):
        if writer.is_closing():
            raise ConnectionResetError
        writer.write(piece)
        await asyncio.sleep(CHECK_SECONDS)


async def timed_out(gate, count):
    while gate.times["Echo"].failures["DEADLINE_EXCEEDED"] < count:
        await asyncio.sleep(CHECK_SECONDS)
    return gate.times["Echo"].failures["DEADLINE_EXCEEDED"] == count and not gate.in_flight


def test_slow_senders_are_cut_off_and_an_idle_connection_is_not():
    async def scenario():
        async with impatient_server() as (gate, connect):
            idle, again = await connect(head(2) + b"{}")
            assert await status_on(idle) == 200
            silent, in_head, in_body = [(await connect(sent))[0] for sent in (b"", b"POST /v1/e", head(5000))]
            for length, piece in ((5000, b" "), (MAX_MESSAGE + 1, b" " * 5000)):  # the second is refused at once
                with pytest.raises(ConnectionError):
                    await send_in_pieces((await connect(head(length)))[1], piece, 1000)
            assert await silent.read() == b""
            assert [await status_on(reader) for reader in (in_head, in_body)] == [408, 408]
            again.write(head(2) + b"{}")
            assert await status_on(idle) == 200 and await timed_out(gate, 2)

    uvloop.run(scenario())


def test_a_sender_who_keeps_the_pace_may_take_longer():
    async def scenario():
        async with impatient_server() as (_, connect):
            reader, writer = await connect(head(100 * 500))
            await send_in_pieces(writer, b" " * 500, 100)
            assert await status_on(reader) == 200

    uvloop.run(scenario())


def test_a_caller_who_does_not_read_is_cut_off():
    async def scenario():
        async with impatient_server() as (gate, connect):
            reader, _ = await connect(head(MAX_MESSAGE) + bytes(MAX_MESSAGE))
            assert await reader.readline() == b"HTTP/1.1 200 OK\r\n"
            assert await timed_out(gate, 1)

    uvloop.run(scenario())
