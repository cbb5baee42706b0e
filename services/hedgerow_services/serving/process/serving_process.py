"""One serving process: a runtime and its transports, from the first bind to the last drained call."""

import asyncio
import logging
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Protocol

from hedgerow_services.allocator import keep_freed_buffers
from hedgerow_services.errors import ConfigurationError
from hedgerow_services.serving.grpc.server import GrpcServer
from hedgerow_services.serving.runtime.runtime import Health, Runtime
from hedgerow_services.serving.settings import Endpoint, ServerSettings

_log = logging.getLogger(__name__)

# The event loop gives up the GIL several times in each call, and waits this long for it whenever another thread is
# running Python. The default is 5 ms.
_SWITCH_SECONDS = 0.0001


class Listener(Protocol):
    """The server of one transport. It runs on the process's event loop."""

    async def start(self) -> None:
        """Raises `ConfigurationError` if it cannot listen."""

    async def show_health(self, state: Health) -> None:
        """Called before `start`, and after each change."""

    async def stop(self, drain_seconds: float) -> None:
        """Stop listening, and give the calls under way this long to end. It may never have started."""


class ServingProcess:
    """`shared_folder` is given to each of several processes that share a port."""

    def __init__(self, settings: ServerSettings, endpoint: Endpoint, shared_folder: Path | None = None) -> None:
        self._settings, self._endpoint, self._shares_port = settings, endpoint, shared_folder is not None
        self.runtime = Runtime(settings, endpoint, shared_folder)
        self.stopping = asyncio.Event()
        self._closing = ExitStack()

    async def run(self, *, is_replacement: bool = False) -> None:
        """Serve until `stopping` is set, as SIGTERM and SIGINT do, and then finish the calls under way.

        A replacement for a dead process listens only once it is ready, however long Redis keeps it waiting. Until then
        the kernel gives every connection to the processes that can answer.
        """
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.stopping.set)
        sys.setswitchinterval(_SWITCH_SECONDS)
        keep_freed_buffers()
        listeners = self._listeners()
        following = asyncio.create_task(self._start_and_follow(listeners, is_replacement))
        following.add_done_callback(lambda _: self.stopping.set())
        async with self.runtime.recording_traffic():
            await self.stopping.wait()
            following.cancel()
            self.runtime.start_draining()
            await asyncio.gather(*(listener.stop(self._settings.drain_seconds) for listener in listeners))
        with self._closing, suppress(asyncio.CancelledError):
            await following

    def _listeners(self) -> list[Listener]:
        """gRPC is last, so that whoever finds it ready finds HTTP listening too."""
        grpc = GrpcServer(self.runtime, self._endpoint, self._settings.max_message, shares_port=self._shares_port)
        if (http := self._endpoint.http) is None:
            return [grpc]
        # A server without HTTP needs none of their imports.
        from hedgerow_services.serving.console.application import Console
        from hedgerow_services.serving.http.server import HttpServer

        server = HttpServer(self.runtime, self._settings, http, shares_port=self._shares_port)
        console = Console(self.runtime, self._settings, self._endpoint)
        server.router.mount("Console", console)
        self._closing.callback(console.close)
        return [server, grpc]

    async def _start_and_follow(self, listeners: list[Listener], is_replacement: bool) -> None:
        if is_replacement:
            await self.runtime.become_ready(waits_if_unfit=True)
        await _show(self.runtime.health, listeners)
        for listener in listeners:
            await listener.start()
        if not is_replacement:
            await self.runtime.become_ready(waits_if_unfit=False)
            await _show(self.runtime.health, listeners)
        endpoint = self._endpoint
        where = {"address": endpoint.address, "http": endpoint.http and endpoint.http.url}
        _log.info("ready", extra=where | {"tls": bool(endpoint.key_and_certificate)})
        self._make_ready_file()
        async for health in self.runtime.follow_store():
            await _show(health, listeners)

    def _make_ready_file(self) -> None:
        try:
            if file := self._settings.ready_file:
                file.touch()
        except OSError as error:
            raise ConfigurationError(f"HEDGEROW_READY_FILE cannot be written: {error.strerror}") from None


async def _show(health: Health, listeners: list[Listener]) -> None:
    for listener in listeners:
        await listener.show_health(health)
