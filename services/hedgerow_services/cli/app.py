"""The commands by name, and the one place where an error becomes a line and an exit status."""

import gc
import json
import os
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import PackageNotFoundError, version

from cyclopts import App, CycloptsError, Group, Parameter, UnknownCommandError

from hedgerow.errors import HedgerowError, unknown_name
from hedgerow_services.cli import (
    algorithms,
    aliases,
    compare,
    housekeeping,
    jobs,
    model_files,
    models,
    monitoring,
    predict,
    processes,
    retrain,
    train,
)
from hedgerow_services.cli.display import printable
from hedgerow_services.files.sources.names import without_credentials

_GROUPS: dict[str, list[Callable[..., int | None]]] = {
    "Run": [processes.demo, processes.up, processes.serve, processes.worker],
    "Train": [train.train, retrain.retrain, algorithms.algorithms, jobs.jobs, jobs.job, jobs.cancel],
    "Predict": [predict.predict, compare.compare],
    "Watch": [monitoring.evaluate, monitoring.evaluations, monitoring.drift, monitoring.traffic],
    "Models": [
        *(models.models, models.show, model_files.report, aliases.promote, aliases.rollback, aliases.history),
        *(housekeeping.annotate, housekeeping.prune, housekeeping.delete, model_files.export, model_files.import_),
    ],
}


def _release() -> str:
    try:
        return version("hedgerow")
    except PackageNotFoundError:
        return "not installed"


def make_app() -> App:
    app = App(
        name="hedgerow",
        help="Train trees, ensembles and SVMs on a table, keep their versions, and serve their predictions.",
        help_format="plaintext",
        version=_release,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
    )
    for title, commands in _GROUPS.items():
        group = Group.create_ordered(title)
        for position, command in enumerate(commands):
            app.command(command, group=group, sort_key=position, version_flags=())
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command. The status is 0, 1 for a failure, 2 for a wrong command line, or 130 if interrupted.

    It is 3 for a new version that is held back: see `jobs.HELD_BACK`.
    """
    try:
        command, bound, _ = make_app().parse_args(arguments, print_error=False, exit_on_error=False)
        return int(command(*bound.args, **bound.kwargs) or 0)
    except BrokenPipeError:  # the reader, such as head, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    except (CycloptsError, HedgerowError, OSError, UnicodeEncodeError) as error:
        message = _explain(error)
        for argument in arguments:  # a wrong command line is quoted
            message = message.replace(argument, without_credentials(argument)) if "://" in argument else message
        message = printable(message.replace("\n", " "))
        print(f"error: {message}", file=sys.stderr)
        if "--json" in arguments:
            print(json.dumps({"error": message}))
        return 2 if isinstance(error, CycloptsError) else 1


def _explain(error: Exception) -> str:
    if isinstance(error, UnknownCommandError) and error.unused_tokens:
        names = (name for name in make_app() if not name.startswith("-"))
        return unknown_name("command", error.unused_tokens[0], names) + " `hedgerow --help` lists them all"
    if isinstance(error, UnicodeEncodeError):  # an argument in another encoding than the system's
        return f"{without_credentials(error.object)!r:.100} is not valid {error.encoding} text"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def main() -> None:
    status = run(sys.argv[1:])
    gc.freeze()  # or the interpreter would search all that was imported for garbage before it ends
    sys.exit(status)
