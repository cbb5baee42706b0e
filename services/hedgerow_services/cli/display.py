"""Results on standard output; notes and progress on standard error."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from rich.cells import cell_len

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text on one line that cannot steer a terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def say(*lines: str) -> None:
    """Characters that the encoding of standard output lacks are escaped, as Python does on standard error."""
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding))


def note(*lines: str) -> None:
    for line in lines:
        print(f"note: {printable(line)}", file=sys.stderr)


def conclude(as_json: bool, document: Any, *lines: str) -> None:
    """A command's result, in the form that was asked for."""
    if as_json:
        print(json.dumps(_plain(document), indent=2))
    else:
        say(*lines)


def _plain(value: Any) -> Any:
    """Records as objects. JSON has no infinity, so that is spelled out."""
    if hasattr(value, "model_dump"):
        value = value.model_dump()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Aligned lines. Nothing is wrapped or cut, so they can be searched."""
    cells = [[printable(_cell(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """A function of a stage and its fraction done: a bar on a terminal, and elsewhere a line for each new stage."""
    if not sys.stderr.isatty():
        shown = set()

        def log(stage: str, fraction: float) -> None:
            if (key := (re.sub(r"[\d.e+-]{2,}|\d", "", stage), int(fraction * 4))) not in shown:
                shown.add(key)
                print(f"{fraction:4.0%} {printable(stage)}", file=sys.stderr)

        yield log
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1.001)  # never finished, so that the clock runs on through the stages
        yield lambda stage, fraction: bar.update(task, description=printable(stage), completed=fraction)
