"""Writing batches of answers as CSV, JSON Lines, one JSON document or Parquet, without holding them all."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Literal, TypeAlias

import polars as pl

OutputFormat: TypeAlias = Literal["csv", "jsonl", "parquet"]

_SUFFIXES: dict[str, OutputFormat] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_FORMULA = r"^(?:[\t\r]|\s*[-=+@])"
_SIGNED_NUMBER = r"^[-+](?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"


def format_of(path: Path | None) -> OutputFormat:
    return _SUFFIXES.get(path.suffix.lower(), "csv") if path else "csv"


@contextmanager
def destination(path: Path | None) -> Iterator[IO[bytes]]:
    """Standard output, or a file that replaces the one at `path` only once it is whole."""
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as file:
            yield file
    else:
        path = path.resolve()
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            with partial.open("wb") as file:
                if path.exists():
                    shutil.copymode(path, partial)
                yield file
            partial.replace(path)
        except OSError as error:
            if error.filename == str(partial):
                error.filename = str(path)  # the user knows nothing of the partial file
            raise
        finally:
            partial.unlink(missing_ok=True)


def write_frames(frames: Iterable[pl.DataFrame], file: IO[bytes], kind: OutputFormat) -> None:
    if kind == "parquet":
        _write_parquet(frames, file)
        return
    for position, frame in enumerate(frames):
        text = frame.write_ndjson() if kind == "jsonl" else _inert(frame).write_csv(include_header=position == 0)
        file.write(text.encode())


def write_json_array(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    separator = b""
    file.write(b"[")
    for frame in frames:
        file.write(separator + frame.write_json()[1:-1].encode())
        separator = b","
    file.write(b"]")


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    with TemporaryDirectory(prefix="hedgerow-") as folder:
        parts = []
        for position, frame in enumerate(frames):
            parts.append(Path(folder) / f"{position}.arrow")
            frame.write_ipc(parts[-1])
        pl.scan_ipc(parts, glob=False).sink_parquet(file)


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with an apostrophe before each name and text that a spreadsheet would run as a formula."""

    def guarded(text: pl.Series) -> pl.Series:
        runs = (text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)).fill_null(False)
        return ("'" + text).zip_with(runs, text).alias(text.name)

    texts = [column.cast(pl.String) for column in frame if column.dtype in (pl.String, pl.Categorical, pl.Enum)]
    names = guarded(pl.Series(frame.columns))
    return frame.with_columns(map(guarded, texts)).rename(dict(zip(frame.columns, names, strict=True)))
