"""The command that repeats the live version's job on new rows."""

from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from hedgerow_services.cli.clients import connect
from hedgerow_services.cli.display import note
from hedgerow_services.cli.job_options import JobOptions
from hedgerow_services.cli.jobs import run_job
from hedgerow_services.cli.shared_options import AsJson, File, ReadingOptions
from hedgerow_services.files.sources.names import source_name

if TYPE_CHECKING:
    from hedgerow_services.client.uploads import OnUpload
    from hedgerow_services.store.records import JobRecord


def retrain(
    name: str,
    file: File,
    /,
    *more: str,
    target: str | None = None,
    options: Annotated[JobOptions | None, Parameter(name="*", group="In place of the live version's options")] = None,
    reading: ReadingOptions = None,
    detach: bool = False,
    as_json: AsJson = False,
) -> int:
    """Repeat the live version's job on new rows, and compare the two on rows that neither was fitted on.

    With --promote, the new version goes live only if it is not worse beyond noise. The exit status is 0 if it passes,
    and is live if that was asked for; 3 if it was trained but held back; and 1 if there is no new version.

    Parameters
    ----------
    name
        The model's name.
    file
        The rows, from wherever train reads them. They may include those that the live version was trained on.
    more
        Further files, with the same columns.
    target
        The column to predict, if it has another name now.
    detach
        Print the job's id and return without waiting.
    """
    given: dict[str, Any] = (options or JobOptions()).for_job()
    files = [file, *more]

    def submit(on_upload: "OnUpload") -> "JobRecord":
        record = client.retrain(name, files, target=target, reading=reading, wait=False, on_upload=on_upload, **given)
        note(*record.notes)
        return record

    with connect() as client:
        return run_job(client, submit, source_name(files), detach, as_json)
