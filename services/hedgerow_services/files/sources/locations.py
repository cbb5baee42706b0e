"""From what the user names to the files that it stands for, in order."""

import errno
import glob
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import unquote

from hedgerow.errors import InputError
from hedgerow_services.files.sources.names import STANDARD_INPUT, Paths, listed, source_name

_SCHEME = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?\[]")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, repr=False)
class Location:
    """One file or database. Only its `name` may be shown, since its address may hold credentials."""

    address: str
    fetch: Callable[[IO[bytes]], None] | None = None  # writes the content of what is not a file on this machine
    is_postgresql: bool = False

    @property
    def name(self) -> str:
        return source_name(self.address)

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that its folders give, as in year=2024/part-0.parquet."""
        pairs = (folder.split("=", 1) for folder in self.name.split("/")[:-1] if "=" in folder[1:])
        return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}

    def open(self, stack: ExitStack) -> IO[bytes]:
        if self.fetch is None:
            return stack.enter_context(Path(self.address).open("rb"))
        return temporary_copy(self.fetch, stack)


def temporary_copy(write: Callable[[IO[bytes]], object], stack: ExitStack) -> IO[bytes]:
    """What `write` writes, in a file that has no name, so that nothing stays behind however the process ends."""
    file = stack.enter_context(TemporaryFile())  # noqa: SIM115
    write(file)
    file.seek(0)
    return file


@contextmanager
def errors_named(name: str) -> Iterator[None]:
    """Every error in reading a file gains its name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except UnicodeError:
        raise InputError(f"{name}: the text is not valid UTF-8: name its encoding with --encoding") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None


def locate(source: Paths, stack: ExitStack) -> list[Location]:
    """Each can be opened more than once while `stack` is open."""
    locations = []
    for given in listed(source):
        if not given:  # as from an unset variable. As a path it would be the current folder.
            raise InputError("the name of a file is empty")
        with errors_named(source_name(given)):
            locations += _locate(given, stack)
    if not locations:
        raise InputError("no file is given")
    return locations


def includes_file(source: Paths, file: Path) -> bool:
    """Whether reading `source` would read this file. Nothing is opened, so a pipe keeps its content."""
    for given in listed(source) if file.is_file() else ():
        with errors_named(source_name(given)):
            if (path := _local_path(given)) and any(map(file.samefile, _expanded(path))):
                return True
    return False


def _local_path(given: str) -> str | None:
    """None for standard input, and for what is not on this machine."""
    scheme, rest = _scheme_and_rest(given)
    by_scheme = {"": given, "file": unquote(rest), "sqlite": rest.removeprefix("/")}
    return None if given == STANDARD_INPUT else by_scheme.get(scheme)


def _scheme_and_rest(given: str) -> tuple[str, str]:
    scheme = _SCHEME.match(given)
    return (scheme[1].lower().partition("+")[0], given[scheme.end() :]) if scheme else ("", given)


def _locate(given: str, stack: ExitStack) -> list[Location]:
    if given == STANDARD_INPUT:
        return [_from_pipe(given, sys.stdin.buffer, stack)]
    if path := _local_path(given):
        return [_file_or_pipe(each, stack) for each in _expanded(path)]
    scheme, rest = _scheme_and_rest(given)
    match scheme:
        case "file" | "sqlite":
            raise InputError("the address names no file")
        case "postgres" | "postgresql":
            return [Location(f"postgresql://{rest}", is_postgresql=True)]
        case "http" | "https":
            from hedgerow_services.files.sources.web import download

            return [Location(given, partial(download, given))]
        case "s3" | "s3a":
            return _in_bucket(*rest.partition("/")[::2])
    raise InputError("an address must start with s3://, https://, http://, postgresql:// or sqlite://")


def _expanded(given: str) -> list[str]:
    """The files and pipes that a path stands for: itself, those of a folder, or those that match a pattern."""
    path = Path(given)
    if path.is_dir():
        inside = (each.relative_to(path).as_posix() for each in path.rglob("*") if each.is_file())
        return [str(path / name) for name in _tables(inside)]
    if path.exists():
        return [given]
    if not _WILDCARD.search(given):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    matches = _matches(glob.glob(given, recursive=True), given)  # noqa: PTH207
    return list(dict.fromkeys(each for match in matches for each in _expanded(match)))


def _file_or_pipe(given: str, stack: ExitStack) -> Location:
    path = Path(given)
    return Location(given) if path.is_file() else _from_pipe(given, stack.enter_context(path.open("rb")), stack)


def _from_pipe(given: str, pipe: IO[bytes], stack: ExitStack) -> Location:
    kept = temporary_copy(partial(shutil.copyfileobj, pipe), stack)

    def fetch(file: IO[bytes]) -> None:
        kept.seek(0)
        shutil.copyfileobj(kept, file)

    return Location(given, fetch)


def _in_bucket(name: str, key: str) -> list[Location]:
    from hedgerow_services.files.sources.s3 import Bucket

    bucket = Bucket(name)
    if wildcard := _WILDCARD.search(key):
        pattern, found = _key_pattern(key), bucket.keys(key[: wildcard.start()])
        keys = [key] if key in found else _matches(filter(pattern.fullmatch, found), key)
    elif key and not key.endswith("/") and bucket.has(key):
        keys = [key]
    else:
        folder = key and key.removesuffix("/") + "/"
        keys = [folder + name for name in _tables(each.removeprefix(folder) for each in bucket.keys(folder))]
    return [Location(f"s3://{name}/{key}", partial(bucket.download, key)) for key in keys]


def _key_pattern(pattern: str) -> re.Pattern[str]:
    """A glob as it works on a disk: only ** crosses folders, and a folder that matches brings its files."""
    meanings = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.findall(r"\*\*/?|\[!?[\w-]+\]|.", pattern.removesuffix("/"))
    parts = (meanings.get(each) or (each.replace("!", "^") if each[1:] else re.escape(each)) for each in pieces)
    return re.compile("".join(parts) + "(?:/.*)?")


def _matches(paths: Iterable[str], pattern: str) -> list[str]:
    """A hidden file or folder counts only if the pattern asks for it, as _raw/*.csv does."""
    asked = list(filter(_is_hidden, Path(pattern).parts))

    def is_wanted(path: str) -> bool:
        return all(any(fnmatchcase(name, each) for each in asked) for name in filter(_is_hidden, Path(path).parts))

    found = sorted(filter(is_wanted, paths), key=_natural_order)
    if not found:
        raise InputError("no file matches this pattern")
    return found


def _tables(paths: Iterable[str]) -> list[str]:
    """Of a folder's files, those that are Parquet by name if any is, or else all that are not hidden."""
    visible = sorted((path for path in paths if not any(map(_is_hidden, path.split("/")))), key=_natural_order)
    if not visible:
        raise InputError("there is no such file, and no folder of that name holds any")
    return [path for path in visible if path.endswith((".parquet", ".pq"))] or visible


def _is_hidden(name: str) -> bool:
    """As are _SUCCESS and .part-0.crc, which Spark writes, and the lock of an open workbook."""
    return name.startswith((".", "_", "~$")) and "=" not in name


def _natural_order(path: str) -> list[str | int]:
    """part-2 comes before part-10."""
    return [int(piece) if position % 2 else piece for position, piece in enumerate(re.split(r"([0-9]+)", path))]
