"""Tokens and certificates, as both the client and the server read them from their settings."""

import re
from pathlib import Path

from pydantic import SecretStr

from hedgerow_services.errors import ConfigurationError

_TOKEN = re.compile(r"[!-~]+")  # what a header can carry


def read_setting_file(path: Path, setting: str) -> bytes:
    try:
        return path.expanduser().read_bytes()
    except OSError as error:
        raise ConfigurationError(f"{setting} cannot be read: {error.strerror}") from None


def read_token(token: SecretStr | None, file: Path | None, setting: str) -> str | None:
    """The token that is given, or else the one in `file`. An empty file is an error, and never means no token."""
    if token is not None:
        text = token.get_secret_value()
    elif file is not None:
        setting += "_FILE"
        text = read_setting_file(file, setting).decode("utf-8-sig", errors="replace")
    else:
        return None
    if not _TOKEN.fullmatch(text.strip()):
        raise ConfigurationError(f"{setting} must hold a token of ASCII letters, digits and punctuation")
    return text.strip()
