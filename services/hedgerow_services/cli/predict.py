"""The command that answers the rows of a file."""

import json
import shutil
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from hedgerow_services.cli.clients import connect
from hedgerow_services.cli.display import conclude, note
from hedgerow_services.cli.shared_options import AsJson, File, ReadingOptions
from hedgerow_services.files.options import OnError, OutputFormat
from hedgerow_services.files.sources.names import Paths

if TYPE_CHECKING:
    from hedgerow_services import Client


def predict(
    model: str,
    file: File,
    /,
    *more: str,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    output_format: OutputFormat | None = None,
    keep: Sequence[str] = (),
    on_error: OnError = "stop",
    key: str = "",
    with_version: bool = False,
    explain: bool = False,
    paths: bool = False,
    interval: float | None = None,
    decision_function: bool = False,
    reading: ReadingOptions = None,
    as_json: AsJson = False,
) -> None:
    """Answer each row of a file, in order: the prediction, then a probability for each class, or its quantiles.

    Parameters
    ----------
    model
        NAME, NAME@VERSION or NAME@ALIAS.
    file
        The rows, from wherever train reads them; - for standard input.
    more
        Further files, answered in turn.
    output
        A file to write in place of standard output.
    output_format
        If not given, it follows the name of the output file, or is csv.
    keep
        Columns to copy into the output, such as identifiers.
    on_error
        With keep, the good rows are answered, and each bad one has its reason in the column error.
    key
        While the alias has a canary, files with one key all get one version.
    with_version
        Add the column version, which holds the version that answered.
    explain
        Add each column's contribution, and the name of the score that they add up to.
        A single score points toward the positive class.
    paths
        Add the tests that decided the row, for a single tree.
    interval
        Add a prediction interval of this coverage, such as 0.9, for a regression.
    decision_function
        Add the raw scores. For two classes there is one, which rises with the positive class.
    """
    options: dict[str, Any] = {
        "keep": [part for text in keep for part in text.split(",")],
        "on_error": on_error,
        "key": key,
        "with_version": with_version,
        "reading": reading,
        "contributions": explain,
        "paths": paths,
        "interval": interval,
        "decision_function": decision_function,
    }
    files = [file, *more]
    with _cleaning_up_if_terminated(), connect() as client:
        if as_json and output is None:
            _print_as_one_document(client, model, files, options)
            return
        done = client.predict_file(model, files, output or sys.stdout.buffer, output_format=output_format, **options)
    sys.stdout.buffer.flush()
    note(*done.notes)
    conclude(as_json, asdict(done) | {"output": str(output)})


@contextmanager
def _cleaning_up_if_terminated() -> Iterator[None]:
    """SIGTERM unwinds the command, which removes a half-written output."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _print_as_one_document(client: "Client", model: str, file: Paths, options: dict[str, Any]) -> None:
    """The answers wait on disk until they are whole, so that a late error cannot leave half a JSON document."""
    with SpooledTemporaryFile(1 << 24) as answers:
        done = client.predict_file(model, file, answers, output_format="json", **options)
        answers.seek(0)
        sys.stdout.buffer.write(f'{{"model": "{done.model}", "version": {done.version}, "predictions": '.encode())
        shutil.copyfileobj(answers, sys.stdout.buffer)
    sys.stdout.buffer.write(f', "notes": {json.dumps(done.notes)}}}\n'.encode())
    sys.stdout.buffer.flush()
    note(*done.notes)
