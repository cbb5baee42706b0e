"""Running Redis, a worker and a server together, and starting again any that dies."""

import ipaddress
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import Any

import psutil

from hedgerow_services.errors import ConfigurationError, UnavailableError
from hedgerow_services.local.private_redis import exclusive_home, private_redis
from hedgerow_services.local.processes import Service
from hedgerow_services.local.redis_log import NO_AUTOMATIC_REWRITES, RedisLog
from hedgerow_services.serving.settings import ServerSettings, endpoint_of
from hedgerow_services.settings import Settings
from hedgerow_services.store.store import Store

_HOST = "127.0.0.1"
_USUAL_HTTP_PORT = 8051
_POLL_SECONDS = 0.05
_RESTART_SECONDS = 1.0
_STOP_SECONDS = 15.0


def run_up(settings: Settings, port: int | None = None, on_ready: Callable[[str, str], object] | None = None) -> None:
    """Run the stack until Ctrl-C, SIGTERM or SIGHUP. `on_ready` is given its gRPC address and its URL."""
    try:
        with _supervised(settings, port, _USUAL_HTTP_PORT) as supervisor:
            address, url = supervisor.address, supervisor.url
            print(
                f"Hedgerow is ready at {address}, with its data in {settings.home}. Ctrl-C stops it.", file=sys.stderr
            )
            print(f"The console and the HTTP API are at {url}", file=sys.stderr)
            if on_ready:
                on_ready(address, url)
            threading.Event().wait()
    except KeyboardInterrupt:
        print("Hedgerow has stopped.", file=sys.stderr)


@contextmanager
def running_stack(settings: Settings, port: int | None = None) -> Iterator[str]:
    """The address of a stack that is ready, for as long as the context lasts. Port 0 means any free port.

    It serves HTTP if the settings have a port for that.
    """
    with _supervised(settings, port, None) as supervisor:
        yield supervisor.address


@contextmanager
def _supervised(settings: Settings, port: int | None, usual_http_port: int | None) -> Iterator["_StackSupervisor"]:
    settings = settings.model_copy(update=dict.fromkeys(["redis_url", "redis_password", "redis_password_file"]))
    with _signals_interrupt(), exclusive_home(settings), ThreadPoolExecutor(1, "supervisor") as thread:
        supervisor = _StackSupervisor(settings, _free_port(settings.port if port is None else port), usual_http_port)
        supervising = thread.submit(supervisor.run)
        try:
            while not supervisor.ready.wait(_POLL_SECONDS):
                if supervising.done():
                    supervising.result()
            yield supervisor
        finally:
            supervisor.stopping.set()


class _StackSupervisor:
    """Everything is started and stopped from the one thread that calls `run`, which no signal interrupts.

    Where the settings have no HTTP port, `usual_http_port` is taken if it is free, and otherwise any.
    """

    def __init__(self, settings: Settings, port: int, usual_http_port: int | None) -> None:
        given: dict[str, Any] = dict(settings) | {"http_port": None}  # which is settled below
        endpoint = endpoint_of(ServerSettings(**given), port)
        self._endpoint = endpoint._replace(ip=_HOST) if ipaddress.ip_address(endpoint.ip).is_unspecified else endpoint
        self.address = self._endpoint.address
        # Unlike a call to the port, a file needs no trust in a certificate, and cannot be another server's answer.
        self._ready_file = settings.redis_folder / "server-ready"
        self.ready, self.stopping = threading.Event(), threading.Event()
        self._settings, self._store, self._port = settings, Store(settings), port
        self._log = RedisLog(settings.redis_folder, self._store.connection)
        self._obstacle = ""  # what last kept Redis from starting again
        self.http_port = usual_http_port if settings.http_port is None else settings.http_port
        self._settle_http_port()
        self._redis, self._server = self._new_redis(), self._new_server()
        self._worker = self._new_role("worker", "worker")

    @property
    def url(self) -> str:
        assert self.http_port is not None
        return self._endpoint._replace(port=self.http_port).url

    @property
    def _roles(self) -> list[Service]:
        return [self._server, self._worker]

    def run(self) -> None:
        try:
            self._end_stray_redis()
            self._ready_file.unlink(missing_ok=True)
            for service in (self._redis, *self._roles):
                service.start()
            while not (self.stopping.wait(_POLL_SECONDS) or self._is_ready()):
                pass
            self._log.maintain()
            self.ready.set()
            while not self.stopping.wait(_RESTART_SECONDS):
                if not self._redis.is_running:
                    self._restart_redis()
                self._log.maintain()
                for service in self._roles:
                    if not service.is_running:
                        print(f"Starting {service.name} again, as it has stopped.", file=sys.stderr)
                        service.start()
        finally:
            self._store.connection.close()
            for group in (self._roles, [self._redis]):  # Redis last, so that a running job can be handed back
                for service in group:
                    service.ask_to_stop()
                for service in group:
                    service.await_stop(self._settings.shutdown_seconds + _STOP_SECONDS)

    def _settle_http_port(self) -> bool:
        """Whether the port has changed. One that was asked for never does."""
        if (before := self.http_port) is None:
            return False
        if self._settings.http_port:
            _free_port(before, "--http-port")
            return False
        with suppress(ConfigurationError):
            if before not in (0, self._port) and _free_port(before):
                return False
        self.http_port = next(port for port in map(_free_port, repeat(0)) if port != self._port)
        return True

    def _new_server(self) -> Service:
        http = [] if self.http_port is None else ["--http-port", str(self.http_port)]
        return self._new_role("server", "serve", "--port", str(self._port), *http)

    def _new_role(self, role: str, *command: str) -> Service:
        environment = os.environ | self._settings.as_environment() | {"HEDGEROW_READY_FILE": str(self._ready_file)}
        return Service(f"the {role}", [sys.executable, "-m", "hedgerow_services", *command], environment)

    def _new_redis(self) -> Service:
        """The program is looked for each time, since the one that ran before may have been removed."""
        if not self._log.make_room():
            raise ConfigurationError(f"the disk of {self._settings.home} is full: Redis needs a few megabytes to start")
        return private_redis(self._settings, **NO_AUTOMATIC_REWRITES)

    def _restart_redis(self) -> None:
        self._redis.kill()
        try:
            self._redis = self._new_redis()
        except (ConfigurationError, OSError) as error:
            if str(error) != self._obstacle:
                print(f"Redis has stopped, and cannot start yet: {error}", file=sys.stderr)
            self._obstacle = str(error)
        else:
            print("Starting Redis again, as it has stopped.", file=sys.stderr)
            self._obstacle = ""
            self._redis.start()

    def _end_stray_redis(self) -> None:
        """A supervisor that was killed may have left its Redis on this home's socket, which a second must not join."""
        with suppress(UnavailableError), self._store.connection.client() as client:
            stray = client.info("server")["process_id"]
            client.shutdown()
            with suppress(psutil.Error):
                psutil.Process(stray).wait(_STOP_SECONDS)

    def _is_ready(self) -> bool:
        for service in (self._redis, *self._roles):
            if not service.is_running:
                if service is self._server:
                    _free_port(self._port)  # names the cause, if another process has taken the port meanwhile
                    if self._settle_http_port():  # as when two stacks start at once
                        self._server = self._new_server()
                        self._server.start()
                        return False
                log = self._settings.redis_folder / "redis.log" if service is self._redis else "its message above"
                raise ConfigurationError(f"{service.name} stopped while starting: see {log}")
        try:
            has_worker = self._store.jobs.counts()["workers"] > 0
        except UnavailableError:
            return False
        return has_worker and self._ready_file.exists()


def _free_port(port: int, option: str = "--port") -> int:
    try:
        with socket.create_server((_HOST, port)) as listener:
            return int(listener.getsockname()[1])
    except (OSError, OverflowError):
        raise ConfigurationError(f"port {port} is in use or not allowed: choose another with {option}") from None


@contextmanager
def _signals_interrupt() -> Iterator[None]:
    """Make the first signal to stop act as Ctrl-C does, and later ones wait for the clean-up that it began."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if on_main_thread else []
    if on_main_thread and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
