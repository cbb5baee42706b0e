"""Refuse a fit that the machine's memory cannot hold."""

from hedgerow.errors import InsufficientMemoryError
from hedgerow.memory import memory_shortage


def require_fit_memory(n_bytes: float, what: str, remedy: str) -> None:
    """The settings are the cause, so the error is the user's, and a search passes on to its next candidate."""
    if shortage := memory_shortage(n_bytes):
        raise InsufficientMemoryError(f"{what} {shortage}: {remedy}")
