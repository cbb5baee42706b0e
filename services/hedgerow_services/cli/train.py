"""Commands that start training."""

from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from cyclopts import Parameter

from hedgerow import catalogue
from hedgerow_services.cli.display import AsJson, File, conclude, connect, note, table
from hedgerow_services.cli.job_options import JobOptions
from hedgerow_services.cli.jobs import run_job
from hedgerow_services.files.options import Reading
from hedgerow_services.files.sources.names import Paths, source_name

if TYPE_CHECKING:
    from hedgerow_services import Client
    from hedgerow_services.client.uploads import OnUpload
    from hedgerow_services.store.records import JobRecord

ReadingOptions: TypeAlias = Annotated[Reading | None, Parameter(name="*", group="Reading the rows")]


def train(
    file: File,
    /,
    *more: str,
    name: str,
    target: str = "label",
    options: Annotated[JobOptions | None, Parameter(name="*", group="The job")] = None,
    reading: ReadingOptions = None,
    validation_query: str | None = None,
    detach: bool = False,
    as_json: AsJson = False,
) -> int:
    """Train a new version of a model on files, or on the result of a query.

    Parameters
    ----------
    file
        CSV, Parquet, Feather, xlsx, JSON, ARFF or LIBSVM, compressed or not: a file, a folder, a glob, an s3:// or
        https:// address, or - for standard input. With --query, a SQLite file or a postgresql:// address.
    more
        Further files, with the same columns.
    name
        The model's name.
    target
        The column to predict; "label" if not given, as in a LIBSVM file.
    validation_query
        The SQL that selects the rows to score on, from the same database or from --validation.
    detach
        Print the job's id and return without waiting.
    """
    with connect() as client:
        job = options or JobOptions()
        return run_training(client, [file, *more], name, target, job, reading, validation_query, detach, as_json)


def run_training(
    client: "Client",
    file: Paths,
    name: str,
    target: str,
    options: JobOptions,
    reading: Reading | None = None,
    validation_query: str | None = None,
    detach: bool = False,
    as_json: bool = False,
) -> int:
    given: dict[str, Any] = options.for_job() | {"validation_query": validation_query}

    def submit(on_upload: "OnUpload") -> "JobRecord":
        record = client.train(file, target, name, reading=reading, wait=False, on_upload=on_upload, **given)
        note(*record.notes)
        if not (given.get("task") or as_json):
            note(f"{record.spec.target!r} makes this {record.spec.task} (--task overrides that)")
        return record

    return run_job(client, submit, source_name(file), detach, as_json)


def algorithms(algorithm: str | None = None, /, *, as_json: AsJson = False) -> None:
    """List the algorithms, or the parameters of one with their defaults."""
    if algorithm is None:
        summaries = {name: entry.summary for name, entry in catalogue.ALGORITHMS.items()}
        conclude(as_json, summaries, *table(["algorithm", "what it is"], summaries.items()))
        return
    if algorithm == catalogue.AUTO:
        options = "it has no parameters, but takes --time-budget, --max-latency-us and --max-size"
        conclude(as_json, {}, f"{catalogue.ALGORITHMS[algorithm].summary}; {options}")
        return
    defaults = {"classification": catalogue.build(algorithm, "classification").get_params(deep=False)}
    if catalogue.ALGORITHMS[algorithm].regressor:
        defaults["regression"] = catalogue.build(algorithm, "regression").get_params(deep=False)
    names = sorted({name for parameters in defaults.values() for name in parameters})
    rows = [[name, *(repr(each[name]) if name in each else "" for each in defaults.values())] for name in names]
    conclude(as_json, defaults, *table(["parameter", *defaults], rows))
