"""The clients that commands use, each imported only when it is needed."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hedgerow_services import Client
    from hedgerow_services.client.manager import Manager


def connect() -> "Client":
    """For commands that send rows."""
    from hedgerow_services import Client

    return Client()


def manage() -> "Manager":
    """For those that do not, and so start without NumPy."""
    from hedgerow_services.client.manager import Manager

    return Manager()
