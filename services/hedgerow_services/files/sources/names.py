"""What a source is called in messages, without its credentials. This imports nothing heavy."""

import os
import re
from collections.abc import Sequence
from typing import TypeAlias

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""A file, a folder, a glob, an address or a database; or a list of them."""

STANDARD_INPUT = "-"

# An address that has been through `Path` has one slash. Where ? is a wildcard, there are no parameters.
_USER = re.compile(r"(?:(?<=://)|(?<=\w\w:/)(?!/))(?:[^/:]*:.*|[^/]*)@", re.DOTALL)
_PARAMETERS = re.compile(r"\b(?!(?:s3a?|file|sqlite):)(\w\w+:/[^?#;]*)[?#;].*", re.DOTALL | re.IGNORECASE)
_PASSWORD = re.compile(r"(?i)(password|pwd)\s*=.*", re.DOTALL)


def names_files(given: object) -> bool:
    """Whether something names where rows are, rather than holding them."""
    if isinstance(given, list | tuple):
        return bool(given) and all(isinstance(each, str | os.PathLike) for each in given)
    return isinstance(given, str | os.PathLike)


def listed(source: Paths) -> list[str]:
    return [os.fspath(each) for each in ([source] if isinstance(source, str | os.PathLike) else source)]


def without_credentials(address: str) -> str:
    """An address without its user, its password and its parameters, which may hold a token or a signature."""
    if (user := _USER.search(address)) and set("?#;") & set(user[0]):  # the @ may be a password's or a parameter's
        return f"{address[: user.start()]}..."
    return _PASSWORD.sub(r"\1=...", _PARAMETERS.sub(r"\1", _USER.sub("", address)))


def source_name(source: Paths) -> str:
    first, *others = listed(source) or ["no file"]
    name = "standard input" if first == STANDARD_INPUT else without_credentials(first)
    return f"{name} and {len(others)} more" if others else name
