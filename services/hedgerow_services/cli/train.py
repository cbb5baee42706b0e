"""The command that trains a new version."""

from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from hedgerow_services.cli.clients import connect
from hedgerow_services.cli.display import note
from hedgerow_services.cli.job_options import JobOptions
from hedgerow_services.cli.jobs import run_job
from hedgerow_services.cli.shared_options import AsJson, File, ReadingOptions
from hedgerow_services.files.options import Reading
from hedgerow_services.files.sources.names import Paths, source_name

if TYPE_CHECKING:
    from hedgerow_services import Client
    from hedgerow_services.client.uploads import OnUpload
    from hedgerow_services.store.records import JobRecord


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
