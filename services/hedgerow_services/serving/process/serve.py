"""`hedgerow serve`."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import uvloop

from hedgerow_services.errors import ConfigurationError
from hedgerow_services.logs import configure_logs
from hedgerow_services.serving.process.metrics_page import serve_metrics
from hedgerow_services.serving.process.supervisor import Supervisor
from hedgerow_services.serving.settings import Endpoint, ServerSettings, endpoint_of


def serve(
    host: str | None = None, port: int | None = None, processes: int | None = None, http_port: int | None = None
) -> None:
    """Serve until SIGTERM or SIGINT. What is not given comes from the environment."""
    given: dict[str, Any] = {"host": host, "processes": processes, "http_port": http_port}
    settings = ServerSettings(**{name: value for name, value in given.items() if value is not None})
    endpoint = endpoint_of(settings, port)
    ports = [each for each in (endpoint, endpoint.http) if each]
    for each in ports:
        _require_free_port(each)
    configure_logs(settings.log_level)
    if settings.processes == 1:
        # A supervisor needs none of its imports.
        from hedgerow_services.serving.process.serving_process import ServingProcess

        process = ServingProcess(settings, endpoint)
        serve_metrics(settings, process.runtime.snapshot)
        uvloop.run(process.run())
    else:
        supervisor = Supervisor(settings, endpoint)
        with ExitStack() as reserved:
            for each in ports:
                reserved.enter_context(_reserved_port(each))
            serve_metrics(settings, supervisor.snapshot)
            supervisor.run()


def _require_free_port(endpoint: Endpoint) -> None:
    """Listen for a moment without sharing. Servers that agree to share a port would otherwise split its calls."""
    try:
        socket.create_server((endpoint.ip, endpoint.port), family=_family(endpoint)).close()
    except OSError as error:
        raise ConfigurationError(f"cannot listen on {endpoint.address}: {os.strerror(error.errno or 0)}") from None


@contextmanager
def _reserved_port(endpoint: Endpoint) -> Iterator[None]:
    """Hold the port without listening, so that another server finds it taken while our processes are starting."""
    with socket.socket(_family(endpoint)) as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # to bind beside an earlier run's connections
        holder.bind((endpoint.ip, endpoint.port))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        yield


def _family(endpoint: Endpoint) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in endpoint.ip else socket.AF_INET
