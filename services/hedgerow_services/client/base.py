"""What each group of a client's methods builds on: its one connection."""

import os
from collections.abc import Iterable
from typing import Any, Self

from grpc_health.v1 import health_pb2

from hedgerow_services.client.channel import GrpcTarget
from hedgerow_services.client.connection import Connection
from hedgerow_services.errors import HedgerowError
from hedgerow_services.messages import record_fields


def name_list(names: Iterable[str]) -> list[str]:
    """A string is one name, and not its letters."""
    return [names] if isinstance(names, str) else list(names)


class BaseClient:
    """`Client` describes the arguments."""

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: bool | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        timeout: float = 120,
    ) -> None:
        self._connection = Connection(GrpcTarget(address, token, tls, tls_ca), timeout)

    def close(self) -> None:
        """Close the connection, which ends any call that is under way. Leaving a `with` block does this too.

        Examples
        --------
        >>> Client().close()
        """
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def is_ready(self) -> bool:
        """Ask whether the server answers, and has loaded its live models.

        Returns
        -------
        bool
            False, and not an error, if it cannot be reached.

        Examples
        --------
        >>> client.is_ready()
        True
        """
        try:
            reply = self._connection.call("Check", health_pb2.HealthCheckRequest())
        except HedgerowError:
            return False
        return bool(reply.status == reply.SERVING)

    def _call(self, method: str, request: Any) -> dict[str, Any]:
        return record_fields(self._connection.call(method, request))
