"""Commands that start training."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Annotated, TypeAlias

from cyclopts import Parameter

from hedgerow import catalogue
from hedgerow_services.cli.display import AsJson, File, conclude, connect, file_name, note, progress_bar, table
from hedgerow_services.cli.job_options import JobOptions
from hedgerow_services.cli.jobs import announce, follow
from hedgerow_services.files.options import Reading

if TYPE_CHECKING:
    from hedgerow_services import Client

ReadingOptions: TypeAlias = Annotated[Reading | None, Parameter(name="*", group="Reading the file")]

_AUTO = "the best of the others that a search finds within a time budget"


def train(
    file: File,
    /,
    *,
    name: str,
    target: str = "label",
    options: Annotated[JobOptions | None, Parameter(name="*", group="The job")] = None,
    reading: ReadingOptions = None,
    detach: bool = False,
    as_json: AsJson = False,
) -> int:
    """Train a new version of a model on a file.

    Parameters
    ----------
    file
        CSV, TSV, Parquet, xlsx, JSON Lines, ARFF or LIBSVM, gzipped or not; - for standard input.
    name
        The model's name.
    target
        The column to predict; "label" if not given, as in a LIBSVM file.
    detach
        Print the job's id and return without waiting.
    """
    with connect() as client:
        return run_training(client, file, name, target, options or JobOptions(), reading, detach, as_json)


def run_training(
    client: "Client",
    file: str,
    name: str,
    target: str,
    options: JobOptions,
    reading: Reading | None = None,
    detach: bool = False,
    as_json: bool = False,
) -> int:
    from hedgerow.data.cells import find_column
    from hedgerow.data.table import Table
    from hedgerow.errors import InputError, unknown_name
    from hedgerow_services.files import read_table
    from hedgerow_services.store.names import check_name
    from hedgerow_services.store.records import JobSpec

    given = options.for_job()
    spec = JobSpec.checked(model=check_name(name), dataset="", target=target, **given)
    if spec.algorithm not in (known := [*catalogue.ALGORITHMS, "auto"]):
        raise InputError(unknown_name("algorithm", spec.algorithm, known))
    as_written = [*spec.categorical, *spec.ignore, *filter(None, [spec.group])]
    as_written += [part for text in as_written for part in text.split(",")]
    with progress_bar() as show:
        show(f"reading {file}", 0)
        rows, notes, _ = read_table(file, reading, as_written)
        names = (rows if isinstance(rows, Table) else rows.columns).columns
        try:
            target = find_column(target, names)
        except InputError as error:
            raise InputError(f"{file_name(file)}: --target: {error}") from None
        given |= {role: column_list(getattr(spec, role), names) for role in ("ignore", "categorical", "exact")}
        if isinstance(rows, Table):  # what is ignored never leaves this machine
            needed = {find_column(other, names) for other in (target, spec.weight, spec.time, spec.group) if other}
            left_out = set(given["ignore"]) - needed
            rows = Table({column: values for column, values in names.items() if column not in left_out})
            given |= {role: sorted(set(given[role]) - left_out) for role in ("ignore", "categorical", "exact")}
        if spec.validation:
            held, held_notes, _ = read_table(spec.validation, reading, as_written)
            notes += [f"{spec.validation}: {text}" for text in held_notes]
            given["validation"] = client.upload(held).dataset
        note(*notes)
        dataset = client.upload(rows, on_upload=lambda sent, total: show("uploading", sent / total))
        record = client.submit(dataset.dataset, target, name, **given)
        if not (spec.task or as_json):
            note(f"{target!r} makes this {record.spec.task} (--task overrides that)")
        if not detach:
            record = follow(client, record.job, show)
    if not detach:
        return announce(client, record, notes, as_json)
    conclude(as_json, record, record.job)
    return 0


def column_list(given: Sequence[str], names: Collection[str]) -> list[str]:
    """Columns named one to an option or several with commas. A name that itself holds a comma comes first."""
    from hedgerow.data.cells import find_column, match_column

    parts = (part for text in given for part in ([text] if match_column(text, names) else text.split(",")))
    return [find_column(part, names) for part in parts]


def algorithms(algorithm: str | None = None, /, *, as_json: AsJson = False) -> None:
    """List the algorithms, or the parameters of one with their defaults."""
    if algorithm is None:
        summaries = {name: entry.summary for name, entry in catalogue.ALGORITHMS.items()}
        summaries["auto"] = _AUTO
        conclude(as_json, summaries, *table(["algorithm", "what it is"], summaries.items()))
        return
    if algorithm == "auto":
        conclude(
            as_json, {}, f"{_AUTO}; it has no parameters, but takes --time-budget, --max-latency-us and --max-size"
        )
        return
    defaults = {"classification": catalogue.build(algorithm, "classification").get_params(deep=False)}
    if catalogue.ALGORITHMS[algorithm].regressor:
        defaults["regression"] = catalogue.build(algorithm, "regression").get_params(deep=False)
    names = sorted({name for parameters in defaults.values() for name in parameters})
    rows = [[name, *(repr(each[name]) if name in each else "" for each in defaults.values())] for name in names]
    conclude(as_json, defaults, *table(["parameter", *defaults], rows))
